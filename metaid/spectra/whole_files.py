"""What `parse` can settle only when it has seen whole files: polarity, time units, repeated ids, scattered scans."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from metaid import data
from metaid.core.columns import Array
from metaid.spectra.features import OK, POLARITY_NAMES, Features
from metaid.spectra.polarity import Ballot, Markers
from metaid.spectra.scans import MAX_RUN_MIN, Scans, hash_keys

log = logging.getLogger(__name__)

_MARKERS = Path(data.__file__).with_name("polarity.tsv")
_MAX_NOTICES = 5


@cache
def load_markers() -> Markers:
    from metaid.chem.formula import formula_mass, parse_formula  # slow to import, and seldom needed here

    lines = _MARKERS.read_text().splitlines()[1:]
    rows = sorted((float(formula_mass(parse_formula(ion))), float(weight)) for ion, weight in map(str.split, lines))
    return Markers(*np.array(rows).T)


class Survey:
    """Sees every block of scans once, and can then mend each. Keeps 16 bytes for a scan."""

    def __init__(self) -> None:
        self._sources: dict[int, str] = {}  # of the files that need a notice
        self._stated: dict[int, set[int]] = defaultdict(set)
        self._ballots: dict[int, Ballot] = defaultdict(Ballot)
        self._latest: dict[int, float] = {}
        self._polarities: dict[int, int] = {}
        self._groups: list[Array] = []
        self._ids: list[Array] = []

    def observe(self, scans: Scans) -> None:
        table = scans.features
        self._groups.append(scans.group)
        self._ids.append(hash_keys(scans.file, table.feature_id))
        stated = table.polarity != 0
        for file, polarity in set(zip(scans.file[stated].tolist(), table.polarity[stated].tolist(), strict=True)):
            self._stated[file].add(polarity)
        silent = ~stated & np.isin(scans.level, (0, 2)) & (table.status == OK) & (table.precursor_mz > 0)
        for file, rows in self._by_file(scans, silent):
            self._ballots[file].add(load_markers().log_odds(table.mz.take(rows), table.intensity.take(rows)))
        for file, rows in self._by_file(scans, scans.rt_unitless >= 0):
            self._latest[file] = max(self._latest.get(file, 0), scans.rt_unitless[rows].max())

    def settle(self, polarity: int) -> None:
        """Decide for each file, and say what was assumed. `polarity` is the user's, or 0."""
        notices = []
        for file, ballot in self._ballots.items():
            others = next(iter(self._stated[file])) if len(self._stated[file]) == 1 else 0
            self._polarities[file] = polarity or ballot.polarity or others
            if notice := _describe_polarity(polarity, ballot, others):
                notices.append(f"{self._sources[file]}{notice}")
        for file, latest in self._latest.items():
            if latest > MAX_RUN_MIN:
                notices.append(f"{self._sources[file]}: times have no unit and reach {latest:g}, so they are seconds.")
        if polarity and (against := sum(-polarity in signs for signs in self._stated.values())):
            notices.append(f"{against} file(s) state {POLARITY_NAMES[-polarity]} polarity, which outranks --polarity.")
        for notice in notices[:_MAX_NOTICES]:
            log.warning("%s", notice)
        if len(notices) > _MAX_NOTICES:
            log.warning("... and %d more like these.", len(notices) - _MAX_NOTICES)

    def rejoin(self, blocks: Iterable[Scans]) -> Iterator[Scans]:
        """The same scans with their times in seconds, cut anew so that no feature spans two blocks."""
        shared = _repeated(self._groups)
        last = np.zeros(len(shared), np.int64)
        start = 0
        for groups in self._groups:
            rows, index = _look_up(shared, groups)
            last[index] = start + rows
            start += len(groups)
        waiting: list[Scans] = []
        start = reach = 0
        for scans in blocks:
            self._convert_times(scans)
            own = np.arange(start, start + len(scans))
            ends = own.copy()
            rows, index = _look_up(shared, scans.group)
            ends[rows] = last[index]
            ends = np.maximum(np.maximum.accumulate(ends), reach)
            start, reach = start + len(scans), ends[-1]
            cut = np.flatnonzero(ends == own).max(initial=-1) + 1
            if cut:
                parts = [*waiting, scans if cut == len(scans) else scans.take(slice(cut))]
                yield Scans.concatenate(parts) if waiting else parts[0]
                waiting = []
            if cut < len(scans):
                waiting.append(scans.take(slice(cut, None)))

    def fill_polarity(self, features: Features, file: Array) -> None:
        rows = np.flatnonzero(features.polarity == 0)
        features.polarity[rows] = [self._polarities.get(number, 0) for number in file[rows].tolist()]
        unknown = (features.polarity == 0) & (features.status == OK)
        features.status[unknown] = "no_polarity"
        features.reason[unknown] = "Neither its file nor its fragments tell its polarity: give --polarity."

    def make_namer(self) -> Namer:
        ids, self._ids = np.concatenate(self._ids), []
        return Namer(ids)

    def _by_file(self, scans: Scans, mask: Array) -> Iterator[tuple[int, Array]]:
        rows = np.flatnonzero(mask)
        for part in np.split(rows, np.flatnonzero(np.diff(scans.file[rows])) + 1) if len(rows) else []:
            file = int(scans.file[part[0]])
            self._sources[file] = scans.features.source[part[0]]
            yield file, part

    def _convert_times(self, scans: Scans) -> None:
        for file, rows in self._by_file(scans, scans.rt_unitless >= 0):
            scans.features.rt_s[rows] = scans.rt_unitless[rows] * (1 if self._latest[file] > MAX_RUN_MIN else 60)


