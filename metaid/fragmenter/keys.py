"""64-bit keys: for formulas and for descriptors, and hash tables to find them in."""

import numpy as np

from metaid.core.columns import Array
from metaid.core.jit import jit
from metaid.fragmenter.cleavage import NONE

# Monoisotopic masses in nanodaltons, in the order of ELEMENTS. A formula's mass in these units is exact, additive and
# in practice unique, so it serves as its key. Saved models depend on these very numbers.
NANODALTONS = np.array(
    [
        *(12_000_000_000, 1_007_825_032, 14_003_074_004, 15_994_914_620, 30_973_761_998, 31_972_071_174),
        *(18_998_403_163, 34_968_852_682, 78_918_337_601, 126_904_471_903, 27_976_926_535),
        *(22_989_769_282, 38_963_706_486),
    ]
)
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)  # Knuth's multiplicative hash, as a signed number


def mix(kind: int, *parts: Array) -> Array:
    """A hash of a kind of descriptor and its integer parts, element by element."""
    key = np.full(1, kind * 1_000_003, np.int64)
    for part in parts:
        key = (key + part) * _GOLDEN
        key ^= key >> 29
        key *= _GOLDEN
    return key


def empty_slots(capacity: int) -> Array:
    """An open-addressing table with room for so many keys. A slot holds a key's place in an array of keys."""
    return np.full(4 << max(capacity, 1).bit_length(), NONE, np.int32)


@jit
def find_slot(slots: Array, keys: Array, key: int, first: int) -> int:
    """The slot of a key, or the one that it should take. Places below `first` count as empty, which spares clearing."""
    slot = (key * _GOLDEN >> 36) & (len(slots) - 1)
    while slots[slot] >= first and keys[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


class KeyIndex:
    """Finds the places of keys in an array; of a repeated key, the last."""

    def __init__(self, keys: Array) -> None:
        self._keys, self._slots = keys, empty_slots(len(keys))
        _probe(self._slots, keys, keys, True)

    def find(self, queries: Array) -> Array:
        """NONE for a key that is absent."""
        return _probe(self._slots, self._keys, queries.ravel(), False).reshape(queries.shape)


def distinct(keys: Array) -> tuple[Array, Array]:
    """One place for each distinct key, and each key's number among those: `np.unique` without its sorting."""
    places = KeyIndex(keys).find(keys)
    chosen = places == np.arange(len(keys))
    return np.flatnonzero(chosen), (np.cumsum(chosen) - 1)[places]


@jit
def _probe(slots: Array, keys: Array, queries: Array, insert: bool) -> Array:
    places = np.zeros(len(queries), np.int32)
    for i in range(len(queries)):
        slot = find_slot(slots, keys, queries[i], np.int64(0))  # type: ignore[arg-type]  # a literal would compile anew
        if insert:
            slots[slot] = i
        places[i] = slots[slot]
    return places
