"""From a library's records to reference spectra: screening them, and merging them over collision energies."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.chem.formula import NA, formula_mass, formula_vector
from metaid.core.columns import (
    IntArray,
    Ragged,
    TextArray,
    best_of_each,
    offsets_of,
    texts,
)
from metaid.fragtree.search.query import MULTIPLY_CHARGED, NO_PRECURSOR, UNIT_RESOLUTION, Unfit, read_adduct
from metaid.fragtree.search.settings import ADDUCT_SHARES, CATION, MAX_MZ, PROTONATED
from metaid.fragtree.trees.accuracy import ppm_to_da
from metaid.fragtree.trees.keys import can_pack
from metaid.fragtree.trees.peaks import is_low_resolution, is_unit_resolution, rounding_da
from metaid.spectra.features import OK, Features
from metaid.spectra.peaks import merge_peaks

_ELECTRON_IONISATION = re.compile(r"\bEI\b|electron (impact|ioni)", re.IGNORECASE)
_RARER_ADDUCTS = "[M+H-2H2O]+ [M+H-NH3]+ [2M+H]+ [2M+Na]+ [2M+NH4]+ [M+2Na-H]+ [M]- [M-H-H2O]- [2M-H]-"
_INFERABLE_ADDUCTS = (*ADDUCT_SHARES, *map(parse_adduct, _RARER_ADDUCTS.split()))
_PRECURSOR_PPM = 50.0  # libraries often give the mass that was isolated, not one that was measured


def screen_records(records: Features) -> Features:
    """Mark the records that are unfit for training, and give the others their adduct, polarity and exact m/z."""
    names = "status", "reason", "adduct", "precursor_mz", "polarity"
    columns = {name: getattr(records, name).copy() for name in names}
    computable = (records.status == NO_PRECURSOR) & (records.mz.lengths > 0) & (records.smiles != "")
    columns["status"][computable], columns["reason"][computable] = OK, ""
    for row in np.flatnonzero((records.status == OK) | computable).tolist():
        try:
            adduct, precursor_mz = _screen(records, row)
        except Unfit as unfit:
            columns["status"][row], columns["reason"][row] = unfit.status, str(unfit)
        else:
            columns["adduct"][row], columns["polarity"][row] = adduct.name, adduct.polarity
            columns["precursor_mz"][row] = precursor_mz
    return replace(records, **columns)


def _screen(records: Features, row: int) -> tuple[Adduct, float]:
    """One record's adduct and exact precursor m/z. Raises `Unfit`."""
    instrument = records.instrument[row]
    if _ELECTRON_IONISATION.search(instrument):
        raise Unfit("electron_ionisation", "Electron ionisation breaks molecules by other rules than collisions do.")
    if not records.smiles[row]:
        raise Unfit("no_structure", "The record gives no structure to learn from.")
    if is_low_resolution(instrument):
        raise Unfit(UNIT_RESOLUTION, f"The instrument ({instrument}) does not measure accurate masses.")
    if is_unit_resolution(records.mz[row]):
        raise Unfit(UNIT_RESOLUTION, "The fragment masses have at most one decimal.")
    if records.charge[row] > 1:
        raise Unfit(MULTIPLY_CHARGED, f"The ion has {records.charge[row]} charges.")
    stated_mz = float(records.precursor_mz[row])
    return _fit_ion(records.formula[row], records.adduct[row], int(records.polarity[row]), stated_mz)


