"""Structures and substructures as the coordinates and labels from which the page draws them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdDepictor

from metaid.chem.formula import ELEMENTS
from metaid.chem.graph import ORDER, Graphs
from metaid.core.columns import Array
from metaid.fingerprints.vocabulary import Vocabulary

_UNITS_PER_ANGSTROM = 20  # a bond is then 30 units long
_SHOWN_SUBSTRUCTURES = 9
_COMMON_SHARE = 0.5
_MOST_MATCHES = 100
_SMARTS_ATOM = re.compile(r"\[(Cl|Br|Si|[A-Za-z])(?:H(\d))?(?:D\d)?([+-]?)[^]]*\]|(Cl|Br|[A-Za-z])")
_VAGUE = re.compile(r"~|\[#")  # atom pairs, and the family that knows neither bond orders nor aromaticity
_BLAND = re.compile(r"[A-Z]?[a-z]?|\[[Cc]H[^]]*\]|\[\w+H0D\d(;!?R)?\]")  # lone atoms that say no more than a formula
_CHARGES = {"": 0, "+": 1, "-": -1}


@dataclass(frozen=True)
class Depicted:
    mol: Chem.Mol
    graph: Graphs
    drawing: dict[str, Any]


@lru_cache(maxsize=4096)
def depict(smiles: str) -> Depicted:
    """Atoms keep the numbers that they have in `graph`."""
    mol = Chem.MolFromSmiles(smiles)
    graph, drawn = Graphs.of([mol]), Chem.Mol(mol)
    Chem.Kekulize(drawn, clearAromaticFlags=True)
    atoms = [[ELEMENTS[element], *rest] for element, *rest in graph.atoms.values.tolist()]
    return Depicted(mol, graph, _drawing(drawn, atoms, graph.bonds.values[:, :ORDER]))


def _drawing(mol: Chem.Mol, atoms: list[list[Any]], ends: Array) -> dict[str, Any]:
    """Atoms are (symbol, hydrogens, charge), and bonds (first, second, order), where 1.5 is aromatic."""
    rdDepictor.Compute2DCoords(mol)
    xy = np.rint(mol.GetConformer().GetPositions()[:, :2] * [_UNITS_PER_ANGSTROM, -_UNITS_PER_ANGSTROM]).astype(int)
    orders = Chem.GetAdjacencyMatrix(mol, useBO=True, force=True)[ends[:, 0], ends[:, 1]]
    bonds = [[*pair, order] for pair, order in zip(ends.tolist(), orders.tolist(), strict=True)]
    return {
        "atoms": atoms,
        "xy": (xy - xy.min(axis=0)).tolist(),
        "bonds": bonds,
        "rings": mol.GetRingInfo().AtomRings(),
    }


@dataclass(frozen=True, eq=False)
class Pattern:
    query: Chem.Mol
    plain: Chem.Mol  # only elements and bonds
    drawing: dict[str, Any]

    def matches(self, mol: Chem.Mol) -> tuple[int, list[int]]:
        """How often a molecule has it, and in which atoms."""
        found = mol.GetSubstructMatches(self.query, maxMatches=_MOST_MATCHES)
        return len(found), sorted({atom for match in found for atom in match})


@lru_cache(maxsize=1 << 14)
def pattern_of(smarts: str) -> Pattern:
    """Hydrogens are drawn only where the pattern demands them."""
    atoms = [
        [(symbol or bare).capitalize(), int(hydrogens or 0), _CHARGES[sign]]
        for symbol, hydrogens, sign, bare in _SMARTS_ATOM.findall(smarts)
    ]
    query, plain = Chem.MolFromSmarts(smarts), Chem.RWMol()
    for symbol, *_ in atoms:
        plain.AddAtom(Chem.Atom(symbol))
    ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in query.GetBonds()]
    for (first, second), bond in zip(ends, query.GetBonds(), strict=True):
        plain.AddBond(first, second, bond.GetBondType())
    plain.UpdatePropertyCache(strict=False)
    Chem.FastFindRings(plain)
    Chem.SetHybridization(plain)
    return Pattern(query, plain, _drawing(plain, atoms, np.array(ends, int).reshape(-1, 2)))


class Substructures:
    """Picks, from hundreds of likely bits, the few that tell a chemist something."""

    def __init__(self, vocabulary: Vocabulary, frequency: Array) -> None:
        self.smarts, self.least_count = vocabulary.smarts, vocabulary.least_count.tolist()
        drawable = np.array([not (_VAGUE.search(smarts) or _BLAND.fullmatch(smarts)) for smarts in self.smarts], bool)
        self._surprise = np.where(drawable & (frequency < _COMMON_SHARE), -np.log(frequency), 0).tolist()

    def choose(self, likely: Mapping[int, float]) -> list[int]:
        """Rare and probable bits first; none that is part of a chosen one, or holds one. Sorted by probability."""
        chosen: list[int] = []
        bits = [bit for bit in likely if self._surprise[bit]]
        for bit in sorted(bits, key=lambda bit: -self._surprise[bit] * likely[bit] ** 2):
            if not any(_nested(self.smarts[bit], self.smarts[other]) for other in chosen):
                chosen.append(bit)
                if len(chosen) == _SHOWN_SUBSTRUCTURES:
                    break
        return sorted(chosen, key=lambda bit: -likely[bit])


@lru_cache(maxsize=1 << 18)
def _nested(first: str, second: str) -> bool:
    """A lone atom with its count, such as three hydroxyls, says something that no larger pattern does."""
    small, large = sorted((pattern_of(first).plain, pattern_of(second).plain), key=Chem.Mol.GetNumAtoms)
    return (small.GetNumAtoms() > 1 or large.GetNumAtoms() == 1) and large.HasSubstructMatch(small)
