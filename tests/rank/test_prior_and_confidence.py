import numpy as np
import pytest

from metaid.core.columns import Ragged
from metaid.evaluation.metrics import calibration_error
from metaid.rank.confidence.model import Confidence, describe_list
from metaid.rank.scores.prior import BOUNDS, Prior, contenders, prior_scores, traits_of

PRIOR = Prior(np.array([5.0, 5.0]), np.array([3.0, 3.0]))
SEPARATION = 2.5


def random_traits(rng, count):
    return traits_of(rng.random(count), rng.random(count) < 0.1)


def log_likelihoods(rng, is_truth):
    """Exact ones, for evidence that is Gaussian around SEPARATION for the truth and around 0 for the rest."""
    return SEPARATION * (rng.normal(size=len(is_truth)) + SEPARATION * is_truth) - SEPARATION**2 / 2


def simulate_run(weights, features):
    rng = np.random.default_rng(0)
    traits = [random_traits(rng, 20) for _ in range(features)]
    truths = [(prior_scores(own, np.array(weights)) + rng.gumbel(size=20)).argmax() for own in traits]
    return Ragged.of([log_likelihoods(rng, np.arange(20) == truth) for truth in truths], float), np.concatenate(traits)


@pytest.mark.parametrize("weights", [(0.0, 0.0), (8.0, 3.0), (2.0, 5.0)])
def test_a_run_s_weights_are_recovered_without_its_answers(weights):
    np.testing.assert_allclose(PRIOR.fit_to_run(*simulate_run(weights, 3000)), weights, atol=0.7)


def test_a_weight_without_spread_and_an_empty_run_keep_the_usual():
    scores, traits = simulate_run((0.0, 0.0), 300)
    fitted = Prior(PRIOR.usual, np.array([0.0, 3.0])).fit_to_run(scores, traits)
    assert fitted[0] == 5
    assert fitted[1] < 4.5
    np.testing.assert_array_equal(PRIOR.fit_to_run(Ragged.of([[]], float), traits[:0]), PRIOR.usual)


@pytest.mark.parametrize("seed", range(10))
def test_contenders_hold_the_top_under_any_weights(seed):
    rng = np.random.default_rng(seed)
    context = rng.random((500, 3)) < [0.02, 0.1, 0.01]
    scores, traits = rng.normal(0, 5, 500), np.column_stack([random_traits(rng, 500), context * [1, 4, 1]])
    kept = contenders(scores, traits, 5)
    assert kept.sum() < 150
    for weights in [*rng.uniform(*BOUNDS.T, (50, 5)), *BOUNDS.T]:
        assert kept[np.argsort(-scores - prior_scores(traits, weights))[:5]].all()


def test_confidence_is_calibrated_on_new_lists_and_shared_among_ties():
    rng = np.random.default_rng(0)

    def make_list():
        is_truth = (np.arange(rng.choice([1, 3, 30])) == 0) & (rng.random() < 0.6)
        scores = log_likelihoods(rng, is_truth)
        order = np.argsort(-scores)
        return (
            describe_list(scores[order], 0 * scores, scores[order[:1]]),
            is_truth.any(),
            is_truth[order[0]],
            scores[order],
        )

    confidence = Confidence.fit(*map(np.array, zip(*(make_list()[:3] for _ in range(6000)), strict=True)))

    def confidences(description, scores, has_spectrum):
        return confidence.of(description, scores, has_spectrum, confidence.listed_log_odds(description))

    lists = [make_list() for _ in range(3000)]
    found = [confidences(description, scores, True) for description, *_, scores in lists]
    assert calibration_error(np.array([own[0] for own in found]), np.array([entry[2] for entry in lists])) < 0.05
    assert all(own.sum() < 1 and (np.diff(own) <= 1e-12).all() for own in found)
    scores = np.array([4.0, 4.0, 1.0])
    first, second, third = confidences(describe_list(scores, 0 * scores, scores[:1]), scores, True)
    assert 0.5 > first == second >= third
    sure = np.array([9.0, -5.0, -6.0])
    with_spectrum, without = (confidences(describe_list(sure, 0 * sure, sure[:1]), sure, s)[0] for s in (True, False))
    assert with_spectrum > 0.9 > without
