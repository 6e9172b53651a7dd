"""Fitting the formula ranker to a library.

Each query is searched with tables and known formulas from which its own structure's fold is left out. Otherwise the
right formula's fragments would always be familiar, and the ranker would learn to trust that.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from metaid.columns import Array, blocks
from metaid.fragtree.candidates import list_candidates
from metaid.fragtree.curriculum import draw_spectra
from metaid.fragtree.describe import describe
from metaid.fragtree.keys import pack
from metaid.fragtree.network import Example, Network, fit_network, log_softmax
from metaid.fragtree.prior import FormulaPrior, known_keys
from metaid.fragtree.query import Unfit, prepare_queries
from metaid.fragtree.reference import References
from metaid.fragtree.search import grow_trees
from metaid.fragtree.settings import SearchSettings
from metaid.fragtree.simulate import simulate_queries
from metaid.fragtree.tables import FormulaCounts, ScoringTables
from metaid.parallel import map_threads, progress

log = logging.getLogger(__name__)

FOLDS = 8  # the first is held out, to calibrate and to measure
_MAX_QUERIES, _QUERIES_PER_SPECTRUM = 16_000, 2
_STATED_SHARE = 0.3
_HIDDEN_SHARE = 0.2  # of queries whose formula is taken to be in no database; libraries hold famous compounds
_BLOCK = 128
_TEMPERATURES = np.geomspace(0.5, 2.0, 29)


def structure_formulas(references: References, rows: Array | slice) -> Array:
    """One formula for each compound among these rows."""
    _, first = np.unique(references.structure[rows], return_index=True)
    return references.hypotheses.formula[rows][first]


def fit_ranker(references: References, prior: FormulaPrior, database: Array, jobs: int | None) -> Network:
    """`database` holds the formulas that are known apart from the library's, one for each structure."""
    held_out, *folds = make_examples(references, prior, database, jobs)
    examples = [example for fold in folds for example in fold if example and len(example.description.whole) > 1]
    network = next(map_threads(fit_network, [examples], jobs))  # for its one BLAS thread: sums keep their order
    found = [example for example in held_out if example]
    odds = [network.head(network.pool(example.description)[0]) for example in found]
    pairs = list(zip(odds, (example.truth for example in found), strict=True))
    temperature = max(_TEMPERATURES, key=lambda t: sum(log_softmax(odds / t)[truth] for odds, truth in pairs))
    right = sum(odds.argmax() == truth for odds, truth in pairs) / len(held_out)
    log.info("Formula ranker: formula and adduct first for %.1f%% of %d held-out queries.", 100 * right, len(held_out))
    return network.scaled(1 / float(temperature))


def make_examples(
    references: References, prior: FormulaPrior, database: Array, jobs: int | None
) -> Iterator[list[Example | None]]:
    """For each fold, its queries' short lists; None where the list misses the truth."""
    count = min(_MAX_QUERIES, _QUERIES_PER_SPECTRUM * len(references.features))
    spectra, rows, molecules = draw_spectra(references, count, seed=0)
    queries, accuracies = simulate_queries(spectra, 1, _STATED_SHARE, [references.accuracies[row] for row in rows])
    keys = pack(molecules)
    hidden = keys * (np.random.default_rng(2).random(len(keys)) < _HIDDEN_SHARE)
    settings = SearchSettings(trust_input=True)
    fold_of = references.structure % FOLDS
    database_keys = known_keys(database)

    def make_example(row: int, tables: ScoringTables, prior: FormulaPrior) -> Example | None:
        try:
            (query,) = prepare_queries(queries, row, settings, accuracies[row])
        except Unfit:
            return None
        candidates = list_candidates(query, tables, prior, settings.limits, hidden[row])
        adduct = [adduct.name for adduct in query.adducts].index(spectra.adduct[row])
        is_truth = (candidates.molecule == keys[row]) & (candidates.adduct == adduct)
        if not is_truth.any():
            return None
        forest = grow_trees(query, candidates, tables)
        return Example(describe(query, candidates, forest, tables, prior), int(is_truth.argmax()))

    def make_fold(fold: int) -> list[Example | None]:
        others = fold_of != fold
        known = FormulaCounts.of(np.concatenate([database_keys, known_keys(structure_formulas(references, others))]))
        learned = references.count_tables(others), replace(prior, known=known)
        members = np.flatnonzero(fold_of[rows] == fold).tolist()
        parts = map_threads(
            lambda block: [make_example(row, *learned) for row in members[block]], blocks(len(members), _BLOCK), jobs
        )
        return [example for part in parts for example in part]

    return map(make_fold, progress(range(FOLDS), "Formula ranker", FOLDS))
