"""Quantification tables: features by samples, as programs, repositories and spreadsheets hold them."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, TextArray, texts
from metaid.core.errors import InputError
from metaid.formats.common.delimited import Row, read_rows
from metaid.formats.common.text import normalise_key
from metaid.formats.tables import covariates, plain
from metaid.formats.tables.averages import find_groups
from metaid.formats.tables.grid import Cells, Grid, find_header, read_grid
from metaid.formats.tables.layouts import TableLayout, is_summary
from metaid.formats.tables.matching import match_by_position
from metaid.formats.tables.quantities import is_number, parse_quantities, read_numbers
from metaid.formats.tables.writers import (
    asari,
    compound_discoverer,
    metabolights,
    metaboscape,
    msdial,
    mwtab,
    mzmine,
    mztab,
    progenesis,
    xcms,
)

log = logging.getLogger(__name__)

# Wide, since a scan's precursor and time are not the feature's averages; features of another run differ by far more.
MZ_TOLERANCE_DA = 0.02
RT_TOLERANCE_S = 30.0
LEAST_AGREEMENT = 0.9  # the share of common ids whose m/z and retention time must agree

# Formats of several sections, which are joined into one table, and those that are one table. The first to fit is used.
_SECTIONED_FORMATS = (mztab, mwtab)
_FLAT_FORMATS = (msdial, mzmine, progenesis, compound_discoverer, metabolights, metaboscape, asari, xcms, mwtab)
# These tables come with spectra that have their ids. The other writers' spectra may have other ids, or none.
_JOINED_BY_ID_ONLY = (mzmine.DIALECT, msdial.DIALECT, plain.DIALECT)


@dataclass(frozen=True)
class FeatureTable:
    """A quantification table, parsed, along with its rows as they were read. Unknown numbers are NaN."""

    path: Path
    dialect: str  # its writer, such as "MZmine" or "mzTab-M", or "plain"
    rows: list[Row]  # every row of the file that is not empty; of a file in sections, the table made from them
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
    grid, layout = _find_layout(path)
    _check_column_names(grid)
    keys = {normalise_key(name) for name in descriptors}
    if layout:
        layout = plain.add_label_rows(grid.cells, layout, keys)
        return _parse_table(grid, layout, range(len(grid.header)), samples_in_rows=False)

    # Put the rows' names in the first column.
    order = plain.order_columns(grid.cells)
    if order[0] != 0:
        grid = replace(grid, cells=[[cells[column] for column in order] for cells in grid.cells])
    if samples_in_rows is None:
        samples_in_rows = plain.has_samples_in_rows(path, grid.cells, count_known, keys)
    layout = plain.find_layout(_by_feature(grid, samples_in_rows), samples_in_rows, keys)
    return _set_covariates_aside(_parse_table(grid, layout, order, samples_in_rows))


def _find_layout(path: Path) -> tuple[Grid, TableLayout | None]:
    """A file's table, and its layout if a known program wrote it."""
    rows = list(read_rows(path))
    if rows and rows[0][1][0].startswith("{"):
        raise InputError(f"{path} is JSON. Give the table as text: mwTab, mzTab-M, CSV or TSV.")
    for sectioned in _SECTIONED_FORMATS:
        if found := sectioned.read_sections(path, rows):
            return found
    grid = read_grid(path, rows, pad=bool(rows) and metabolights.is_maf(rows[find_header(rows)][1]))
    return grid, next(filter(None, (flat.find_layout(grid) for flat in _FLAT_FORMATS)), None)


def _by_feature(grid: Grid, samples_in_rows: bool) -> Cells:
    """A table's cells, with a row for each feature."""
    return list(zip(*grid.cells, strict=True)) if samples_in_rows else grid.cells


