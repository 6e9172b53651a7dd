"""Evidence from the training library itself: a candidate's own spectra, and the structures of similar spectra."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import Array, Table
from metaid.core.jit import jit, jit_vectorised
from metaid.fingerprints.structures import Structures
from metaid.fingerprints.substructures import SKETCH_WORDS

LIBRARY_EVIDENCE = ("in_library", "has_spectrum", "library_match", "best_analogue", "mean_analogue")
_STEPS = 1024  # of familiarity, which half precision then holds exactly
_SHARPNESS = 12  # how fast a neighbour's say falls with its kernel value


@dataclass(frozen=True)
class TrainingStructures(Table):
    """Sorted by InChIKey."""

    inchikey: Array  # text
    smiles: Array  # text
    sketch: Array  # uint64 (structures, SKETCH_WORDS)

    @classmethod
    def of(cls, structures: Structures) -> Self:
        return cls(structures.inchikey, structures.smiles, structures.fingerprints.sketches())


class Library:
    """`structure` is each landmark's row of `training`, and `ion` its `Profiles.ion`. `usable` masks landmarks."""

    def __init__(self, training: TrainingStructures, structure: Array, ion: Array, usable: Array | None = None) -> None:
        rows = slice(None) if usable is None else usable
        self._structure, self._sketches = structure, training.sketch
        self._skeletons = training.inchikey.astype("S14")
        self._has_polarity = np.zeros((len(training), 2), bool)
        self._has_polarity[structure[rows], (ion[rows] > 0).astype(int)] = True
        self._known = np.ascontiguousarray(training.sketch[self._has_polarity.any(axis=1)].T)

    def holds(self, skeleton: bytes) -> bool:
        return bool(self._has_polarity[self._skeletons == skeleton].any())

    def familiarity(self, sketches: Array) -> Array:
        """Each sketch's greatest Tanimoto similarity to a training structure."""
        return _greatest_similarity(sketches, self._known, np.bitwise_count(self._known).sum(axis=0, dtype=np.float32))

    def weigh(self, skeletons: Array, sketches: Array, polarity: int, neighbours: Array, values: Array) -> Array:
        """float32 (candidates, LIBRARY_EVIDENCE), given one hypothesis's nearest landmarks and their kernel values."""
        row = np.minimum(np.searchsorted(self._skeletons, skeletons), len(self._skeletons) - 1)
        polarities = self._has_polarity[row] & (self._skeletons[row] == skeletons)[:, None]
        values, structures = np.maximum(values.astype(np.float32), 0), self._structure[neighbours]
        own = self._skeletons[structures] == skeletons[:, None]
        likeness = tanimoto(sketches, self._sketches[structures])
        say = np.exp(_SHARPNESS * (values - values.max()))
        in_library = polarities.any(axis=1)
        columns = [
            in_library,
            polarities[:, int(polarity > 0)],
            in_library * np.where(own, values, values.min()).max(axis=1),
            (likeness * values).max(axis=1),
            (likeness * say).sum(axis=1) / say.sum(),
        ]
        return np.column_stack(columns).astype(np.float32)


def tanimoto(sketches: Array, others: Array) -> Array:
    """(sketches, others)."""
    shared = np.bitwise_count(sketches[:, None] & others).sum(axis=2, dtype=np.float32)
    return shared / np.maximum(np.bitwise_count(sketches[:, None] | others).sum(axis=2), 1)


@jit
def _count_ones(word: np.uint64) -> np.uint64:
    """The compiler recognises this as a population count."""
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@jit_vectorised
def _greatest_similarity(sketches: Array, known: Array, known_counts: Array) -> Array:
    """Sketches (n, SKETCH_WORDS) against known ones (SKETCH_WORDS, m)."""
    greatest = np.zeros(len(sketches), np.float32)
    shared = np.empty(len(known_counts), np.uint32)
    for i in range(len(sketches)):
        count = np.float32(0)
        for j in range(len(shared)):
            shared[j] = 0
        for word in range(SKETCH_WORDS):
            own, others = sketches[i, word], known[word]
            count += np.float32(_count_ones(own))
            for j in range(len(shared)):
                shared[j] += np.uint32(_count_ones(own & others[j]))
        best = np.int32(0)
        for j in range(len(shared)):
            both = np.float32(shared[j])
            best = max(best, np.int32(both * np.float32(_STEPS) / (count + known_counts[j] - both)))
        greatest[i] = best / _STEPS
    return greatest
