"""Raw data-dependent runs: which MS/MS scans belong to one chromatographic peak of one ion."""

from collections.abc import Iterable, Iterator
from itertools import batched, pairwise
from statistics import median

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, Ragged, offsets_of
from metaid.spectra.features import OK
from metaid.spectra.grouping import SURVEY_WINDOW_DA
from metaid.spectra.isolation import NOT_ISOLATED, skip_unisolated
from metaid.spectra.mobility import split_by_mobility, sum_frames
from metaid.spectra.peaks import find_peak_end, tidy_peaks
from metaid.spectra.scans import IMPOSSIBLE_PEAK, RunScan, Scan
from metaid.spectra.survey_precursors import correct_precursors
from metaid.spectra.surveys import ION_FLOOR_DA, ION_PPM, SurveyScans, ion_tolerance

# Scans further apart are different features. Where survey scans show the ion throughout, the gap may be as long as
# dynamic exclusion makes it.
MAX_GAP_S = 15.0
MAX_TRACED_GAP_S = 60.0
_BATCH_SCANS = 16  # few, since a profile scan may have a million points


def group_run(scans: Iterable[RunScan]) -> Iterator[Scan]:
    """A run's MS/MS scans with their groups set, each group followed by the survey scan at its apex.

    A feature takes the id of its first scan. Survey scans are not features, so only damaged ones come out as such.
    """
    surveys: dict[int, list[RunScan]] = {1: [], -1: [], 0: []}
    fragments: dict[int, list[RunScan]] = {1: [], -1: [], 0: []}
    features: list[list[RunScan]] = []
    position = {}
    for number, scan in enumerate(_centroid_surveys(sum_frames(scans))):
        position[id(scan)] = number
        if scan.status == OK and scan.level == 1:
            if scan.rt_s >= 0:
                surveys[scan.polarity].append(scan)
        elif scan.status in (OK, NOT_ISOLATED) and scan.level == 2 and scan.precursor_mz > 0 and scan.rt_s >= 0:
            fragments[scan.polarity].append(scan)  # wide windows too, since they give away the narrow ones among them
        else:
            features.append([scan])
    for polarity, members in fragments.items():
        if members:
            same_polarity = [scan for sign, group in surveys.items() if sign * polarity >= 0 for scan in group]
            features += _group_polarity(members, SurveyScans.of(same_polarity))
    for feature in sorted(features, key=lambda scans: position[id(scans[0])]):
        for scan in feature:
            scan.group, scan.feature_id = str(position[id(feature[0])]), feature[0].feature_id
            yield scan


def _centroid_surveys(scans: Iterable[RunScan]) -> Iterator[RunScan]:
    """The same scans, with the peaks of survey scans tidied and centroided. Damaged ones are skipped.

    A whole run is held in memory, so the peaks are in single precision, which is good to 0.06 ppm.
    """
    for batch in batched(scans, _BATCH_SCANS, strict=False):
        if surveys := [scan for scan in batch if scan.status == OK and scan.level == 1]:
            peaks = [scan.peaks for scan in surveys]
            written = Ragged(np.concatenate(peaks), offsets_of(list(map(len, peaks))))
            mz, intensity, is_valid = tidy_peaks(written, np.array([scan.is_profile for scan in surveys]))
            tidy = np.stack([mz.values, intensity.values], axis=1, dtype=np.float32)
            for scan, (start, stop), valid in zip(surveys, pairwise(mz.offsets.tolist()), is_valid, strict=True):
                scan.peaks = tidy[start:stop]
                if not valid:
                    scan.skip("bad_record", IMPOSSIBLE_PEAK)
        yield from batch


def _group_polarity(scans: list[RunScan], surveys: SurveyScans) -> Iterator[list[RunScan]]:
    """Group the MS/MS scans of one polarity by ion, by chromatographic peak, and by mobility."""
    skip_unisolated(scans, surveys)
    yield from ([scan] for scan in scans if scan.status != OK)
    scans = [scan for scan in scans if scan.status == OK]
    if not scans:
        return
    correct_precursors(scans, surveys)
    for ion in _split_ions(sorted(scans, key=lambda scan: scan.precursor_mz)):
        ion.sort(key=lambda scan: scan.rt_s)
        mz = median(scan.precursor_mz for scan in ion)
        heights = surveys.trace(mz, ion_tolerance(mz))
        for elution, start, stop in _split_elutions(ion, surveys, heights):
            for members in split_by_mobility(elution):
                yield members + _find_apex(members, surveys, heights, start, stop)


