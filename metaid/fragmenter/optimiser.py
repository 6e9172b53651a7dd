"""One step of descent: Muon (Jordan et al. 2024) for the hidden layers, Adagrad for embeddings, AdamW for the rest.

With AdamW in Muon's place, most units of the message-passing layers die, and held-out likelihood is lower.
"""

import math

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit_vectorised
from metaid.fragmenter.network import BIASES, HIDDEN, KINDS, Weights

_MOMENTUM = 0.9  # Adam's beta 1
_MEMORY = 0.995  # Adam's beta 2
_WEIGHT_DECAY = 0.05
_BIAS_RATE = 3.0  # relative to the learning rate
_HIDDEN_RATE = 1.5
_HIDDEN_MOMENTUM = 0.95
_HIDDEN_DECAY = 0.1
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Muon's quintic, which drives singular values quickly to about 1
_NEWTON_SCHULZ_STEPS = 4
_TABLE_RATE = 30.0
_TABLE_PRIOR = 1e-3  # added to summed squared gradients, so that a first faint gradient makes no full step
_MAX_SURGE = 2.0  # a gradient is clipped to this many times the usual norm, or one odd batch can derail the fit


class Optimiser:
    """Updates the network's weights in place from their gradients, and keeps the running averages for that."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._squares = {name: np.zeros(len(weights[name].value), np.float32) for name in KINDS}
        dense = {name: node for name, node in weights.items() if name not in KINDS + HIDDEN}
        self._moments = {name: np.zeros((2, node.value.size), np.float32) for name, node in dense.items()}
        self._velocity = np.zeros_like([weights[name].value for name in HIDDEN])
        self._steps = 0
        self._usual_norm = 0.0

    def step(self, rate: float, rows: dict[str, IntArray]) -> None:
        """Apply the gradients and clear them. `rows` names the rows of each embedding table that were used.

        A step whose gradient overflowed is skipped. The tables need no check of their own, as their gradients have
        passed through the matrices.
        """
        norm = math.hypot(*(np.linalg.norm(self._weights[name].buffer()) for name in (*self._moments, *HIDDEN)))
        if not math.isfinite(norm):
            for node in self._weights.values():
                node.gradient = None
            return
        self._steps += 1
        clip = self._clipping(norm + 1e-9)
        for name, squares in self._squares.items():
            node = self._weights[name]
            _adagrad(node.value, node.buffer(), squares, rows[name].ravel(), clip, rate)
        unbiased = rate * (1 - _MEMORY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        for name, (mean, square) in self._moments.items():
            node = self._weights[name]
            step, decay = (unbiased * _BIAS_RATE, 0.0) if name in BIASES else (unbiased, rate * _WEIGHT_DECAY)
            _adam(node.value.ravel(), node.buffer().ravel(), mean, square, clip, step, decay)
            node.gradient = None
        self._step_hidden(clip, rate)

    def _step_hidden(self, clip: float, rate: float) -> None:
        """One step of Muon, with Nesterov momentum, on all hidden matrices."""
        nodes = [self._weights[name] for name in HIDDEN]
        gradients = clip * np.stack([node.buffer() for node in nodes])
        self._velocity = _HIDDEN_MOMENTUM * self._velocity + gradients
        for node, direction in zip(nodes, orthogonalise(gradients + _HIDDEN_MOMENTUM * self._velocity), strict=True):
            node.value -= rate * (_HIDDEN_RATE * direction + _HIDDEN_DECAY * node.value)
            node.gradient = None

    def _clipping(self, norm: float) -> float:
        """The factor that clips a gradient of this norm. It also updates the usual norm."""
        self._usual_norm = self._usual_norm or norm
        allowed = min(norm, _MAX_SURGE * self._usual_norm)
        self._usual_norm += (1 - _MOMENTUM) * (allowed - self._usual_norm)
        return allowed / norm


def orthogonalise(matrices: FloatArray) -> FloatArray:
    """Nearly orthogonalise a stack of matrices: singular vectors stay, and all but tiny singular values go to 1."""
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (np.linalg.norm(matrices, axis=(1, 2), keepdims=True) + 1e-9)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.transpose(0, 2, 1).copy()
        x = a * x + (b * gram + c * (gram @ gram)) @ x
    return x


@jit_vectorised
def _adam(
    value: FloatArray,
    gradient: FloatArray,
    mean: FloatArray,
    square: FloatArray,
    clip: float,
    rate: float,
    decay: float,
) -> None:
    """One step of AdamW on flat arrays, in place."""
    factor, step, kept = np.float32(clip), np.float32(rate), np.float32(1 - decay)
    for i in range(len(value)):
        slope = factor * gradient[i] + np.float32(1e-12)  # keeps idle moments out of the slow subnormal range
        mean[i] += np.float32(1 - _MOMENTUM) * (slope - mean[i])
        square[i] += np.float32(1 - _MEMORY) * (slope * slope - square[i])
        value[i] = kept * value[i] - step * mean[i] / (np.sqrt(square[i]) + np.float32(1e-4))


@jit_vectorised
def _adagrad(
    value: FloatArray, gradient: FloatArray, squares: FloatArray, rows: IntArray, clip: float, rate: float
) -> None:
    """One step of Adagrad on the used `rows` of a table, with one accumulator for each row. Clears their gradient."""
    used = np.zeros(len(value) + 1, np.bool_)  # NONE marks a spare last place
    for row in rows:
        used[row] = True
    for row in range(len(value)):
        if used[row]:
            square = np.float32(0)
            for k in range(value.shape[1]):
                square += gradient[row, k] * gradient[row, k]
            squares[row] += clip * clip * square / value.shape[1]
            step = np.float32(clip * rate * _TABLE_RATE / np.sqrt(squares[row] + _TABLE_PRIOR))
            for k in range(value.shape[1]):
                value[row, k] -= step * gradient[row, k]
                gradient[row, k] = 0
