"""MZmine's tables: the one for GNPS, which other programs imitate, and its full format."""

import re

from metaid.formats.tables.grid import Grid
from metaid.formats.tables.layouts import TableLayout, find_feature_columns

DIALECT = "MZmine"
_SAMPLES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in ("(.+)[ ._]peak[ ._]area", "datafile:(.+):area", "(.+)[ ._]peak[ ._]height", "datafile:(.+):height")
]


def find_layout(grid: Grid) -> TableLayout | None:
    """The layout, or None for another writer's table. Areas are preferred to heights."""
    for pattern in _SAMPLES:
        if samples := {c: found[1] for c, name in enumerate(grid.header) if (found := pattern.fullmatch(name))}:
            return TableLayout(DIALECT, samples, *find_feature_columns(grid.header, bare_time_unit_s=60))
    return None
