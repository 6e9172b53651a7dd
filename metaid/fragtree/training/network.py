"""Fitting the formula network's weights, by cross-entropy over each query's list of candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from metaid.core.columns import FloatArray, IntArray, blocks, offsets_of
from metaid.core.jit import jit
from metaid.fragtree.search.describe import Description
from metaid.fragtree.search.network import FormulaNetwork

_VERTEX_UNITS, _HIDDEN_UNITS = 32, 96
_EPOCHS, _BATCH = 10, 32
_RATE, _DECAY, _DROPOUT = 8e-3, 0.2, 0.25


@dataclass(frozen=True)
class FormulaExample:
    """One training query: the description of its candidates, and the index of the right one."""

    description: Description
    truth: int


class _ColumnScales(NamedTuple):
    """The means and standard deviations that standardise the columns of a `Description`."""

    whole_mean: FloatArray
    whole_sd: FloatArray
    vertex_mean: FloatArray
    vertex_sd: FloatArray


def fit_network(examples: Sequence[FormulaExample], seed: int = 0) -> FormulaNetwork:
    """Fit the formula network by AdamW, with a learning rate that warms up and then falls to zero.

    It is fitted on standardised columns, but the network that is returned reads raw ones.
    """
    rng = np.random.default_rng(seed)
    sample = _join([example.description for example in examples[:: 1 + len(examples) // 2000]])
    scales = _ColumnScales(
        whole_mean=sample.whole.mean(axis=0),
        whole_sd=sample.whole.std(axis=0) + 0.02,
        vertex_mean=sample.vertices.mean(axis=0),
        vertex_sd=sample.vertices.std(axis=0) + 0.02,
    )
    network = _random_network(sample.whole.shape[1], sample.vertices.shape[1], rng)
    means = [np.zeros_like(array) for array in network.arrays()]
    squares = [np.zeros_like(array) for array in network.arrays()]
    batches = blocks(len(examples), _BATCH)
    step = 0
    for _ in range(_EPOCHS):
        order = rng.permutation(len(examples))
        for batch in batches:
            step += 1
            rate = _RATE * min(step / 100, 1 - step / (_EPOCHS * len(batches)))
            gradients = _gradients(network, [examples[index] for index in order[batch]], scales, rng)
            for array, gradient, mean, square in zip(network.arrays(), gradients, means, squares, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient * gradient - square)
                array -= rate * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-6) + _DECAY * array)
    return _absorb_scales(network, scales)


def _random_network(whole_columns: int, vertex_columns: int, rng: np.random.Generator) -> FormulaNetwork:
    inputs = whole_columns + _VERTEX_UNITS
    arrays = (
        rng.normal(0, vertex_columns**-0.5, (vertex_columns, _VERTEX_UNITS)),
        np.zeros(_VERTEX_UNITS),
        rng.normal(0, inputs**-0.5, (inputs, _HIDDEN_UNITS)),
        np.zeros(_HIDDEN_UNITS),
        rng.normal(0, 0.05, _HIDDEN_UNITS),
        np.zeros(inputs),
    )
    return FormulaNetwork(*(array.astype(np.float32) for array in arrays))


def _join(parts: Sequence[Description]) -> Description:
    """Concatenate the descriptions of several queries."""
    return Description(
        np.concatenate([part.whole for part in parts]),
        np.concatenate([part.vertices for part in parts]),
        offsets_of(np.concatenate([part.offsets[1:] - part.offsets[:-1] for part in parts])),
        np.concatenate([part.weight for part in parts]),
    )


def _absorb_vertex_scales(network: FormulaNetwork, scales: _ColumnScales) -> FormulaNetwork:
    """Fold the standardisation of the vertex columns into the vertex layer, so that it reads raw columns."""
    weights = network.vertex_weights / scales.vertex_sd[:, None]
    return replace(network, vertex_weights=weights, vertex_bias=network.vertex_bias - scales.vertex_mean @ weights)


def _absorb_scales(network: FormulaNetwork, scales: _ColumnScales) -> FormulaNetwork:
    """Fold the standardisation of all columns into the weights. The log odds change only by a constant."""
    mean, sd = np.zeros_like(network.direct_weights), np.ones_like(network.direct_weights)
    whole = slice(len(scales.whole_mean))
    mean[whole], sd[whole] = scales.whole_mean, scales.whole_sd
    hidden_weights = network.hidden_weights / sd[:, None]
    return replace(
        _absorb_vertex_scales(network, scales),
        hidden_weights=hidden_weights,
        hidden_bias=network.hidden_bias - mean @ hidden_weights,
        direct_weights=network.direct_weights / sd,
    )


def _gradients(
    network: FormulaNetwork, batch: Sequence[FormulaExample], scales: _ColumnScales, rng: np.random.Generator
) -> list[FloatArray]:
    """The gradients of the batch's mean cross-entropy, in the order of `FormulaNetwork.arrays`."""
    joined = _join([example.description for example in batch])
    joined = replace(joined, whole=(joined.whole - scales.whole_mean) / scales.whole_sd)
    sizes = [len(example.description.whole) for example in batch]
    starts = offsets_of(sizes)[:-1]

    # The forward pass. There are many vertices, so rescaling their weights is cheaper than standardising them.
    pooled, active = _absorb_vertex_scales(network, scales).pool(joined)
    # Dropout removes the same units for all candidates of a query, or its noise would hide their differences.
    kept = (rng.random((len(batch), _HIDDEN_UNITS)) >= _DROPOUT) / np.float32(1 - _DROPOUT)
    kept = np.repeat(kept, sizes, axis=0)
    hidden = network.hidden(pooled) * kept
    odds = network.output(pooled, hidden)

    # The backward pass. `to_x` is the gradient with respect to x; for the odds, it is the softmax less the truth.
    to_odds = np.exp(np.maximum(odds - np.repeat(np.maximum.reduceat(odds, starts), sizes), -20))
    to_odds /= np.repeat(np.add.reduceat(to_odds, starts), sizes)
    to_odds[starts + [example.truth for example in batch]] -= 1
    to_odds /= len(batch)
    to_hidden = np.outer(to_odds, network.output_weights) * kept * (hidden > 0)
    sums = slice(joined.whole.shape[1], None)
    to_sums = to_hidden @ network.hidden_weights[sums].T + np.outer(to_odds, network.direct_weights[sums])
    to_active = _backpropagate_sums(active, to_sums * joined.weight[:, None], joined.offsets)
    to_bias = np.ones(len(to_active), np.float32) @ to_active
    return [
        (joined.vertices.T @ to_active - np.outer(scales.vertex_mean, to_bias)) / scales.vertex_sd[:, None],
        to_bias,
        pooled.T @ to_hidden,
        to_hidden.sum(axis=0),
        to_odds @ hidden,
        to_odds @ pooled,
    ]


@jit
def _backpropagate_sums(active: FloatArray, to_sums: FloatArray, offsets: IntArray) -> FloatArray:
    """Overwrite `active` (vertices, units) with its gradient, given that of the sums (trees, units)."""
    for tree in range(len(to_sums)):
        gradient = to_sums[tree]
        for vertex in range(offsets[tree], offsets[tree + 1]):
            row = active[vertex]
            for unit in range(len(row)):
                row[unit] = gradient[unit] if row[unit] > 0 else np.float32(0)
    return active
