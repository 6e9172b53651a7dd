"""How well a candidate's bits agree with predicted probabilities: Platt, modified Platt and Bayesian network scores.

Each score is a constant, plus a weight for each bit that the candidate has, plus (in the network) a weight for each
edge with both its bits present. So a candidate costs time only for the bits that it has.
"""

from dataclasses import dataclass

import numpy as np

from metaid.core.columns import Array, Ragged, Table, blocks
from metaid.core.jit import jit

SCORES = ("platt", "modified_platt", "bayes")
_PLATT_SHARE = 0.75  # of the modified score (Dührkop et al. 2015)
_COVARIANCE_PSEUDOCOUNT = 2
_INSIDE_BOUNDS = 0.9  # how near a joint probability may come to what its margins allow


@dataclass(frozen=True)
class BitStatistics(Table):
    """What cross-validation showed of each bit, and its place in the Bayesian network (Ludwig et al. 2018)."""

    frequency: Array  # float32
    sensitivity: Array  # float32
    specificity: Array  # float32
    f1: Array  # float32
    parent: Array  # int32: a bit; the root is its own
    covariance: Array  # float32 (bits, 2, 2): of the two predictions, by the true state of the parent and of the bit


def measure_bits(probabilities: Array, labels: Array, structure_labels: Array) -> BitStatistics:
    """From out-of-fold `probabilities` and bool `labels` (bits, spectra), and labels of distinct structures."""
    present, predicted = labels.sum(axis=1), (probabilities >= 0.5).sum(axis=1)
    hits = (labels & (probabilities >= 0.5)).sum(axis=1)
    absent = labels.shape[1] - present
    parent = _spanning_tree(structure_labels)
    covariance = np.zeros((len(labels), 4))
    for bit, above in enumerate(parent):
        state = 2 * labels[above] + labels[bit]
        x, y = probabilities[[above, bit]].astype(np.float64)
        count, sum_x, sum_y, sum_xy = (np.bincount(state, values, 4) for values in (None, x, y, x * y))
        covariance[bit] = (sum_xy - sum_x * sum_y / np.maximum(count, 1)) / (count + _COVARIANCE_PSEUDOCOUNT)
    return BitStatistics(
        ((present + 0.5) / (labels.shape[1] + 1)).astype(np.float32),
        ((hits + 0.5) / (present + 1)).astype(np.float32),
        ((absent - predicted + hits + 0.5) / (absent + 1)).astype(np.float32),
        f1_scores(probabilities, labels),
        parent,
        covariance.reshape(-1, 2, 2).astype(np.float32),
    )


def f1_scores(probabilities: Array, labels: Array) -> Array:
    predicted = probabilities >= 0.5
    return (2 * (labels & predicted).sum(1) / np.maximum(labels.sum(1) + predicted.sum(1), 1)).astype(np.float32)


def score_fingerprints(probabilities: Array, statistics: BitStatistics, bits: Ragged) -> Array:
    """float32 (candidates, SCORES), for one prediction whose `probabilities` are strictly between 0 and 1."""
    p = probabilities.astype(np.float64)
    present, absent = np.log(p), np.log1p(-p)
    modified_present = _PLATT_SHARE * present + (1 - _PLATT_SHARE) * (p >= 0.5) * np.log1p(-statistics.sensitivity)
    modified_absent = _PLATT_SHARE * absent + (1 - _PLATT_SHARE) * (p < 0.5) * np.log1p(-statistics.specificity)
    network = np.log(_conditionals(p, statistics.parent, statistics.covariance))
    with_parent = np.bincount(statistics.parent, network[:, 1, 0] - network[:, 0, 0], len(p))
    weights = np.column_stack(
        [
            present - absent,
            modified_present - modified_absent,
            network[:, 0, 1] - network[:, 0, 0] + with_parent,
            network[:, 1, 1] - network[:, 1, 0] - network[:, 0, 1] + network[:, 0, 0],
        ]
    )
    constants = [absent.sum(), modified_absent.sum(), network[:, 0, 0].sum()]
    return (_add_weights(bits.values, bits.offsets, weights, statistics.parent) + constants).astype(np.float32)


def _spanning_tree(labels: Array) -> Array:
    """Each bit's parent in the tree of greatest mutual information, by Prim's algorithm. Labels: (bits, structures)."""
    count, total = labels.shape
    matrix = labels.astype(np.float32)
    information, having = matrix @ matrix.T, labels.sum(axis=1)
    shares = np.arange(total + 1) / total
    entropy = (-shares * np.log(np.maximum(shares, 1e-30))).astype(np.float32)
    own = entropy[having] + entropy[total - having]
    for rows in blocks(count, 256):
        both, one = information[rows].astype(np.int64), having[rows, None]
        joint = entropy[both] + entropy[one - both] + entropy[having - both] + entropy[total - one - having + both]
        information[rows] = own[rows, None] + own - joint
    parent, best, outside = np.zeros(count, np.int32), np.full(count, -np.inf), np.ones(count, bool)
    newest = 0
    for _ in range(count - 1):
        outside[newest] = False
        closer = outside & (information[newest] > best)
        parent[closer], best[closer] = newest, information[newest, closer]
        newest = int(np.where(outside, best, -np.inf).argmax())
    return parent


@jit
def _conditionals(p: Array, parent: Array, covariance: Array) -> Array:
    """(bits, 2, 2): the probability of each state of a bit (last axis), given each state of its parent."""
    table = np.empty((len(p), 2, 2))
    for bit in range(len(p)):
        x, y = p[parent[bit]], p[bit]
        least, most = -min(x * y, (1 - x) * (1 - y)), min(x * (1 - y), (1 - x) * y)
        for above in range(2):
            for state in range(2):
                shift = min(max(covariance[bit, above, state], _INSIDE_BOUNDS * least), _INSIDE_BOUNDS * most)
                if parent[bit] == bit:
                    shift = 0.0
                table[bit, above, state] = (y if state else 1 - y) + (shift if above == state else -shift) / (
                    x if above else 1 - x
                )
    return table


@jit
def _add_weights(bits: Array, offsets: Array, weights: Array, parent: Array) -> Array:
    """`weights` (bits, 4) has a column for each score, and one that the last score adds if the parent is present."""
    sums = np.zeros((len(offsets) - 1, 3))
    holder = np.full(len(parent), -1, np.int64)
    for candidate in range(len(sums)):
        own = bits[offsets[candidate] : offsets[candidate + 1]]
        for bit in own:
            holder[bit] = candidate
        for bit in own:
            sums[candidate, 0] += weights[bit, 0]
            sums[candidate, 1] += weights[bit, 1]
            sums[candidate, 2] += weights[bit, 2] + (weights[bit, 3] if holder[parent[bit]] == candidate else 0.0)
    return sums
