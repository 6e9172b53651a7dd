"""Combining kernels into the one that the SVMs use.

Each kernel between queries and landmarks is normalised. A *term* is one kernel or a product of several. The terms are
centred, normalised again, and summed with weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import FloatArray, IntArray, blocks
from metaid.core.jit import jit_vectorised
from metaid.kernels.profiles import Profiles
from metaid.kernels.registry import KERNEL_METHOD, build_kernels, kernels_in

_CACHED_ROWS = 32  # this many rows of every kernel fit in the processor's cache
_LEAST_VARIANCE = 1e-3  # half-precision kernels cannot be normalised more finely


@dataclass(frozen=True)
class Landmarks:
    """The training spectra that queries are compared with."""

    terms: tuple[str, ...]  # such as "PPK" or "NI*CEC"
    profiles: Profiles
    scales: FloatArray  # float32 (landmarks, kernels): one over the norm, or 0 for an empty vector
    method: str = KERNEL_METHOD

    @classmethod
    def of(cls, terms: tuple[str, ...], profiles: Profiles) -> Landmarks:
        """Landmarks from their profiles, with the norms that the kernels of these terms give them."""
        parts = [
            _inverse_norms(profiles.take(rows), kernels_in(terms)) for rows in blocks(len(profiles), 4 * _CACHED_ROWS)
        ]
        return cls(terms, profiles, np.concatenate(parts))

    @property
    def own_values(self) -> FloatArray:
        """The value of each term between each landmark and itself: (landmarks, terms)."""
        return _own_values(self.scales, _powers(self.terms))


@dataclass(frozen=True)
class Mixture:
    """How terms become one kernel: each is centred on the landmarks' mean, normalised again, and weighted."""

    weights: FloatArray  # float32 (terms,)
    means: FloatArray  # float32 (terms, landmarks): each landmark's mean value with all the others
    scales: FloatArray  # float32 (terms, landmarks): one over each centred landmark's norm
    squared_share: float = 2 / 3  # the sum is blended with its square, which brings in every product of two terms

    @classmethod
    def of(cls, weights: FloatArray, means: FloatArray, own_values: FloatArray) -> Mixture:
        """A mixture from the terms' weights, and the landmarks' `means` and `own_values`, both (landmarks, terms)."""
        scales = centred_scales(own_values, means, means.mean(axis=0))
        weights, means, scales = (np.ascontiguousarray(array.T, np.float32) for array in (weights, means, scales))
        return cls(weights, means, scales)

    def mix(self, terms: FloatArray, means: FloatArray, scales: FloatArray) -> FloatArray:
        """Mix uncentred terms (rows, terms, columns) into one kernel: float32 (rows, columns).

        The columns are the first landmarks. `means` and `scales` belong to the rows, and are (rows, terms).
        """
        shifts = np.ascontiguousarray(means - self.means.mean(axis=1), np.float32)
        factors = np.ascontiguousarray(scales * self.weights, np.float32)
        return _mix(terms, shifts, factors, self.means, self.scales, np.float32(self.squared_share))


def centred_scales(own_values: FloatArray, means: FloatArray, grand_means: FloatArray) -> FloatArray:
    """One over each spectrum's norm after centring, from its value with itself and its mean with the landmarks."""
    return np.maximum(own_values - 2 * means + grand_means, _LEAST_VARIANCE) ** -0.5


