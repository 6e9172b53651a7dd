"""Which structures a hypothesis admits, and as what ion."""

from dataclasses import replace
from functools import cache

import numpy as np

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.chem.formula import H, unsaturation
from metaid.chem.graph import CHARGE, ORDER
from metaid.core.columns import Array, texts
from metaid.fingerprints.structures import Structures, parent_mass
from metaid.fragtree.trees.hypotheses import Hypotheses

# The ions of a molecule that a permanent cation with one more hydrogen forms too.
_CATION_ADDUCTS = {"[M+H]+": "[M]+", "[M+H-H2O]+": "[M-H2O]+", "[M-H]-": "[M-2H]-"}


def parent_formulas(hypotheses: Hypotheses) -> Array:
    """The neutral molecules to look up. An even-electron [M]+ or [M]- differs from its parent by a proton."""
    parents = hypotheses.formula.copy()
    charges = np.array([_bare_charge(parse_adduct(adduct)) for adduct in hypotheses.adduct], np.int16)
    parents[:, H] -= charges * (unsaturation(parents) % 1 != 0)
    return parents


def admit(hypotheses: Hypotheses, structures: Structures) -> tuple[Array, Array, Array]:
    """Every pair of a hypothesis and a structure that fits it, by hypothesis: their rows, and the ion's adduct."""
    parents = parent_formulas(hypotheses)
    masses = parent_mass(parents)
    starts, stops = np.searchsorted(structures.mass, masses), np.searchsorted(structures.mass, masses, "right")
    pairs = []
    for hypothesis in np.flatnonzero(stops > starts):
        adduct, parent = hypotheses.adduct[hypothesis], parents[hypothesis]
        rows = np.arange(starts[hypothesis], stops[hypothesis])
        formulas, charges = structures.formula[rows], structures.charge[rows]
        formulas[:, H] -= charges
        fits = (formulas == parent).all(axis=1)
        if parent[H] != hypotheses.formula[hypothesis, H]:
            adduct = _with_proton(parse_adduct(adduct))
            if adduct == "[M+H]+":
                fits &= _has_permanent_charge(structures.take(rows))
        names = adduct, _CATION_ADDUCTS.get(adduct, "")
        pairs += [(hypothesis, row, names[z]) for row, z in zip(rows[fits], charges[fits], strict=True) if names[z]]
    hypothesis_rows, structure_rows = np.array([pair[:2] for pair in pairs], np.int64).reshape(-1, 2).T
    return hypothesis_rows, structure_rows, texts(pair[2] for pair in pairs)


def _bare_charge(adduct: Adduct) -> int:
    return 0 if adduct.change or adduct.multiplier > 1 else adduct.charge


@cache
def _with_proton(adduct: Adduct) -> str:
    return replace(adduct, change=(("H", adduct.charge),)).name


def _has_permanent_charge(structures: Structures) -> Array:
    """True of cations and of zwitterions such as carnitine, but not of nitro groups and N-oxides."""
    graphs = structures.graphs
    charges = graphs.atoms.values[:, CHARGE]
    ends = graphs.bonds.values[:, :ORDER] + graphs.atoms.offsets[graphs.bonds.owners, None]
    alone = charges > 0
    alone[ends[charges[ends].prod(axis=1) < 0]] = False
    return graphs.atoms.with_values(alone).where(alone).lengths > 0
