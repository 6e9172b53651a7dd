"""How well a candidate's bits agree with predicted probabilities: Platt, modified Platt and Bayesian network scores.

Each score is a constant, plus a weight for each bit that the candidate has, plus (in the network) a weight for each
edge with both its bits present. So a candidate costs time only for the bits that it has.
"""

from dataclasses import dataclass

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged, Table, blocks
from metaid.core.jit import jit

SCORES = ("platt", "modified_platt", "bayes")
_PLATT_SHARE = 0.75  # the weight of the plain Platt score within the modified one (Dührkop et al. 2015)
_COVARIANCE_PSEUDOCOUNT = 2
_COVARIANCE_LIMIT = 0.9  # a covariance is clipped to this share of what the two bits' probabilities allow
_BITS_PER_BLOCK = 256  # bounds the memory


@dataclass(frozen=True)
class BitStatistics(Table):
    """One row for each bit: its cross-validated quality, and its place in the Bayesian network (Ludwig et al. 2018)."""

    frequency: FloatArray  # float32
    sensitivity: FloatArray  # float32
    specificity: FloatArray  # float32
    f1: FloatArray  # float32
    parent: IntArray  # int32: the bit above this one in the network, which is a tree; the root is its own parent
    # float32 (bits, 2, 2): between the predictions of the parent and of the bit, by their true states in that order
    covariance: FloatArray


def measure_bits(probabilities: FloatArray, labels: BoolArray, structure_labels: BoolArray) -> BitStatistics:
    """Measure how well each bit is predicted, and build the Bayesian network.

    `probabilities` (out of fold) and `labels` have the shape (bits, spectra). `structure_labels` has the shape
    (bits, structures), with each distinct structure once.
    """
    spectrum_count = labels.shape[1]
    is_predicted = probabilities >= 0.5
    positives = labels.sum(axis=1)
    negatives = spectrum_count - positives
    true_positives = (labels & is_predicted).sum(axis=1)
    true_negatives = negatives - (is_predicted.sum(axis=1) - true_positives)
    parent = _maximum_spanning_tree(_mutual_information(structure_labels))
    return BitStatistics(
        frequency=_smoothed_share(positives, spectrum_count),
        sensitivity=_smoothed_share(true_positives, positives),
        specificity=_smoothed_share(true_negatives, negatives),
        f1=f1_scores(probabilities, labels),
        parent=parent,
        covariance=_covariances(probabilities, labels, parent),
    )


def f1_scores(probabilities: FloatArray, labels: BoolArray) -> FloatArray:
    """The F1 score of each bit, from its `probabilities` and `labels` (bits, spectra)."""
    is_predicted = probabilities >= 0.5
    true_positives = (labels & is_predicted).sum(axis=1)
    return (2 * true_positives / np.maximum(labels.sum(axis=1) + is_predicted.sum(axis=1), 1)).astype(np.float32)


def score_fingerprints(probabilities: FloatArray, statistics: BitStatistics, bits: Ragged) -> FloatArray:
    """Score candidates against one predicted fingerprint. Returns float32 (candidates, SCORES).

    `probabilities` (bits,) must be strictly between 0 and 1. `bits` lists the bits that each candidate has.
    """
    p = probabilities.astype(np.float64)
    # The term that each bit adds to a score, if the candidate has the bit and if it does not.
    present, absent = np.log(p), np.log1p(-p)
    modified_present = _PLATT_SHARE * present + (1 - _PLATT_SHARE) * (p >= 0.5) * np.log1p(-statistics.sensitivity)
    modified_absent = _PLATT_SHARE * absent + (1 - _PLATT_SHARE) * (p < 0.5) * np.log1p(-statistics.specificity)

    # In the network the term depends on which of the bit and its parent the candidate has.
    network = np.log(_conditional_probabilities(p, statistics.parent, statistics.covariance))
    neither, bit_only = network[:, 0, 0], network[:, 0, 1]
    parent_only, both = network[:, 1, 0], network[:, 1, 1]
    effect_on_children = np.bincount(statistics.parent, parent_only - neither, len(p))

    bit_weights = [present - absent, modified_present - modified_absent, bit_only - neither + effect_on_children]
    edge_weight = both - parent_only - bit_only + neither
    sums = _sum_weights(bits.values, bits.offsets, np.column_stack([*bit_weights, edge_weight]), statistics.parent)
    scores_without_bits = [absent.sum(), modified_absent.sum(), neither.sum()]
    return (sums + scores_without_bits).astype(np.float32)


def _smoothed_share(count: IntArray, total: IntArray | int) -> FloatArray:
    """`count / total`, with half a pseudocount for each outcome so that it is never 0 or 1."""
    return ((count + 0.5) / (total + 1)).astype(np.float32)


