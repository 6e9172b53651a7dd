"""The tree kernels that are dot products of sparse vectors, through an inverted index of the landmarks."""

import numpy as np

from metaid.chem.formula import ELEMENTS, H
from metaid.core.columns import Array
from metaid.core.jit import jit
from metaid.kernels.names import SPARSE
from metaid.kernels.profiles import Profiles, contains

NB, NI, LB, LC, LI, RLB, RLI, CP2, CPC, FLI, HFI, HLI = range(len(SPARSE))
_KIND_BITS = 4
_ODD = 0x5851F42D4C957F2D  # Knuth's multiplier for 64-bit congruential generators
# A formula's hash is linear in its counts, so that of a loss is a difference.
_ELEMENT_HASHES = np.cumprod(np.full(len(ELEMENTS), _ODD, np.int64))
_PATH_STEP = 0x2545F4914F6CDD1D


def hash_formulas(formulas: Array) -> Array:
    return formulas.astype(np.int64) @ _ELEMENT_HASHES


class SparseKernels:
    def __init__(self, landmarks: Profiles, names: tuple[str, ...], slots: tuple[int, ...]) -> None:
        self.slots = np.full(len(SPARSE), -1)
        self.slots[[list(SPARSE).index(name) for name in names]] = slots
        keys, values, offsets = self._vectors(landmarks)
        self.index = _invert(keys, values, offsets)

    def add_rows(self, queries: Profiles, out: Array) -> None:
        _add_products(*self._vectors(queries), *self.index, self.slots, out)

    def _vectors(self, profiles: Profiles) -> tuple[Array, Array, Array]:
        formulas, sizes = profiles.formula.values, profiles.formula.lengths
        hashes = hash_formulas(formulas)
        heavy = hashes - formulas[:, H] * _ELEMENT_HASHES[H]
        weights = profiles.weight.values.astype(np.float32)
        room = sizes * (sizes + len(SPARSE))
        tree = profiles.parent
        return _tree_vectors(
            formulas, hashes, heavy, tree.values, weights, tree.offsets, self.slots, room.sum(), room.max(initial=1)
        )


@jit
def _place(table: Array, keys: Array, key: int, start: int) -> int:
    """Where a key is, or belongs, in an open-addressed table of places in `keys`. Places before `start` are free."""
    slot = (key * _ODD >> 32) & (len(table) - 1)
    while table[slot] >= start and keys[table[slot]] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@jit
def _empty_table(entries: int) -> Array:
    size = 2
    while size < 2 * entries:
        size *= 2
    return np.full(size, -1, np.int64)


@jit
def _tree_vectors(
    formulas: Array,
    hashes: Array,
    heavy: Array,
    parents: Array,
    weights: Array,
    offsets: Array,
    slots: Array,
    room: int,
    room_each: int,
) -> tuple[Array, Array, Array]:
    """Ragged keys and values of ragged trees. Where a key repeats, counts add up and intensities take the largest."""
    keys, values = np.empty(room, np.int64), np.empty(room, np.float32)
    ends = np.zeros(len(offsets), np.int64)
    table = _empty_table(room_each)
    found_kinds, found_keys = np.empty(room_each, np.int64), np.empty(room_each, np.int64)
    found_values = np.empty(room_each, np.float32)
    used = 0
    for tree in range(len(offsets) - 1):
        root, found = offsets[tree], 0
        for vertex in range(root + 1, offsets[tree + 1]):
            weight = weights[vertex]
            loss = hashes[root + parents[vertex]] - hashes[vertex]
            for kind in (NB, NI, LB, LC, LI, RLB, RLI, HFI, HLI):
                found_kinds[found] = kind
                found_values[found] = weight if kind in (NI, LI, RLI, HFI, HLI) else 1
                if kind >= HFI:
                    found_keys[found] = heavy[vertex] if kind == HFI else heavy[root] - heavy[vertex]
                elif kind >= RLB:
                    found_keys[found] = hashes[root] - hashes[vertex]
                else:
                    found_keys[found] = loss if kind >= LB else hashes[vertex]
                found += 1
            path, lower, edges = 0, vertex, 0
            while lower != root:
                upper = root + parents[lower]
                path = (path ^ (path >> 29)) * _PATH_STEP + hashes[upper] - hashes[lower]
                lower, edges = upper, edges + 1
                for kind in range(CP2 if edges == 2 else CPC, CPC + 1):
                    found_kinds[found], found_keys[found], found_values[found] = kind, path, 1
                    found += 1
            for other in range(root + 1, offsets[tree + 1]):
                if other != vertex and contains(formulas, other, vertex):
                    found_kinds[found], found_keys[found] = FLI, hashes[other] - hashes[vertex]
                    found_values[found] = np.sqrt(weight * weights[other])
                    found += 1
        for i in range(found):
            kind = found_kinds[i]
            if slots[kind] >= 0:
                key = found_keys[i] << _KIND_BITS | kind
                slot = _place(table, keys, key, ends[tree])
                if table[slot] < ends[tree]:
                    table[slot], keys[used], values[used] = used, key, 0
                    used += 1
                before = values[table[slot]]
                values[table[slot]] = before + 1 if kind in (LC, CP2, CPC) else max(before, found_values[i])
        ends[tree + 1] = used
    return keys[:used], values[:used], ends


@jit
def _invert(keys: Array, values: Array, offsets: Array) -> tuple[Array, Array, Array, Array, Array]:
    """A table of the distinct keys, and for each the span of its landmarks and their values."""
    table = _empty_table(len(keys))
    distinct = np.empty(len(keys), np.int64)
    numbers = np.empty(len(keys), np.int32)
    starts = np.zeros(len(keys) + 2, np.int64)
    count = 0
    for i in range(len(keys)):
        slot = _place(table, distinct, keys[i], 0)
        if table[slot] < 0:
            table[slot], distinct[count] = count, keys[i]
            count += 1
        numbers[i] = table[slot]
        starts[numbers[i] + 2] += 1
    for number in range(count):
        starts[number + 2] += starts[number + 1]
    landmarks, sorted_values = np.empty(len(keys), np.uint32), np.empty(len(keys), np.float32)
    for landmark in range(len(offsets) - 1):
        for i in range(offsets[landmark], offsets[landmark + 1]):
            place = starts[numbers[i] + 1]
            landmarks[place], sorted_values[place] = landmark, values[i]
            starts[numbers[i] + 1] += 1
    return table, distinct[:count], starts[: count + 1], landmarks, sorted_values


@jit
def _add_products(
    keys: Array,
    values: Array,
    offsets: Array,
    table: Array,
    distinct: Array,
    starts: Array,
    landmarks: Array,
    landmark_values: Array,
    slots: Array,
    out: Array,
) -> None:
    """Add ragged query vectors' dot products with the landmarks to `out` (queries, slots, landmarks)."""
    for query in range(len(offsets) - 1):
        for i in range(offsets[query], offsets[query + 1]):
            number = table[_place(table, distinct, keys[i], 0)]
            if number >= 0:
                row, value = out[query, slots[keys[i] & ((1 << _KIND_BITS) - 1)]], values[i]
                rows, others = landmarks[starts[number] : starts[number + 1]], landmark_values[starts[number] :]
                for j in range(len(rows)):
                    row[rows[j]] += value * others[j]
