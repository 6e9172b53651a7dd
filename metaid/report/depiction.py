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
from metaid.core.columns import FloatArray, IntArray
from metaid.fingerprints.vocabulary import Vocabulary

_UNITS_PER_ANGSTROM = 20  # a bond is then 30 units long
_SHOWN_SUBSTRUCTURES = 9
_COMMON_SHARE = 0.5  # a substructure that this share of the training structures has is not shown
_MOST_MATCHES = 100
# An atom of a SMARTS. Its groups are the symbol, hydrogens and sign within brackets, or else a bare symbol.
_SMARTS_ATOM = re.compile(r"\[(Cl|Br|Si|[A-Za-z])(?:H(\d))?(?:D\d)?([+-]?)[^]]*\]|(Cl|Br|[A-Za-z])")
_VAGUE = re.compile(r"~|\[#")  # atom pairs, and the family that knows neither bond orders nor aromaticity
_BLAND = re.compile(r"[A-Z]?[a-z]?|\[[Cc]H[^]]*\]|\[\w+H0D\d(;!?R)?\]")  # lone atoms that say no more than a formula
_CHARGES = {"": 0, "+": 1, "-": -1}


@dataclass(frozen=True)
class DrawnStructure:
    """A structure, with its graph for the fragment model and its drawing for the page."""

    mol: Chem.Mol
    graph: Graphs
    drawing: dict[str, Any]


@lru_cache(maxsize=4096)
def depict(smiles: str) -> DrawnStructure:
    """Lay a structure out in 2D. The drawing numbers its atoms as the graph does."""
    mol = Chem.MolFromSmiles(smiles)
    graph = Graphs.of([mol])
    drawn = Chem.Mol(mol)
    Chem.Kekulize(drawn, clearAromaticFlags=True)
    atoms = [[ELEMENTS[element], *rest] for element, *rest in graph.atoms.values.tolist()]
    return DrawnStructure(mol, graph, _drawing(drawn, atoms, graph.bonds.values[:, :ORDER]))


def _drawing(mol: Chem.Mol, atoms: list[list[Any]], ends: IntArray) -> dict[str, Any]:
    """Compute the coordinates of a molecule, and return what the page needs to draw it.

    Atoms are (symbol, hydrogens, charge). Bonds are (first atom, second atom, order), where 1.5 is aromatic.
    """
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
class DrawnPattern:
    """A substructure, with its query for matching and its drawing for the page."""

    query: Chem.Mol
    plain: Chem.Mol  # only elements and bonds
    drawing: dict[str, Any]

    def matches(self, mol: Chem.Mol) -> tuple[int, list[int]]:
        """How often a molecule has this substructure, and in which atoms."""
        found = mol.GetSubstructMatches(self.query, maxMatches=_MOST_MATCHES)
        return len(found), sorted({atom for match in found for atom in match})


@lru_cache(maxsize=1 << 14)
def pattern_of(smarts: str) -> DrawnPattern:
    """Parse a SMARTS and lay it out in 2D. Hydrogens are drawn only where the pattern demands them."""
    atoms = [
        [(symbol or bare).capitalize(), int(hydrogens or 0), _CHARGES[sign]]
        for symbol, hydrogens, sign, bare in _SMARTS_ATOM.findall(smarts)
    ]
    query = Chem.MolFromSmarts(smarts)
    plain = Chem.RWMol()
    for symbol, *_ in atoms:
        plain.AddAtom(Chem.Atom(symbol))
    ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in query.GetBonds()]
    for (first, second), bond in zip(ends, query.GetBonds(), strict=True):
        plain.AddBond(first, second, bond.GetBondType())
    plain.UpdatePropertyCache(strict=False)
    Chem.FastFindRings(plain)
    Chem.SetHybridization(plain)
    return DrawnPattern(query, plain, _drawing(plain, atoms, np.array(ends, int).reshape(-1, 2)))


class SubstructurePicker:
    """Picks, from hundreds of likely substructures, the few that tell a chemist something."""

    def __init__(self, vocabulary: Vocabulary, frequency: FloatArray) -> None:
        self.smarts = vocabulary.smarts
        self.least_count = vocabulary.least_count.tolist()
        drawable = np.array([not (_VAGUE.search(smarts) or _BLAND.fullmatch(smarts)) for smarts in self.smarts], bool)
        # Rarer substructures tell more. Zero marks one that is never shown.
        self._information = np.where(drawable & (frequency < _COMMON_SHARE), -np.log(frequency), 0).tolist()

    def choose(self, likely: Mapping[int, float]) -> list[int]:
        """Choose the bits to show from the likely ones, and return them with the most probable first.

        Rare and probable bits are preferred. A bit that contains a chosen one, or is part of one, is skipped.
        """
        chosen: list[int] = []
        bits = [bit for bit in likely if self._information[bit]]
        for bit in sorted(bits, key=lambda bit: -self._information[bit] * likely[bit] ** 2):
            if not any(_nested(self.smarts[bit], self.smarts[other]) for other in chosen):
                chosen.append(bit)
                if len(chosen) == _SHOWN_SUBSTRUCTURES:
                    break
        return sorted(chosen, key=lambda bit: -likely[bit])


@lru_cache(maxsize=1 << 18)
def _nested(first: str, second: str) -> bool:
    """Whether one of two patterns is part of the other.

    A lone atom does not count as part of a larger pattern, since its count, such as three hydroxyls, says more.
    """
    small, large = sorted((pattern_of(first).plain, pattern_of(second).plain), key=Chem.Mol.GetNumAtoms)
    return (small.GetNumAtoms() > 1 or large.GetNumAtoms() == 1) and large.HasSubstructMatch(small)