def _split_elutions(
    ion: list[RunScan], surveys: SurveyScans, heights: FloatArray
) -> Iterator[tuple[list[RunScan], int, int]]:
    """Cut an ion's scans, in order of time, into chromatographic peaks. Each has its first and stop survey scan."""
    times = np.array([scan.rt_s for scan in ion])
    if not heights.any():
        yield from ((members, 0, 0) for members in _split_at(ion, np.diff(times) > MAX_GAP_S))
        return
    # Interleaved survey scans do not all see the ion, so its chromatogram has one point for each cycle of them.
    cycle = surveys.cycle
    smooth = _smooth(np.maximum.reduceat(heights, np.arange(0, len(heights), cycle)) if cycle > 1 else heights)
    bounds = [0]
    while bounds[-1] < len(smooth):
        bounds.append(find_peak_end(smooth, bounds[-1], len(smooth)))
    before = np.maximum(np.searchsorted(surveys.rt_s, times, side="right") - 1, 0) // cycle  # the preceding point
    elution = np.searchsorted(bounds, before, side="right") - 1  # the chromatographic peak of each MS/MS scan
    traced = (smooth[before[:-1]] > 0) & (smooth[before[1:]] > 0)
    apart = (np.diff(elution) != 0) | (np.diff(times) > np.where(traced, MAX_TRACED_GAP_S, MAX_GAP_S))
    for members, peak in zip(_split_at(ion, apart), elution[np.concatenate([[True], apart])], strict=True):
        yield members, bounds[peak] * cycle, bounds[peak + 1] * cycle


def _split_ions(scans: list[RunScan]) -> Iterator[list[RunScan]]:
    """Cut scans in order of precursor at their widest gaps, until each part is one ion."""
    mz = np.array([scan.precursor_mz for scan in scans])
    gaps = np.diff(mz)
    cuts = np.flatnonzero(gaps > np.maximum(ION_FLOOR_DA, mz[1:] * ION_PPM * 1e-6)) + 1
    spans = list(pairwise([0, *cuts.tolist(), len(scans)]))
    while spans:
        start, stop = spans.pop()
        if mz[stop - 1] - mz[start] <= 2 * ion_tolerance(mz[start]):
            yield scans[start:stop]
        else:
            cut = start + 1 + int(gaps[start : stop - 1].argmax())
            spans += [(start, cut), (cut, stop)]


def _split_at(scans: list[RunScan], apart: BoolArray) -> list[list[RunScan]]:
    """Cut a list of scans between the neighbours for which `apart` is true."""
    return [scans[a:b] for a, b in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(scans)])]


def _smooth(heights: FloatArray) -> FloatArray:
    """Smooth a chromatogram, so that neither one scan that misses the ion nor the spray's flicker is a valley."""
    padded = np.concatenate([heights[:1], heights, heights[-1:]])
    padded[1:-1] = np.maximum(heights, np.minimum(padded[:-2], padded[2:]))
    return (padded[:-2] + 2 * padded[1:-1] + padded[2:]) / 4


def _find_apex(
    members: list[RunScan], surveys: SurveyScans, heights: FloatArray, start: int, stop: int
) -> list[RunScan]:
    """The survey scan, if any, in which the ion is strongest, within its peak and near its MS/MS scans.

    If there is one, all `members` get the precursor m/z of the member nearest to it, and its remarks on that.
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
        scan.precursor_mz, scan.reason = precursor_mz, best.reason
    peaks = surveys.peaks[apex].astype(np.float64)
    near = peaks[np.abs(peaks[:, 0] - precursor_mz) <= SURVEY_WINDOW_DA]
    return [RunScan(0, near, level=1, precursor_mz=precursor_mz, rt_s=best.rt_s, is_pattern=True)]
