from itertools import combinations

import numpy as np
import pytest
from rdkit import Chem
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from metaid.chem.formula import H
from metaid.fragmenter.cleavage import MAX_CUTS, MAX_FRAGMENTS, NONE, cleave
from tests.fragmenter.builders import STRUCTURES, graphs_of

SMALL = [smiles for smiles in STRUCTURES if Chem.MolFromSmiles(smiles).GetNumAtoms() < 25]


def slow_groups(graphs):
    """The cost of every side of every minimal cut of up to three bonds."""
    atoms, bonds = graphs.atoms[0], graphs.bonds[0].astype(int)
    costs = np.array([{1: 3, 2: 4, 3: 5, 4: 4}[order] - (atoms[[a, b], 0] != 0).any() for a, b, order in bonds])
    groups = {}
    for cut in (list(cut) for size in (1, 2, 3) for cut in combinations(range(len(bonds)), size)):
        rest = np.delete(bonds, cut, axis=0)
        count, side = connected_components(coo_array((np.ones(len(rest)), rest[:, :2].T), (len(atoms),) * 2), False)
        if count == 2 and (side[bonds[cut, 0]] != side[bonds[cut, 1]]).all() and costs[cut].sum() <= 10:
            groups |= {frozenset(np.flatnonzero(side == k).tolist()): costs[cut].sum() for k in (0, 1)}
    return groups


def slow_fragments(graphs):
    """The sets of groups that may leave together, with their costs."""
    groups, bonds = slow_groups(graphs), graphs.bonds[0].tolist()
    near = {g: g | {atom for a, b, _ in bonds if {a, b} & g for atom in (a, b)} for g in groups}
    found = last = {frozenset([group]): cost for group, cost in groups.items()}
    for _ in range(2):
        last = {
            gone | {group}: cost + more
            for gone, cost in last.items()
            for group, more in groups.items()
            if cost + more <= 12 and not any(near[other] & group for other in gone)
        }
        found = found | last
    return found | {frozenset(): 0}


def fast_fragments(cleavages):
    groups = [frozenset(atoms[atoms != NONE].tolist()) for atoms in cleavages.group_atoms]
    return [frozenset(groups[group] for group in gone if group != NONE) for gone in cleavages.fragments[0]]


@pytest.mark.parametrize("smiles", SMALL)
def test_fragments_are_the_cheapest_whole_levels(smiles):
    graphs = graphs_of(smiles)
    every = slow_fragments(graphs)
    for most in (1, 300, 100_000):
        levels = [{gone for gone, cost in every.items() if cost <= level or len(gone) < 2} for level in range(13)]
        expected = [level for level in levels if len(level) <= max(most, len(levels[0]))][-1]
        found = fast_fragments(cleave(graphs, most))
        assert len(found) == len(expected)
        assert set(found) == expected


def test_groups_have_their_formulas_and_arcs_throughout_a_batch():
    graphs = graphs_of(*STRUCTURES)
    cleavages, atoms = cleave(graphs), graphs.atoms.values
    ends = graphs.bonds.values[:, :2] + graphs.atoms.offsets[graphs.bonds.owners, None]
    arcs = np.stack([ends, ends[:, ::-1]], axis=1).reshape(-1, 2)
    for members, formula, own in zip(cleavages.group_atoms, cleavages.group_formula, cleavages.group_arcs, strict=True):
        members = members[members != NONE]
        expected = np.bincount(atoms[members, 0], minlength=len(formula))
        expected[H] = atoms[members, 1].sum()
        assert formula.tolist() == expected.tolist()
        inward = ~np.isin(arcs[:, 0], members) & np.isin(arcs[:, 1], members)
        assert sorted(own[own != NONE]) == np.flatnonzero(inward).tolist()


@pytest.mark.parametrize("smiles", [*STRUCTURES, "C1CC1C1CCCCCC1", "C1CCCCCCCCCC1"])
def test_ring_sizes_agree_with_rdkit(smiles):
    mol, graphs = Chem.MolFromSmiles(smiles), graphs_of(smiles)
    bonds = [mol.GetBondBetweenAtoms(a, b).GetIdx() for a, b, _ in graphs.bonds[0].tolist()]
    assert cleave(graphs).ring_size.tolist() == [min(mol.GetRingInfo().MinBondRingSize(bond), 8) for bond in bonds]


@pytest.mark.parametrize("smiles", ["C" * 255, "C1" + "CO" * 126 + "C1", "O" + "C1OC(CO)C(O)C(O)C1O" * 23])
def test_work_is_bounded_for_the_largest_molecules(smiles):
    assert 1 <= len(cleave(graphs_of(smiles)).fragments[0]) <= max(MAX_FRAGMENTS, 2 * MAX_CUTS + 1)
