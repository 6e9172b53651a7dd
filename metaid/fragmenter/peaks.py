"""Measured spectra as the model reads them, and the matching of ions to their peaks."""

from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELEMENTS
from metaid.core.columns import Array, Ragged, Table
from metaid.core.jit import jit
from metaid.fragmenter.cleavage import NONE

MAX_PEAKS = 64  # a power of two, for the search
_MIN_RELATIVE_INTENSITY = 0.001
_TOLERANCE_FLOOR_MZ = 200.0  # below this, the tolerance in daltons shrinks no further
_PRECURSOR_WINDOW_DA = 0.5
_CARBON_13_DA = 1.003355
_ISOTOPE_WINDOW_DA = 0.002


@dataclass(frozen=True)
class Spectra(Table):
    """Centroided MS/MS spectra of singly charged ions, noise and all."""

    precursor_mz: Array
    adduct: Array  # text
    tolerance_ppm: Array  # the largest error of a fragment's mass
    mz: Ragged  # ascending
    intensity: Ragged


@dataclass(frozen=True)
class Peaks(Table):
    """Cleaned spectra, padded to MAX_PEAKS."""

    mz: Array  # (spectra, MAX_PEAKS): ascending, padded with infinity
    weight: Array  # (spectra, MAX_PEAKS): square-root intensities that sum to 1, or to 0 with no peaks
    source: Array  # (spectra, MAX_PEAKS): the place among the measured peaks, or NONE
    tolerance_ppm: Array
    polarity: Array
    multiplier: Array
    adduct_formula: Array  # (spectra, elements)
    precursor_share: Array  # of the intensity

    @property
    def count(self) -> Array:
        return np.count_nonzero(self.weight, axis=1)


def clean(spectra: Spectra) -> Peaks:
    """Raises ValueError for an adduct that is multiply charged, or has an unsupported element."""
    adducts = [parse_adduct(text) for text in spectra.adduct]
    if multiple := [adduct for adduct in adducts if abs(adduct.charge) != 1]:
        raise ValueError(f"the fragment model needs a singly charged ion, not {multiple[0]}")
    fresh = _differs_from_previous(spectra)
    shape = fresh.sum(), MAX_PEAKS
    mz, weight, source = np.full(shape, np.inf), np.zeros(shape), np.full(shape, NONE)
    precursor_share = np.zeros(len(mz))
    for place, row in enumerate(np.flatnonzero(fresh).tolist()):
        masses, heights, precursor_mz = spectra.mz[row], spectra.intensity[row], spectra.precursor_mz[row]
        kept = _select(masses, heights, precursor_mz)
        roots, filled = np.sqrt(heights[kept], dtype=np.float64), (place, slice(len(kept)))
        mz[filled], weight[filled], source[filled] = masses[kept], roots / roots.sum(), kept
        if survived := heights[np.abs(masses - precursor_mz) <= _PRECURSOR_WINDOW_DA].sum():
            precursor_share[place] = survived / (survived + heights[kept].sum())
    places = np.cumsum(fresh) - 1
    return Peaks(
        *(mz[places], weight[places], source[places], np.asarray(spectra.tolerance_ppm, np.float64)),
        np.array([adduct.polarity for adduct in adducts], np.int64),
        np.array([adduct.multiplier for adduct in adducts], np.int16),
        np.array([adduct.vector for adduct in adducts], np.int16).reshape(-1, len(ELEMENTS)),
        precursor_share[places],
    )


def _differs_from_previous(spectra: Spectra) -> Array:
    """A spectrum that is repeated for each of its candidates is cleaned only once."""
    rows = zip(spectra.precursor_mz.tolist(), spectra.mz, spectra.intensity, strict=True)
    content = ((precursor_mz, mz.tobytes(), intensity.tobytes()) for precursor_mz, mz, intensity in rows)
    return np.array([previous != current for previous, current in pairwise(chain([None], content))], bool)


def _select(mz: Array, intensity: Array, precursor_mz: float) -> Array:
    """The places of the strongest fragment peaks, less those that are a stronger peak's carbon-13 partner."""
    lighter = np.searchsorted(mz, mz - _CARBON_13_DA - _ISOTOPE_WINDOW_DA)
    isotope = (mz[lighter] < mz - _CARBON_13_DA + _ISOTOPE_WINDOW_DA) & (intensity[lighter] > intensity)
    kept = np.flatnonzero((mz < precursor_mz - _PRECURSOR_WINDOW_DA) & ~isotope)
    kept = kept[intensity[kept] > _MIN_RELATIVE_INTENSITY * intensity[kept].max(initial=0)]
    return np.sort(kept[np.argsort(-intensity[kept], kind="stable")[:MAX_PEAKS]])


@dataclass(frozen=True)
class Matches:
    """The ions that lie within the tolerance of a peak."""

    ion: Array
    peak: Array  # the nearest, as a place in the flattened (spectra, MAX_PEAKS)
    closeness: Array  # 1 at no error, falling as a Gaussian whose standard deviation is half the tolerance


def match(ion_mz: Ragged, peaks: Peaks) -> Matches:
    """Row i of the ions against spectrum i."""
    ion, peak, error = (np.empty(len(ion_mz.values), kind) for kind in (np.int64, np.int64, np.float64))
    count = _match(ion_mz.values, ion_mz.offsets, peaks.mz, peaks.tolerance_ppm, ion, peak, error)
    return Matches(ion[:count], peak[:count], np.exp(-2 * error[:count] ** 2))


@jit
def _match(ion_mz: Array, offsets: Array, mz: Array, ppm: Array, ion: Array, peak: Array, error: Array) -> int:
    count = 0
    for row in range(len(mz)):
        for i in range(offsets[row], offsets[row + 1]):
            nearest, step = 0, MAX_PEAKS // 2
            while step:
                nearest += step * (mz[row, nearest + step - 1] + mz[row, nearest + step] < 2 * ion_mz[i])
                step //= 2
            difference, tolerance = (
                abs(mz[row, nearest] - ion_mz[i]),
                ppm[row] * 1e-6 * max(ion_mz[i], _TOLERANCE_FLOOR_MZ),
            )
            if difference <= tolerance:
                ion[count], peak[count], error[count] = i, row * MAX_PEAKS + nearest, difference / tolerance
                count += 1
    return count
