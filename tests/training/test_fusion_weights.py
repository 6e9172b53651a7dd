import numpy as np

from metaid.training.fusion_weights import fit_weights


def test_fusion_recovers_the_weights_that_chose_the_truths():
    rng = np.random.default_rng(0)
    weights, scales = np.array([2.0, 0.01, 0.0]), np.array([1, 100, 1])
    lists = [rng.normal(size=(rng.integers(2, 20), 3)) * scales for _ in range(3000)]
    truths = [int((terms @ weights + rng.gumbel(size=len(terms))).argmax()) for terms in lists]
    np.testing.assert_allclose(fit_weights(lists, truths) * scales, weights * scales, atol=0.1)
