"""How much of a run is junk, and how much is listed, as its own spectra show.

Each feature is one of three cases: junk, a compound that is not among its candidates, or one that is. The shares of the
cases differ tenfold between a mix of standards and a crude extract, so no fixed shares would do. They are estimated as
those of a mixture, from every feature's likelihood under each case.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import FloatArray, Table

# Beta distributions, which decide for a run of a few features: most spectra are real, and a third of those are listed.
_REAL_PRIOR, _LISTED_PRIOR = (4.0, 2.0), (1.0, 2.0)
_GRID = (np.arange(100) + 0.5) / 100
# The classifiers fit no instrument exactly, so a larger run makes the shares no surer than so many features do.
_MOST_INDEPENDENT = 40
_MOST_FITTED = 5000  # features; of a larger run, evenly spaced ones
_INTERVAL = (0.025, 0.975)


@dataclass(frozen=True)
class CaseRatios(Table):
    """Log likelihood ratios, with a row for each feature."""

    support: FloatArray  # of a real spectrum against junk; NaN for a feature that was not searched
    listed: FloatArray  # of a listed compound against an unlisted one; -inf for a feature without candidates


@dataclass(frozen=True)
class RunShares:
    real: float  # of the searched features
    listed: float  # of the real features that have candidates
    summary: str

    @classmethod
    def usual(cls) -> Self:
        """For a shard, which cannot see the whole run."""
        return cls(_REAL_PRIOR[0] / sum(_REAL_PRIOR), _LISTED_PRIOR[0] / sum(_LISTED_PRIOR), "assumed")

    @classmethod
    def fit(cls, ratios: CaseRatios) -> Self:
        """The means of the shares, given the run."""
        ratios = ratios.take(~np.isnan(ratios.support))
        if not len(ratios):
            return cls.usual()
        sample = ratios.take(slice(None, None, 1 + len(ratios) // _MOST_FITTED))
        log_posterior = _log_likelihood(sample) * min(1, _MOST_INDEPENDENT / len(sample))
        log_posterior += _log_beta(_REAL_PRIOR)[:, None] + _log_beta(_LISTED_PRIOR)
        posterior = np.exp(log_posterior - log_posterior.max())
        posterior /= posterior.sum()
        real, listed = float(posterior.sum(axis=1) @ _GRID), float(posterior.sum(axis=0) @ _GRID)

        # Junk and features without candidates cannot be listed, so the share among all features is lower.
        if_real, if_listed = cls(real, listed, "").probabilities(ratios)
        of_all = if_listed.mean()
        of_cells = np.outer(_GRID / real, _GRID / listed).ravel() * of_all
        low, high = np.minimum(np.quantile(of_cells, _INTERVAL, weights=posterior.ravel(), method="inverted_cdf"), 1)
        summary = (
            f"an estimated {of_all:.0%} of the searched features are among their candidates "
            f"(95% interval {low:.0%} to {high:.0%}), and {1 - if_real.mean():.0%} have no formula's fragments"
        )
        return cls(real, listed, summary)

    def probabilities(self, ratios: CaseRatios) -> tuple[FloatArray, FloatArray]:
        """For each feature, the probabilities that its spectrum is real, and that its compound is listed."""
        listed = self.real * self.listed * np.exp(ratios.support + ratios.listed)
        unlisted = self.real * np.where(np.isneginf(ratios.listed), 1, 1 - self.listed) * np.exp(ratios.support)
        total = listed + unlisted + 1 - self.real
        return (listed + unlisted) / total, listed / total


def _log_likelihood(ratios: CaseRatios) -> FloatArray:
    """(real shares, listed shares) on the grid, up to a constant."""
    has_candidates = ~np.isneginf(ratios.listed)
    if_real = np.exp(ratios.support) * (1 + np.outer(_GRID, has_candidates * np.expm1(ratios.listed)))
    return np.array([np.log(real * if_real + 1 - real).sum(axis=1) for real in _GRID])


def _log_beta(shape: tuple[float, float]) -> FloatArray:
    return (shape[0] - 1) * np.log(_GRID) + (shape[1] - 1) * np.log1p(-_GRID)
