"""Preparing one feature for the formula search: cleaning its peaks, and reading its precursor, adduct and formula."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.chem.formula import formula_vector
from metaid.core.columns import FloatArray
from metaid.fragtree.search.ms1 import IsotopePattern, read_charge, read_pattern, refutes_charge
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
_EVEN_ELECTRON_ADDUCTS = {CATION: PROTONATED, ANION: DEPROTONATED}


class Unfit(Exception):
    """A feature that gets no tree. `status` is a short fixed word, and the message a sentence."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Query:
    """One feature under one polarity, with everything that the formula search needs to know of it."""

    peaks: Peaks
    accuracy: Accuracy
    precursor_mz: float  # corrected for the run's drift
    precursor_sd_da: float
    window_da: float  # the half-width of the search around the precursor
    pattern: IsotopePattern | None
    adducts: tuple[Adduct, ...]  # to try, all of one polarity
    shares: Mapping[Adduct, float]  # of the adducts that the model was trained on
    stated_adduct: Adduct | None
    stated_formula: int  # a key, or 0
    formula_is_trusted: bool  # whether the stated formula is the only candidate
    names_cations: bool  # whether an even-electron ion is written as [M]+, rather than as [M+H]+ of one H less


class _Precursor(NamedTuple):
    """A precursor's m/z and its uncertainty."""

    measured_mz: float
    corrected_mz: float  # for the run's drift
    sd_da: float
    window_da: float


def prepare_queries(
    features: Features, row: int, settings: SearchSettings, accuracy: Accuracy, shares: Mapping[Adduct, float]
) -> list[Query]:
    """Make one query for each polarity that a feature may have. Raises `Unfit`."""
    mz, intensity = features.mz[row], features.intensity[row]
    stated_mz = float(features.precursor_mz[row])
    stated_adduct = read_adduct(features.adduct[row])
    if not stated_mz > 0:
        raise Unfit(NO_PRECURSOR, "The precursor's m/z is not given.")
    precursor = _locate_precursor(stated_mz, mz, intensity, accuracy)
    pattern = _read_survey(features, row, precursor.measured_mz, accuracy, settings.trust_input)
    _check_masses(precursor.measured_mz, mz)
    formula = _stated_formula(features.formula[row], settings.trust_input)
    polarity = stated_adduct.polarity if stated_adduct else int(features.polarity[row])
    queries = []
    for sign in (polarity,) if polarity else (1, -1):
        adducts = _list_adducts(stated_adduct, sign, settings.adducts or tuple(shares), settings.trust_input)
        if not adducts:
            continue
        implied = [even for odd, even in _EVEN_ELECTRON_ADDUCTS.items() if odd in adducts and even not in adducts]
        query = Query(
            peaks=clean_peaks(mz, intensity, precursor.measured_mz, sign, accuracy),
            accuracy=accuracy,
            precursor_mz=precursor.corrected_mz,
            precursor_sd_da=precursor.sd_da,
            window_da=precursor.window_da,
            pattern=pattern,
            adducts=(*adducts, *implied),
            shares=shares,
            stated_adduct=stated_adduct,
            stated_formula=formula,
            formula_is_trusted=bool(formula) and settings.trust_input,
            names_cations=CATION in adducts and PROTONATED not in adducts,
        )
        queries.append(query)
    if not queries:
        raise Unfit("no_adduct", f"--adducts names no {POLARITY_NAMES[polarity]} adduct.")
    return queries


