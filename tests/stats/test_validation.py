import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from metaid.core.errors import InputError
from metaid.stats.design import draw_folds, draw_rounds
from metaid.stats.methods import METHODS
from metaid.stats.pls import Q2_PER_COMPONENT, fit_opls, predict_pls
from metaid.stats.preprocess import prepare
from metaid.stats.settings import Model
from metaid.stats.study import Response
from tests.stats.builders import make_study, planted_levels

CLASSIFIERS = ["opls", "plsda", "svm", "ann", "ga"]


def fit(method, study, jobs=1, **settings):
    return METHODS[method].fit(study, prepare(study), Model(**{"permutations": 0} | settings), jobs)


@pytest.mark.parametrize("columns", [1, 3])
def test_pls_from_inner_products_is_scikit_learns(columns):
    rng = np.random.default_rng(columns)
    x, targets = rng.normal(size=(30, 50)), rng.normal(size=(2, columns, 24))
    x -= x[:24].mean(axis=0)
    predicted = predict_pls(x[:24], targets, x[24:], 1, 4)
    for version, index in np.ndindex(2, 4):
        peer = PLSRegression(index + 1, scale=False, tol=1e-18, max_iter=9999).fit(x[:24], targets[version].T)
        np.testing.assert_allclose(predicted[version, index].T, peer.predict(x[24:]), atol=1e-6)


def test_single_precision_gives_the_same_predictions(monkeypatch):
    rng = np.random.default_rng(0)
    x, targets = rng.normal(size=(60, 500)), 1000 + rng.normal(size=(2, 1, 50))
    x -= x[:50].mean(axis=0)
    exact = predict_pls(x[:50], targets, x[50:], 1, 10)
    monkeypatch.setattr("metaid.stats.pls.MOST_IN_DOUBLE", 0)
    np.testing.assert_allclose(predict_pls(x[:50], targets, x[50:], 1, 10), exact, atol=1e-4, rtol=0)


def test_opls_fits_as_pls_with_as_many_components():
    data = np.random.default_rng(0).normal(size=(20, 31))
    data -= data.mean(axis=0)
    x, y = data[:, 1:], data[:, 0]
    scores = fit_opls(x, y, 2)[0]
    np.testing.assert_allclose(y @ scores[:, 1:], 0, atol=1e-9)
    fitted = scores[:, 0] * (y @ scores[:, 0]) / (scores[:, 0] @ scores[:, 0])
    np.testing.assert_allclose(fitted, PLSRegression(3, scale=False).fit(x, y).predict(x), atol=1e-9)


def test_shared_inner_fits_equal_plain_nested_cross_validation():
    rng = np.random.default_rng(1)
    levels = 5 + rng.normal(size=(40, 6)) @ rng.normal(size=(6, 6)) / 5
    y = levels @ rng.normal(size=6) + rng.normal(0, 0.2, 40)
    study = make_study(y, levels, numeric=True, normalise="none")
    validation = fit("pls", study, folds=4).validation
    folds, expected, choices = validation.folds, np.empty(40), []

    def predict(train, test, components):
        x = (levels - levels[train].mean(axis=0)) / levels[train].std(axis=0, ddof=1)
        return PLSRegression(components, scale=False).fit(x[train], y[train]).predict(x[test])

    for outer in range(4):
        train, inner = folds != outer, [folds == fold for fold in range(4) if fold != outer]
        press = [sum(((predict(train & ~test, test, n) - y[test]) ** 2).sum() for test in inner) for n in range(1, 7)]
        choices.append(1 + np.argmin(press / (train.sum() * y[train].var()) + Q2_PER_COMPONENT * np.arange(6)))
        expected[~train] = predict(train, ~train, choices[-1])
    assert max(choices) > 1
    np.testing.assert_allclose(validation.predictions[:, 0], expected)
    assert validation.figures["Q2"] == pytest.approx(1 - ((y - expected) ** 2).mean() / y.var())


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_a_held_out_sample_has_no_say_in_its_fold(method):
    classes = np.arange(24) % 2
    levels = planted_levels(classes, 60)
    before = fit(method, make_study(classes, levels)).validation
    levels[0] = np.where(np.arange(60) % 3, levels[0, ::-1], np.nan)
    after = fit(method, make_study(classes, levels)).validation
    mates = np.flatnonzero(before.folds == before.folds[0])[1:]
    np.testing.assert_allclose(after.predictions[mates], before.predictions[mates], atol=1e-9)
    assert not np.allclose(after.predictions, before.predictions)


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_shuffled_labels_give_chance(method):
    classes, areas = np.arange(40) % 2, []
    for seed in range(8):
        study = make_study(np.random.default_rng(seed).permutation(classes), planted_levels(classes, 200, seed=seed))
        areas.append(fit(method, study).validation.figures["AUC"])
    assert np.mean(areas) == pytest.approx(0.5, abs=0.12)


