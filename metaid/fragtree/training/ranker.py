"""Fitting the formula ranker to a library.

Each query is searched with tables and known formulas from which its own structure's fold is left out. Otherwise the
right formula's fragments would always be familiar, and the ranker would learn to trust that.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from metaid.core.columns import Array, blocks
from metaid.core.parallel import map_threads, progress
from metaid.fragtree.search.candidates import list_candidates
from metaid.fragtree.search.describe import describe
from metaid.fragtree.search.formulas import grow_trees
from metaid.fragtree.search.network import Example, Network, fit_network, log_softmax
from metaid.fragtree.search.prior import FormulaPrior, known_keys
from metaid.fragtree.search.query import Unfit, prepare_queries
from metaid.fragtree.search.settings import ADDUCT_SHARES, SearchSettings
from metaid.fragtree.training.curriculum import draw_spectra
from metaid.fragtree.training.reference import References
from metaid.fragtree.training.simulate import simulate_queries
from metaid.fragtree.trees.keys import pack
from metaid.fragtree.trees.tables import FormulaCounts, ScoringTables

log = logging.getLogger(__name__)

FOLDS = 8  # the first is held out, to calibrate and to measure
_MAX_QUERIES, _QUERIES_PER_SPECTRUM = 16_000, 2
_STATED_SHARE = 0.3
# Libraries hold famous compounds, so a share of the known formulas is hidden, and more of the heavy ones. Right and
# wrong ones are hidden alike, or a gap among known formulas would give the answer away.
_HIDDEN_DA, _HIDDEN_SHARE = (200, 1000), (0.12, 0.45)
_BLOCK = 128
_TEMPERATURES = np.geomspace(0.5, 2.0, 29)


def leave_out(references: References, prior: FormulaPrior, rows: Array) -> tuple[ScoringTables, FormulaPrior]:
    """The tables and known formulas as they would be if the library lacked the compounds of a mask's rows."""
    own = FormulaCounts.of(known_keys(references.formulas(rows)))
    known = prior.known.with_counts(prior.known.counts - own.counts_of(prior.known.keys))
    return references.count_tables(~rows), replace(prior, known=known)


def fit_ranker(references: References, prior: FormulaPrior, jobs: int | None) -> Network:
    held_out, *folds = make_examples(references, prior, jobs)
    examples = [example for fold in folds for example in fold if example and len(example.description.whole) > 1]
    network = next(map_threads(fit_network, [examples], jobs))  # for its one BLAS thread: sums keep their order
    found = [example for example in held_out if example]
    odds = [network.head(network.pool(example.description)[0]) for example in found]
    pairs = list(zip(odds, (example.truth for example in found), strict=True))
    temperature = max(_TEMPERATURES, key=lambda t: sum(log_softmax(odds / t)[truth] for odds, truth in pairs))
    right = sum(odds.argmax() == truth for odds, truth in pairs) / len(held_out)
    log.info("Formula ranker: formula and adduct first for %.1f%% of %d held-out queries.", 100 * right, len(held_out))
    return network.scaled(1 / float(temperature))


def make_examples(references: References, prior: FormulaPrior, jobs: int | None) -> Iterator[list[Example | None]]:
    """For each fold, its queries' short lists; None where the list misses the truth."""
    count = min(_MAX_QUERIES, _QUERIES_PER_SPECTRUM * len(references.features))
    spectra, rows, molecules = draw_spectra(references, count, seed=0)
    queries, accuracies = simulate_queries(spectra, 1, _STATED_SHARE, [references.accuracies[row] for row in rows])
    keys = pack(molecules)
    settings = SearchSettings(trust_input=True)
    fold_of = references.structure % FOLDS

    def make_example(row: int, tables: ScoringTables, prior: FormulaPrior, thinned: FormulaPrior) -> Example | None:
        try:
            (query,) = prepare_queries(queries, row, settings, accuracies[row], ADDUCT_SHARES)
        except Unfit:
            return None
        candidates = list_candidates(query, tables, thinned, settings.limits)
        adduct = [adduct.name for adduct in query.adducts].index(spectra.adduct[row])
        is_truth = (candidates.molecule == keys[row]) & (candidates.adduct == adduct)
        if not is_truth.any():
            return None
        forest = grow_trees(query, candidates, tables)
        return Example(describe(query, candidates, forest, tables, prior), int(is_truth.argmax()))

    def make_fold(fold: int) -> list[Example | None]:
        tables, own_prior = leave_out(references, prior, fold_of == fold)
        learned = tables, own_prior, _hide_formulas(own_prior, seed=fold)
        members = np.flatnonzero(fold_of[rows] == fold).tolist()
        parts = map_threads(
            lambda block: [make_example(row, *learned) for row in members[block]], blocks(len(members), _BLOCK), jobs
        )
        return [example for part in parts for example in part]

    return map(make_fold, progress(range(FOLDS), "Formula ranker", FOLDS))


def _hide_formulas(prior: FormulaPrior, seed: int) -> FormulaPrior:
    known = prior.known
    shown = np.random.default_rng(seed).random(len(known.keys)) >= np.interp(known.masses, _HIDDEN_DA, _HIDDEN_SHARE)
    return replace(prior, known=known.with_counts(known.counts * shown))
