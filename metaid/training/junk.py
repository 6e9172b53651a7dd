"""Junk: spectra that no formula of their precursor has given, made from real ones so that they look as those do."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from metaid.chem.formula import MASSES, H
from metaid.chem.isotopes import CARBON_13_SHIFT_DA
from metaid.core.columns import FloatArray, Ragged
from metaid.spectra.features import Features

_LOWEST_MZ = 40.0
_PRECURSOR_DA = 0.5  # peaks this near to the precursor are its own


@dataclass(frozen=True)
class _Spectrum:
    precursor_mz: float
    mz: FloatArray
    intensity: FloatArray

    @property
    def fragments(self) -> _Spectrum:
        below = self.mz < self.precursor_mz - _PRECURSOR_DA
        return replace(self, mz=self.mz[below], intensity=self.intensity[below])


def make_junk(queries: Features, seed: int) -> Features:
    """A junk spectrum in place of each query, of a kind drawn from `_KINDS`."""
    rng = np.random.default_rng(seed)
    spectra = list(map(_Spectrum, queries.precursor_mz.tolist(), queries.mz, queries.intensity, strict=True))
    shares = np.array(list(_KINDS.values()))
    junk = []
    for row, kind in enumerate(rng.choice(len(_KINDS), len(spectra), p=shares / shares.sum())):
        other = spectra[rng.choice(np.flatnonzero(queries.polarity == queries.polarity[row]))]
        junk.append(_finish(list(_KINDS)[kind](spectra[row], other, rng), rng))
    return replace(
        queries,
        precursor_mz=np.array([spectrum.precursor_mz for spectrum in junk]),
        mz=Ragged.of([spectrum.mz for spectrum in junk], np.float64),
        intensity=Ragged.of([spectrum.intensity for spectrum in junk], np.float32),
    )


def _finish(spectrum: _Spectrum, rng: np.random.Generator) -> _Spectrum:
    """Sort the fragments, and add the precursor's own peak to half of the spectra and to any empty one."""
    spectrum = spectrum.fragments
    order = np.argsort(spectrum.mz)
    mz, intensity = spectrum.mz[order], spectrum.intensity[order]
    if rng.random() < 0.5 or not len(mz):
        height = intensity.max(initial=0.1) * 10 ** rng.uniform(-1.5, 1.5)
        mz, intensity = np.append(mz, spectrum.precursor_mz), np.append(intensity, height)
    return replace(spectrum, mz=mz, intensity=intensity)


def _noise(own: _Spectrum, other: _Spectrum, rng: np.random.Generator) -> _Spectrum:
    """Peaks anywhere, or with the mass defects of organic ions; as high as a real spectrum's, or all alike."""
    count = int(np.exp(rng.uniform(np.log(2), np.log(120))))
    mz = rng.uniform(min(_LOWEST_MZ, own.precursor_mz / 2), own.precursor_mz, count)
    if rng.random() < 0.5:
        mz = np.rint(mz) * (1 + rng.uniform(0, 0.0011, count))
    intensity = rng.choice(other.intensity, count) if rng.random() < 0.5 else rng.uniform(0.05, 1, count)
    return _Spectrum(own.precursor_mz, mz, intensity)


def _bare_precursor(own: _Spectrum, other: _Spectrum, rng: np.random.Generator) -> _Spectrum:
    """No fragment, or a stray peak or two."""
    noise, count = _noise(own, other, rng), rng.choice([0, 0, 1, 2])
    return replace(noise, mz=noise.mz[:count], intensity=noise.intensity[:count])


def _shifted(own: _Spectrum, other: _Spectrum, rng: np.random.Generator) -> _Spectrum:
    """The fragments moved by hundredths of a dalton up to tens, together or each on its own."""
    count = 1 if rng.random() < 0.6 else len(own.mz)
    mz = own.mz + rng.choice([-1, 1], count) * 10 ** rng.uniform(-1.8, 1.3, count)
    kept = (mz > _LOWEST_MZ / 2) & (own.mz < own.precursor_mz - _PRECURSOR_DA)
    return _Spectrum(own.precursor_mz, mz[kept], own.intensity[kept])


def _chimera(own: _Spectrum, other: _Spectrum, rng: np.random.Generator) -> _Spectrum:
    """Another ion's fragments, as when a stronger ion was isolated with the precursor."""
    moved = other.fragments
    return _Spectrum(own.precursor_mz, moved.mz, moved.intensity)


def _electron_ionisation(own: _Spectrum, other: _Spectrum, rng: np.random.Generator) -> _Spectrum:
    """A radical molecular ion, whose fragments come in clusters a hydrogen apart, at a GC-MS's rough masses."""
    fragments = own.fragments
    hydrogens = rng.integers(-3, 2, (3, len(fragments.mz)))
    mz = np.unique(fragments.mz + hydrogens * MASSES[H])
    mz = mz + rng.normal(0, 10 ** rng.uniform(-2.5, -1), len(mz))
    return _Spectrum(own.precursor_mz - MASSES[H], mz, rng.choice(own.intensity, len(mz)))


def _wrong_precursor(own: _Spectrum, other: _Spectrum, rng: np.random.Generator) -> _Spectrum:
    """The right fragments under a precursor that their formula misses: an isotope peak, or a mass that is off."""
    shift = CARBON_13_SHIFT_DA if rng.random() < 0.3 else rng.choice([-1, 1]) * 10 ** rng.uniform(-1.8, -0.5)
    return replace(own.fragments, precursor_mz=own.precursor_mz + shift)


# Each kind, with its share of the junk.
_KINDS: dict[Callable[[_Spectrum, _Spectrum, np.random.Generator], _Spectrum], float] = {
    _noise: 0.3,
    _bare_precursor: 0.08,
    _shifted: 0.2,
    _chimera: 0.22,
    _electron_ionisation: 0.06,
    _wrong_precursor: 0.14,
}
