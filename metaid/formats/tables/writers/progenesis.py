"""The compound measurements of Progenesis QI, which hold each sample twice: normalised and raw."""

import logging
import re
from itertools import takewhile

from metaid.formats.common.delimited import match_columns
from metaid.formats.common.text import normalise_key
from metaid.formats.tables.grid import Grid
from metaid.formats.tables.layouts import FEATURE_COLUMNS, TableLayout, find_samples

log = logging.getLogger(__name__)

_COLUMNS = {
    "id": ("Compound",),
    "name": ("Accepted Description", "Description", "Accepted Compound ID"),
    "mz": FEATURE_COLUMNS["mz"],
    "rt": ("Retention time (min)",),
}
_BLOCKS = ("rawabundance", "normalisedabundance", "normalizedabundance")  # the preferred one first
_MARKS = {"chromatographicpeakwidth(min)", "isotopedistribution", "minimumcv%"}
_DESCRIPTORS = re.compile(
    r"accepted.*|adducts|identifications|(highest|lowest)mean|isotope(distribution|similarity)|fragmentationscore"
    r"|minimumcv%|compoundlink|description|.*\((mins?|ppm|da|ms|angstrom\^2)\)"
)


def find_layout(grid: Grid) -> TableLayout | None:
    """The layout, or None for another writer's table.

    Of the two rows above the header, one names the blocks of columns and the next the conditions. Each name stands
    only over its first column.
    """
    above = grid.above
    place = next((i for i, row in enumerate(above) if set(_BLOCKS) & set(map(normalise_key, row))), None)
    if place is None and not ("compound" in grid.keys and _MARKS & set(grid.keys)):
        return None
    columns = {"id": 0} | match_columns(grid.header, _COLUMNS)
    numeric = find_samples(grid, lambda c: c in columns.values() or bool(_DESCRIPTORS.fullmatch(grid.keys[c])))
    if place is None:  # the rows above the header were deleted, and the raw block is the later one
        last = {name: column for column, name in numeric.items()}
        return TableLayout("Progenesis", {column: name for name, column in last.items()}, columns, 60)

    titles = [normalise_key(cell) for cell in above[place]]
    start, *others = (titles.index(block) for block in _BLOCKS if block in titles)
    untitled = takewhile(lambda column: column == start or not titles[column], range(start, len(grid.header)))
    if others:  # both blocks have the same samples
        log.info(f"{grid.path}: the raw abundances are read, not the normalised ones.")
        block = list(untitled)[: abs(start - others[0])]
    else:
        block = list(takewhile(numeric.__contains__, untitled))
    about = {"Condition": _fill_right(above[place + 1])} if place + 1 < len(above) else {}
    return TableLayout("Progenesis", {column: grid.header[column] for column in block}, columns, 60, about)


def _fill_right(cells: list[str]) -> list[str]:
    """Cells in which each empty one repeats the one before it."""
    filled: list[str] = []
    for cell in cells:
        filled.append(cell or (filled[-1] if filled else ""))
    return filled
