"""The substructures that up to three cleavages leave of a molecule.

A cleavage breaks one chain bond, two bonds of a ring, or three across fused rings. Either of its two sides may leave,
as a *group*. A *fragment* is what remains when up to three groups have left that neither overlap nor touch. Bonds have
rough costs, and the cheapest fragments are kept, by whole levels of cost, so that atom numbering plays no part.
"""

from dataclasses import dataclass

import numpy as np

from metaid.chem.formula import ELEMENTS, C, H
from metaid.chem.graph import ELEMENT, FIRST, HYDROGENS, ORDER, SECOND, Graphs
from metaid.core.columns import IntArray, Ragged
from metaid.core.jit import jit

NONE = -1  # pads every table of indices
MAX_CUTS = 320
MAX_FRAGMENTS = 800
_CARBON_COSTS = np.array([0, 3, 4, 5, 4])  # of a bond between carbons, by order; a heteroatom takes one off
_MAX_CUT_COST = 10
_MAX_FRAGMENT_COST = 12
_MAX_RING_SIZE = 8  # larger rings count as this
_N_ELEMENTS = len(ELEMENTS)


@dataclass(frozen=True)
class Cleavages:
    """The groups and fragments of several molecules, whose atoms, bonds and groups are numbered consecutively.

    An *arc* is a bond with a direction: arc 2b runs from bond b's first atom to its second, and arc 2b + 1 runs back.
    """

    ring_size: IntArray  # (bonds,): of the smallest ring through the bond, or 0
    group_arcs: IntArray  # (groups, 3): from the atom that stays to the atom that leaves
    group_atoms: IntArray  # (groups, atoms of the largest molecule)
    group_formula: IntArray  # (groups, elements)
    fragments: Ragged  # for each molecule (fragments, 3): the groups that have left; the first is the intact molecule


def cleave(graphs: Graphs, max_fragments: int = MAX_FRAGMENTS) -> Cleavages:
    """Find the groups and fragments of each molecule.

    `max_fragments` bounds the fragments of each molecule, but never excludes those of a single cleavage.
    """
    atoms, bonds = graphs.atoms.values.astype(np.int64), graphs.bonds.values.astype(np.int64)
    ends = bonds[:, :ORDER] + graphs.atoms.offsets[graphs.bonds.owners, None]
    costs = _CARBON_COSTS[bonds[:, ORDER]] - (atoms[ends, ELEMENT] != C).any(axis=1)
    most_groups = 2 * MAX_CUTS * len(graphs)
    ring_size = np.zeros(len(bonds), np.int64)
    arcs = np.empty((most_groups, 3), np.int32)
    members = np.empty((most_groups, graphs.atoms.lengths.max()), np.int32)
    formula = np.empty((most_groups, _N_ELEMENTS), np.int16)
    fragments = np.empty((most_groups + max_fragments * len(graphs), 3), np.int32)
    offsets = np.zeros(len(graphs) + 1, np.int64)
    n_groups = 0
    for row in range(len(graphs)):
        first_atom, last_atom = graphs.atoms.offsets[row : row + 2].tolist()
        own = slice(*graphs.bonds.offsets[row : row + 2].tolist())
        cycles, beyond = _span_cycles(bonds[own], last_atom - first_atom)
        _measure_rings(bonds[own], cycles, last_atom - first_atom, ring_size[own])
        cuts = _cheapest_cuts(cycles, costs[own])
        inside, touched = _split_into_groups(
            cuts, bonds[own], beyond, last_atom - first_atom, 2 * own.start, arcs[n_groups:]
        )
        _list_members(inside, atoms, first_atom, last_atom, members[n_groups:], formula[n_groups:])
        found = _combine_groups(cuts, inside, touched, n_groups, max_fragments, fragments[offsets[row] :])
        offsets[row + 1] = offsets[row] + found
        n_groups += len(inside)
    groups = slice(n_groups)
    return Cleavages(
        ring_size, arcs[groups], members[groups], formula[groups], Ragged(fragments[: offsets[-1]], offsets)
    )