def _parse_table(grid: Grid, layout: TableLayout, order: Sequence[int], samples_in_rows: bool) -> FeatureTable:
    """Read the numbers and text where the layout says. `order` has the place of each column in the file."""
    path, by_feature = grid.path, _by_feature(grid, samples_in_rows)
    features = [i for i in range(1, len(by_feature)) if _is_feature(by_feature[i], layout)]
    if not features:
        raise InputError(f"{path} has no features with numbers under its header, on line {grid.line(0)}.")
    _check_sample_names(path, layout)
    given = {"mz": layout.mz, "rt": layout.rt}
    written = {key: layout.columns[key] for key in given if given[key] is None and key in layout.columns}
    averaged = [column for levels in layout.averages.values() for column in levels.values()]
    numeric = [*layout.samples, *written.values(), *averaged]

    def place(feature: int, number: int) -> str:
        row, column = features[feature], numeric[number]
        if samples_in_rows:
            row, column = column, row
        return f"{path}, line {grid.line(row)}, column '{grid.header[column]}'"

    def text(column: int) -> TextArray:
        return texts(by_feature[i][column] for i in features)

    numbers = parse_quantities([[by_feature[i][column] for column in numeric] for i in features], place).T
    values = numbers[: len(layout.samples)]
    in_body = np.array(features) - 1
    found = {key: column[in_body] for key, column in given.items() if column is not None}
    parsed = dict(zip(numeric, numbers, strict=True))
    found |= {key: parsed[column] for key, column in written.items()}
    mz, rt = (found.get(key, np.full(len(features), np.nan)) for key in given)
    about_samples = {name: texts(row[i] for i in layout.samples) for name, row in layout.about_samples.items()}
    for factor, levels in layout.averages.items():
        averages = {level: parsed[column] for level, column in levels.items()}
        if averages and len(values) and (groups := find_groups(values, averages)) is not None:
            about_samples[factor] = groups
    return FeatureTable(
        path=path,
        dialect=layout.dialect,
        rows=grid.rows,
        header_index=grid.indices[0],
        samples_in_rows=samples_in_rows,
        positions=np.array(order if samples_in_rows else grid.indices)[features],
        feature_id=text(layout.columns["id"]) if layout.ids is None else texts(layout.ids)[in_body],
        name=text(layout.columns["name"]) if "name" in layout.columns else texts([""] * len(features)),
        mz=mz,
        rt=rt,
        rt_s=rt * layout.time_unit_s,
        about_features={name: text(i) for i, name in enumerate(by_feature[0]) if name and i not in layout.samples},
        samples=texts(layout.samples.values()),
        about_samples=about_samples,
        values=values,
    )


def _set_covariates_aside(table: FeatureTable) -> FeatureTable:
    """Move the features of a plain table that look like covariates to `about_samples`, and name every doubtful one."""
    if not np.isnan(table.mz).all():
        return table
    names = table.feature_id.tolist()
    doubts = covariates.find_doubtful(names, table.values)

    def listed(reasons: dict[int, str]) -> str:
        return ", ".join(f"'{names[index]}' ({reason})" for index, reason in reasons.items())

    if doubts.kept:
        log.warning(
            f"{table.path}: read as features, but may describe the samples: {listed(doubts.kept)}. "
            "If one does, start its name with ATTRIBUTE_."
        )
    if not doubts.set_aside or len(doubts.set_aside) == len(names):
        return table
    log.warning(
        f"{table.path}: taken to describe the samples, and not as features: {listed(doubts.set_aside)}. "
        "If one is a feature, start its name with feature_."
    )
    kept = np.delete(np.arange(len(names)), list(doubts.set_aside))
    about = {
        names[index]: texts("" if np.isnan(value) else f"{value:.15g}" for value in table.values[:, index])
        for index in doubts.set_aside
    }
    columns = {name: getattr(table, name)[kept] for name in ("positions", "feature_id", "name", "mz", "rt", "rt_s")}
    return replace(
        table,
        **columns,
        about_features={name: cells[kept] for name, cells in table.about_features.items()},
        about_samples=table.about_samples | about,
        values=table.values[:, kept],
    )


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

    The table of a writer whose spectra need not have its ids is joined by m/z and time alone, if the ids fail.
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
    by_position = not fitting and table.dialect not in _JOINED_BY_ID_ONLY
    if by_position:
        objections = ["neither their ids nor their m/z and retention times agree"]
        for name in dict.fromkeys(source):
            own = np.flatnonzero(source == name)
            if (matched := match_by_position(table.mz, table.rt_s, mz[own], rt_s[own])) is not None:
                fitting.append((name, np.where(matched >= 0, own[matched], -1), np.zeros(len(matched), bool)))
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
    if by_position and not quiet:
        log.warning(
            f"{table.path} does not have the ids of {origin}. "
            f"{(joined >= 0).sum():,} of its {len(joined):,} features are joined by m/z and retention time."
        )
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
    """An id without what other programs change.

    Spreadsheets drop leading zeros, data frames turn 12 into 12.0, and XCMS's FT012 is 12 in its spectra for GNPS.
    """
    return number[1] if (number := re.fullmatch(r"(?:FT)?0*(\d+)(\.0+)?", text)) else text


def _is_feature(row: Sequence[str], layout: TableLayout) -> bool:
    """Whether a row is a feature, rather than a description of the samples, a total or a row of units."""
    if row[0] in layout.other_rows or is_summary(row[0]):
        return False
    return bool("id" in layout.columns and row[layout.columns["id"]]) or any(map(is_number, row))


def _check_column_names(grid: Grid) -> None:
    for column, name in enumerate(grid.header):
        if column and not name and any(map(is_number, grid.column(column))):
            raise InputError(
                f"{grid.path}, line {grid.line(0)}: column {column + 1} holds numbers, but has no name. Name it."
            )


def _check_sample_names(path: Path, layout: TableLayout) -> None:
    names = list(layout.samples.values())
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has more than one sample called '{repeated[0]}'. Give each a name of its own.")
    if layout.dialect == plain.DIALECT and all(map(is_number, names)) and (read_numbers(names) % 1).any():
        raise InputError(f"{path} has numbers such as {names[0]} where samples' names belong. Add the names.")
