"""The full and preferred feature tables of asari, whose times are in seconds."""

from metaid.formats.tables.grid import Grid
from metaid.formats.tables.layouts import TableLayout, find_feature_columns, find_samples

_MARKS = {"idnumber", "rtimeleftbase", "parentmasstrackid", "cselectivity", "goodnessfitting", "detectioncounts"}
_DESCRIPTORS = {*_MARKS, "rtimerightbase", "leftbase", "rightbase", "apex", "peakarea", "height"}


def find_layout(grid: Grid) -> TableLayout | None:
    """The layout, or None for another writer's table."""
    if "rtime" not in grid.keys or not _MARKS & set(grid.keys):
        return None
    samples = find_samples(grid, lambda column: grid.keys[column] in _DESCRIPTORS)
    return TableLayout("asari", samples, *find_feature_columns(grid.header, bare_time_unit_s=1))
