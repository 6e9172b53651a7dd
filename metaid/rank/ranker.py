"""Scores and confidences from evidence, and how both are fitted to trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metaid.columns import Array
from metaid.model.platt import sigmoid
from metaid.rank.fusion import TERMS, fit_weights, terms_of
from metaid.rank.rehearsal import Trial

# Saved in models. A change to what any kind of evidence or term means needs a new name.
RANKING_METHOD = "linear-fusion-1"
ABSENT_SHARE = 1 / 3  # confidence assumes that this share of compounds is in none of the databases searched
_VARIANTS = 6  # of each trial's list, to fit confidence on
_MOST_LOG_ODDS = 8.0
_OF_BEST = (
    "formula_score",
    "explained_intensity",
    "nearest_spectrum",
    "fingerprint_cosine",
    "best_analogue",
    "fragment_likelihood",
    "fragment_overlap",
    "fragment_explained",
    "has_spectrum",
    "library_match",
)


@dataclass(frozen=True)
class Ranker:
    terms: tuple[str, ...]
    weights: Array
    confidence_terms: tuple[str, ...]
    confidence_weights: Array
    method: str = RANKING_METHOD

    def score(self, evidence: Array) -> Array:
        return (terms_of(evidence, self.terms) * self.weights).sum(axis=1)

    def confidence(self, evidence: Array, scores: Array) -> Array:
        """For one feature's candidates, best first. They add up to at most one, and equal scores share equally."""
        shares = np.exp(scores - np.logaddexp.reduce(scores))
        best = float(sigmoid(_describe_list(evidence, scores, self.confidence_terms) @ self.confidence_weights))
        tied = scores == scores[0]
        best = min(best, 1 / tied.sum())
        rest = min(best / shares[0], (1 - best * tied.sum()) / max(shares[~tied].sum(), 1e-300))
        return np.where(tied, best, shares * rest)


def fit_score(trials: Sequence[Trial], name: str) -> Ranker:
    """One of the scores in `TERMS`, as yet without a confidence."""
    found = [trial for trial in trials if trial.is_truth.any()]
    terms = [terms_of(trial.evidence, TERMS[name]) for trial in found]
    return Ranker(TERMS[name], fit_weights(terms, [int(trial.is_truth.argmax()) for trial in found]), (), np.zeros(0))


def fit_ranker(trials: Sequence[Trial], name: str) -> Ranker:
    from sklearn.linear_model import LogisticRegression

    ranker = fit_score(trials, name)
    names = tuple(term for term in _OF_BEST if name != "without-svms" or term in ranker.terms)
    lists = list(vary_lists(trials, ranker))
    described = np.array([_describe_list(evidence, scores, names)[1:] for evidence, scores, _ in lists])
    mean, deviation = described.mean(axis=0), described.std(axis=0) + 1e-9
    fitted = LogisticRegression(C=0.1, max_iter=1000).fit(
        (described - mean) / deviation, [right for *_, right in lists]
    )
    slopes = fitted.coef_[0] / deviation
    return replace(ranker, confidence_terms=names, confidence_weights=np.r_[fitted.intercept_ - slopes @ mean, slopes])


def vary_lists(trials: Sequence[Trial], ranker: Ranker) -> Iterator[tuple[Array, Array, bool]]:
    """Long and short lists, with and without their truth: evidence, scores, and whether the first is right."""
    rng = np.random.default_rng(0)
    for trial in trials:
        scores = ranker.score(trial.evidence)
        order = np.lexsort((rng.random(len(scores)), -scores))
        for variant in range(_VARIANTS):
            listed, generated = ((1, 1), (1, 0), (rng.random(), rng.random() ** 2))[variant % 3]
            kept = rng.random(len(scores)) < np.where(trial.is_generated, generated, listed)
            kept[trial.is_truth] = rng.random() >= ABSENT_SHARE
            if len(rows := order[kept[order]]):
                yield trial.evidence[rows], scores[rows], trial.is_truth[rows[0]]


def _describe_list(evidence: Array, scores: Array, names: tuple[str, ...]) -> Array:
    """What the chance that the best candidate is right depends on; first, a constant."""
    lead = min(scores[0] - np.logaddexp.reduce(scores[1:], initial=-np.inf), _MOST_LOG_ODDS)
    best = terms_of(evidence[:1], ("fragment_count", *names))[0]
    return np.r_[1, lead, -np.logaddexp(0, -lead), len(scores) == 1, np.log(len(scores)), np.log1p(best[0]), best[1:]]
