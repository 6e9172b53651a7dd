"""The train stage: kernel weights, then an SVM for each bit and the fragment model, then calibration and ranking."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import rdkit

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
from metaid.model.predictor import Svms
from metaid.model.validation import FOLDS, FittedBits, Folds, fit_bits
from metaid.model.weights import solve_weights, uniform_weights
from metaid.parallel import map_beside
from metaid.rank.fingerprint_scores import measure_bits
from metaid.rank.library import TrainingStructures
from metaid.rank.whitening import Whitening
from metaid.stages.index import ensure_database
from metaid.stages.reference_trees import read_references, read_tree_model
from metaid.stages.train_ranking import Trained, fit_rankers
from metaid.store import hdf5
from metaid.store.stage import Recipe, Source, create_stage, is_current, open_stage, read_recipe

log = logging.getLogger(__name__)

MIN_STRUCTURES = 12
# With fewer structures than these, a part would be worse than the bundled model's, which is inherited instead.
MIN_STRUCTURES_FOR_RANKER = 300
MIN_STRUCTURES_FOR_FRAGMENTS = 3000
_BITS_IN_BATCH = 320
_ALIGNMENT_BITS = 1000


def train_model(
    kernels: Path,
    fingerprints: Path,
    output: Path,
    *,
    decoys: Sequence[str | Path] = (),
    weights: str = "blend",
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Learn a self-contained model from a library's all-against-all kernels and its fingerprints."""
    read_recipe(kernels, "reference_kernels"), read_recipe(fingerprints, "fingerprints")
    databases = [ensure_database(name, jobs) for name in decoys or [data.DEFAULT]]
    sources = [Source.of("kernels", kernels), Source.of("fingerprints", fingerprints)]
    recipe = Recipe("model", {"weights": weights}, sources + [Source.of("decoys", path) for path in databases])
    if is_current(output, recipe, force):
        return
    with create_stage(output, recipe) as model:
        corpus = _read_corpus(kernels, fingerprints)
        folds = Folds.of(corpus.structures.skeletons[corpus.structure])
        landmarks, mixture, matrix = _mix_kernels(kernels, corpus, weights, jobs)
        own_fragments = len(corpus.structures) >= MIN_STRUCTURES_FOR_FRAGMENTS
        log.info("Fitting %s SVMs%s.", f"{len(corpus.vocabulary):,}", " and the fragment model" * own_fragments)
        (fold_fragments, fragments), parts = map_beside(
            partial(_fit_fragments, corpus, folds.hidden[0]) if own_fragments else _inherit_fragments,
            partial(_fit_batch, matrix, corpus, folds, 1 if own_fragments else FOLDS),
            blocks(len(corpus.vocabulary), _BITS_IN_BATCH),
            jobs,
        )
        del matrix
        probabilities = np.concatenate([part.probabilities for part in parts])
        trained = Trained(
            read_tree_model(kernels),
            landmarks,
            mixture,
            [Svms.concatenate(fold) for fold in zip(*(part.by_fold for part in parts), strict=True)],
            fold_fragments,
            measure_bits(probabilities, corpus.spectrum_labels(slice(None)), corpus.labels.T),
            Whitening.fit(corpus.labels),
            TrainingStructures.of(corpus.structures),
        )
        svms = Svms.concatenate([part.final for part in parts])
        del parts, probabilities
        own_ranker = len(corpus.structures) >= MIN_STRUCTURES_FOR_RANKER
        rankers, quality = fit_rankers(corpus, folds, trained, databases, jobs) if own_ranker else ({}, [])
        contents = {
            "tree_model": trained.tree_model,
            "landmarks": landmarks,
            "landmark_structure": corpus.structure.astype(np.int32),
            "mixture": mixture,
            "vocabulary": corpus.vocabulary,
            "svms": svms,
            "statistics": trained.statistics,
            "whitening": trained.whitening,
            "training": trained.training,
            "fragments": fragments,
            **{f"rankers/{name}": ranker for name, ranker in rankers.items()},
        }
        for name, part in contents.items():
            hdf5.write(model, name, part, level=6)
        if not own_ranker:
            _inherit_rankers(model)
        summary = _summarise(corpus, trained, own_fragments, own_ranker) + quality
        model.attrs.update(
            probe=probe(), rdkit_version=rdkit.__version__, summary=json.dumps(summary + _credit(corpus))
        )
    for name, value in summary:
        log.info("%s: %s", name.capitalize(), value)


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


