"""What is settled before any fold is drawn: a table's scale, and whatever depends on blanks and pooled QCs alone."""

import logging
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import Array
from metaid.core.errors import InputError
from metaid.stats.settings import LOG_SCALES, Preprocessing
from metaid.stats.study import Block

log = logging.getLogger(__name__)

LARGEST_LOG = 45.0  # log2 of 3.5e13, beyond any detector
LOG_SPREAD = 4.0  # logarithms stay within this multiple of their median; intensities span decades
FEWEST_FOR_PQN = 30  # with fewer features, the markers themselves move the median quotient
FEWEST_QCS = 3
DRIFT_WIDTHS = (0.12, 0.25, 0.5, 4.0)  # of the smoothing window, as shares of the run; the last is a straight line


@dataclass(frozen=True)
class Injections:
    """For every sample of a table: its part, and when it was measured."""

    study: Array  # int: the rows of the study samples, in the study's order
    blank: Array  # bool
    qc: Array  # bool
    batch: Array | None = None  # text
    order: Array | None = None  # float


def make_block(name: str, values: Array, injections: Injections, settings: Preprocessing) -> tuple[Block, list[str]]:
    """A table's values (samples, features) as a block, with a sentence for each step taken."""
    scale = settings.input_scale if settings.input_scale != "auto" else guess_scale(name, values[injections.study])
    if scale == "transformed" and (injections.blank.any() or injections.qc.any() or settings.normalise == "total"):
        raise InputError(
            f"{name}: blanks, QCs and total normalisation need intensities, but the values are already transformed. "
            "Say how with --input-scale log2, log10 or ln, or linear if they are not."
        )
    levels, steps = _to_levels(values, scale)
    corrected, steady, batches = levels, np.ones(values.shape[1], bool), None
    if injections.qc.any():
        if injections.batch is not None or injections.order is not None:
            corrected = correct_by_qcs(levels, injections)
            what = "Batch offsets" if injections.order is None else "Drift and batch offsets"
            steps.append(f"{what} corrected by {injections.qc.sum()} pooled QCs.")
        steady = _steady(name, corrected[injections.qc], settings.max_qc_rsd)
        steps.append(f"{(~steady).sum():,} features removed: RSD over {settings.max_qc_rsd:g}% or absent in the QCs.")
    elif injections.batch is not None:
        batches = np.unique(injections.batch[injections.study], return_inverse=True)[1]
        steps.append(f"Each of {batches.max() + 1} batches centred on its own samples, as no QCs were named.")
    blank_mean = mean_intensity(corrected[injections.blank]) if injections.blank.any() else None
    normalise = settings.normalise
    if normalise == "auto":
        normalise = "pqn" if scale == "linear" and values.shape[1] >= FEWEST_FOR_PQN else "none"
    block = Block(name, corrected[injections.study], scale != "transformed", normalise, steady, blank_mean, batches)
    return block, steps


def guess_scale(name: str, values: Array) -> str:
    """Whether values are intensities or were transformed already. Any doubt is reported."""
    known = values[np.isfinite(values) & (values != 0)]
    if not len(known):
        raise InputError(f"{name}: the study samples have no values but zero.")
    low, high = known.min(), known.max()
    if high > LARGEST_LOG:
        if low < 0:
            raise InputError(
                f"{name} has values from {low:g} to {high:g}, and intensities are never negative. Give --input-scale "
                "linear to count negative values as not detected, or transformed to use all values as they are."
            )
        return "linear"
    if low < 0 or np.quantile(known, 0.99) < LOG_SPREAD * np.median(known):
        log.warning(
            f"{name} looks already logged or scaled (values from {low:.3g} to {high:.3g}), so it is not logged again. "
            "For fold changes give --input-scale log2, log10 or ln; if these are raw values, linear."
        )
        return "transformed"
    log.warning(
        f"{name} has small values (up to {high:.3g}), skewed like intensities, and is read as such. "
        "If it is already logged, give --input-scale log2, log10 or ln."
    )
    return "linear"


