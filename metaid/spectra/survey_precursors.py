"""Taking a precursor's m/z from the survey scans, where the value that a raw run states is not a measured one.

Waters instruments state the value from before lock-mass correction, and targeted methods whatever their user typed.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.spectra.scans import NO_PEAKS, RunScan
from metaid.spectra.surveys import SurveyScans, ion_tolerance

# A survey peak this close confirms a stated value. Instruments that state measured values are within 5 ppm.
_CONFIRMING_PPM = 10.0
# How far off a stated value can be: an uncorrected time of flight drifts by up to a few hundred ppm, and a target that
# is typed with one decimal is rounded by up to 0.05.
_REACH_PPM = 300.0
_REACH_FLOOR_DA = 0.055
_ISOLATED_DA = 0.5  # every quadrupole lets through at least this much on each side
_MAX_DELAY_S = 15.0  # a survey scan further away in time says nothing of an MS/MS scan
# Noise lies at a wrong value by chance, so a confirming peak must have this share of the tallest in reach.
_MIN_SHARE = 0.3
_SAMPLED_SCANS = 60


class _Sighting(NamedTuple):
    """What the survey scans just before and after an MS/MS scan show around its stated precursor."""

    mz: float  # of the tallest peak in reach
    height: float
    confirming_height: float  # of the tallest peak at the stated value, or 0
    dominates: bool  # no taller peak was isolated with it


def correct_precursors(scans: Sequence[RunScan], surveys: SurveyScans) -> None:
    """Replace, in place and with a remark, the precursors that the survey scans show at a slightly different m/z.

    In a run whose values are mostly confirmed, the rest are more likely weak ions than wrong values. There a value is
    replaced only if it is clearly off, and the other ion dominates what was isolated.
    """
    stated = np.array([scan.precursor_mz for scan in scans])
    spans = surveys.neighbours(np.array([scan.rt_s for scan in scans]), _MAX_DELAY_S)
    is_reliable = _are_mostly_confirmed(stated, spans, surveys)
    trusted = set()
    if is_reliable:
        trusted = set(stated[surveys.holds(stated, stated * _CONFIRMING_PPM * 1e-6, spans)].tolist())
    by_value: dict[float, list[tuple[RunScan, _Sighting]]] = defaultdict(list)
    for scan, (start, stop) in zip(scans, spans.tolist(), strict=True):
        if scan.precursor_mz not in trusted and (seen := _look_around(scan.precursor_mz, surveys.peaks[start:stop])):
            by_value[scan.precursor_mz].append((scan, seen))
    for value, sightings in by_value.items():
        # A target of a targeted method is sampled also while its compound is absent, so all its scans are heard.
        confirming_height = max(seen.confirming_height for _, seen in sightings)
        for scan, seen in sightings:
            is_clear = seen.dominates and abs(seen.mz - value) > ion_tolerance(value)
            is_wrong = is_clear if is_reliable else confirming_height < _MIN_SHARE * seen.height
            if is_wrong and (_has_peak(scan, seen.mz) or not _has_peak(scan, value)):
                scan.precursor_mz = round(seen.mz, 5)  # survey peaks are in single precision
                error_ppm = abs(value / seen.mz - 1) * 1e6
                scan.remark(f"The precursor is the survey scan's: the stated {value:.4f} is {error_ppm:.0f} ppm off.")


def _are_mostly_confirmed(stated: FloatArray, spans: IntArray, surveys: SurveyScans) -> bool:
    """Whether most of a sample of stated precursors are confirmed by the survey scans of their `spans`."""
    rows = range(0, len(stated), 1 + len(stated) // _SAMPLED_SCANS)
    sightings = [seen for row in rows if (seen := _look_around(stated[row], surveys.peaks[slice(*spans[row])]))]
    return 2 * sum(seen.confirming_height >= _MIN_SHARE * seen.height for seen in sightings) > len(sightings)


def _look_around(stated: float, surveys: Sequence[FloatArray]) -> _Sighting | None:
    """What the peak lists `surveys` show around a stated precursor, or None if no peak is in reach."""
    isolated = [
        peaks[slice(*peaks[:, 0].searchsorted([stated - _ISOLATED_DA, stated + _ISOLATED_DA]))] for peaks in surveys
    ]
    mz, height = np.concatenate([NO_PEAKS, *isolated]).T
    distance = np.abs(mz - stated)
    in_reach = np.where(distance <= max(_REACH_FLOOR_DA, stated * _REACH_PPM * 1e-6), height, 0)
    if not in_reach.any():
        return None
    top = in_reach.argmax()
    confirming_height = height[distance <= stated * _CONFIRMING_PPM * 1e-6].max(initial=0)
    return _Sighting(float(mz[top]), height[top], confirming_height, height[top] == height.max())


def _has_peak(scan: RunScan, mz: float) -> bool:
    """Whether an MS/MS scan has a peak at an m/z, as it does where some of the precursor survives."""
    return bool((np.abs(scan.peaks[:, 0] - mz) <= mz * _CONFIRMING_PPM * 1e-6).any())
