"""AdamW (Loshchilov and Hutter 2019), and a lazy relative of it for tables of embeddings."""

import numpy as np

from metaid.columns import Array
from metaid.fragments.autodiff import Node
from metaid.jit import jit_vectorised

_MOMENTUM = 0.9
_MEMORY = 0.995
_WEIGHT_DECAY = 0.05
_TABLE_RATE = 30.0  # relative to the learning rate
_TABLE_DECAY = 0.0
_TABLE_PRIOR = 1e-3  # added to summed squared gradients, so that a first faint gradient makes no full step


class Optimiser:
    def __init__(self, weights: dict[str, Node], tables: tuple[str, ...]) -> None:
        self._weights = weights
        self._squares = {name: np.zeros(len(weights[name].value), np.float32) for name in tables}
        dense = weights.keys() - set(tables)
        self._moments = {name: np.zeros((2, weights[name].value.size), np.float32) for name in dense}
        self._steps = 0

    def step(self, rate: float, rows: dict[str, Array]) -> None:
        """Apply the gradients and clear them. `rows` names the rows of each table that were used."""
        self._steps += 1
        for name, squares in self._squares.items():
            node = self._weights[name]
            _adagrad(
                node.value,
                node.buffer(),
                squares,
                rows[name].ravel(),
                rate * _TABLE_RATE,
                rate * _TABLE_DECAY,
                _TABLE_PRIOR,
            )
        unbiased = rate * (1 - _MEMORY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        for name, (mean, square) in self._moments.items():
            node = self._weights[name]
            bias = name.endswith("bias")
            _adam(
                node.value.ravel(),
                node.buffer().ravel(),
                mean,
                square,
                unbiased * (3 if bias else 1),
                0.0 if bias else rate * _WEIGHT_DECAY,
            )
            node.gradient = None


@jit_vectorised
def _adam(value: Array, gradient: Array, mean: Array, square: Array, rate: float, decay: float) -> None:
    step, kept = np.float32(rate), np.float32(1 - decay)
    for i in range(len(value)):
        slope = gradient[i] + np.float32(1e-12)  # keeps the moments of idle weights out of the slow subnormal range
        mean[i] += np.float32(1 - _MOMENTUM) * (slope - mean[i])
        square[i] += np.float32(1 - _MEMORY) * (slope * slope - square[i])
        value[i] = kept * value[i] - step * mean[i] / (np.sqrt(square[i]) + np.float32(1e-4))


@jit_vectorised
def _adagrad(
    value: Array, gradient: Array, squares: Array, rows: Array, rate: float, decay: float, prior: float
) -> None:
    """One accumulator to a row, so that rare descriptors move in proportion to their evidence."""
    used = np.zeros(len(value) + 1, np.bool_)
    for row in rows:
        used[row] = True
    for row in range(len(value)):
        if used[row]:
            square = np.float32(0)
            for k in range(value.shape[1]):
                square += gradient[row, k] * gradient[row, k]
            squares[row] += square / value.shape[1]
            step, kept = np.float32(rate / np.sqrt(squares[row] + prior)), np.float32(1 - decay)
            for k in range(value.shape[1]):
                value[row, k] = kept * value[row, k] - step * gradient[row, k]
                gradient[row, k] = 0
