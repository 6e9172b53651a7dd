"""How much of a run is junk, as its own spectra show.

A mix of standards has hardly any junk, and a crude extract has much, so no fixed share would do. It is estimated as
that of a mixture, from how much likelier each spectrum is if it is real.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import FloatArray

_PRIOR_JUNK, _PRIOR_REAL = 2.0, 4.0  # a beta distribution, which decides for a run of a few features
_GRID = (np.arange(100) + 0.5) / 100
_MOST_INDEPENDENT = 100  # the classifier fits no instrument exactly, so a larger run counts as so many features


@dataclass(frozen=True)
class JunkShare:
    """The default is for a shard, which cannot see the whole run."""

    share: float = _PRIOR_JUNK / (_PRIOR_JUNK + _PRIOR_REAL)

    @classmethod
    def fit(cls, log_ratios: FloatArray) -> Self:
        """The mean share, given each feature's log ratio of real against junk (NaN if not searched)."""
        ratios = np.exp(log_ratios[~np.isnan(log_ratios)])
        log_likelihood = np.array([np.log(share + (1 - share) * ratios).sum() for share in _GRID])
        log_posterior = log_likelihood * _MOST_INDEPENDENT / max(len(ratios), _MOST_INDEPENDENT)
        log_posterior += (_PRIOR_JUNK - 1) * np.log(_GRID) + (_PRIOR_REAL - 1) * np.log1p(-_GRID)
        return cls(float(np.average(_GRID, weights=np.exp(log_posterior - log_posterior.max()))))

    def probability_real(self, log_ratios: FloatArray) -> FloatArray:
        """For each feature, the probability that its spectrum is no junk; 0 if it was not searched."""
        odds = np.exp(log_ratios) * (1 - self.share) / self.share
        return np.nan_to_num(odds / (1 + odds))
