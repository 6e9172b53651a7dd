"""The fragments of an isotope peak, and the monoisotopic spectrum that they stand for.

An ion with one heavy atom gives each fragment twice: with the heavy atom, and without. The heavy form's share is the
fragment's share of that element's atoms, so a fragment that holds them all has no light form.
"""

from dataclasses import replace

import numpy as np

from metaid.chem.formula import BR, CL, S
from metaid.chem.isotopes import CARBON_13_SHIFT_DA
from metaid.core.columns import FloatArray, IntArray, Ragged, pairs_within
from metaid.fragtree.search.formulas import RankedFormulas
from metaid.fragtree.trees.accuracy import ppm_to_da
from metaid.fragtree.trees.keys import unpack
from metaid.spectra.features import Features
from metaid.spectra.peaks import MERGE_FLOOR_DA, merge_peaks

_PAIR_PPM = 10.0  # of a difference between neighbouring masses
_MAX_PAIR_DA = 0.003  # the peak of an ion with one more H is 4.5 mDa from a 13C peak
_HALOGEN_DA = 1.9975  # between the shifts of 37Cl and 81Br
_STRONG = 0.05  # of the strongest fragment; the partner of a weaker peak may be lost in the noise
_MIN_PAIRS = 2  # one may come from another ion that was isolated too
_SHARE_ERROR = 0.25  # a fragment's share of the ion's mass only approximates its share of the carbons


def _find_pairs(mz: FloatArray, shift_da: float) -> tuple[IntArray, IntArray]:
    """The indices of the light and the heavy peak of each pair that is an isotope's shift apart."""
    slack_da = np.minimum(ppm_to_da(_PAIR_PPM, mz), _MAX_PAIR_DA)
    return pairs_within(mz, mz + shift_da - slack_da, mz + shift_da + slack_da)


def count_carbon_pairs(mz: FloatArray, intensity: FloatArray, precursor_mz: float) -> int:
    """How many more strong fragments are split as those of a 13C peak are than are not; 0 if few are."""
    light, heavy = _find_pairs(mz, CARBON_13_SHIFT_DA)
    if len(light) < _MIN_PAIRS:
        return 0
    is_fragment = mz < precursor_mz - 2 * CARBON_13_SHIFT_DA
    is_strong = is_fragment & (intensity >= _STRONG * intensity[is_fragment].max(initial=0))
    share, expected = intensity[heavy] / (intensity[light] + intensity[heavy]), mz[light] / precursor_mz
    fits = (np.abs(share - expected) < _SHARE_ERROR) & (share > expected / 2) & (is_strong[light] | is_strong[heavy])
    is_strong[light[fits]] = is_strong[heavy[fits]] = False
    excess = int(fits.sum()) - int(is_strong.sum())
    return excess if excess >= _MIN_PAIRS else 0


def split_shift(shift_da: float) -> tuple[int, int, float]:
    """Account for an isotope peak's shift: the numbers of 13C and of heavy halogens, and the shift of one halogen."""
    steps = round(shift_da)
    halogens = round((steps * CARBON_13_SHIFT_DA - shift_da) / (2 * CARBON_13_SHIFT_DA - _HALOGEN_DA))
    halogens = min(max(halogens, 0), steps // 2)
    carbons = steps - 2 * halogens
    return carbons, halogens, (shift_da - carbons * CARBON_13_SHIFT_DA) / max(halogens, 1)


def fold_pairs(feature: Features, shift_da: float) -> Features:
    """Add the heavy peak of each pair to its light one, in a table of one feature."""
    light, heavy = _find_pairs(feature.mz[0], shift_da)
    mz = feature.mz[0].copy()
    mz[heavy] = mz[light]
    return _with_peaks(feature, mz, feature.intensity[0]) if len(light) else feature


def move_precursor_peak(feature: Features, stated_mz: float, tolerance_da: float) -> Features:
    """Move the peak at the stated precursor to the corrected one, in a table of one corrected feature."""
    mz = feature.mz[0]
    is_near = np.abs(mz - stated_mz) <= tolerance_da
    moved = mz + is_near * (feature.precursor_mz[0] - stated_mz)
    return _with_peaks(feature, moved, feature.intensity[0]) if is_near.any() else feature


def add_light_forms(feature: Features, shifts_da: FloatArray) -> Features:
    """Add a copy of each peak at each shift below it, so that a tree can choose among them."""
    mz = (feature.mz[0] - np.append(0, shifts_da)[:, None]).ravel()
    return _with_peaks(feature, mz[mz > 0], np.tile(feature.intensity[0], 1 + len(shifts_da))[mz > 0])


def keep_light_forms(feature: Features, shifts_da: FloatArray, ranked: RankedFormulas) -> Features:
    """Move each peak to its light form if the best tree over `add_light_forms` gives that form Cl, Br or S."""
    atoms = unpack(ranked.forest.formula[0, 1:])[:, [CL, BR, S]].sum(axis=1)
    stated, mz = feature.mz[0], feature.mz[0].copy()
    for count, shift_da in enumerate(shifts_da, 1):
        light_mz = ranked.query.peaks.mz[1:][atoms >= count]
        moves = (np.abs(stated[:, None] - shift_da - light_mz) <= MERGE_FLOOR_DA).any(axis=1)
        mz[moves] = stated[moves] - shift_da
    return _with_peaks(feature, mz, feature.intensity[0])


def _with_peaks(feature: Features, mz: FloatArray, intensity: FloatArray) -> Features:
    """A table of one feature with other peaks, which are sorted, and merged where they coincide."""
    cells = Ragged.of([mz, []], np.float64), Ragged.of([intensity, []], np.float32)  # a lone cell would stay as it is
    merged_mz, merged_intensity = merge_peaks(*cells, np.array([2]))
    return replace(feature, mz=merged_mz, intensity=merged_intensity)
