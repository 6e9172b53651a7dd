"""Filtering, normalisation, imputation and scaling: fitted on training samples, and applied to all.

No step looks at the response, so one fold's result serves every permutation of it.
"""

from dataclasses import dataclass, fields

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray
from metaid.core.errors import InputError
from metaid.stats.quality import mean_detected, mean_intensity
from metaid.stats.settings import Preprocessing
from metaid.stats.study import Study, TableBlock

KEPT, UNSTEADY, IN_BLANKS, RARE, CONSTANT = range(5)
STATUS_NAMES = ("ok", "unsteady_in_qcs", "in_blanks", "rarely_detected", "constant")


@dataclass(frozen=True)
class Prepared:
    """The preprocessed values of all tables, side by side. A removed feature keeps its column of `x`, as zeros."""

    x: FloatArray  # (samples, features): centred and scaled
    levels: FloatArray  # (samples, features): normalised and imputed, on the scale of `TableBlock.levels`
    status: IntArray  # (features,): KEPT, or why not
    dilution: FloatArray  # (samples, blocks): what normalisation subtracted

    @property
    def kept(self) -> BoolArray:
        """A mask of the features that passed every filter."""
        return self.status == KEPT


def prepare(study: Study, train: BoolArray | None = None) -> Prepared:
    """Preprocess all samples, with parameters fitted on the samples of the mask `train` (by default, all)."""
    train = np.ones(len(study.samples), bool) if train is None else train
    parts = [_prepare_block(block, train, study.preprocessing) for block in study.blocks]
    if len(parts) == 1:
        return parts[0]
    return Prepared(*(np.hstack([getattr(part, field.name) for part in parts]) for field in fields(Prepared)))


def describe(block: TableBlock, status: IntArray, settings: Preprocessing) -> list[str]:
    """A sentence for each step of a table's preprocessing, given its features' `Prepared.status`."""
    removed = np.bincount(status, minlength=len(STATUS_NAMES))
    steps = []
    if block.blank_mean is not None:
        steps.append(f"{removed[IN_BLANKS]:,} features removed: mean under {settings.blank_ratio:g} times the blanks'.")
    steps.append(
        f"{removed[RARE] + removed[CONSTANT]:,} features removed: constant, or detected in under "
        f"{settings.min_detected:.0%} of samples (or in one). {removed[KEPT]:,} of {len(status):,} remain."
    )
    normalised = {"pqn": "Normalised by probabilistic quotients (PQN).", "total": "Normalised by total intensity."}
    steps.append(normalised.get(block.normalise, "Not normalised."))
    if missing := np.isnan(block.levels[:, status == KEPT]).mean():
        low = "half the feature's minimum" if block.is_log10 else "the feature's minimum"
        fill = "the feature's median" if settings.impute == "median" else low
        steps.append(f"Missing values ({missing:.1%}) set to {fill}.")
    scale = ("Log10 values" if settings.log else "Intensities") if block.is_log10 else "Values"
    scaled = {"unit": " and scaled to unit variance", "pareto": " and Pareto-scaled", "centre": ""}[settings.scaling]
    return [*steps, f"{scale} centred{scaled}."]


def _prepare_block(block: TableBlock, train: BoolArray, settings: Preprocessing) -> Prepared:
    status = _filter_features(block, block.levels[train], settings)
    levels = np.where(status == KEPT, block.levels, np.nan)
    dilution = _dilution(levels, train, block.normalise)[:, None]
    levels -= dilution
    if block.batches is not None:
        _centre_batches(levels, train, block.batches)
    levels = np.where(np.isnan(levels), _imputed_values(levels[train], block.is_log10, settings.impute), levels)
    x = 10.0**levels if block.is_log10 and not settings.log else levels
    mean = x[train].mean(axis=0)
    x = x - mean
    centred = x[train]
    deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred) / (len(centred) - 1))
    status[(status == KEPT) & (deviation <= 1e-12 * np.abs(mean))] = CONSTANT
    if not (status == KEPT).any():
        raise InputError(
            f"{block.name}: no feature passes the filters. Check --blank, --qc and --min-detected against the table."
        )
    power = {"unit": 1.0, "pareto": 0.5, "centre": 0.0}[settings.scaling]
    x /= np.where(status == KEPT, deviation**power, np.inf)
    return Prepared(x, levels, status, dilution)


def _filter_features(block: TableBlock, levels: FloatArray, settings: Preprocessing) -> IntArray:
    """Each feature's status, from the `levels` of the training samples."""
    detected = np.isfinite(levels).sum(axis=0)
    status = np.full(levels.shape[1], KEPT, np.int8)
    # Constant features must be found before normalisation, which would make them vary with the dilution.
    status[(detected == len(levels)) & (levels == levels[0]).all(axis=0)] = CONSTANT
    status[detected < max(2, settings.min_detected * len(levels))] = RARE
    if block.blank_mean is not None:
        status[mean_intensity(levels) < settings.blank_ratio * block.blank_mean] = IN_BLANKS
    status[~block.steady] = UNSTEADY
    return status


def _dilution(levels: FloatArray, train: BoolArray, method: str) -> FloatArray:
    """The log10 of each sample's dilution factor, relative to the training samples."""
    if method == "pqn":
        return np.nan_to_num(_row_medians(levels - _row_medians(levels[train].T)))
    if method == "total":
        total = np.nansum(10.0**levels, axis=1)
        level = np.log10(np.where(total > 0, total, np.nan))
        return np.nan_to_num(level - _row_medians(level[None, train]))
    return np.zeros(len(levels))


def _centre_batches(levels: FloatArray, train: BoolArray, batches: IntArray) -> None:
    """Shift each batch, in place, so that its training samples have the mean of all training samples."""
    overall = mean_detected(levels[train])
    for batch in np.unique(batches[train]):
        levels[batches == batch] -= np.nan_to_num(mean_detected(levels[train & (batches == batch)]) - overall)


def _imputed_values(levels: FloatArray, is_log10: bool, method: str) -> FloatArray:
    """For each feature, the value that replaces a missing one."""
    if method == "median":
        return np.nan_to_num(_row_medians(levels.T))
    minimum = np.fmin.reduce(levels, axis=0)
    return np.nan_to_num(minimum - np.log10(2) if is_log10 else minimum)


def _row_medians(values: FloatArray) -> FloatArray:
    """Each row's median, ignoring NaN. Many times faster than `np.nanmedian`, which would dominate cross-validation."""
    ordered = np.array(values, order="C")
    ordered.sort(axis=1)
    count = np.isfinite(ordered).sum(axis=1)
    rows = np.arange(len(ordered))
    return (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2