class KernelRows:
    """Computes kernel rows of queries against the landmarks, which it indexes once. Threads may share it."""

    def __init__(self, landmarks: Landmarks) -> None:
        self._names = kernels_in(landmarks.terms)
        self._powers = _powers(landmarks.terms)
        self._kernels = build_kernels(landmarks.profiles, self._names)
        self._scales = np.ascontiguousarray(landmarks.scales.T)

    def terms(self, queries: Profiles) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield uncentred terms (queries, terms, landmarks) and own values (queries, terms), a few queries at a time.

        The array of terms is reused, so each is valid only until the next is asked for.
        """
        count = self._scales.shape[1]
        raw = np.empty((_CACHED_ROWS, len(self._names), count), np.float32)
        terms = np.empty((_CACHED_ROWS, len(self._powers), count), np.float32)
        for rows in blocks(len(queries), _CACHED_ROWS):
            some = queries.take(rows)
            raw.fill(0)
            for kernel in self._kernels:
                kernel.add_rows(some, raw[: len(some)])
            scales = _inverse_norms(some, self._names)
            _multiply(raw, scales, self._scales, self._powers, terms)
            yield terms[: len(some)], _own_values(scales, self._powers)

    def mixed(self, queries: Profiles, mixture: Mixture) -> FloatArray:
        """The one kernel that the SVMs use: float16 (queries, landmarks)."""
        parts = [np.empty((0, self._scales.shape[1]), np.float16)]
        grand_means = mixture.means.mean(axis=1)
        for terms, own_values in self.terms(queries):
            means = terms.mean(axis=2)
            parts.append(mixture.mix(terms, means, centred_scales(own_values, means, grand_means)).astype(np.float16))
        return np.concatenate(parts)


def _powers(terms: tuple[str, ...]) -> IntArray:
    """The power of each kernel in each term: (terms, kernels)."""
    return np.array([[term.split("*").count(name) for name in kernels_in(terms)] for term in terms])


def _own_values(scales: FloatArray, powers: IntArray) -> FloatArray:
    """The normalised value of each term between a spectrum and itself: 1, or 0 if a factor's vector is empty."""
    return ((scales == 0) @ powers.T == 0).astype(np.float32)


def _inverse_norms(profiles: Profiles, names: tuple[str, ...]) -> FloatArray:
    """One over each profile's norm under each kernel, or 0 for an empty vector: float32 (profiles, kernels)."""
    raw = np.zeros((len(profiles), len(names), len(profiles)), np.float32)
    for kernel in build_kernels(profiles, names):
        kernel.add_rows(profiles, raw)
    norms = np.sqrt(raw.diagonal(axis1=0, axis2=2).T)
    return np.divide(1, norms, out=np.zeros(norms.shape, np.float32), where=norms > 0)


@jit_vectorised
def _multiply(
    raw: FloatArray, query_scales: FloatArray, landmark_scales: FloatArray, powers: IntArray, terms: FloatArray
) -> None:
    """Normalise `raw` (queries, kernels, landmarks), and write its products to `terms` (queries, terms, landmarks)."""
    for query in range(len(query_scales)):
        for term in range(len(powers)):
            row = terms[query, term]
            for j in range(len(row)):
                row[j] = 1
            for kernel in range(powers.shape[1]):
                values, scale, scales = raw[query, kernel], query_scales[query, kernel], landmark_scales[kernel]
                for _ in range(powers[term, kernel]):
                    for j in range(len(row)):
                        row[j] *= values[j] * scale * scales[j]


@jit_vectorised
def _mix(
    terms: FloatArray,
    row_shifts: FloatArray,
    row_factors: FloatArray,
    column_means: FloatArray,
    column_scales: FloatArray,
    squared: np.float32,
) -> FloatArray:
    """Centre, scale and add terms (rows, terms, columns), and blend the sum with a share `squared` of its square.

    The rows' arrays are (rows, terms), and the columns' arrays (terms, at least as many columns).
    """
    mixed = np.zeros((len(terms), terms.shape[2]), np.float32)
    for i in range(len(terms)):
        row = mixed[i]
        for term in range(terms.shape[1]):
            values, means, scales = terms[i, term], column_means[term], column_scales[term]
            shift, factor = row_shifts[i, term], row_factors[i, term]
            for j in range(len(row)):
                row[j] += (values[j] - shift - means[j]) * factor * scales[j]
        for j in range(len(row)):
            row[j] *= np.float32(1) - squared + squared * row[j]
    return mixed
