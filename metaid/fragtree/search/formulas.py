"""Formulas, adducts and trees for features. Each feature's result depends on itself and the settings alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from metaid.chem.formula import H, format_formula
from metaid.core.columns import Array, texts
from metaid.fragtree.search.candidates import Candidates, list_candidates, stated_keys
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

# What is handed on: always the first few, and then those that a structure's score could still make the best.
_MIN_KEPT, _MAX_KEPT, _MAX_BEHIND = 5, 15, np.log(1e4)
_DOUBTFUL_SHARE = 0.25  # of the fragments' intensity
_ROUNDED_SD_DA = 0.025  # that of a mass with one decimal, or none


@dataclass(frozen=True)
class Answer:
    """One feature's hypotheses, best first."""

    query: Query
    candidates: Candidates
    forest: Forest
    odds: Array  # logarithms, up to a constant
    known_bonus: Array

    def named(self) -> tuple[Array, list[str]]:
        """Each molecule's key and adduct; a permanent cation has its own formula if the input speaks of one."""
        query, keys = self.query, self.candidates.molecule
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
    """The features with their status and reason brought up to date, and their hypotheses.

    `accuracies` has one entry for each feature, as `calibration.estimate_accuracy` gives for its run.
    """
    status, reason, polarity = features.status.copy(), features.reason.copy(), features.polarity.copy()
    answers = {}
    for row in np.flatnonzero(status == OK).tolist():
        accuracy = accuracies[row] if accuracies else Accuracy()
        try:
            answers[row] = answer = answer_feature(features, row, model, settings or SearchSettings(), accuracy)
        except Unfit as unfit:
            status[row], reason[row] = unfit.status, str(unfit)
            continue
        reason[row] = " ".join(filter(None, [reason[row], *_remark(features, row, answer)]))
        polarity[row] = answer.query.peaks.polarity
    charge = np.where(status == OK, 1, features.charge).astype(np.int8)
    return replace(features, status=status, reason=reason, polarity=polarity, charge=charge), _collect(answers)


def answer_feature(
    features: Features, row: int, model: TreeModel, settings: SearchSettings, accuracy: Accuracy
) -> Answer:
    """Raises `Unfit`. A feature of unknown polarity takes the one under which its trees are better."""
    queries = prepare_queries(features, row, settings, accuracy, model.shares)
    listed = [(query, list_candidates(query, model.tables, model.prior, settings.limits)) for query in queries]
    answers = [_rank(query, candidates, model) for query, candidates in listed if len(candidates)]
    if answers:
        return max(answers, key=lambda answer: answer.forest.score[0])
    adduct = features.adduct[row] or "any adduct"
    if queries[0].formula_binds:
        message = f"The stated formula {features.formula[row]} does not fit the precursor as {adduct}."
        raise Unfit("formula_mismatch", message)
    raise Unfit("no_formula", f"No formula fits the precursor within {queries[0].window_da * 1000:.1f} mDa.")


def grow_trees(query: Query, candidates: Candidates, tables: ScoringTables) -> Forest:
    """A tree for each candidate. Those of one ion share theirs."""
    ions, ion_of = np.unique(candidates.ion, return_inverse=True)
    return grow_forest(ions, query.peaks, tables).take(ion_of)


def _rank(query: Query, candidates: Candidates, model: TreeModel) -> Answer:
    if len(candidates) == 1:
        return Answer(query, candidates, grow_forest(candidates.ion, query.peaks, model.tables), *np.zeros((2, 1)))
    forest = grow_trees(query, candidates, model.tables)
    pooled, _ = model.ranker.pool(describe(query, candidates, forest, model.tables, model.prior))
    learned = model.ranker.head(pooled)
    pooled[:, KNOWN_COLUMNS] = 0
    known_bonus = learned - model.ranker.head(pooled)
    odds = learned + candidates.given
    order = np.argsort(-odds, kind="stable")[:_MAX_KEPT]
    kept = order[: max(_MIN_KEPT, np.count_nonzero(odds >= odds.max() - _MAX_BEHIND))]
    return Answer(query, candidates.take(kept), forest.take(kept), odds[kept], known_bonus[kept])


def _remark(features: Features, row: int, answer: Answer) -> list[str]:
    """What a user should know of the best hypothesis."""
    query, remarks = answer.query, []
    adduct = query.adducts[answer.candidates.adduct[0]]
    if query.stated_adduct not in (None, adduct) and not query.names_cations:
        remarks.append(f"{adduct} fits better than the stated adduct {query.stated_adduct}.")
    if features.formula[row] and answer.candidates.molecule[0] not in stated_keys(query, adduct):
        best = format_formula(unpack(answer.named()[0][0]))
        remarks.append(f"{best} fits better than the stated formula {features.formula[row]}.")
    if features.charge[row] > 1:
        remarks.append(f"The isotopes show one charge, not the stated {features.charge[row]}.")
    if query.precursor_sd_da > _ROUNDED_SD_DA:
        remarks.append("The precursor's m/z is rounded, so the formula rests on the fragments.")
    if not answer.forest.formula[0, 1:].any():
        remarks.append("No fragment supports the formula.")
    elif (explained := answer.forest.explained_intensity(query.peaks)[0]) < _DOUBTFUL_SHARE:
        remarks.append(f"The formula explains {explained:.0%} of the fragments: the rest are noise, or inaccurate.")
    return remarks


def _collect(answers: dict[int, Answer]) -> Hypotheses:
    found = list(answers.values())
    named = [answer.named() for answer in found]
    return Hypotheses(
        feature=np.repeat(np.array(list(answers), np.int64), [len(answer.odds) for answer in found]),
        formula=unpack(joined([keys for keys, _ in named], np.int64)),
        adduct=texts(name for _, names in named for name in names),
        score=joined([log_softmax(answer.odds) for answer in found]),
        known_bonus=joined([answer.known_bonus for answer in found]),
        tree_score=joined([answer.forest.score for answer in found]),
        explained_intensity=joined([answer.forest.explained_intensity(answer.query.peaks) for answer in found]),
        tree=collect_trees([answer.forest for answer in found], [answer.query.peaks for answer in found]),
    )
