"""Evidence from the training library itself: a candidate's own spectra, and the structures of similar spectra.

A landmark is a training spectrum with which the model compares each query. A sketch is a short fingerprint of a
structure, packed into 64-bit words. A skeleton is the first block of an InChIKey.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import BoolArray, BytesArray, FloatArray, IntArray, Table, TextArray
from metaid.core.jit import jit, jit_vectorised
from metaid.fingerprints.structures import Structures
from metaid.fingerprints.substructures import SKETCH_WORDS

LIBRARY_EVIDENCE = (
    "in_library",  # whether the library has a spectrum of the candidate
    "has_spectrum",  # whether it has one in the query's polarity
    "library_match",  # the kernel value between the query and the candidate's best spectrum
    "best_analogue",  # over the nearest landmarks: the greatest structural similarity times kernel value
    "mean_analogue",  # over the nearest landmarks: the mean structural similarity, weighted towards the very nearest
)
_FAMILIARITY_STEPS = 1024  # familiarity is rounded down to so many steps, which half precision holds exactly
_NEIGHBOUR_SHARPNESS = 12  # how fast a landmark's weight in `mean_analogue` falls with its kernel value


@dataclass(frozen=True)
class TrainingStructures(Table):
    """The structures of the training library, sorted by InChIKey."""

    inchikey: TextArray
    smiles: TextArray
    sketch: IntArray  # uint64 (structures, SKETCH_WORDS)

    @classmethod
    def of(cls, structures: Structures) -> Self:
        """Take these columns from structures that are sorted already and have fingerprints."""
        return cls(structures.inchikey, structures.smiles, structures.fingerprints.sketches())


class Library:
    """The training library, as a source of evidence on candidates.

    `structure`, `ion` and `usable` have one entry for each landmark: its row of `training`, its `Profiles.ion` (whose
    sign is the polarity), and whether it may be used. A structure with no usable landmark counts as unknown.
    """

    def __init__(
        self, training: TrainingStructures, structure: IntArray, ion: IntArray, usable: BoolArray | None = None
    ) -> None:
        self._structure_of_landmark = structure
        self._sketches = training.sketch
        self._skeletons = training.inchikey.astype("S14")
        rows = slice(None) if usable is None else usable
        self._has_polarity = np.zeros((len(training), 2), bool)  # whether it has a negative, and a positive spectrum
        self._has_polarity[structure[rows], (ion[rows] > 0).astype(int)] = True
        self._known_sketches = np.ascontiguousarray(training.sketch[self._has_polarity.any(axis=1)].T)

    def holds(self, skeleton: bytes) -> bool:
        """Whether the library has a usable spectrum of a structure."""
        return bool(self._has_polarity[self._skeletons == skeleton].any())

    def familiarity(self, sketches: IntArray) -> FloatArray:
        """Each sketch's greatest Tanimoto similarity to a training structure."""
        known_counts = np.bitwise_count(self._known_sketches).sum(axis=0, dtype=np.float32)
        return _greatest_similarity(sketches, self._known_sketches, known_counts)

    def weigh(
        self, skeletons: BytesArray, sketches: IntArray, polarity: int, neighbours: IntArray, values: FloatArray
    ) -> FloatArray:
        """The evidence on the candidates of one hypothesis, as float32 (candidates, LIBRARY_EVIDENCE).

        `skeletons` and `sketches` are the candidates'. `neighbours` are the landmarks nearest to the query, and
        `values` their kernel values with it.
        """
        has_polarity = self._look_up_polarities(skeletons)
        in_library = has_polarity.any(axis=1)
        has_spectrum = has_polarity[:, int(polarity > 0)]

        kernel_values = np.maximum(values.astype(np.float32), 0)
        structures = self._structure_of_landmark[neighbours]
        is_own_spectrum = self._skeletons[structures] == skeletons[:, None]  # (candidates, neighbours)
        # A spectrum that is not among the neighbours is taken to be as similar as the farthest of them.
        library_match = in_library * np.where(is_own_spectrum, kernel_values, kernel_values.min()).max(axis=1)

        similarity = tanimoto(sketches, self._sketches[structures])
        best_analogue = (similarity * kernel_values).max(axis=1)
        weights = np.exp(_NEIGHBOUR_SHARPNESS * (kernel_values - kernel_values.max()))
        mean_analogue = (similarity * weights).sum(axis=1) / weights.sum()
        columns = [in_library, has_spectrum, library_match, best_analogue, mean_analogue]
        return np.column_stack(columns).astype(np.float32)

    def _look_up_polarities(self, skeletons: BytesArray) -> BoolArray:
        """(skeletons, 2): whether the library has a negative, and a positive spectrum of each."""
        rows = np.minimum(np.searchsorted(self._skeletons, skeletons), len(self._skeletons) - 1)
        is_found = self._skeletons[rows] == skeletons
        return self._has_polarity[rows] & is_found[:, None]


def tanimoto(sketches: IntArray, others: IntArray) -> FloatArray:
    """The Tanimoto similarity of each sketch to each of `others`, as (sketches, others)."""
    in_both = np.bitwise_count(sketches[:, None] & others).sum(axis=2, dtype=np.float32)
    in_either = np.bitwise_count(sketches[:, None] | others).sum(axis=2)
    return in_both / np.maximum(in_either, 1)


@jit
def _count_ones(word: np.uint64) -> np.uint64:
    """The number of set bits in a word. The compiler recognises this idiom as a population count."""
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@jit_vectorised
def _greatest_similarity(sketches: IntArray, known: IntArray, known_counts: FloatArray) -> FloatArray:
    """The greatest Tanimoto similarity of each of `sketches` (n, SKETCH_WORDS) to any of `known` (SKETCH_WORDS, m).

    `known_counts` (m,) are the numbers of set bits. `known` is transposed so that the inner loops can be vectorised.
    """
    greatest = np.zeros(len(sketches), np.float32)
    shared = np.empty(len(known_counts), np.uint32)
    for i in range(len(sketches)):
        own_count = np.float32(0)
        for j in range(len(shared)):
            shared[j] = 0
        for word in range(SKETCH_WORDS):
            own_word, known_words = sketches[i, word], known[word]
            own_count += np.float32(_count_ones(own_word))
            for j in range(len(shared)):
                shared[j] += np.uint32(_count_ones(own_word & known_words[j]))
        most_steps = np.int32(0)
        for j in range(len(shared)):
            in_both = np.float32(shared[j])
            in_either = own_count + known_counts[j] - in_both
            most_steps = max(most_steps, np.int32(in_both * np.float32(_FAMILIARITY_STEPS) / in_either))
        greatest[i] = most_steps / _FAMILIARITY_STEPS
    return greatest
