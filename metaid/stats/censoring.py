"""Imputing values that were not detected, as censored at the detection limit of their own sample.

After normalisation, a dilute sample has a higher limit than a concentrated one. One fixed value for all that is missing
would carry the dilution into the results. So each missing value is drawn from what other samples show below this
sample's limit: the feature's Kaplan-Meier distribution (Helsel 2012), which assumes no shape and ignores the response.
Draws, unlike means, also leave dilute samples their variance, by which a nonlinear model could tell them apart.
"""

import numpy as np
from scipy.stats import median_abs_deviation

from metaid.core.columns import BoolArray, FloatArray, IntArray
from metaid.core.jit import jit

OFTEN_MISSING = 0.1  # a feature that this share of samples lacks is taken to reach down to the limit
FEWEST_FOR_LIMIT = 30  # such features are needed to estimate the table's limit
OUTLYING_DEVIATIONS = 3.0
# The shifts and factors by which SplitMix64 (Steele et al. 2014) scrambles a number.
_SPLITMIX = tuple(
    (np.uint64(a), np.uint64(b)) for a, b in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
)


def impute_censored(levels: FloatArray, shift: FloatArray, train: BoolArray, lowest: FloatArray) -> None:
    """Replace the NaN of normalised `levels` (samples, features), in place.

    `shift` is what normalisation subtracted, for each sample (samples, 1) or each value. `lowest` is each feature's
    value for what no sample could have detected.
    """
    share = np.count_nonzero(np.isnan(levels)[train], axis=0) / train.sum()
    columns = np.flatnonzero(np.isnan(levels).any(axis=0) & (share < 1))
    if not len(columns):
        return
    shifts = np.broadcast_to(shift.T, (len(columns), len(levels))) if shift.shape[1] == 1 else shift.T[columns]
    measured = levels.T[columns] + shifts
    minima = np.fmin.reduce(measured, axis=1, where=train, initial=np.inf)
    limits = _detection_limits(measured, minima, train, share[columns] >= OFTEN_MISSING)
    # The draws are seeded by the data, so that neither the order nor the names of samples and features matter.
    seeds = minima.round(6), np.nan_to_num(np.fmax.reduce(levels, axis=1)).round(6)
    _draw_below_limits(levels, columns, shifts, limits, train, lowest, seeds)


def _detection_limits(
    measured: FloatArray, minima: FloatArray, train: BoolArray, often: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """The limit of `measured` levels (features, samples), as a part for each feature plus a part for each sample.

    A feature's limit is its minimum, unless that is far above those of the other `often` missing features: such a
    feature is either there or absent. In a table that was normalised before, each sample also has a limit of its own.
    Its minimum is taken for that, if this brings the limits closer to the values.
    """
    of_feature, of_sample = minima, np.zeros(measured.shape[1])
    if often.sum() < FEWEST_FOR_LIMIT:
        return of_feature, of_sample
    own = np.fmin.reduce(measured, axis=0)
    own = np.where(np.isnan(own), minima.min(), own)
    above_own = np.fmin.reduce(measured - own, axis=1, where=train, initial=np.inf)
    if above_own[often].mean() + own[train].mean() > minima[often].mean():
        of_feature, of_sample = above_own, own
    spread = median_abs_deviation(of_feature[often], scale="normal")
    return np.minimum(of_feature, np.median(of_feature[often]) + OUTLYING_DEVIATIONS * spread), of_sample


@jit
def _draw_below_limits(
    levels: FloatArray,
    columns: IntArray,
    shifts: FloatArray,
    limits: tuple[FloatArray, FloatArray],
    train: BoolArray,
    lowest: FloatArray,
    seeds: tuple[FloatArray, FloatArray],
) -> None:
    """Replace each NaN in some `columns` of `levels` by a draw from the training values below its limit.

    `shifts` is (columns, samples). `limits` and `seeds` have a part for each of the columns, and one for each sample.
    """
    for index, feature in enumerate(columns):
        row, limit = levels[:, feature].copy(), limits[0][index] + limits[1] - shifts[index]
        missing = np.isnan(row)
        seen = np.sort(row[train & (row < limit[missing].max())])
        censored = np.sort(limit[train & missing]) if len(seen) else seen
        # below[k] is the probability of a value under seen[k], given one under the highest limit.
        below = np.ones(len(seen) + 1)
        for k in range(len(seen) - 1, -1, -1):
            below[k] = below[k + 1] * (1 - 1 / (k + 1 + np.searchsorted(censored, seen[k], side="right")))
        for sample in np.flatnonzero(missing):
            reach = below[np.searchsorted(seen, limit[sample])]
            drawn = np.searchsorted(below, reach * _uniform(seeds[0][index], seeds[1][sample]))
            levels[sample, feature] = seen[drawn - 1] if drawn else lowest[feature]


@jit
def _uniform(first: float, second: float) -> float:
    """A number from 0 to 1 that looks random, and depends only on two seeds of six decimals."""
    key = np.uint64(round(abs(first) * 1e6)) << np.uint64(32) ^ np.uint64(round(abs(second) * 1e6))
    for shift, factor in _SPLITMIX:
        key = (key ^ key >> shift) * factor
    return float(key >> np.uint64(11)) / 2.0**53
