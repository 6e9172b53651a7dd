"""Peak lists: checking and sorting them, centroiding profiles, and merging the scans of a feature."""

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged, offsets_of
from metaid.core.jit import jit

# Peaks of different scans this close are one ion: about twice the scatter of an Orbitrap or a Q-TOF.
MERGE_PPM = 10.0
MERGE_FLOOR_DA = 0.003
MAX_MZ = 1e6
# The slices of a mobility frame have few ions each, so their m/z scatter over a whole time-of-flight peak. Its width
# grows with the root of m/z: this is 0.007 at m/z 200 and 0.014 at 800, or three steps of a timsTOF's digitiser.
_SLICE_SCATTER = 5e-4

_MAX_INTENSITY = 1e30  # leaves room for sums in single precision
# A valley separates two peaks, in m/z or in time, if it is at most this share of the height of both.
_VALLEY_SHARE = 0.6
# A profile has a good share of its points in fine, evenly spaced runs. It is sampled every 0.001 to 0.03 by Orbitraps
# and time-of-flight instruments, and every 0.08 by ion traps. Files mark profiles wrongly in both directions, so a mark
# only lowers the evidence that is needed.
_PROFILE_SHARE = 1 / 3
_ROUNDING_DA = 1.1e-4  # of m/z written with four decimals
_MARKED_STEP_DA, _MARKED_RUN = 0.12, 3
_UNMARKED_STEP_DA, _UNMARKED_RUN = 0.03, 5


def tidy_peaks(written: Ragged, is_profile: BoolArray) -> tuple[Ragged, Ragged, BoolArray]:
    """Sort and centroid peak lists, drop zeros, and add up repeated m/z.

    Each cell of `written` has rows of (m/z, intensity). Returns the m/z, the intensities, and whether each list was
    valid. A list with an impossible value comes back empty.
    """
    mz, intensity = written.values.T.copy()
    owners = written.owners
    # Subtracting a baseline leaves a profile with points below zero.
    floor = np.where(is_profile, -_MAX_INTENSITY, 0)[owners] if is_profile.any() else 0
    is_valid = np.ones(len(written), bool)
    is_possible = (mz >= 0) & (mz < MAX_MZ) & (intensity >= floor) & (intensity < _MAX_INTENSITY)
    is_valid[owners[~is_possible]] = False
    out_of_order = (mz[1:] < mz[:-1]) & (owners[1:] == owners[:-1])
    for row in np.unique(owners[1:][out_of_order]).tolist():
        cell = slice(written.offsets[row], written.offsets[row + 1])
        order = mz[cell].argsort(kind="stable")
        mz[cell], intensity[cell] = mz[cell][order], intensity[cell][order]
    offsets = _tidy_sorted(mz, intensity, written.offsets, is_profile, is_valid)
    return Ragged(mz[: offsets[-1]], offsets), Ragged(intensity[: offsets[-1]].astype(np.float32), offsets), is_valid


def merge_peaks(mz: Ragged, intensity: Ragged, counts: IntArray) -> tuple[Ragged, Ragged]:
    """Merge consecutive cells, `counts[i]` of them into cell i. Intensities add up, and weight the mean m/z."""
    pooled = Ragged(mz.values, mz.offsets[offsets_of(counts)])
    masses, heights = mz.values.copy(), intensity.values.astype(np.float64)
    for row in np.flatnonzero(counts > 1).tolist():
        cell = slice(pooled.offsets[row], pooled.offsets[row + 1])
        order = masses[cell].argsort(kind="stable")
        masses[cell], heights[cell] = masses[cell][order], heights[cell][order]
        tolerance = np.maximum(MERGE_FLOOR_DA, masses[cell] * MERGE_PPM * 1e-6)
        _absorb_neighbours(masses[cell], heights[cell], tolerance, np.argsort(-heights[cell], kind="stable"))
    keep = heights > 0
    return pooled.with_values(masses).where(keep), pooled.with_values(heights.astype(np.float32)).where(keep)


def sum_slices(peaks: FloatArray) -> FloatArray:
    """Sum the pooled (n, 2) peaks of a mobility frame to one for each ion. A list with impossible values is left."""
    if not ((peaks >= 0) & (peaks < _MAX_INTENSITY)).all():
        return peaks
    for _ in range(2):  # the tallest point may lie at the edge of its peak, and leave the far side for a second pass
        peaks = peaks[peaks[:, 1] > 0]
        mz, intensity = peaks[peaks[:, 0].argsort(kind="stable")].T.copy()
        _absorb_neighbours(mz, intensity, _SLICE_SCATTER * np.sqrt(mz), np.argsort(-intensity, kind="stable"))
        peaks = np.column_stack([mz, intensity])
    return peaks[peaks[:, 1] > 0]


