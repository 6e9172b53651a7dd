"""Structures as arrays of atoms and bonds, which compiled code can read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from rdkit import Chem

from metaid.chem.formula import ELEMENTS
from metaid.core.columns import IntArray, Ragged, Table

ELEMENT, HYDROGENS, CHARGE = range(3)  # the columns of `atoms`
FIRST, SECOND, ORDER = range(3)  # the columns of `bonds`
AROMATIC = 4  # a bond order, after 1, 2 and 3

_ELEMENT_INDEX = {Chem.GetPeriodicTable().GetAtomicNumber(element): i for i, element in enumerate(ELEMENTS)}


@dataclass(frozen=True)
class Graphs(Table):
    """The molecular graph of each structure.

    Heavy atoms are numbered as RDKit numbers them on reading the structure's standardised SMILES.
    """

    atoms: Ragged  # int8 (atoms, 3): index into ELEMENTS, attached hydrogens, formal charge
    bonds: Ragged  # uint8 (bonds, 3): first atom, second atom, order

    @classmethod
    def of(cls, mols: Sequence[Chem.Mol]) -> Self:
        """The graphs of molecules whose elements are all in `ELEMENTS`."""
        return cls(Ragged.of([_atoms(m) for m in mols], np.int8, 3), Ragged.of([_bonds(m) for m in mols], np.uint8, 3))


def _atoms(mol: Chem.Mol) -> list[tuple[int, int, int]]:
    atoms = map(mol.GetAtomWithIdx, range(mol.GetNumAtoms()))  # several times quicker than GetAtoms
    return [(_ELEMENT_INDEX[atom.GetAtomicNum()], atom.GetTotalNumHs(), atom.GetFormalCharge()) for atom in atoms]


def _bonds(mol: Chem.Mol) -> IntArray:
    matrix = Chem.GetAdjacencyMatrix(mol, useBO=True)
    first, second = matrix.nonzero()
    first, second = first[first < second], second[first < second]
    orders = matrix[first, second]
    orders[orders == 1.5] = AROMATIC
    return np.array([first, second, orders], np.uint8).T
