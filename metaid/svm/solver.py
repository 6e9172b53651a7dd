"""Soft-margin SVMs on one precomputed kernel, many at a time, by dual coordinate descent (Hsieh et al. 2008).

One SVM alone waits on memory, because each step reads a whole kernel row. Here all SVMs step through the same block
of rows, on the block's own small kernel, and then bring their decision values up to date a cached tile at a time.
Early sweeps mend only large errors, which halves the number of steps.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import Array
from metaid.core.jit import jit, jit_vectorised

# Coefficients move on this grid, so that a byte holds one exactly. Later steps make up for earlier ones' rounding.
STEP = np.float32(1 / 8)
# The error in the margin that each sweep lets stand. The last is repeated until few coefficients move.
FINE = (0.8, 0.5, 0.3, 0.2, 0.15, 0.1, 0.07)
ROUGH = (0.9, 0.6, 0.4, 0.25)  # enough for calibration
BLOCK_ROWS = 128
_SETTLED_SHARE = 0.15  # of the support vectors
_MAX_SWEEPS = 30
_TILE_COLUMNS = 1024
# The bias is the multiplier of the constraint sum(y * alpha) = 0, found by the method of multipliers.
_BIAS_PENALTY = np.float32(0.01)


@dataclass(frozen=True)
class Solution:
    """An SVM's decision value is step * levels @ kernel row + bias."""

    levels: Array  # int8 (svms, landmarks)
    steps: Array  # float32 (svms,)
    biases: Array  # float32 (svms,)
    values: Array  # float32 (svms, spectra): the decision values


@dataclass(frozen=True)
class Descent:
    """Where many SVMs stand. Each coefficient, y * alpha, lies between 0 and its limit."""

    limits: Array  # float32 (svms, spectra)
    coefficients: Array  # float32 (svms, spectra)
    biases: Array  # float32 (svms,)
    active: Array  # bool (svms,)
    rng: np.random.Generator

    @classmethod
    def start(cls, labels: Array, costs: Array) -> Self:
        limits = np.ascontiguousarray(np.where(labels, np.float32(1), np.float32(-1)) * costs, np.float32)
        biases = np.where(limits.sum(axis=1) > 0, np.float32(1), np.float32(-1))
        return cls(limits, np.zeros_like(limits), biases, np.ones(len(labels), bool), np.random.default_rng(0))

    @property
    def state(self) -> tuple[Array, Array, Array, Array]:
        return self.limits, self.coefficients, self.biases, self.active

    def next_sweep(self) -> Array:
        """Brings the biases up to date, and gives the blocks' first rows in a new order."""
        self.biases[:] += self.active * _BIAS_PENALTY * self.coefficients.sum(axis=1)
        return self.rng.permutation(np.arange(0, self.limits.shape[1], BLOCK_ROWS))


def fit_svms(kernel: Array, labels: Array, costs: Array, tolerances: tuple[float, ...] = FINE) -> Solution:
    """Fit an SVM to each row of the bool `labels` (svms, n), on a float32 kernel (n, n) with a diagonal of about one.

    `costs` (n,) is C for each spectrum; 0 holds it out. Spectra must be in random order, or descent is several times
    slower. No SVM's result depends on the others.
    """
    descent, values = Descent.start(labels, costs), np.zeros(labels.shape, np.float32)
    for sweep in range(_MAX_SWEEPS):
        tolerance = np.float32(tolerances[min(sweep, len(tolerances) - 1)])
        moved = _sweep(kernel, values, descent.next_sweep(), tolerance, descent.state)
        if sweep >= len(tolerances) - 1:
            descent.active[:] &= moved > _SETTLED_SHARE * np.count_nonzero(descent.coefficients, axis=1)
            if not descent.active.any():
                break
    levels = np.rint(descent.coefficients / STEP).astype(np.int8)
    return Solution(levels, np.full(len(labels), STEP), descent.biases, values + descent.biases[:, None])


@jit
def _sweep(
    kernel: Array, values: Array, starts: Array, tolerance: np.float32, state: tuple[Array, Array, Array, Array]
) -> Array:
    """Step through all blocks, keeping `values` = coefficients @ kernel. Counts each SVM's moves."""
    moved = np.zeros(len(values), np.int64)
    for start in starts:
        rows, steps, ends = step_through(kernel, values, start, start, tolerance, *state)
        add_products(rows, steps, ends[:-1], ends[1:], kernel, values)
        for svm in range(len(moved)):
            moved[svm] += ends[svm + 1] - ends[svm]
    return moved


@jit
def step_through(
    kernel: Array,
    values: Array,
    start: int,
    column: int,
    tolerance: np.float32,
    limits: Array,
    coefficients: Array,
    biases: Array,
    active: Array,
) -> tuple[Array, Array, Array]:
    """Move the coefficients of the block of rows from `start`. Returns the rows that moved, how far, and SVMs' offsets.

    The block's entries in `kernel` (spectra, any) and in the unbiased `values` (svms, any) begin at `column`.
    """
    count, n = limits.shape
    rows, steps = np.empty(count * BLOCK_ROWS, np.int32), np.empty(count * BLOCK_ROWS, np.float32)
    ends, local, zero = np.zeros(count + 1, np.int64), np.empty(BLOCK_ROWS, np.float32), np.float32(0)
    size, used = min(BLOCK_ROWS, n - start), 0
    for svm in range(count):
        source, own, own_limits = values[svm, column:], coefficients[svm, start:], limits[svm, start:]
        for i in range(size):
            local[i] = source[i]
        for i in range(size if active[svm] else 0):
            limit, before = own_limits[i], own[i]
            sign = np.float32(1) if limit > 0 else np.float32(-1)
            error = sign - local[i] - biases[svm]
            if (before == 0 and error * sign < tolerance) or abs(error) < tolerance:
                continue
            after = min(max(before + np.rint(error / STEP) * STEP, min(limit, zero)), max(limit, zero))
            if after != before:
                step, similar = after - before, kernel[start + i, column:]
                for j in range(size):
                    local[j] += step * similar[j]
                own[i], rows[used], steps[used] = after, start + i, step
                biases[svm] += _BIAS_PENALTY * step
                used += 1
        ends[svm + 1] = used
    return rows, steps, ends


@jit_vectorised
def add_products(rows: Array, factors: Array, starts: Array, ends: Array, dense: Array, out: Array) -> None:
    """out += sparse @ dense, where row i of the sparse matrix is `rows` and `factors` from `starts[i]` to `ends[i]`."""
    for left in range(0, out.shape[1], _TILE_COLUMNS):
        for i in range(len(out)):
            target = out[i, left : left + _TILE_COLUMNS]
            at, end = starts[i], ends[i]
            while at + 4 <= end:
                a, b = dense[rows[at], left:], dense[rows[at + 1], left:]
                c, d = dense[rows[at + 2], left:], dense[rows[at + 3], left:]
                fa, fb, fc, fd = factors[at], factors[at + 1], factors[at + 2], factors[at + 3]
                for j in range(len(target)):
                    target[j] += fa * a[j] + fb * b[j] + fc * c[j] + fd * d[j]
                at += 4
            while at < end:
                a, fa = dense[rows[at], left:], factors[at]
                for j in range(len(target)):
                    target[j] += fa * a[j]
                at += 1
