"""The maximum colourful subtree, by local search.

Once the vertices are chosen, each simply hangs from its best parent among them. So the search is over one vertex, or
none, for each colour: it revisits the colours in turn, and stops when no single change gains.
"""

import numpy as np

from metaid.core.columns import Array
from metaid.core.jit import jit
from metaid.fragtree.trees.graph import NO_EDGE

_MAX_SWEEPS = 8
_NONE = -1


@jit
def _best_parent(weights: Array, chosen: Array, vertex: int, colour: int) -> int:
    """The colour of the best parent among the chosen vertices."""
    best = 0
    for other in range(1, colour):
        if chosen[other] != _NONE and weights[vertex, chosen[other]] > weights[vertex, chosen[best]]:
            best = other
    return best


@jit
def _revisit(weights: Array, starts: Array, colour: int, chosen: Array, parents: Array, least_gain: float) -> bool:
    """Choose a colour's vertex anew, given all others, and return whether it changed."""
    before, chosen[colour] = chosen[colour], _NONE
    for child in range(colour + 1, len(chosen)):
        if chosen[child] != _NONE and parents[child] == colour:
            parents[child] = _best_parent(weights, chosen, chosen[child], child)
    best, best_gain = _NONE, least_gain
    for vertex in range(starts[colour], starts[colour + 1]):
        parent = _best_parent(weights, chosen, vertex, colour)
        gain = weights[vertex, chosen[parent]]
        for child in range(colour + 1, len(chosen)):
            if chosen[child] != _NONE:
                gain += max(0.0, weights[chosen[child], vertex] - weights[chosen[child], chosen[parents[child]]])
        if gain > best_gain:
            best, best_gain, parents[colour] = vertex, gain, parent
    chosen[colour] = best
    if best != _NONE:
        for child in range(colour + 1, len(chosen)):
            if chosen[child] != _NONE and weights[chosen[child], best] > weights[chosen[child], chosen[parents[child]]]:
                parents[child] = colour
    return best != before


@jit
def solve(weights: Array, colours: Array, count: int) -> tuple[Array, Array, float]:
    """For each of `count` colours, its vertex (or -1) and its parent's colour; and the tree's weight.

    `weights` is (child, parent). Colours ascend, edges lead to higher ones, and vertex 0 has an edge to every other.
    """
    starts, chosen, parents = np.empty(count + 1, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    vertex = 0
    for colour in range(count):
        starts[colour], chosen[colour], parents[colour] = vertex, _NONE, _NONE
        while vertex < len(weights) and colours[vertex] == colour:
            vertex += 1
    starts[count], chosen[0] = vertex, 0
    for sweep in range(_MAX_SWEEPS):
        changed = sweep == 0
        for colour in range(1, count):
            # The first sweep takes a vertex even at a loss, since its children may yet pay for it.
            if starts[colour] < starts[colour + 1]:
                changed |= _revisit(weights, starts, colour, chosen, parents, NO_EDGE if sweep == 0 else 0.0)
        if not changed:
            break
    total = 0.0
    for colour in range(1, count):
        if chosen[colour] != _NONE:
            total += weights[chosen[colour], chosen[parents[colour]]]
    return chosen, parents, total
