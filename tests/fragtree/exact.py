"""The exact maximum colourful subtree, by integer programming, to hold the local search to."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

from metaid.fragtree.trees.graph import NO_EDGE, list_vertices, weigh_edges


def build_graph(root, peaks, tables):
    """The weights (child, parent) and each vertex's colour."""
    lookups = tables.lookups(peaks.polarity)
    keys, colours, weights, size = list_vertices(int(root), peaks.arrays, lookups)
    return weigh_edges(keys, colours, weights, size, lookups.losses), colours[:size]


def optimum(weights, colours):
    """At most one edge enters each colour, and an edge leaves a vertex only if one enters it."""
    # The root is always there, so an edge that is no better than the root's is never needed.
    useful = (weights > NO_EDGE) & ((weights > weights[:, :1]) | (np.arange(len(weights)) == 0))
    child, parent = np.nonzero(useful)
    if not len(child):
        return 0.0
    edges, ones = np.arange(len(child)), np.ones(len(child))
    into_colour = csr_array((ones, (colours[child], edges)))
    into_vertex = csr_array((ones, (child, edges)), shape=(len(weights), len(edges)))
    constraints = [LinearConstraint(into_colour, ub=1)]
    if len(inner := edges[parent > 0]):
        connected = csr_array((ones, (edges, edges)))[inner] - into_vertex[parent[inner]]
        constraints.append(LinearConstraint(connected, ub=0))
    options = {"mip_rel_gap": 0}
    result = milp(
        -weights[child, parent], constraints=constraints, integrality=ones, bounds=Bounds(0, 1), options=options
    )
    assert result.success
    return -result.fun
