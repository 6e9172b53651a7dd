"""Descriptors of a whole molecule, which counts of substructures lack: its size, extent, flexibility and charges."""

import numpy as np

from metaid.chem.formula import NA, C, N, O, S
from metaid.chem.graph import AROMATIC, ELEMENT, FIRST, HYDROGENS, ORDER, SECOND
from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit
from metaid.fingerprints.structures import Structures

# The columns that `_measure` fills. Models depend on their order.
_MEASURES = 16
_ATOMS, _RINGS, _AROMATIC_BONDS, _DOUBLE_BONDS, _CHAIN_BONDS, _INNER_SINGLE_BONDS = range(6)
_TERMINAL_ATOMS, _QUATERNARY_ATOMS, _HYDROGENS_ON_O, _HYDROGENS_ON_N, _METHYLS = range(6, 11)
_MEAN_DISTANCE, _MEAN_SQUARED_DISTANCE, _DIAMETER, _APOLAR_ATOMS, _DISTANCE_TO_POLAR = range(11, _MEASURES)
# The columns that `_count_groups` fills.
_GROUPS = 7
_STRONG_BASES, _WEAK_BASES, _AMIDES, _CARBOXYLIC_ACIDS, _STRONG_ACIDS, _PHENOLS, _ETHERS = range(_GROUPS)
_FAR = 1000  # the distance between atoms that no path joins


def describe_shapes(structures: Structures) -> FloatArray:
    """The descriptors of each structure, as float64 (structures, descriptors). The first is the log of the mass."""
    atoms, bonds = structures.graphs.atoms, structures.graphs.bonds
    measures = _measure_all(atoms.values, atoms.offsets, bonds.values, bonds.offsets)
    counts = np.column_stack([structures.formula[:, :NA], structures.charge, measures])
    return np.column_stack([np.log(structures.mass), np.log1p(counts.astype(np.float64))])


@jit
def _distances(count: int, bonds: IntArray) -> IntArray:
    """The number of bonds on the shortest path between any two of `count` atoms (Floyd and Warshall)."""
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
def _measure(atoms: IntArray, bonds: IntArray, out: FloatArray) -> None:
    """Fill `out` with one molecule's counts of kinds of bond and atom, and sums of distances. None is negative."""
    count = len(atoms)
    distance = _distances(count, bonds)
    out[_ATOMS] = count
    out[_RINGS] = len(bonds) - count + 1
    degree = np.zeros(count, np.int64)
    for bond in bonds:
        degree[bond[FIRST]] += 1
        degree[bond[SECOND]] += 1
    for bond in bonds:
        first, second = bond[FIRST], bond[SECOND]
        out[_AROMATIC_BONDS] += bond[ORDER] == AROMATIC
        out[_DOUBLE_BONDS] += bond[ORDER] == 2
        out[_CHAIN_BONDS] += bond[ORDER] == 1 and degree[first] == 2 and degree[second] == 2
        out[_INNER_SINGLE_BONDS] += bond[ORDER] == 1 and degree[first] > 1 and degree[second] > 1
    for atom in range(count):
        element, hydrogens = atoms[atom, ELEMENT], atoms[atom, HYDROGENS]
        from_polar = 8  # bonds to the nearest N or O, up to this limit
        out[_TERMINAL_ATOMS] += degree[atom] == 1
        out[_QUATERNARY_ATOMS] += degree[atom] == 4
        out[_HYDROGENS_ON_O] += hydrogens * (element == O)
        out[_HYDROGENS_ON_N] += hydrogens * (element == N)
        out[_METHYLS] += element == C and hydrogens == 3
        for other in range(count):
            apart = min(distance[atom, other], count)
            out[_MEAN_DISTANCE] += apart / count**2
            out[_MEAN_SQUARED_DISTANCE] += (apart / count) ** 2
            out[_DIAMETER] = max(out[_DIAMETER], apart)
            if atoms[other, ELEMENT] == N or atoms[other, ELEMENT] == O:
                from_polar = min(from_polar, apart)
        out[_APOLAR_ATOMS] += from_polar > 2
        out[_DISTANCE_TO_POLAR] += from_polar


@jit
def _count_groups(atoms: IntArray, bonds: IntArray, out: FloatArray) -> None:
    """Count into `out` one molecule's groups that are charged at the pH of a chromatography, or bind hydrogen."""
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
        degree, aromatic, unsaturated, _ = traits[atom]
        aryl, acyl, other_acyl, hetero = beside[atom]
        if atoms[atom, ELEMENT] == N and not unsaturated:
            out[_STRONG_BASES] += aryl + acyl + other_acyl + hetero == 0
            out[_WEAK_BASES] += degree == 2 and atoms[atom, HYDROGENS] == 0 if aromatic else aryl and degree == 1
            out[_AMIDES] += acyl and not aromatic
        elif atoms[atom, ELEMENT] == O and not unsaturated:
            out[_CARBOXYLIC_ACIDS] += degree == 1 and acyl
            out[_STRONG_ACIDS] += degree == 1 and other_acyl and not hetero
            out[_PHENOLS] += degree == 1 and aryl
            out[_ETHERS] += degree == 2


@jit
def _measure_all(atoms: IntArray, atom_offsets: IntArray, bonds: IntArray, bond_offsets: IntArray) -> FloatArray:
    """The measures and then the group counts of each molecule, from the ragged columns of `Graphs`."""
    measures = np.zeros((len(atom_offsets) - 1, _MEASURES + _GROUPS))
    for row in range(len(measures)):
        own_bonds = bonds[bond_offsets[row] : bond_offsets[row + 1]]
        own_atoms = atoms[atom_offsets[row] : atom_offsets[row + 1]]
        _measure(own_atoms, own_bonds, measures[row])
        _count_groups(own_atoms, own_bonds, measures[row, _MEASURES:])
    return measures
