"""Univariate statistics: each feature's effect size with its interval, p-value and false discovery rate."""

import numpy as np
from scipy import stats

from metaid.core.columns import Array, FloatArray, IntArray, texts
from metaid.stats.design import combine_codes
from metaid.stats.intervals import LEVEL, auc_interval
from metaid.stats.linear_models import (
    LinearFit,
    fit_linear_model,
    fit_mixed_model,
    fit_within_subjects,
    group_means,
    moderate,
)
from metaid.stats.preprocess import Prepared
from metaid.stats.study import Study
from metaid.stats.validation import area_under_roc

SIGNIFICANCE = 0.05


def compare_features(study: Study, data: Prepared) -> tuple[dict[str, Array], str]:
    """Test each feature against the response. Returns columns with a cell for each feature, and the test's name.

    Samples of one subject are never treated as independent: those with the same response are averaged, and the others
    are compared within the subject.
    """
    response = study.outcome
    units = combine_codes(study.subjects, response.values)
    first = np.unique(units, return_index=True)[1]
    values, subjects = response.values[first], study.subjects[first]
    levels = group_means(data.levels, units)
    terms = response.targets(values).T
    covariates = group_means(np.column_stack([np.ones(len(units)), *study.covariates.values()]), units)
    further: dict[str, Array] = {}
    is_paired = subjects.max() + 1 < len(subjects)
    if study.covariates or is_paired:
        fit, test = _fit_design(levels, terms, covariates, subjects)
        further["unmoderated_p_value"] = fit.p_values()
        features = np.arange(len(data.kept))
        fit = moderate(fit, [features[table][data.kept[table]] for table in study.columns])
        test += " with moderated variances"
    elif len(response.classes) == 2:
        fit, test = _welch(levels[values == 0], levels[values == 1]), "Welch's t-test"
    else:
        fit = fit_linear_model(levels, terms, covariates)
        test = "one-way ANOVA" if response.classes else "test of Pearson's correlation"
    if len(first) < len(units):
        test += " on subjects' means"
    if study.covariates:
        test += f", adjusted for {', '.join(study.covariates)}"
    p = np.where(data.kept, fit.p_values(), np.nan)
    columns = {**_effects(study, fit), "p_value": p, "q_value": q_values(p), **further}
    if len(response.classes) == 2:
        area = area_under_roc(terms.T, group_means(data.x, units).T[:, None].round(9))
        low, high = auc_interval(area, *np.bincount(values))
        columns |= {"auc": area, "auc_low": low, "auc_high": high}
    return columns, test


def q_values(p: FloatArray) -> FloatArray:
    """Benjamini and Hochberg's q-values. A p-value of NaN is no test."""
    q = np.full(len(p), np.nan)
    q[np.isfinite(p)] = stats.false_discovery_control(p[np.isfinite(p)])
    return q


def _fit_design(
    levels: FloatArray, terms: FloatArray, covariates: FloatArray, subjects: IntArray
) -> tuple[LinearFit, str]:
    """Fit the model that suits the subjects: each has one response, each has several, or some have several."""
    sizes = np.bincount(subjects)
    if sizes.max() == 1:
        return fit_linear_model(levels, terms, covariates), "linear model"
    if sizes.min() > 1:
        return fit_within_subjects(levels, terms, covariates, subjects), "linear model within subjects"
    return fit_mixed_model(levels, terms, covariates, subjects), "linear mixed model"


def _welch(first: FloatArray, second: FloatArray) -> LinearFit:
    """Welch's t-test, as a fit whose variance is that of the difference. It is NaN if a group has one member."""
    difference = second.mean(axis=0) - first.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = [part.var(axis=0) / (len(part) - 1) for part in (first, second)]
        variance = errors[0] + errors[1]
        freedom = variance**2 / (errors[0] ** 2 / (len(first) - 1) + errors[1] ** 2 / (len(second) - 1))
    freedom[variance == 0] = 1  # as in SciPy
    return LinearFit(difference[None], difference**2, np.ones(len(variance)), variance, freedom, 1)


def _effects(study: Study, fit: LinearFit) -> dict[str, Array]:
    """Effect sizes as columns. Two classes compare the second with the reference; more, the highest with the lowest."""
    classes, slopes = study.outcome.classes, fit.slopes
    ends = {"low": slopes[0] - fit.margins(LEVEL), "high": slopes[0] + fit.margins(LEVEL)}
    if not classes:
        return {"slope": slopes[0]} | {f"slope_{side}": end for side, end in ends.items()}
    if len(classes) == 2:
        difference = slopes[0]
        highest = (difference > 0).astype(int)
    else:
        difference = np.ptp(slopes, axis=0)
        highest = slopes.argmax(axis=0)
        ends = {}  # the extremes were picked from the data, so the usual interval would be too narrow
    to_log10 = np.where(study.is_log10, 1.0, np.nan)
    return {
        "highest_in": texts(classes)[highest],
        "difference": difference,
        **{f"difference_{side}": end for side, end in ends.items()},
        "fold_change": 10.0 ** (difference * to_log10),
        **{f"fold_change_{side}": 10.0 ** (end * to_log10) for side, end in ends.items()},
        "log2_fold_change": difference * to_log10 * np.log2(10),
    }
