"""The train stage: weigh the kernels; fit the SVMs and the fragment model, which shards divide; then finish."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from metaid import data
from metaid.core.columns import Array, blocks
from metaid.core.errors import InputError
from metaid.core.parallel import map_beside
from metaid.core.shard import WHOLE, Shard, owns
from metaid.fingerprints.structures import Structures
from metaid.fingerprints.substructures import probe
from metaid.fingerprints.vocabulary import Vocabulary, choose_bits, to_matrix
from metaid.fragmenter.fit import fit_fragment_model
from metaid.fragmenter.model import FragmentModel
from metaid.fragtree.training.reference import References
from metaid.kernels.matrix import alignment_sums, mixed_matrix
from metaid.kernels.profiles import Profiles
from metaid.kernels.terms import KernelRows, Landmarks, Mixture
from metaid.properties.classes import choose_classes
from metaid.stages.index import ensure_database
from metaid.store import hdf5
from metaid.store.checkpoints import Checkpoints, checkpoints
from metaid.store.provenance import find_source
from metaid.store.stage import Recipe, Source, create_stage, is_current, open_stage, read_recipe
from metaid.store.trees import read_references
from metaid.svm.nystroem import NystroemSvms
from metaid.svm.solver import fit_svms
from metaid.svm.validation import FOLDS, FittedBits, Solver, fit_bits
from metaid.svm.weights import solve_weights, uniform_weights
from metaid.training.corpus import Corpus
from metaid.training.finish import FRAGMENTS, Fitted, finish_model
from metaid.training.properties import Properties, fit_properties, read_ions

log = logging.getLogger(__name__)

MIN_STRUCTURES = 12
_BITS_IN_BATCH = 320
_ALIGNMENT_BITS = 1000
_PROPERTIES = "properties"


def train_model(
    kernels: Path,
    fingerprints: Path,
    output: Path,
    *,
    decoys: Sequence[str | Path] = (),
    weights: str = "blend",
    ccs: Path | None = None,
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Learn a self-contained model from a library's all-against-all kernels and its fingerprints.

    `ccs` is a table of structures, adducts and cross sections.
    """
    methods = {
        **read_recipe(kernels, "reference_kernels").parameters,
        **read_recipe(fingerprints, "fingerprints").parameters,
    }
    databases = [ensure_database(name, jobs) for name in decoys or [data.DEFAULT]]
    sources = [Source.of("kernels", kernels), Source.of("fingerprints", fingerprints)]
    sources += [Source.of("decoys", path) for path in databases] + ([Source.of("ccs", ccs)] if ccs else [])
    recipe = Recipe("model", {"weights": weights} | methods, sources, shard)
    if is_current(output, recipe, force):
        return
    corpus = _read_corpus(kernels, fingerprints)
    properties = partial(fit_properties, fingerprints, ccs, read_ions(ccs) if ccs else [])
    with checkpoints(output, recipe, force) as saved:
        pieces = _fit_pieces(kernels, corpus, weights, properties, saved, jobs)
        with create_stage(output, recipe) as target:
            if shard == WHOLE:
                finish_model(target, kernels, corpus, _gather(pieces), databases, jobs)
            else:
                _copy_pieces(pieces, target)


def join_model(shards: Sequence[Path], target: h5py.File, jobs: int | None) -> None:
    """The kernels, fingerprints and decoys must still be where the shards found them, or beside the shards."""
    sources = read_recipe(shards[0]).sources
    kernels, fingerprints, *decoys = (find_source(shards[0], source) for source in sources if source.role != "ccs")
    finish_model(target, kernels, _read_corpus(kernels, fingerprints), _gather(shards), decoys, jobs)


def _read_corpus(kernels: Path, fingerprints: Path) -> Corpus:
    with open_stage(kernels) as file:
        order, library_digest = hdf5.read_column(file, "landmark_hypothesis"), file.attrs["library_digest"]
        landmarks = len(file["kernels"])
    with open_stage(fingerprints) as file:
        if read_recipe(fingerprints).sources[0].digest != library_digest or file.attrs["probe"] != probe():
            raise InputError(
                f"{fingerprints} and {kernels} were not made from the same library, or with this RDKit.\n"
                "Run first: metaid fingerprint library.h5 -o fingerprints.h5 --force"
            )
        structures, listed = hdf5.read(file, "structures", Structures), hdf5.read(file, "vocabulary", Vocabulary)
        in_class, definitions = file["in_class"][:], json.loads(file.attrs["classes"])
    stored = read_references(kernels)
    hypotheses = replace(stored.hypotheses.take(order), feature=np.arange(len(order)))
    references = References(stored.features.take(order), [stored.accuracies[row] for row in order], hypotheses)
    used, structure = np.unique(references.features.inchikey.astype("S14"), return_inverse=True)
    by_key = np.argsort(structures.skeletons)
    rows = by_key[np.searchsorted(structures.skeletons[by_key], used)]
    structures, (classes, in_class) = structures.take(rows), choose_classes(definitions, in_class[rows])
    vocabulary = choose_bits(listed, structures.fingerprints)
    if len(structures) < MIN_STRUCTURES or not len(vocabulary):
        raise InputError(
            f"{kernels} holds {len(structures)} structures, and training needs {MIN_STRUCTURES} that differ. "
            "Parse a public library together with yours."
        )
    labels = to_matrix(vocabulary.bits_of(structures.fingerprints), len(vocabulary))
    return Corpus(references, structures, structure, vocabulary, classes, np.hstack([labels, in_class]), landmarks)


