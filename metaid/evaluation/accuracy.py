"""Where a run ranked the right structure, or the right formula, of each query with a known answer."""

import logging
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import format_formula, parse_formula
from metaid.core.columns import BoolArray, FloatArray, IntArray, Table, TextArray
from metaid.evaluation.metrics import top_hits
from metaid.rank.candidates import Outcomes, short_keys

log = logging.getLogger(__name__)

_ODD_VALENCE = ("H", "N", "P", "F", "Cl", "Br", "I")  # a neutral molecule has an even number of these atoms


@dataclass(frozen=True)
class Truth:
    """The right answer to one query. Its skeletons, formula or adduct may be unknown, and are then empty."""

    row: int  # of the features
    key: tuple[str, str]  # source and feature_id
    polarity: int
    skeletons: frozenset[bytes]  # first InChIKey blocks, as stated and as standardised, which differ for a salt
    formula: str
    adduct: str


@dataclass(frozen=True)
class ScoredFormulas(Table):
    """The columns of `Hypotheses` that evaluation needs."""

    feature: IntArray
    formula: IntArray
    adduct: TextArray
    score: FloatArray


@dataclass(frozen=True)
class RunAccuracy:
    """How one run did on each query with a known answer.

    A query that failed, or whose right answer is not among its candidates, counts as a miss.
    """

    truths: list[Truth]
    hits: dict[str, FloatArray]  # `top_hits` as (queries, TOPS) for each method: the run's own, then baselines
    seen: BoolArray | None = None  # whether the model was trained on the query's compound
    confidence: FloatArray | None = None  # of the query's best hit; NaN where there is none

    @property
    def own_hits(self) -> FloatArray:
        """The hits of the run's own ranking."""
        return next(iter(self.hits.values()))


def evaluate_structures(
    truths: list[Truth], outcomes: Outcomes, owners: IntArray, confidences: FloatArray, training_keys: TextArray
) -> RunAccuracy:
    """Evaluate ranked structures, beside a ranking that ignores the spectrum and a random one.

    `owners` and `confidences` are the feature and the confidence of each candidate that was kept, best first within
    a feature. `training_keys` are the InChIKeys of the model's training structures.
    """
    correct = [np.isin(outcomes.key[truth.row], short_keys(truth.skeletons)) for truth in truths]
    log.info("The right structure is a candidate for %d of %d queries.", sum(map(np.any, correct)), len(truths))
    all_tied = outcomes.score.with_values(np.zeros(len(outcomes.score.values)))
    methods = {"metaid": outcomes.score, "spectrum-blind": outcomes.familiarity, "random": all_tied}
    hits = {
        method: np.array([top_hits(scores[truth.row], right) for truth, right in zip(truths, correct, strict=True)])
        for method, scores in methods.items()
    }
    trained = set(training_keys.astype("S14"))
    seen = np.array([bool(truth.skeletons & trained) for truth in truths])
    best_confidence = np.full(len(outcomes), np.nan)
    with_hit, best_hit = np.unique(owners, return_index=True)
    best_confidence[with_hit] = confidences[best_hit]
    return RunAccuracy(truths, hits, seen, best_confidence[[truth.row for truth in truths]])


def evaluate_formulas(truths: list[Truth], hypotheses: ScoredFormulas) -> RunAccuracy:
    """Evaluate ranked formulas, beside a random ranking. Adducts are evaluated too if every truth has one."""
    hits = defaultdict(list)
    for truth in truths:
        own = hypotheses.take(slice(*np.searchsorted(hypotheses.feature, [truth.row, truth.row + 1])))
        ions = list(zip(map(format_formula, own.formula), own.adduct, strict=True))
        accepted = equivalent_ions(truth.formula, truth.adduct)
        right_ion = np.array([ion in accepted for ion in ions], bool)
        right_formula = right_ion | np.array([formula == truth.formula for formula, _ in ions], bool)
        hits["formula"].append(top_hits(own.score, right_formula))
        hits["formula and adduct"].append(top_hits(own.score, right_ion))
        hits["random"].append(top_hits(np.zeros(len(own)), right_formula))
    if not all(truth.adduct for truth in truths):
        del hits["formula and adduct"]
    return RunAccuracy(truths, {method: np.array(rows) for method, rows in hits.items()})


def equivalent_ions(formula: str, adduct: str) -> set[tuple[str, str]]:
    """The pairs of formula and adduct that count as this one.

    The search finds a permanent cation, [M]+, as the [M+H]+ of a molecule with one hydrogen fewer.
    """
    counts = parse_formula(formula)
    is_charged = sum(counts[element] for element in _ODD_VALENCE) % 2
    if not (is_charged and adduct and parse_adduct(adduct) == parse_adduct("[M]+")):
        return {(formula, adduct)}
    counts["H"] -= 1
    return {(formula, adduct), (format_formula(counts), "[M+H]+")}
