"""CSC, the count of common subtrees (Shen et al. 2014), visiting only pairs of edges with the same loss."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit
from metaid.kernels.profiles import Profiles
from metaid.kernels.sparse import hash_formulas

_LOWER, _UPPER, _LANDMARK = range(3)  # the columns of the landmarks' edges


class _MatchedTrees(NamedTuple):
    """Query trees. The landmarks' edges `first[v]` to `last[v]` have the same loss as the edge above vertex v."""

    parents: IntArray  # among the vertices of all the trees
    offsets: IntArray
    first: IntArray
    last: IntArray


class SubtreeKernel:
    """The number of subtrees with equal losses that two trees share."""

    def __init__(self, landmarks: Profiles, channels: Mapping[str, int]) -> None:
        [self._channel] = channels.values()
        losses, parents = _edges(landmarks)
        lower = np.flatnonzero(landmarks.parent.values >= 0)
        lower = lower[np.argsort(losses[lower], kind="stable")]
        self._losses = losses[lower]
        self._edges = np.column_stack([lower, parents[lower], landmarks.parent.owners[lower]]).astype(np.uint32)
        self._n_vertices = len(parents)

    def add_rows(self, queries: Profiles, out: FloatArray) -> None:
        losses, parents = _edges(queries)
        first = np.searchsorted(self._losses, losses)
        last = np.where(queries.parent.values >= 0, np.searchsorted(self._losses, losses, "right"), first)
        trees = _MatchedTrees(parents, queries.parent.offsets, first, last)
        _count_subtrees(trees, self._edges, self._n_vertices, self._channel, out)


def _edges(profiles: Profiles) -> tuple[IntArray, IntArray]:
    """The hash of the loss above each vertex, and the vertex's parent among the vertices of all the trees."""
    parents = profiles.parent.values + profiles.parent.offsets[profiles.parent.owners]
    hashes = hash_formulas(profiles.formula.values)
    return hashes[parents] - hashes, parents


@jit
def _count_subtrees(trees: _MatchedTrees, edges: IntArray, n_vertices: int, channel: int, out: FloatArray) -> None:
    """Add the counts of common subtrees to `out`, given the landmarks' `edges` (edges, 3) and number of vertices.

    Two vertices root N common subtrees, the empty one included, where N is the product of 1 + N over their pairs of
    children with equal losses. Each query is walked from its leaves up. `rooted` holds N for the current vertex and
    every landmark vertex, and `below` keeps N for each pair of matched edges until the parent needs it.
    """
    parents, offsets, first, last = trees
    rooted = np.ones(n_vertices, np.float32)
    for query in range(len(offsets) - 1):
        root, end = offsets[query], offsets[query + 1]
        starts = np.zeros(end - root + 1, np.int64)
        for vertex in range(root, end):
            starts[vertex - root + 1] = starts[vertex - root] + last[vertex] - first[vertex]
        below = np.empty(starts[-1], np.float32)
        row = out[query, channel]
        for vertex in range(end - 1, root - 1, -1):
            for child in range(vertex + 1, end):
                if parents[child] == vertex:
                    matches, counts = edges[first[child] : last[child]], below[starts[child - root] :]
                    for j in range(len(matches)):
                        gain = rooted[matches[j, _UPPER]] * counts[j]
                        rooted[matches[j, _UPPER]] += gain
                        row[matches[j, _LANDMARK]] += gain
            matches, counts = edges[first[vertex] : last[vertex]], below[starts[vertex - root] :]
            for j in range(len(matches)):
                counts[j] = rooted[matches[j, _LOWER]]
            for child in range(vertex + 1, end):
                if parents[child] == vertex:
                    for j in range(first[child], last[child]):
                        rooted[edges[j, _UPPER]] = 1
