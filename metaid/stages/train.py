"""The train stage: weigh the kernels; fit the SVMs and the fragment model, which shards divide; then finish."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from metaid import data
from metaid.columns import Array, blocks
from metaid.errors import InputError
from metaid.fingerprints.structures import Structures
from metaid.fingerprints.substructures import probe
from metaid.fingerprints.vocabulary import Vocabulary, choose_bits, to_matrix
from metaid.fragments.fit import fit_fragment_model
from metaid.fragments.model import FragmentModel
from metaid.fragtree.reference import References
from metaid.kernels.matrix import alignment_sums, mixed_matrix
from metaid.kernels.terms import Landmarks, Mixture
from metaid.model.corpus import Corpus
from metaid.model.validation import FOLDS, FittedBits, fit_bits
from metaid.model.weights import solve_weights, uniform_weights
from metaid.parallel import map_beside
from metaid.shard import WHOLE, Shard, owns
from metaid.stages.index import ensure_database
from metaid.stages.reference_trees import read_references
from metaid.stages.train_finish import FRAGMENTS, Fitted, finish_model
from metaid.store import hdf5
from metaid.store.checkpoints import Checkpoints, checkpoints
from metaid.store.provenance import find_source
from metaid.store.stage import Recipe, Source, create_stage, is_current, open_stage, read_recipe

log = logging.getLogger(__name__)

MIN_STRUCTURES = 12
_BITS_IN_BATCH = 320
_ALIGNMENT_BITS = 1000


def train_model(
    kernels: Path,
    fingerprints: Path,
    output: Path,
    *,
    decoys: Sequence[str | Path] = (),
    weights: str = "blend",
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Learn a self-contained model from a library's all-against-all kernels and its fingerprints."""
    methods = {
        **read_recipe(kernels, "reference_kernels").parameters,
        **read_recipe(fingerprints, "fingerprints").parameters,
    }
    databases = [ensure_database(name, jobs) for name in decoys or [data.DEFAULT]]
    sources = [Source.of("kernels", kernels), Source.of("fingerprints", fingerprints)]
    recipe = Recipe(
        "model", {"weights": weights} | methods, sources + [Source.of("decoys", path) for path in databases], shard
    )
    if is_current(output, recipe, force):
        return
    corpus = _read_corpus(kernels, fingerprints)
    with checkpoints(output, recipe, force) as saved:
        pieces = _fit_pieces(kernels, corpus, weights, saved, jobs)
        with create_stage(output, recipe) as target:
            if shard == WHOLE:
                finish_model(target, kernels, corpus, _gather(pieces), databases, jobs)
            else:
                _copy_pieces(pieces, target)


def join_model(shards: Sequence[Path], target: h5py.File, jobs: int | None) -> None:
    """The kernels, fingerprints and decoys must still be where the shards found them, or beside the shards."""
    kernels, fingerprints, *decoys = (find_source(shards[0], source) for source in read_recipe(shards[0]).sources)
    finish_model(target, kernels, _read_corpus(kernels, fingerprints), _gather(shards), decoys, jobs)


def _read_corpus(kernels: Path, fingerprints: Path) -> Corpus:
    with open_stage(kernels) as file:
        order, library_digest = hdf5.read_column(file, "landmark_hypothesis"), file.attrs["library_digest"]
    with open_stage(fingerprints) as file:
        if read_recipe(fingerprints).sources[0].digest != library_digest or file.attrs["probe"] != probe():
            raise InputError(
                f"{fingerprints} and {kernels} were not made from the same library, or with this RDKit.\n"
                "Run first: metaid fingerprint library.h5 -o fingerprints.h5 --force"
            )
        structures, listed = hdf5.read(file, "structures", Structures), hdf5.read(file, "vocabulary", Vocabulary)
    stored = read_references(kernels)
    hypotheses = replace(stored.hypotheses.take(order), feature=np.arange(len(order)))
    references = References(stored.features.take(order), [stored.accuracies[row] for row in order], hypotheses)
    used, structure = np.unique(references.features.inchikey.astype("S14"), return_inverse=True)
    by_key = np.argsort(structures.skeletons)
    structures = structures.take(by_key[np.searchsorted(structures.skeletons[by_key], used)])
    vocabulary = choose_bits(listed, structures.fingerprints)
    if len(structures) < MIN_STRUCTURES or not len(vocabulary):
        raise InputError(
            f"{kernels} holds {len(structures)} structures, and training needs {MIN_STRUCTURES} that differ. "
            "Parse a public library together with yours."
        )
    labels = to_matrix(vocabulary.bits_of(structures.fingerprints), len(vocabulary))
    return Corpus(references, structures, structure, vocabulary, labels)


def _fit_pieces(kernels: Path, corpus: Corpus, method: str, saved: Checkpoints, jobs: int | None) -> list[Path]:
    """This shard's part. The fragment model takes as long as all the SVMs, so the first shard does that alone."""
    number, count = saved.recipe.shard
    with_fragments = corpus.fits_fragments and number == 1
    among = (number - 1, count - 1) if corpus.fits_fragments and count > 1 else (number, count)
    batches = {
        f"bits{bits.start:06}": bits
        for place, bits in enumerate(blocks(len(corpus.vocabulary), _BITS_IN_BATCH))
        if owns(among, place)
    }
    mixture = saved.record("mixture", Mixture, partial(_weigh_kernels, kernels, corpus, method, jobs))
    left = [name for name in batches if not saved.has(name)]
    with open_stage(kernels) as file:
        matrix = mixed_matrix(partial(_read_strip, file), mixture, jobs) if left else np.empty(0)

    def fit(name: str) -> None:
        labels = corpus.spectrum_labels(batches[name])
        saved.keep(name, lambda: fit_bits(matrix, labels, corpus.folds, 1 if corpus.fits_fragments else FOLDS))

    bits = sum(batches[name].stop - batches[name].start for name in left)
    log.info("Fitting %s SVMs%s.", f"{bits:,}", " and the fragment model" * with_fragments)
    map_beside(partial(_fit_fragments, corpus, saved) if with_fragments else lambda: None, fit, left, jobs)
    return [saved.path(name) for name in ("mixture", *batches, *FRAGMENTS * with_fragments)]


def _read_strip(file: h5py.File, rows: slice) -> Array:
    return file["kernels"][rows, :, : rows.stop]


def _weigh_kernels(kernels: Path, corpus: Corpus, method: str, jobs: int | None) -> Mixture:
    with open_stage(kernels) as file:
        landmarks = hdf5.read(file, "landmarks", Landmarks)
        mixture = Mixture.of(uniform_weights(len(landmarks.terms)), file["means"][:], landmarks.own_values)
        targets = corpus.spectrum_labels(slice(None, None, 1 + len(corpus.vocabulary) // _ALIGNMENT_BITS)).T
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
    with open_stage(paths[0]) as file:
        return Fitted(hdf5.read(file, "mixture", Mixture), [bits[name] for name in sorted(bits)], fragments)
