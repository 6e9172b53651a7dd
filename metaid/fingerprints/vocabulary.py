"""A model's bits. A bit says that a structure has a substructure at least so many times."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metaid.core.columns import BoolArray, IntArray, Ragged, Table, TextArray, texts
from metaid.core.hashing import ABSENT, KeyIndex, find_slot
from metaid.core.jit import jit
from metaid.fingerprints.substructures import Fingerprints, find_smarts

_LEAST_COUNTS = (1, 2, 3, 4, 6, 8, 12)
_LISTED_SHARE = 0.001  # of a library's structures must have a bit, for it to be listed
_MIN_STRUCTURES = 3  # with a bit, and without it
MAX_BITS = 4150  # more add little accuracy, and the bundled model would outgrow its 33 MB


@dataclass(frozen=True)
class Vocabulary(Table):
    """The definitions of some bits, sorted by substructure key and then by least count."""

    key: IntArray  # uint32
    least_count: IntArray  # uint8
    smarts: TextArray

    def bits_of(self, fingerprints: Fingerprints) -> Ragged:
        """The bits that each structure has, as int32 rows of the vocabulary."""
        keys, counts = fingerprints.key, fingerprints.count
        known, slots = self._hash_table
        return Ragged(*_find_bits(keys.values, counts.values, keys.offsets, known, self.least_count, slots))

    @cached_property
    def _hash_table(self) -> tuple[IntArray, IntArray]:
        """The keys as int64, and the slots of a hash table that gives the first bit of each key."""
        known = self.key.astype(np.int64)
        slots = KeyIndex(known).slots
        filled = slots != ABSENT
        slots[filled] = known.searchsorted(known[slots[filled]])  # `KeyIndex` holds the last
        return known, slots


def list_substructures(fingerprints: Fingerprints, smiles: Sequence[str]) -> Vocabulary:
    """Every bit that a few of these distinct structures have."""
    needed = max(_MIN_STRUCTURES, _LISTED_SHARE * len(smiles))
    found = []
    wanted: defaultdict[int, set[int]] = defaultdict(set)  # by structure: the keys whose SMARTS it supplies
    for least in _LEAST_COUNTS:
        enough = fingerprints.key.where(fingerprints.count.values >= least)
        keys, first, having = np.unique(enough.values, return_index=True, return_counts=True)
        found += [(key, least) for key in keys[having >= needed].tolist()]
        if least == 1:
            for row, key in zip(enough.owners[first[having >= needed]], keys[having >= needed].tolist(), strict=True):
                wanted[row].add(key)
    smarts = {key: text for row, some in wanted.items() for key, text in find_smarts(smiles[row], some).items()}
    keys, least_counts = np.array(sorted(found), np.int64).reshape(-1, 2).T
    return Vocabulary(keys.astype(np.uint32), least_counts.astype(np.uint8), texts(smarts[key] for key in keys))


def choose_bits(vocabulary: Vocabulary, fingerprints: Fingerprints, max_bits: int = MAX_BITS) -> Vocabulary:
    """The bits that split these distinct structures most evenly. Of bits that always go together, one is kept."""
    total = len(fingerprints)
    having = np.bincount(vocabulary.bits_of(fingerprints).values, minlength=len(vocabulary))
    rarer = np.minimum(having, total - having)
    best = np.argsort(-rarer, kind="stable")[: 2 * max_bits]
    best = np.sort(best[rarer[best] >= _MIN_STRUCTURES])
    columns = np.packbits(to_matrix(vocabulary.take(best).bits_of(fingerprints), len(best)), axis=0).T
    simplest_first = sorted(range(len(best)), key=lambda bit: len(vocabulary.smarts[best[bit]]))
    simplest_by_column: dict[bytes, int] = {}
    for bit in simplest_first:
        simplest_by_column.setdefault(columns[bit].tobytes(), best[bit])
    distinct = np.array(sorted(simplest_by_column.values()), int)
    return vocabulary.take(np.sort(distinct[np.argsort(-rarer[distinct], kind="stable")[:max_bits]]))


def to_matrix(bits: Ragged, width: int) -> BoolArray:
    """Turn each structure's list of bits into a row of a matrix (structures, width)."""
    matrix = np.zeros((len(bits), width), bool)
    matrix[bits.owners, bits.values] = True
    return matrix


@jit
def _find_bits(
    keys: IntArray, counts: IntArray, offsets: IntArray, known: IntArray, least: IntArray, slots: IntArray
) -> tuple[IntArray, IntArray]:
    """The values and offsets of each structure's bits, from the ragged `keys` and `counts` of its substructures.

    `known` and `least` are the vocabulary's columns. The hash table `slots` gives each key's first bit.
    """
    room = 0
    for count in counts:
        room += min(count, len(_LEAST_COUNTS))
    bits = np.empty(room, np.int32)
    ends = np.zeros(len(offsets), np.int64)
    used = 0
    for row in range(len(offsets) - 1):
        for i in range(offsets[row], offsets[row + 1]):
            key = int(keys[i])
            bit = slots[find_slot(slots, known, key, 0)]
            while ABSENT < bit < len(known) and known[bit] == key and least[bit] <= counts[i] and used < room:
                bits[used] = bit
                used += 1
                bit += 1
        ends[row + 1] = used
    return bits[:used], ends