def _covariances(probabilities: FloatArray, labels: BoolArray, parent: IntArray) -> FloatArray:
    """The column `BitStatistics.covariance`, shrunk towards zero where few spectra have a pair of states."""
    covariance = np.zeros((len(labels), 4))
    for bit, parent_bit in enumerate(parent):
        states = 2 * labels[parent_bit] + labels[bit]
        x, y = probabilities[[parent_bit, bit]].astype(np.float64)
        count = np.bincount(states, minlength=4)
        sum_x, sum_y, sum_xy = (np.bincount(states, values, minlength=4) for values in (x, y, x * y))
        covariance[bit] = (sum_xy - sum_x * sum_y / np.maximum(count, 1)) / (count + _COVARIANCE_PSEUDOCOUNT)
    return covariance.reshape(-1, 2, 2).astype(np.float32)


def _mutual_information(labels: BoolArray) -> FloatArray:
    """The mutual information of every two bits, as float32 (bits, bits), from `labels` (bits, structures)."""
    bit_count, total = labels.shape
    shares = np.arange(total + 1) / total
    entropy_term = (-shares * np.log(np.maximum(shares, 1e-30))).astype(np.float32)  # by a number of structures
    counts = labels.sum(axis=1)
    entropy = entropy_term[counts] + entropy_term[total - counts]

    # To save memory, one matrix first counts the structures that have both bits, and is then overwritten in blocks.
    matrix = labels.astype(np.float32)
    information = matrix @ matrix.T
    for rows in blocks(bit_count, _BITS_PER_BLOCK):
        both = information[rows].astype(np.int64)
        first_only = counts[rows, None] - both
        second_only = counts - both
        neither = total - both - first_only - second_only
        joint = entropy_term[both] + entropy_term[first_only] + entropy_term[second_only] + entropy_term[neither]
        information[rows] = entropy[rows, None] + entropy - joint
    return information


def _maximum_spanning_tree(weights: FloatArray) -> IntArray:
    """Each node's parent in the heaviest spanning tree, by Prim's algorithm. Node 0 is the root, and its own parent."""
    count = len(weights)
    parent = np.zeros(count, np.int32)
    best_weight = np.full(count, -np.inf)  # of an edge from each node into the tree so far
    is_outside = np.ones(count, bool)
    newest = 0
    for _ in range(count - 1):
        is_outside[newest] = False
        improves = is_outside & (weights[newest] > best_weight)
        parent[improves] = newest
        best_weight[improves] = weights[newest, improves]
        newest = int(np.where(is_outside, best_weight, -np.inf).argmax())
    return parent


@jit
def _conditional_probabilities(p: FloatArray, parent: IntArray, covariance: FloatArray) -> FloatArray:
    """(bits, 2, 2): the probability of each state of a bit (last axis), given each state of its parent.

    `p` (bits,) holds the predicted probabilities. The other two arguments are columns of `BitStatistics`.
    """
    table = np.empty((len(p), 2, 2))
    for bit in range(len(p)):
        p_parent, p_bit = p[parent[bit]], p[bit]
        # A covariance beyond these limits would make a joint probability negative.
        least = -_COVARIANCE_LIMIT * min(p_parent * p_bit, (1 - p_parent) * (1 - p_bit))
        most = _COVARIANCE_LIMIT * min(p_parent * (1 - p_bit), (1 - p_parent) * p_bit)
        is_root = parent[bit] == bit
        for parent_state in range(2):
            parent_marginal = p_parent if parent_state else 1 - p_parent
            for state in range(2):
                marginal = p_bit if state else 1 - p_bit
                shift = 0.0 if is_root else min(max(covariance[bit, parent_state, state], least), most)
                if state != parent_state:
                    shift = -shift
                table[bit, parent_state, state] = marginal + shift / parent_marginal
    return table


@jit
def _sum_weights(bits: IntArray, offsets: IntArray, weights: FloatArray, parent: IntArray) -> FloatArray:
    """(candidates, SCORES): the total weight of each candidate's bits, which `bits` and `offsets` list.

    `weights` (bits, 4) has a column for each score. Its fourth column is the weight of the edge to the bit's parent,
    which the last score adds if the candidate has the parent too.
    """
    sums = np.zeros((len(offsets) - 1, 3))
    last_candidate_with = np.full(len(parent), -1, np.int64)  # by bit
    for candidate in range(len(sums)):
        own_bits = bits[offsets[candidate] : offsets[candidate + 1]]
        for bit in own_bits:
            last_candidate_with[bit] = candidate
        for bit in own_bits:
            has_parent = last_candidate_with[parent[bit]] == candidate
            sums[candidate, 0] += weights[bit, 0]
            sums[candidate, 1] += weights[bit, 1]
            sums[candidate, 2] += weights[bit, 2] + (weights[bit, 3] if has_parent else 0.0)
    return sums
