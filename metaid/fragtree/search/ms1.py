"""Reading a precursor's charge and isotope pattern from the survey (MS1) scan."""

from dataclasses import dataclass

import numpy as np

from metaid.chem.isotopes import CARBON_13_SHIFT_DA, PATTERN_PEAKS, isotope_patterns
from metaid.core.columns import FloatArray, IntArray

_STEPS = np.arange(1, PATTERN_PEAKS)
LEAST_STEP_DA, MOST_STEP_DA = 0.9970, 1.0045  # nitrogen-15; carbon-13 with some deuterium
CARBON_13_PER_DA = 0.00055  # a typical metabolite's M+1 intensity ratio, divided by its mass
_MAX_CHARGE = 5
# Errors of intensity, absolute and relative (after Böcker and Dührkop 2016), and the least error of a mass difference.
_ABSOLUTE_SD, _RELATIVE_SD, _MIN_SD_DA = 0.012, 0.10, 0.0012
# The highest penalty for one isotope peak. It is lower for a peak that is too strong, since another ion may overlap it.
_TOO_STRONG, _TOO_WEAK, _ABSENT = 4.0, 6.0, 3.0


@dataclass(frozen=True)
class IsotopePattern:
    """A measured isotope pattern: the peaks from M+1 on, relative to the monoisotopic peak."""

    ratio: FloatArray  # of the intensities; 0 where there is no peak
    shift_da: FloatArray
    sd_da: float

    def score(self, ions: IntArray) -> FloatArray:
        """The pattern's log likelihood for each ion formula (n, elements). One stray peak has a bounded effect."""
        ratio, shift_da = (column[:, 1:] for column in isotope_patterns(ions))
        seen = self.ratio > 0
        sd = np.hypot(_ABSOLUTE_SD, _RELATIVE_SD * np.minimum(ratio, self.ratio))
        sd_da = self.sd_da * np.sqrt(1 + 0.03 / np.maximum(self.ratio, 1e-3))  # weak peaks are placed less well
        squares = ((self.ratio - ratio) / sd) ** 2 + ((self.shift_da - shift_da) / sd_da) ** 2
        stray = np.exp(-np.where(self.ratio > ratio - sd, _TOO_STRONG, _TOO_WEAK))
        fit = np.log((1 + squares / 6) ** -4 + stray)
        # Exporters drop weak peaks, so an absent peak is penalised only if it should exceed the weakest one seen.
        missed = np.minimum(_ABSENT, 2 * np.log(np.maximum(ratio / max(float(self.ratio[seen].min()), 0.03), 1)))
        return np.where(seen, fit, -missed).sum(axis=1)


def _peaks_above_precursor(
    mz: FloatArray, intensity: FloatArray, precursor_mz: float, tolerance_da: float
) -> tuple[FloatArray, FloatArray]:
    """The distances and intensity ratios of the peaks above the precursor's peak; empty if that peak is absent."""
    near = np.flatnonzero(np.abs(mz - precursor_mz) <= 2 * tolerance_da)
    if not len(near):
        return mz[:0], mz[:0]
    monoisotopic = near[np.argmax(intensity[near])]
    return mz[monoisotopic + 1 :] - mz[monoisotopic], intensity[monoisotopic + 1 :] / np.float64(
        intensity[monoisotopic]
    )


def read_pattern(
    mz: FloatArray, intensity: FloatArray, precursor_mz: float, tolerance_da: float
) -> IsotopePattern | None:
    """The precursor's isotope pattern, or None if the scan shows no isotope peak.

    Resolved peaks of one nominal mass are added up.
    """
    offset, ratio = _peaks_above_precursor(mz, intensity, precursor_mz, tolerance_da)
    slack_da = min(tolerance_da, 0.005)
    low, high = _STEPS * LEAST_STEP_DA - slack_da, _STEPS * MOST_STEP_DA + slack_da
    members = ((offset >= low[:, None]) & (offset <= high[:, None])) * ratio
    total = members.sum(axis=1)
    if not total[:2].any():
        return None
    return IsotopePattern(total, members @ offset / np.maximum(total, 1e-12), max(_MIN_SD_DA, tolerance_da / 4))


def read_charge(mz: FloatArray, intensity: FloatArray, precursor_mz: float, tolerance_da: float) -> int:
    """The charge that the spacing of the isotope peaks shows; 0 if it shows none."""
    offset, ratio = _peaks_above_precursor(mz, intensity, precursor_mz, tolerance_da)

    def height(steps: float) -> float:
        return ratio[np.abs(offset - steps * CARBON_13_SHIFT_DA) <= max(tolerance_da, 0.004)].max(initial=0.0)

    for charge in range(_MAX_CHARGE, 1, -1):
        expected = CARBON_13_PER_DA * precursor_mz * charge
        first, second = height(1 / charge), height(2 / charge)
        # A singly charged ion mixed with a little of its doubly charged dimer is stronger at +1 than at +0.5.
        if 0.3 * expected < first < 3 * expected and (second > 0 if charge > 2 else first > 0.5 * second):
            return charge
    whole = height(1)
    between = float(ratio[(offset > 0.1) & (offset < 0.6)].max(initial=0.0))
    return 1 if whole > max(0.3 * CARBON_13_PER_DA * precursor_mz, 10 * between) else 0


def refutes_charge(
    mz: FloatArray, intensity: FloatArray, precursor_mz: float, tolerance_da: float, charge: int
) -> bool:
    """Whether the isotope peak of this charge is absent, although the scan shows much weaker peaks."""

    def height(at: float, within_da: float) -> np.floating:
        return intensity[np.abs(mz - at) <= within_da].max(initial=0.0)

    least = 0.3 * CARBON_13_PER_DA * precursor_mz * charge * height(precursor_mz, 2 * tolerance_da)
    beside = (
        height(precursor_mz + side * CARBON_13_SHIFT_DA / charge, max(2 * tolerance_da, 0.008)) for side in (-1, 1)
    )
    return bool(len(mz) > 0 and 2 * intensity.min() < least and max(beside) < least)
