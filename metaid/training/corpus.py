"""The training set: a library's reference spectra, landmarks first, with their structures and labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from metaid.core.columns import BoolArray, IntArray, Rows
from metaid.fingerprints.structures import Structures
from metaid.fingerprints.vocabulary import Vocabulary, choose_bits, to_matrix
from metaid.fragmenter.peaks import Spectra
from metaid.fragtree.training.reference import References
from metaid.properties.classes import Classes, choose_classes
from metaid.svm.validation import FOLDS, Folds
from metaid.training.library_fingerprints import LibraryFingerprints

MIN_STRUCTURES = 12  # for any model
# With fewer structures than these, a part would be worse than the bundled model's, which is inherited instead.
MIN_STRUCTURES_FOR_RANKER = 300
MIN_STRUCTURES_FOR_FRAGMENTS = 3000
_SAMPLED_STRUCTURES = 40_000
_ALL = slice(None)


@dataclass(frozen=True)
class Corpus:
    """The spectra that a model is trained on, and the bits and classes that it must predict for each."""

    references: References
    structures: Structures  # distinct, described, and sorted by InChIKey
    structure: IntArray  # for each spectrum, its row of `structures`
    vocabulary: Vocabulary
    classes: Classes  # their F1 scores are still 0
    labels: BoolArray  # (structures, bits and then classes)
    landmarks: int  # this many of the first spectra are landmarks

    @classmethod
    def of(cls, references: References, order: IntArray, landmarks: int, library: LibraryFingerprints) -> Self:
        """Put the references in the kernels' `order`, and choose the bits and classes to learn from them."""
        hypotheses = replace(references.hypotheses.take(order), feature=np.arange(len(order)))
        accuracies = [references.accuracies[row] for row in order]
        references = References(references.features.take(order), accuracies, hypotheses)
        skeletons, structure = np.unique(references.features.inchikey.astype("S14"), return_inverse=True)
        by_skeleton = np.argsort(library.structures.skeletons)
        rows = by_skeleton[np.searchsorted(library.structures.skeletons[by_skeleton], skeletons)]
        structures = library.structures.take(rows)
        classes, in_class = choose_classes(library.class_definitions, library.in_class[rows])
        vocabulary = choose_bits(library.vocabulary, structures.fingerprints)
        has_bit = to_matrix(vocabulary.bits_of(structures.fingerprints), len(vocabulary))
        return cls(references, structures, structure, vocabulary, classes, np.hstack([has_bit, in_class]), landmarks)

    def __len__(self) -> int:
        return len(self.structure)

    @property
    def is_trainable(self) -> bool:
        """Whether there are enough structures, and they differ enough, to train at all."""
        return len(self.structures) >= MIN_STRUCTURES and len(self.vocabulary) > 0

    @property
    def fits_ranker(self) -> bool:
        """Whether the library is large enough for rankers of its own."""
        return len(self.structures) >= MIN_STRUCTURES_FOR_RANKER

    @property
    def fits_fragments(self) -> bool:
        """Whether the library is large enough for a fragment model of its own."""
        return len(self.structures) >= MIN_STRUCTURES_FOR_FRAGMENTS

    @cached_property
    def folds(self) -> Folds:
        """The cross-validation folds. One is enough for a library too large for every spectrum to be a landmark."""
        return Folds.of(self.structures.skeletons[self.structure], FOLDS if self.landmarks == len(self) else 1)

    def sample_labels(self) -> BoolArray:
        """The bits of the structures, (structures, bits). A huge library is sampled: enough to relate bits to bits."""
        return self.labels[:: 1 + len(self.labels) // _SAMPLED_STRUCTURES, : len(self.vocabulary)]

    def spectrum_labels(self, bits: slice, spectra: Rows = _ALL) -> BoolArray:
        """Some columns of the labels for some spectra, as (bits, spectra)."""
        return np.ascontiguousarray(self.labels[:, bits].T).take(self.structure[spectra], axis=1)

    def spectra(self) -> Spectra:
        """The reference spectra as the fragment model reads them."""
        features = self.references.features
        tolerance_ppm = np.array([accuracy.tolerance_ppm for accuracy in self.references.accuracies], np.float32)
        return Spectra(features.precursor_mz, features.adduct, tolerance_ppm, features.mz, features.intensity)
