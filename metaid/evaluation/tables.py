"""Tables of accuracy in percent, for subsets of the queries: of one run, or of two runs compared in pairs."""

import logging
from typing import Any

import numpy as np

from metaid.core.columns import BoolArray, FloatArray
from metaid.evaluation.accuracy import RunAccuracy, Truth
from metaid.evaluation.metrics import TOPS, area_under_curve, calibration_error, paired_interval
from metaid.rank.settings import SURE

log = logging.getLogger(__name__)


def tabulate_run(run: RunAccuracy) -> list[dict[str, Any]]:
    """A row for each subset of the queries and each method. The quality of the confidence is logged."""
    subsets = _polarity_subsets(run.truths)
    if run.seen is not None and run.seen.any():
        subsets |= {"seen in training": run.seen, "not seen": ~run.seen}
    if run.confidence is not None:
        _log_confidence(run.confidence, right=run.own_hits[:, 0] >= 0.5)
    return [
        _row(name, method, members, hits[members].mean(axis=0))
        for name, members in subsets.items()
        if members.any()
        for method, hits in run.hits.items()
    ]


def are_comparable(first: RunAccuracy, second: RunAccuracy) -> bool:
    """Whether two runs answer the same queries, and were evaluated by the same methods."""
    same_queries = {truth.key for truth in first.truths} == {truth.key for truth in second.truths}
    return same_queries and first.hits.keys() == second.hits.keys()


def tabulate_difference(first: RunAccuracy, second: RunAccuracy) -> list[dict[str, Any]]:
    """For each subset of the queries: the accuracy of the comparable runs A and B, and B - A with a 95% interval."""
    row_in_second = {truth.key: row for row, truth in enumerate(second.truths)}
    order = [row_in_second[truth.key] for truth in first.truths]
    a, b = first.own_hits, second.own_hits[order]
    subsets = _polarity_subsets(first.truths)
    if first.seen is not None and second.seen is not None:
        seen_a, seen_b = first.seen, second.seen[order]
        subsets |= {
            "seen by neither": ~seen_a & ~seen_b,
            "seen by A only": seen_a & ~seen_b,
            "seen by B only": ~seen_a & seen_b,
            "seen by both": seen_a & seen_b,
        }
    compounds = np.array([min(truth.skeletons, default=truth.formula.encode()) for truth in first.truths])
    rows = []
    for name, members in subsets.items():
        if members.any():
            differences = (b - a)[members]
            low, high = paired_interval(differences, compounds[members])
            means = {"A": a[members].mean(axis=0), "B": b[members].mean(axis=0), "B - A": differences.mean(axis=0)}
            for method, shares in (means | {"95% low": low, "95% high": high}).items():
                rows.append(_row(name, method, members, shares))
    return rows


def _polarity_subsets(truths: list[Truth]) -> dict[str, BoolArray]:
    polarity = np.array([truth.polarity for truth in truths])
    return {"all": np.ones(len(truths), bool), "positive": polarity > 0, "negative": polarity < 0}


def _row(subset: str, method: str, members: BoolArray, shares: FloatArray) -> dict[str, Any]:
    # Adding zero turns -0.0 into 0.0.
    percentages = {f"top{k}": round(100 * float(share), 1) + 0.0 for k, share in zip(TOPS, shares, strict=True)}
    return {"subset": subset, "method": method, "n": int(members.sum())} | percentages


def _log_confidence(confidence: FloatArray, right: BoolArray) -> None:
    has_hit = ~np.isnan(confidence)
    confidence, right = confidence[has_hit], right[has_hit]
    if right.any() and not right.all():
        is_sure = confidence >= SURE
        log.info(
            "Confidence: AUC %.3f, expected calibration error %.3f; of %d hits at %s or more, %d are right.",
            area_under_curve(confidence, right),
            calibration_error(confidence, right),
            is_sure.sum(),
            SURE,
            right[is_sure].sum(),
        )
