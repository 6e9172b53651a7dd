"""Univariate statistics: each feature's effect size, p-value and false discovery rate."""

import numpy as np
from scipy import stats

from metaid.core.columns import Array, FloatArray, IntArray, texts
from metaid.stats.preprocess import Prepared
from metaid.stats.study import Study


def compare_features(study: Study, data: Prepared) -> tuple[dict[str, Array], str]:
    """Test each feature against the response. Returns columns with a cell for each feature, and the test's name.

    Samples of one subject are never treated as independent: they are averaged, or compared within the subject.
    """
    response = study.outcome
    values, subjects = response.values, study.subjects
    first = np.unique(subjects, return_index=True)[1]  # one sample of each subject
    design = response.targets().T
    if (values != values[first][subjects]).any():  # the response varies within subjects
        within = data.levels - _subject_means(data.levels, subjects)[subjects]
        design = design - _subject_means(design, subjects)[subjects]
        slopes = np.linalg.lstsq(design, within)[0]
        p = _f_test(within, design, len(first))
        test = "F-test within subjects (the paired t-test, for pairs)"
    else:
        means = _subject_means(data.levels, subjects)
        centred = means - means.mean(axis=0)
        design = design[first] - design[first].mean(axis=0)
        slopes = np.linalg.lstsq(design, centred)[0]
        if len(response.classes) == 2:
            p = _welch(means[values[first] == 0], means[values[first] == 1])
            test = "Welch's t-test"
        else:
            p = _f_test(centred, design, 1)
            test = "one-way ANOVA" if response.classes else "test of Pearson's correlation"
        if len(first) < len(subjects):
            test += " on subjects' means"
    tested = data.kept & np.isfinite(p)
    q = np.full(len(p), np.nan)
    q[tested] = stats.false_discovery_control(p[tested])
    return {**_effects(study, slopes), "p_value": p, "q_value": q}, test


def _effects(study: Study, slopes: FloatArray) -> dict[str, Array]:
    """Effect sizes as columns. Two classes compare the second with the reference; more, the highest with the lowest."""
    classes = study.outcome.classes
    if not classes:
        return {"slope": slopes[0]}
    if len(classes) == 2:
        difference = slopes[0]
        highest = (difference > 0).astype(int)
    else:
        difference = np.ptp(slopes, axis=0)
        highest = slopes.argmax(axis=0)
    is_log10 = np.concatenate([np.full(block.levels.shape[1], block.is_log10) for block in study.blocks])
    log10_ratio = np.where(is_log10, difference, np.nan)
    return {
        "highest_in": texts(classes)[highest],
        "difference": difference,
        "fold_change": 10.0**log10_ratio,
        "log2_fold_change": log10_ratio * np.log2(10),
    }


def _subject_means(values: FloatArray, subjects: IntArray) -> FloatArray:
    sums = np.zeros((subjects.max() + 1, values.shape[1]))
    np.add.at(sums, subjects, values)
    return sums / np.bincount(subjects)[:, None]


def _welch(first: FloatArray, second: FloatArray) -> FloatArray:
    """Each feature's p-value by Welch's t-test, or NaN if a group has one member."""
    if min(len(first), len(second)) < 2:
        return np.full(first.shape[1], np.nan)
    summaries = [(part.mean(axis=0), part.std(axis=0, ddof=1), len(part)) for part in (first, second)]
    with np.errstate(divide="ignore", invalid="ignore"):
        return stats.ttest_ind_from_stats(*summaries[0], *summaries[1], equal_var=False).pvalue


def _f_test(levels: FloatArray, design: FloatArray, means_removed: int) -> FloatArray:
    """Each feature's p-value for a linear model.

    `levels` and `design` are already centred, which took `means_removed` degrees of freedom.
    """
    slopes, _, rank, _ = np.linalg.lstsq(design, levels)
    fitted = design @ slopes
    freedom = len(levels) - means_removed - rank
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (fitted**2).sum(axis=0) / ((levels - fitted) ** 2).sum(axis=0)
        return stats.f.sf(ratio * freedom / rank, rank, freedom)
