"""Values that a scan leaves unstated and its whole file supplies: polarity, time unit, contributor and method."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import BoolArray, IntArray
from metaid.spectra.features import OK, POLARITY_NAMES, Features
from metaid.spectra.polarity import Markers, PolarityVotes
from metaid.spectra.scans import Scans, guess_time_unit_s

log = logging.getLogger(__name__)

_MAX_NOTICES = 5


@dataclass(frozen=True)
class FileDefaults:
    """What is assumed for scans that do not state it, by the number of their file."""

    polarity: dict[int, int]  # 1, -1, or 0 if it could not be settled
    time_unit_s: dict[int, float]

    def convert_times(self, scans: Scans) -> None:
        """Fill in `rt_s` for the scans whose time has no unit."""
        for file, rows in _rows_by_file(scans, scans.rt_unitless >= 0):
            scans.features.rt_s[rows] = scans.rt_unitless[rows] * self.time_unit_s[file]

    def fill_polarity(self, features: Features, file: IntArray) -> None:
        """Give features without a polarity that of their file, and skip them if it has none."""
        rows = np.flatnonzero(features.polarity == 0)
        features.polarity[rows] = [self.polarity.get(number, 0) for number in file[rows].tolist()]
        unknown = (features.polarity == 0) & (features.status == OK)
        features.status[unknown] = "no_polarity"
        features.reason[unknown] = "Neither its file nor its fragments tell its polarity: give --polarity."


class FileCensus:
    """Tallies, block by block, the polarities and the unitless retention times in each file."""

    def __init__(self, get_markers: Callable[[], Markers]) -> None:
        """`get_markers` is called only if a scan states no polarity, since markers are slow to load."""
        self._get_markers = get_markers
        self._sources: dict[int, str] = {}  # the names of files that may need a notice
        self._stated_polarities: dict[int, set[int]] = defaultdict(set)
        self._votes: dict[int, PolarityVotes] = defaultdict(PolarityVotes)
        self._latest_time: dict[int, float] = {}

    def observe(self, scans: Scans) -> None:
        """Add a block of scans to the tallies."""
        table = scans.features
        stated = table.polarity != 0
        for file, polarity in set(zip(scans.file[stated].tolist(), table.polarity[stated].tolist(), strict=True)):
            self._stated_polarities[file].add(polarity)
        usable_msms = np.isin(scans.level, (0, 2)) & (table.status == OK) & (table.precursor_mz > 0)
        for file, rows in _rows_by_file(scans, usable_msms & ~stated):
            self._sources[file] = table.source[rows[0]]
            self._votes[file].add(self._get_markers().log_odds(table.mz.take(rows), table.intensity.take(rows)))
        for file, rows in _rows_by_file(scans, scans.rt_unitless >= 0):
            self._sources[file] = table.source[rows[0]]
            self._latest_time[file] = max(self._latest_time.get(file, 0), float(scans.rt_unitless[rows].max()))

    def settle(self, given: int) -> FileDefaults:
        """Decide each file's defaults, and log what was assumed.

        The polarity is the user's (`given`, or 0), else that of the fragments, else that of the file's other scans.
        """
        notices = []
        polarities = {}
        for file, votes in self._votes.items():
            stated = self._stated_polarities[file]
            rest_of_file = next(iter(stated)) if len(stated) == 1 else 0
            polarities[file] = given or votes.polarity or rest_of_file
            if notice := _describe_polarity(given, votes, rest_of_file):
                notices.append(f"{self._sources[file]}{notice}")
        time_units = {file: guess_time_unit_s(latest) for file, latest in self._latest_time.items()}
        for file, latest in self._latest_time.items():
            if time_units[file] == 1:
                notices.append(f"{self._sources[file]}: times have no unit and reach {latest:g}, so they are seconds.")
        if given and (against := sum(-given in signs for signs in self._stated_polarities.values())):
            notices.append(f"{against} file(s) state {POLARITY_NAMES[-given]} polarity, which outranks --polarity.")
        for notice in notices[:_MAX_NOTICES]:
            log.warning("%s", notice)
        if len(notices) > _MAX_NOTICES:
            log.warning("... and %d more like these.", len(notices) - _MAX_NOTICES)
        return FileDefaults(polarities, time_units)


def fill_provenance(features: Features) -> None:
    """Take a file as one contributor's, with retention times from one method, unless its records say otherwise."""
    for column in (features.contributor, features.chromatography):
        unknown = column == ""
        column[unknown] = features.source[unknown]
    features.chromatography[np.isnan(features.rt_s)] = ""


def _rows_by_file(scans: Scans, mask: BoolArray) -> Iterator[tuple[int, IntArray]]:
    """The number of each file in which the mask selects scans, and the rows of those scans."""
    rows = np.flatnonzero(mask)
    if len(rows):
        for part in np.split(rows, np.flatnonzero(np.diff(scans.file[rows])) + 1):
            yield int(scans.file[part[0]]), part


def _describe_polarity(given: int, votes: PolarityVotes, rest_of_file: int) -> str:
    """The notice that follows a file's name, or empty if none is needed."""
    if given:
        looks = POLARITY_NAMES[votes.polarity]
        return f": its fragments look {looks}, but --polarity is followed." if votes.polarity == -given else ""
    if not (votes.polarity or rest_of_file):
        return " does not state its polarity, and its fragments do not tell. Give --polarity."
    name = POLARITY_NAMES[votes.polarity or rest_of_file]
    tally = f"{max(votes.positive, votes.negative)} spectra to {min(votes.positive, votes.negative)}"
    basis = f"from the fragments' masses ({tally})" if votes.polarity else "like the rest of the file"
    return f": spectra that state no polarity are taken as {name}, {basis}. If that is wrong, give --polarity."
