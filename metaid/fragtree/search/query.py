"""One feature made ready for the search: its clean peaks, and what its metadata allow or suggest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.chem.formula import formula_vector
from metaid.core.columns import Array
from metaid.fragtree.search.ms1 import Pattern, read_charge, read_pattern, refutes_charge
from metaid.fragtree.search.settings import (
    ANION,
    CATION,
    DEPROTONATED,
    MAX_MZ,
    OFTEN_ASSUMED,
    PROTONATED,
    SearchSettings,
    find_fault,
)
from metaid.fragtree.trees.accuracy import MIN_TOLERANCE_PPM, Accuracy, ppm_to_da
from metaid.fragtree.trees.keys import can_pack, pack
from metaid.fragtree.trees.peaks import Peaks, clean_peaks, is_unit_resolution, rounding_da
from metaid.spectra.features import POLARITY_NAMES, Features

MULTIPLY_CHARGED, NO_PRECURSOR, UNIT_RESOLUTION = "multiply_charged", "no_precursor", "unit_resolution"
_SDS_IN_WINDOW = 5
# [M]+ and [M]- may have paired electrons, and are then the ions of a molecule with one H less or more.
_EVEN_READINGS = {CATION: PROTONATED, ANION: DEPROTONATED}


class Unfit(Exception):
    """A feature that gets no tree. `status` is a short fixed word, and the message a sentence."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Query:
    peaks: Peaks
    accuracy: Accuracy
    precursor_mz: float  # free of the run's drift
    precursor_sd_da: float
    window_da: float
    pattern: Pattern | None
    adducts: tuple[Adduct, ...]
    shares: Mapping[Adduct, float]  # of the adducts that the model was taught
    stated_adduct: Adduct | None
    stated_formula: int  # a key, or 0
    formula_binds: bool
    names_cations: bool  # whether an even-electron ion is written as [M]+, rather than as [M+H]+ of one H less


def prepare_queries(
    features: Features, row: int, settings: SearchSettings, accuracy: Accuracy, shares: Mapping[Adduct, float]
) -> list[Query]:
    """One query for each polarity that the feature may have. Raises `Unfit`."""
    mz, intensity, stated_mz = features.mz[row], features.intensity[row], float(features.precursor_mz[row])
    stated = read_adduct(features.adduct[row])
    if not stated_mz > 0:
        raise Unfit(NO_PRECURSOR, "The precursor's m/z is not given.")
    stated_mz, precursor = _locate_precursor(stated_mz, mz, intensity, accuracy)
    pattern = _read_survey(features, row, stated_mz, accuracy, settings.trust_input)
    _check_masses(stated_mz, mz)
    formula = _stated_formula(features.formula[row], settings.trust_input)
    binds = bool(formula) and settings.trust_input
    polarity = stated.polarity if stated else int(features.polarity[row])
    queries = []
    for sign in (polarity,) if polarity else (1, -1):
        if adducts := _list_adducts(stated, sign, settings.adducts or tuple(shares), settings.trust_input):
            names_cations = CATION in adducts and PROTONATED not in adducts
            adducts += tuple(even for odd, even in _EVEN_READINGS.items() if odd in adducts and even not in adducts)
            peaks = clean_peaks(mz, intensity, stated_mz, sign, accuracy)
            queries.append(
                Query(peaks, accuracy, *precursor, pattern, adducts, shares, stated, formula, binds, names_cations)
            )
    if not queries:
        raise Unfit("no_adduct", f"--adducts names no {POLARITY_NAMES[polarity]} adduct.")
    return queries


def _locate_precursor(
    stated_mz: float, mz: Array, intensity: Array, accuracy: Accuracy
) -> tuple[float, tuple[float, float, float]]:
    """Its m/z as measured; and as corrected, with its standard deviation and the half-width of the search."""
    ppm_da, rounding = float(ppm_to_da(1.0, stated_mz)), rounding_da(np.array([stated_mz]))
    window_ppm = max(_SDS_IN_WINDOW * accuracy.precursor_sd_ppm, min(MIN_TOLERANCE_PPM, accuracy.tolerance_ppm))
    window_da = window_ppm * ppm_da + rounding / 2
    if rounding and (near := np.abs(mz - stated_mz) <= window_da).any():  # its own peak has the missing digits
        own, tolerance_da = mz[near][np.argmax(intensity[near])], accuracy.tolerance_ppm * ppm_da
        if not rounding_da(np.array([own])):
            return float(own), (float(accuracy.correct(own)), tolerance_da / _SDS_IN_WINDOW, tolerance_da)
    sd_da = math.hypot(accuracy.precursor_sd_ppm * ppm_da, rounding / math.sqrt(12))
    return stated_mz, (stated_mz * (1 - accuracy.precursor_drift_ppm * 1e-6), sd_da, window_da)


def _check_masses(precursor_mz: float, mz: Array) -> None:
    if precursor_mz > MAX_MZ:
        raise Unfit("too_heavy", f"The precursor is above m/z {MAX_MZ:.0f}, where too many formulas fit a mass.")
    if is_unit_resolution(mz):
        raise Unfit(UNIT_RESOLUTION, "The fragment masses have at most one decimal; formulas need accurate masses.")


def _read_survey(features: Features, row: int, precursor_mz: float, accuracy: Accuracy, trust: bool) -> Pattern | None:
    """Raises `Unfit` for a multiply charged ion. Instruments guess a charge of 2 where they cannot tell."""
    tolerance_da = float(ppm_to_da(accuracy.tolerance_ppm, precursor_mz))
    survey = features.ms1_mz[row], features.ms1_intensity[row], precursor_mz, tolerance_da
    stated, seen = int(features.charge[row]), read_charge(*survey) if len(survey[0]) else 0
    if stated > 1 and (trust or not (seen == 1 or refutes_charge(*survey, stated))):
        raise Unfit(MULTIPLY_CHARGED, f"The ion has {stated} charges; only singly charged ions are identified.")
    if seen > 1:
        raise Unfit(MULTIPLY_CHARGED, f"The isotopes show {seen} charges; only singly charged ions are identified.")
    return read_pattern(*survey) if len(survey[0]) else None


def read_adduct(text: str) -> Adduct | None:
    """Raises `Unfit` for an adduct whose ions get no tree."""
    try:
        adduct = parse_adduct(text) if text else None
    except ValueError as error:
        raise Unfit("unsupported_adduct", f"The adduct {text} cannot be read.") from error
    if adduct and (fault := find_fault(adduct)):
        status = MULTIPLY_CHARGED if abs(adduct.charge) > 1 else "unsupported_adduct"
        raise Unfit(status, f"The adduct {adduct} {fault}.")
    return adduct


def _stated_formula(text: str, binds: bool) -> int:
    try:
        if text and not can_pack(vector := formula_vector(text)):
            raise ValueError("it has too many atoms of one element")
    except ValueError as error:
        if binds:
            raise Unfit("unsupported_formula", f"The stated formula {text} cannot be used: {error}.") from error
        return 0
    return int(pack(vector)) if text else 0


def _list_adducts(stated: Adduct | None, polarity: int, tried: tuple[Adduct, ...], trust: bool) -> tuple[Adduct, ...]:
    """A stated adduct binds, unless it is one that exporters fill in by default."""
    if stated and (trust or stated not in OFTEN_ASSUMED):
        return (stated,)
    listed = tuple(adduct for adduct in tried if adduct.polarity == polarity)
    return listed if stated is None or stated in listed else (stated, *listed)
