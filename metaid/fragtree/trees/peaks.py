"""From a measured spectrum to the peaks that a tree may explain."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaid.chem.formula import ELECTRON_MASS
from metaid.chem.isotopes import CARBON_13_SHIFT_DA
from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit
from metaid.fragtree.trees.accuracy import Accuracy, ppm_to_da

MAX_PEAKS = 60  # Böcker and Dührkop 2016
_MIN_INTENSITY = 0.001  # of the strongest fragment
_MIN_LOSS_DA = 0.5
_MIN_MZ = 10.0
# Fourier transforms leave side lobes around strong peaks, and time-of-flight detectors ring after them.
_LOBE_DA, _LOBE_INTENSITY = 0.02, 0.04
_ISOTOPE_DA = 0.002  # less than half the gap between a carbon-13 peak and the peak of an ion with one more H
_LOW_RESOLUTION = re.compile(r"\b(Q|QQ|QQQ|Q?IT|LIT|EBEB|Q?TRAP|triple|iontrap)\b", re.IGNORECASE)
_HIGH_RESOLUTION = re.compile(r"TOF|FT|ICR|orbitrap|exactive|exploris|flight", re.IGNORECASE)


class PeakArrays(NamedTuple):
    """The columns of `Peaks` that compiled loops read."""

    mass: FloatArray
    intensity: FloatArray
    tolerance_da: FloatArray


@dataclass(frozen=True)
class Peaks:
    """A cleaned spectrum: the precursor, then the fragment peaks from heavy to light."""

    polarity: int
    mz: FloatArray  # as measured
    mass: FloatArray  # of the ion's atoms: corrected for the run's drift and for the electron's mass
    intensity: FloatArray  # relative to the strongest peak; 0 for a precursor that was not seen
    tolerance_da: FloatArray
    precursor_peak_mass: float  # of the precursor's peak in the MS/MS spectrum; NaN if there is none

    def __len__(self) -> int:
        return len(self.mz)

    @property
    def arrays(self) -> PeakArrays:
        return PeakArrays(self.mass, self.intensity, self.tolerance_da)

    @property
    def fragment_scaled_intensity(self) -> FloatArray:
        """The intensities relative to the strongest fragment peak. The precursor's may exceed 1."""
        return self.intensity / (self.intensity[1:].max(initial=0.0) or 1.0)


def clean_peaks(mz: FloatArray, intensity: FloatArray, precursor_mz: float, polarity: int, accuracy: Accuracy) -> Peaks:
    """Keep the strongest peaks below the precursor that are neither artefacts nor isotope peaks. `mz` ascends."""
    strength = intensity.astype(np.float64)
    tolerance_da = ppm_to_da(accuracy.tolerance_ppm, mz)
    mass = accuracy.correct(mz) + polarity * ELECTRON_MASS
    strongest_first = np.argsort(-strength, kind="stable")
    kept, precursor_peak = _select_peaks(np.array(mz), strength, tolerance_da, strongest_first, float(precursor_mz))
    heights = np.concatenate(([strength[precursor_peak] if precursor_peak >= 0 else 0.0], strength[kept]))
    return Peaks(
        polarity,
        np.concatenate(([precursor_mz], mz[kept])),
        np.concatenate(([precursor_mz + polarity * ELECTRON_MASS], mass[kept])),
        heights / (heights.max() or 1.0),
        np.concatenate(([ppm_to_da(accuracy.tolerance_ppm, precursor_mz)], tolerance_da[kept])),
        mass[precursor_peak] if precursor_peak >= 0 else np.nan,
    )


@jit
def _select_peaks(
    mz: FloatArray, intensity: FloatArray, tolerance_da: FloatArray, order: IntArray, precursor_mz: float
) -> tuple[IntArray, int]:
    """The indices of the fragment peaks to keep, heaviest first, and the index of the precursor's peak or -1.

    `order` lists the peaks from strongest to weakest.
    """
    kept = np.empty(MAX_PEAKS, np.int64)
    size = 0
    precursor_peak = -1
    for peak in order:
        if precursor_peak < 0 and abs(mz[peak] - precursor_mz) <= 2 * tolerance_da[peak]:
            precursor_peak = peak
        if size == MAX_PEAKS or not _MIN_MZ < mz[peak] < precursor_mz - _MIN_LOSS_DA:
            continue
        wanted = size == 0 or intensity[peak] >= _MIN_INTENSITY * intensity[kept[0]]
        for place in range(size):
            gap = mz[peak] - mz[kept[place]]
            ratio = intensity[peak] / intensity[kept[place]]
            is_split_peak = abs(gap) < 0.5 * tolerance_da[peak]
            is_lobe = abs(gap) < _LOBE_DA and ratio < _LOBE_INTENSITY
            is_isotope = abs(gap - CARBON_13_SHIFT_DA) < _ISOTOPE_DA and ratio < 0.05 + mz[peak] / 800
            wanted = wanted and not (is_split_peak or is_lobe or is_isotope)
        if wanted:
            kept[size] = peak
            size += 1
    by_mass = np.empty(size, np.int64)
    for place in range(size):
        heavier = 0
        for other in range(size):
            heavier += kept[other] > kept[place]
        by_mass[heavier] = kept[place]
    return by_mass, precursor_peak


def rounding_da(mz: FloatArray) -> float:
    """The step to which all these masses were rounded, if it is a hundredth or coarser; else 0."""
    for step in (1.0, 0.1, 0.01):
        # The slack is for masses that passed through single precision.
        if (np.abs(mz - np.rint(mz / step) * step) <= 1e-7 * mz).all():
            return step
    return 0.0


def is_low_resolution(instrument: str) -> bool:
    """Whether an instrument's name is that of a quadrupole, an ion trap or a sector, with no better analyser."""
    return bool(_LOW_RESOLUTION.search(instrument)) and not _HIGH_RESOLUTION.search(instrument)


def is_unit_resolution(mz: FloatArray) -> bool:
    """Whether a spectrum's masses have at most one decimal. It takes three, since fewer may be round by chance."""
    return len(mz) >= 3 and abs(mz[0] - round(mz[0], 1)) < 1e-4 and rounding_da(mz) >= 0.1
