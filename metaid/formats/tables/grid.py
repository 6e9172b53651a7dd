"""The header and body of a table, found among titles, remarks and repeated headers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from metaid.core.errors import InputError
from metaid.formats.common.delimited import MAX_TITLE_ROWS, Row
from metaid.formats.common.text import normalise_key
from metaid.formats.tables.quantities import is_number

Cells = Sequence[Sequence[str]]

# Columns that only a header has, in tables whose rows above the header may be just as full.
_HEADER_MARKS = {"rowid", "alignmentid", "averagert(min)", "maximumabundance", "metaboliteidentification"}


@dataclass(frozen=True)
class Grid:
    """A table as a rectangle of text, and the rows that it was cut from."""

    path: Path
    rows: list[Row]
    indices: list[int]  # in `rows`, of each row of `cells`
    cells: list[list[str]]  # the header, then the body

    @property
    def header(self) -> list[str]:
        return self.cells[0]

    @cached_property
    def keys(self) -> list[str]:
        """The header's names, as `normalise_key` writes them."""
        return [normalise_key(name) for name in self.header]

    @property
    def above(self) -> list[list[str]]:
        """The rows above the header, each at least as wide as the header."""
        return [cells + [""] * len(self.header) for _, cells in self.rows[: self.indices[0]]]

    def column(self, index: int) -> list[str]:
        """The cells below the header in one column."""
        return [cells[index] for cells in self.cells[1:]]

    def line(self, row: int) -> int:
        """The line of the file on which a row of `cells` starts."""
        return self.rows[self.indices[row]][0]


def find_header(rows: Sequence[Row]) -> int:
    """The index of the header that a known program would write, or else of the first row that is nearly full."""
    top = [cells for _, cells in rows[:MAX_TITLE_ROWS]]
    for index, cells in enumerate(top):
        if _HEADER_MARKS & set(map(normalise_key, cells)):
            return index
    filled = [0 if cells[0].startswith("# ") else sum(map(bool, cells)) for cells in top]
    most = max(filled)
    # A header may lack one name, that of the column of row names.
    return next(index for index, count in enumerate(filled) if count >= 0.7 * most or (count == most - 1 and count > 1))


def read_grid(path: Path, rows: list[Row], pad: bool = False, start: int | None = None) -> Grid:
    """Cut a table out of a file's rows. Its header is `rows[start]`, which is looked for unless given.

    A row that is too short is an error, unless `pad` is set.
    """
    if not rows:
        raise InputError(f"{path} is empty.")
    start = find_header(rows) if start is None else start
    header = rows[start][1]
    below = [i for i in range(start + 1, len(rows)) if rows[i][1] != header and not _is_remark(rows[i][1])]
    if not below or len(header) < 2:
        raise InputError(f"{path} is not a table: it needs a header and rows, split by commas, semicolons or tabs.")
    if all(len(rows[i][1]) == len(header) + 1 for i in below) and any(rows[i][1][-1] for i in below):
        header = ["", *header]  # R gives the column of row names no header
    width = max(column for column, name in enumerate(header) if name) + 1
    body = [fit_row(path, rows[i], width, pad) for i in below]
    return Grid(path, rows, [start, *below], [header[:width], *body])


def fit_row(path: Path, row: Row, width: int, pad: bool) -> list[str]:
    """A row's cells, as many as the header has. Raises `InputError` if there are more, or without `pad` fewer."""
    line, cells = row
    if any(cells[width:]) or (len(cells) < width and not pad):
        raise InputError(
            f"{path}, line {line} has {len(cells)} cells, but the header names {width} columns. "
            "Look for a missing name, an unquoted separator or a file cut short."
        )
    return cells[:width] + [""] * (width - len(cells))


def whole_grid(path: Path, rows: list[Row]) -> Grid:
    """The grid of rows that are a header and a body already, and equally long."""
    return Grid(path, rows, list(range(len(rows))), [cells for _, cells in rows])


def _is_remark(cells: Sequence[str]) -> bool:
    """Whether a row is a comment, or a note below the table."""
    return cells[0].startswith("# ") or (not any(cells[1:]) and not is_number(cells[0]))
