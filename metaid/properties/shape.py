"""Descriptors of a whole molecule, which counts of substructures lack: its size, extent, flexibility and charges."""

import numpy as np

from metaid.chem.formula import NA, C, N, O, S
from metaid.chem.graph import AROMATIC, ELEMENT, FIRST, HYDROGENS, ORDER, SECOND
from metaid.core.columns import Array
from metaid.core.jit import jit
from metaid.fingerprints.structures import Structures

_MEASURES = 16
_GROUPS = ("strong bases", "weak bases", "amides", "carboxylic acids", "strong acids", "phenols", "ethers")
_GROUP_COUNT = len(_GROUPS)
_FAR = 1000


def describe_shapes(structures: Structures) -> Array:
    """float64 (structures, descriptors). The first is the logarithm of the mass."""
    atoms, bonds = structures.graphs.atoms, structures.graphs.bonds
    measures = _measure_all(atoms.values, atoms.offsets, bonds.values, bonds.offsets)
    counts = np.column_stack([structures.formula[:, :NA], structures.charge, measures])
    return np.column_stack([np.log(structures.mass), np.log1p(counts.astype(np.float64))])


@jit
def _distances(count: int, bonds: Array) -> Array:
    """Bonds on the shortest path between any two atoms (Floyd and Warshall)."""
    distance = np.full((count, count), _FAR, np.int16)
    for atom in range(count):
        distance[atom, atom] = 0
    for bond in bonds:
        distance[bond[FIRST], bond[SECOND]] = distance[bond[SECOND], bond[FIRST]] = 1
    for via in range(count):
        onward = distance[via].copy()
        for atom in range(count):
            row, first = distance[atom], distance[atom, via]
            for other in range(count):
                row[other] = min(row[other], np.int16(first + onward[other]))
    return distance


@jit
def _measure(atoms: Array, bonds: Array, out: Array) -> None:
    """Counts of kinds of bond and atom, and sums of distances, all of them 0 or more."""
    count, distance = len(atoms), _distances(len(atoms), bonds)
    out[0], out[1] = count, len(bonds) - count + 1
    degree = np.zeros(count, np.int64)
    for bond in bonds:
        degree[bond[FIRST]] += 1
        degree[bond[SECOND]] += 1
    for bond in bonds:
        first, second = bond[FIRST], bond[SECOND]
        out[2] += bond[ORDER] == AROMATIC
        out[3] += bond[ORDER] == 2
        out[4] += bond[ORDER] == 1 and degree[first] == 2 and degree[second] == 2
        out[5] += bond[ORDER] == 1 and degree[first] > 1 and degree[second] > 1
    for atom in range(count):
        element, hydrogens, from_polar = atoms[atom, ELEMENT], atoms[atom, HYDROGENS], 8
        out[6] += degree[atom] == 1
        out[7] += degree[atom] == 4
        out[8] += hydrogens * (element == O)
        out[9] += hydrogens * (element == N)
        out[10] += element == C and hydrogens == 3
        for other in range(count):
            apart = min(distance[atom, other], count)
            out[11] += apart / count**2
            out[12] += (apart / count) ** 2
            out[13] = max(out[13], apart)
            if atoms[other, ELEMENT] == N or atoms[other, ELEMENT] == O:
                from_polar = min(from_polar, apart)
        out[14] += from_polar > 2
        out[15] += from_polar


@jit
def _count_groups(atoms: Array, bonds: Array, out: Array) -> None:
    """What is charged at the pH of a chromatography, or binds hydrogen: see _GROUPS."""
    # For each atom: its neighbours, and whether it is aromatic, has a double bond, and has one to oxygen or sulfur.
    traits = np.zeros((len(atoms), 4), np.int64)
    beside = np.zeros((len(atoms), 4), np.int64)  # neighbours that are aromatic, acyl carbon, other acyl, and N or O
    for side in range(2):
        for bond in bonds:
            atom, other = bond[side], bond[1 - side]
            traits[atom, 0] += 1
            traits[atom, 1] |= bond[ORDER] == AROMATIC
            traits[atom, 2] |= bond[ORDER] == 2 or bond[ORDER] == 3
            traits[atom, 3] |= bond[ORDER] == 2 and (atoms[other, ELEMENT] == O or atoms[other, ELEMENT] == S)
    for side in range(2):
        for bond in bonds:
            atom, other = bond[side], bond[1 - side]
            beside[atom, 0] += traits[other, 1]
            beside[atom, 1 if atoms[other, ELEMENT] == C else 2] += traits[other, 3]
            beside[atom, 3] += atoms[other, ELEMENT] == N or atoms[other, ELEMENT] == O
    for atom in range(len(atoms)):
        (degree, aromatic, unsaturated, _), (aryl, acyl, other_acyl, hetero) = traits[atom], beside[atom]
        if atoms[atom, ELEMENT] == N and not unsaturated:
            out[0] += aryl + acyl + other_acyl + hetero == 0
            out[1] += degree == 2 and atoms[atom, HYDROGENS] == 0 if aromatic else aryl and degree == 1
            out[2] += acyl and not aromatic
        elif atoms[atom, ELEMENT] == O and not unsaturated:
            out[3] += degree == 1 and acyl
            out[4] += degree == 1 and other_acyl and not hetero
            out[5] += degree == 1 and aryl
            out[6] += degree == 2


@jit
def _measure_all(atoms: Array, atom_offsets: Array, bonds: Array, bond_offsets: Array) -> Array:
    measures = np.zeros((len(atom_offsets) - 1, _MEASURES + _GROUP_COUNT))
    for row in range(len(measures)):
        own_bonds = bonds[bond_offsets[row] : bond_offsets[row + 1]]
        own_atoms = atoms[atom_offsets[row] : atom_offsets[row + 1]]
        _measure(own_atoms, own_bonds, measures[row])
        _count_groups(own_atoms, own_bonds, measures[row, _MEASURES:])
    return measures
