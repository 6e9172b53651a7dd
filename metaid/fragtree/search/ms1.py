"""What the survey (MS1) scan says of a precursor: its charge, and its isotope pattern."""

from dataclasses import dataclass

import numpy as np

from metaid.chem.isotopes import CARBON_13_SHIFT_DA, PATTERN_PEAKS, isotope_patterns
from metaid.core.columns import Array

_STEPS = np.arange(1, PATTERN_PEAKS)
_LEAST_STEP_DA, _MOST_STEP_DA = 0.9970, 1.0045  # nitrogen-15; carbon-13 with some deuterium
_CARBON_13_PER_DA = 0.00055  # the M+1 peak of a typical metabolite, over its mass
_MAX_CHARGE = 5
# Errors of intensity, absolute and relative (after Böcker and Dührkop 2016), and the least error of a mass difference.
_ABSOLUTE_SD, _RELATIVE_SD, _MIN_SD_DA = 0.012, 0.10, 0.0012
# The most that one peak can count against a formula. Another ion can add to a peak, but not take from it.
_TOO_STRONG, _TOO_WEAK, _ABSENT = 4.0, 6.0, 3.0


@dataclass(frozen=True)
class Pattern:
    """The peaks from M+1 on, measured against the monoisotopic peak."""

    ratio: Array  # 0 where there is none
    shift_da: Array
    sd_da: float

    def score(self, ions: Array) -> Array:
        """A log likelihood for each formula of (n, elements), which no single stray peak can ruin."""
        ratio, shift_da = (column[:, 1:] for column in isotope_patterns(ions))
        seen = self.ratio > 0
        sd = np.hypot(_ABSOLUTE_SD, _RELATIVE_SD * np.minimum(ratio, self.ratio))
        sd_da = self.sd_da * np.sqrt(1 + 0.03 / np.maximum(self.ratio, 1e-3))  # weak peaks are placed less well
        squares = ((self.ratio - ratio) / sd) ** 2 + ((self.shift_da - shift_da) / sd_da) ** 2
        stray = np.exp(-np.where(self.ratio > ratio - sd, _TOO_STRONG, _TOO_WEAK))
        fit = np.log((1 + squares / 6) ** -4 + stray)
        # Exporters drop weak peaks, so only one that should outdo the weakest of those seen is missed.
        missed = np.minimum(_ABSENT, 2 * np.log(np.maximum(ratio / max(self.ratio[seen].min(), 0.03), 1)))
        return np.where(seen, fit, -missed).sum(axis=1)


def _offsets(mz: Array, intensity: Array, precursor_mz: float, tolerance_da: float) -> tuple[Array, Array]:
    """The peaks above the precursor's: their distances from it, and their intensities over its."""
    near = np.flatnonzero(np.abs(mz - precursor_mz) <= 2 * tolerance_da)
    if not len(near):
        return mz[:0], mz[:0]
    own = near[np.argmax(intensity[near])]
    return mz[own + 1 :] - mz[own], intensity[own + 1 :] / np.float64(intensity[own])


def read_pattern(mz: Array, intensity: Array, precursor_mz: float, tolerance_da: float) -> Pattern | None:
    """None if the scan shows no isotope peak. Resolved peaks of one nominal mass are added up."""
    offset, ratio = _offsets(mz, intensity, precursor_mz, tolerance_da)
    slack_da = min(tolerance_da, 0.005)
    low, high = _STEPS * _LEAST_STEP_DA - slack_da, _STEPS * _MOST_STEP_DA + slack_da
    members = ((offset >= low[:, None]) & (offset <= high[:, None])) * ratio
    total = members.sum(axis=1)
    if not total[:2].any():
        return None
    return Pattern(total, members @ offset / np.maximum(total, 1e-12), max(_MIN_SD_DA, tolerance_da / 4))


def read_charge(mz: Array, intensity: Array, precursor_mz: float, tolerance_da: float) -> int:
    """The charge that the spacing of the isotope peaks shows; 0 if it shows none."""
    offset, ratio = _offsets(mz, intensity, precursor_mz, tolerance_da)

    def height(steps: float) -> float:
        return ratio[np.abs(offset - steps * CARBON_13_SHIFT_DA) <= max(tolerance_da, 0.004)].max(initial=0.0)

    for charge in range(_MAX_CHARGE, 1, -1):
        expected = _CARBON_13_PER_DA * precursor_mz * charge
        first, second = height(1 / charge), height(2 / charge)
        # A singly charged ion under a little of its doubly charged dimer has a stronger peak at +1 than at +0.5.
        if 0.3 * expected < first < 3 * expected and (second > 0 if charge > 2 else first > 0.5 * second):
            return charge
    whole, between = height(1), ratio[(offset > 0.1) & (offset < 0.6)].max(initial=0.0)
    return int(whole > max(0.3 * _CARBON_13_PER_DA * precursor_mz, 10 * between))


def refutes_charge(mz: Array, intensity: Array, precursor_mz: float, tolerance_da: float, charge: int) -> bool:
    """Whether the scan shows much fainter peaks than the isotope peak of so many charges, and yet not that one."""

    def height(at: float, within_da: float) -> float:
        return intensity[np.abs(mz - at) <= within_da].max(initial=0.0)

    least = 0.3 * _CARBON_13_PER_DA * precursor_mz * charge * height(precursor_mz, 2 * tolerance_da)
    beside = (
        height(precursor_mz + side * CARBON_13_SHIFT_DA / charge, max(2 * tolerance_da, 0.008)) for side in (-1, 1)
    )
    return len(mz) > 0 and 2 * intensity.min() < least and max(beside) < least
