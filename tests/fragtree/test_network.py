import numpy as np
import pytest

from metaid.fragtree.search.describe import Description
from metaid.fragtree.search.network import FormulaNetwork, log_softmax
from metaid.fragtree.training import network
from metaid.fragtree.training.network import FormulaExample, fit_network


def random_example(rng):
    """The right candidate is the one with the most vertices whose first column is high."""
    sizes = rng.integers(1, 9, 5)
    vertices, offsets = rng.normal(size=(sizes.sum(), 3)).astype(np.float32), np.append(0, sizes.cumsum())
    truth = np.add.reduceat(np.maximum(vertices[:, 0], 0), offsets[:-1]).argmax()
    whole = rng.normal(50, 10, (5, 2)).astype(np.float32)
    return FormulaExample(Description(whole, 7 + 3 * vertices, offsets, np.full(5, 0.5, np.float32)), truth)


def test_gradients_equal_finite_differences(monkeypatch):
    monkeypatch.setattr(network, "_DROPOUT", 0.0)
    rng = np.random.default_rng(0)
    batch = [random_example(rng) for _ in range(3)]
    net = FormulaNetwork(*(array / np.float64(10) for array in network._random_network(2, 3, rng).arrays()))
    scales = network._ColumnScales(
        rng.normal(size=2), rng.uniform(0.5, 2, 2), rng.normal(size=3), rng.uniform(0.5, 2, 3)
    )

    def loss():
        raw = network._absorb_scales(net, scales)
        return -np.mean([log_softmax(raw.log_odds(each.description))[each.truth] for each in batch])

    for array, gradient in zip(net.arrays(), network._gradients(net, batch, scales, rng), strict=True):
        direction, before = rng.normal(size=array.shape), loss()
        array += 1e-7 * direction
        assert (loss() - before) / 1e-7 == pytest.approx((gradient * direction).sum(), rel=1e-3, abs=1e-6)


def test_the_network_learns_a_sum_over_vertices():
    rng = np.random.default_rng(0)
    examples = [random_example(rng) for _ in range(1200)]
    net = fit_network(examples[200:])
    assert np.mean([net.log_odds(each.description).argmax() == each.truth for each in examples[:200]]) > 0.85
