"""The formula ranker: a small network that scores the vertices of a tree, and weighs their sum with the rest.

It is a deep set (Zaheer et al. 2017), fitted by cross-entropy over each query's list of candidates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from metaid.core.columns import Array, blocks, offsets_of
from metaid.core.jit import jit
from metaid.fragtree.search.describe import Description

_VERTEX_UNITS, _HIDDEN_UNITS = 32, 96
_EPOCHS, _BATCH = 10, 32
_RATE, _DECAY, _DROPOUT = 8e-3, 0.2, 0.25


@dataclass(frozen=True)
class Network:
    """All float32. The head reads a candidate's own columns, then the sum over its vertices."""

    vertex_weights: Array  # (vertex columns, vertex units)
    vertex_bias: Array
    hidden_weights: Array  # (whole columns + vertex units, hidden units)
    hidden_bias: Array
    output_weights: Array  # (hidden units,)
    direct_weights: Array  # (whole columns + vertex units,)

    def arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def pool(self, description: Description) -> tuple[Array, Array]:
        """The input of the head, and the vertices' activations."""
        active = description.vertices @ self.vertex_weights
        sums = _activate_and_sum(active, self.vertex_bias, description.offsets) * description.weight[:, None]
        return np.hstack([description.whole, sums]), active

    def hidden(self, pooled: Array) -> Array:
        return np.maximum(pooled @ self.hidden_weights + self.hidden_bias, 0)

    def head(self, pooled: Array) -> Array:
        """Log odds, up to a constant of the query."""
        return self.hidden(pooled) @ self.output_weights + pooled @ self.direct_weights

    def scaled(self, factor: float) -> Self:
        return replace(self, output_weights=self.output_weights * factor, direct_weights=self.direct_weights * factor)


@dataclass(frozen=True)
class Example:
    description: Description
    truth: int  # the right candidate


def log_softmax(odds: Array) -> Array:
    shifted = odds - odds.max()
    return shifted - np.log(np.exp(shifted).sum())


