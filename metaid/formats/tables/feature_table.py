"""Quantification tables: features by samples, as MZmine, GNPS, MS-DIAL, MetaboAnalyst and spreadsheets hold them."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, TextArray, texts
from metaid.core.errors import InputError
from metaid.formats.common.delimited import Row, match_columns, read_rows
from metaid.formats.common.text import normalise_key
from metaid.formats.tables import layouts
from metaid.formats.tables.quantities import is_number, parse_quantities

log = logging.getLogger(__name__)

# Wide, since a scan's precursor and time are not the feature's averages; features of another run differ by far more.
MZ_TOLERANCE_DA = 0.02
RT_TOLERANCE_S = 30.0
LEAST_AGREEMENT = 0.9  # the share of common ids whose m/z and retention time must agree


@dataclass(frozen=True)
class FeatureTable:
    """A quantification table, parsed, along with its rows as they were read. Unknown numbers are NaN."""

    path: Path
    dialect: str  # "MZmine", "MS-DIAL" or "plain"
    rows: list[Row]  # every row of the file that is not empty, as read
    header_index: int  # in `rows`
    samples_in_rows: bool
    positions: IntArray  # each feature's index in `rows`, or with `samples_in_rows` its column
    feature_id: TextArray
    name: TextArray  # the table's own annotation, or empty
    mz: FloatArray
    rt: FloatArray  # as written, in any unit
    rt_s: FloatArray  # only where the table or its dialect gives the unit
    about_features: dict[str, TextArray]  # the columns that are not samples
    samples: TextArray
    about_samples: dict[str, TextArray]  # such as MS-DIAL's Class
    values: FloatArray  # (samples, features)


def read_feature_table(
    path: Path,
    samples_in_rows: bool | None = None,
    count_known: Callable[[Sequence[str]], int] = lambda names: 0,
    descriptors: Collection[str] = (),
) -> FeatureTable:
    """Read a quantification table, which need not have any samples.

    A plain matrix may have its samples in rows or in columns. Unless `samples_in_rows` says which, `count_known` helps
    to tell: it counts how many of the names given to it belong to known samples. `descriptors` are the names of rows or
    columns that describe samples and are no measurements, even if they hold numbers.
    """
    rows = list(read_rows(path))
    start, indices, grid = read_grid(path, rows)
    lines = [rows[index][0] for index in indices]
    keys = {normalise_key(name) for name in descriptors}
    above = [[*cells, *[""] * len(grid[0])] for _, cells in rows[:start]]
    layout = layouts.exported_layout(above, grid)
    _check_column_names(path, lines[0], grid)

    # Bring the table into one shape: a row for each feature, with the rows' names in the first column.
    order = range(len(grid[0])) if layout else layouts.order_columns(grid)
    if order[0] != 0:
        grid = [[cells[column] for column in order] for cells in grid]
    if layout:
        samples_in_rows = False
    elif samples_in_rows is None:
        samples_in_rows = layouts.has_samples_in_rows(path, grid, count_known, keys)
    by_feature: layouts.Grid = list(zip(*grid, strict=True)) if samples_in_rows else grid
    layout = layout or layouts.plain_layout(by_feature, samples_in_rows, keys)
    features = [i for i in range(1, len(by_feature)) if _is_feature(by_feature[i], layout)]
    if not features:
        raise InputError(f"{path} has no features with numbers under its header, on line {lines[0]}.")
    _check_sample_names(path, list(layout.samples.values()))

    known = match_columns(by_feature[0], layouts.FEATURE_COLUMNS)
    time = next((key for key in ("rt_s", "rt_min", "rt") if key in known), "")
    numeric = [*layout.samples, *(known[key] for key in ("mz", time) if key in known)]

    def place(feature: int, number: int) -> str:
        row, column = features[feature], numeric[number]
        if samples_in_rows:
            row, column = column, row
        return f"{path}, line {lines[row]}, column '{grid[0][column]}'"

    numbers = parse_quantities([[by_feature[i][column] for column in numeric] for i in features], place).T
    unknown = np.full(len(features), np.nan)
    mz, rt = (numbers[numeric.index(known[key])] if key in known else unknown for key in ("mz", time))
    if time == "rt_min" or (time == "rt" and layout.dialect == "MZmine"):
        rt_s = rt * 60
    else:
        rt_s = rt if time == "rt_s" else unknown

    def column(index: int) -> TextArray:
        return texts(by_feature[i][index] for i in features)

    identity = known.get("id", 0)
    return FeatureTable(
        path=path,
        dialect=layout.dialect,
        rows=rows,
        header_index=start,
        samples_in_rows=samples_in_rows,
        positions=np.array(order if samples_in_rows else indices)[features],
        feature_id=column(identity),
        name=column(known["name"]) if known.get("name", identity) != identity else texts([""] * len(features)),
        mz=mz,
        rt=rt,
        rt_s=rt_s,
        about_features={name: column(i) for i, name in enumerate(by_feature[0]) if name and i not in layout.samples},
        samples=texts(layout.samples.values()),
        about_samples={name: texts(row[i] for i in layout.samples) for name, row in layout.about_samples.items()},
        values=numbers[: len(layout.samples)],
    )


def read_grid(path: Path, rows: Sequence[Row], pad: bool = False) -> tuple[int, list[int], list[list[str]]]:
    """Find the header and the body of a table, without remarks and repeated headers.

    Returns the header's index in `rows`, the indices of the header and the body's rows, and their cells as a
    rectangular grid. A row that is too short is an error, unless `pad` is set.
    """
    if not rows:
        raise InputError(f"{path} is empty.")
    start = layouts.find_header(rows)
    header = rows[start][1]
    below = [i for i in range(start + 1, len(rows)) if rows[i][1] != header and not _is_remark(rows[i][1])]
    if not below or len(header) < 2:
        raise InputError(f"{path} is not a table: it needs a header and rows, split by commas, semicolons or tabs.")
    if all(len(rows[i][1]) == len(header) + 1 for i in below) and any(rows[i][1][-1] for i in below):
        header = ["", *header]  # R gives the column of row names no header
    width = max(column for column, name in enumerate(header) if name) + 1
    for line, cells in (rows[i] for i in below):
        if any(cells[width:]) or (len(cells) < width and not pad):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells, but the header names {width} columns. "
                "Look for a missing name, an unquoted separator or a file cut short."
            )
    padding = [""] * width if pad else []
    body = [(rows[i][1] + padding)[:width] for i in below]
    return start, [start, *below], [header[:width], *body]


def join_features(
    table: FeatureTable,
    source: TextArray,
    feature_id: TextArray,
    mz: FloatArray,
    rt_s: FloatArray,
    origin: Path,
    quiet: bool = False,
) -> IntArray:
    """For each feature of a table, its index among the features read from `origin`, or -1.

    Every run numbers its features from 1, so equal ids must be confirmed by m/z and retention time. That also picks the
    one source (spectrum file) that the table belongs to. Raises `InputError` if there is none.
    """
    fitting = []
    objections = []
    for name in dict.fromkeys(source):
        index_of = {_plain_id(feature_id[index]): index for index in np.flatnonzero(source == name)}
        joined = np.array([index_of.get(_plain_id(one), -1) for one in table.feature_id])
        shared = joined >= 0
        wrong = shared & _disagree(table, np.where(shared, mz[joined], np.nan), np.where(shared, rt_s[joined], np.nan))
        if wrong.sum() > (1 - LEAST_AGREEMENT) * shared.sum():
            objections.append(
                f"{wrong.sum():,} of {shared.sum():,} shared ids (such as {table.feature_id[wrong][0]}) "
                "differ in m/z or retention time"
            )
        elif shared.any():
            fitting.append((name, joined, wrong))
    if not fitting:
        cause = objections[0] if objections else "they share no feature id"
        raise InputError(
            f"{table.path} and {origin} are not from the same run: {cause}. "
            "Identify the spectra that were exported together with this table."
        )
    if len(fitting) > 1:
        raise InputError(
            f"{table.path} fits both {fitting[0][0]} and {fitting[1][0]} in {origin}. Identify its spectra alone."
        )
    _, joined, wrong = fitting[0]
    if wrong.any() and not quiet:
        log.warning(f"{table.path}: {wrong.sum():,} features differ from {origin} in m/z or time, and are not joined.")
    if np.isnan(table.mz).all() and not quiet:
        log.warning(f"{table.path} has no m/z column, so nothing confirms that its ids are those of {origin}.")
    return np.where(wrong, -1, joined)


def _disagree(table: FeatureTable, mz: FloatArray, rt_s: FloatArray) -> BoolArray:
    """A mask of the table's features whose m/z or retention time differs from the given one.

    Converted tables may hold seconds under a header that says minutes, so the unit that fits more features is used.
    """
    late = min((np.abs(table.rt * factor - rt_s) > RT_TOLERANCE_S for factor in (60, 1)), key=np.sum)
    return (np.abs(table.mz - mz) > MZ_TOLERANCE_DA) | late


def _plain_id(text: str) -> str:
    """An id without what other programs change: spreadsheets drop leading zeros, and data frames turn 12 into 12.0."""
    return number[1] if (number := re.fullmatch(r"0*(\d+)(\.0+)?", text)) else text


def _is_remark(cells: Sequence[str]) -> bool:
    """Whether a row is a comment, or a note below the table."""
    return cells[0].startswith("# ") or (not any(cells[1:]) and not is_number(cells[0]))


def _is_feature(row: Sequence[str], layout: layouts.TableLayout) -> bool:
    """Whether a row is a feature, rather than a description of the samples, a total or a row of units."""
    is_description = row[0] in layout.about_samples and layout.dialect == "plain"
    return not is_description and not layouts.is_summary(row[0]) and (bool(row[0]) or any(map(is_number, row)))


def _check_column_names(path: Path, line: int, grid: layouts.Grid) -> None:
    for column, name in enumerate(grid[0]):
        if column and not name and any(is_number(cells[column]) for cells in grid[1:]):
            raise InputError(f"{path}, line {line}: column {column + 1} holds numbers, but has no name. Name it.")


def _check_sample_names(path: Path, names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has more than one sample called '{repeated[0]}'. Give each a name of its own.")
    if names and all(map(is_number, names)) and not all(float(name.replace(",", ".")).is_integer() for name in names):
        raise InputError(f"{path} has numbers such as {names[0]} where samples' names belong. Add the names.")
