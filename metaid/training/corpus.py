"""A library as training sees it: reference spectra in the order of the landmarks, with their structures and bits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metaid.core.columns import Array, Rows
from metaid.fingerprints.structures import Structures
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.fragmenter.peaks import Spectra
from metaid.fragtree.training.reference import References
from metaid.properties.classes import Classes
from metaid.svm.validation import FOLDS, Folds

# With fewer structures than these, a part would be worse than the bundled model's, which is inherited instead.
MIN_STRUCTURES_FOR_RANKER = 300
MIN_STRUCTURES_FOR_FRAGMENTS = 3000
_SAMPLED_STRUCTURES = 40_000
_ALL = slice(None)


@dataclass(frozen=True)
class Corpus:
    references: References
    structures: Structures  # distinct, described, and sorted by InChIKey
    structure: Array  # each spectrum's row of them
    vocabulary: Vocabulary
    classes: Classes  # not yet measured
    labels: Array  # bool (structures, bits and then classes)
    landmarks: int  # so many of the first spectra are landmarks

    def __len__(self) -> int:
        return len(self.structure)

    @property
    def fits_ranker(self) -> bool:
        return len(self.structures) >= MIN_STRUCTURES_FOR_RANKER

    @property
    def fits_fragments(self) -> bool:
        return len(self.structures) >= MIN_STRUCTURES_FOR_FRAGMENTS

    @cached_property
    def folds(self) -> Folds:
        """One fold is enough to calibrate a library that is too large for every spectrum to be a landmark."""
        return Folds.of(self.structures.skeletons[self.structure], FOLDS if self.landmarks == len(self) else 1)

    def sample_labels(self) -> Array:
        """bool (structures, bits): of all the structures, or in a huge library of enough to relate bits to bits."""
        return self.labels[:: 1 + len(self.labels) // _SAMPLED_STRUCTURES, : len(self.vocabulary)]

    def spectrum_labels(self, bits: slice, spectra: Rows = _ALL) -> Array:
        """bool (bits, spectra)."""
        return np.ascontiguousarray(self.labels[:, bits].T).take(self.structure[spectra], axis=1)

    def spectra(self) -> Spectra:
        features = self.references.features
        tolerance_ppm = np.array([accuracy.tolerance_ppm for accuracy in self.references.accuracies], np.float32)
        return Spectra(features.precursor_mz, features.adduct, tolerance_ppm, features.mz, features.intensity)
