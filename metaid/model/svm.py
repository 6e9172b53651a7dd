"""Soft-margin SVMs on one precomputed kernel, many at a time, by dual coordinate descent (Hsieh et al. 2008).

One SVM alone waits on memory, because each step reads a whole kernel row. Here all SVMs step through the same block
of rows, on the block's own small kernel, and then bring their decision values up to date a cached tile at a time.
"""

import numpy as np

from metaid.columns import Array
from metaid.jit import jit, jit_vectorised

TOLERANCE = 0.1  # on the margin; held-out signs no longer change below this
# Coefficients move on this grid, so that a byte holds one exactly. Later steps make up for the rounding of earlier ones.
STEP = np.float32(1 / 16)
_MAX_SWEEPS = 40
_BLOCK_ROWS = 128
_TILE_COLUMNS = 1024
# The bias follows the multiplier of the constraint sum(y * alpha) = 0, by the method of multipliers with this penalty.
_BIAS_PENALTY = np.float32(0.03)


def fit_svms(kernel: Array, labels: Array, costs: Array) -> tuple[Array, Array, Array]:
    """Fit an SVM to each row of the bool `labels` (svms, n), on a float32 kernel (n, n).

    `costs` (svms, n) is C for each spectrum; 0 holds it out. Returns y * alpha (svms, n), the biases (svms,), and the
    decision values of all spectra (svms, n). No SVM's result depends on the others.
    """
    signs = np.where(labels, np.float32(1), np.float32(-1))
    limits = signs * costs.astype(np.float32)
    biases = np.where(limits.sum(axis=1) > 0, np.float32(1), np.float32(-1))
    coefficients, values = np.zeros_like(limits), np.zeros_like(limits)
    _descend(kernel, limits, coefficients, biases, values)
    return coefficients, biases, values + biases[:, None]


@jit
def _descend(kernel: Array, limits: Array, coefficients: Array, biases: Array, values: Array) -> None:
    """Each coefficient moves between 0 and its limit. `values` is kept equal to coefficients @ kernel."""
    count, n = limits.shape
    rows, steps = np.empty(count * _BLOCK_ROWS, np.int32), np.empty(count * _BLOCK_ROWS, np.float32)
    ends = np.zeros(count + 1, np.int64)
    sums, active = np.zeros(count, np.float32), np.ones(count, np.bool_)
    local = np.empty(_BLOCK_ROWS, np.float32)
    for _ in range(_MAX_SWEEPS):
        moved = np.zeros(count, np.bool_)
        for start in range(0, n, _BLOCK_ROWS):
            size, used = min(_BLOCK_ROWS, n - start), 0
            for svm in range(count):
                if active[svm]:
                    source = values[svm, start:]
                    for i in range(size):
                        local[i] = source[i]
                    for i in range(size):
                        row = start + i
                        limit, before = limits[svm, row], coefficients[svm, row]
                        sign = np.float32(1) if limit > 0 else np.float32(-1)
                        error = sign - local[i] - biases[svm] - _BIAS_PENALTY * sums[svm]
                        if (before == 0 and error * sign < TOLERANCE / 2) or abs(error) < TOLERANCE / 2:
                            continue
                        after = before + np.rint(error / (kernel[row, row] + _BIAS_PENALTY) / STEP) * STEP
                        after = min(max(after, min(limit, np.float32(0))), max(limit, np.float32(0)))
                        if after != before:
                            step, similar = after - before, kernel[row, start:]
                            for j in range(size):
                                local[j] += step * similar[j]
                            coefficients[svm, row], rows[used], steps[used] = after, row, step
                            sums[svm] += step
                            moved[svm] |= abs(error) > TOLERANCE
                            used += 1
                ends[svm + 1] = used
            add_products(rows, steps, ends, kernel, values)
        for svm in range(count):
            if active[svm]:
                biases[svm] += _BIAS_PENALTY * sums[svm]
                active[svm] = moved[svm]
        if not active.any():
            break


@jit_vectorised
def add_products(rows: Array, factors: Array, ends: Array, dense: Array, out: Array) -> None:
    """out += sparse @ dense, where row i of the sparse matrix is `rows` and `factors` from `ends[i]` to `ends[i + 1]`."""
    for left in range(0, dense.shape[1], _TILE_COLUMNS):
        for i in range(len(out)):
            target = out[i, left : left + _TILE_COLUMNS]
            at, end = ends[i], ends[i + 1]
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
