"""The files that training reads and passes between its shards: a library's fingerprints, its kernels, and pieces."""

import json
from collections.abc import Sequence
from pathlib import Path

import h5py

from metaid.core.columns import FloatArray
from metaid.core.errors import InputError
from metaid.fingerprints.structures import Structures
from metaid.fingerprints.substructures import probe
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.fragmenter.model import FragmentModel
from metaid.kernels.terms import Landmarks, Mixture
from metaid.properties.retention import Times
from metaid.spectra.features import OK
from metaid.store import hdf5
from metaid.store.recipe import read_recipe
from metaid.store.stage import open_stage
from metaid.store.trees import read_references
from metaid.svm.validation import FittedBits
from metaid.training.corpus import MIN_STRUCTURES, Corpus
from metaid.training.library_fingerprints import LibraryFingerprints
from metaid.training.pieces import BITS, FOLD_FRAGMENTS, FRAGMENTS, MIXTURE, PROPERTIES, FittedPieces
from metaid.training.properties import PropertyModels
from metaid.training.svms import LandmarkKernels


def read_library_compounds(library: Path) -> tuple[list[str], Times]:
    """The distinct SMILES of a parsed library, sorted, and the retention times of its usable records."""
    with open_stage(library, "spectra") as file:
        names = "smiles", "status", "inchikey", "chromatography", "rt_s"
        smiles, status, inchikey, chromatography, rt_s = (hdf5.read_column(file["features"], name) for name in names)
    timed = (status == OK) & (rt_s > 0)
    return sorted(set(smiles) - {""}), Times.of(inchikey[timed], chromatography[timed], rt_s[timed])


def write_library_fingerprints(file: h5py.File, library: LibraryFingerprints) -> None:
    """Write all of a fingerprints file but its retention times."""
    file.attrs["classes"] = json.dumps(library.class_definitions)
    file.attrs["probe"] = probe()
    hdf5.write(file, "in_class", library.in_class)
    hdf5.write(file, "structures", library.structures)
    hdf5.write(file, "vocabulary", library.vocabulary)
    hdf5.write(file, "bits", library.vocabulary.bits_of(library.structures.fingerprints))


def read_timed_structures(fingerprints: Path) -> tuple[Structures, Times]:
    """A library's structures and its retention times, from its fingerprints file."""
    with open_stage(fingerprints) as file:
        return hdf5.read(file, "structures", Structures), hdf5.read(file, "times", Times)


def read_corpus(kernels: Path, fingerprints: Path) -> Corpus:
    """The training set. Refuses files of different libraries, and a library that is too small."""
    with open_stage(kernels) as file:
        order = hdf5.read_column(file, "landmark_hypothesis")
        library_digest = file.attrs["library_digest"]
        landmarks = len(file["kernels"])
    with open_stage(fingerprints) as file:
        if read_recipe(fingerprints).sources[0].digest != library_digest or file.attrs["probe"] != probe():
            raise InputError(
                f"{fingerprints} and {kernels} were not made from the same library, or with this RDKit.\n"
                "Run first: metaid fingerprint library.h5 -o fingerprints.h5 --force"
            )
        library = LibraryFingerprints(
            hdf5.read(file, "structures", Structures),
            hdf5.read(file, "vocabulary", Vocabulary),
            json.loads(file.attrs["classes"]),
            file["in_class"][:],
        )
    corpus = Corpus.of(read_references(kernels), order, landmarks, library)
    if not corpus.is_trainable:
        raise InputError(
            f"{kernels} holds {len(corpus.structures)} structures, and training needs {MIN_STRUCTURES} that differ. "
            "Parse a public library together with yours."
        )
    return corpus


def read_landmark_kernels(kernels: Path) -> LandmarkKernels:
    """The landmarks of an all-against-all kernels file. The kernel values stay on disk until they are asked for."""

    def read_strip(rows: slice) -> FloatArray:
        with open_stage(kernels) as file:
            return file["kernels"][rows, :, : rows.stop]

    with open_stage(kernels) as file:
        return LandmarkKernels(hdf5.read(file, "landmarks", Landmarks), file["means"][:], read_strip)


def copy_pieces(pieces: Sequence[Path], shard: h5py.File) -> None:
    """Copy checkpoints into a shard of a model, each as a group of its name."""
    for piece in pieces:
        with open_stage(piece) as file:
            file.copy(piece.stem, shard)


def read_pieces(paths: Sequence[Path]) -> FittedPieces:
    """Gather all the pieces of a model, from checkpoints or from shards. The first file must hold the mixture."""
    bits: dict[str, FittedBits] = {}
    fragments: dict[str, FragmentModel] = {}
    for path in paths:
        with open_stage(path) as file:
            for name in file:
                if name.startswith(BITS):
                    bits[name] = hdf5.read(file, name, FittedBits)
                elif name in (FOLD_FRAGMENTS, FRAGMENTS):
                    fragments[name] = hdf5.read(file, name, FragmentModel)
                elif name == PROPERTIES:
                    properties = hdf5.read(file, name, PropertyModels)
    with open_stage(paths[0]) as file:
        mixture = hdf5.read(file, MIXTURE, Mixture)
    batches = [bits[name] for name in sorted(bits)]
    return FittedPieces(mixture, batches, properties, fragments.get(FOLD_FRAGMENTS), fragments.get(FRAGMENTS))