def _fit_pieces(
    kernels: Path,
    corpus: Corpus,
    method: str,
    properties: Callable[[], Properties],
    saved: Checkpoints,
    jobs: int | None,
) -> list[Path]:
    """This shard's part. The fragment model takes as long as all the SVMs, so the first shard does that alone.

    The last fits retention and cross sections too.
    """
    number, count = saved.recipe.shard
    with_fragments = corpus.fits_fragments and number == 1
    among = (number - 1, count - 1) if corpus.fits_fragments and count > 1 else (number, count)
    batches = {
        f"bits{bits.start:06}": bits
        for place, bits in enumerate(blocks(corpus.labels.shape[1], _BITS_IN_BATCH))
        if owns(among, place)
    }
    mixture = saved.record("mixture", Mixture, partial(_weigh_kernels, kernels, corpus, method, jobs))
    left = [name for name in batches if not saved.has(name)]
    solve = _make_solver(kernels, corpus, mixture, jobs) if left else None

    def fit(name: str) -> None:
        if name == _PROPERTIES:
            saved.keep(name, properties)
        elif solve:
            labels, kept_folds = corpus.spectrum_labels(batches[name]), 1 if corpus.fits_fragments else FOLDS
            saved.keep(name, lambda: fit_bits(solve, labels, corpus.folds, kept_folds))

    bits = sum(batches[name].stop - batches[name].start for name in left)
    log.info("Fitting %s SVMs%s.", f"{bits:,}", " and the fragment model" * with_fragments)
    others = [_PROPERTIES] * (number == count)
    map_beside(partial(_fit_fragments, corpus, saved) if with_fragments else lambda: None, fit, others + left, jobs)
    return [saved.path(name) for name in ("mixture", *batches, *others, *FRAGMENTS * with_fragments)]


def _make_solver(kernels: Path, corpus: Corpus, mixture: Mixture, jobs: int | None) -> Solver:
    """Rows beyond the landmarks' are computed here: that is quicker than reading ten terms of each from disk."""
    with open_stage(kernels) as file:
        square = mixed_matrix(partial(_read_strip, file), mixture, jobs)
        if corpus.landmarks == len(corpus):
            return partial(fit_svms, square)
        against = KernelRows(hdf5.read(file, "landmarks", Landmarks))

    def kernel_rows(rows: slice) -> Array:
        return against.mixed(Profiles.of(corpus.references.features, corpus.references.hypotheses.take(rows)), mixture)

    log.info("Mapping %s spectra onto %s landmarks.", f"{len(corpus):,}", f"{corpus.landmarks:,}")
    return NystroemSvms(square, kernel_rows, len(corpus), corpus.folds.hidden[0, : corpus.landmarks], jobs)


def _read_strip(file: h5py.File, rows: slice) -> Array:
    return file["kernels"][rows, :, : rows.stop]


def _weigh_kernels(kernels: Path, corpus: Corpus, method: str, jobs: int | None) -> Mixture:
    with open_stage(kernels) as file:
        landmarks = hdf5.read(file, "landmarks", Landmarks)
        mixture = Mixture.of(uniform_weights(len(landmarks.terms)), file["means"][:], landmarks.own_values)
        some_bits = slice(0, len(corpus.vocabulary), 1 + len(corpus.vocabulary) // _ALIGNMENT_BITS)
        targets = corpus.spectrum_labels(some_bits, slice(corpus.landmarks)).T
        weights = solve_weights(*alignment_sums(partial(_read_strip, file), mixture, targets, jobs), method)
    return replace(mixture, weights=weights.astype(np.float32))


def _fit_fragments(corpus: Corpus, saved: Checkpoints) -> None:
    """One model that has not seen the first fold, and one that goes on from it to learn that too."""
    graphs, spectra, shown = corpus.structures.graphs.take(corpus.structure), corpus.spectra(), ~corpus.folds.hidden[0]
    fit = partial(fit_fragment_model, jobs=1)
    first = saved.record(FRAGMENTS[0], FragmentModel, lambda: fit(graphs.take(shown), spectra.take(shown)))
    saved.keep(FRAGMENTS[1], lambda: fit(graphs, spectra, start=first))


def _copy_pieces(pieces: Sequence[Path], target: h5py.File) -> None:
    for piece in pieces:
        with open_stage(piece) as file:
            file.copy(piece.stem, target)


def _gather(paths: Sequence[Path]) -> Fitted:
    """From pieces or shards, whose groups are named alike."""
    bits: dict[str, FittedBits] = {}
    fragments: dict[str, FragmentModel] = {}
    for path in paths:
        with open_stage(path) as file:
            bits |= {name: hdf5.read(file, name, FittedBits) for name in file if name.startswith("bits")}
            fragments |= {name: hdf5.read(file, name, FragmentModel) for name in FRAGMENTS if name in file}
            if _PROPERTIES in file:
                properties = hdf5.read(file, _PROPERTIES, Properties)
    with open_stage(paths[0]) as file:
        return Fitted(hdf5.read(file, "mixture", Mixture), [bits[name] for name in sorted(bits)], fragments, properties)
