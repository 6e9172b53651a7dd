"""Scores and confidences from evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaid.columns import Array, Ragged
from metaid.rank.confidence import Confidence, describe_list
from metaid.rank.fusion import PRIOR_TRAITS, terms_of
from metaid.rank.prior import Prior, prior_scores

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

    def confidences(
        self, best_evidence: Array, scores: Array, priors: Array, support: float = 0.0, is_matched: bool = False
    ) -> Array:
        """For one feature's candidates, best first. `is_matched` says that the best matches the user's library."""
        has_spectrum, *of_best = terms_of(best_evidence[None], ("has_spectrum", *self.of_best))[0]
        description = describe_list(scores, priors, np.array(of_best))
        return self.confidence.of(description, scores, has_spectrum > 0 or is_matched, support)
