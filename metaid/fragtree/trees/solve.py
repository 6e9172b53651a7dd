"""The maximum colourful subtree, by local search.

A colour is a peak, and a tree may hold one vertex of each. Once the vertices are chosen, each takes its best parent
among them. So the search chooses one vertex, or none, for each colour: it revisits the colours in turn, and stops when
no single change raises the weight.
"""

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit
from metaid.fragtree.trees.graph import NO_EDGE

_MAX_SWEEPS = 8
_NONE = -1


@jit
def _best_parent(weights: FloatArray, chosen: IntArray, vertex: int, colour: int) -> int:
    """The colour of the best parent among the chosen vertices."""
    best = 0
    for other in range(1, colour):
        if chosen[other] != _NONE and weights[vertex, chosen[other]] > weights[vertex, chosen[best]]:
            best = other
    return best


@jit
def _revisit(
    weights: FloatArray, starts: IntArray, colour: int, chosen: IntArray, parents: IntArray, least_gain: float
) -> bool:
    """Choose the best vertex of one colour while the other colours stay fixed, and return whether it changed."""
    before = chosen[colour]
    chosen[colour] = _NONE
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
            best, best_gain = vertex, gain
            parents[colour] = parent
    chosen[colour] = best
    if best != _NONE:
        for child in range(colour + 1, len(chosen)):
            if chosen[child] != _NONE and weights[chosen[child], best] > weights[chosen[child], chosen[parents[child]]]:
                parents[child] = colour
    return best != before


@jit
def solve(weights: FloatArray, colours: IntArray, count: int) -> tuple[IntArray, IntArray, float]:
    """Find a heavy subtree that has at most one vertex of each of `count` colours.

    `weights` is (child, parent). Colours ascend, edges lead to higher ones, and vertex 0 has an edge to every other.
    Returns each colour's vertex (or -1), the colour of its parent, and the tree's weight.
    """
    starts = np.empty(count + 1, np.int64)  # the first vertex of each colour
    chosen = np.empty(count, np.int64)
    parents = np.empty(count, np.int64)
    vertex = 0
    for colour in range(count):
        starts[colour] = vertex
        chosen[colour] = parents[colour] = _NONE
        while vertex < len(weights) and colours[vertex] == colour:
            vertex += 1
    starts[count] = vertex
    chosen[0] = 0
    for sweep in range(_MAX_SWEEPS):
        changed = sweep == 0
        for colour in range(1, count):
            # The first sweep takes a vertex even if its weight is negative, since its children may make up for that.
            if starts[colour] < starts[colour + 1]:
                changed |= _revisit(weights, starts, colour, chosen, parents, NO_EDGE if sweep == 0 else 0.0)
        if not changed:
            break
    total = 0.0
    for colour in range(1, count):
        if chosen[colour] != _NONE:
            total += weights[chosen[colour], chosen[parents[colour]]]
    return chosen, parents, total
