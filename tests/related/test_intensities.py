"""Intensities count only where a file has not scaled them."""

import numpy as np

from metaid.related.run import Intensities


def test_spectra_that_are_scaled_to_a_base_peak_or_a_total_have_no_intensity():
    measured = np.array([3e4, 5e5, 7e3, 2e6])
    hundred = np.full(4, 100.0)
    intensities = Intensities(
        survey=np.r_[measured, hundred, measured],
        spectrum=np.r_[3 * measured, 150, 320, 270, 410, hundred],
        base_peak=np.r_[measured, hundred, 20, 35, 60, 90],
    ).comparable(np.repeat([0, 1, 2], 4))
    assert (intensities.spectrum > 0).tolist() == [True] * 4 + [False] * 8
    assert (intensities.survey > 0).tolist() == [True] * 4 + [False] * 4 + [True] * 4
