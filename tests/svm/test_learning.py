from dataclasses import astuple

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from metaid.svm.nystroem import NystroemSvms
from metaid.svm.platt import fit_platt
from metaid.svm.solver import FINE, fit_svms
from metaid.svm.weights import kernel_weights

TRAINING = 900


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1300, 8))
    scores = (points @ rng.normal(size=(8, 6))).T + rng.normal(0, 0.3, (6, len(points)))
    labels = np.array([s > np.quantile(s, q) for s, q in zip(scores, [0.5, 0.7, 0.9, 0.97, 0.2, 0.05], strict=True)])
    costs = np.where(np.arange(len(points)) < TRAINING, 2, 0)
    return rbf_kernel(points, gamma=0.15).astype(np.float32), labels, costs


def test_svms_agree_with_svc_on_held_out_points(problem):
    kernel, labels, costs = problem
    fitted = fit_svms(kernel, labels, costs)
    coefficients, biases, values = fitted.levels * fitted.steps[:, None], fitted.biases, fitted.values
    np.testing.assert_allclose(values, coefficients @ kernel + biases[:, None], atol=1e-3)
    assert not coefficients[:, TRAINING:].any()
    oracles = [SVC(C=2, kernel="precomputed").fit(kernel[:TRAINING, :TRAINING], y[:TRAINING]) for y in labels]
    expected = np.array([oracle.decision_function(kernel[TRAINING:, :TRAINING]) for oracle in oracles])
    assert np.abs(values[:, TRAINING:] - expected).mean() < FINE[-1]
    assert ((values[:, TRAINING:] > 0) == (expected > 0)).mean() >= 0.995


def test_an_svm_does_not_depend_on_those_fitted_beside_it(problem):
    kernel, labels, costs = problem
    solutions = (astuple(fit_svms(kernel, some, costs)) for some in (labels[2:3], labels))
    for alone, together in zip(*solutions, strict=True):
        np.testing.assert_array_equal(alone[0], together[2])


def test_svms_on_landmarks_agree_with_svc_on_the_approximated_kernel(problem):
    kernel, labels, costs = problem
    order = np.random.default_rng(0).permutation(len(kernel))  # so that some landmarks are held out
    kernel, labels, costs, count = kernel[np.ix_(order, order)], labels[:3, order], costs[order], 300
    held_out, square = costs == 0, kernel[:count, :count]
    solve = NystroemSvms(square, lambda rows: kernel[rows, :count], len(kernel), held_out[:count], jobs=2)
    fitted = solve(labels, costs, FINE)
    assert not fitted.levels[:, held_out[:count]].any()
    values = fitted.steps[:, None] * fitted.levels @ kernel[:count, held_out] + fitted.biases[:, None]
    np.testing.assert_allclose(values, fitted.values[:, held_out], atol=0.15)
    shown = np.flatnonzero(~held_out[:count])
    inverse = np.linalg.inv(square[np.ix_(shown, shown)] + 0.02 * np.eye(len(shown)))
    approximated = kernel[:, shown] @ inverse @ kernel[shown][:, ~held_out]
    oracles = [SVC(C=2, kernel="precomputed").fit(approximated[~held_out], y[~held_out]) for y in labels]
    expected = np.array([oracle.decision_function(approximated[held_out]) for oracle in oracles])
    assert ((values > 0) == (expected > 0)).mean() >= 0.98


def test_platt_equals_logistic_regression_on_smoothed_targets():
    rng = np.random.default_rng(1)
    values = rng.normal(-1, 1, 3000).astype(np.float32)
    labels = rng.random(3000) < 1 / (1 + np.exp(-3 * values + 1))
    targets = np.where(labels, (labels.sum() + 1) / (labels.sum() + 2), 1 / ((~labels).sum() + 2))
    oracle = LogisticRegression(alpha=1e-9, tol=1e-9)
    oracle.fit(np.tile(values, 2)[:, None], np.repeat([1, 0], 3000), np.r_[targets, 1 - targets])
    slopes, intercepts = fit_platt(values[None], labels[None])
    assert (slopes[0], intercepts[0]) == pytest.approx((oracle.coef_[0, 0], oracle.intercept_[0]), abs=5e-3)


def test_platt_stays_finite_on_separable_and_constant_values():
    labels = np.tile(np.arange(50) < 3, (2, 1))
    slopes, intercepts = fit_platt(np.array([np.where(labels[0], 1, -1), -np.ones(50)], np.float32), labels)
    assert slopes[0] + intercepts[0] == pytest.approx(np.log(4), abs=0.01)  # odds of (3 + 1) / (3 + 2)
    assert -3 < intercepts[1] - slopes[1] < -2


def test_alignf_equals_a_direct_optimisation():
    rng = np.random.default_rng(2)
    views = rng.normal(size=(4, 60, 3))
    targets = np.sign(views[0] + 0.6 * views[1])
    kernels = np.array([rbf_kernel(view, gamma=0.2) for view in views])
    centring = np.eye(60) - 1 / 60
    centred, ideal = centring @ kernels @ centring, centring @ targets @ targets.T @ centring
    best = minimize(lambda v: ((np.tensordot(v, centred, 1) - ideal) ** 2).sum(), np.ones(4), bounds=[(0, None)] * 4).x
    weights = kernel_weights(kernels, targets, "alignf")
    np.testing.assert_allclose(weights, best / best.sum(), atol=1e-3)
    assert weights[0] > weights[1] > weights[2:].max()
    np.testing.assert_allclose(kernel_weights(kernels, targets, "blend"), (weights + 0.25) / 2)
