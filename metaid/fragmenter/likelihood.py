"""How well predicted intensities account for measured peaks: what training raises, and what scoring reports."""

import numpy as np

from metaid.core.columns import FloatArray
from metaid.fragmenter.layout import Layout

NOISE_FLOOR = 1e-4  # the probability of a peak that no ion explains
_TYPICAL_PEAKS = 16
_DRIFT_PENALTY = 1e-3  # on the squared log of the total intensity, which the likelihood leaves free


def total_intensity(layout: Layout, intensity: FloatArray) -> FloatArray:
    """The summed intensity of each molecule's ions. It is positive even for a molecule without ions."""
    return np.array([own.sum() for own in layout.ion_mz.with_values(intensity)], np.float64) + 1e-20


def peak_probabilities(layout: Layout, intensity: FloatArray, total: FloatArray) -> FloatArray:
    """The share of the predicted intensity that falls on each peak: (molecules, MAX_PEAKS)."""
    matches, shape = layout.matches, layout.peaks.mz.shape
    found = np.bincount(matches.peak, intensity[matches.ion] * matches.closeness, layout.peaks.mz.size)
    return found.reshape(shape) / total[:, None]


def loss_and_gradient(layout: Layout, intensity: FloatArray) -> tuple[float, FloatArray]:
    """The training loss, and its gradient with respect to each ion's intensity.

    The loss is the cross-entropy against the peaks' weights. Spectra with more peaks count more.
    """
    total = total_intensity(layout, intensity)
    probability = peak_probabilities(layout, intensity, total)
    weight = layout.peaks.weight * np.sqrt(layout.peaks.count / _TYPICAL_PEAKS)[:, None]
    loss = _DRIFT_PENALTY * (np.log(total) ** 2).sum() - (weight * np.log(probability + NOISE_FLOOR)).sum()
    by_peak = weight / (probability + NOISE_FLOOR) / total[:, None]
    by_total = (by_peak * probability).sum(axis=1) + 2 * _DRIFT_PENALTY * np.log(total) / total
    gradient = np.repeat(by_total.astype(intensity.dtype), layout.ion_mz.lengths)
    gradient[layout.matches.ion] -= by_peak.ravel()[layout.matches.peak] * layout.matches.closeness
    return float(loss), gradient
