"""The survey (MS1) scans of a raw run, and the chromatograms that they hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray
from metaid.spectra.scans import RunScan

# One ion's m/z, from scan to scan. The floor also covers precursors that are reported to two decimals.
ION_PPM = 15.0
ION_FLOOR_DA = 0.006

# Methods interleave up to four FAIMS voltages, or about ten mass ranges.
_MAX_CYCLE = 12
_SAMPLED_SCANS = 120
_MASS_BINS = 2048  # of one m/z each
# Scans are interleaved if neighbours differ by this much (1 - cosine), and scans a cycle apart by under half of that.
_MIN_DISTANCE = 0.1


@dataclass(frozen=True)
class SurveyScans:
    """The survey scans of one polarity in order of time, and all their peaks in order of m/z."""

    rt_s: FloatArray
    peaks: list[FloatArray]  # of each scan, (n, 2)
    mz: FloatArray
    intensity: FloatArray
    scan: IntArray  # the scan that each peak is from
    cycle: int  # how many scans it takes to see every ion once: 1, unless voltages or mass ranges take turns

    @classmethod
    def of(cls, scans: Sequence[RunScan]) -> SurveyScans:
        """Index scans whose peaks are centroided and ascending."""
        scans = sorted(scans, key=lambda scan: scan.rt_s)
        peaks = [scan.peaks for scan in scans]
        pooled = np.concatenate([np.zeros((0, 2), np.float32), *peaks])
        order = pooled[:, 0].argsort(kind="stable")
        owners = np.repeat(np.arange(len(scans), dtype=np.int32), list(map(len, peaks)))
        cycle = _stated_cycle(scans) or _apparent_cycle(peaks)
        rt_s = np.array([scan.rt_s for scan in scans])
        return cls(rt_s, peaks, pooled[order, 0], pooled[order, 1], owners[order], cycle)

    def trace(self, mz: float, tolerance: float) -> FloatArray:
        """An ion's intensity in each scan."""
        low, high = np.searchsorted(self.mz, np.array([mz - tolerance, mz + tolerance], np.float32))
        heights = np.zeros(len(self.rt_s))
        np.maximum.at(heights, self.scan[low:high], self.intensity[low:high])
        return heights

    def neighbours(self, rt_s: FloatArray, max_delay_s: float) -> IntArray:
        """For each time, the start and stop (n, 2) of the scans in the cycle before it and the cycle after it."""
        following = np.searchsorted(self.rt_s, rt_s, side="right")
        start = np.maximum(following - self.cycle, np.searchsorted(self.rt_s, rt_s - max_delay_s))
        stop = np.minimum(following + self.cycle, np.searchsorted(self.rt_s, rt_s + max_delay_s))
        return np.column_stack([start, stop])

    def holds(self, mz: FloatArray, tolerance: FloatArray, spans: IntArray) -> BoolArray:
        """Whether each m/z has a peak in the scans of its span, which is a row of `neighbours`."""
        bounds = np.searchsorted(self.mz, np.column_stack([mz - tolerance, mz + tolerance]).astype(np.float32))
        owners = (self.scan[low:high] for low, high in bounds.tolist())
        pairs = zip(owners, spans.tolist(), strict=True)
        return np.array([((scans >= start) & (scans < stop)).any() for scans, (start, stop) in pairs], bool)


def ion_tolerance(mz: float) -> float:
    """How far apart two measurements of one ion's m/z may lie."""
    return max(ION_FLOOR_DA, mz * ION_PPM * 1e-6)


def _stated_cycle(scans: Sequence[RunScan]) -> int:
    """The usual number of scans until a FAIMS voltage and mass range come again, or 0 if they do not take turns."""
    last_seen: dict[object, int] = {}
    intervals = []
    for index, scan in enumerate(scans):
        setting = scan.faims_voltage, scan.mass_range
        if setting in last_seen:
            intervals.append(index - last_seen[setting])
        last_seen[setting] = index
    usual = sorted(intervals)[len(intervals) // 2] if intervals else 1
    return usual if 1 < usual <= _MAX_CYCLE else 0


def _apparent_cycle(peaks: Sequence[FloatArray]) -> int:
    """The least step at which scans are far more alike than neighbours are, or 1. Converters often drop settings."""
    start = max(0, (len(peaks) - _SAMPLED_SCANS) // 2)
    sample = peaks[start : start + _SAMPLED_SCANS]
    steps = range(1, min(_MAX_CYCLE, len(sample) // 3) + 1)
    if len(steps) < 2:
        return 1
    binned = np.sqrt([np.bincount(one[:, 0].astype(int) % _MASS_BINS, one[:, 1], _MASS_BINS) for one in sample])
    binned /= np.maximum(np.linalg.norm(binned, axis=1, keepdims=True), 1e-30)
    cosines = binned @ binned.T
    distances = 1 - np.array([cosines.diagonal(step).mean() for step in steps])
    is_alike = distances < distances[0] / 2
    return steps[is_alike.argmax()] if distances[0] > _MIN_DISTANCE and is_alike.any() else 1
