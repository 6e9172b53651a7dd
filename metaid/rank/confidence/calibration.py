"""The learned part of confidence."""

from dataclasses import dataclass

import numpy as np

from metaid.core.columns import BoolArray, FloatArray
from metaid.rank.confidence.classifier import Classifier
from metaid.rank.confidence.lists import LONGEST_LIST, SHAPE_ENTRIES, describe_list, share_out
from metaid.rank.scores.fusion import terms_of

# This name is saved in models. Change it whenever the meaning of an input of the classifiers changes.
CALIBRATION_METHOD = "three-cases-1"
_MOST_LOG_RATIO = 7.0  # beyond it, simulated queries are too few to tell
# The best of a list that is longer than the simulated ones fits better by chance, so its ratio falls as a power of the
# length. It would be the first power if the candidates were unlike each other, and none if they were all alike.
_DILUTION = 0.3


@dataclass(frozen=True)
class RankedList:
    """One feature's candidates, best first."""

    scores: FloatArray
    priors: FloatArray  # the part of each score that is the log prior
    evidence: FloatArray  # (the first two candidates, SPECTRUM_EVIDENCE)

    def describe(self, of_best: tuple[str, ...]) -> FloatArray:
        return describe_list(self.scores, self.priors, terms_of(self.evidence, of_best))


@dataclass(frozen=True)
class Calibration:
    """Three classifiers, fitted to simulated queries and junk under one of the scores."""

    support: Classifier  # whether the fragments come from one of the formula hypotheses
    listed: Classifier  # whether the compound is among the candidates
    first: Classifier  # whether it is the first candidate, if it is among them
    of_best: tuple[str, ...]  # the terms of the two best candidates that `listed` reads
    method: str = CALIBRATION_METHOD

    def support_log_ratios(self, descriptions: FloatArray, is_explained: BoolArray) -> FloatArray:
        """For rows of `describe_support`: how much likelier each is for a real spectrum than for junk.

        A spectrum that no hypothesis explains is junk by the definition that the classifier was taught.
        """
        ratios = np.clip(self.support.log_ratio(descriptions), -_MOST_LOG_RATIO, _MOST_LOG_RATIO)
        return np.where(is_explained, ratios, -_MOST_LOG_RATIO)

    def listed_log_ratio(self, ranked: RankedList) -> float:
        """How much likelier the list is if it holds the compound than if it does not."""
        ratio = self.listed.log_ratio(ranked.describe(self.of_best))
        ratio -= _DILUTION * max(0, np.log(len(ranked.scores) / LONGEST_LIST))
        return float(np.clip(ratio, -_MOST_LOG_RATIO, _MOST_LOG_RATIO))

    def chances_if_listed(self, ranked: RankedList) -> FloatArray:
        """The probability that each candidate is the compound, if one of them is. Equal scores share equally."""
        first = 1 / (1 + np.exp(-self.first.log_odds(ranked.describe(self.of_best)[:SHAPE_ENTRIES])))
        return share_out(float(first), ranked.scores)
