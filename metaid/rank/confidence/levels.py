"""Each feature's level of identification, after Schymanski et al. 2014. A level needs all that the next lower does."""

from dataclasses import dataclass

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray
from metaid.rank.candidates import Candidates, LikelyBits, Pools
from metaid.rank.evidence.library import is_match
from metaid.rank.scores.prior import REFERENCED
from metaid.rank.settings import SURE

_LIKELY, _LIKELY_CLASS = 0.5, 0.8
# A close isomer's spectrum matches a library's about as well as the compound's own. So a match must also lead the
# candidates that the library lacks by this much in the score from the spectrum, which treats them all alike.
_LEAST_LEAD = 1.0


@dataclass(frozen=True)
class FeatureEvidence:
    """What is known of each feature, beside its candidates."""

    formula_probability: FloatArray
    listed: FloatArray  # the sum of its candidates' confidences
    has_class: BoolArray
    rt_s: FloatArray  # NaN unless the library's times are from the same method


def has_likely_class(likely: LikelyBits, bits: int) -> BoolArray:
    """Whether each row has a probable class. The classes come after the model's `bits`."""
    return likely.bit.where((likely.bit.values >= bits) & (likely.probability.values >= _LIKELY_CLASS)).lengths > 0


def assign_levels(known: FeatureEvidence, candidates: Candidates, pools: Pools, rt_tolerance_s: float) -> IntArray:
    """1 for a standard, 2 for a library spectrum, 3 for candidates or a class, 4 for a formula, and 5 for a mass."""
    has_formula = known.formula_probability >= SURE
    is_tentative = has_formula & ((known.listed >= _LIKELY) | known.has_class)
    level = np.select([is_tentative, has_formula], [3, 4], 5)
    hits = candidates.take(
        (candidates.ranks == 1) & is_match(candidates.pending["cosine"], candidates.pending["peaks"])
    )
    leads = hits.spectrum_score - _best_outside_library(pools)[hits.feature]
    hits = hits.take(is_tentative[hits.feature] & (hits.confidence >= _LIKELY) & (leads >= _LEAST_LEAD))
    apart_s = np.abs(known.rt_s[hits.feature] - hits.pending["library_rt_s"])
    # With the method's own time far off, the match is more likely an isomer.
    level[hits.feature] = np.select([np.isnan(apart_s), apart_s <= rt_tolerance_s], [2, 1], 3)
    return level


def _best_outside_library(pools: Pools) -> FloatArray:
    """For each feature, the best score from the spectrum of a candidate that the user's library lacks."""
    return pools.spectrum_score.where(pools.traits.values[:, REFERENCED] == 0).largest(at_least=-np.inf)
