"""The Metabolomics Workbench's mwTab files, and the results files of its untargeted studies."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from metaid.core.errors import InputError
from metaid.formats.common.delimited import MAX_TITLE_ROWS, Row
from metaid.formats.tables.grid import Grid, fit_row, whole_grid
from metaid.formats.tables.layouts import TableLayout, infer_time_unit_s, may_be_sample, read_loose_columns
from metaid.formats.tables.quantities import is_missing, read_numbers

_DATA = re.compile(r"(?!EXTENDED)\w*(METABOLITE|BINNED)_DATA_START")
_METABOLITES = re.compile(r"METABOLITES_START")
_SAMPLE_LINE = "SUBJECT_SAMPLE_FACTORS"
_FACTORS = "Factors"
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
# Submitters name these columns freely. The patterns are for names in lower case, without punctuation.
_MZ = re.compile(r"(row|average|quantified|quant|precursor|measured|observed)?(mz|moverz|masstocharge)(quant|ratio)?")
_TIME = re.compile(r"(row|average)?(rt|ret(ention)?times?)(in)?(?P<unit>min(ute)?s?|s|sec(ond)?s?)?")
_RESULTS_HEADER = re.compile(r"samples|mz(rt|retentiontime)(min|sec|s)?")
_MZ_AND_TIME = re.compile(r"\d{2,4}\.\d+_\d+(\.\d+)?")
_STATED_UNIT = re.compile(r"RT units: *(?P<unit>min|sec)", re.IGNORECASE)


def is_mwtab(rows: Sequence[Row]) -> bool:
    """Whether a file's rows are those of an mwTab file."""
    starts = ("#METABOLOMICS WORKBENCH", "#PROJECT", f"#{_SAMPLE_LINE}", "#MS_METABOLITE_DATA", "#NMR_")
    return any(cells[0].startswith(starts) or _DATA.fullmatch(cells[0]) for _, cells in rows[:MAX_TITLE_ROWS])


def read_sections(path: Path, rows: list[Row]) -> tuple[Grid, TableLayout] | None:
    """The measurements, joined with the sections on metabolites and samples. None for a file of another format."""
    if not is_mwtab(rows):
        return None
    data = _read_block(path, rows, _DATA)
    if len(data) < 2:
        results = next((cells[1] for _, cells in rows if cells[0].endswith("RESULTS_FILE") and cells[1:]), "")
        cure = f" Give its results file, {results.split()[0]}, and this one as --metadata." if results else ""
        raise InputError(f"{path} holds no measurements.{cure}")
    metabolites = _read_block(path, rows, _METABOLITES)
    grid = whole_grid(path, _join_metabolites(data, metabolites) if metabolites else data)
    samples = {column: name for column, name in enumerate(data[0][1]) if column and name}
    stated = next(filter(None, (_STATED_UNIT.search(" ".join(c)) for _, c in rows if "RESULTS_FILE" in c[0])), None)
    layout = _layout(grid, samples, stated["unit"] if stated else "")
    described = read_samples(rows)
    about = _by_key([described.get(name, {}) for name in grid.header])
    return grid, replace(layout, about_samples=about | dict(layout.about_samples))


def find_layout(grid: Grid) -> TableLayout | None:
    """The layout of a results file, or of the measurements alone. None for another writer's table."""
    has_factors = grid.cells[1][0] == _FACTORS and any(":" in cell for cell in grid.cells[1])
    if not (has_factors or (_RESULTS_HEADER.fullmatch(_key(grid.header[0])) and _is_named_by_mz(grid))):
        return None
    marks = grid.cells[1] if has_factors else [may_be_sample(name) for name in grid.header]
    return _layout(grid, {column: name for column, name in enumerate(grid.header) if column and marks[column]}, "")


def read_samples(rows: Iterable[Row]) -> dict[str, dict[str, str]]:
    """What the section on samples says of each, by its name: its factors, its subject and any further data."""
    samples = {}
    for _, cells in rows:
        if cells[0] == _SAMPLE_LINE:
            subject, name, factors, further = [*cells, "", "", "", ""][1:5]
            samples[name] = {"Subject": subject} | _split_pairs(further, ";", "=") | _split_pairs(factors, "|", ":")
    subjects = [about["Subject"] for about in samples.values() if not is_missing(about["Subject"])]
    if not 1 < len(set(subjects)) < len(subjects):  # such as a species, or the sample's name again
        return {name: {key: cell for key, cell in about.items() if key != "Subject"} for name, about in samples.items()}
    for name, about in samples.items():
        if is_missing(about["Subject"]):  # as for blanks and pools
            about["Subject"] = name
    return samples


