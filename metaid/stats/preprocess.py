"""Filtering, normalisation, imputation and scaling: fitted on training samples, and applied to all.

No step looks at the response, so one fold's result serves every permutation of it.
"""

from dataclasses import dataclass, fields

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray
from metaid.core.errors import InputError
from metaid.stats.censoring import impute_censored
from metaid.stats.quality import FEWEST_FOR_PQN, mean_intensity
from metaid.stats.settings import Preprocessing
from metaid.stats.study import Study, TableBlock

KEPT, UNSTEADY, IN_BLANKS, RARE, CONSTANT, STANDARD = range(6)
STATUS_NAMES = ("ok", "unsteady_in_qcs", "in_blanks", "rarely_detected", "constant", "internal_standard")
WELL_DETECTED = 0.9  # the share of samples that a feature needs to take part in PQN


@dataclass(frozen=True)
class Prepared:
    """The preprocessed values of all tables, side by side. A removed feature keeps its column of `x`, as zeros."""

    x: FloatArray  # (samples, features): freed of covariates, centred and scaled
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
    covariates = np.column_stack([np.zeros((len(train), 0)), *(study.covariates[name] for name in study.regressed_out)])
    parts = [_prepare_block(block, train, covariates, study.preprocessing) for block in study.blocks]
    if len(parts) == 1:
        return parts[0]
    return Prepared(*(np.hstack([getattr(part, field.name) for part in parts]) for field in fields(Prepared)))


def describe(block: TableBlock, status: IntArray, study: Study) -> list[str]:
    """A sentence for each step of a table's preprocessing, given its features' `Prepared.status`."""
    settings = study.preprocessing
    removed = np.bincount(status, minlength=len(STATUS_NAMES))
    steps = []
    if block.blank_mean is not None:
        steps.append(f"{removed[IN_BLANKS]:,} features removed: mean under {settings.blank_ratio:g} times the blanks'.")
    steps.append(
        f"{removed[RARE] + removed[CONSTANT]:,} features removed: constant, or detected in under "
        f"{settings.min_detected:.0%} of samples (or in one). {removed[KEPT]:,} of {len(status):,} remain."
    )
    normalised = {"pqn": "Normalised by probabilistic quotients (PQN).", "total": "Normalised by total intensity."}
    if block.is_standard is not None:
        normalised["given"] = f"Normalised by internal standards ({block.is_standard.sum()}), which are then left out."
    else:
        normalised["given"] = f"Normalised by '{settings.normalise_by}'."
    steps.append(normalised.get(block.normalise, "Not normalised."))
    if missing := np.isnan(block.levels[:, status == KEPT]).mean():
        low = "half the feature's minimum" if block.is_log10 else "the feature's minimum"
        fill = "the feature's median" if settings.impute == "median" else low
        how = "imputed below each sample's detection limit" if settings.impute == "censored" else f"set to {fill}"
        steps.append(f"Missing values ({missing:.1%}) {how}.")
    if study.regressed_out:
        steps.append(f"Effects of {', '.join(study.regressed_out)} removed by regression.")
    scale = ("Log10 values" if settings.log else "Intensities") if block.is_log10 else "Values"
    scaled = {"unit": " and scaled to unit variance", "pareto": " and Pareto-scaled", "centre": ""}[settings.scaling]
    return [*steps, f"{scale} centred{scaled}."]


def _prepare_block(block: TableBlock, train: BoolArray, covariates: FloatArray, settings: Preprocessing) -> Prepared:
    status = _filter_features(block, block.levels[train], settings)
    levels = np.where(status == KEPT, block.levels, np.nan)
    dilution = _dilution(levels, train, block, settings.impute == "censored")[:, None]
    levels -= dilution
    fill = _imputed_values(levels, train, block.is_log10, settings.impute)
    if settings.impute == "censored":
        impute_censored(levels, dilution if block.qc_shift is None else dilution + block.qc_shift, train, fill)
    np.copyto(levels, fill, where=np.isnan(levels))
    x = _regress_out(levels, covariates, train) if covariates.size else levels
    x = 10.0**x if block.is_log10 and not settings.log else x
    centred = x[train]
    mean = centred.mean(axis=0)
    centred -= mean
    x = x - mean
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
    if block.is_standard is not None:
        status[block.is_standard] = STANDARD
    return status


def _dilution(levels: FloatArray, train: BoolArray, block: TableBlock, is_censored: bool) -> FloatArray:
    """The log10 of each sample's dilution factor, relative to the training samples."""
    if block.factors is not None:
        return block.factors - np.median(block.factors[train])
    if block.normalise == "pqn":
        levels = _well_detected(levels, train) if is_censored else levels
        return np.nan_to_num(_row_medians(levels - _row_medians(levels[train].T)))
    if block.normalise == "total":
        total = np.nansum(10.0**levels, axis=1)
        level = np.log10(np.where(total > 0, total, np.nan))
        return np.nan_to_num(level - _row_medians(level[None, train]))
    return np.zeros(len(levels))


def _well_detected(levels: FloatArray, train: BoolArray) -> FloatArray:
    """The features that nearly all samples have, or else the most often detected, with their minimum where missing.

    Near the detection limit a dilute sample shows only its high values, and would seem less dilute than it is.
    """
    detected = np.isfinite(levels)[train].sum(axis=0)
    enough = max(1, min(WELL_DETECTED * train.sum(), np.sort(detected)[-FEWEST_FOR_PQN:][0]))
    common = levels.compress(detected >= enough, axis=1)
    minimum = np.fmin.reduce(common, axis=0, where=train[:, None], initial=np.nan)
    np.copyto(common, minimum, where=np.isnan(common) & (detected[detected >= enough] > train.sum() / 2))
    return common


def _regress_out(levels: FloatArray, covariates: FloatArray, train: BoolArray) -> FloatArray:
    """The levels without the covariates' effects, as the training samples show them. Batches are thus centred."""
    centred = covariates - covariates[train].mean(axis=0)
    return levels - centred @ (np.linalg.pinv(centred * train[:, None], rtol=1e-9) @ levels)


def _imputed_values(levels: FloatArray, train: BoolArray, is_log10: bool, method: str) -> FloatArray:
    """For each feature, the value that replaces a missing one. If censored, that is one below every sample's limit."""
    if method == "median":
        return np.nan_to_num(_row_medians(levels[train].T))
    minimum = np.fmin.reduce(levels, axis=0, where=train[:, None], initial=np.nan)
    return np.nan_to_num(minimum - np.log10(2) if is_log10 else minimum)


def _row_medians(values: FloatArray) -> FloatArray:
    """Each row's median, ignoring NaN. Many times faster than `np.nanmedian`, which would dominate cross-validation."""
    ordered = np.array(values, order="C")
    ordered.sort(axis=1)
    count = np.isfinite(ordered).sum(axis=1)
    rows = np.arange(len(ordered))
    return (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2
