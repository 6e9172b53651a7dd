"""One score from all the evidence: a weighted sum, fitted so that its softmax over a list picks the truth."""

from collections.abc import Sequence

import numpy as np

from metaid.columns import Array, offsets_of
from metaid.rank.evidence import EVIDENCE

_RIDGE = 1.0  # on standardised terms
_NEWTON_STEPS = 50

_FORMULA = ("formula_score", "known_formula")
_FRAGMENTS = tuple(name for name in EVIDENCE if name.startswith("fragment_") and name != "fragment_count")
_MATCH = ("in_library", "has_spectrum", "library_match", "close_match")
_FINGERPRINTS = ("platt_ratio", "modified_platt", "bayes", "fingerprint_cosine", "best_analogue", "mean_analogue")
# The terms of each score. Familiarity is in none: resembling the training set is no evidence.
TERMS = {
    "fused": (*_FORMULA, *_FRAGMENTS, *_MATCH, *_FINGERPRINTS),
    "platt": (*_FORMULA, "platt"),
    "modified-platt": (*_FORMULA, "modified_platt"),
    "bayes": (*_FORMULA, "bayes"),
    "fragments": (*_FORMULA, *_FRAGMENTS),
    "without-svms": (*_FORMULA, *_FRAGMENTS, *_MATCH),
}


def terms_of(evidence: Array, names: Sequence[str]) -> Array:
    """float64 (candidates, names): columns of the evidence, and functions of them."""
    column = dict(zip(EVIDENCE, evidence.T.astype(np.float64), strict=True))
    column["close_match"] = np.maximum(column["library_match"] - 0.4, 0)
    return np.column_stack([column[name] for name in names])


def fit_weights(lists: Sequence[Array], truths: Sequence[int]) -> Array:
    """Conditional logistic regression, on each list's terms (candidates, terms) and the row of its truth."""
    starts = offsets_of([len(terms) for terms in lists])
    owners = np.repeat(np.arange(len(lists)), np.diff(starts))
    terms = np.concatenate([terms - terms[truth] for terms, truth in zip(lists, truths, strict=True)])
    scales = np.sqrt((terms**2).mean(axis=0)) + 1e-9
    terms /= scales

    def loss(weights: Array) -> tuple[float, Array]:
        scores = terms @ weights
        totals = np.logaddexp.reduceat(scores, starts[:-1])
        return totals.sum() + _RIDGE * weights @ weights / 2, np.exp(scores - totals[owners])

    weights = np.zeros(terms.shape[1])
    value, chances = loss(weights)
    for _ in range(_NEWTON_STEPS):
        weighted = terms * chances[:, None]
        means = np.add.reduceat(weighted, starts[:-1])
        hessian = weighted.T @ terms - means.T @ means + _RIDGE * np.eye(len(weights))
        step = np.linalg.solve(hessian, means.sum(axis=0) + _RIDGE * weights)
        while (trial := loss(weights - step))[0] > value:
            step /= 2
        weights, (value, chances) = weights - step, trial
        if np.abs(step).max() < 1e-4:
            break
    return weights / scales