@lru_cache(maxsize=1024)  # a compound's records follow each other
def _fit_ion(formula: str, stated_adduct: str, polarity: int, stated_mz: float) -> tuple[Adduct, float]:
    """The adduct under which a formula fits the stated precursor, and its exact m/z. Raises `Unfit`."""
    stated = read_adduct(stated_adduct)
    try:
        molecule = formula_vector(formula)
        if molecule[NA:].any():
            raise ValueError("it holds a metal")
    except ValueError as error:
        raise Unfit("unsupported_formula", f"The formula {formula} cannot be used: {error}.") from error
    mass = float(formula_mass(molecule))
    if stated is None:
        adducts = [adduct for adduct in _INFERABLE_ADDUCTS if polarity in (0, adduct.polarity)]
    else:  # libraries mix these two up for permanent cations and zwitterions
        adducts = [stated, PROTONATED, CATION] if stated in (PROTONATED, CATION) else [stated]
    if stated_mz > 0:
        window_da = ppm_to_da(_PRECURSOR_PPM, stated_mz) + min(0.5, rounding_da(np.array([stated_mz])))
        adducts = [adduct for adduct in adducts if abs(adduct.ion_mz(mass) - stated_mz) <= window_da]
    elif stated is None:
        raise Unfit(NO_PRECURSOR, "The record gives neither a precursor nor an adduct.")
    if not adducts or adducts[0].ion_formula(molecule).min() < 0:
        message = f"{formula} does not fit the precursor at m/z {stated_mz:.4f} as {stated or 'any usual adduct'}."
        raise Unfit("precursor_mismatch", message)
    if adducts[0].ion_mz(mass) > MAX_MZ:
        raise Unfit("too_heavy", f"The precursor is above m/z {MAX_MZ:.0f}.")
    if not (can_pack(molecule) and can_pack(adducts[0].ion_formula(molecule))):
        raise Unfit("unsupported_formula", f"The formula {formula} has too many atoms of one element.")
    return adducts[0], adducts[0].ion_mz(mass)


def number_structures(records: Features) -> IntArray:
    """A number for each row's compound, by the first block of its InChIKey."""
    return np.unique(records.inchikey.astype("U14"), return_inverse=True)[1]


def group_records(records: Features) -> IntArray:
    """Number the records by compound, adduct and instrument, in order of appearance; -1 for those set aside."""
    numbers: dict[tuple, int] = {}
    columns = number_structures(records), records.formula, records.adduct, records.instrument
    group = np.full(len(records), -1, np.int64)
    for row, (status, *key) in enumerate(zip(records.status, *columns, strict=True)):
        if status == OK:
            group[row] = numbers.setdefault(tuple(key), len(numbers))
    return group


def merge_records(records: Features, group: IntArray) -> Features:
    """Merge the records of each group into one spectrum, which takes the id of the group's first record."""
    order = np.argsort(group, kind="stable")[np.count_nonzero(group < 0) :]
    members = Ragged(order, offsets_of(np.bincount(group[order])))
    merged = records.take(order[members.offsets[:-1]])

    def listed(column: TextArray) -> TextArray:
        """Each group's distinct values, joined by semicolons."""
        return texts("; ".join(sorted(set(column[rows]) - {""})) for rows in members)

    def best_record(preference: IntArray) -> IntArray:
        """The row of each group's first record with the highest preference."""
        return order[best_of_each(preference[order], members.owners)]

    # A retention time is of most use if its chromatographic method is named.
    timed = best_record(np.where(np.isfinite(records.rt_s), 1 + (records.chromatography != ""), 0))
    mz, intensity = _merge_peaks(records.take(order), members.owners)
    return replace(
        merged,
        n_spectra=np.bincount(members.owners, records.n_spectra[order]).astype(np.int32),
        collision_energy=listed(records.collision_energy),
        contributor=listed(records.contributor),
        licence=listed(records.licence),
        rt_s=records.rt_s[timed],
        chromatography=records.chromatography[timed],
        ccs=records.ccs[best_record(np.isfinite(records.ccs).astype(np.int64))],
        mz=mz,
        intensity=intensity,
    )


def _merge_peaks(records: Features, group: IntArray) -> tuple[Ragged, Ragged]:
    """Merge the peaks of each group's records. `group` ascends.

    Each record is scaled to its base peak, and each collision energy counts once, however often it was recorded.
    """
    record = records.intensity.owners
    base = records.intensity.largest()
    settings = list(zip(group.tolist(), records.collision_energy, strict=True))
    repeats = Counter(settings)
    heights = records.intensity.values / (base * [repeats[setting] for setting in settings])[record]
    return merge_peaks(records.mz, records.intensity.with_values(heights), np.bincount(group))


def without_peaks(records: Features) -> Features:
    """The records with their MS/MS and MS1 peaks removed."""
    nowhere = np.zeros(len(records) + 1, np.int64)
    mz, intensity = Ragged(np.zeros(0), nowhere), Ragged(np.zeros(0, np.float32), nowhere)
    return replace(records, mz=mz, intensity=intensity, ms1_mz=mz, ms1_intensity=intensity)
