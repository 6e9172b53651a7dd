"""The tree kernels that are dot products of sparse vectors (Shen et al. 2014; Dührkop et al. 2015).

A tree's vector has an entry for each fragment, loss or path that it contains. The entry's key is a hash, whose lowest
bits say which kernel it belongs to. So one inverted index of the landmarks serves all these kernels.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from metaid.chem.formula import ELEMENTS, H
from metaid.core.columns import FloatArray, IntArray
from metaid.core.hashing import ABSENT, empty_slots, find_slot
from metaid.core.jit import jit
from metaid.kernels.profiles import Profiles, contains

_NAMES = ("NB", "NI", "LB", "LC", "LI", "RLB", "RLI", "CP2", "CPC", "FLI", "HFI", "HLI")
# NumPy integers, because numba would compile `_append` anew for each literal Python integer.
NB, NI, LB, LC, LI, RLB, RLI, CP2, CPC, FLI, HFI, HLI = np.arange(len(_NAMES))
_KIND_BITS = 4
_KIND_MASK = (1 << _KIND_BITS) - 1
_UNWANTED = -1  # the channel of a kernel that is not computed
_MULTIPLIER = 0x5851F42D4C957F2D  # Knuth's, for 64-bit congruential generators
_ELEMENT_HASHES = np.cumprod(np.full(len(ELEMENTS), _MULTIPLIER, np.int64))
_PATH_MULTIPLIER = 0x2545F4914F6CDD1D


class _HashedTrees(NamedTuple):
    """Trees with a row for each vertex. Tree i has the vertices `offsets[i]` to `offsets[i + 1]`, root first."""

    formulas: IntArray  # (vertices, elements)
    hashes: IntArray
    heavy_hashes: IntArray  # of the formulas without their hydrogens
    parents: IntArray  # counted from the tree's root
    weights: FloatArray
    offsets: IntArray


class _SparseVectors(NamedTuple):
    """Vector i has the entries `offsets[i]` to `offsets[i + 1]`."""

    keys: IntArray
    values: FloatArray
    offsets: IntArray


class _InvertedIndex(NamedTuple):
    """The landmarks whose vectors have `keys[i]`, and their values for it, are at `starts[i]` to `starts[i + 1]`."""

    slots: IntArray  # the hash table of `keys`
    keys: IntArray
    starts: IntArray
    landmarks: IntArray
    values: FloatArray


def hash_formulas(formulas: IntArray) -> IntArray:
    """A 64-bit hash of each formula. It is linear in the counts, so the hash of a loss is a difference of hashes."""
    return formulas.astype(np.int64) @ _ELEMENT_HASHES


class SparseKernels:
    """Any number of the sparse kernels, computed in one pass."""

    def __init__(self, landmarks: Profiles, channels: Mapping[str, int]) -> None:
        self._channels = np.full(len(_NAMES), _UNWANTED)
        for name, channel in channels.items():
            self._channels[_NAMES.index(name)] = channel
        vectors = self._vectors(landmarks)
        self._index = _invert(vectors, empty_slots(len(vectors.keys)))

    def add_rows(self, queries: Profiles, out: FloatArray) -> None:
        _add_products(self._vectors(queries), self._index, self._channels, out)

    def _vectors(self, profiles: Profiles) -> _SparseVectors:
        formulas, sizes = profiles.formula.values, profiles.formula.lengths
        hashes = hash_formulas(formulas)
        heavy_hashes = hashes - formulas[:, H] * _ELEMENT_HASHES[H]
        weights = profiles.weight.values.astype(np.float32)
        trees = _HashedTrees(formulas, hashes, heavy_hashes, profiles.parent.values, weights, profiles.parent.offsets)
        most_entries = sizes * (sizes + len(_NAMES))
        room_each = int(most_entries.max(initial=1))
        return _tree_vectors(trees, self._channels, empty_slots(room_each), int(most_entries.sum()), room_each)


@jit
def _append(keys: IntArray, values: FloatArray, count: int, kind: np.integer, hashed: int, value: float) -> int:
    """Write an entry of one kernel at place `count`, and return the new count."""
    keys[count] = hashed << _KIND_BITS | kind
    values[count] = value
    return count + 1


@jit
def _list_entries(trees: _HashedTrees, tree: int, keys: IntArray, values: FloatArray) -> int:
    """Write one tree's entries for all kernels, with repeats, and return their number."""
    formulas, hashes, heavy_hashes, parents, weights, offsets = trees
    root, end = offsets[tree], offsets[tree + 1]
    count = 0
    for vertex in range(root + 1, end):
        weight = weights[vertex]
        loss = hashes[root + parents[vertex]] - hashes[vertex]
        root_loss = hashes[root] - hashes[vertex]
        count = _append(keys, values, count, NB, hashes[vertex], 1.0)
        count = _append(keys, values, count, NI, hashes[vertex], weight)
        count = _append(keys, values, count, LB, loss, 1.0)
        count = _append(keys, values, count, LC, loss, 1.0)
        count = _append(keys, values, count, LI, loss, weight)
        count = _append(keys, values, count, RLB, root_loss, 1.0)
        count = _append(keys, values, count, RLI, root_loss, weight)
        count = _append(keys, values, count, HFI, heavy_hashes[vertex], weight)
        count = _append(keys, values, count, HLI, heavy_hashes[root] - heavy_hashes[vertex], weight)
        # The paths that lead up from this vertex.
        path, lower, edges = 0, vertex, 0
        while lower != root:
            upper = root + parents[lower]
            path = (path ^ (path >> 29)) * _PATH_MULTIPLIER + hashes[upper] - hashes[lower]
            lower = upper
            edges += 1
            if edges == 2:
                count = _append(keys, values, count, CP2, path, 1.0)
            count = _append(keys, values, count, CPC, path, 1.0)
        for other in range(root + 1, end):
            if other != vertex and contains(formulas, other, vertex):
                mean_weight = np.sqrt(weight * weights[other])
                count = _append(keys, values, count, FLI, hashes[other] - hashes[vertex], mean_weight)
    return count


