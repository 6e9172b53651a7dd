"""The formula search: ranking each feature's formulas and adducts, each with its tree.

A feature's result does not depend on the other features that are searched with it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metaid.chem.formula import H, format_formula
from metaid.core.columns import FloatArray, IntArray, texts
from metaid.fragtree.search.candidates import FormulaCandidates, list_candidates, stated_keys
from metaid.fragtree.search.describe import KNOWN_COLUMNS, describe
from metaid.fragtree.search.model import TreeModel
from metaid.fragtree.search.network import log_softmax
from metaid.fragtree.search.query import Query, Unfit, prepare_queries
from metaid.fragtree.search.settings import CATION, PROTONATED, SearchSettings
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.forest import Forest, collect_trees, grow_forest, joined
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.fragtree.trees.keys import UNITS, unpack
from metaid.fragtree.trees.tables import ScoringTables
from metaid.spectra.features import OK, Features

NO_FORMULA = "no_formula"
# The best few hypotheses are always kept, and further ones if a structure's score could still make them the best.
_MIN_KEPT, _MAX_KEPT, _MAX_BEHIND = 5, 15, np.log(1e4)
_DOUBTFUL_SHARE = 0.25  # a formula that explains less of the fragments' intensity gets a remark
_ROUNDED_SD_DA = 0.025  # a precursor with one decimal, or none, has a larger standard deviation


@dataclass(frozen=True)
class RankedFormulas:
    """One feature's candidates with their trees and scores, best first."""

    query: Query
    candidates: FormulaCandidates
    forest: Forest
    odds: FloatArray  # logarithms, up to a constant
    known_bonus: FloatArray  # the part of `odds` that comes from the formula being a known one
    log_sureness: float = 0.0  # the log of the probability that the precursor is read rightly

    def reported_names(self) -> tuple[IntArray, list[str]]:
        """The key of each molecule and the name of its adduct, as they are reported.

        A permanent cation is searched as [M+H]+, but reported as [M]+ with its own formula if the input names it so.
        """
        query = self.query
        keys = self.candidates.molecule
        adducts = [query.adducts[place] for place in self.candidates.adduct]
        is_cation = np.array([adduct == PROTONATED for adduct in adducts])
        is_cation &= query.names_cations | (keys + UNITS[H] == query.stated_formula)
        names = [(CATION if cation else adduct).name for adduct, cation in zip(adducts, is_cation, strict=True)]
        return keys + UNITS[H] * is_cation, names


def find_hypotheses(
    features: Features,
    model: TreeModel,
    settings: SearchSettings | None = None,
    accuracies: Sequence[Accuracy] | None = None,
) -> tuple[Features, Hypotheses]:
    """Search the formulas of features. Returns the features, with updated status and reason, and their hypotheses.

    Each precursor is taken as stated. `accuracies` has one entry for each feature: that of its run.
    """
    results: dict[int, RankedFormulas | Unfit] = {}
    for row in np.flatnonzero(features.status == OK).tolist():
        accuracy = accuracies[row] if accuracies else Accuracy()
        try:
            results[row] = rank_formulas(features, row, model, settings or SearchSettings(), accuracy)
        except Unfit as unfit:
            results[row] = unfit
    return tabulate_results(features, results)


def tabulate_results(features: Features, results: Mapping[int, RankedFormulas | Unfit]) -> tuple[Features, Hypotheses]:
    """Turn the results of searches, keyed by ascending rows, into updated features and their hypotheses."""
    status, reason, polarity = features.status.copy(), features.reason.copy(), features.polarity.copy()
    rankings = {}
    for row, ranked in results.items():
        if isinstance(ranked, Unfit):
            status[row], reason[row] = ranked.status, str(ranked)
            continue
        rankings[row] = ranked
        reason[row] = " ".join(filter(None, [reason[row], *_list_remarks(features, row, ranked)]))
        polarity[row] = ranked.query.peaks.polarity
    charge = np.where(status == OK, 1, features.charge).astype(np.int8)
    return replace(features, status=status, reason=reason, polarity=polarity, charge=charge), _collect(rankings)


