"""Linear models against statsmodels, and the moderation of variances and the AUC's interval against their theory."""

import numpy as np
import pytest
from scipy.stats import norm
from statsmodels.regression.linear_model import OLS
from statsmodels.regression.mixed_linear_model import MixedLM

from metaid.inputs.study import load_study
from metaid.stats.intervals import auc_interval
from metaid.stats.linear_models import fit_linear_model, fit_mixed_model, fit_within_subjects, moderate
from metaid.stats.preprocess import prepare
from metaid.stats.settings import Preprocessing, Samples
from metaid.stats.univariate import compare_features
from metaid.stats.validation import area_under_roc


@pytest.mark.parametrize(("response", "adjust", "term"), [("gender", "age,bmi", 3), ("age", "bmi,gender", 1)])
def test_adjusted_tests_of_sacurine_are_those_of_statsmodels(reference_data, response, adjust, term):
    table, metadata = (reference_data / f"studies/sacurine/sacurine_{n}.tsv" for n in ("dataMatrix", "sampleMetadata"))
    study = load_study([table], metadata, Samples(response, adjust=adjust), Preprocessing(), "single").study
    columns = compare_features(study, prepare(study))[0]
    described = np.loadtxt(metadata, str, skiprows=1)
    design = np.column_stack([np.ones(183), described[:, 1:3].astype(float), described[:, 3] == "M"])
    fits = [OLS(levels, design).fit() for levels in np.loadtxt(table, str, delimiter="\t")[1:, 1:].astype(float)]
    np.testing.assert_allclose(columns["unmoderated_p_value"], [fit.pvalues[term] for fit in fits], rtol=1e-8)
    np.testing.assert_allclose(columns.get("slope", columns.get("difference")), [fit.params[term] for fit in fits])


def repeated_measures(subjects):
    rng = np.random.default_rng(0)
    terms = (np.arange(len(subjects)) % 2)[:, None] * 1.0
    covariates = np.column_stack([np.ones(len(subjects)), rng.normal(size=len(subjects))])
    levels = rng.normal(size=(subjects.max() + 1, 3))[subjects] * [1, 2, 4] + rng.normal(size=(len(subjects), 3))
    return levels + terms, terms, covariates


def test_pairs_with_a_covariate_are_fitted_as_by_statsmodels():
    subjects = np.arange(30) // 2
    levels, terms, covariates = repeated_measures(subjects)
    design = np.column_stack([terms, covariates[:, 1], np.eye(15)[subjects]])
    expected = [OLS(one, design).fit().pvalues[0] for one in levels.T]
    np.testing.assert_allclose(fit_within_subjects(levels, terms, covariates, subjects).p_values(), expected)


def test_pairs_among_single_samples_are_fitted_as_by_statsmodels():
    subjects = np.concatenate([np.arange(40) // 2, 20 + np.arange(20)])
    levels, terms, covariates = repeated_measures(subjects)
    fit = fit_mixed_model(levels, terms, covariates, subjects)
    peers = [MixedLM(one, np.hstack([terms, covariates]), subjects).fit() for one in levels.T]
    np.testing.assert_allclose(fit.slopes[0], [peer.params[0] for peer in peers], atol=0.01)
    np.testing.assert_allclose(np.sqrt(fit.variance * fit.unscaled), [peer.bse[0] for peer in peers], rtol=0.04)


def test_moderation_recovers_the_prior_and_keeps_p_values_uniform():
    rng = np.random.default_rng(0)
    levels = rng.normal(size=(6, 20_000)) * np.sqrt(8 / rng.chisquare(8, 20_000))
    fit = moderate(fit_linear_model(levels, np.arange(6.0)[:, None] % 2, np.ones((6, 1))), [np.arange(20_000)])
    assert fit.freedom[0] == pytest.approx(4 + 8, abs=0.7)
    assert (fit.p_values() < 0.05).mean() == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("true", [0.6, 0.95])
def test_the_interval_of_an_auc_covers_it(true):
    classes = np.arange(24) % 2
    margins = np.random.default_rng(0).normal(size=(2000, 1, 24)) + np.sqrt(2) * norm.ppf(true) * classes
    low, high = auc_interval(area_under_roc(classes[None] * 1.0, margins), 12, 12)
    assert 0.94 <= ((low <= true) & (true <= high)).mean() <= 0.995
