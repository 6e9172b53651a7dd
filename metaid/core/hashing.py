"""The hash table that compiled code uses: 64-bit integer keys, open addressing and linear probing.

The keys live in an array of the caller's. The table is only an array of *slots*, each of which holds the place of one
key in that array, or ABSENT. Values go in further arrays, at the same places. To add a key unless it is present:

    slot = find_slot(slots, keys, key, 0)
    if slots[slot] == ABSENT:
        slots[slot], keys[count] = count, key
        count += 1
"""

import numpy as np

from metaid.core.columns import IntArray
from metaid.core.jit import jit

ABSENT = -1
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - (1 << 64)  # Knuth's Fibonacci hashing, as a signed number


def empty_slots(capacity: int) -> IntArray:
    """An empty table, which `capacity` keys fill to less than a quarter. It never grows, and must not fill up."""
    return np.full(4 << max(capacity, 1).bit_length(), ABSENT, np.int32)


@jit
def find_slot(slots: IntArray, keys: IntArray, key: int, first: int) -> int:
    """The slot that holds a key's place, or else the free slot that the key should take.

    Places below `first` count as free. So one table can serve consecutive runs of `keys` without being cleared.
    """
    mask = len(slots) - 1
    slot = ((key ^ key >> 29) * _GOLDEN_RATIO >> 36) & mask
    while slots[slot] >= first and keys[slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot


class KeyIndex:
    """Finds the places of keys in an array. Of a repeated key, it finds the last."""

    def __init__(self, keys: IntArray) -> None:
        self.keys = keys
        self.slots = empty_slots(len(keys))
        _insert_all(self.slots, keys)

    def find(self, queries: IntArray) -> IntArray:
        """The place of each query, or ABSENT: int32, in the shape of the queries."""
        return _find_all(self.slots, self.keys, queries.ravel()).reshape(queries.shape)


def distinct(keys: IntArray) -> tuple[IntArray, IntArray]:
    """Like `np.unique` without its sorting: a place of each distinct key, and each key's index into those places."""
    places = KeyIndex(keys).find(keys)
    chosen = places == np.arange(len(keys))
    return np.flatnonzero(chosen), (np.cumsum(chosen) - 1)[places]


@jit
def _insert_all(slots: IntArray, keys: IntArray) -> None:
    for place in range(len(keys)):
        slots[find_slot(slots, keys, keys[place], 0)] = place


@jit
def _find_all(slots: IntArray, keys: IntArray, queries: IntArray) -> IntArray:
    places = np.empty(len(queries), np.int32)
    for i in range(len(queries)):
        places[i] = slots[find_slot(slots, keys, queries[i], 0)]
    return places
