"""Conditional logistic regression: weights for a sum of terms, whose softmax over a list should pick the truth."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from metaid.core.columns import FloatArray, offsets_of

_RIDGE = 1.0  # on standardised terms
_GRADIENT_TOLERANCE = 1e-7


def fit_weights(lists: Sequence[FloatArray], truths: Sequence[int]) -> FloatArray:
    """Fit a weight for each term, from each list's terms (candidates, terms) and the row of its truth."""
    from scipy.optimize import minimize

    offsets = offsets_of([len(terms) for terms in lists])
    starts = offsets[:-1]
    owners = np.repeat(np.arange(len(lists)), np.diff(offsets))
    # Relative to its truth, whose score is then 0, a list's loss is the log of the sum of its exponentiated scores.
    terms = np.concatenate([terms - terms[truth] for terms, truth in zip(lists, truths, strict=True)])
    scales = np.sqrt((terms**2).mean(axis=0)) + 1e-9
    terms /= scales

    @lru_cache(maxsize=1)  # the solver asks for the loss and the Hessian at the same weights
    def softmax(weights: tuple[float, ...]) -> tuple[FloatArray, FloatArray]:
        """Each list's loss, and each candidate's probability within its list."""
        scores = terms @ np.array(weights)
        losses = np.logaddexp.reduceat(scores, starts)
        return losses, np.exp(scores - losses[owners])

    def loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        losses, probabilities = softmax(tuple(weights))
        return float(losses.sum() + _RIDGE * weights @ weights / 2), probabilities @ terms + _RIDGE * weights

    def hessian(weights: FloatArray) -> FloatArray:
        weighted = terms * softmax(tuple(weights))[1][:, None]
        means = np.add.reduceat(weighted, starts)
        return weighted.T @ terms - means.T @ means + _RIDGE * np.eye(len(weights))

    options = {"gtol": _GRADIENT_TOLERANCE, "initial_trust_radius": 100.0}  # wide, to allow full Newton steps at once
    fitted = minimize(
        loss_and_gradient, np.zeros(len(scales)), method="trust-exact", jac=True, hess=hessian, options=options
    )
    return fitted.x / scales
