"""Quality control before cross-validation: a table's scale, and the steps that use only blanks and pooled QCs."""

import logging
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, TextArray
from metaid.core.errors import InputError
from metaid.stats.settings import LOG_SCALES, Preprocessing
from metaid.stats.study import TableBlock

log = logging.getLogger(__name__)

LARGEST_LOG = 45.0  # log2 of 3.5e13, beyond any detector
LOG_SPREAD = 4.0  # logarithms stay within this multiple of their median; intensities span decades
FEWEST_FOR_PQN = 30  # with fewer features, the markers themselves move the median quotient
FEWEST_QCS = 3
DRIFT_WIDTHS = (0.12, 0.25, 0.5, 4.0)  # of the smoothing window, as shares of the run; the last is a straight line


@dataclass(frozen=True)
class Injections:
    """The role, batch and injection order of every sample of one table."""

    study: IntArray  # the rows of the study samples, in the study's order
    blank: BoolArray
    qc: BoolArray
    batch: TextArray | None = None
    order: FloatArray | None = None


def make_block(
    name: str, values: FloatArray, injections: Injections, settings: Preprocessing
) -> tuple[TableBlock, list[str]]:
    """Log and QC-correct a table's values (samples, features). Also returns a sentence for each step taken."""
    scale = settings.input_scale if settings.input_scale != "auto" else guess_scale(name, values[injections.study])
    if scale == "transformed" and (injections.blank.any() or injections.qc.any() or settings.normalise == "total"):
        raise InputError(
            f"{name}: blanks, QCs and total normalisation need intensities, but the values are already transformed. "
            "Say how with --input-scale log2, log10 or ln, or linear if they are not."
        )
    levels, steps = _to_levels(values, scale)
    shift = None
    corrected = levels
    steady = np.ones(values.shape[1], bool)
    if injections.qc.any():
        if injections.batch is not None or injections.order is not None:
            trend = trend_in_qcs(levels, injections)
            corrected, shift = levels - trend, trend[injections.study]
            what = "Batch offsets" if injections.order is None else "Drift and batch offsets"
            steps.append(f"{what} corrected by {injections.qc.sum()} pooled QCs.")
        steady = _steady_in_qcs(name, corrected[injections.qc], settings.max_qc_rsd)
        steps.append(f"{(~steady).sum():,} features removed: RSD over {settings.max_qc_rsd:g}% or absent in the QCs.")
    blank_mean = mean_intensity(corrected[injections.blank]) if injections.blank.any() else None
    normalise = settings.normalise
    if normalise == "auto":
        normalise = "pqn" if scale == "linear" and values.shape[1] >= FEWEST_FOR_PQN else "none"
    block = TableBlock(name, corrected[injections.study], scale != "transformed", normalise, steady, blank_mean, shift)
    return block, steps


def guess_scale(name: str, values: FloatArray) -> str:
    """Guess whether values are intensities ("linear") or already "transformed", and warn if in doubt."""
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


def mean_intensity(levels: FloatArray) -> FloatArray:
    """Each feature's mean intensity, from log10 levels (samples, features). What was not detected counts as zero."""
    return np.nansum(10.0**levels, axis=0) / len(levels)


def mean_detected(levels: FloatArray) -> FloatArray:
    """Each feature's mean level over the samples in which it was detected, or NaN if there are none."""
    count = np.isfinite(levels).sum(axis=0)
    return np.nansum(levels, axis=0) / np.where(count, count, np.nan)


def trend_in_qcs(levels: FloatArray, injections: Injections) -> FloatArray:
    """What to subtract from `levels`: in each batch, the trend of each feature in the pooled QCs."""
    batch = np.zeros(len(levels), int) if injections.batch is None else injections.batch
    overall = mean_detected(levels[injections.qc])
    shift = np.zeros_like(levels)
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
        shift[rows] = np.nan_to_num(trend - overall)
    return shift


def _drift(levels: FloatArray, order: FloatArray, wanted: FloatArray) -> FloatArray:
    """Each feature's drift at the injection orders `wanted`, from QCs with `levels` that were injected at `order`.

    The curve is flat or one of the `DRIFT_WIDTHS`, whichever predicts the QCs best when each is left out in turn.
    """
    seen = np.isfinite(levels)
    count = seen.sum(axis=0)
    mean = mean_detected(levels)
    # The flat curve comes first. Its leave-one-out error has a closed form.
    least_error = np.nansum((levels - mean) ** 2, axis=0) * (count / np.maximum(count - 1, 1)) ** 2
    trend = np.tile(mean, (len(wanted), 1))
    span = np.ptp(order) or 1.0
    to_qcs = (order - order[:, None]) / span
    to_wanted = (order - np.clip(wanted, order.min(), order.max())[:, None]) / span
    for width in DRIFT_WIDTHS:
        left_out = _local_line(levels, to_qcs, np.exp(-0.5 * (to_qcs / width) ** 2) * (1 - np.eye(len(order))))
        error = np.where(seen, (levels - left_out) ** 2, 0).sum(axis=0)
        curve = _local_line(levels, to_wanted, np.exp(-0.5 * (to_wanted / width) ** 2))
        better = (error < least_error) & (count >= FEWEST_QCS) & np.isfinite(curve).all(axis=0)
        least_error[better] = error[better]
        trend[:, better] = curve[:, better]
    return trend


def _local_line(levels: FloatArray, distance: FloatArray, weight: FloatArray) -> FloatArray:
    """Local linear regression of levels (QCs, features) at some points. `distance` and `weight` are (points, QCs)."""
    seen = np.isfinite(levels).astype(float)
    filled = np.nan_to_num(levels)
    s0, s1, s2 = ((weight * distance**power) @ seen for power in range(3))
    determinant = s0 * s2 - s1**2
    determinant[determinant <= 1e-9 * s0 * s2] = np.nan
    return (s2 * (weight @ filled) - s1 * ((weight * distance) @ filled)) / determinant


def _to_levels(values: FloatArray, scale: str) -> tuple[FloatArray, list[str]]:
    """Values as `TableBlock.levels`, and a sentence that says how they were read."""
    if scale == "linear":
        return np.log10(np.where(values > 0, values, np.nan)), ["Values read as intensities; zero is not detected."]
    if scale == "transformed":
        return values, ["Values taken as already transformed, and not logged again."]
    return values * LOG_SCALES[scale], [f"Values read as {scale} of intensities, and not logged again."]


def _steady_in_qcs(name: str, levels: FloatArray, max_rsd: float) -> BoolArray:
    """A mask of the features that at least half of the QCs have, with a relative standard deviation within limits."""
    if len(levels) < FEWEST_QCS:
        raise InputError(f"{name} has {len(levels)} pooled QCs, and their variation needs {FEWEST_QCS}. Check --qc.")
    steady = np.isfinite(levels).sum(axis=0) >= max(2, len(levels) / 2)
    intensity = 10.0 ** levels[:, steady]
    steady[steady] = 100 * np.nanstd(intensity, axis=0, ddof=1) <= max_rsd * np.nanmean(intensity, axis=0)
    return steady
