"""Matching two lists of features that share no ids, by m/z and retention time."""

import numpy as np
from scipy.spatial import KDTree

from metaid.core.columns import FloatArray, IntArray

# Half the tolerances that confirm an id, since here nothing else speaks for a match.
_MZ_TOLERANCE_DA = 0.01
_RT_TOLERANCE_S = 15.0
_LEAST_MATCHED = 0.1  # as a share of the shorter list
_LEAST_TIMES_CHANCE = 3
_CHANCE_SHIFT_DA = 11.0  # keeps the mass defect, and is no usual difference between two ions


def match_by_position(
    mz: FloatArray, rt_s: FloatArray, other_mz: FloatArray, other_rt_s: FloatArray
) -> IntArray | None:
    """For each feature, its index among the others, or -1. None if so few match that the lists are not of one run."""
    matched = _mutual_nearest(mz, rt_s, other_mz, other_rt_s)
    by_chance = int((_mutual_nearest(mz + _CHANCE_SHIFT_DA, rt_s, other_mz, other_rt_s) >= 0).sum())
    needed = max(1, _LEAST_MATCHED * min(len(mz), len(other_mz)), _LEAST_TIMES_CHANCE * by_chance)
    return matched if (matched >= 0).sum() >= needed else None


def _mutual_nearest(mz: FloatArray, rt_s: FloatArray, other_mz: FloatArray, other_rt_s: FloatArray) -> IntArray:
    """For each feature, the nearest of the others within the tolerances, if no feature is nearer to that one; or -1."""
    scale = np.array([_MZ_TOLERANCE_DA, _RT_TOLERANCE_S])
    ours, theirs = np.column_stack([mz, rt_s]) / scale, np.column_stack([other_mz, other_rt_s]) / scale
    our_rows, their_rows = (np.flatnonzero(np.isfinite(points).all(axis=1)) for points in (ours, theirs))
    matched = np.full(len(mz), -1)
    if len(our_rows) and len(their_rows):
        ours, theirs = ours[our_rows], theirs[their_rows]
        nearest = KDTree(theirs).query(ours)[1]
        is_mutual = KDTree(ours).query(theirs[nearest])[1] == np.arange(len(ours))
        is_match = is_mutual & (np.abs(ours - theirs[nearest]) <= 1).all(axis=1)
        matched[our_rows[is_match]] = their_rows[nearest[is_match]]
    return matched
