"""Polarity from fragment masses: cations and anions break into different small ions.

The markers and their weights are a logistic regression on library spectra, fitted by `tests.benchmarks.polarity`.
"""

from dataclasses import dataclass

import numpy as np

from metaid.core.columns import FloatArray, IntArray, Ragged

# Around a formula's neutral mass, so that neither the electron's mass nor a calibration error leans to one side.
MARKER_TOLERANCE_DA = 0.003
MIN_RELATIVE_INTENSITY = 0.02  # noise hits markers by chance
# A spectrum votes if its log odds reach MIN_VOTE. The spectra of a file are not independent, since they share
# background ions, so the file is settled only if the votes are strong together and nearly all agree.
MIN_VOTE = 2.0
MIN_TOTAL = 6.0
MIN_AGREEMENT = 0.8


@dataclass(frozen=True)
class Markers:
    """Fragment masses, ascending, and the log odds for positive mode that each adds."""

    mass: FloatArray
    weight: FloatArray

    def find(self, mz: Ragged, intensity: Ragged) -> tuple[IntArray, IntArray]:
        """The distinct (spectrum, marker) pairs in which a strong peak has that marker as its nearest."""
        tallest = intensity.largest().astype(np.float32)
        mz = mz.where(intensity.values >= MIN_RELATIVE_INTENSITY * tallest[mz.owners])
        nearest = np.searchsorted((self.mass[1:] + self.mass[:-1]) / 2, mz.values)
        hit = np.abs(self.mass[nearest] - mz.values) <= MARKER_TOLERANCE_DA
        return np.divmod(np.unique(mz.owners[hit] * len(self.mass) + nearest[hit]), len(self.mass))

    def log_odds(self, mz: Ragged, intensity: Ragged) -> FloatArray:
        """Each spectrum's log odds of positive mode: the sum of the weights of its markers."""
        rows, markers = self.find(mz, intensity)
        return np.bincount(rows, self.weight[markers], len(mz))


@dataclass
class PolarityVotes:
    """How many spectra of a file point clearly to each polarity, and the sum of their log odds."""

    positive: int = 0
    negative: int = 0
    total: float = 0.0

    def add(self, log_odds: FloatArray) -> None:
        """Count the votes of more spectra."""
        self.positive += int((log_odds >= MIN_VOTE).sum())
        self.negative += int((log_odds <= -MIN_VOTE).sum())
        self.total += float(log_odds[np.abs(log_odds) >= MIN_VOTE].sum())

    @property
    def polarity(self) -> int:
        """The polarity that the votes settle on: 1, -1, or 0 if they are too weak or disagree."""
        sign, votes = (1, self.positive) if self.total > 0 else (-1, self.negative)
        is_clear = abs(self.total) >= MIN_TOTAL and votes >= MIN_AGREEMENT * (self.positive + self.negative)
        return sign if is_clear else 0
