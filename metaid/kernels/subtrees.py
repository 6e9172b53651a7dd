"""CSC, the count of common subtrees (Shen et al. 2014), visiting only pairs of edges with the same loss."""

import numpy as np

from metaid.core.columns import Array
from metaid.core.jit import jit
from metaid.kernels.profiles import Profiles
from metaid.kernels.sparse import hash_formulas


class SubtreeKernel:
    def __init__(self, landmarks: Profiles, slot: int) -> None:
        self.slot = slot
        losses, parents = _edges(landmarks)
        lower = np.flatnonzero(landmarks.parent.values >= 0)
        lower = lower[np.argsort(losses[lower], kind="stable")]
        self.losses = losses[lower]
        self.edges = np.column_stack([lower, parents[lower], landmarks.parent.owners[lower]]).astype(np.uint32)
        self.vertices = len(parents)

    def add_rows(self, queries: Profiles, out: Array) -> None:
        losses, parents = _edges(queries)
        first = np.searchsorted(self.losses, losses)
        last = np.where(queries.parent.values >= 0, np.searchsorted(self.losses, losses, "right"), first)
        _count_subtrees(parents, queries.parent.offsets, first, last, self.edges, self.vertices, self.slot, out)


def _edges(profiles: Profiles) -> tuple[Array, Array]:
    """The loss above each vertex, and its parent among all the trees' vertices."""
    parents = profiles.parent.values + profiles.parent.offsets[profiles.parent.owners]
    hashes = hash_formulas(profiles.formula.values)
    return hashes[parents] - hashes, parents


@jit
def _count_subtrees(
    parents: Array, offsets: Array, first: Array, last: Array, edges: Array, vertices: int, slot: int, out: Array
) -> None:
    """`edges[first[v]:last[v]]` are the landmarks' (lower vertex, upper vertex, landmark) with the loss above v.

    Two vertices root N common subtrees, the empty one included, where N is the product of 1 + N over their pairs of
    children with equal losses.
    """
    rooted = np.ones(vertices, np.float32)
    for query in range(len(offsets) - 1):
        root, end = offsets[query], offsets[query + 1]
        starts = np.zeros(end - root + 1, np.int64)
        for vertex in range(root, end):
            starts[vertex - root + 1] = starts[vertex - root] + last[vertex] - first[vertex]
        below = np.empty(starts[-1], np.float32)
        row = out[query, slot]
        for vertex in range(end - 1, root - 1, -1):
            for child in range(vertex + 1, end):
                if parents[child] == vertex:
                    matches, counts = edges[first[child] : last[child]], below[starts[child - root] :]
                    for j in range(len(matches)):
                        gain = rooted[matches[j, 1]] * counts[j]
                        rooted[matches[j, 1]] += gain
                        row[matches[j, 2]] += gain
            matches, counts = edges[first[vertex] : last[vertex]], below[starts[vertex - root] :]
            for j in range(len(matches)):
                counts[j] = rooted[matches[j, 0]]
            for child in range(vertex + 1, end):
                if parents[child] == vertex:
                    for j in range(first[child], last[child]):
                        rooted[edges[j, 1]] = 1