def fit_network(examples: Sequence[Example], seed: int = 0) -> Network:
    """AdamW with a rate that falls to nothing, on standardised columns; the result reads the columns as they are."""
    rng = np.random.default_rng(seed)
    sample = _join([example.description for example in examples[:: 1 + len(examples) // 2000]])
    scales = [(columns.mean(axis=0), columns.std(axis=0) + 0.02) for columns in (sample.whole, sample.vertices)]
    network = _random_network(sample.whole.shape[1], sample.vertices.shape[1], rng)
    means, squares = ([np.zeros_like(array) for array in network.arrays()] for _ in range(2))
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


def _random_network(whole_columns: int, vertex_columns: int, rng: np.random.Generator) -> Network:
    inputs = whole_columns + _VERTEX_UNITS
    arrays = (
        rng.normal(0, vertex_columns**-0.5, (vertex_columns, _VERTEX_UNITS)),
        np.zeros(_VERTEX_UNITS),
        rng.normal(0, inputs**-0.5, (inputs, _HIDDEN_UNITS)),
        np.zeros(_HIDDEN_UNITS),
        rng.normal(0, 0.05, _HIDDEN_UNITS),
        np.zeros(inputs),
    )
    return Network(*(array.astype(np.float32) for array in arrays))


def _join(parts: Sequence[Description]) -> Description:
    return Description(
        np.concatenate([part.whole for part in parts]),
        np.concatenate([part.vertices for part in parts]),
        offsets_of(np.concatenate([part.offsets[1:] - part.offsets[:-1] for part in parts])),
        np.concatenate([part.weight for part in parts]),
    )


def _absorb_scales(network: Network, scales: list[tuple[Array, Array]]) -> Network:
    """The network that gives on raw columns what this one gives on standardised ones, up to a constant."""
    (whole_mean, whole_sd), (vertex_mean, vertex_sd) = scales
    mean, sd = np.zeros_like(network.direct_weights), np.ones_like(network.direct_weights)
    mean[: len(whole_mean)], sd[: len(whole_sd)] = whole_mean, whole_sd
    vertex_weights, hidden_weights = network.vertex_weights / vertex_sd[:, None], network.hidden_weights / sd[:, None]
    return Network(
        vertex_weights,
        network.vertex_bias - vertex_mean @ vertex_weights,
        hidden_weights,
        network.hidden_bias - mean @ hidden_weights,
        network.output_weights,
        network.direct_weights / sd,
    )


def _gradients(
    network: Network, batch: Sequence[Example], scales: list[tuple[Array, Array]], rng: np.random.Generator
) -> list[Array]:
    """Of the batch's mean cross-entropy, in the order of `Network.arrays`."""
    joined = _join([example.description for example in batch])
    (whole_mean, whole_sd), (vertex_mean, vertex_sd) = scales
    joined = replace(joined, whole=(joined.whole - whole_mean) / whole_sd)
    # The vertices are many, so their layer is adapted to them rather than they to it.
    vertex_weights = network.vertex_weights / vertex_sd[:, None]
    on_raw = replace(
        network, vertex_weights=vertex_weights, vertex_bias=network.vertex_bias - vertex_mean @ vertex_weights
    )
    sizes = [len(example.description.whole) for example in batch]
    starts = offsets_of(sizes)[:-1]
    pooled, active = on_raw.pool(joined)
    # One query's candidates lose the same units, or the noise would drown their differences.
    kept = (rng.random((len(batch), _HIDDEN_UNITS)) >= _DROPOUT) / np.float32(1 - _DROPOUT)
    kept = np.repeat(kept, sizes, axis=0)
    hidden = network.hidden(pooled) * kept
    odds = hidden @ network.output_weights + pooled @ network.direct_weights
    slope = np.exp(np.maximum(odds - np.repeat(np.maximum.reduceat(odds, starts), sizes), -20))
    slope /= np.repeat(np.add.reduceat(slope, starts), sizes)
    slope[starts + [example.truth for example in batch]] -= 1
    slope /= len(batch)
    to_hidden = np.outer(slope, network.output_weights) * kept * (hidden > 0)
    sums = slice(joined.whole.shape[1], None)
    to_sums = to_hidden @ network.hidden_weights[sums].T + np.outer(slope, network.direct_weights[sums])
    to_active = _hand_back(active, to_sums * joined.weight[:, None], joined.offsets)
    to_bias = np.ones(len(to_active), np.float32) @ to_active
    return [
        (joined.vertices.T @ to_active - np.outer(vertex_mean, to_bias)) / vertex_sd[:, None],
        to_bias,
        pooled.T @ to_hidden,
        to_hidden.sum(axis=0),
        slope @ hidden,
        slope @ pooled,
    ]


@jit
def _activate_and_sum(active: Array, bias: Array, offsets: Array) -> Array:
    """Add the bias to `active` (vertices, units) and rectify it, in place. Returns the sums of its ragged rows."""
    sums = np.zeros((len(offsets) - 1, len(bias)), active.dtype)
    for tree in range(len(sums)):
        total = sums[tree]
        for vertex in range(offsets[tree], offsets[tree + 1]):
            row = active[vertex]
            for unit in range(len(bias)):
                row[unit] = max(row[unit] + bias[unit], np.float32(0))
                total[unit] += row[unit]
    return sums


@jit
def _hand_back(active: Array, to_sums: Array, offsets: Array) -> Array:
    """Overwrite `active` (vertices, units) with its gradient, given that of the sums (trees, units)."""
    for tree in range(len(to_sums)):
        gradient = to_sums[tree]
        for vertex in range(offsets[tree], offsets[tree + 1]):
            row = active[vertex]
            for unit in range(len(row)):
                row[unit] = gradient[unit] if row[unit] > 0 else np.float32(0)
    return active
