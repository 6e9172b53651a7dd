"""Soft-margin SVMs on one precomputed kernel, many at a time, by dual coordinate descent (Hsieh et al. 2008).

One SVM alone waits on memory, because each step reads a whole kernel row. Here all SVMs step through the same block
of rows, on the block's own small kernel, and then bring their decision values up to date a cached tile at a time.
Early sweeps mend only large errors, which halves the number of steps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray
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
    """Fitted SVMs. The decision value of each is step * levels @ kernel row + bias."""

    levels: IntArray  # int8 (svms, landmarks)
    steps: FloatArray  # float32 (svms,)
    biases: FloatArray  # float32 (svms,)
    values: FloatArray  # float32 (svms, spectra): the decision values


class Descent(NamedTuple):
    """The state of many SVMs during coordinate descent. Each coefficient, y * alpha, lies between 0 and its limit."""

    limits: FloatArray  # float32 (svms, spectra): y * C
    coefficients: FloatArray  # float32 (svms, spectra)
    biases: FloatArray  # float32 (svms,)
    active: BoolArray  # (svms,): whether an SVM has yet to settle


def start_descent(labels: BoolArray, costs: FloatArray) -> Descent:
    """SVMs with no support vectors yet, each of which predicts its more common label."""
    limits = np.ascontiguousarray(np.where(labels, np.float32(1), np.float32(-1)) * costs, np.float32)
    biases = np.where(limits.sum(axis=1) > 0, np.float32(1), np.float32(-1))
    return Descent(limits, np.zeros_like(limits), biases, np.ones(len(labels), bool))


def start_sweep(descent: Descent, rng: np.random.Generator) -> IntArray:
    """Bring the biases up to date. Returns the first row of each block, in a new random order."""
    descent.biases[:] += descent.active * _BIAS_PENALTY * descent.coefficients.sum(axis=1)
    return rng.permutation(np.arange(0, descent.limits.shape[1], BLOCK_ROWS))


def fit_svms(
    kernel: FloatArray, labels: BoolArray, costs: FloatArray, tolerances: tuple[float, ...] = FINE
) -> Solution:
    """Fit an SVM to each row of the bool `labels` (svms, n), on a float32 kernel (n, n) with a diagonal of about one.

    `costs` (n,) is C for each spectrum; 0 holds it out. Spectra must be in random order, or descent is several times
    slower. No SVM's result depends on the others.
    """
    descent = start_descent(labels, costs)
    values = np.zeros(labels.shape, np.float32)
    rng = np.random.default_rng(0)
    for sweep in range(_MAX_SWEEPS):
        tolerance = np.float32(tolerances[min(sweep, len(tolerances) - 1)])
        moved = _sweep(kernel, values, start_sweep(descent, rng), tolerance, descent)
        if sweep >= len(tolerances) - 1:
            descent.active[:] &= moved > _SETTLED_SHARE * np.count_nonzero(descent.coefficients, axis=1)
            if not descent.active.any():
                break
    levels = np.rint(descent.coefficients / STEP).astype(np.int8)
    return Solution(levels, np.full(len(labels), STEP), descent.biases, values + descent.biases[:, None])


@jit
def _sweep(
    kernel: FloatArray, values: FloatArray, starts: IntArray, tolerance: np.float32, descent: Descent
) -> IntArray:
    """Step through all blocks, keeping `values` = coefficients @ kernel. Returns each SVM's number of moves."""
    moved = np.zeros(len(values), np.int64)
    for start in starts:
        rows, steps, ends = step_through(kernel, values, start, start, tolerance, descent)
        add_products(rows, steps, ends[:-1], ends[1:], kernel, values)
        for svm in range(len(moved)):
            moved[svm] += ends[svm + 1] - ends[svm]
    return moved


@jit
def step_through(
    kernel: FloatArray, values: FloatArray, start: int, column: int, tolerance: np.float32, descent: Descent
) -> tuple[IntArray, FloatArray, IntArray]:
    """Move every SVM's coefficients for the block of rows that begins at `start`.

    The block's entries in `kernel` (spectra, any) and in the unbiased `values` (svms, any) begin at `column`.
    Returns the moves as a sparse matrix: the rows that moved, how far each did, and each SVM's offset among them.
    """
    limits, coefficients, biases, active = descent
    count, spectra = limits.shape
    size = min(BLOCK_ROWS, spectra - start)
    rows = np.empty(count * BLOCK_ROWS, np.int32)
    steps = np.empty(count * BLOCK_ROWS, np.float32)
    ends = np.zeros(count + 1, np.int64)
    local = np.empty(BLOCK_ROWS, np.float32)  # one SVM's values in the block, kept up to date as it moves
    zero = np.float32(0)
    used = 0
    for svm in range(count):
        source = values[svm, column:]
        own = coefficients[svm, start:]
        own_limits = limits[svm, start:]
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
                step = after - before
                similar = kernel[start + i, column:]
                for j in range(size):
                    local[j] += step * similar[j]
                own[i] = after
                rows[used] = start + i
                steps[used] = step
                biases[svm] += _BIAS_PENALTY * step
                used += 1
        ends[svm + 1] = used
    return rows, steps, ends


@jit_vectorised
def add_products(
    rows: IntArray, factors: FloatArray, starts: IntArray, ends: IntArray, dense: FloatArray, out: FloatArray
) -> None:
    """Add the product of a sparse and a dense matrix to `out`.

    Row i of the sparse matrix has the values `factors[starts[i]:ends[i]]`, and the same slice of `rows` says which rows
    of `dense` they multiply. Four are taken at a time, so that `out` is read and written less often.
    """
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
