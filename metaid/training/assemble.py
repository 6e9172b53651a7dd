"""The end of training: join the fitted pieces, measure the bits, and fit or inherit the rankers."""

import logging
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from metaid.fragtree.search.model import TreeModel
from metaid.kernels.terms import Landmarks
from metaid.rank.ranker import Ranker
from metaid.rank.scores.fingerprints import f1_scores, measure_bits
from metaid.rank.scores.training_library import TrainingStructures
from metaid.rank.scores.whitening import Whitening
from metaid.svm.predictor import Svms
from metaid.training.candidate_lists import LookUp, search_held_out_spectra
from metaid.training.corpus import Corpus
from metaid.training.model import InheritableParts, ModelParts, TrainedModel
from metaid.training.pieces import FittedPieces
from metaid.training.ranker import fit_rankers
from metaid.training.summary import summarise_classes, summarise_credits, summarise_ranking, summarise_training

log = logging.getLogger(__name__)


@threadpool_limits.wrap(limits=1)  # BLAS's sums then keep their order, whatever the number of cores
def join_pieces(
    corpus: Corpus, pieces: FittedPieces, tree_model: TreeModel, landmarks: Landmarks, bundled: InheritableParts
) -> ModelParts:
    """Join the batches of SVMs, and measure each bit and class on the out-of-fold predictions."""
    probabilities = np.concatenate([batch.probabilities for batch in pieces.bits])
    labels = corpus.spectrum_labels(slice(None), corpus.folds.tested)
    bits = len(corpus.vocabulary)  # the rows after these are classes
    return ModelParts(
        tree_model=tree_model,
        landmarks=landmarks,
        landmark_structure=corpus.structure[: corpus.landmarks].astype(np.int32),
        mixture=pieces.mixture,
        vocabulary=corpus.vocabulary,
        classes=replace(corpus.classes, f1=f1_scores(probabilities[bits:], labels[bits:])),
        retention=pieces.properties.retention,
        cross_sections=pieces.properties.cross_sections,
        svms=Svms.concatenate([batch.final for batch in pieces.bits]),
        statistics=measure_bits(probabilities[:bits], labels[:bits], corpus.sample_labels().T),
        whitening=Whitening.fit(corpus.sample_labels()),
        training=TrainingStructures.of(corpus.structures),
        fragments=pieces.fragments or bundled.fragments(),
    )


@threadpool_limits.wrap(limits=1)
def finish_model(
    corpus: Corpus, pieces: FittedPieces, parts: ModelParts, decoys: LookUp, bundled: InheritableParts, jobs: int | None
) -> TrainedModel:
    """Add the rankers and the summary to the result of `join_pieces`."""
    summary = summarise_training(corpus, parts)
    if corpus.fits_ranker:
        log.info("Fitting the ranker and its confidence against decoys.")
        examples = search_held_out_spectra(corpus, _parts_by_fold(parts, pieces), decoys, jobs)
        rankers = fit_rankers(examples)
        summary += summarise_ranking(examples.lists)
    else:
        rankers = _inherit_rankers(bundled)
    summary += summarise_classes(parts.classes)
    summary += zip(("retention", "cross sections"), pieces.properties.summary, strict=True)
    for label, text in summary:
        log.info("%s: %s", label.capitalize(), text)
    return TrainedModel(parts, rankers, summary + summarise_credits(corpus))


def _parts_by_fold(parts: ModelParts, pieces: FittedPieces) -> list[ModelParts]:
    """For each fold whose SVMs were kept: the model with SVMs and a fragment model that never saw its spectra."""
    fragments = pieces.fold_fragments or parts.fragments
    folds = zip(*(batch.of_folds() for batch in pieces.bits), strict=True)
    return [replace(parts, svms=Svms.concatenate(batches), fragments=fragments) for batches in folds]


def _inherit_rankers(bundled: InheritableParts) -> dict[str, Ranker]:
    """The bundled rankers. A tiny library's SVMs know too little to be trusted as much, so `fused` leaves them out."""
    rankers = bundled.rankers()
    return rankers | {"fused": rankers["without-svms"]}
