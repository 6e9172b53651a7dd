"""What the fragments say of an ion's charge."""

import numpy as np

from metaid.chem.isotopes import CARBON_13_SHIFT_DA
from metaid.core.columns import FloatArray, pairs_within

_MAX_GAIN_DA = 65.0  # in the collision cell, ions take up water, nitrogen, oxygen or solvent, even twice
_STRONG = 0.05  # of the strongest peak
_ABOVE_NOISE = 10.0  # times the weakest peak
_MIN_HEAVY_PEAKS, _MIN_HEAVY_SHARE = 3, 0.2
_HALF_STEP_ERROR_DA = 0.003


def has_heavier_fragments(mz: FloatArray, intensity: FloatArray, precursor_mz: float) -> bool:
    """Whether much of a spectrum lies above its precursor, where only an ion with more charges can put fragments."""
    if not len(mz):
        return False
    is_strong = intensity >= max(_STRONG * intensity.max(), _ABOVE_NOISE * intensity.min())
    heavy = intensity[is_strong & (mz > precursor_mz + _MAX_GAIN_DA)]
    return bool(len(heavy) >= _MIN_HEAVY_PEAKS and heavy.sum() >= _MIN_HEAVY_SHARE * intensity.sum())


def may_have_one_charge(mz: FloatArray, intensity: FloatArray, precursor_mz: float) -> bool:
    """Whether no strong peak lies above the precursor's isotopes, and none has an isotope peak half a dalton on."""
    strong = mz[intensity >= _STRONG * intensity.max(initial=0)]
    halves = strong + CARBON_13_SHIFT_DA / 2
    doubly_charged, _ = pairs_within(mz, halves - _HALF_STEP_ERROR_DA, halves + _HALF_STEP_ERROR_DA)
    return not len(doubly_charged) and not np.any(strong > precursor_mz + 3 * CARBON_13_SHIFT_DA)
