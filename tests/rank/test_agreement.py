import numpy as np
import pytest

from metaid.rank.evidence.agreement import Gradient, fit_bias


def simulate(count, gradient, right_share=0.6, seed=0):
    """Anchors' heads, times and confidences. A wrong anchor's compound is some way from its hit."""
    rng = np.random.default_rng(seed)
    heads = np.column_stack([rng.normal(size=count), rng.normal(0, 0.1, (count, 3))])
    index = heads[:, 0] + rng.normal(0, 1, count) * np.where(rng.random(count) < right_share, 0.15, 0.7)
    return heads, gradient(index), np.full(count, right_share)


@pytest.mark.parametrize(
    "gradient", [lambda z: 500 + 150 * z, lambda z: 500 + 400 * np.tanh(z), lambda z: 500 - 99 * z]
)
def test_a_gradient_is_recovered_whatever_its_shape_or_direction(gradient):
    fitted = Gradient.fit(*simulate(400, gradient), (0, 1000))
    index = np.linspace(-1.5, 1.5, 7)
    np.testing.assert_allclose(fitted.predict(np.column_stack([index, np.zeros((7, 3))])), gradient(index), atol=40)
    assert fitted.line.wide_scale > 2 * fitted.line.scale
    close, far = fitted.line.log_ratios(np.array([0.0, 150.0]), np.array([0.5, 0.5]))[0]
    assert close > 0 > far


@pytest.mark.parametrize("count", [3, 30, 300])
def test_times_that_structures_do_not_explain_get_no_weight(count):
    for seed in range(10):
        heads, rt_s, confidence = simulate(count, lambda z: 500 + 150 * z, seed=seed)
        assert Gradient.fit(heads, np.roll(rt_s, 1), confidence, (0, 1000)) is None
    assert Gradient.fit(heads, 0 * rt_s + 60, confidence, (60, 60)) is None


def test_a_run_s_bias_in_cross_sections_is_taken_off_and_nonsense_widens_the_scale():
    rng, sure = np.random.default_rng(0), np.full(200, 0.8)
    unknown, biased = fit_bias(np.zeros(0), np.zeros(0), 0.015), fit_bias(rng.normal(0.04, 0.015, 200), sure, 0.015)
    assert unknown.coefficients[0] == pytest.approx(0, abs=1e-6)
    assert 0.015 < unknown.scale < 0.03
    assert biased.coefficients[0] == pytest.approx(0.04, abs=0.005)
    assert fit_bias(rng.normal(0, 0.5, 200), sure, 0.015).scale > 0.2