@jit
def _span_cycles(bonds: IntArray, n_atoms: int) -> tuple[IntArray, IntArray]:
    """The basic cycles through each bond of a molecule, and the atoms beyond the bond in a spanning tree.

    Both are bit sets: (bonds,) and (bonds, words). Bonds form a cut exactly if their cycles cancel under exclusive or,
    and the exclusive or of the atoms beyond them is then one side of the cut.
    """
    words = (n_atoms + 63) // 64
    cycles, beyond = np.zeros(len(bonds), np.int64), np.zeros((len(bonds), words), np.int64)
    reached, through = np.zeros(n_atoms, np.int64), np.zeros(n_atoms, np.int64)
    order, below = np.zeros((n_atoms, 2), np.int64), np.zeros((n_atoms, words), np.int64)
    used = np.zeros(len(bonds), np.int64)
    # Grow the tree from atom 0. Each bond either reaches a new atom, or closes a basic cycle.
    reached[0] = 1
    count = n_cycles = 0
    grown = True
    while grown:
        grown = False
        for bond in range(len(bonds)):
            first, second = bonds[bond, FIRST], bonds[bond, SECOND]
            if used[bond] or not reached[first] + reached[second]:
                continue
            used[bond] = 1
            grown = True
            if reached[first] and reached[second]:
                cycles[bond] = 1 << n_cycles
                through[first] ^= cycles[bond]
                through[second] ^= cycles[bond]
                n_cycles += 1
            else:
                child = second if reached[first] else first
                order[count, 0], order[count, 1] = bond, child
                reached[child] = 1
                count += 1
    # Pass cycles and atoms up the tree, from the leaves.
    for step in range(count - 1, -1, -1):
        bond, child = order[step, 0], order[step, 1]
        parent = bonds[bond, FIRST] + bonds[bond, SECOND] - child
        cycles[bond] = through[child]
        through[parent] ^= through[child]
        below[child, child >> 6] |= 1 << (child & 63)
        for word in range(words):
            beyond[bond, word] = below[child, word]
            below[parent, word] |= below[child, word]
    return cycles, beyond


@jit
def _measure_rings(bonds: IntArray, cycles: IntArray, n_atoms: int, ring_size: IntArray) -> None:
    """Write the size of the smallest ring through each ring bond, from the shortest other path between its ends."""
    distance = np.zeros(n_atoms, np.int64)
    for bond in range(len(bonds)):
        if not cycles[bond]:
            continue
        for atom in range(n_atoms):
            distance[atom] = _MAX_RING_SIZE
        distance[bonds[bond, FIRST]] = size = 1
        while size < distance[bonds[bond, SECOND]] - 1:
            for other in range(len(bonds)):
                if other != bond:
                    first, second = bonds[other, FIRST], bonds[other, SECOND]
                    nearer = min(distance[first], distance[second]) + 1
                    distance[first], distance[second] = min(distance[first], nearer), min(distance[second], nearer)
            size += 1
        ring_size[bond] = distance[bonds[bond, SECOND]]


def _cheapest_cuts(cycles: IntArray, costs: IntArray) -> IntArray:
    """A molecule's cuts, cheapest first: (cuts, 4), with up to three bonds and then their cost."""
    cuts = np.empty((MAX_CUTS, 4), np.int64)
    limit = _MAX_CUT_COST
    while (count := _find_cuts(cycles, costs, limit, cuts)) > MAX_CUTS:
        limit -= 1
    return cuts[cuts[:count, 3].argsort(kind="stable")]


@jit
def _find_cuts(cycles: IntArray, costs: IntArray, limit: int, cuts: IntArray) -> int:
    """Count the minimal cuts that cost at most `limit`, and write as many as `cuts` has room for."""
    count = 0
    for a in range(len(cycles)):
        # b == a stands for a cut of one bond, and c == b for a cut of two.
        for b in range(a, len(cycles) if cycles[a] else a + 1):
            if (b == a) != (cycles[b] == 0):
                continue
            unmatched = cycles[a] ^ cycles[b]
            for c in range(b, len(cycles) if unmatched else b + 1):
                if unmatched and cycles[c] != unmatched:
                    continue
                cost = costs[a] + (b > a) * costs[b] + (c > b) * costs[c]
                if cost <= limit and count < len(cuts):
                    cuts[count, 0], cuts[count, 3] = a, cost
                    cuts[count, 1], cuts[count, 2] = b if b > a else NONE, c if c > b else NONE
                count += cost <= limit
    return count


