"""What the survey (MS1) scan says against a stated precursor."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from metaid.chem.formula import ISOTOPES, MOLECULE_ELEMENTS
from metaid.chem.isotopes import CARBON_13_SHIFT_DA, PATTERN_PEAKS, isotope_patterns
from metaid.core.columns import FloatArray, IntArray
from metaid.fragtree.search.ms1 import CARBON_13_PER_DA, LEAST_STEP_DA, MOST_STEP_DA
from metaid.fragtree.trees.accuracy import ppm_to_da
from metaid.fragtree.trees.peaks import rounding_da

_REACH_PPM = 100.0  # how far off a precursor may be that lacks its lock-mass correction
_SHIFT_PPM, _MIN_SHIFT_DA = 5.0, 0.0025  # the error of a difference between two peaks of one scan
# The most that an isotope peak can exceed the monoisotopic one: at M+1 for each dalton, as in pure carbon with some
# silicon; further on, as in a pentabromide.
_MAX_FIRST_PER_DA, _MAX_RATIO = 0.0012, 10.0
_MIN_RATIO = 0.005  # a weaker peak near a strong one is seldom chosen for fragmentation
_TOO_STRONG, _TOO_WEAK = 1.5, 0.5  # a measured isotope peak over its prediction
# Elements whose isotopes no formula of the usual ones can mimic. Copper, silver and nickel look like Cl or Br.
_TELLING_ELEMENTS = (
    "Se",
    "Fe",
    "B",
    "Zn",
    "Sn",
    "Pt",
    "Hg",
    "Ge",
    "Mo",
    "Gd",
    "Pd",
    "Ru",
    "Cd",
    "Te",
    "Cl",
    "Br",
)
_TELLING_RATIO, _RATIO_ERROR = 0.05, 1.4


@dataclass(frozen=True)
class SurveyPeak:
    """A precursor's peak in its survey scan, and the scan's peaks relative to it."""

    mz: float
    offset_da: FloatArray  # ascending
    ratio: FloatArray  # of the intensities

    @classmethod
    def find(cls, mz: FloatArray, intensity: FloatArray, stated_mz: float, tolerance_da: float) -> Self | None:
        """The strongest peak within a tolerance, or else within reach of an uncorrected or rounded value."""
        if not len(mz):
            return None
        reach_da = max(float(ppm_to_da(_REACH_PPM, stated_mz)), min(rounding_da(np.array([stated_mz])), 0.1) / 2)
        for width_da in (tolerance_da, reach_da):
            if len(near := np.flatnonzero(np.abs(mz - stated_mz) <= width_da)):
                own = near[np.argmax(intensity[near])]
                return cls(float(mz[own]), mz - mz[own], intensity / np.float64(intensity[own]))
        return None

    @property
    def _slack_da(self) -> float:
        return max(_MIN_SHIFT_DA, self.mz * _SHIFT_PPM * 1e-6)

    def _is_carbon_13(self, peak: int) -> bool:
        """Whether a peak has the place and a usual height of another's 13C peak."""
        is_below = np.abs(self.offset_da[peak] - self.offset_da - CARBON_13_SHIFT_DA) <= self._slack_da
        return bool(self.ratio[peak] <= _MAX_FIRST_PER_DA * self.mz * self.ratio[is_below].sum())

    def list_monoisotopic(self) -> list[int]:
        """The indices of the peaks of which this one may be an isotope peak, lightest first."""
        steps = np.rint(-self.offset_da)
        low, high = steps * LEAST_STEP_DA - self._slack_da, steps * MOST_STEP_DA + self._slack_da
        is_spaced = (steps > 0) & (steps < PATTERN_PEAKS) & (-self.offset_da >= low) & (-self.offset_da <= high)
        most = np.where(steps == 1, _MAX_FIRST_PER_DA * self.mz, _MAX_RATIO)
        peaks = np.flatnonzero(is_spaced & (self.ratio * most >= 1) & (self.ratio * _MIN_RATIO <= 1)).tolist()
        return [peak for peak in peaks if not self._is_carbon_13(peak)]

    def is_isotope_of(self, peak: int, ion: IntArray) -> bool:
        """Whether this peak has the place and height of an isotope peak of another, given that one's formula."""
        step = round(-self.offset_da[peak])
        ratio, shift_da = (column[0, step] for column in isotope_patterns(ion[None]))
        is_placed = abs(shift_da + self.offset_da[peak]) <= self._slack_da
        return bool(is_placed and _TOO_WEAK * ratio <= 1 / self.ratio[peak] <= _TOO_STRONG * ratio)

    def find_unsearched_element(self, limits: tuple[int, ...], min_isotopes: int) -> str:
        """The element outside the search's `limits` whose isotopes surround this peak; empty if there is none.

        At least `min_isotopes` peaks must show it.
        """
        searched = {element for element, most in zip(MOLECULE_ELEMENTS, limits, strict=False) if most}
        owner, shift_da, ratio, from_carbon = _list_signatures()
        start, stop = self.offset_da.searchsorted((shift_da - self._slack_da, shift_da + self._slack_da))
        below = np.append(0, np.cumsum(self.ratio))
        seen, most = below[stop] - below[start], ratio + from_carbon * CARBON_13_PER_DA * self.mz
        misses = np.bincount(owner, (seen < ratio / _RATIO_ERROR) | (seen > most * _RATIO_ERROR))
        for place in np.flatnonzero((misses == 0) & (np.bincount(owner) >= min_isotopes)):
            element, first = _TELLING_ELEMENTS[place], start[owner == place][0]
            if element not in searched and not self._is_carbon_13(first):
                return element
        return ""


@cache
def _list_signatures() -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
    """The isotopes of the telling elements, relative to each one's commonest, without M+1, which carbon hides.

    Returns each isotope's element, shift and abundance, and the abundance of the isotope one dalton below it.
    """
    rows = []
    for place, element in enumerate(_TELLING_ELEMENTS):
        isotopes = {number: isotope for number, isotope in ISOTOPES[element].items() if number}
        main = max(isotopes, key=lambda number: isotopes[number][1])
        main_da, main_share = isotopes[main]
        for number, (mass_da, share) in isotopes.items():
            if number - main not in (0, 1) and share >= _TELLING_RATIO * main_share:
                lighter = isotopes.get(number - 1, (0, 0))[1]
                rows.append((place, mass_da - main_da, share / main_share, lighter / main_share))
    owner, shift_da, ratio, from_carbon = np.array(rows).T
    return owner.astype(np.int64), shift_da, ratio, from_carbon
