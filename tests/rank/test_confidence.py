import numpy as np
import pytest

from metaid.evaluation.metrics import calibration_error
from metaid.rank.confidence.classifier import Classifier
from metaid.rank.confidence.fdr import least_confidence, q_values
from metaid.rank.confidence.lists import share_out
from metaid.rank.confidence.shares import CaseRatios, RunShares

SEPARATION = 2.0


def exact_log_ratios(rng, is_yes):
    """For evidence that is Gaussian around SEPARATION under a yes, and around 0 under a no."""
    return SEPARATION * (rng.normal(size=len(is_yes)) + SEPARATION * is_yes) - SEPARATION**2 / 2


def simulate_run(real, listed, count):
    rng = np.random.default_rng(0)
    is_real = rng.random(count) < real
    is_listed = is_real & (rng.random(count) < listed)
    return CaseRatios(exact_log_ratios(rng, is_real), exact_log_ratios(rng, is_listed)), is_listed


@pytest.mark.parametrize(("real", "listed"), [(0.95, 0.0), (0.95, 0.9), (0.5, 0.2), (0.7, 0.6)])
def test_a_run_gives_its_own_shares_and_calibrated_probabilities(real, listed, monkeypatch):
    monkeypatch.setattr("metaid.rank.confidence.shares._MOST_INDEPENDENT", 3000)  # these ratios are exact
    ratios, is_listed = simulate_run(real, listed, 3000)
    shares = RunShares.fit(ratios)
    assert (shares.real, shares.listed) == pytest.approx((real, listed), abs=0.05)
    assert calibration_error(shares.probabilities(ratios)[1], is_listed) < 0.025


def test_a_small_run_stays_cautious_and_has_a_wide_interval():
    small, large = (RunShares.fit(simulate_run(1, 1, count)[0]) for count in (1, 400))
    assert small.listed < 0.55 and large.listed > 0.9

    def width(shares):
        low, high = shares.summary.split("interval ")[1].split(")")[0].replace("%", "").split(" to ")
        return int(high) - int(low)

    assert width(small) > 2 * width(large)


def test_a_feature_without_candidates_is_never_listed_and_a_skipped_one_does_not_count():
    ratios, _ = simulate_run(0.9, 0.5, 200)
    more = CaseRatios.concatenate([ratios, CaseRatios(np.array([3.0, np.nan]), np.full(2, -np.inf))])
    shares = RunShares.fit(more)
    real, listed = shares.probabilities(more)
    assert listed[-2] == 0 and real[-2] > 0.99
    assert shares.listed == pytest.approx(RunShares.fit(ratios).listed, abs=0.002)


def test_likelihood_ratios_do_not_depend_on_how_common_a_yes_was():
    rng = np.random.default_rng(0)
    for share in (0.2, 0.8):
        labels = rng.random(8000) < share
        classifier = Classifier.fit(exact_log_ratios(rng, labels)[:, None], labels)
        assert classifier.log_ratio(np.array([[-1.5], [0], [1.5]])) == pytest.approx([-1.5, 0, 1.5], abs=0.35)


def test_ties_share_equally_and_the_best_is_never_below_the_next():
    assert share_out(0.9, np.array([4.0, 4.0, 1.0])).tolist() == [0.5, 0.5, 0]
    assert share_out(0.1, np.array([2.0, 2.0])).tolist() == [0.5, 0.5]
    chances = share_out(0.05, np.array([4.0, 3.9, 1.0]))
    assert chances.sum() == pytest.approx(1) and (np.diff(chances) <= 1e-12).all()


def test_a_q_value_is_the_mean_error_of_the_hits_that_are_as_sure():
    confidence = np.array([0.5, np.nan, 1.0, 0.8, 0.8])
    found = q_values(confidence)
    np.testing.assert_allclose(found, [0.225, np.nan, 0, 0.4 / 3, 0.4 / 3])
    assert (confidence >= least_confidence(confidence, found, 0.15)).tolist() == [False, False, True, True, True]
    assert least_confidence(confidence[3:], found[3:], 0.1) > 1
    assert np.isnan(q_values(np.array([np.nan]))).all()
