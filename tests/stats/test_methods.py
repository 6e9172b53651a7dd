from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from metaid.report.stats_plots import hotelling_radii
from metaid.stats import unsupervised
from metaid.stats.ga import evolve, separation
from metaid.stats.preprocess import prepare
from metaid.stats.settings import Model
from metaid.stats.svm import MultipleKernelSvm, svm
from metaid.stats.univariate import compare_features
from tests.stats.builders import make_study, planted_levels


@pytest.mark.parametrize("combine", ["sum", "product"])
def test_svm_weighs_the_informative_table(combine):
    classes = np.arange(60) % 2
    tables = planted_levels(classes, 40, effect=0, seed=1), planted_levels(classes, 30, effect=2)
    study = make_study(classes, *tables)
    result = svm(study, prepare(study), Model(permutations=0, combine=combine), 1)
    assert result.figures["weight of table1"] > 0.8
    assert result.validation.figures["AUC"] > 0.95
    assert set(np.argsort(result.importance)[-5:]) <= set(range(40, 50))


@pytest.mark.parametrize("combine", ["sum", "product"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_svm_gradient_is_the_finite_difference(kernel, combine):
    rng = np.random.default_rng(0)
    x, dual, weights = rng.normal(size=(8, 5)), rng.normal(size=8), np.array([0.3, 0.7])
    machine = MultipleKernelSvm([slice(0, 2), slice(2, 5)], Model(kernel=kernel, combine=combine))

    def margins(points):
        return machine.combine(machine.kernels(x, points), weights)[8:] @ dual

    slopes = np.column_stack([(margins(x + step) - margins(x - step)) / 2e-6 for step in 1e-6 * np.eye(5)])
    np.testing.assert_allclose(machine.gradient(x, machine.kernels(x, x[:0]), weights, dual), slopes, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_best_of_all_panels(seed):
    rng = np.random.default_rng(seed)
    effects, covariance = rng.normal(size=(24, 2)), (np.corrcoef(rng.normal(size=(24, 12))) + np.eye(24)) / 2
    panels = np.array(list(combinations(range(24), 4)))
    best = panels[separation(panels, effects, covariance).argmax()]
    assert evolve(effects, covariance, 4, rng).tolist() == best.tolist()


def test_kmeans_and_som_find_three_clusters():
    classes = np.arange(45) % 3
    study = make_study(classes, planted_levels(classes, 60, markers=30, effect=5))
    clusters = unsupervised.kmeans(study, prepare(study), Model(), 1)
    assert (clusters.figures["clusters"], clusters.figures["adjusted_rand_index"]) == (3, 1)
    assert clusters.importance[:30].min() > clusters.importance[30:].max()
    result = unsupervised.som(study, prepare(study), Model(grid=(5, 7)), 1)
    nodes = list(zip(result.samples["map_row"] - 1, result.samples["map_column"] - 1, strict=True))
    assert len(set(zip(nodes, classes, strict=True))) == len(set(nodes)) > 3
    u_matrix = result.arrays["u_matrix"]
    assert np.mean([u_matrix[node] for node in nodes]) < u_matrix.mean()


def test_the_ellipse_holds_most_scores():
    scores = np.random.default_rng(0).normal(size=(5000, 2)) * [3, 1]
    assert (((scores / hotelling_radii(scores)) ** 2).sum(axis=1) < 1).mean() == pytest.approx(0.95, abs=0.01)


def test_single_features_are_tested_as_scipy_does():
    index = np.arange(24)
    x = planted_levels(index % 2, 12)
    means = (x[::2] + x[1::2]) / 2

    def compare(values, **options):
        study = make_study(values, x, normalise="none", **options)
        return compare_features(study, prepare(study))[0]

    cases = [
        (compare(index % 2), stats.ttest_ind(x[::2], x[1::2], equal_var=False)),
        (compare(index % 2, subjects=index // 2), stats.ttest_rel(x[::2], x[1::2])),
        (compare(index // 12, subjects=index // 2), stats.ttest_ind(means[:6], means[6:], equal_var=False)),
        (compare(index % 3), stats.f_oneway(x[::3], x[1::3], x[2::3])),
        (compare(index * 1.5, numeric=True), stats.pearsonr(x, index[:, None], axis=0)),
    ]
    for columns, expected in cases:
        np.testing.assert_allclose(columns.get("unmoderated_p_value", columns["p_value"]), expected.pvalue)
        np.testing.assert_allclose(columns["q_value"], stats.false_discovery_control(columns["p_value"]))
    interval = cases[0][1].confidence_interval()
    np.testing.assert_allclose(cases[0][0]["fold_change_low"], 10**-interval.high)
    np.testing.assert_allclose(cases[0][0]["auc"], stats.mannwhitneyu(x[1::2], x[::2]).statistic / 144)
    for columns, _ in cases[:2]:
        np.testing.assert_allclose(columns["fold_change"], stats.gmean(10 ** x[1::2]) / stats.gmean(10 ** x[::2]))
    three = np.array([x[code::3].mean(axis=0) for code in range(3)])
    np.testing.assert_allclose(cases[3][0]["difference"], np.ptp(three, axis=0))
