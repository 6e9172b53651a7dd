"""Polymers and salt clusters, the common contaminants of LC-MS (Keller et al. 2008, Anal. Chim. Acta 627, 71).

There are three signs of one: a ladder of fragments that are made of its repeating unit, the exact mass of the plain
polymer, and a series of features that are one unit apart. Metabolites show any one of them by chance, so a feature
needs two, or one that is beyond doubt.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELECTRON_MASS, format_formula, formula_mass, formula_vector
from metaid.core.columns import BoolArray, FloatArray, IntArray, Table, TextArray, best_of_each, pairs_within, texts
from metaid.fragtree.trees.accuracy import ppm_to_da
from metaid.related.links import TOLERANCE_PPM, search_keys
from metaid.spectra.cosine import Fragments
from metaid.spectra.features import Features

_MOST_UNITS = 40
_RUNG_TOLERANCE_DA = 0.006
_LEAST_RUNGS = 2
_LEAST_LADDER_SHARE = 0.05  # of the fragments' intensity
# A ladder alone must make up most of the spectrum, since the background leaks into the spectra of other compounds.
_CLEAR_LADDER_SHARE = 0.5
_CLEAR_RUNGS = 3
_LEAST_PLAIN_SERIES = 3  # members, if they have the plain polymer's masses but no ladder
_LEAST_BARE_SERIES = 6  # members, if even steps in mass and time are the only sign
_MOST_STEP_S = 180.0  # between neighbours in a series
_EVEN_STEP_S, _EVEN_STEP_SHARE = 3.0, 0.5  # two steps in time are even if they differ by less than either of these
_CHARGES = (1, 2)


@dataclass(frozen=True)
class Family:
    """Compounds that are made of one repeating unit."""

    name: str
    plain_name: str  # of the plain polymer, which is `least_units` or more units between `ends`
    unit: str
    ends: str
    least_units: int
    adducts: tuple[str, ...]  # of the plain polymer
    rungs: tuple[tuple[str, int], ...]  # the formula and charge of the first fragment of each ladder
    smarts: str  # what a structure of the family contains; empty if no database structure is one

    @cached_property
    def unit_da(self) -> float:
        """The mass of the repeating unit."""
        return float(formula_mass(formula_vector(self.unit)))

    def plain_formula(self, units: int) -> IntArray:
        """The formula vector of the plain polymer with so many units."""
        return units * formula_vector(self.unit) + (formula_vector(self.ends) if self.ends else 0)


_GLYCOL_ADDUCTS = ("[M+H]+", "[M+NH4]+", "[M+Na]+", "[M+K]+", "[M+2H]2+", "[M+H+NH4]2+", "[M+2NH4]2+", "[M+2Na]2+")
_PROPYLENE = "[$([CH2][CH][CH3]),$([CH]([CH3])[CH2])][CX4]"
FAMILIES = (
    Family(
        name="ethoxylate",
        plain_name="polyethylene glycol",
        unit="C2H4O",
        ends="H2O",
        least_units=4,
        adducts=_GLYCOL_ADDUCTS,
        rungs=(("C4H9O2", 1),),
        smarts="O[CH2][CH2]O[CH2][CH2]O",
    ),
    Family(
        name="propoxylate",
        plain_name="polypropylene glycol",
        unit="C3H6O",
        ends="H2O",
        least_units=3,
        adducts=_GLYCOL_ADDUCTS,
        rungs=(("C3H7O", 1),),
        smarts=f"O{_PROPYLENE}!@O{_PROPYLENE}O",
    ),
    Family(
        name="siloxane",
        plain_name="cyclic siloxane",
        unit="C2H6OSi",
        ends="",
        least_units=3,
        adducts=("[M+H]+", "[M+NH4]+", "[M+Na]+", "[M-CH3]+"),
        # Trimethylsilyl ends; rings that have lost methane; and those with the water that they gain in a trap.
        rungs=(("C3H9Si", 1), ("C5H15O3Si3", 1), ("C5H17O4Si3", 1)),
        smarts="[Si]O[Si]",
    ),
    Family(
        name="sodium formate cluster",
        plain_name="sodium formate cluster",
        unit="CHNaO2",
        ends="",
        least_units=1,
        adducts=("[M+Na]+", "[M+HCOO]-"),
        rungs=(("CHNa2O2", 1), ("CHO2", -1)),
        smarts="",
    ),
)


@dataclass(frozen=True)
class Signs(Table):
    """One row for each feature: what its own spectrum shows. The last three columns are (features, FAMILIES)."""

    precursor_mz: FloatArray
    polarity: IntArray
    rt_s: FloatArray
    rung_count: IntArray  # the number of the family's ladder fragments that the spectrum has
    ladder_share: FloatArray  # their share of the fragments' intensity
    plain_ion: IntArray  # the row of `_plain_ions` that has the precursor's m/z, or -1

    @classmethod
    def of(cls, features: Features) -> Self:
        spectra = Fragments.of(features)
        counts, shares = zip(*(_find_ladder(family, spectra) for family in FAMILIES), strict=True)
        plain = [_match_plain(family, spectra) for family in FAMILIES]
        rt_s = np.where(features.rt_s > 0, features.rt_s, np.nan)
        return cls(features.precursor_mz, features.polarity, rt_s, *map(np.column_stack, (counts, shares, plain)))


@dataclass(frozen=True)
class Contaminants(Table):
    """One row for each feature that is a contaminant."""

    feature: IntArray
    family: IntArray  # a row of FAMILIES
    name: TextArray
    series: TextArray  # such as "series of 7, 44.026 apart"; or empty
    formula: TextArray  # if it is the plain polymer; or else empty
    adduct: TextArray  # that goes with `formula`


def find_contaminants(signs: Signs, method: IntArray) -> Contaminants:
    """The contaminants of a run. `method` is equal for features whose retention times can be compared."""
    found = Contaminants.concatenate([_find_family(signs, method, number) for number in range(len(FAMILIES))])
    return found.take(best_of_each(signs.ladder_share[found.feature, found.family], found.feature))


def _find_family(signs: Signs, method: IntArray, number: int) -> Contaminants:
    """The features that belong to one of FAMILIES."""
    family = FAMILIES[number]
    rungs, share, plain_ion = signs.rung_count[:, number], signs.ladder_share[:, number], signs.plain_ion[:, number]
    ions, is_plain = _plain_ions(family), plain_ion >= 0
    has_rung = (rungs > 0) & (share >= _LEAST_LADDER_SHARE)
    has_ladder = has_rung & (rungs >= _LEAST_RUNGS)
    is_found = (has_ladder & is_plain) | ((rungs >= _CLEAR_RUNGS) & (share >= _CLEAR_LADDER_SHARE))
    # Doubly charged polymers have so many masses that a fit says nothing without a fragment.
    is_plain &= has_rung | (ions.charge[plain_ion] == 1)

    length, step_da = np.ones(len(signs), np.int64), np.zeros(len(signs))
    for step in (family.unit_da / charge for charge in reversed(_CHARGES)):
        # Each kind of series has the length at which it counts.
        for lengths, least in (
            (_series_lengths(signs, method, has_ladder | (has_rung & is_plain), step, evenly=False), 2),
            (_series_lengths(signs, method, is_plain, step, evenly=True), _LEAST_PLAIN_SERIES),
            (_series_lengths(signs, method, np.isfinite(signs.rt_s), step, evenly=True), _LEAST_BARE_SERIES),
        ):
            is_longest = lengths >= np.maximum(least, length)
            length[is_longest], step_da[is_longest] = lengths[is_longest], step
    rows = np.flatnonzero(is_found | (length > 1))
    return Contaminants(
        feature=rows,
        family=np.full(len(rows), number),
        name=texts(family.plain_name if is_plain[row] else family.name for row in rows),
        series=texts(f"series of {length[row]}, {step_da[row]:.3f} apart" if length[row] > 1 else "" for row in rows),
        formula=np.where(is_plain[rows], ions.formula[plain_ion[rows]], ""),
        adduct=np.where(is_plain[rows], ions.adduct[plain_ion[rows]], ""),
    )


def _series_lengths(signs: Signs, method: IntArray, wanted: BoolArray, step_da: float, evenly: bool) -> IntArray:
    """For each feature, the number of masses in its series among the wanted features; 1 if it is in none.

    With `evenly`, each step in retention time must be like the one before or after it. Without it, a series may
    skip a member.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    lighter, heavier = _next_in_series(signs, method, wanted, step_da)
    count = len(signs)
    if evenly:
        step_s = np.full(count, np.nan)
        step_s[lighter] = signs.rt_s[heavier] - signs.rt_s[lighter]
        allowed_s = np.maximum(_EVEN_STEP_S, _EVEN_STEP_SHARE * np.abs(step_s[lighter]))
        is_even = np.abs(step_s[heavier] - step_s[lighter]) <= allowed_s
        # The last step of a series has no step after it.
        is_last = np.isin(lighter, heavier[is_even]) & np.isnan(step_s[heavier])
        lighter, heavier = lighter[is_even | is_last], heavier[is_even | is_last]
    else:
        skipping = _next_in_series(signs, method, wanted, 2 * step_da)
        lighter, heavier = np.r_[lighter, skipping[0]], np.r_[heavier, skipping[1]]
    _, series = connected_components(coo_array((np.ones(len(lighter)), (lighter, heavier)), (count, count)), False)
    mz = np.nan_to_num(signs.precursor_mz)
    first_mz = mz[np.unique(series, return_index=True)[1]][series]
    members = np.unique(np.column_stack([series, np.rint((mz - first_mz) / step_da).astype(np.int64)]), axis=0)
    return np.bincount(members[:, 0], minlength=count)[series]