@jit
def _tree_vectors(
    trees: _HashedTrees, channels: IntArray, slots: IntArray, room: int, room_each: int
) -> _SparseVectors:
    """Each tree's vector, for the wanted kernels. Where a key repeats, counts add up and intensities take the largest.

    `room` bounds the entries of all trees, and `room_each` those of one. `slots` is an empty hash table for one tree.
    """
    keys, values = np.empty(room, np.int64), np.empty(room, np.float32)
    listed_keys, listed_values = np.empty(room_each, np.int64), np.empty(room_each, np.float32)
    offsets = np.zeros(len(trees.offsets), np.int64)
    used = 0
    for tree in range(len(offsets) - 1):
        for i in range(_list_entries(trees, tree, listed_keys, listed_values)):
            key = listed_keys[i]
            kind = key & _KIND_MASK
            if channels[kind] != _UNWANTED:
                slot = find_slot(slots, keys, key, offsets[tree])
                if slots[slot] < offsets[tree]:
                    slots[slot], keys[used], values[used] = used, key, 0
                    used += 1
                before = values[slots[slot]]
                values[slots[slot]] = before + 1 if kind in (LC, CP2, CPC) else max(before, listed_values[i])
        offsets[tree + 1] = used
    return _SparseVectors(keys[:used], values[:used], offsets)


@jit
def _invert(vectors: _SparseVectors, slots: IntArray) -> _InvertedIndex:
    """Group the landmarks' entries by key, with a counting sort. `slots` is an empty hash table for all the keys."""
    keys, values, offsets = vectors
    distinct = np.empty(len(keys), np.int64)
    numbers = np.empty(len(keys), np.int32)  # of each entry's key among the distinct keys
    # Sizes are counted two places to the right. Summing, and then filling, each move them one place to the left.
    starts = np.zeros(len(keys) + 2, np.int64)
    count = 0
    for i in range(len(keys)):
        slot = find_slot(slots, distinct, keys[i], 0)
        if slots[slot] == ABSENT:
            slots[slot], distinct[count] = count, keys[i]
            count += 1
        numbers[i] = slots[slot]
        starts[numbers[i] + 2] += 1
    for number in range(count):
        starts[number + 2] += starts[number + 1]
    landmarks, sorted_values = np.empty(len(keys), np.uint32), np.empty(len(keys), np.float32)
    for landmark in range(len(offsets) - 1):
        for i in range(offsets[landmark], offsets[landmark + 1]):
            place = starts[numbers[i] + 1]
            landmarks[place], sorted_values[place] = landmark, values[i]
            starts[numbers[i] + 1] += 1
    return _InvertedIndex(slots, distinct[:count], starts[: count + 1], landmarks, sorted_values)


@jit
def _add_products(queries: _SparseVectors, index: _InvertedIndex, channels: IntArray, out: FloatArray) -> None:
    """Add the queries' dot products with the landmarks to `out` (queries, channels, landmarks)."""
    keys, values, offsets = queries
    slots, distinct, starts, landmarks, landmark_values = index
    for query in range(len(offsets) - 1):
        for i in range(offsets[query], offsets[query + 1]):
            number = slots[find_slot(slots, distinct, keys[i], 0)]
            if number != ABSENT:
                row, value = out[query, channels[keys[i] & _KIND_MASK]], values[i]
                sharing, their_values = (
                    landmarks[starts[number] : starts[number + 1]],
                    landmark_values[starts[number] :],
                )
                for j in range(len(sharing)):
                    row[sharing[j]] += value * their_values[j]