def _locate_precursor(stated_mz: float, mz: FloatArray, intensity: FloatArray, accuracy: Accuracy) -> _Precursor:
    """Find the precursor's m/z. If the stated value is rounded, its MS/MS peak may supply the missing digits."""
    ppm_da = float(ppm_to_da(1.0, stated_mz))
    rounding = rounding_da(np.array([stated_mz]))
    window_ppm = max(_SDS_IN_WINDOW * accuracy.precursor_sd_ppm, min(MIN_TOLERANCE_PPM, accuracy.tolerance_ppm))
    window_da = window_ppm * ppm_da + rounding / 2
    if rounding and (near := np.abs(mz - stated_mz) <= window_da).any():
        peak_mz = mz[near][np.argmax(intensity[near])]
        if not rounding_da(np.array([peak_mz])):
            tolerance_da = accuracy.tolerance_ppm * ppm_da
            corrected_mz = float(accuracy.correct(peak_mz))
            return _Precursor(float(peak_mz), corrected_mz, tolerance_da / _SDS_IN_WINDOW, tolerance_da)
    sd_da = math.hypot(accuracy.precursor_sd_ppm * ppm_da, rounding / math.sqrt(12))
    return _Precursor(stated_mz, stated_mz * (1 - accuracy.precursor_drift_ppm * 1e-6), sd_da, window_da)


def _check_masses(precursor_mz: float, mz: FloatArray) -> None:
    if precursor_mz > MAX_MZ:
        raise Unfit("too_heavy", f"The precursor is above m/z {MAX_MZ:.0f}, where too many formulas fit a mass.")
    if is_unit_resolution(mz):
        raise Unfit(UNIT_RESOLUTION, "The fragment masses have at most one decimal; formulas need accurate masses.")


def _read_survey(
    features: Features, row: int, precursor_mz: float, accuracy: Accuracy, trust: bool
) -> IsotopePattern | None:
    """The isotope pattern in the survey scan, if any. Raises `Unfit` for a multiply charged ion.

    The scan may overrule a stated charge, because instruments guess a charge of 2 where they cannot tell.
    """
    tolerance_da = float(ppm_to_da(accuracy.tolerance_ppm, precursor_mz))
    survey = features.ms1_mz[row], features.ms1_intensity[row], precursor_mz, tolerance_da
    has_survey = len(features.ms1_mz[row]) > 0
    stated = int(features.charge[row])
    seen = read_charge(*survey) if has_survey else 0
    if stated > 1 and (trust or not (seen == 1 or refutes_charge(*survey, stated))):
        raise Unfit(MULTIPLY_CHARGED, f"The ion has {stated} charges; only singly charged ions are identified.")
    if seen > 1:
        raise Unfit(MULTIPLY_CHARGED, f"The isotopes show {seen} charges; only singly charged ions are identified.")
    return read_pattern(*survey) if has_survey else None


def read_adduct(text: str) -> Adduct | None:
    """Parse a stated adduct; None if the text is empty. Raises `Unfit` for one that is unreadable or unsupported."""
    try:
        adduct = parse_adduct(text) if text else None
    except ValueError as error:
        raise Unfit("unsupported_adduct", f"The adduct {text} cannot be read.") from error
    if adduct and (fault := find_fault(adduct)):
        status = MULTIPLY_CHARGED if abs(adduct.charge) > 1 else "unsupported_adduct"
        raise Unfit(status, f"The adduct {adduct} {fault}.")
    return adduct


def _stated_formula(text: str, trust: bool) -> int:
    """The key of a stated formula, or 0. An unusable one raises `Unfit` if it is trusted, or else gives 0."""
    try:
        if text and not can_pack(vector := formula_vector(text)):
            raise ValueError("it has too many atoms of one element")
    except ValueError as error:
        if trust:
            raise Unfit("unsupported_formula", f"The stated formula {text} cannot be used: {error}.") from error
        return 0
    return int(pack(vector)) if text else 0


def _list_adducts(stated: Adduct | None, polarity: int, tried: tuple[Adduct, ...], trust: bool) -> tuple[Adduct, ...]:
    """The adducts to try. A stated adduct is the only one, unless exporters fill it in by default."""
    if stated and (trust or stated not in OFTEN_ASSUMED):
        return (stated,)
    listed = tuple(adduct for adduct in tried if adduct.polarity == polarity)
    return listed if stated is None or stated in listed else (stated, *listed)