@jit
def _split_into_groups(
    cuts: IntArray, bonds: IntArray, beyond: IntArray, n_atoms: int, first_arc: int, arcs: IntArray
) -> tuple[IntArray, IntArray]:
    """Turn cut i into the groups 2i and 2i + 1, one for each side, and write their arcs.

    Returns two bit sets (groups, words): each group's atoms, and its atoms together with their neighbours.
    """
    words = beyond.shape[1]
    inside, touched = np.zeros((2 * len(cuts), words), np.int64), np.zeros((2 * len(cuts), words), np.int64)
    for group in range(len(inside)):
        for word in range(words):
            spare = 64 * (word + 1) - n_atoms
            every_atom = -1 if spare <= 0 else (1 << (64 - spare)) - 1
            bits = every_atom if group % 2 else 0  # an odd group is the complement of the one before it
            for k in range(3):
                if cuts[group // 2, k] != NONE:
                    bits ^= beyond[cuts[group // 2, k], word]
            inside[group, word] = touched[group, word] = bits
        for k in range(3):
            bond = arcs[group, k] = cuts[group // 2, k]
            if bond != NONE:
                backward = inside[group, bonds[bond, FIRST] >> 6] >> (bonds[bond, FIRST] & 63) & 1
                staying = bonds[bond, backward]
                arcs[group, k] = first_arc + 2 * bond + backward
                touched[group, staying >> 6] |= 1 << (staying & 63)
    return inside, touched


@jit
def _list_members(
    inside: IntArray, atoms: IntArray, first_atom: int, last_atom: int, members: IntArray, formula: IntArray
) -> None:
    """Write each group's atoms, padded with NONE, and its formula, from the bit sets `inside`."""
    for group in range(len(inside)):
        count = 0
        for atom in range(last_atom - first_atom):
            members[group, count] = first_atom + atom
            count += inside[group, atom >> 6] >> (atom & 63) & 1
        for place in range(count, members.shape[1]):
            members[group, place] = NONE
        for element in range(_N_ELEMENTS):
            formula[group, element] = 0
        for place in range(count):
            formula[group, atoms[members[group, place], ELEMENT]] += 1
            formula[group, H] += atoms[members[group, place], HYDROGENS]


@jit
def _combine_groups(
    cuts: IntArray, inside: IntArray, touched: IntArray, first_group: int, most: int, fragments: IntArray
) -> int:
    """Write a molecule's fragments in order of cost, and return their number.

    Each fragment is an earlier one that loses one more group. A level of cost that does not fit whole is left out.
    """
    n_groups, words = inside.shape
    capacity = max(most, n_groups + 1)
    cost, blocked = np.zeros(capacity, np.int64), np.zeros((capacity, words), np.int64)
    cheaper = np.zeros(_MAX_FRAGMENT_COST + 2, np.int64)  # how many groups cost less than the index
    for fragment in range(n_groups + 1):
        fragments[fragment, 0] = fragments[fragment, 1] = fragments[fragment, 2] = NONE
    for group in range(n_groups):
        fragments[group + 1, 0], cost[group + 1] = first_group + group, cuts[group // 2, 3]
        for word in range(words):
            blocked[group + 1, word] = touched[group, word]
        for level in range(cost[group + 1] + 1, len(cheaper)):
            cheaper[level] += 1
    count = n_groups + 1
    for level in range(_MAX_FRAGMENT_COST + 1):
        before = count
        for parent in range(1, before):
            if cost[parent] >= level or fragments[parent, 2] != NONE:
                continue
            depth = 1 + (fragments[parent, 1] != NONE)  # how many groups the parent has lost
            rest = level - cost[parent]
            for group in range(max(cheaper[rest], fragments[parent, depth - 1] - first_group + 1), cheaper[rest + 1]):
                overlap = 0
                for word in range(words):
                    overlap |= blocked[parent, word] & inside[group, word]
                if overlap:
                    continue
                if count == capacity:
                    return before
                for k in range(3):
                    fragments[count, k] = first_group + group if k == depth else fragments[parent, k]
                for word in range(words):
                    blocked[count, word] = blocked[parent, word] | touched[group, word]
                cost[count] = level
                count += 1
    return count
