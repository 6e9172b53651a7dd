"""Which candidate structures fit an ion hypothesis, and as which adduct.

Structures are looked up by their neutral parent: the formula of a neutral molecule, or that of a permanent cation
less one proton. Choline as [M]+ thus has the same parent, and the same ion formula, as aminopentanol as [M+H]+.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.chem.formula import H, unsaturation
from metaid.chem.graph import CHARGE, ORDER
from metaid.core.columns import BoolArray, IntArray, TextArray, texts
from metaid.fingerprints.structures import Structures, parent_mass
from metaid.fragtree.trees.hypotheses import Hypotheses

# For an adduct of a neutral molecule: the adduct by which a permanent cation with one more hydrogen gives the same ion.
_CATION_ADDUCTS = {"[M+H]+": "[M]+", "[M+H-H2O]+": "[M-H2O]+", "[M-H]-": "[M-2H]-"}


def parent_formulas(hypotheses: Hypotheses) -> IntArray:
    """The neutral formula under which each hypothesis is looked up.

    It is the hypothesis's own formula, except that an even-electron [M]+ or [M]- differs from its parent by a proton.
    """
    parents = hypotheses.formula.copy()
    charges = np.array([_bare_charge(parse_adduct(adduct)) for adduct in hypotheses.adduct], np.int16)
    is_even_electron_ion = unsaturation(parents) % 1 != 0
    parents[:, H] -= charges * is_even_electron_ion
    return parents


def admit(hypotheses: Hypotheses, structures: Structures) -> tuple[IntArray, IntArray, TextArray]:
    """Every pair of a hypothesis and a structure that fits it, sorted by hypothesis.

    Returns the rows of the hypotheses, the rows of the structures, and the adduct that each structure would form.
    """
    parents = parent_formulas(hypotheses)
    masses = parent_mass(parents)
    starts = np.searchsorted(structures.mass, masses, "left")
    stops = np.searchsorted(structures.mass, masses, "right")
    hypothesis_rows, structure_rows, adducts = [], [], []
    for hypothesis in np.flatnonzero(stops > starts):
        rows = np.arange(starts[hypothesis], stops[hypothesis])
        fits = _has_parent(structures, rows, parents[hypothesis])
        adduct = hypotheses.adduct[hypothesis]
        if parents[hypothesis, H] != hypotheses.formula[hypothesis, H]:
            # The hypothesis is an even-electron [M]+ or [M]-, so its parent forms the ion by a proton.
            adduct = _with_proton(parse_adduct(adduct))
            if adduct == "[M+H]+":
                fits &= _has_permanent_charge(structures.take(rows))
        adduct_by_charge = (adduct, _CATION_ADDUCTS.get(adduct, ""))
        for row, charge in zip(rows[fits], structures.charge[rows[fits]], strict=True):
            if adduct_by_charge[charge]:
                hypothesis_rows.append(hypothesis)
                structure_rows.append(row)
                adducts.append(adduct_by_charge[charge])
    return np.array(hypothesis_rows, np.int64), np.array(structure_rows, np.int64), texts(adducts)


def _has_parent(structures: Structures, rows: IntArray, parent: IntArray) -> BoolArray:
    """Whether each of the structures in `rows` has the formula `parent` as its neutral parent."""
    formulas = structures.formula[rows]
    formulas[:, H] -= structures.charge[rows]
    return (formulas == parent).all(axis=1)


def _bare_charge(adduct: Adduct) -> int:
    """The charge of [M]+ or [M]-, and 0 for any other adduct."""
    return 0 if adduct.change or adduct.multiplier > 1 else adduct.charge


@cache
def _with_proton(adduct: Adduct) -> str:
    """[M+H]+ for [M]+, and [M-H]- for [M]-."""
    return replace(adduct, change=(("H", adduct.charge),)).name


def _has_permanent_charge(structures: Structures) -> BoolArray:
    """Whether each structure has a positive atom that is not bonded to a negative one.

    This is true of cations and of zwitterions such as carnitine, but not of nitro groups and N-oxides.
    """
    atoms, bonds = structures.graphs.atoms, structures.graphs.bonds
    charges = atoms.values[:, CHARGE]
    bonded_atoms = bonds.values[:, :ORDER] + atoms.offsets[bonds.owners, None]  # (bonds, 2): rows of `charges`
    joins_opposite_charges = charges[bonded_atoms].prod(axis=1) < 0
    is_unbalanced = charges > 0
    is_unbalanced[bonded_atoms[joins_opposite_charges]] = False
    return atoms.with_values(is_unbalanced).where(is_unbalanced).lengths > 0
