"""Each feature's level of identification, after Schymanski et al. 2014."""

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray
from metaid.rank.candidates import Candidates, LikelyBits
from metaid.rank.evidence.library import is_match
from metaid.rank.settings import SURE

_LIKELY, _LIKELY_CLASS = 0.5, 0.8


def has_likely_class(likely: LikelyBits, bits: int) -> BoolArray:
    """Whether each row has a probable class. The classes come after the model's `bits`."""
    return likely.bit.where((likely.bit.values >= bits) & (likely.probability.values >= _LIKELY_CLASS)).lengths > 0


def assign_levels(
    candidates: Candidates,
    listed: FloatArray,
    formula_probability: FloatArray,
    has_class: BoolArray,
    rt_s: FloatArray,
    rt_tolerance_s: float,
) -> IntArray:
    """1 for a standard, 2 for a library spectrum, 3 for candidates or a class, 4 for a formula, and 5 for a mass.

    The arrays have a row for each feature. `listed` is the sum of its candidates' confidences, and `rt_s` is NaN unless
    the library's times are from the same method.
    """
    is_tentative = (listed >= _LIKELY) | (has_class & (formula_probability >= _LIKELY))
    level = np.select([is_tentative, formula_probability >= SURE], [3, 4], 5)
    pending = candidates.pending
    matched = (
        (candidates.ranks == 1) & (candidates.confidence >= _LIKELY) & is_match(pending["cosine"], pending["peaks"])
    )
    apart_s = np.abs(rt_s[candidates.feature[matched]] - pending["library_rt_s"][matched])
    # With the method's own time far off, the match is more likely an isomer.
    level[candidates.feature[matched]] = np.select([np.isnan(apart_s), apart_s <= rt_tolerance_s], [2, 1], 3)
    return level
