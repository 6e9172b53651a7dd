"""Multiple kernel learning: how much each kernel counts in their sum."""

import numpy as np

from metaid.core.columns import BoolArray, FloatArray

METHODS = ("alignf", "uniform", "blend")
_RIDGE = 1e-9  # keeps the Cholesky factor defined when two kernels are equal


def uniform_weights(count: int) -> FloatArray:
    """Equal weights that sum to one."""
    return np.full(count, 1 / count)


def alignf_weights(products: FloatArray, alignments: FloatArray) -> FloatArray:
    """ALIGNF (Cortes, Mohri and Rostamizadeh 2012): minimise v'Mv - 2v'a over v >= 0, and scale v to sum to one.

    `products` M (k, k) and `alignments` a (k,) are Frobenius products of the centred kernels, with each other and with
    the targets' kernel. Where no kernel aligns with the targets, the weights are uniform.
    """
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    scale = np.trace(products) / len(products)
    if not scale > 0:
        return uniform_weights(len(products))
    factor = cholesky(products / scale + _RIDGE * np.eye(len(products)))
    weights = nnls(factor, solve_triangular(factor, alignments / scale, trans="T"))[0]
    return weights / weights.sum() if weights.any() else uniform_weights(len(products))


def solve_weights(products: FloatArray, alignments: FloatArray, method: str) -> FloatArray:
    """Kernel weights by one of `METHODS`, from the sums that `alignf_weights` takes. `blend` averages the other two."""
    if method not in METHODS:
        raise ValueError(f"method is {method!r}, but must be one of {', '.join(METHODS)}")
    uniform = uniform_weights(len(products))
    if method == "uniform":
        return uniform
    aligned = alignf_weights(products, alignments)
    return aligned if method == "alignf" else (aligned + uniform) / 2


def kernel_weights(kernels: FloatArray, targets: FloatArray | BoolArray, method: str) -> FloatArray:
    """Weights for kernels (k, n, n) that fit in memory, given targets (n, t)."""
    centred = kernels - kernels.mean(axis=1, keepdims=True)
    flat = (centred - centred.mean(axis=2, keepdims=True)).reshape(len(kernels), -1)
    centred_targets = targets - targets.mean(axis=0)
    return solve_weights(flat @ flat.T, flat @ (centred_targets @ centred_targets.T).ravel(), method)
