"""The cosine between predicted and candidate fingerprints, once bits that go together are counted only once.

The Platt scores treat bits as independent, so a hundred bits that all say "sugar" outvote the one that places a
hydroxyl. Here the main axes of the training structures' fingerprints are shrunk until no axis dominates.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import Array, Ragged
from metaid.svm.solver import add_products

_AXES = 256
_VARIANCE_FLOOR = 0.02  # keeps the rarest bits from counting most
_NOISE_VARIANCE = 1.5  # what an axis is shrunk towards
_LEVELS = 127


@dataclass(frozen=True)
class Whitening:
    frequency: Array  # float32 (bits,)
    axes: Array  # int8 (bits, axes)
    axis_scales: Array  # float32 (axes,): makes an axis as long as the root of the share that it loses

    @classmethod
    def fit(cls, labels: Array) -> Self:
        """From the bool labels (structures, bits)."""
        from sklearn.utils.extmath import randomized_svd

        frequency = labels.mean(axis=0, dtype=np.float64).astype(np.float32)
        standard = (labels - frequency) * _precision(frequency) ** 0.5
        _, lengths, axes = randomized_svd(standard, min(_AXES, *labels.shape), n_iter=2, random_state=0)
        variances = lengths**2 / len(labels)
        steps = np.abs(axes).max(axis=1) / _LEVELS
        # Stopping short of 1 keeps the metric positive after the axes are rounded.
        shrink = 0.99 * variances / (variances + _NOISE_VARIANCE)
        return cls(frequency, np.rint(axes.T / steps).astype(np.int8), (steps * shrink**0.5).astype(np.float32))


def _precision(frequency: Array) -> Array:
    return 1 / (frequency * (1 - frequency) + np.float32(_VARIANCE_FLOOR))


class WhitenedCosine:
    def __init__(self, whitening: Whitening) -> None:
        self._mean, self._precision = whitening.frequency, _precision(whitening.frequency)
        self._axes = np.ascontiguousarray(whitening.axes * whitening.axis_scales * self._precision[:, None] ** 0.5)
        self._centre = self._mean @ self._axes

    def score(self, probabilities: Array, bits: Ragged) -> Array:
        """float32 (candidates,), for one prediction."""
        deviation = probabilities.astype(np.float32) - self._mean
        weighted, along = deviation * self._precision, deviation @ self._axes
        candidates = np.zeros((len(bits), len(along)), np.float32)
        ones = np.ones(len(bits.values), np.float32)
        add_products(bits.values, ones, bits.offsets[:-1], bits.offsets[1:], self._axes, candidates)
        candidates -= self._centre
        owners = bits.owners
        products = np.bincount(owners, weighted[bits.values], len(bits)) - weighted @ self._mean
        squares = np.bincount(owners, ((1 - 2 * self._mean) * self._precision)[bits.values], len(bits))
        squares += self._mean**2 @ self._precision - (candidates**2).sum(axis=1)
        norms = np.sqrt(np.maximum(squares * (weighted @ deviation - along @ along), 1e-6))
        return ((products - (candidates * along).sum(axis=1)) / norms).astype(np.float32)
