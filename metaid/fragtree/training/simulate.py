"""Simulating realistic queries from reference spectra.

A library's spectra are cleaner than measured ones: their precursors are computed, their noise is filtered out, and they
are merged over energies. A model that is fitted to them unchanged fails on real runs.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metaid.core.columns import FloatArray, Ragged, texts
from metaid.fragtree.trees.accuracy import (
    MAX_TOLERANCE_PPM,
    MIN_PRECURSOR_SD_PPM,
    MIN_TOLERANCE_PPM,
    Accuracy,
    ppm_to_da,
)
from metaid.spectra.features import Features

_PRECURSOR_SD_PPM = 0.5, 4.0  # from a well calibrated Orbitrap to a Q-TOF
_JITTER_PPM = 0.3, 3.5
_DRIFT_DA, _DRIFT_PPM = 0.0003, 1.2  # the drift of one spectrum that remains after its run is calibrated
_NOISE_LEVEL, _NOISE_PEAKS = (0.001, 0.08), (3, 50)
_LOWEST_MZ = 50.0
# Shares of the queries.
_SINGLE_SCAN = 0.65  # measured at one collision energy
_NOISY = 0.7
_CHIMERIC = 0.2  # with fragments of a second ion
_UNCALIBRATED = 0.2  # from a run too small to estimate its accuracy


def simulate_queries(
    references: Features, seed: int, stated_share: float = 0.5, accuracies: Sequence[Accuracy] | None = None
) -> tuple[Features, list[Accuracy]]:
    """Simulate one query from each reference spectrum, in order, with the accuracy estimated for its imagined run.

    Names, formulas and structures are blanked; `stated_share` of the queries keep their adduct. `accuracies` are the
    references' own, where they are known.
    """
    rng = np.random.default_rng(seed)
    count = len(references)
    precursor_mz = references.precursor_mz.copy()
    spectra, run_accuracies = [], []
    for row in range(count):
        own = accuracies[row] if accuracies else Accuracy(tolerance_ppm=1.2 * MIN_TOLERANCE_PPM)
        jitter_ppm = _log_uniform(rng, _JITTER_PPM)
        sd_ppm = _log_uniform(rng, _PRECURSOR_SD_PPM)
        mz, intensity = _degrade(references, row, rng)
        spectra.append(_add_mass_errors(own.correct(mz), intensity, jitter_ppm, rng))
        precursor_mz[row] += ppm_to_da(sd_ppm, precursor_mz[row]) * np.clip(rng.standard_t(6), -4, 4)
        tolerance_ppm = min(math.hypot(own.tolerance_ppm, 4 * max(jitter_ppm - 1, 0)), MAX_TOLERANCE_PPM)
        accuracy = Accuracy(tolerance_ppm, precursor_sd_ppm=max(MIN_PRECURSOR_SD_PPM, sd_ppm * rng.lognormal(0.1, 0.2)))
        run_accuracies.append(Accuracy() if rng.random() < _UNCALIBRATED else accuracy)
    blank = texts([""] * count)
    queries = replace(
        references,
        precursor_mz=precursor_mz,
        adduct=np.where(rng.random(count) < stated_share, references.adduct, blank),
        mz=Ragged.of([mz for mz, _ in spectra], np.float64),
        intensity=Ragged.of([intensity for _, intensity in spectra], np.float32),
        name=blank,
        formula=blank,
        smiles=blank,
        inchikey=blank,
    )
    return queries, run_accuracies


def _log_uniform(rng: np.random.Generator, bounds: tuple[float, float]) -> float:
    return bounds[0] * (bounds[1] / bounds[0]) ** rng.random()


def _degrade(references: Features, row: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """At random, reduce a spectrum to one collision energy, add noise, and mix in peaks of another spectrum."""
    mz, intensity, precursor_mz = references.mz[row], references.intensity[row], references.precursor_mz[row]
    level = _log_uniform(rng, _NOISE_LEVEL)
    if rng.random() < _SINGLE_SCAN:
        tilt = rng.normal(-0.5, 2) * np.minimum(mz / precursor_mz, 1)
        intensity = intensity * np.exp(tilt + rng.normal(0, 0.4, len(mz)))
        seen = intensity >= level * intensity.max()
        mz, intensity = mz[seen], intensity[seen]
    parts = [(mz, intensity / intensity.max())]
    if rng.random() < _NOISY:
        count = int(_log_uniform(rng, _NOISE_PEAKS))
        lowest_mz = min(_LOWEST_MZ, precursor_mz / 2)
        noise_mz = lowest_mz * (precursor_mz / lowest_mz) ** rng.random(count)
        parts.append((noise_mz, level * rng.lognormal(0, 0.3, count)))
    other = int(rng.integers(len(references)))
    if rng.random() < _CHIMERIC and references.polarity[other] == references.polarity[row]:
        heights = references.intensity[other] / references.intensity[other].max() * _log_uniform(rng, (0.03, 1.0))
        seen = (heights >= level) & (references.mz[other] < min(precursor_mz, references.precursor_mz[other]) - 1)
        parts.append((references.mz[other][seen], heights[seen]))
    mz, intensity = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    return mz, intensity


def _add_mass_errors(
    mz: FloatArray, intensity: FloatArray, jitter_ppm: float, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Add a drift and random errors to the m/z values, and sort the peaks. Weak peaks get larger errors."""
    jitter_da = ppm_to_da(jitter_ppm, mz) * (1 - 0.6 * np.sqrt(intensity)) * rng.normal(size=len(mz))
    mz = mz * (1 + rng.normal(0, _DRIFT_PPM) * 1e-6) + rng.normal(0, _DRIFT_DA) + jitter_da
    order = np.argsort(mz)
    return mz[order], intensity[order]
