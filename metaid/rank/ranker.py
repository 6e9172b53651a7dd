"""The trained ranker, which turns the evidence on a feature's candidates into scores and confidences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import FloatArray, Ragged
from metaid.rank.confidence.classifier import Classifier
from metaid.rank.confidence.model import Confidence, describe_list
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
    """A scorer, with the model of confidence that was fitted to its scores.

    Both methods take one feature's candidates, best first: their `scores`, the log `priors` that the scores include,
    and the first candidate's row of evidence.
    """

    scorer: Scorer
    of_best: tuple[str, ...]  # the terms of the best candidate that are inputs to `confidence`
    confidence: Confidence
    support: Classifier  # whether a spectrum's fragments come from one of its formula hypotheses
    method: str = RANKING_METHOD

    def listed_log_odds(self, best_evidence: FloatArray, scores: FloatArray, priors: FloatArray) -> float:
        """The log odds that the true compound is among the candidates."""
        of_best = terms_of(best_evidence[None], self.of_best)[0]
        return self.confidence.listed_log_odds(describe_list(scores, priors, of_best))

    def confidences(
        self,
        best_evidence: FloatArray,
        scores: FloatArray,
        priors: FloatArray,
        listed_log_odds: float,
        is_matched: bool,
    ) -> FloatArray:
        """The probability that each candidate is the true compound.

        `is_matched` says that the best candidate matches a spectrum in the user's library.
        """
        has_spectrum = is_matched or terms_of(best_evidence[None], ("has_spectrum",))[0, 0] > 0
        description = describe_list(scores, priors, of_best=np.zeros(0))  # only the shape of the list is needed here
        return self.confidence.of(description, scores, has_spectrum, listed_log_odds)
