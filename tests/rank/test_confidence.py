import numpy as np
import pytest

from metaid.evaluation.metrics import calibration_error
from metaid.rank.confidence.classifier import Classifier
from metaid.rank.confidence.junk_share import JunkShare

SEPARATION = 2.0


def exact_log_ratios(rng, is_yes):
    """For evidence that is Gaussian around SEPARATION under a yes, and around 0 under a no."""
    return SEPARATION * (rng.normal(size=len(is_yes)) + SEPARATION * is_yes) - SEPARATION**2 / 2


def test_likelihood_ratios_do_not_depend_on_how_common_a_yes_was():
    rng = np.random.default_rng(0)
    for share in (0.2, 0.8):
        labels = rng.random(8000) < share
        classifier = Classifier.fit(exact_log_ratios(rng, labels)[:, None], labels)
        assert classifier.log_ratio(np.array([[-1.5], [0], [1.5]])) == pytest.approx([-1.5, 0, 1.5], abs=0.35)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.7])
def test_a_run_gives_its_own_share_of_junk_and_calibrated_probabilities(share):
    rng = np.random.default_rng(0)
    is_real = rng.random(3000) >= share
    ratios = exact_log_ratios(rng, is_real)
    junk = JunkShare.fit(ratios)
    assert junk.share == pytest.approx(share, abs=0.05)
    assert calibration_error(junk.probability_real(ratios), is_real) < 0.04


def test_a_small_run_stays_near_the_usual_share_and_a_skipped_feature_does_not_count():
    junk = JunkShare.fit(np.array([7.0, np.nan]))
    assert junk == JunkShare.fit(np.array([7.0]))
    assert 0.25 < junk.share < JunkShare().share
    assert junk.probability_real(np.array([np.nan])).tolist() == [0]
