"""The scored candidates of simulated queries: the examples that ranking and confidence are learned from."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray
from metaid.core.parallel import map_processes, progress
from metaid.fingerprints.structures import Structures, merge_isomers, parent_mass, tabulate
from metaid.fragmenter.score import FragmentScorer
from metaid.kernels.terms import KernelRows
from metaid.rank.candidates import short_keys
from metaid.rank.confidence.support import LEAST_EXPLAINED, describe_support
from metaid.rank.scores.admission import parent_formulas
from metaid.rank.scores.spectrum import SpectrumScorer
from metaid.rank.scores.training_library import Library
from metaid.rank.scores.whitening import WhitenedCosine
from metaid.training.corpus import Corpus
from metaid.training.decoys import generate_isomers
from metaid.training.model import ModelParts
from metaid.training.simulated_queries import SimulatedQueries, simulate_fold

_MOST_QUERIES = 3600  # of all folds together
_GENERATED_DECOYS = 16  # for each query
_MOST_ISOMERS = 80  # from the database, of one formula

LookUp = Callable[[FloatArray], Structures]  # from parent masses to a database's structures; it must pickle


@dataclass(frozen=True)
class CandidateList:
    """The candidates of one simulated query: its true structure and decoys."""

    evidence: FloatArray  # float32 (candidates, SPECTRUM_EVIDENCE)
    is_truth: BoolArray
    is_generated: BoolArray  # a decoy from `generate_isomers`, which the database lacks
    is_known: bool  # whether other spectra of the compound were trained on
    half: int  # 0 or 1, by structure: for cross-validating the ranker

    def keeping(self, rows: BoolArray) -> Self:
        """The same query with only some of its candidates."""
        return type(self)(self.evidence[rows], self.is_truth[rows], self.is_generated[rows], self.is_known, self.half)


@dataclass(frozen=True)
class Examples:
    """What the rankers and their confidence are fitted to."""

    lists: list[CandidateList]
    support: FloatArray  # a row of `describe_support` for each query, and each junk spectrum, that has a formula
    is_supported: BoolArray  # whether it is real, and its true formula is a hypothesis that explains it


def search_held_out_spectra(
    corpus: Corpus, by_fold: Sequence[ModelParts], decoys: LookUp, jobs: int | None
) -> Examples:
    """Simulate queries and junk on the first folds, and score their candidates.

    `by_fold` has a model for each of those folds. They differ only in their SVMs.
    """
    shared = by_fold[0]
    kernels = KernelRows(shared.landmarks)
    cosine = WhitenedCosine(shared.whitening)
    fragments = FragmentScorer(shared.fragments)
    lists: list[CandidateList] = []
    described = []
    for parts, hidden in zip(by_fold, corpus.folds.hidden, strict=False):
        count = min(_MOST_QUERIES // len(by_fold), 2 * hidden.sum())
        simulated = simulate_fold(corpus, parts, kernels, hidden, count, jobs)
        usable = ~hidden[: corpus.landmarks]
        library = Library(parts.training, parts.landmark_structure, parts.landmarks.profiles.ion, usable)
        scorer = SpectrumScorer(parts.vocabulary, parts.statistics, cosine, library, fragments)
        described += [describe_formulas(block) for block in simulated if len(block.queries.hypotheses)]
        searched = [block for block in simulated if not block.is_junk]
        scored = map_processes(partial(list_candidates, scorer=scorer, decoys=decoys), searched, jobs)
        for of_block in progress(scored, "Decoys", len(searched)):
            lists += of_block
    support, is_supported = zip(*described, strict=True)
    return Examples(lists, np.concatenate(support), np.concatenate(is_supported))


def describe_formulas(simulated: SimulatedQueries) -> tuple[FloatArray, BoolArray]:
    """For each query that has hypotheses: its row of `describe_support`, and whether one of them gave its fragments."""
    queries, hypotheses = simulated.queries, simulated.queries.hypotheses
    is_true = parent_mass(parent_formulas(hypotheses)) == simulated.truths.mass[hypotheses.feature]
    is_true &= hypotheses.explained_intensity >= LEAST_EXPLAINED
    has_truth = np.isin(np.unique(hypotheses.feature), hypotheses.feature[is_true])
    return describe_support(queries.features, queries.tolerance_ppm, hypotheses), has_truth & (not simulated.is_junk)


def list_candidates(simulated: SimulatedQueries, scorer: SpectrumScorer, decoys: LookUp) -> list[CandidateList]:
    """Score each query against its truth, the database's structures for all its hypotheses, and generated isomers."""
    truths = replace(simulated.truths, graph=None, fingerprint=None)
    found = _limit_isomers(decoys(parent_mass(parent_formulas(simulated.queries.hypotheses))))
    generated = {smiles: tabulate(generate_isomers(smiles, _GENERATED_DECOYS))[0] for smiles in set(truths.smiles)}
    structures = merge_isomers(Structures.concatenate([truths, found, *generated.values()])).described()
    skeletons = structures.skeletons
    in_database = np.isin(skeletons, found.skeletons)

    def allowed(query: int, rows: IntArray) -> BoolArray:
        own = np.append(generated[truths.smiles[query]].skeletons, truths.skeletons[query])
        return in_database[rows] | np.isin(skeletons[rows], own)

    lists = []
    for truth, pairs in zip(truths.skeletons, scorer.weigh(simulated.queries, structures, allowed), strict=True):
        is_truth = skeletons[pairs.structure] == truth
        is_generated = ~is_truth & ~in_database[pairs.structure]
        is_known = scorer.library.holds(truth)
        lists.append(CandidateList(pairs.evidence, is_truth, is_generated, is_known, half=zlib.adler32(truth) % 2))
    return lists


def _limit_isomers(structures: Structures) -> Structures:
    """Keep an arbitrary but fixed choice of at most `_MOST_ISOMERS` structures of each formula."""
    order = np.lexsort((short_keys(structures.skeletons), structures.mass))
    places = np.arange(len(order)) - np.searchsorted(structures.mass, structures.mass[order])
    return replace(structures, graph=None, fingerprint=None).take(np.sort(order[places < _MOST_ISOMERS]))
