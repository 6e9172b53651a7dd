"""Training the formula ranker on queries that are simulated from a library.

Each query is searched with tables and known formulas from which its own structure's fold is left out. Otherwise the
right formula's fragments would always be familiar, and the formula ranker would learn to trust that.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from metaid.core.columns import BoolArray, blocks
from metaid.core.parallel import map_threads, progress
from metaid.fragtree.search.candidates import list_candidates
from metaid.fragtree.search.describe import describe
from metaid.fragtree.search.formulas import grow_trees
from metaid.fragtree.search.network import FormulaNetwork, log_softmax
from metaid.fragtree.search.prior import FormulaPrior, known_keys
from metaid.fragtree.search.query import Unfit, prepare_queries
from metaid.fragtree.search.settings import ADDUCT_SHARES, SearchSettings
from metaid.fragtree.training.curriculum import draw_spectra
from metaid.fragtree.training.network import FormulaExample, fit_network
from metaid.fragtree.training.reference import References
from metaid.fragtree.training.simulate import simulate_queries
from metaid.fragtree.trees.keys import pack
from metaid.fragtree.trees.tables import FormulaCounts, ScoringTables

log = logging.getLogger(__name__)

FOLDS = 8  # the first is held out, to calibrate and to measure
_MAX_QUERIES, _QUERIES_PER_SPECTRUM = 16_000, 2
_STATED_SHARE = 0.3  # of the queries, which state their adduct
# Libraries hold well-known compounds, so a share of the known formulas is hidden, and more of the heavy ones. Right
# and wrong ones are hidden alike, or a gap among known formulas would give the answer away.
_HIDDEN_DA, _HIDDEN_SHARE = (200, 1000), (0.12, 0.45)
_BLOCK = 128
_TEMPERATURES = np.geomspace(0.5, 2.0, 29)


def leave_out(references: References, prior: FormulaPrior, rows: BoolArray) -> tuple[ScoringTables, FormulaPrior]:
    """The scoring tables and the prior as they would be if the library lacked the compounds of the masked rows."""
    own = FormulaCounts.of(known_keys(references.formulas(rows)))
    known = prior.known.with_counts(prior.known.counts - own.counts_of(prior.known.keys))
    return references.count_tables(~rows), replace(prior, known=known)


def fit_formula_ranker(references: References, prior: FormulaPrior, jobs: int | None) -> FormulaNetwork:
    """Fit the formula ranker on all folds but the first, and calibrate its temperature on the first."""
    held_out, *folds = _make_examples(references, prior, jobs)
    examples = [example for fold in folds for example in fold if example and len(example.description.whole) > 1]
    # `map_threads` limits BLAS to one thread, so that sums keep their order and the weights are reproducible.
    network = next(map_threads(fit_network, [examples], jobs))
    scored = [(network.log_odds(example.description), example.truth) for example in held_out if example]

    def log_likelihood(temperature: float) -> float:
        return sum(log_softmax(odds / temperature)[truth] for odds, truth in scored)

    temperature = max(_TEMPERATURES, key=log_likelihood)
    right = sum(odds.argmax() == truth for odds, truth in scored) / len(held_out)
    log.info("Formula ranker: formula and adduct first for %.1f%% of %d held-out queries.", 100 * right, len(held_out))
    return network.scaled(1 / float(temperature))


def _make_examples(
    references: References, prior: FormulaPrior, jobs: int | None
) -> Iterator[list[FormulaExample | None]]:
    """Yield each fold's training examples. A query whose candidates miss the right formula gives None."""
    count = min(_MAX_QUERIES, _QUERIES_PER_SPECTRUM * len(references.features))
    spectra, rows, molecules = draw_spectra(references, count, seed=0)
    queries, accuracies = simulate_queries(spectra, 1, _STATED_SHARE, [references.accuracies[row] for row in rows])
    keys = pack(molecules)
    settings = SearchSettings(trust_input=True)
    fold_of = references.structure % FOLDS

    def make_example(
        row: int, tables: ScoringTables, prior: FormulaPrior, thinned: FormulaPrior
    ) -> FormulaExample | None:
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
        return FormulaExample(describe(query, candidates, forest, tables, prior), int(is_truth.argmax()))

    def make_fold(fold: int) -> list[FormulaExample | None]:
        tables, own_prior = leave_out(references, prior, fold_of == fold)
        thinned = _hide_formulas(own_prior, seed=fold)
        members = np.flatnonzero(fold_of[rows] == fold).tolist()

        def make_block(block: slice) -> list[FormulaExample | None]:
            return [make_example(row, tables, own_prior, thinned) for row in members[block]]

        parts = map_threads(make_block, blocks(len(members), _BLOCK), jobs)
        return [example for part in parts for example in part]

    return map(make_fold, progress(range(FOLDS), "Formula ranker", FOLDS))


def _hide_formulas(prior: FormulaPrior, seed: int) -> FormulaPrior:
    """The prior without a random share of its known formulas."""
    known = prior.known
    shown = np.random.default_rng(seed).random(len(known.keys)) >= np.interp(known.masses, _HIDDEN_DA, _HIDDEN_SHARE)
    return replace(prior, known=known.with_counts(known.counts * shown))
