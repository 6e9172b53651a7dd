"""From a measured spectrum to the peaks that a tree may explain."""

import re
from dataclasses import dataclass

import numpy as np

from metaid.chem.formula import ELECTRON_MASS
from metaid.chem.isotopes import CARBON_13_SHIFT_DA
from metaid.core.columns import Array
from metaid.core.jit import jit
from metaid.fragtree.trees.accuracy import Accuracy, ppm_to_da

MAX_PEAKS = 60  # Böcker and Dührkop 2016
_MIN_INTENSITY = 0.001  # of the strongest fragment
_MIN_LOSS_DA = 0.5
_MIN_MZ = 10.0
# Fourier transforms leave side lobes around strong peaks, and time-of-flight detectors ring after them.
_LOBE_DA, _LOBE_INTENSITY = 0.02, 0.04
_ISOTOPE_DA = 0.002  # under half the way from a carbon-13 peak to that of one more hydrogen
_LOW_RESOLUTION = re.compile(r"\b(Q|QQ|QQQ|Q?IT|LIT|EBEB|Q?TRAP|triple|iontrap)\b", re.IGNORECASE)
_HIGH_RESOLUTION = re.compile(r"TOF|FT|ICR|orbitrap|exactive|exploris|flight", re.IGNORECASE)


@dataclass(frozen=True)
class Peaks:
    """The precursor, then the fragment peaks from heavy to light."""

    polarity: int
    mz: Array  # as measured
    mass: Array  # of the ion's atoms: free of the run's drift, and with the electron put right
    intensity: Array  # over the strongest peak's; 0 for a precursor that was not seen
    tolerance_da: Array
    precursor_peak_mass: float  # of the precursor's own peak among the fragments, or NaN

    def __len__(self) -> int:
        return len(self.mz)


def clean_peaks(mz: Array, intensity: Array, precursor_mz: float, polarity: int, accuracy: Accuracy) -> Peaks:
    """The strongest peaks below the precursor that are neither artefacts nor isotope peaks. `mz` ascends."""
    strength = intensity.astype(np.float64)
    tolerance_da = ppm_to_da(accuracy.tolerance_ppm, mz)
    mass = accuracy.correct(mz) + polarity * ELECTRON_MASS
    kept, own = _select(np.array(mz), strength, tolerance_da, np.argsort(-strength, kind="stable"), float(precursor_mz))
    heights = np.concatenate(([strength[own] if own >= 0 else 0.0], strength[kept]))
    return Peaks(
        polarity,
        np.concatenate(([precursor_mz], mz[kept])),
        np.concatenate(([precursor_mz + polarity * ELECTRON_MASS], mass[kept])),
        heights / (heights.max() or 1.0),
        np.concatenate(([ppm_to_da(accuracy.tolerance_ppm, precursor_mz)], tolerance_da[kept])),
        mass[own] if own >= 0 else np.nan,
    )


@jit
def _select(mz: Array, intensity: Array, tolerance_da: Array, order: Array, precursor_mz: float) -> tuple[Array, int]:
    """The fragment peaks to keep, heaviest first, and the precursor's peak or -1. `order` is strongest first."""
    kept = np.empty(MAX_PEAKS, np.int64)
    size, own = 0, -1
    for peak in order:
        if own < 0 and abs(mz[peak] - precursor_mz) <= 2 * tolerance_da[peak]:
            own = peak
        if size == MAX_PEAKS or not _MIN_MZ < mz[peak] < precursor_mz - _MIN_LOSS_DA:
            continue
        wanted = size == 0 or intensity[peak] >= _MIN_INTENSITY * intensity[kept[0]]
        for place in range(size):
            gap, ratio = mz[peak] - mz[kept[place]], intensity[peak] / intensity[kept[place]]
            is_twin = abs(gap) < 0.5 * tolerance_da[peak]
            is_lobe = abs(gap) < _LOBE_DA and ratio < _LOBE_INTENSITY
            is_isotope = abs(gap - CARBON_13_SHIFT_DA) < _ISOTOPE_DA and ratio < 0.05 + mz[peak] / 800
            wanted = wanted and not (is_twin or is_lobe or is_isotope)
        if wanted:
            kept[size] = peak
            size += 1
    by_mass = np.empty(size, np.int64)
    for place in range(size):
        heavier = 0
        for other in range(size):
            heavier += kept[other] > kept[place]
        by_mass[heavier] = kept[place]
    return by_mass, own


def rounding_da(mz: Array) -> float:
    """The step to which all these masses were rounded, if it is a hundredth or coarser; else 0."""
    for step in (1.0, 0.1, 0.01):
        # The slack is for masses that passed through single precision.
        if (np.abs(mz - np.rint(mz / step) * step) <= 1e-7 * mz).all():
            return step
    return 0.0


def is_low_resolution(instrument: str) -> bool:
    """Whether an instrument's name is that of a quadrupole, an ion trap or a sector, with no better analyser."""
    return bool(_LOW_RESOLUTION.search(instrument)) and not _HIGH_RESOLUTION.search(instrument)


def is_unit_resolution(mz: Array) -> bool:
    """Whether the masses themselves show it. One or two may be round by chance."""
    return len(mz) >= 3 and abs(mz[0] - round(mz[0], 1)) < 1e-4 and rounding_da(mz) >= 0.1