def _mix_kernels(kernels: Path, corpus: Corpus, method: str, jobs: int | None) -> tuple[Landmarks, Mixture, Array]:
    with open_stage(kernels) as file:
        landmarks = hdf5.read(file, "landmarks", Landmarks)

        def read(rows: slice) -> Array:
            return file["kernels"][rows, :, : rows.stop]

        mixture = Mixture.of(uniform_weights(len(landmarks.terms)), file["means"][:], landmarks.own_values)
        targets = corpus.spectrum_labels(slice(None, None, 1 + len(corpus.vocabulary) // _ALIGNMENT_BITS)).T
        weights = solve_weights(*alignment_sums(read, mixture, targets, jobs), method)
        mixture = replace(mixture, weights=weights.astype(np.float32))
        return landmarks, mixture, mixed_matrix(read, mixture, jobs)


def _fit_batch(matrix: Array, corpus: Corpus, folds: Folds, kept_folds: int, bits: slice) -> FittedBits:
    return fit_bits(matrix, corpus.spectrum_labels(bits), folds, kept_folds)


def _fit_fragments(corpus: Corpus, hidden: Array) -> tuple[FragmentModel, FragmentModel]:
    """One model that has not seen the hidden spectra, and one that goes on from it to learn them too."""
    graphs, spectra = corpus.structures.graphs.take(corpus.structure), corpus.spectra()
    first = fit_fragment_model(graphs.take(~hidden), spectra.take(~hidden), jobs=1)
    return first, fit_fragment_model(graphs, spectra, start=first, jobs=1)


def _inherit_fragments() -> tuple[FragmentModel, FragmentModel]:
    with open_stage(data.MODEL, "model") as file:
        fragments = hdf5.read(file, "fragments", FragmentModel)
    return fragments, fragments


def _inherit_rankers(model: h5py.File) -> None:
    """A tiny library's SVMs know too little to be trusted as the bundled ones are, so `fused` leaves them out."""
    with open_stage(data.MODEL, "model") as file:
        rankers = model.create_group("rankers")
        for name in file["rankers"]:
            file.copy(f"rankers/{'without-svms' if name == 'fused' else name}", rankers, name)


def _summarise(corpus: Corpus, trained: Trained, own_fragments: bool, own_ranker: bool) -> list[tuple[str, str]]:
    positive, f1 = int((corpus.references.features.polarity > 0).sum()), trained.statistics.f1
    weights = sorted(zip(trained.mixture.weights, trained.landmarks.terms, strict=True), reverse=True)
    inherited = [*trained.tree_model.inherited]
    inherited += [f"the fragment model (needs {MIN_STRUCTURES_FOR_FRAGMENTS:,} structures)"] * (not own_fragments)
    ranking = f"ranking and confidence (need {MIN_STRUCTURES_FOR_RANKER} structures), without the SVMs' say"
    inherited += [ranking] * (not own_ranker)
    return [
        ("trained on", f"{len(corpus):,} spectra ({positive:,} positive) of {len(corpus.structures):,} structures"),
        ("kernel weights", ", ".join(f"{term} {weight:.3f}" for weight, term in weights)),
        ("cross-validated", f"mean F1 {f1.mean():.3f} over {len(f1):,} bits; {(f1 >= 0.5).sum():,} reach 0.5"),
        *([("inherited", "; ".join(inherited))] if inherited else []),
    ]


def _credit(corpus: Corpus) -> list[tuple[str, str]]:
    features, lines = corpus.references.features, []
    for label, column in (("contributors", features.contributor), ("licences", features.licence)):
        counts = Counter(name or "not stated" for cell in column for name in cell.split("; "))
        lines.append((label, ", ".join(f"{name} ({count:,})" for name, count in counts.most_common())))
    return lines
