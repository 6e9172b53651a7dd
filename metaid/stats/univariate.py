"""Each feature on its own: effect size, test and false discovery rate."""

import numpy as np
from scipy import stats

from metaid.core.columns import Array, texts
from metaid.stats.preprocess import Prepared
from metaid.stats.study import Study


def compare_features(study: Study, data: Prepared) -> tuple[dict[str, Array], str]:
    """Columns with a cell for each feature, and the name of the test. A subject never counts twice."""
    response, levels = study.outcome, data.levels
    values, subjects = response.values, study.subjects
    first = np.unique(subjects, return_index=True)[1]
    design = response.targets().T
    if (values != values[first][subjects]).any():
        within, design = levels - _means(levels, subjects)[subjects], design - _means(design, subjects)[subjects]
        p, test = _f_test(within, design, len(first)), "F-test within subjects (the paired t-test, for pairs)"
        slopes = np.linalg.lstsq(design, within)[0]
    else:
        means, design = _means(levels, subjects), design[first] - design[first].mean(axis=0)
        slopes = np.linalg.lstsq(design, means - means.mean(axis=0))[0]
        if len(response.classes) == 2:
            p, test = _welch(means[values[first] == 0], means[values[first] == 1]), "Welch's t-test"
        else:
            p = _f_test(means - means.mean(axis=0), design, 1)
            test = "one-way ANOVA" if response.classes else "test of Pearson's correlation"
        test += " on subjects' means" if len(first) < len(subjects) else ""
    tested = data.kept & np.isfinite(p)
    q = np.full(len(p), np.nan)
    q[tested] = stats.false_discovery_control(p[tested])
    return {**_effects(study, slopes), "p_value": p, "q_value": q}, test


def _effects(study: Study, slopes: Array) -> dict[str, Array]:
    """Two classes: the second against the reference. More: the highest against the lowest."""
    classes = study.outcome.classes
    if not classes:
        return {"slope": slopes[0]}
    if len(classes) == 2:
        difference, highest = slopes[0], (slopes[0] > 0).astype(int)
    else:
        difference, highest = np.ptp(slopes, axis=0), slopes.argmax(axis=0)
    is_log10 = np.concatenate([np.full(block.levels.shape[1], block.is_log10) for block in study.blocks])
    log10_ratio = np.where(is_log10, difference, np.nan)
    return {
        "highest_in": texts(classes)[highest],
        "difference": difference,
        "fold_change": 10.0**log10_ratio,
        "log2_fold_change": log10_ratio * np.log2(10),
    }


def _means(values: Array, subjects: Array) -> Array:
    sums = np.zeros((subjects.max() + 1, values.shape[1]))
    np.add.at(sums, subjects, values)
    return sums / np.bincount(subjects)[:, None]


def _welch(first: Array, second: Array) -> Array:
    if min(len(first), len(second)) < 2:
        return np.full(first.shape[1], np.nan)
    summaries = [(part.mean(axis=0), part.std(axis=0, ddof=1), len(part)) for part in (first, second)]
    with np.errstate(divide="ignore", invalid="ignore"):
        return stats.ttest_ind_from_stats(*summaries[0], *summaries[1], equal_var=False).pvalue


def _f_test(levels: Array, design: Array, means_removed: int) -> Array:
    """Of a linear model, with both sides already centred."""
    slopes, _, rank, _ = np.linalg.lstsq(design, levels)
    fitted, freedom = design @ slopes, len(levels) - means_removed - rank
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (fitted**2).sum(axis=0) / ((levels - fitted) ** 2).sum(axis=0)
        return stats.f.sf(ratio * freedom / rank, rank, freedom)