def _next_in_series(signs: Signs, method: IntArray, wanted: BoolArray, step_da: float) -> tuple[IntArray, IntArray]:
    """Pairs of wanted features, of which the second is the nearest in time that is one step heavier than the first."""
    rows = np.flatnonzero(wanted & (signs.precursor_mz > 0))
    keys = search_keys(method[rows], signs.polarity[rows], signs.precursor_mz[rows])
    order = np.argsort(keys, kind="stable")
    rows, keys = rows[order], keys[order]
    tolerance_da = ppm_to_da(TOLERANCE_PPM, signs.precursor_mz[rows])
    first, second = pairs_within(keys, keys + step_da - tolerance_da, keys + step_da + tolerance_da)
    lighter, heavier = rows[first], rows[second]
    apart_s = np.nan_to_num(np.abs(signs.rt_s[heavier] - signs.rt_s[lighter]))
    nearest = best_of_each(-apart_s, lighter)
    nearest = nearest[apart_s[nearest] <= _MOST_STEP_S]
    return lighter[nearest], heavier[nearest]


def _find_ladder(family: Family, spectra: Fragments) -> tuple[IntArray, FloatArray]:
    """For each spectrum, how many of a family's ladder fragments it has, and their share of its intensity."""
    owners = spectra.mz.owners
    counts, shares = np.zeros(len(spectra), np.int64), np.zeros(len(spectra))
    for formula, charge in family.rungs:
        above_da = spectra.mz.values - (formula_mass(formula_vector(formula)) - charge * ELECTRON_MASS)
        units = np.rint(above_da / family.unit_da)
        is_rung = (units >= 0) & (np.abs(above_da - units * family.unit_da) <= _RUNG_TOLERANCE_DA)
        peaks = np.flatnonzero(is_rung & (spectra.polarity[owners] == charge))
        weights = spectra.weight.values[peaks]
        strongest = best_of_each(weights, owners[peaks], units[peaks])
        counts += np.bincount(owners[peaks[strongest]], minlength=len(spectra))
        shares += np.bincount(owners[peaks], weights**2, len(spectra))
    return counts, shares


