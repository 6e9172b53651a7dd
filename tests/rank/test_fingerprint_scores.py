from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from metaid.core.columns import Ragged
from metaid.rank.scores.fingerprints import measure_bits, score_fingerprints

STATES = np.array(list(product([False, True], repeat=5)))
CANDIDATES = Ragged.of([np.flatnonzero(state) for state in STATES], np.int32)
P = np.array([0.9, 0.7, 0.4, 0.2, 0.03])


@pytest.fixture(scope="module")
def statistics():
    rng = np.random.default_rng(0)
    labels = np.logical_xor.accumulate(rng.random((5, 4000)) < [[0.5], [0.1], [0.1], [0.1], [0.1]])  # a chain
    probabilities = 1 / (1 + np.exp(1 - 2 * labels + rng.normal(size=4000) + rng.normal(size=labels.shape)))
    return measure_bits(probabilities, labels, labels)


def test_platt_scores_follow_their_definitions(statistics):
    platt = np.where(STATES, np.log(P), np.log(1 - P)).sum(axis=1)
    agreed = (STATES & (P > 0.5)) @ np.log(1 - statistics.sensitivity)
    agreed += (~STATES & (P < 0.5)) @ np.log(1 - statistics.specificity)
    scores = score_fingerprints(P, statistics, CANDIDATES)
    np.testing.assert_allclose(scores[:, :2].T, [platt, 0.75 * platt + 0.25 * agreed], atol=1e-4)


def test_the_network_finds_a_chain_of_bits(statistics):
    assert statistics.parent.tolist() == [0, 0, 1, 2, 3]
    assert (statistics.covariance[1:] > 0).all()


def test_the_network_without_covariance_is_the_platt_score(statistics):
    scores = score_fingerprints(P, replace(statistics, covariance=0 * statistics.covariance), CANDIDATES)
    np.testing.assert_allclose(scores[:, 2], scores[:, 0], atol=1e-4)


def test_the_network_is_a_distribution_with_the_given_margins_and_covariances(statistics):
    scores = score_fingerprints(P, replace(statistics, covariance=np.full((5, 2, 2), 0.01, np.float32)), CANDIDATES)
    chances = np.exp(scores[:, 2])
    np.testing.assert_allclose([chances.sum(), *(chances @ STATES)], [1, *P], atol=1e-5)
    assert chances @ (STATES[:, 1] & STATES[:, 2]) == pytest.approx(P[1] * P[2] + 0.01, abs=1e-5)
