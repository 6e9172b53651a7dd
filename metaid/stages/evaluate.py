"""How often the right answer comes first, beside baselines, or beside another run."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import format_formula, parse_formula
from metaid.core.columns import Array
from metaid.core.errors import InputError
from metaid.evaluation.metrics import SURE, TOPS, area_under_curve, calibration_error, paired_interval, top_hits
from metaid.inputs.truth import Truth, find_truths
from metaid.rank.candidates import Outcomes, short_keys
from metaid.store import hdf5
from metaid.store.stage import open_stage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judged:
    """One run's answers to its labelled queries. A query that failed, or whose truth is no candidate, is a miss."""

    truths: list[Truth]
    hits: dict[str, Array]  # for each method, the run's own first: (queries, TOPS)
    seen: Array | None = None  # bool: whether the model was trained on the compound
    confidence: Array | None = None  # of the best hit; NaN where there is none


def evaluate(stages: Sequence[Path], truth: Path | None = None) -> list[dict[str, Any]]:
    """Rows of percentages, for one ranks or trees file, or for two on the same queries and their difference."""
    runs = [judge(stage, truth) for stage in stages]
    if len(runs) == 2:
        return list(_compare(runs[0], runs[1], stages))
    (run,) = runs
    subsets = _polarities(run.truths)
    if run.seen is not None and run.seen.any():
        subsets |= {"seen in training": run.seen, "not seen": ~run.seen}
    if run.confidence is not None:
        _report_confidence(run.confidence, next(iter(run.hits.values()))[:, 0] >= 0.5)
    pairs = product(subsets.items(), run.hits.items())
    return [_row(name, method, rows, hits[rows].mean(axis=0)) for (name, rows), (method, hits) in pairs if rows.any()]


def judge(stage: Path, truth: Path | None) -> Judged:
    with open_stage(stage, "ranks", "trees") as file:
        truths = find_truths(stage, truth)
        is_ranks = file.attrs["kind"] == "ranks"
        if lacking := [t for t in truths if not (t.skeletons if is_ranks else t.formula)]:
            wanted = "smiles or inchikey" if is_ranks else "smiles or formula"
            raise InputError(f"{truth or stage} gives no {wanted} for feature {lacking[0].key[1]}. Add it.")
        return _judge_structures(file, truths) if is_ranks else _judge_formulas(file, truths)


def _judge_structures(file: h5py.File, truths: list[Truth]) -> Judged:
    outcomes = hdf5.read(file, "outcomes", Outcomes)
    correct = [np.isin(outcomes.key[t.row], short_keys(t.skeletons)) for t in truths]
    random = outcomes.score.with_values(np.zeros(len(outcomes.score.values)))
    methods = {"metaid": outcomes.score, "spectrum-blind": outcomes.familiarity, "random": random}
    hits = {
        method: np.array([top_hits(scores[t.row], right) for t, right in zip(truths, correct, strict=True)])
        for method, scores in methods.items()
    }
    trained = set(hdf5.read_column(file, "training/inchikey").astype("S14"))
    confidence = np.full(len(outcomes), np.nan)
    featured, first = np.unique(hdf5.read_column(file, "candidates/feature"), return_index=True)
    confidence[featured] = hdf5.read_column(file, "candidates/confidence")[first]
    log.info("The right structure is a candidate for %d of %d queries.", sum(map(np.any, correct)), len(truths))
    return Judged(
        truths, hits, np.array([bool(t.skeletons & trained) for t in truths]), confidence[[t.row for t in truths]]
    )


def _judge_formulas(file: h5py.File, truths: list[Truth]) -> Judged:
    names = ("feature", "formula", "adduct", "score")
    owners, formulas, adducts, scores = (hdf5.read_column(file["hypotheses"], name) for name in names)
    hits: dict[str, list[Array]] = {"formula": [], "formula and adduct": [], "random": []}
    for truth in truths:
        rows = slice(*np.searchsorted(owners, [truth.row, truth.row + 1]))
        ions = [(format_formula(f), adduct) for f, adduct in zip(formulas[rows], adducts[rows], strict=True)]
        accepted = equivalent_ions(truth.formula, truth.adduct)
        both = np.array([ion in accepted for ion in ions], bool)
        formula = both | np.array([formula == truth.formula for formula, _ in ions], bool)
        hits["formula"].append(top_hits(scores[rows], formula))
        hits["formula and adduct"].append(top_hits(scores[rows], both))
        hits["random"].append(top_hits(0 * scores[rows], formula))
    if not all(truth.adduct for truth in truths):
        del hits["formula and adduct"]
    return Judged(truths, {method: np.array(rows) for method, rows in hits.items()})


def equivalent_ions(formula: str, adduct: str) -> set[tuple[str, str]]:
    """A permanent cation is searched for as the [M+H]+ of the same formula."""
    counts = parse_formula(formula)
    odd = sum(counts[element] for element in ("H", "N", "P", "F", "Cl", "Br", "I")) % 2
    if not (odd and adduct and parse_adduct(adduct) == parse_adduct("[M]+")):
        return {(formula, adduct)}
    counts["H"] -= 1
    return {(formula, adduct), (format_formula(counts), "[M+H]+")}


def _polarities(truths: list[Truth]) -> dict[str, Array]:
    polarity = np.array([truth.polarity for truth in truths])
    return {"all": np.ones(len(truths), bool), "positive": polarity > 0, "negative": polarity < 0}


def _row(subset: str, method: str, rows: Array, shares: Array) -> dict[str, Any]:
    tops = {f"top{k}": round(100 * float(share), 1) + 0.0 for k, share in zip(TOPS, shares, strict=True)}
    return {"subset": subset, "method": method, "n": int(rows.sum())} | tops


def _report_confidence(confidence: Array, right: Array) -> None:
    confidence, right = confidence[~np.isnan(confidence)], right[~np.isnan(confidence)]
    if right.any() and not right.all():
        quality = area_under_curve(confidence, right), calibration_error(confidence, right)
        sure = right[confidence >= SURE]
        message = "Confidence: AUC %.3f, expected calibration error %.3f; of %d hits at %s or more, %d are right."
        log.info(message, *quality, len(sure), SURE, sure.sum())


def _compare(first: Judged, second: Judged, stages: Sequence[Path]) -> Iterator[dict[str, Any]]:
    place = {truth.key: row for row, truth in enumerate(second.truths)}
    if {truth.key for truth in first.truths} != place.keys() or first.hits.keys() != second.hits.keys():
        raise InputError(f"{stages[0]} and {stages[1]} must be of one kind, and answer the same queries.")
    order = [place[truth.key] for truth in first.truths]
    a, b = next(iter(first.hits.values())), next(iter(second.hits.values()))[order]
    subsets = _polarities(first.truths)
    if first.seen is not None and second.seen is not None:
        kinds = first.seen + 2 * second.seen[order]
        subsets |= {f"seen by {who}": kinds == k for k, who in enumerate(("neither", "A only", "B only", "both"))}
    compounds = np.array([min(truth.skeletons, default=truth.formula.encode()) for truth in first.truths])
    log.info("A is %s, and B is %s. Intervals resample whole compounds.", *stages)
    for name, rows in subsets.items():
        if rows.any():
            low, high = paired_interval((b - a)[rows], compounds[rows])
            means = {"A": a[rows].mean(axis=0), "B": b[rows].mean(axis=0), "B - A": (b - a)[rows].mean(axis=0)}
            for method, shares in (means | {"95% low": low, "95% high": high}).items():
                yield _row(name, method, rows, shares)
