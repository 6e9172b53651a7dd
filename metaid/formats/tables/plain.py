"""Plain tables, as MetaboAnalyst reads them and spreadsheets hold them, with samples in rows or in columns."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from metaid.core.errors import InputError
from metaid.formats.common.delimited import match_columns
from metaid.formats.common.text import normalise_key
from metaid.formats.tables import covariates
from metaid.formats.tables.grid import Cells
from metaid.formats.tables.layouts import (
    FEATURE_COLUMNS,
    TableLayout,
    describes_features,
    find_feature_columns,
    may_be_sample,
)
from metaid.formats.tables.quantities import is_missing, is_number, is_text

DIALECT = "plain"
# Column and row names as `normalise_key` writes them.
_ABOUT_SAMPLES = re.compile(
    r"label|class|group|condition|treatment|phenotype|batch(id)?|(injection|run)?order|(sample|file)?type|age|bmi|sex"
    r"|gender|time(point)?|day|dose|replicate|(sample|subject|patient)(id|name)?|id|attribute.*"
)
_NAMES_SAMPLES = re.compile(r"#?(sample|patient|subject|file)s?(id|name)?")
_NAMES_FEATURES = re.compile(r"#?(feature|metabolite|compound|variable|peak)s?(id|name)?|datamatrix")
_ROW_NUMBERS = re.compile(r"|x|#|no\.?|index|row|unnamed:0")


def order_columns(grid: Cells) -> list[int]:
    """The order in which to read a plain table's columns: the rows' names first, and no data frame's row numbers."""
    header = grid[0]
    columns = list(range(len(header)))
    first = [row[0] for row in grid[1:]]
    if _names_rows(header[0]) or not (all(map(is_number, first)) or _is_labels(first)):
        return columns
    for column in columns[1:]:
        if _names_rows(header[column]) and len({row[column] for row in grid[1:]}) == len(first):
            rest = columns[1:] if _ROW_NUMBERS.fullmatch(normalise_key(header[0])) else columns
            return [column, *(other for other in rest if other != column)]
    return columns


def has_samples_in_rows(
    path: Path, grid: Cells, count_known: Callable[[Sequence[str]], int], descriptors: Collection[str]
) -> bool:
    """Whether the rows of a plain table are samples rather than features. Raises `InputError` if nothing shows it.

    Sample names from the metadata decide if there are any. Otherwise, the names and contents of the first rows and
    columns do.
    """
    header = grid[0]
    first = [row[0] for row in grid[1:]]
    keys = [normalise_key(name) for name in header]
    if "mz" in match_columns(header, FEATURE_COLUMNS):
        return False
    known_in_header = count_known(header[1:]) > 0
    known_in_first_column = count_known(first) > 0
    if known_in_header != known_in_first_column:
        return known_in_first_column
    if _describes_samples(first[0], descriptors) or _is_labels(grid[1][1:]):
        return False
    if _NAMES_FEATURES.fullmatch(keys[0]):
        return False
    if _NAMES_SAMPLES.fullmatch(keys[0]) or _describes_samples(header[1], descriptors):
        return True
    if not describes_features(header[1]) and _is_labels([row[1] for row in grid[1:]]):
        return True
    raise InputError(
        f"{path}: nothing shows whether rows are samples or features. Give --metadata with the same sample names, "
        "or --layout samples-in-rows or samples-in-columns."
    )


def find_layout(grid: Cells, samples_in_rows: bool, descriptors: Collection[str]) -> TableLayout:
    """The layout of a plain table. Numbers are measurements, unless the name of their row or column says otherwise.

    `grid` has a row for each feature. `samples_in_rows` says whether it was transposed to get there.
    """
    about: dict[str, Sequence[str]] = {}
    columns = [c for c, name in enumerate(grid[0]) if c and may_be_sample(name)]
    known, time_unit_s = find_feature_columns(grid[0])
    body = grid[1:]
    named = set(covariates.find_by_name([row[0] for row in body]))
    leading = True  # no feature has come yet
    for index, row in enumerate(body):
        has_mz = "mz" in known and is_number(row[known["mz"]])
        is_description = _describes_samples(row[0], descriptors) or (index in named and not has_mz)
        if not is_description and (leading or samples_in_rows):
            cells = [row[column] for column in columns]
            is_description = is_text(cells) or (leading and _is_labels(cells))
        if is_description:
            about[row[0]] = row
        leading &= is_description
    measured = [row for row in body if row[0] not in about]
    samples = {column: grid[0][column] for column in columns if not is_text(row[column] for row in measured)}
    return TableLayout(DIALECT, samples, known, time_unit_s, about, frozenset(about))


def add_label_rows(grid: Cells, layout: TableLayout, descriptors: Collection[str]) -> TableLayout:
    """A program's layout, with the rows that a user put under its header to describe the samples. They have no m/z."""
    about = {}
    for row in grid[1:] if "mz" in layout.columns else []:
        cells = [row[column] for column in layout.samples]
        is_labelled = _describes_samples(row[0], descriptors) or covariates.find_by_name(row[:1]) or is_text(cells)
        if is_number(row[layout.columns["mz"]]) or not row[0] or not is_labelled:
            break
        if row[0] not in layout.other_rows:
            about[row[0]] = row
    return replace(layout, about_samples={**layout.about_samples, **about}, other_rows=layout.other_rows.union(about))


def _names_rows(name: str) -> bool:
    """Whether a column's header says that it holds the names of samples or of features."""
    return any(pattern.fullmatch(normalise_key(name)) for pattern in (_NAMES_SAMPLES, _NAMES_FEATURES))


def _describes_samples(name: str, descriptors: Collection[str]) -> bool:
    return normalise_key(name) in descriptors or bool(_ABOUT_SAMPLES.fullmatch(normalise_key(name)))


def _is_labels(cells: Sequence[str]) -> bool:
    """Whether cells look like class labels: a few words or single digits, each repeated."""
    counts = Counter(cell for cell in cells if not is_missing(cell))
    coded = all(len(cell) == 1 or not is_number(cell) for cell in counts)
    return coded and 2 <= len(counts) <= counts.total() / 2
