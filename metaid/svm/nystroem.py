"""SVMs on the Nyström map of some landmarks (Williams and Seeger 2001), for a library too large for a square kernel.

The map turns a spectrum's kernel values with the landmarks into coordinates whose dot products approximate the kernel.
The SVMs are linear in those, so time and memory grow with spectra times landmarks.
"""

from collections.abc import Callable

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, blocks
from metaid.core.parallel import map_threads, progress
from metaid.svm.solver import BLOCK_ROWS, Solution, add_products, start_descent, start_sweep, step_through

_RIDGE = 0.02  # beyond what half precision and repeated spectra take from the kernel's least eigenvalue
_MAPPED_ROWS = 512
_MAPPED_COLUMNS = 1024
_MOST_LEVEL = 127  # coefficients are stored as int8


class NystroemSvms:
    """A solver for SVMs on the Nyström map. It maps all `count` spectra once, and is then called for each batch.

    `square` is the kernel of the landmarks with each other, and `kernel_rows` gives that of any spectra with them.

    Landmarks are the first spectra. A landmark is mapped without loss, so one that validates an SVM must not be among
    that SVM's landmarks. The landmarks in `hidden` therefore come last, where the triangular map can leave them off.
    """

    def __init__(
        self,
        square: FloatArray,
        kernel_rows: Callable[[slice], FloatArray],
        count: int,
        hidden: BoolArray,
        jobs: int | None,
    ) -> None:
        from scipy.linalg import cholesky, get_lapack_funcs

        self._order = np.argsort(hidden, kind="stable")
        self._shown = int((~hidden).sum())
        square = square[np.ix_(self._order, self._order)]
        square[np.diag_indices_from(square)] += _RIDGE

        def invert_cholesky(matrix: FloatArray) -> FloatArray:
            return get_lapack_funcs("trtri", [matrix])(cholesky(matrix.T, overwrite_a=True), overwrite_c=True)[0]

        # `map_threads` holds BLAS to one thread, so that its sums keep their order.
        self._map = next(map_threads(invert_cholesky, [square], jobs))
        self._points = np.empty((count, len(square)), np.float32)
        # Dot products of the points within each block of rows: on all landmarks, and on the shown ones alone.
        self._products = np.zeros((2, count, BLOCK_ROWS), np.float32)
        parts = blocks(count, _MAPPED_ROWS)
        list(
            progress(map_threads(lambda rows: self._map_rows(rows, kernel_rows(rows)), parts, jobs), "Map", len(parts))
        )

    def _map_rows(self, rows: slice, kernel: FloatArray) -> None:
        """Fill in the points and products of some spectra, from their kernel values with the landmarks."""
        kernel = kernel.take(self._order, axis=1).astype(np.float32)
        points = self._points[rows]
        for columns in blocks(len(self._map), _MAPPED_COLUMNS):
            points[:, columns] = kernel[:, : columns.stop] @ self._map[: columns.stop, columns]
        for block in blocks(len(points), BLOCK_ROWS):
            for products, some in zip(self._products, (points[block], points[block, : self._shown]), strict=True):
                products[rows][block, : len(some)] = some @ some.T

    def __call__(self, labels: BoolArray, costs: FloatArray, tolerances: tuple[float, ...]) -> Solution:
        """Fit SVMs as `fit_svms` does, but in one sweep for each tolerance. Only held-out spectra get values."""
        held_out = np.flatnonzero(costs == 0)
        width = self._shown if len(held_out) else len(self._map)
        products = self._products[1 if len(held_out) else 0]
        descent = start_descent(labels, costs)
        rng = np.random.default_rng(0)
        weights = np.zeros((len(labels), width), np.float32)
        for tolerance in tolerances:
            for start in start_sweep(descent, rng):
                values = weights @ self._points[start : start + BLOCK_ROWS, :width].T
                rows, steps, ends = step_through(products, values, start, 0, np.float32(tolerance), descent)
                add_products(rows, steps, ends[:-1], ends[1:], self._points, weights)
        values = np.full(labels.shape, np.nan, np.float32)
        for block in blocks(len(held_out), _MAPPED_ROWS):
            some = held_out[block]
            values[:, some] = weights @ self._points[some, :width].T + descent.biases[:, None]
        coefficients = np.zeros((len(labels), len(self._map)), np.float32)
        coefficients[:, self._order[:width]] = weights @ self._map[:width, :width].T
        steps = np.maximum(np.abs(coefficients).max(axis=1), 1e-9) / _MOST_LEVEL
        return Solution(np.rint(coefficients / steps[:, None]).astype(np.int8), steps, descent.biases, values)