@jit
def find_peak_end(heights: FloatArray, start: int, stop: int) -> int:
    """The index at which the peak that begins at `start` ends: just past a deep valley, or at `stop`."""
    apex = valley = start
    for i in range(start + 1, stop):
        if heights[valley] <= _VALLEY_SHARE * min(heights[apex], heights[i]) and min(heights[apex], heights[i]) > 0:
            return valley + 1
        if heights[i] > heights[apex]:
            apex = valley = i
        elif heights[i] < heights[valley]:
            valley = i
    return stop


@jit
def _tidy_sorted(
    mz: FloatArray, intensity: FloatArray, offsets: IntArray, is_profile: BoolArray, is_valid: BoolArray
) -> IntArray:
    """Centroid and compact sorted peak lists in place, and return their new offsets. `mz` and `intensity` are (n,)."""
    new_offsets = offsets.copy()
    count = 0
    for row in range(len(is_valid)):
        start, stop = offsets[row], offsets[row + 1]
        if not is_valid[row]:
            stop = start
        step = _profile_step(mz, start, stop, is_profile[row])
        if step > 0:
            stop = _centroid(mz, intensity, start, stop, 3 * step)
        for i in range(start, stop):
            if mz[i] > 0 and intensity[i] > 1 / _MAX_INTENSITY:
                if count > new_offsets[row] and mz[i] == mz[count - 1]:
                    intensity[count - 1] += intensity[i]
                else:
                    mz[count], intensity[count] = mz[i], intensity[i]
                    count += 1
        new_offsets[row + 1] = count
    return new_offsets


@jit
def _profile_step(mz: FloatArray, start: int, stop: int, is_marked: bool) -> float:
    """The widest sampling step of a profile, or 0 for centroids."""
    max_step, min_run = (_MARKED_STEP_DA, _MARKED_RUN) if is_marked else (_UNMARKED_STEP_DA, _UNMARKED_RUN)
    in_runs = 0  # points in evenly spaced runs of at least `min_run`
    run = 2  # the length of the current run
    widest = 0.0
    for i in range(start + 2, stop):
        step, before = mz[i] - mz[i - 1], mz[i - 1] - mz[i - 2]
        run = run + 1 if step < max_step and abs(step - before) < 0.1 * step + _ROUNDING_DA else 2
        if run >= min_run:
            in_runs += run if run == min_run else 1
            widest = max(widest, step)
    return widest if in_runs > _PROFILE_SHARE * (stop - start) else 0.0


@jit
def _centroid(mz: FloatArray, intensity: FloatArray, start: int, stop: int, max_step: float) -> int:
    """Overwrite the profile points from `start` to `stop` with their centroids, and return where the centroids end."""
    count = first = start
    while first < stop:
        gap = first + 1
        while gap < stop and intensity[gap - 1] > 0 and mz[gap] - mz[gap - 1] < max_step:
            # Writers that drop a profile's zeros leave a jump between its peaks.
            if gap > first + 1 and mz[gap] - mz[gap - 1] > 2.5 * (mz[gap - 1] - mz[gap - 2]):
                break
            gap += 1
        while first < gap:
            end = find_peak_end(intensity, first, gap)
            mz[count], intensity[count] = _locate_apex(mz, intensity, first, end)
            count += 1
            first = end
    return count


@jit
def _locate_apex(mz: FloatArray, intensity: FloatArray, start: int, stop: int) -> tuple[float, float]:
    """The centre of the Gaussian through a peak's top three points, and its greatest height."""
    top = start
    for i in range(start, stop):
        if intensity[i] > intensity[top]:
            top = i
    if top == start or top == stop - 1 or intensity[top + 1] <= 0 or intensity[top - 1] <= 0:
        return mz[top], intensity[top]
    left, right = mz[top] - mz[top - 1], mz[top + 1] - mz[top]
    rise, fall = np.log(intensity[top] / intensity[top - 1]), np.log(intensity[top] / intensity[top + 1])
    curvature = rise * right + fall * left
    shift = (rise * right * right - fall * left * left) / (2 * curvature) if curvature > 0 else 0.0
    return mz[top] + shift, intensity[top]


@jit
def _absorb_neighbours(mz: FloatArray, intensity: FloatArray, tolerance: FloatArray, tallest_first: IntArray) -> None:
    """Merge peaks in place: from the tallest down, each takes in the unmerged peaks within its tolerance.

    The arrays are (n,), and `mz` is ascending. A peak that was taken in is left with no intensity.
    """
    is_free = np.ones(len(mz), np.bool_)
    for top in tallest_first:
        if not is_free[top]:
            continue
        total = intensity[top]
        moment = 0.0
        is_free[top] = False
        for step in (-1, 1):
            i = top + step
            while 0 <= i < len(mz) and is_free[i] and abs(mz[i] - mz[top]) <= tolerance[top]:
                total += intensity[i]
                moment += intensity[i] * (mz[i] - mz[top])
                intensity[i] = 0.0
                is_free[i] = False
                i += step
        mz[top] += moment / total
        intensity[top] = total
