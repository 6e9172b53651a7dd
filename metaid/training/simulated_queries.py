"""Simulated queries: a fold's hidden spectra, made noisy, and analysed by a model that never saw them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from metaid.core.columns import BoolArray, IntArray, blocks
from metaid.core.parallel import map_threads
from metaid.fingerprints.structures import Structures
from metaid.fragtree.search.formulas import find_hypotheses
from metaid.fragtree.search.settings import SearchSettings
from metaid.fragtree.training.curriculum import draw_spectra
from metaid.fragtree.training.ranker import leave_out
from metaid.fragtree.training.reference import References
from metaid.fragtree.training.simulate import simulate_queries
from metaid.kernels.profiles import Profiles
from metaid.kernels.terms import KernelRows
from metaid.rank.scores.spectrum import Queries
from metaid.spectra.features import Features
from metaid.svm.predictor import Predictor
from metaid.training.corpus import Corpus
from metaid.training.junk import make_junk
from metaid.training.model import ModelParts

_STATED_SHARE = 0.6  # of the queries, which state their adduct
_BLOCK_QUERIES = 48
_SPARSE_SHARE, _MOST_SPARSE_PEAKS = 0.15, 6  # weak features of a real run give only their few strongest peaks


@dataclass(frozen=True)
class SimulatedQueries:
    """A block of queries with their formula hypotheses and predicted bits, and their true structures."""

    queries: Queries
    truths: Structures  # one for each query; for junk, that of the spectrum that it was made from
    is_junk: bool


def simulate_fold(
    corpus: Corpus, parts: ModelParts, kernels: KernelRows, hidden: BoolArray, count: int, jobs: int | None
) -> list[SimulatedQueries]:
    """About `count` noisy queries from the `hidden` spectra of the corpus, in blocks of similar mass; then junk.

    The SVMs in `parts` must have been fitted without those spectra. The tree model is made to forget them here.
    `kernels` compares queries with the landmarks in `parts`.
    """
    references, rows = corpus.references, np.flatnonzero(hidden)
    accuracies = [references.accuracies[row] for row in rows.tolist()]
    fold = References(references.features.take(rows), accuracies, references.hypotheses.take(rows))
    spectra, drawn, _ = draw_spectra(fold, count, seed=0)
    queries, accuracies = simulate_queries(spectra, 1, _STATED_SHARE, [accuracies[row] for row in drawn])
    queries = _make_some_sparse(queries)
    junk = make_junk(queries, seed=2)
    truths = corpus.structures.take(corpus.structure[rows[drawn]])
    tables, prior = leave_out(references, parts.tree_model.prior, hidden)
    tree_model = replace(parts.tree_model, tables=tables, prior=prior)
    predictor = Predictor(parts.svms, usable=~hidden[: corpus.landmarks])

    def analyse(is_junk: bool, block: IntArray) -> SimulatedQueries:
        own = [accuracies[row] for row in block]
        searched = (junk if is_junk else queries).take(block)
        features, hypotheses = find_hypotheses(searched, tree_model, SearchSettings(trust_input=True), own)
        tolerance_ppm = np.array([accuracy.tolerance_ppm for accuracy in own], np.float32)
        predictions = predictor.predict(kernels.mixed(Profiles.of(features, hypotheses), parts.mixture))
        return SimulatedQueries(Queries(features, tolerance_ppm, hypotheses, predictions), truths.take(block), is_junk)

    by_mass = np.argsort(truths.mass, kind="stable")
    groups = [by_mass[block] for block in blocks(len(by_mass), _BLOCK_QUERIES)]
    return [
        simulated for is_junk in (False, True) for simulated in map_threads(partial(analyse, is_junk), groups, jobs)
    ]


def _make_some_sparse(queries: Features) -> Features:
    """Cut a share of the queries to their strongest few peaks."""
    rng = np.random.default_rng(3)
    kept = np.ones(len(queries.mz.values), bool)
    most = np.where(rng.random(len(queries)) < _SPARSE_SHARE, rng.integers(2, _MOST_SPARSE_PEAKS + 1, len(queries)), 0)
    for count in range(2, _MOST_SPARSE_PEAKS + 1):
        kept &= (most[queries.mz.owners] != count) | queries.intensity.is_among_largest(count)
    return replace(queries, mz=queries.mz.where(kept), intensity=queries.intensity.where(kept))
