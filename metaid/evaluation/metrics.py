"""Measures of ranking and of confidence."""

import numpy as np

from metaid.core.columns import Array

TOPS = (1, 3, 10, 20)
SURE = 0.9  # the confidence from which summaries call a hit sure
_RESAMPLES = 2000
_CALIBRATION_BINS = 10


def top_hits(scores: Array, correct: Array) -> Array:
    """For each of TOPS, the chance that a correct candidate is that high, with ties in random order."""
    if not correct.any():
        return np.zeros(len(TOPS))
    best = scores[correct].max()
    return np.clip((np.array(TOPS) - (scores > best).sum()) / (1 + (scores[~correct] == best).sum()), 0, 1)


def paired_interval(differences: Array, groups: Array) -> Array:
    """A 95% bootstrap interval (2, columns) for the mean of (queries, columns). Groups are resampled whole."""
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), differences.shape[1]))
    np.add.at(sums, member, differences)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    return np.percentile([sums[draw].sum(axis=0) / sizes[draw].sum() for draw in draws], [2.5, 97.5], axis=0)


def area_under_curve(confidences: Array, right: Array) -> float:
    """The chance that a right hit is more confident than a wrong one; NaN without both."""
    wrong = np.sort(confidences[~right])
    below = np.searchsorted(wrong, confidences[right]) + np.searchsorted(wrong, confidences[right], "right")
    return float(below.mean() / (2 * len(wrong))) if len(wrong) and right.any() else np.nan


def reliability(confidences: Array, right: Array) -> tuple[Array, Array, Array]:
    """For each tenth of the scale that has hits: their number, their mean confidence, and the share that is right."""
    bins = np.minimum(confidences * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    counts, expected, observed = (np.bincount(bins, values) for values in (None, confidences, right))
    used = counts > 0
    return counts[used], expected[used] / counts[used], observed[used] / counts[used]


def calibration_error(confidences: Array, right: Array) -> float:
    counts, expected, observed = reliability(confidences, right)
    return float(np.average(np.abs(expected - observed), weights=counts))
