from types import SimpleNamespace

import matchms
import numpy as np
import pytest

from metaid.core.columns import Ragged
from metaid.related.similar import find_similar
from metaid.spectra.cosine import Fragments, cosines


def fragments(precursors, peaks, heights, polarity=1):
    mz, intensity = Ragged.of(peaks, float), Ragged.of(heights, np.float32)
    signs = np.broadcast_to(polarity, len(mz))
    return Fragments.of(SimpleNamespace(precursor_mz=np.array(precursors), polarity=signs, mz=mz, intensity=intensity))


@pytest.fixture(scope="module")
def crowded():
    """Peaks so close that most have several partners; some spectra have none, and one pair has thousands."""
    rng = np.random.default_rng(0)
    peaks = [np.sort(rng.uniform(100, 100.2, size)) for size in (0, 1, 5, 20, 20, 130, 130)]
    return fragments(200 + rng.uniform(0, 0.1, 7), peaks, [rng.integers(1, 50, len(own)) for own in peaks])


def slow_cosine(spectra, first, second, modified):
    shifts = {0, (spectra.precursor_mz[first] - spectra.precursor_mz[second]) * modified}
    a, b = (list(enumerate(zip(spectra.mz[row], spectra.weight[row], strict=True))) for row in (first, second))
    shifts = [shift for shift in sorted(shifts, key=abs) if shift == 0 or abs(shift) > 0.01]
    pairs = [(x * y, i, j) for s in shifts for i, (m, x) in a for j, (n, y) in b if abs(m - n - s) <= 0.01]
    total, left, right = 0, set(), set()
    for product, i, j in sorted(pairs, key=lambda pair: pair[0])[::-1]:
        if i not in left and j not in right:
            total, left, right = total + product, left | {i}, right | {j}
    return total, len(left)


@pytest.mark.parametrize("modified", [False, True])
def test_cosines_equal_their_definition(crowded, modified):
    first, second = np.divmod(np.arange(49), 7)
    expected = [slow_cosine(crowded, *pair, modified) for pair in zip(first, second, strict=True)]
    np.testing.assert_allclose(np.column_stack(cosines(crowded, first, crowded, second, modified)), expected)


def test_cosines_equal_matchms_s(crowded):
    spectra = [
        matchms.Spectrum(mz, weight**2, {"precursor_mz": 200.0})
        for mz, weight in zip(crowded.mz, crowded.weight, strict=True)
    ]
    peer, (first, second) = matchms.similarity.CosineGreedy(0.01, intensity_power=0.5), np.divmod(np.arange(36), 6)
    expected = [float(peer.pair(spectra[a + 1], spectra[b + 1])["score"]) for a, b in zip(first, second, strict=True)]
    np.testing.assert_allclose(cosines(crowded, first + 1, crowded, second + 1)[0], expected, atol=1e-3)


def test_the_network_links_analogues_of_one_polarity_and_names_the_change():
    core = np.array([77.039, 91.054, 119.049, 147.044, 165.055, 193.05])
    peaks = [core, core + np.r_[0, 0, 0, 1, 1, 1] * 14.0157, core, core + 0.3, core + np.r_[0, 0, 0, 0, 1, 1] * 33.3]
    spectra = fragments([211.06, 225.0757, 211.06, 300.0, 244.36], peaks, [np.ones(6)] * 5, np.array([1, 1, -1, 1, 1]))
    edges = find_similar(spectra)
    found = set(zip(edges.first, edges.second, edges.kind, edges.label, strict=True))
    assert {(0, 1, "biotransformation", "methylation"), (0, 4, "similar spectrum", "")} <= found
    assert not {2, 3} & {*edges.first, *edges.second}
