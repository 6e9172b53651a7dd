"""Raw data-dependent runs: which MS/MS scans belong to one chromatographic peak of one ion."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged, offsets_of
from metaid.spectra.features import OK
from metaid.spectra.grouping import SURVEY_WINDOW_DA
from metaid.spectra.peaks import find_peak_end, tidy_peaks
from metaid.spectra.scans import Scan

# One ion's m/z, from scan to scan. The floor also covers precursors that are reported to two decimals.
ION_PPM = 15.0
ION_FLOOR_DA = 0.006
# Scans further apart are different features. Where survey scans show the ion throughout, the gap may be as long as
# dynamic exclusion makes it.
MAX_GAP_S = 15.0
MAX_TRACED_GAP_S = 60.0


@dataclass(frozen=True)
class _SurveyScans:
    """The survey scans of one polarity in order of time, and all their peaks in order of m/z."""

    rt_s: FloatArray
    peaks: list[FloatArray]
    mz: FloatArray
    intensity: FloatArray
    scan: IntArray  # the scan that each peak is from

    @classmethod
    def of(cls, scans: list[Scan]) -> _SurveyScans:
        scans = sorted(scans, key=lambda scan: scan.rt_s)
        peaks = [scan.peaks for scan in scans]
        pooled = np.concatenate([np.zeros((0, 2), np.float32), *peaks])
        order = pooled[:, 0].argsort(kind="stable")
        owners = np.repeat(np.arange(len(scans), dtype=np.int32), list(map(len, peaks)))
        return cls(np.array([scan.rt_s for scan in scans]), peaks, pooled[order, 0], pooled[order, 1], owners[order])

    def trace(self, mz: float) -> FloatArray:
        """An ion's intensity in each scan."""
        low, high = np.searchsorted(self.mz, np.array([mz - _tolerance(mz), mz + _tolerance(mz)], np.float32))
        heights = np.zeros(len(self.rt_s))
        np.maximum.at(heights, self.scan[low:high], self.intensity[low:high])
        return heights


def group_run(scans: Iterable[Scan]) -> Iterator[Scan]:
    """A run's MS/MS scans with their groups set, each group followed by the survey scan at its apex.

    A feature takes the id of its first scan. Survey scans are not features, so only damaged ones come out as such.
    """
    surveys: dict[int, list[Scan]] = {1: [], -1: [], 0: []}
    fragments: dict[int, list[Scan]] = {1: [], -1: [], 0: []}
    features: list[list[Scan]] = []
    position = {}
    for number, scan in enumerate(scans):
        position[id(scan)] = number
        if scan.status == OK and scan.level == 1:
            if (peaks := _centroid_survey(scan)) is None:
                features.append([scan])
            elif scan.rt_s >= 0:
                surveys[scan.polarity].append(replace(scan, peaks=peaks))
        elif scan.status == OK and scan.level == 2 and scan.precursor_mz > 0 and scan.rt_s >= 0:
            fragments[scan.polarity].append(scan)
        else:
            features.append([scan])
    for polarity, members in fragments.items():
        if members:
            same_polarity = [scan for sign, group in surveys.items() if sign * polarity >= 0 for scan in group]
            features += _group_polarity(members, _SurveyScans.of(same_polarity))
    for feature in sorted(features, key=lambda scans: position[id(scans[0])]):
        for scan in feature:
            yield replace(scan, group=str(position[id(feature[0])]), feature_id=feature[0].feature_id)


def _tolerance(mz: float) -> float:
    return max(ION_FLOOR_DA, mz * ION_PPM * 1e-6)


def _centroid_survey(scan: Scan) -> FloatArray | None:
    """A survey scan's centroids as (n, 2), or None if it is damaged.

    A whole run is held in memory, so they are in single precision, which is good to 0.06 ppm.
    """
    mz, intensity, valid = tidy_peaks(Ragged(scan.peaks, offsets_of([len(scan.peaks)])), np.array([scan.is_profile]))
    return np.column_stack([mz.values, intensity.values]).astype(np.float32) if valid[0] else None


