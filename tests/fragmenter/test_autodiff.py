import numpy as np
import pytest

from metaid.fragmenter.autodiff import Node, Tape


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("width", [1, 3, 4, 8])
def test_sums_of_rows_agree_with_numpy(width, relu):
    rng = np.random.default_rng(width)
    x, index = rng.standard_normal((2, 5), np.float32), rng.integers(-3, 2, (2, 200, width), np.int32)
    expected = np.where(index[..., None] >= 0, x[index.clip(0)], 0).sum(axis=(0, 2))
    found = Tape().add((Node(x), index[0]), (Node(x), index[1]), relu=relu).value
    np.testing.assert_allclose(found, np.maximum(expected, 0) if relu else expected, atol=1e-5)


def test_a_saturated_exponential_passes_only_gradients_that_lead_back():
    tape, x = Tape(np.random.default_rng(0)), Node(np.array([50.0, 50.0, -50.0, -50.0]))
    tape.exp(x).receive(np.array([1.0, -1.0, 1.0, -1.0]))
    tape.backward()
    assert np.sign(x.gradient).tolist() == [1, 0, 0, -1]
