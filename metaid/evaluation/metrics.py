"""Measures of how good a ranking is, and of how well confidence tells right hits from wrong ones."""

import numpy as np

from metaid.core.columns import BoolArray, BytesArray, FloatArray, IntArray

TOPS = (1, 3, 10, 20)  # accuracy is the share of queries whose right answer is among this many best candidates
_RESAMPLES = 2000
_CALIBRATION_BINS = 10


def top_hits(scores: FloatArray, correct: BoolArray) -> FloatArray:
    """For each k of TOPS, the chance that a correct candidate is among the k best, with ties in random order."""
    if not correct.any():
        return np.zeros(len(TOPS))
    best = scores[correct].max()
    n_better = (scores > best).sum()
    n_tied = 1 + (scores[~correct] == best).sum()
    return np.clip((np.array(TOPS) - n_better) / n_tied, 0, 1)


def paired_interval(differences: FloatArray, groups: BytesArray | IntArray) -> FloatArray:
    """A 95% bootstrap interval, (2, columns), for the mean of `differences`, (queries, columns).

    The queries of one group, such as the spectra of one compound, are resampled together.
    """
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), differences.shape[1]))
    np.add.at(sums, member, differences)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    return np.percentile([sums[draw].sum(axis=0) / sizes[draw].sum() for draw in draws], [2.5, 97.5], axis=0)


def area_under_curve(confidences: FloatArray, right: BoolArray) -> float:
    """The chance that a right hit is more confident than a wrong one. NaN unless there are hits of both kinds."""
    from sklearn.metrics import roc_auc_score  # slow to import, and not needed to identify

    return float(roc_auc_score(right, confidences)) if right.any() and not right.all() else np.nan


def reliability(confidences: FloatArray, right: BoolArray) -> tuple[IntArray, FloatArray, FloatArray]:
    """A reliability diagram, with a bin for each tenth of the confidence scale that has hits.

    Returns each bin's number of hits, their mean confidence, and the share of them that is right.
    """
    bins = np.minimum(confidences * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    counts = np.bincount(bins)
    expected = np.bincount(bins, confidences)
    observed = np.bincount(bins, right)
    used = counts > 0
    return counts[used], expected[used] / counts[used], observed[used] / counts[used]


def calibration_error(confidences: FloatArray, right: BoolArray) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy in the reliability diagram."""
    counts, expected, observed = reliability(confidences, right)
    return float(np.average(np.abs(expected - observed), weights=counts))
