"""Lists to learn ranking from: a fold's hidden spectra, searched as real queries by parts that never saw them."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from metaid.core.columns import Array, blocks
from metaid.core.parallel import map_threads
from metaid.fingerprints.structures import Structures, merge_isomers, parent_mass, tabulate
from metaid.fragtree.search.formulas import find_hypotheses
from metaid.fragtree.search.model import TreeModel
from metaid.fragtree.search.settings import SearchSettings
from metaid.fragtree.training.curriculum import draw_spectra
from metaid.fragtree.training.ranker import leave_out
from metaid.fragtree.training.reference import References
from metaid.fragtree.training.simulate import simulate_queries
from metaid.kernels.profiles import Profiles
from metaid.rank.candidates import short_keys
from metaid.rank.scores.admission import parent_formulas
from metaid.rank.scores.spectrum import Queries, SpectrumScorer
from metaid.svm.predictor import Predictions
from metaid.training.decoys import generate_isomers

_GENERATED_DECOYS = 16
_MOST_ISOMERS = 80  # from the database, of one formula
_STATED_SHARE = 0.6
_BLOCK = 48


@dataclass(frozen=True)
class Trial:
    """One query's candidates."""

    evidence: Array  # float32 (candidates, SPECTRUM_EVIDENCE)
    is_truth: Array  # bool
    is_generated: Array  # bool
    seen: bool  # whether other spectra of the compound were trained on
    half: int  # 0 or 1, by structure

    def keeping(self, rows: Array) -> Trial:
        return Trial(self.evidence[rows], self.is_truth[rows], self.is_generated[rows], self.seen, self.half)


@dataclass(frozen=True)
class Rehearsal:
    queries: Queries
    truths: Structures  # one for each query


def stage_queries(
    references: References,
    truths: Structures,
    hidden: Array,
    count: int,
    tree_model: TreeModel,
    predict: Callable[[Profiles], Predictions],
    jobs: int | None,
) -> Iterator[Rehearsal]:
    """About `count` noisy queries from the `hidden` references, in blocks of similar mass."""
    rows = np.flatnonzero(hidden)
    accuracies = [references.accuracies[row] for row in rows.tolist()]
    fold = References(references.features.take(rows), accuracies, references.hypotheses.take(rows))
    spectra, drawn, _ = draw_spectra(fold, count, seed=0)
    queries, accuracies = simulate_queries(spectra, 1, _STATED_SHARE, [accuracies[row] for row in drawn])
    tables, prior = leave_out(references, tree_model.prior, hidden)
    unseen = replace(tree_model, tables=tables, prior=prior)

    def stage(some: Array) -> Rehearsal:
        own = [accuracies[row] for row in some]
        features, hypotheses = find_hypotheses(queries.take(some), unseen, SearchSettings(trust_input=True), own)
        tolerance_ppm = np.array([accuracy.tolerance_ppm for accuracy in own], np.float32)
        predictions = predict(Profiles.of(features, hypotheses))
        return Rehearsal(Queries(features, tolerance_ppm, hypotheses, predictions), truths.take(rows[drawn[some]]))

    by_mass = np.argsort(truths.mass[rows[drawn]], kind="stable")
    return map_threads(stage, [by_mass[block] for block in blocks(len(by_mass), _BLOCK)], jobs)


def hold_trials(rehearsal: Rehearsal, witnesses: SpectrumScorer, look_up: Callable[[Array], Structures]) -> list[Trial]:
    """Each query against its truth, the database's structures for all its hypotheses, and generated isomers."""
    truths = replace(rehearsal.truths, graph=None, fingerprint=None)
    found = _thin(look_up(parent_mass(parent_formulas(rehearsal.queries.hypotheses))))
    generated = {smiles: tabulate(generate_isomers(smiles, _GENERATED_DECOYS))[0] for smiles in set(truths.smiles)}
    structures = merge_isomers(Structures.concatenate([truths, found, *generated.values()])).described()
    skeletons = structures.skeletons
    is_listed = np.isin(skeletons, found.skeletons)

    def allowed(query: int, rows: Array) -> Array:
        own = np.append(generated[truths.smiles[query]].skeletons, truths.skeletons[query])
        return is_listed[rows] | np.isin(skeletons[rows], own)

    trials = []
    for truth, pairs in zip(truths.skeletons, witnesses.weigh(rehearsal.queries, structures, allowed), strict=True):
        is_truth = skeletons[pairs.structure] == truth
        is_generated, seen = ~is_truth & ~is_listed[pairs.structure], witnesses.library.holds(truth)
        trials.append(Trial(pairs.evidence, is_truth, is_generated, seen, zlib.adler32(truth) % 2))
    return trials


def _thin(structures: Structures) -> Structures:
    """An arbitrary but fixed choice of each formula's isomers."""
    order = np.lexsort((short_keys(structures.skeletons), structures.mass))
    places = np.arange(len(order)) - np.searchsorted(structures.mass, structures.mass[order])
    return replace(structures, graph=None, fingerprint=None).take(np.sort(order[places < _MOST_ISOMERS]))