def rank_formulas(
    features: Features, row: int, model: TreeModel, settings: SearchSettings, accuracy: Accuracy
) -> RankedFormulas:
    """Rank the formulas and adducts of one feature. Raises `Unfit`.

    A feature of unknown polarity takes the polarity under which its first candidate has the better tree.
    """
    queries = prepare_queries(features, row, settings, accuracy, model.shares)
    listed = [(query, list_candidates(query, model.tables, model.prior, settings.limits)) for query in queries]
    rankings = [_rank(query, candidates, model) for query, candidates in listed if len(candidates)]
    if rankings:
        return max(rankings, key=lambda ranked: ranked.forest.score[0])
    adduct = features.adduct[row] or "any adduct"
    if queries[0].formula_is_trusted:
        message = f"The stated formula {features.formula[row]} does not fit the precursor as {adduct}."
        raise Unfit("formula_mismatch", message)
    raise Unfit(NO_FORMULA, f"No formula fits the precursor within {queries[0].window_da * 1000:.1f} mDa.")


def grow_trees(query: Query, candidates: FormulaCandidates, tables: ScoringTables) -> Forest:
    """Compute a tree for each candidate. Candidates that give the same ion share one."""
    ions, ion_of = np.unique(candidates.ion, return_inverse=True)
    return grow_forest(ions, query.peaks, tables).take(ion_of)


def _rank(query: Query, candidates: FormulaCandidates, model: TreeModel) -> RankedFormulas:
    """Score the candidates with the formula ranker, and keep the best."""
    if len(candidates) == 1 and query.formula_is_trusted:
        forest = grow_forest(candidates.ion, query.peaks, model.tables)
        return RankedFormulas(query, candidates, forest, odds=np.zeros(1), known_bonus=np.zeros(1))
    forest = grow_trees(query, candidates, model.tables)
    pooled, _ = model.ranker.pool(describe(query, candidates, forest, model.tables, model.prior))
    learned = model.ranker.head(pooled)
    pooled[:, KNOWN_COLUMNS] = 0
    known_bonus = (learned - model.ranker.head(pooled)) * (len(candidates) > 1)
    odds = learned + candidates.extra_odds
    order = np.argsort(-odds, kind="stable")[:_MAX_KEPT]
    kept = order[: max(_MIN_KEPT, np.count_nonzero(odds >= odds.max() - _MAX_BEHIND))]
    return RankedFormulas(query, candidates.take(kept), forest.take(kept), odds[kept], known_bonus[kept])


def _list_remarks(features: Features, row: int, ranked: RankedFormulas) -> list[str]:
    """Sentences that warn the user about the best hypothesis."""
    query = ranked.query
    remarks = []
    adduct = query.adducts[ranked.candidates.adduct[0]]
    if query.stated_adduct not in (None, adduct) and not query.names_cations:
        remarks.append(f"{adduct} fits better than the stated adduct {query.stated_adduct}.")
    if features.formula[row] and ranked.candidates.molecule[0] not in stated_keys(query, adduct):
        best = format_formula(unpack(ranked.reported_names()[0][0]))
        remarks.append(f"{best} fits better than the stated formula {features.formula[row]}.")
    if features.charge[row] > 1:
        remarks.append(f"The isotopes show one charge, not the stated {features.charge[row]}.")
    if query.precursor_sd_da > _ROUNDED_SD_DA:
        remarks.append("The precursor's m/z is rounded, so the formula rests on the fragments.")
    if not ranked.forest.formula[0, 1:].any():
        remarks.append("No fragment supports the formula.")
    elif (explained := ranked.forest.explained_intensity(query.peaks)[0]) < _DOUBTFUL_SHARE:
        remarks.append(f"The formula explains {explained:.0%} of the fragments: the rest are noise, or inaccurate.")
    return remarks


def _collect(rankings: dict[int, RankedFormulas]) -> Hypotheses:
    """Pack the rankings, which are keyed by their features' rows, into one table."""
    found = list(rankings.values())
    named = [ranked.reported_names() for ranked in found]
    return Hypotheses(
        feature=np.repeat(np.array(list(rankings), np.int64), [len(ranked.odds) for ranked in found]),
        formula=unpack(joined([keys for keys, _ in named], np.int64)),
        adduct=texts(name for _, names in named for name in names),
        score=joined([log_softmax(ranked.odds) + ranked.log_sureness for ranked in found]),
        known_bonus=joined([ranked.known_bonus for ranked in found]),
        tree_score=joined([ranked.forest.score for ranked in found]),
        explained_intensity=joined([ranked.forest.explained_intensity(ranked.query.peaks) for ranked in found]),
        tree=collect_trees([ranked.forest for ranked in found], [ranked.query.peaks for ranked in found]),
    )
