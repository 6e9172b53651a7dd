"""The substructures and compound classes of a library's structures: what the SVMs learn to predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Self

from metaid.core.columns import BoolArray, Table
from metaid.core.parallel import map_processes, progress
from metaid.fingerprints.structures import Structures, merge_isomers, tabulate
from metaid.fingerprints.vocabulary import Vocabulary, list_substructures
from metaid.properties.classes import DEFINITIONS, classify

_BATCH_STRUCTURES = 250


@dataclass(frozen=True)
class ClassifiedStructures(Table):
    """Structures with fingerprints and classes, one row for each SMILES. Stereoisomers are not yet merged."""

    structure: Structures
    classes: BoolArray  # (structures, DEFINITIONS)


@dataclass(frozen=True)
class LibraryFingerprints:
    """A library's distinct structures, with every bit and class that training may choose from."""

    structures: Structures
    vocabulary: Vocabulary
    class_definitions: dict[str, str]  # by name
    in_class: BoolArray  # (structures, class definitions)

    @classmethod
    def of(cls, classified: ClassifiedStructures) -> Self:
        """Merge the stereoisomers of a whole library, and list its substructures."""
        structures = merge_isomers(classified.structure)
        row_of = {smiles: row for row, smiles in enumerate(classified.structure.smiles)}
        in_class = classified.classes[[row_of[smiles] for smiles in structures.smiles]]
        return cls(
            structures, list_substructures(structures.fingerprints, list(structures.smiles)), DEFINITIONS, in_class
        )


def classify_structures(smiles: Sequence[str], jobs: int | None) -> ClassifiedStructures:
    """Compute the fingerprints and classes of some SMILES. Structures that cannot be searched for are left out."""
    batches = batched(smiles, _BATCH_STRUCTURES, strict=False)
    parts = progress(map_processes(_classify_batch, batches, jobs), "Fingerprints")
    return ClassifiedStructures.concatenate([_classify_batch([]), *parts])


def _classify_batch(smiles: Sequence[str]) -> ClassifiedStructures:
    structures = tabulate(smiles)[0].described()
    return ClassifiedStructures(structures, classify(list(structures.smiles)))
