"""Kernels between queries and landmarks: each normalised, multiplied into terms, then centred and summed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from metaid.core.columns import Array, blocks
from metaid.core.jit import jit_vectorised
from metaid.kernels.names import KERNEL_METHOD, KERNELS, SPARSE
from metaid.kernels.peaks import PeakKernel
from metaid.kernels.profiles import Profiles
from metaid.kernels.radial import POINTS, RadialKernel
from metaid.kernels.sparse import SparseKernels
from metaid.kernels.subtrees import SubtreeKernel

_CACHED_ROWS = 32  # so many rows of every kernel stay in the processor's cache
_LEAST_VARIANCE = 1e-3  # half-precision kernels cannot be normalised more finely


class _Kernel(Protocol):
    def add_rows(self, queries: Profiles, out: Array) -> None:
        """Fill this kernel's slots of the zeroed float32 `out` (queries, slots, landmarks)."""


@dataclass(frozen=True)
class Landmarks:
    """The training spectra that queries are compared with."""

    terms: tuple[str, ...]  # such as "PPK" or "NI*CEC"
    profiles: Profiles
    scales: Array  # float32 (landmarks, kernels): one over the norm, or 0 for an empty vector
    method: str = KERNEL_METHOD

    @classmethod
    def of(cls, terms: tuple[str, ...], profiles: Profiles) -> Landmarks:
        parts = [_scales(profiles.take(rows), _names(terms)) for rows in blocks(len(profiles), 4 * _CACHED_ROWS)]
        return cls(terms, profiles, np.concatenate(parts))

    @property
    def own_values(self) -> Array:
        """(landmarks, terms): the diagonal of each term."""
        return _own_values(self.scales, _factors(self.terms))


@dataclass(frozen=True)
class Mixture:
    """How terms become one kernel: each is centred on the landmarks' mean, normalised again, and weighted."""

    weights: Array  # float32 (terms,)
    means: Array  # float32 (terms, landmarks): each landmark's mean value with all the others
    scales: Array  # float32 (terms, landmarks): one over each centred landmark's norm
    squared_share: float = 2 / 3  # the sum is blended with its square, which brings in every product of two terms

    @classmethod
    def of(cls, weights: Array, means: Array, own_values: Array) -> Mixture:
        """From the landmarks' `means` and `own_values`, both (landmarks, terms)."""
        scales = centred_scales(own_values, means, means.mean(axis=0))
        weights, means, scales = (np.ascontiguousarray(array.T, np.float32) for array in (weights, means, scales))
        return cls(weights, means, scales)

    def mix(self, terms: Array, means: Array, scales: Array) -> Array:
        """float32 rows from terms (rows, terms, first landmarks), and the rows' own means and scales (rows, terms)."""
        shifts = np.ascontiguousarray(means - self.means.mean(axis=1), np.float32)
        factors = np.ascontiguousarray(scales * self.weights, np.float32)
        return _mix(terms, shifts, factors, self.means, self.scales, np.float32(self.squared_share))


def centred_scales(own_values: Array, means: Array, grand_means: Array) -> Array:
    return np.maximum(own_values - 2 * means + grand_means, _LEAST_VARIANCE) ** -0.5


class KernelRows:
    """Indexes landmarks once, and then gives rows for any queries, from any thread."""

    def __init__(self, landmarks: Landmarks) -> None:
        self._names, self._factors = _names(landmarks.terms), _factors(landmarks.terms)
        self._kernels = _index(landmarks.profiles, self._names)
        self._scales = np.ascontiguousarray(landmarks.scales.T)

    def terms(self, queries: Profiles) -> Iterator[tuple[Array, Array]]:
        """For a few queries at a time, uncentred terms (queries, terms, landmarks) and own values (queries, terms)."""
        count = self._scales.shape[1]
        raw = np.empty((_CACHED_ROWS, len(self._names), count), np.float32)
        terms = np.empty((_CACHED_ROWS, len(self._factors), count), np.float32)
        for rows in blocks(len(queries), _CACHED_ROWS):
            some = queries.take(rows)
            raw.fill(0)
            for kernel in self._kernels:
                kernel.add_rows(some, raw)
            scales = _scales(some, self._names)
            _multiply(raw, scales, self._scales, self._factors, terms)
            yield terms[: len(some)], _own_values(scales, self._factors)

    def mixed(self, queries: Profiles, mixture: Mixture) -> Array:
        """The one kernel that the SVMs use: float16 (queries, landmarks)."""
        parts = [np.empty((0, self._scales.shape[1]), np.float16)]
        grand_means = mixture.means.mean(axis=1)
        for terms, own_values in self.terms(queries):
            means = terms.mean(axis=2)
            parts.append(mixture.mix(terms, means, centred_scales(own_values, means, grand_means)).astype(np.float16))
        return np.concatenate(parts)


def _names(terms: tuple[str, ...]) -> tuple[str, ...]:
    used = {name for term in terms for name in term.split("*")}
    return tuple(name for name in KERNELS if name in used)


def _factors(terms: tuple[str, ...]) -> Array:
    """(terms, kernels): the power of each kernel in each term."""
    return np.array([[term.split("*").count(name) for name in _names(terms)] for term in terms])


def _own_values(scales: Array, factors: Array) -> Array:
    return ((scales == 0) @ factors.T == 0).astype(np.float32)


def _index(landmarks: Profiles, names: tuple[str, ...]) -> list[_Kernel]:
    sparse = tuple(name for name in names if name in SPARSE)
    kernels: list[_Kernel] = [SparseKernels(landmarks, sparse, tuple(map(names.index, sparse)))] if sparse else []
    for slot, name in enumerate(names):
        if name in POINTS:
            kernels.append(RadialKernel(landmarks, name, slot))
        elif name not in SPARSE:
            kernels.append(PeakKernel(landmarks, slot) if name == "PPK" else SubtreeKernel(landmarks, slot))
    return kernels


def _scales(profiles: Profiles, names: tuple[str, ...]) -> Array:
    raw = np.zeros((len(profiles), len(names), len(profiles)), np.float32)
    for kernel in _index(profiles, names):
        kernel.add_rows(profiles, raw)
    norms = np.sqrt(raw.diagonal(axis1=0, axis2=2).T)
    return np.divide(1, norms, out=np.zeros(norms.shape, np.float32), where=norms > 0)


@jit_vectorised
def _multiply(raw: Array, query_scales: Array, landmark_scales: Array, factors: Array, terms: Array) -> None:
    """Normalise `raw` (queries, kernels, landmarks), and write its products to `terms` (queries, terms, landmarks)."""
    for query in range(len(query_scales)):
        for term in range(len(factors)):
            row = terms[query, term]
            for j in range(len(row)):
                row[j] = 1
            for kernel in range(factors.shape[1]):
                values, scale, scales = raw[query, kernel], query_scales[query, kernel], landmark_scales[kernel]
                for _ in range(factors[term, kernel]):
                    for j in range(len(row)):
                        row[j] *= values[j] * scale * scales[j]


@jit_vectorised
def _mix(
    terms: Array, row_shifts: Array, row_factors: Array, column_means: Array, column_scales: Array, squared: np.float32
) -> Array:
    """Centre, scale and add terms (rows, terms, columns), given arrays (rows, terms) and (terms, columns or more)."""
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
