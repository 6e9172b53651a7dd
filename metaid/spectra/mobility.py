"""Ion mobility in raw runs: summing the slices of a frame, and keeping apart the isomers that mobility separates."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from metaid.spectra.features import OK
from metaid.spectra.peaks import sum_slices
from metaid.spectra.scans import MAX_PEAKS, RunScan

# One ion's mobility or cross section repeats to about 1% within a run, and isomers are resolved from about 2%.
MOBILITY_TOLERANCE = 0.02


def sum_frames(scans: Iterable[RunScan]) -> Iterator[RunScan]:
    """The scans of a run, with their peaks summed over mobility.

    A converter writes the slices of a frame either as one scan with an array of mobilities, or as a scan each.
    """
    frame: list[RunScan] = []
    n_peaks = 0
    for scan in scans:
        if frame and not (n_peaks < MAX_PEAKS and _is_next_slice(frame[-1], scan)):
            yield _sum_frame(frame)
            frame, n_peaks = [], 0
        frame.append(scan)
        n_peaks += len(scan.peaks)
    if frame:
        yield _sum_frame(frame)


def split_by_mobility(scans: list[RunScan]) -> list[list[RunScan]]:
    """Divide the scans of one chromatographic peak at gaps in cross section or mobility. Each part keeps its order."""
    for values in ([scan.ccs for scan in scans], [scan.mobility for scan in scans]):
        if len(scans) > 1 and all(value > 0 for value in values):
            starts = [high for low, high in pairwise(sorted(values)) if not _is_alike(low, high)]
            parts: list[list[RunScan]] = [[] for _ in range(len(starts) + 1)]
            for scan, part in zip(scans, np.searchsorted(starts, values, side="right").tolist(), strict=True):
                parts[part].append(scan)
            return parts
    return [scans]


def _is_alike(a: float, b: float) -> bool:
    return abs(a - b) <= MOBILITY_TOLERANCE * max(a, b)


def _is_next_slice(last: RunScan, scan: RunScan) -> bool:
    if not (scan.mobility >= 0 and scan.rt_s == last.rt_s and scan.status == OK == last.status):
        return False
    is_same_ion = scan.precursor_mz == last.precursor_mz and _is_alike(scan.mobility, last.mobility)
    return (scan.level, scan.polarity) == (last.level, last.polarity) and (scan.level == 1 or is_same_ion)


def _sum_frame(slices: list[RunScan]) -> RunScan:
    scan = slices[0]
    if len(slices) > 1 or scan.has_slices:
        scan.peaks = sum_slices(np.concatenate([one.peaks for one in slices]))
        scan.mobility = (scan.mobility + slices[-1].mobility) / 2
        scan.is_profile = False
    return scan