@dataclass(frozen=True)
class _PlainIons(Table):
    """One row for each ion of a family's plain polymer."""

    mz: FloatArray
    polarity: IntArray
    charge: IntArray  # the number of charges
    formula: TextArray
    adduct: TextArray


@cache
def _plain_ions(family: Family) -> _PlainIons:
    formulas = [family.plain_formula(units) for units in range(family.least_units, _MOST_UNITS + 1)]
    ions = [(formula, name, parse_adduct(name)) for name in family.adducts for formula in formulas]
    return _PlainIons(
        mz=np.array([adduct.ion_mz(float(formula_mass(formula))) for formula, _, adduct in ions]),
        polarity=np.array([adduct.polarity for *_, adduct in ions]),
        charge=np.array([abs(adduct.charge) for *_, adduct in ions]),
        formula=texts(format_formula(formula) for formula, *_ in ions),
        adduct=texts(name for _, name, _ in ions),
    )


def _match_plain(family: Family, spectra: Fragments) -> IntArray:
    """For each spectrum, the row of the family's plain ions that is nearest to its precursor, or -1 if none fits."""
    ions = _plain_ions(family)
    errors_da = np.abs(spectra.precursor_mz[:, None] - ions.mz)
    fits = (errors_da <= ppm_to_da(TOLERANCE_PPM, ions.mz)) & (spectra.polarity[:, None] == ions.polarity)
    return np.where(fits.any(axis=1), np.where(fits, errors_da, np.inf).argmin(axis=1), -1)
