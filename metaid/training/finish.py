"""The end of training: measure the bits, fit the rankers, inherit what a small library cannot fit, and write it all."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import rdkit
from threadpoolctl import threadpool_limits

from metaid import data
from metaid.fingerprints.substructures import probe
from metaid.fragmenter.model import FragmentModel
from metaid.kernels.terms import Landmarks, Mixture
from metaid.properties.classes import WELL_STOCKED, Classes
from metaid.rank.scores.fingerprints import f1_scores, measure_bits
from metaid.rank.scores.training_library import TrainingStructures
from metaid.rank.scores.whitening import Whitening
from metaid.store import hdf5
from metaid.store.stage import open_stage
from metaid.store.trees import read_tree_model
from metaid.svm.predictor import Svms
from metaid.svm.validation import FittedBits
from metaid.training.corpus import MIN_STRUCTURES_FOR_FRAGMENTS, MIN_STRUCTURES_FOR_RANKER, Corpus
from metaid.training.properties import Properties
from metaid.training.ranking import Trained, fit_rankers

log = logging.getLogger(__name__)

FRAGMENTS = ("fold_fragments", "fragments")


@dataclass(frozen=True)
class Fitted:
    """The long part of training, which shards divide."""

    mixture: Mixture
    bits: list[FittedBits]
    fragments: dict[str, FragmentModel]  # by the names in FRAGMENTS; empty for a small library
    properties: Properties


@threadpool_limits.wrap(limits=1)  # BLAS's sums then keep their order, whatever the number of cores
def finish_model(
    model: h5py.File, kernels: Path, corpus: Corpus, fitted: Fitted, decoys: Sequence[Path], jobs: int | None
) -> None:
    fragments = fitted.fragments or dict.fromkeys(FRAGMENTS, _bundled_fragments())
    with open_stage(kernels) as file:
        landmarks = hdf5.read(file, "landmarks", Landmarks)
    probabilities = np.concatenate([part.probabilities for part in fitted.bits])
    labels, bits = corpus.spectrum_labels(slice(None), corpus.folds.tested), len(corpus.vocabulary)
    classes = replace(corpus.classes, f1=f1_scores(probabilities[bits:], labels[bits:]))
    trained = Trained(
        read_tree_model(kernels),
        landmarks,
        fitted.mixture,
        [Svms.concatenate(fold) for fold in zip(*(part.of_folds() for part in fitted.bits), strict=True)],
        fragments[FRAGMENTS[0]],
        measure_bits(probabilities[:bits], labels[:bits], corpus.sample_labels().T),
        Whitening.fit(corpus.sample_labels()),
        TrainingStructures.of(corpus.structures),
    )
    rankers, quality = fit_rankers(corpus, trained, decoys, jobs) if corpus.fits_ranker else ({}, [])
    contents = {
        "tree_model": trained.tree_model,
        "landmarks": landmarks,
        "landmark_structure": corpus.structure[: corpus.landmarks].astype(np.int32),
        "mixture": fitted.mixture,
        "vocabulary": corpus.vocabulary,
        "classes": classes,
        "retention": fitted.properties.retention,
        "cross_sections": fitted.properties.cross_sections,
        "svms": Svms.concatenate([part.final for part in fitted.bits]),
        "statistics": trained.statistics,
        "whitening": trained.whitening,
        "training": trained.training,
        "fragments": fragments[FRAGMENTS[1]],
        **{f"rankers/{name}": ranker for name, ranker in rankers.items()},
    }
    for name, part in contents.items():
        hdf5.write(model, name, part, level=6)
    if not rankers:
        _inherit_rankers(model)
    summary = _summarise(corpus, trained) + quality + _summarise_classes(classes)
    summary += zip(("retention", "cross sections"), fitted.properties.summary, strict=True)
    model.attrs.update(probe=probe(), rdkit_version=rdkit.__version__, summary=json.dumps(summary + _credit(corpus)))
    for name, value in summary:
        log.info("%s: %s", name.capitalize(), value)


def _bundled_fragments() -> FragmentModel:
    with open_stage(data.MODEL, "model") as file:
        return hdf5.read(file, "fragments", FragmentModel)


def _inherit_rankers(model: h5py.File) -> None:
    """A tiny library's SVMs know too little to be trusted as the bundled ones are, so `fused` leaves them out."""
    with open_stage(data.MODEL, "model") as file:
        rankers = model.create_group("rankers")
        for name in file["rankers"]:
            file.copy(f"rankers/{'without-svms' if name == 'fused' else name}", rankers, name)


def _summarise(corpus: Corpus, trained: Trained) -> list[tuple[str, str]]:
    positive, f1 = int((corpus.references.features.polarity > 0).sum()), trained.statistics.f1
    weights = sorted(zip(trained.mixture.weights, trained.landmarks.terms, strict=True), reverse=True)
    inherited = [f"formula {part.replace('_', ' ')}" for part in trained.tree_model.inherited]
    if not corpus.fits_fragments:
        inherited.append(f"the fragment model (it needs {MIN_STRUCTURES_FOR_FRAGMENTS:,} structures)")
    if not corpus.fits_ranker:
        inherited.append(f"a ranker that leaves out the SVMs (its own needs {MIN_STRUCTURES_FOR_RANKER} structures)")
    return [
        ("trained on", f"{len(corpus):,} spectra ({positive:,} positive) of {len(corpus.structures):,} structures"),
        *([("landmarks", f"{corpus.landmarks:,} of those spectra")] if corpus.landmarks < len(corpus) else []),
        ("kernel weights", ", ".join(f"{term} {weight:.3f}" for weight, term in weights)),
        ("cross-validated", f"mean F1 {f1.mean():.3f} over {len(f1):,} bits; {(f1 >= 0.5).sum():,} reach 0.5"),
        *([("inherited", "from the bundled model: " + ", ".join(inherited))] if inherited else []),
    ]


def _summarise_classes(classes: Classes) -> list[tuple[str, str]]:
    f1 = classes.f1[classes.structures >= WELL_STOCKED]
    if not len(f1):
        return [("classes", str(len(classes)))]
    among = f"the {len(f1)} with {WELL_STOCKED} structures or more"
    return [("classes", f"{len(classes)}; cross-validated mean F1 {f1.mean():.3f} over {among}")]


def _credit(corpus: Corpus) -> list[tuple[str, str]]:
    features, lines = corpus.references.features, []
    for label, column in (("contributors", features.contributor), ("licences", features.licence)):
        counts = Counter(name or "not stated" for cell in column for name in cell.split("; "))
        lines.append((label, ", ".join(f"{name} ({count:,})" for name, count in counts.most_common())))
    return lines
