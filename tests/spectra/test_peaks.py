import numpy as np
import pytest

from metaid.core.columns import Ragged
from metaid.spectra.peaks import MERGE_FLOOR_DA, MERGE_PPM, merge_peaks, tidy_peaks


def tidy(peaks, is_profile=False):
    mz, intensity, _ = tidy_peaks(Ragged.of([[], peaks, [(1, 1)]], float, 2), np.array([False, is_profile, False]))
    assert mz[2].tolist() == [1]
    return mz[1], intensity[1]


def test_peaks_are_sorted_without_zeros_or_repeats():
    mz, intensity = tidy([(90, 1), (50, 0), (70, 2), (90, 4), (0, 3)])
    assert (mz.tolist(), intensity.tolist()) == ([70, 90], [2, 5])


@pytest.mark.parametrize("is_marked", [True, False])
@pytest.mark.parametrize("has_zeros", [True, False])
def test_profiles_give_the_centres_of_their_peaks(is_marked, has_zeros):
    centres, heights = np.array([100.00071, 100.02032, 100.09, 101.0033]), np.array([1000, 400, 50, 80])
    grid = np.arange(99.9, 101.1, 0.002)
    signal = (heights * np.exp(-0.5 * ((grid[:, None] - centres) / 0.004) ** 2)).sum(axis=1).round(3)
    signal[signal < 1] = 0
    mz, intensity = tidy(np.column_stack([grid, signal])[has_zeros | (signal > 0)], is_marked)
    assert mz == pytest.approx(centres, abs=2e-5)
    assert intensity == pytest.approx(heights, rel=0.04)


def test_dense_centroids_are_not_taken_for_a_profile():
    mz = np.sort(np.random.default_rng(0).uniform(50, 100, 5000))
    assert len(tidy(np.column_stack([mz, np.ones(5000)]))[0]) == 5000


def test_centroids_that_are_marked_as_a_profile_stay_as_they_are():
    peaks = [(91.0415, 5), (91.0542, 90), (105.0335, 9), (105.0699, 7)]
    assert list(zip(*tidy(peaks, is_profile=True), strict=True)) == peaks


def merge_slowly(peaks):
    peaks, merged = sorted(peaks, key=lambda peak: -peak[1]), []
    while peaks:
        tolerance = max(MERGE_FLOOR_DA, peaks[0][0] * MERGE_PPM * 1e-6)
        near = [peak for peak in peaks if abs(peak[0] - peaks[0][0]) <= tolerance]
        peaks = [peak for peak in peaks if peak not in near]
        mz, intensity = np.transpose(near)
        merged.append((np.average(mz, weights=intensity), intensity.sum()))
    return sorted(merged)


@pytest.mark.parametrize("centre", [100, 900])
def test_merging_is_greedy_by_intensity(centre):
    rng = np.random.default_rng(centre)
    mz = Ragged.of([np.sort(rng.uniform(centre, centre + 0.3, 20)) for _ in range(6)], float)
    intensity = mz.with_values(rng.uniform(1, 100, 120).astype(np.float32))
    merged_mz, merged_intensity = merge_peaks(mz, intensity, np.array([1, 0, 5]))
    assert (merged_mz[0].tolist(), len(merged_mz[1])) == (mz[0].tolist(), 0)
    expected = merge_slowly(list(zip(mz.values[20:], intensity.values[20:].tolist(), strict=True)))
    np.testing.assert_allclose(np.column_stack([merged_mz[2], merged_intensity[2]]), expected, rtol=1e-6)
