"""MS-DIAL's alignment tables."""

from collections.abc import Container

from metaid.formats.tables.grid import Grid
from metaid.formats.tables.layouts import TableLayout, find_feature_columns, find_samples

DIALECT = "MS-DIAL"
_LABELS = {"class", "file type", "injection order", "batch id"}
_MARKS = {"alignmentid", "averagert(min)"}
_LAST_DESCRIPTORS = {*_MARKS, "spectrumreferencefilename", "ms/msspectrum"}


def find_layout(grid: Grid) -> TableLayout | None:
    """The layout, or None for another writer's table.

    The rows above the header describe the samples. They also mark the columns of class averages and standard
    deviations, which follow the samples' columns.
    """
    if not _MARKS & set(grid.keys):
        return None
    width, above = len(grid.header), grid.above
    labels = next((c for row in above for c, cell in enumerate(row) if cell.lower() in _LABELS), None)
    if labels is None:  # the rows above the header were deleted
        last = max(column for column, key in enumerate(grid.keys) if key in _LAST_DESCRIPTORS)
        return TableLayout(DIALECT, _samples(grid, range(last + 1, width)), *find_feature_columns(grid.header))
    about = {row[labels]: row for row in above if row[labels]}
    marks = [{row[column].lower() for row in about.values()} for column in range(width)]
    columns = {c for c, mark in enumerate(marks) if c != labels and any(mark) and not mark & {"average", "stdev"}}
    return TableLayout(DIALECT, _samples(grid, columns), *find_feature_columns(grid.header), about)


def _samples(grid: Grid, columns: Container[int]) -> dict[int, str]:
    """The samples among `columns`, without class averages and deviations: last columns that name each class twice."""
    samples = list(find_samples(grid, lambda column: column not in columns).items())
    names = [name.removesuffix(".1") for _, name in samples]
    classes = next((n for n in range(len(names) // 3, 0, -1) if names[-n:] == names[-2 * n : -n]), 0)
    return dict(samples[: len(samples) - 2 * classes])