class Namer:
    """Gives a suffix to the second and later features of a file that have one id."""

    def __init__(self, ids: Array) -> None:
        ids.sort()
        self._ids = ids
        self._uses = np.zeros(len(ids), np.int32)

    def make_unique(self, features: Features, file: Array) -> None:
        places = np.searchsorted(self._ids, hash_keys(file, features.feature_id))
        following = np.minimum(places + 1, len(self._ids) - 1)
        for row in np.flatnonzero((self._ids[following] == self._ids[places]) & (following != places)).tolist():
            place, name = places[row], features.feature_id[row]
            self._uses[place] += 1
            if self._uses[place] > 1:
                while len(_look_up(self._ids, hash_keys(file[row : row + 1], [f"{name}_{self._uses[place]}"]))[0]):
                    self._uses[place] += 1
                features.feature_id[row] = f"{name}_{self._uses[place]}"


def _describe_polarity(given: int, ballot: Ballot, others: int) -> str:
    if given:
        looks = POLARITY_NAMES[ballot.polarity]
        return f": its fragments look {looks}, but --polarity is followed." if ballot.polarity == -given else ""
    if not (ballot.polarity or others):
        return " does not state its polarity, and its fragments do not tell. Give --polarity."
    name = POLARITY_NAMES[ballot.polarity or others]
    votes = f"{max(ballot.positive, ballot.negative)} spectra to {min(ballot.positive, ballot.negative)}"
    basis = f"from the fragments' masses ({votes})" if ballot.polarity else "like the rest of the file"
    return f": spectra that state no polarity are taken as {name}, {basis}. If that is wrong, give --polarity."


def _repeated(parts: list[Array]) -> Array:
    """The values other than 0 that occur more than once, ascending."""
    values = np.concatenate(parts)
    values.sort()
    return np.unique(values[1:][(values[1:] == values[:-1]) & (values[1:] != 0)])


def _look_up(known: Array, values: Array) -> tuple[Array, Array]:
    """Which values are in an ascending array, and where."""
    places = np.searchsorted(known, values)
    rows = np.flatnonzero(places < len(known))
    rows = rows[known[places[rows]] == values[rows]]
    return rows, places[rows]