def mean_intensity(levels: Array) -> Array:
    """Over samples, counting what was not detected as zero."""
    return np.nansum(10.0**levels, axis=0) / len(levels)


def mean_detected(levels: Array) -> Array:
    """Over samples; NaN for a feature that none has."""
    count = np.isfinite(levels).sum(axis=0)
    return np.nansum(levels, axis=0) / np.where(count, count, np.nan)


def correct_by_qcs(levels: Array, injections: Injections) -> Array:
    """Subtract, in each batch, the trend of each feature in the pooled QCs."""
    batch = np.zeros(len(levels), int) if injections.batch is None else injections.batch
    overall, corrected = mean_detected(levels[injections.qc]), levels.copy()
    for name in np.unique(batch[np.union1d(injections.study, np.flatnonzero(injections.qc))]):
        rows = batch == name
        qc = rows & injections.qc
        if qc.sum() < FEWEST_QCS:
            place = "The run" if injections.batch is None else f"Batch {name}"
            raise InputError(f"{place} has {qc.sum()} pooled QCs, and correction needs {FEWEST_QCS}. Check --qc.")
        if injections.order is None:
            trend = mean_detected(levels[qc])
        else:
            trend = _drift(levels[qc], injections.order[qc], injections.order[rows])
        corrected[rows] -= np.nan_to_num(trend - overall)
    return corrected


def _drift(levels: Array, order: Array, wanted: Array) -> Array:
    """For each feature the curve, flat or smooth, that best predicts a QC that is left out."""
    seen = np.isfinite(levels)
    count, mean = seen.sum(axis=0), mean_detected(levels)
    best = np.nansum((levels - mean) ** 2, axis=0) * (count / np.maximum(count - 1, 1)) ** 2
    trend = np.tile(mean, (len(wanted), 1))
    span = np.ptp(order) or 1.0
    among = (order - order[:, None]) / span
    towards = (order - np.clip(wanted, order.min(), order.max())[:, None]) / span
    for width in DRIFT_WIDTHS:
        left_out = _local_line(levels, among, np.exp(-0.5 * (among / width) ** 2) * (1 - np.eye(len(order))))
        error = np.where(seen, (levels - left_out) ** 2, 0).sum(axis=0)
        curve = _local_line(levels, towards, np.exp(-0.5 * (towards / width) ** 2))
        better = (error < best) & (count >= FEWEST_QCS) & np.isfinite(curve).all(axis=0)
        best[better], trend[:, better] = error[better], curve[:, better]
    return trend


def _local_line(levels: Array, distance: Array, weight: Array) -> Array:
    """Weighted straight lines through levels (QCs, features), at points whose distances are (points, QCs)."""
    seen, filled = np.isfinite(levels).astype(float), np.nan_to_num(levels)
    s0, s1, s2 = ((weight * distance**power) @ seen for power in range(3))
    determinant = s0 * s2 - s1**2
    determinant[determinant <= 1e-9 * s0 * s2] = np.nan
    return (s2 * (weight @ filled) - s1 * ((weight * distance) @ filled)) / determinant


def _to_levels(values: Array, scale: str) -> tuple[Array, list[str]]:
    if scale == "linear":
        return np.log10(np.where(values > 0, values, np.nan)), ["Values read as intensities; zero is not detected."]
    if scale == "transformed":
        return values, ["Values taken as already transformed, and not logged again."]
    return values * LOG_SCALES[scale], [f"Values read as {scale} of intensities, and not logged again."]


def _steady(name: str, levels: Array, max_rsd: float) -> Array:
    """Features that at least half of the QCs have, with a small relative standard deviation."""
    if len(levels) < FEWEST_QCS:
        raise InputError(f"{name} has {len(levels)} pooled QCs, and their variation needs {FEWEST_QCS}. Check --qc.")
    steady = np.isfinite(levels).sum(axis=0) >= max(2, len(levels) / 2)
    intensity = 10.0 ** levels[:, steady]
    steady[steady] = 100 * np.nanstd(intensity, axis=0, ddof=1) <= max_rsd * np.nanmean(intensity, axis=0)
    return steady
