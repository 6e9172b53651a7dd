"""Scores and confidences from evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import Array, Ragged
from metaid.rank.confidence.model import Confidence, describe_list
from metaid.rank.scores.fusion import PRIOR_TRAITS, terms_of
from metaid.rank.scores.prior import Prior, prior_scores

# Saved in models. A change to what any kind of evidence or term means needs a new name.
RANKING_METHOD = "linear-fusion-1"


@dataclass(frozen=True)
class Scorer:
    """A candidate's score is the log likelihood of the spectrum, up to a constant, plus its prior."""

    terms: tuple[str, ...]
    weights: Array
    prior: Prior

    def spectrum_scores(self, evidence: Array) -> Array:
        return (terms_of(evidence, self.terms) * self.weights).sum(axis=1).astype(np.float32)

    def score_run(self, lists: Sequence[Array]) -> list[tuple[Array, Array]]:
        """For the evidence of each feature of a run: its candidates' scores, and the priors among those."""
        scores = Ragged.of([self.spectrum_scores(evidence) for evidence in lists], np.float64)
        traits = terms_of(np.concatenate(lists), PRIOR_TRAITS)
        priors = scores.with_values(prior_scores(traits, self.prior.fit_to_run(scores, traits)))
        return [(own + prior, prior) for own, prior in zip(scores, priors, strict=True)]


@dataclass(frozen=True)
class Ranker:
    scorer: Scorer
    of_best: tuple[str, ...]  # the terms of the best candidate that confidence reads
    confidence: Confidence
    method: str = RANKING_METHOD

    def listed_log_odds(self, best_evidence: Array, scores: Array, priors: Array) -> float:
        """That the compound is among one feature's candidates, which come best first."""
        of_best = terms_of(best_evidence[None], self.of_best)[0]
        return self.confidence.listed_log_odds(describe_list(scores, priors, of_best))

    def confidences(
        self, best_evidence: Array, scores: Array, priors: Array, listed_log_odds: float, is_matched: bool
    ) -> Array:
        """`is_matched` says that the best candidate matches the user's library."""
        has_spectrum = is_matched or terms_of(best_evidence[None], ("has_spectrum",))[0, 0] > 0
        return self.confidence.of(describe_list(scores, priors, np.zeros(0)), scores, has_spectrum, listed_log_odds)
