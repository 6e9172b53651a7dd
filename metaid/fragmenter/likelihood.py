"""How well predicted intensities account for measured peaks: what training raises, and what scoring reports."""

import numpy as np

from metaid.core.columns import Array
from metaid.fragmenter.layout import Layout

NOISE_FLOOR = 1e-4  # the probability of a peak that no ion explains
_TYPICAL_PEAKS = 16
_DRIFT_PENALTY = 1e-3  # on the squared log of the total intensity, which the likelihood leaves free


def total_intensity(layout: Layout, intensity: Array) -> Array:
    """Of each molecule; positive even with no ions."""
    return np.array([own.sum() for own in layout.ion_mz.with_values(intensity)], np.float64) + 1e-20


def peak_probabilities(layout: Layout, intensity: Array, total: Array) -> Array:
    """(molecules, MAX_PEAKS): the share of the predicted intensity that falls on each peak."""
    matches, shape = layout.matches, layout.peaks.mz.shape
    found = np.bincount(matches.peak, intensity[matches.ion] * matches.closeness, layout.peaks.mz.size)
    return found.reshape(shape) / total[:, None]


def loss_and_gradient(layout: Layout, intensity: Array) -> tuple[float, Array]:
    """Cross-entropy against the peaks' weights, in which spectra with more peaks count more; and its slope by ion."""
    total = total_intensity(layout, intensity)
    probability = peak_probabilities(layout, intensity, total)
    weight = layout.peaks.weight * np.sqrt(layout.peaks.count / _TYPICAL_PEAKS)[:, None]
    loss = _DRIFT_PENALTY * (np.log(total) ** 2).sum() - (weight * np.log(probability + NOISE_FLOOR)).sum()
    pull = weight / (probability + NOISE_FLOOR) / total[:, None]
    push = (pull * probability).sum(axis=1) + 2 * _DRIFT_PENALTY * np.log(total) / total
    gradient = np.repeat(push.astype(intensity.dtype), layout.ion_mz.lengths)
    gradient[layout.matches.ion] -= pull.ravel()[layout.matches.peak] * layout.matches.closeness
    return float(loss), gradient
