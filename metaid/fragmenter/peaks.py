"""Measured spectra as the model reads them, and the matching of ions to their peaks."""

from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELEMENTS
from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged, Table, TextArray
from metaid.core.jit import jit
from metaid.fragmenter.cleavage import NONE

MAX_PEAKS = 64  # a power of two, for the binary search in `_match`
_MIN_RELATIVE_INTENSITY = 0.001
_TOLERANCE_FLOOR_MZ = 200.0  # below this, the tolerance in daltons shrinks no further
_PRECURSOR_WINDOW_DA = 0.5
_CARBON_13_DA = 1.003355
_ISOTOPE_WINDOW_DA = 0.002


@dataclass(frozen=True)
class Spectra(Table):
    """Centroided MS/MS spectra of singly charged ions, noise and all."""

    precursor_mz: FloatArray
    adduct: TextArray
    tolerance_ppm: FloatArray  # the largest error of a fragment's mass
    mz: Ragged  # ascending
    intensity: Ragged


@dataclass(frozen=True)
class PeakTable(Table):
    """Cleaned spectra, padded to MAX_PEAKS."""

    mz: FloatArray  # (spectra, MAX_PEAKS): ascending, padded with infinity
    weight: FloatArray  # (spectra, MAX_PEAKS): square-root intensities that sum to 1, or to 0 with no peaks
    source: IntArray  # (spectra, MAX_PEAKS): the place among the measured peaks, or NONE
    tolerance_ppm: FloatArray
    polarity: IntArray
    multiplier: IntArray
    adduct_formula: IntArray  # (spectra, elements)
    precursor_share: FloatArray  # the share of the intensity that the unfragmented precursor has

    @property
    def count(self) -> IntArray:
        """The number of peaks in each spectrum."""
        return np.count_nonzero(self.weight, axis=1)


def clean(spectra: Spectra) -> PeakTable:
    """Keep each spectrum's strongest fragment peaks, and weigh them.

    Raises ValueError for an adduct that is multiply charged, or has an unsupported element.
    """
    adducts = [parse_adduct(text) for text in spectra.adduct]
    if multiple := [adduct for adduct in adducts if abs(adduct.charge) != 1]:
        raise ValueError(f"the fragment model needs a singly charged ion, not {multiple[0]}")
    fresh = _differs_from_previous(spectra)  # a spectrum that is repeated for each candidate is cleaned only once
    shape = fresh.sum(), MAX_PEAKS
    mz, weight, source = np.full(shape, np.inf), np.zeros(shape), np.full(shape, NONE)
    precursor_share = np.zeros(len(mz))
    for place, row in enumerate(np.flatnonzero(fresh).tolist()):
        masses, heights, precursor_mz = spectra.mz[row], spectra.intensity[row], spectra.precursor_mz[row]
        kept = _select(masses, heights, precursor_mz)
        roots = np.sqrt(heights[kept], dtype=np.float64)
        filled = place, slice(len(kept))
        mz[filled], weight[filled], source[filled] = masses[kept], roots / roots.sum(), kept
        if survived := heights[np.abs(masses - precursor_mz) <= _PRECURSOR_WINDOW_DA].sum():
            precursor_share[place] = survived / (survived + heights[kept].sum())
    places = np.cumsum(fresh) - 1
    return PeakTable(
        mz=mz[places],
        weight=weight[places],
        source=source[places],
        tolerance_ppm=np.asarray(spectra.tolerance_ppm, np.float64),
        polarity=np.array([adduct.polarity for adduct in adducts], np.int64),
        multiplier=np.array([adduct.multiplier for adduct in adducts], np.int16),
        adduct_formula=np.array([adduct.vector for adduct in adducts], np.int16).reshape(-1, len(ELEMENTS)),
        precursor_share=precursor_share[places],
    )


def _differs_from_previous(spectra: Spectra) -> BoolArray:
    """Whether each spectrum differs from the one before it."""
    rows = zip(spectra.precursor_mz.tolist(), spectra.mz, spectra.intensity, strict=True)
    content = ((precursor_mz, mz.tobytes(), intensity.tobytes()) for precursor_mz, mz, intensity in rows)
    return np.array([previous != current for previous, current in pairwise(chain([None], content))], bool)


def _select(mz: FloatArray, intensity: FloatArray, precursor_mz: float) -> IntArray:
    """The places of the strongest fragment peaks, less those that are a stronger peak's carbon-13 partner."""
    lighter = np.searchsorted(mz, mz - _CARBON_13_DA - _ISOTOPE_WINDOW_DA)
    isotope = (mz[lighter] < mz - _CARBON_13_DA + _ISOTOPE_WINDOW_DA) & (intensity[lighter] > intensity)
    kept = np.flatnonzero((mz < precursor_mz - _PRECURSOR_WINDOW_DA) & ~isotope)
    kept = kept[intensity[kept] > _MIN_RELATIVE_INTENSITY * intensity[kept].max(initial=0)]
    return np.sort(kept[np.argsort(-intensity[kept], kind="stable")[:MAX_PEAKS]])


@dataclass(frozen=True)
class PeakMatches:
    """The ions that lie within the tolerance of a peak."""

    ion: IntArray
    peak: IntArray  # the nearest, as a place in the flattened (spectra, MAX_PEAKS)
    closeness: FloatArray  # 1 at no error, falling as a Gaussian whose standard deviation is half the tolerance


def match(ion_mz: Ragged, peaks: PeakTable) -> PeakMatches:
    """Match the ions in row i to their nearest peaks in spectrum i."""
    most = len(ion_mz.values)
    ion, peak, error = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.float64)
    count = _match(ion_mz.values, ion_mz.offsets, peaks.mz, peaks.tolerance_ppm, ion, peak, error)
    return PeakMatches(ion[:count], peak[:count], np.exp(-2 * error[:count] ** 2))


@jit
def _match(
    ion_mz: FloatArray,
    offsets: IntArray,
    mz: FloatArray,
    ppm: FloatArray,
    ion: IntArray,
    peak: IntArray,
    error: FloatArray,
) -> int:
    """Write each matching ion, its peak and its error as a share of the tolerance. Return the number of matches."""
    count = 0
    for row in range(len(mz)):
        for i in range(offsets[row], offsets[row + 1]):
            nearest, step = 0, MAX_PEAKS // 2
            while step:
                nearest += step * (mz[row, nearest + step - 1] + mz[row, nearest + step] < 2 * ion_mz[i])
                step //= 2
            difference = abs(mz[row, nearest] - ion_mz[i])
            tolerance = ppm[row] * 1e-6 * max(ion_mz[i], _TOLERANCE_FLOOR_MZ)
            if difference <= tolerance:
                ion[count], peak[count], error[count] = i, row * MAX_PEAKS + nearest, difference / tolerance
                count += 1
    return count
