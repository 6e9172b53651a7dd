"""Tables of XCMS: feature definitions with their values, `peakTable`, `diffreport`, CAMERA's and XCMS Online's."""

import re
from itertools import takewhile

import numpy as np

from metaid.formats.common.delimited import match_columns
from metaid.formats.tables.grid import Grid
from metaid.formats.tables.layouts import FEATURE_COLUMNS, TableLayout, find_samples, make_ids
from metaid.formats.tables.quantities import is_text, read_numbers

_COLUMNS = {
    "id": ("feature_id", "Row.names", "name", "variableMetadata", "featureidx", "id"),
    "name": [name for name in FEATURE_COLUMNS["name"] if name != "name"],  # XCMS's `name` is an id such as M300T3390
    "mz": ("mzmed", "mz"),
    "rt": ("rtmed", "rt"),
}
_ONLINE_MARKS = {"featureidx", "updown"}
_DESCRIPTORS = re.compile(
    r"featureidx|peakidx|tstat|metlin|usernotes|(mean|sd)\d+|.+[_.](mean|sd)|(.+_)?(multi_)?(count|perc)|.+_rsd"
    r"|x|\.{3}1|unnamed: 0",  # row numbers, as R and pandas name them
    re.IGNORECASE,
)
# XCMS counts seconds, but scripts often convert them. A real study's many features never all elute this early.
_SHORTEST_RUN_S = 45
_MANY_FEATURES = 10
_STRAY_SHARE = 0.1  # of a column's cells, such as a total below it


def find_layout(grid: Grid) -> TableLayout | None:
    """The layout, or None for another writer's table."""
    keys = set(grid.keys)
    if not ({"mzmed", "rtmed"} <= keys or {"mz", "rt", "npeaks"} <= keys or {"mz", "rt", "rtmin", "rtmax"} <= keys):
        return None
    columns = match_columns(grid.header, _COLUMNS)
    has_row_names = not grid.header[0] or is_text(grid.column(0))
    if has_row_names and columns.get("name") != 0:
        columns.setdefault("id", 0)
    samples = find_samples(grid, lambda c: c in columns.values() or bool(_DESCRIPTORS.fullmatch(grid.header[c])))
    for column in _find_class_counts(grid, list(samples)):
        del samples[column]
    times = read_numbers(grid.column(columns["rt"]))
    in_minutes = _ONLINE_MARKS & keys or (len(times) >= _MANY_FEATURES and not (times > _SHORTEST_RUN_S).any())
    ids = None if "id" in columns else make_ids(grid, columns)
    return TableLayout("XCMS", samples, columns, 60 if in_minutes else 1, ids=ids)


def _find_class_counts(grid: Grid, candidates: list[int]) -> list[int]:
    """The columns that count, for each class of samples, in how many a feature was found.

    They have the classes' names, so only their values tell them from samples. They are beside `npeaks`, or come first.
    """

    def is_count(column: int) -> bool:
        values = read_numbers(grid.column(column))
        found = values[values > 0]
        return bool(((found % 1 != 0) | (found > most)).sum() <= _STRAY_SHARE * len(found))

    start = grid.keys.index("npeaks") if "npeaks" in grid.keys else -1
    npeaks = read_numbers(grid.column(start) if start >= 0 else [])
    most = max(len(candidates), float(np.median(npeaks[npeaks > 0])) if (npeaks > 0).any() else 0)
    counts = list(takewhile(is_count, (column for column in candidates if column > start)))
    while counts and not (read_numbers(grid.column(counts[-1])) > 0).any():
        counts.pop()  # an empty sample, such as a blank
    before = takewhile(is_count, (column for column in reversed(candidates) if column < start))
    return counts + [column for column in before if (read_numbers(grid.column(column)) > 0).any()]
