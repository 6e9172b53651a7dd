"""How well a reading of a feature fits its spectrum, once its formulas have been ranked.

The weights are conditional logistic regressions, rounded: the true reading of 1,024 Q-TOF and Orbitrap records against
its shifted and opposite readings. The tree model had not been fitted to those records, and a quarter of its known
formulas were hidden.
"""

import math
from typing import NamedTuple

import numpy as np

from metaid.fragtree.search.formulas import RankedFormulas
from metaid.fragtree.search.prior import FAMILIARITY, LOG_PROBABILITIES
from metaid.fragtree.trees.graph import misfit
from metaid.fragtree.trees.keys import half_bonds, unpack

_PEAK_SEEN, _PER_ROOT_PEAK_HEIGHT = 3.3, 3.6
_PER_SUPPORT, _RANKER_SHARE = 0.4, 0.6
_UNTRAINED_SHARE = 0.1  # stands in for the share of an adduct that the model was not trained on
# The fit of a spectrum that no formula explains. A reading gains only as far as it rises above this.
_NOISE_FIT = -6.0
# The two polarities differ by two electrons' mass, but so may an instrument's calibrations of them. So the formulas
# alone never overturn a polarity: that takes marker fragments, or a run in which the fault is common.
_MAX_FOR_POLARITY = 4.5


class Fit(NamedTuple):
    """The evidence for one reading, as log odds."""

    formula: float  # how plausible the best formula and adduct are, and how close to the precursor
    fragments: float  # how well familiar fragments and losses of that formula explain the peaks
    total: float  # both, with the precursor's peak. Its scale is the same for all spectra and models
    ranked: float  # a sharper total, from the formula ranker. It compares only readings of one spectrum and polarity


NO_FIT = Fit(-12.0, 0.0, -math.inf, -math.inf)  # of a reading that no formula fits


def score_precursor_peak(height: float) -> float:
    """The log odds that a reading gains by a peak at its precursor, given that peak's share of the strongest."""
    return _PEAK_SEEN + _PER_ROOT_PEAK_HEIGHT * math.sqrt(height) if height > 0 else 0.0


def measure_fit(ranked: RankedFormulas) -> Fit:
    """Weigh a reading by its best formula. The survey scan is left out, since not every reading has a pattern."""
    query, best = ranked.query, ranked.candidates
    pattern = float(query.pattern.score(unpack(best.ion[:1]))[0]) if query.pattern else 0.0
    formula = (
        0.6 * best.prior[0, LOG_PROBABILITIES].sum()
        + 0.7 * best.prior[0, FAMILIARITY]
        + 0.7 * math.log(query.shares.get(query.adducts[best.adduct[0]], _UNTRAINED_SHARE))
        - 0.7 * (half_bonds(best.ion[0]) % 2 == 0)  # a radical
        - 0.9 * misfit(best.error_da[0] / query.precursor_sd_da)
    )
    fragments = _PER_SUPPORT * best.peak_support[0]
    spectrum = fragments + score_precursor_peak(query.peaks.intensity[0])
    ranker = np.logaddexp.reduce(ranked.odds) - pattern
    return Fit(formula, fragments, formula + spectrum, _RANKER_SHARE * (ranker + formula) + spectrum)


def compare_fits(reading: Fit, stated: Fit, same_polarity: bool) -> float:
    """The log likelihood ratio of a reading against the stated one. It is near 0 if neither explains the spectrum."""
    most, least = (float(np.logaddexp(0, fit.total - _NOISE_FIT)) for fit in (reading, stated))
    if not same_polarity:
        # Without fragments, a better formula is mere chance: either polarity offers one for most masses.
        limit = min(_MAX_FOR_POLARITY, max(reading.fragments, stated.fragments))
        return min(limit, max(-limit, most - least))
    if NO_FIT in (reading, stated):
        return most - least
    return min(most, max(-least, reading.ranked - stated.ranked))