def _group_polarity(scans: list[Scan], surveys: _SurveyScans) -> Iterator[list[Scan]]:
    """Group the MS/MS scans of one polarity by ion, and then by chromatographic peak."""
    for ion in _split_ions(sorted(scans, key=lambda scan: scan.precursor_mz)):
        ion.sort(key=lambda scan: scan.rt_s)
        heights = surveys.trace(float(np.median([scan.precursor_mz for scan in ion])))
        if not heights.any():
            yield from _split_at(ion, np.diff([scan.rt_s for scan in ion]) > MAX_GAP_S)
            continue
        smooth = _smooth(heights)
        bounds = [0]
        while bounds[-1] < len(smooth):
            bounds.append(find_peak_end(smooth, bounds[-1], len(smooth)))
        times = np.array([scan.rt_s for scan in ion])
        before = np.maximum(np.searchsorted(surveys.rt_s, times, side="right") - 1, 0)  # the preceding survey scan
        elution = np.searchsorted(bounds, before, side="right") - 1  # the chromatographic peak of each MS/MS scan
        traced = (smooth[before[:-1]] > 0) & (smooth[before[1:]] > 0)
        apart = (np.diff(elution) != 0) | (np.diff(times) > np.where(traced, MAX_TRACED_GAP_S, MAX_GAP_S))
        first = np.concatenate([[True], apart])
        for members, peak in zip(_split_at(ion, apart), elution[first], strict=True):
            yield members + _find_apex(members, surveys, heights, bounds[peak], bounds[peak + 1])


def _split_ions(scans: list[Scan]) -> Iterator[list[Scan]]:
    """Cut scans in order of precursor at their widest gaps, until each part is one ion."""
    mz = np.array([scan.precursor_mz for scan in scans])
    gaps = np.diff(mz)
    cuts = np.flatnonzero(gaps > np.maximum(ION_FLOOR_DA, mz[1:] * ION_PPM * 1e-6)) + 1
    spans = list(pairwise([0, *cuts.tolist(), len(scans)]))
    while spans:
        start, stop = spans.pop()
        if mz[stop - 1] - mz[start] <= 2 * _tolerance(mz[start]):
            yield scans[start:stop]
        else:
            cut = start + 1 + int(gaps[start : stop - 1].argmax())
            spans += [(start, cut), (cut, stop)]


def _split_at(scans: list[Scan], apart: BoolArray) -> list[list[Scan]]:
    """Cut a list of scans between the neighbours for which `apart` is true."""
    return [scans[a:b] for a, b in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(scans)])]


def _smooth(heights: FloatArray) -> FloatArray:
    """Smooth a chromatogram, so that neither one scan that misses the ion nor the spray's flicker is a valley."""
    padded = np.pad(heights, 1, mode="edge")
    padded[1:-1] = np.maximum(heights, np.minimum(padded[:-2], padded[2:]))
    return (padded[:-2] + 2 * padded[1:-1] + padded[2:]) / 4


def _find_apex(members: list[Scan], surveys: _SurveyScans, heights: FloatArray, start: int, stop: int) -> list[Scan]:
    """The survey scan, if any, in which the ion is strongest, within its peak and near its MS/MS scans.

    If there is one, all `members` get the precursor m/z of the member nearest to it.
    """
    low, high = np.searchsorted(surveys.rt_s, [members[0].rt_s - MAX_GAP_S, members[-1].rt_s + MAX_GAP_S])
    start, stop = max(start, low), min(stop, high)
    if not heights[start:stop].any():
        return []
    apex = start + int(heights[start:stop].argmax())
    # The scan nearest the apex saw the most ions, so its precursor m/z is the most accurate.
    best = min(members, key=lambda scan: abs(scan.rt_s - surveys.rt_s[apex]))
    precursor_mz = best.precursor_mz
    for scan in members:
        scan.precursor_mz = precursor_mz
    peaks = surveys.peaks[apex].astype(np.float64)
    near = peaks[np.abs(peaks[:, 0] - precursor_mz) <= SURVEY_WINDOW_DA]
    return [Scan(0, near, level=1, precursor_mz=precursor_mz, rt_s=best.rt_s, is_pattern=True)]
