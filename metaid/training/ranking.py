"""Hold trials on spectra that a fold hid, and fit the rankers to them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from metaid.core.parallel import map_processes, progress
from metaid.evaluation.metrics import top_hits
from metaid.fragmenter.model import FragmentModel
from metaid.fragmenter.score import FragmentScorer
from metaid.fragtree.search.model import TreeModel
from metaid.kernels.profiles import Profiles
from metaid.kernels.terms import KernelRows, Landmarks, Mixture
from metaid.rank.ranker import Ranker
from metaid.rank.scores.fingerprints import BitStatistics
from metaid.rank.scores.fusion import TERMS
from metaid.rank.scores.spectrum import SpectrumScorer
from metaid.rank.scores.training_library import Library, TrainingStructures
from metaid.rank.scores.whitening import WhitenedCosine, Whitening
from metaid.rank.settings import SCORES
from metaid.store.database import look_up
from metaid.svm.predictor import Predictions, Predictor, Svms
from metaid.training.corpus import Corpus
from metaid.training.ranker import fit_ranker, fit_scorer
from metaid.training.simulated_queries import Trial, hold_trials, stage_queries

log = logging.getLogger(__name__)

_MOST_QUERIES = 3600


@dataclass(frozen=True)
class Trained:
    """What has been fitted so far."""

    tree_model: TreeModel
    landmarks: Landmarks
    mixture: Mixture
    svms: list[Svms]  # of the folds to rehearse on
    fragments: FragmentModel  # not fitted to those folds
    statistics: BitStatistics
    whitening: Whitening
    training: TrainingStructures


def fit_rankers(
    corpus: Corpus, trained: Trained, decoys: Sequence[Path], jobs: int | None
) -> tuple[dict[str, Ranker], list[tuple[str, str]]]:
    """A ranker for each score, and lines on their quality."""
    log.info("Fitting the ranker and its confidence against decoys.")
    trials = hold_all_trials(corpus, trained, decoys, jobs)
    return {name: fit_ranker(trials, name) for name in TERMS}, _measure(trials)


def hold_all_trials(corpus: Corpus, trained: Trained, decoys: Sequence[Path], jobs: int | None) -> list[Trial]:
    kernels, truths = KernelRows(trained.landmarks), corpus.structures.take(corpus.structure)
    cosine, fragments = WhitenedCosine(trained.whitening), FragmentScorer(trained.fragments)
    trials = []
    for svms, hidden in zip(trained.svms, corpus.folds.hidden, strict=False):
        usable = ~hidden[: corpus.landmarks]
        predict = partial(_predict, kernels, trained.mixture, Predictor(svms, usable))
        count = min(_MOST_QUERIES // len(trained.svms), 2 * hidden.sum())
        rehearsals = list(stage_queries(corpus.references, truths, hidden, count, trained.tree_model, predict, jobs))
        library = Library(trained.training, corpus.structure[: len(usable)], trained.landmarks.profiles.ion, usable)
        witnesses = SpectrumScorer(corpus.vocabulary, trained.statistics, cosine, library, fragments)
        hold = partial(hold_trials, witnesses=witnesses, look_up=partial(look_up, decoys))
        for some in progress(map_processes(hold, rehearsals, jobs), "Decoys", len(rehearsals)):
            trials += some
    return trials


def _predict(kernels: KernelRows, mixture: Mixture, predictor: Predictor, profiles: Profiles) -> Predictions:
    return predictor.predict(kernels.mixed(profiles, mixture))


def _measure(trials: list[Trial]) -> list[tuple[str, str]]:
    """Each half of the structures is ranked by weights that were fitted to the other."""
    halves = [[trial for trial in trials if trial.half == half] for half in (0, 1)]
    hits: dict[bool, dict[str, list[float]]] = {seen: {name: [] for name in SCORES} for seen in (False, True)}
    for name in SCORES:
        for fitted, judged in (halves, halves[::-1]):
            scored = fit_scorer(fitted, name).score_run([trial.evidence for trial in judged])
            for trial, (scores, _) in zip(judged, scored, strict=True):
                hits[trial.seen][name].append(top_hits(scores, trial.is_truth)[0])
    return [
        (
            f"top 1, {'known' if seen else 'new'} compounds",
            ", ".join(f"{name} {np.mean(tops):.1%}" for name, tops in by_score.items())
            + f" ({len(by_score['fused']):,} noisy held-out queries, against database and generated isomers)",
        )
        for seen, by_score in hits.items()
        if by_score["fused"]
    ]
