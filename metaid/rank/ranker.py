"""The trained ranker, which turns the evidence on a feature's candidates into scores and confidences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import FloatArray, Ragged
from metaid.rank.confidence.calibration import Calibration
from metaid.rank.scores.fusion import PRIOR_TRAITS, terms_of
from metaid.rank.scores.prior import Prior, prior_scores

# This name is saved in models. Change it whenever the meaning of any kind of evidence or term changes.
RANKING_METHOD = "linear-fusion-1"


@dataclass(frozen=True)
class Scorer:
    """A linear score of candidates: the log likelihood of the spectrum, up to a constant, plus the log prior."""

    terms: tuple[str, ...]  # see `terms_of`
    weights: FloatArray  # one for each term
    prior: Prior

    def spectrum_scores(self, evidence: FloatArray) -> FloatArray:
        """The scores without the prior, as float32, from the evidence (candidates, SPECTRUM_EVIDENCE)."""
        return (terms_of(evidence, self.terms) * self.weights).sum(axis=1).astype(np.float32)

    def score_run(self, lists: Sequence[FloatArray]) -> list[tuple[FloatArray, FloatArray]]:
        """Score all the features of a run, with a prior that is fitted to that run.

        `lists` has the evidence on each feature's candidates. Returns two arrays for each feature: its candidates'
        scores, and the log priors that those scores include.
        """
        spectrum_scores = Ragged.of([self.spectrum_scores(evidence) for evidence in lists], np.float64)
        traits = terms_of(np.concatenate(lists), PRIOR_TRAITS)
        trait_weights = self.prior.fit_to_run(spectrum_scores, traits)
        priors = spectrum_scores.with_values(prior_scores(traits, trait_weights))
        return [(scores + prior, prior) for scores, prior in zip(spectrum_scores, priors, strict=True)]


@dataclass(frozen=True)
class Ranker:
    """A scorer, with the calibration of confidence that was fitted to its scores."""

    scorer: Scorer
    calibration: Calibration
    method: str = RANKING_METHOD