def test_p_values_are_uniform_without_an_effect():
    classes = np.arange(10) % 2
    studies = (make_study(classes, planted_levels(classes, 30, effect=0, seed=seed)) for seed in range(60))
    p = np.array([fit("opls", study, permutations=39).validation.figures["p_value"] for study in studies])
    assert (p <= 0.05).mean() <= 0.1
    assert p.mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("method", ["plsda", "opls", "ga"])
def test_planted_markers_are_recovered(method):
    classes = np.arange(60) % 2
    result = fit(method, make_study(classes, planted_levels(classes, 1000)))
    assert (np.argsort(result.importance)[-10:] < 10).sum() >= 7


@pytest.mark.parametrize("method", CLASSIFIERS[1:])
def test_three_unequal_classes(method):
    classes = np.repeat([0, 1, 2], [24, 10, 6])
    study = make_study(classes, planted_levels(classes, 60, markers=18, effect=3))
    validation = fit(method, study, permutations=3).validation
    margins = validation.predictions
    assert validation.figures["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(classes, margins.argmax(1)))
    assert validation.figures["AUC"] == pytest.approx(roc_auc_score(study.response.targets().T, margins))
    assert validation.figures["balanced_accuracy"] > 0.9
    np.testing.assert_array_equal(fit(method, study, jobs=2, permutations=3).validation.permuted, validation.permuted)


def test_replicates_pose_as_an_effect_unless_grouped():
    subjects = np.repeat(np.arange(16), 4)
    classes = subjects % 2
    levels = planted_levels(np.arange(16) % 2, 200, effect=0)[subjects]
    levels += np.random.default_rng(0).normal(0, 0.02, levels.shape)
    assert fit("opls", make_study(classes, levels)).validation.figures["Q2"] > 0.8
    grouped = fit("opls", make_study(classes, levels, subjects=subjects), permutations=50).validation
    assert grouped.figures["p_value"] > 0.05


@pytest.mark.parametrize("paired", [False, True])
def test_folds_and_permutations_keep_the_design(paired):
    subjects = np.repeat(np.arange(8), 2 if paired else [1, 2, 3, 2, 2, 1, 3, 2])
    response = Response("y", (np.arange(16) if paired else subjects) % 2, ("a", "b"))
    rng = np.random.default_rng(0)
    rounds = draw_rounds(response, subjects, draw_folds(response, subjects, 7, rng), 200, rng)
    versions = np.vstack([one.values for one in rounds])
    assert len(versions) == 201
    assert (versions[0] == response.values).all()
    assert len(np.unique(versions, axis=0)) > 40
    for one in rounds:
        assert len(set(zip(subjects, one.folds, strict=True))) == 8
        for values in one.values:
            assert len(set(zip(subjects, values, strict=True))) == (16 if paired else 8)
            assert len(set(zip(one.folds, values, strict=True))) == 2 * (one.folds.max() + 1)


def test_five_against_five_can_be_significant():
    classes = np.arange(10) % 2
    study = make_study(classes, planted_levels(classes, 40, markers=20, effect=6))
    assert fit("opls", study, permutations=500).validation.figures["p_value"] < 0.03


def test_too_few_samples():
    classes = np.array([0, 0, 0, 0, 1, 1, 1])
    with pytest.raises(InputError, match=r"Too few samples.*B has 3"):
        fit("svm", make_study(classes, planted_levels(classes, 20)))
