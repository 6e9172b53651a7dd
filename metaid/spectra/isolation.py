"""Recognising MS/MS scans that fragment a range of masses, and not one ion, from the pattern of a whole run."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from metaid.spectra.scans import RunScan
from metaid.spectra.surveys import SurveyScans

NOT_ISOLATED = "not_isolated"

# Data-independent acquisition steps through windows that touch or overlap, each by the same amount. So can a list of
# targets, such as lipids with 0 to 12 double bonds, but not for this many m/z.
_MIN_LADDER_SPAN = 30.0
_MIN_LADDER_WINDOWS = 4
_EVEN_STEP_DA = 0.02
_MAX_GAP_DA = 0.1
# A round target, of one decimal, is a real ion's if a survey scan has this share of its tallest peak within rounding.
_ROUNDING_DA = 0.05
_MIN_ION_SHARE = 0.05

type _Window = tuple[float, float]  # the centre, and the width or 0


def skip_unisolated(scans: Sequence[RunScan], surveys: SurveyScans) -> None:
    """Skip the scans of stepped windows and of all-ion fragmentation. `scans` are of one polarity, as acquired."""
    stepped = _find_stepped_windows([window for window, _ in groupby(scan.window for scan in scans)])
    placeholders = _find_placeholders(Counter(scan.window for scan in scans), surveys)
    for scan in scans:
        if scan.window in stepped:
            scan.skip(NOT_ISOLATED, "Its window is one of a series that steps through the masses (DIA), not one ion.")
        elif scan.window in placeholders:
            scan.skip(NOT_ISOLATED, "Its precursor is a fixed round value that no survey scan holds (all-ion or DIA).")


def _is_round(mz: float) -> bool:
    return abs(mz - round(mz, 1)) < 1e-4  # allows for single precision


def _find_stepped_windows(windows: Sequence[_Window]) -> set[_Window]:
    """The windows that follow each other as the rungs of a ladder. Those of unknown width must have round centres."""
    centre, width = np.array(windows).T
    step = np.diff(centre)
    overlap = (width[1:] + width[:-1]) / 2 - np.abs(step)
    is_round = np.array([_is_round(mz) for mz, _ in windows])
    touches = np.where(width[1:] > 0, overlap > -_MAX_GAP_DA, is_round[1:] & is_round[:-1])
    # Entry i says whether the windows i, i + 1 and i + 2 are evenly stepped.
    is_even = touches[1:] & touches[:-1] & (np.abs(np.diff(overlap)) < _EVEN_STEP_DA) & (step[1:] * step[:-1] > 0)
    found: set[_Window] = set()
    for first, stop in np.flatnonzero(np.diff(is_even, prepend=False, append=False)).reshape(-1, 2).tolist():
        last = stop + 1
        if (
            last - first + 1 >= _MIN_LADDER_WINDOWS
            and abs(centre[last] - centre[first]) + width[last] >= _MIN_LADDER_SPAN
        ):
            found.update(windows[first : last + 1])
    return found


def _find_placeholders(counts: Counter[_Window], surveys: SurveyScans) -> set[_Window]:
    """The round precursors of unknown width that recur throughout a run, unless most are ions of its survey scans."""
    min_count = max(2, len(surveys.rt_s) / surveys.cycle / 2)
    fixed = {(mz, width) for (mz, width), count in counts.items() if count >= min_count and not width and _is_round(mz)}
    if not fixed or not surveys.peaks:
        return set()
    tallest = np.array([peaks[:, 1].max(initial=0) for peaks in surveys.peaks])
    n_ions = sum(bool((surveys.trace(mz, _ROUNDING_DA) > _MIN_ION_SHARE * tallest).any()) for mz, _ in fixed)
    return fixed if 2 * n_ions < len(fixed) else set()
