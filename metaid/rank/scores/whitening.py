"""The cosine between a predicted fingerprint and a candidate's, with correlated bits counted only once.

The Platt scores treat bits as independent, so a hundred bits that all indicate a sugar outweigh the one that places a
hydroxyl. Here each bit is standardised, and the principal axes of the training structures' fingerprints are shrunk
until no axis dominates. The inner product of two fingerprints is then that of their standardised bits, less that of
their projections on the scaled axes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged
from metaid.svm.solver import add_products

_AXES = 256
_VARIANCE_FLOOR = 0.02  # added to each bit's variance, so that the rarest bits do not count most
_NOISE_VARIANCE = 1.5  # the variance along a strong axis is shrunk to about this
_MOST_SHRINKAGE = 0.99  # stopping short of 1 keeps squared lengths positive after the axes are rounded
_INT8_MAX = 127


@dataclass(frozen=True)
class Whitening:
    """The mean and the principal axes of the training structures' fingerprints."""

    frequency: FloatArray  # float32 (bits,)
    axes: IntArray  # int8 (bits, axes)
    # float32 (axes,): scales each axis so that its squared length is the share of its variance that is removed
    axis_scales: FloatArray

    @classmethod
    def fit(cls, labels: BoolArray) -> Self:
        """Fit to the fingerprints (structures, bits) of the training structures."""
        from sklearn.utils.extmath import randomized_svd

        frequency = labels.mean(axis=0, dtype=np.float64).astype(np.float32)
        standardised = (labels - frequency) * _precision(frequency) ** 0.5
        _, singular_values, axes = randomized_svd(standardised, min(_AXES, *labels.shape), n_iter=2, random_state=0)
        variances = singular_values**2 / len(labels)
        removed_share = _MOST_SHRINKAGE * variances / (variances + _NOISE_VARIANCE)
        rounding_steps = np.abs(axes).max(axis=1) / _INT8_MAX
        rounded_axes = np.rint(axes.T / rounding_steps).astype(np.int8)
        return cls(frequency, rounded_axes, (rounding_steps * removed_share**0.5).astype(np.float32))


def _precision(frequency: FloatArray) -> FloatArray:
    """The inverse of each bit's variance."""
    return 1 / (frequency * (1 - frequency) + np.float32(_VARIANCE_FLOOR))


class WhitenedCosine:
    """Scores candidates by the whitened cosine, in time proportional to the number of bits that they have."""

    def __init__(self, whitening: Whitening) -> None:
        self._mean = whitening.frequency
        self._precision = _precision(whitening.frequency)
        self._axes = np.ascontiguousarray(whitening.axes * whitening.axis_scales * self._precision[:, None] ** 0.5)
        self._projected_mean = self._mean @ self._axes

    def score(self, probabilities: FloatArray, bits: Ragged) -> FloatArray:
        """The cosine, as float32, between one prediction and each candidate. `bits` lists the candidates' bits."""
        prediction = probabilities.astype(np.float32) - self._mean
        weighted_prediction = prediction * self._precision
        projected_prediction = prediction @ self._axes
        projected_candidates = self._project(bits)
        owners = bits.owners

        def sum_over_bits(values: FloatArray) -> FloatArray:
            return np.bincount(owners, values[bits.values], len(bits))

        products = sum_over_bits(weighted_prediction) - weighted_prediction @ self._mean
        products = products - (projected_candidates * projected_prediction).sum(axis=1)

        # For a bit y that is 0 or 1, (y - mean) ** 2 equals y * (1 - 2 * mean) + mean ** 2.
        candidate_squares = sum_over_bits((1 - 2 * self._mean) * self._precision)
        candidate_squares += self._mean**2 @ self._precision - (projected_candidates**2).sum(axis=1)
        prediction_square = weighted_prediction @ prediction - projected_prediction @ projected_prediction
        norms = np.sqrt(np.maximum(candidate_squares * prediction_square, 1e-6))
        return (products / norms).astype(np.float32)

    def _project(self, bits: Ragged) -> FloatArray:
        """(candidates, axes): each candidate's centred fingerprint, projected on the scaled axes."""
        projected = np.zeros((len(bits), self._axes.shape[1]), np.float32)
        ones = np.ones(len(bits.values), np.float32)
        add_products(bits.values, ones, bits.offsets[:-1], bits.offsets[1:], self._axes, projected)
        projected -= self._projected_mean
        return projected