def read_sample_columns(rows: Iterable[Row]) -> dict[str, list[str]]:
    """The section on samples as columns, of which the first holds their names."""
    samples = read_samples(rows)
    return {"Sample name": list(samples)} | _by_key(list(samples.values()))


def _layout(grid: Grid, samples: dict[int, str], stated_unit: str) -> TableLayout:
    """The layout of measurements whose first column names the features. Other columns may describe them."""
    columns = {"id": 0, "name": 0}
    unit = stated_unit
    for column, name in reversed(list(enumerate(grid.header))):
        if column not in samples and _MZ.fullmatch(_key(name)) and not all(map(is_missing, grid.column(column))):
            columns["mz"] = column
        elif column not in samples and (found := _TIME.fullmatch(_key(name))):
            columns["rt"], unit = column, found["unit"] or stated_unit
    mz, rt = read_loose_columns(grid, columns)
    if "mz" not in columns and _is_named_by_mz(grid):
        del columns["name"]
        mz, rt = (read_numbers(f"{name}_".split("_")[part] for name in grid.column(0)) for part in (0, 1))
    unit_s = {"m": 60.0, "s": 1.0}.get(unit[:1].lower()) or infer_time_unit_s(rt)
    factors = next((row for row in grid.cells[1:] if row[0] == _FACTORS), [])
    about = _by_key([_split_pairs(cell, "|", ":") for cell in factors])
    return TableLayout("mwTab", samples, columns, unit_s, about, frozenset({_FACTORS}), mz=mz, rt=rt)


def _is_named_by_mz(grid: Grid) -> bool:
    """Whether the features are named by m/z and time, as in `100.0757_1.23`."""
    return all(_MZ_AND_TIME.fullmatch(name) for name in grid.column(0) if name != _FACTORS)


def _read_block(path: Path, rows: Sequence[Row], start: re.Pattern[str]) -> list[Row]:
    """The rows between a block's START and END lines, all as wide as the first. Empty if there is no such block."""
    starts = [index for index, (_, cells) in enumerate(rows) if start.fullmatch(cells[0])]
    if not starts:
        return []
    if len(starts) > 1:
        raise InputError(f"{path} holds {len(starts)} analyses. Save each in a file of its own, and give them all.")
    ending = rows[starts[0]][1][0].removesuffix("START") + "END"
    end = next((index for index in range(starts[0], len(rows)) if rows[index][1][0] == ending), None)
    if end is None:
        raise InputError(f"{path} has no line {ending}, so it was cut short. Download it again.")
    block = rows[starts[0] + 1 : end]
    width = max(column for column, name in enumerate(block[0][1]) if name) + 1 if block else 0
    if start is _METABOLITES:  # its rows often have more cells than its header, and none is a measurement
        block = [(line, cells[:width]) for line, cells in block]
    return [(row[0], fit_row(path, row, width, pad=True)) for row in block]


def _join_metabolites(data: list[Row], metabolites: list[Row]) -> list[Row]:
    """The rows of measurements, each followed by what the section on metabolites says of it.

    The two sections may punctuate a name differently. A name that repeats is matched in order.
    """
    (_, header), *described = metabolites
    exact: dict[str, list[list[str]]] = {}
    loose: dict[str, list[list[str]]] = {}
    measured = {cells[0] for _, cells in data}
    for _, (name, *cells) in reversed(described):
        (exact.setdefault(name, []) if name in measured else loose.setdefault(_key(name), [])).append(cells)
    joined = [(data[0][0], data[0][1] + header[1:])]
    for line, cells in data[1:]:
        found = exact.get(cells[0]) or loose.get(_key(cells[0]))
        joined.append((line, cells + (found.pop() if found else [""] * (len(header) - 1))))
    return joined


def _split_pairs(text: str, between: str, within: str) -> dict[str, str]:
    """The names and values in text such as `Diet:fat | Sex:female`."""
    pairs = (pair.partition(within) for pair in text.split(between))
    return {name.strip(): value.strip() for name, mark, value in pairs if mark and name.strip()}


def _by_key(records: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    """Records as columns, with empty cells where a record lacks a key."""
    keys = dict.fromkeys(key for record in records for key in record)
    return {key: [record.get(key, "") for record in records] for key in keys}


def _key(name: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", name).lower()
