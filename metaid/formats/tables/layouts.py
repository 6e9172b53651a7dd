"""Where the samples and features are in the tables of MZmine, GNPS, MS-DIAL and MetaboAnalyst, and in plain ones."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from metaid.core.errors import InputError
from metaid.formats.common.delimited import MAX_TITLE_ROWS, Row, match_columns
from metaid.formats.common.text import normalise_key
from metaid.formats.tables.quantities import is_missing, is_number, is_text

Grid = Sequence[Sequence[str]]

FEATURE_COLUMNS = {
    "id": ("row ID", "Alignment ID", "feature_id", "id"),
    "mz": ("row m/z", "Average Mz", "m/z", "mz", "mzmed", "precursor_mz"),
    "rt_min": ("row retention time", "Average Rt(min)", "rt_min", "RT [min]", "RT (min)", "retention time (min)"),
    "rt_s": ("rt_s", "rt_sec", "RT [s]", "RT (s)", "RT (sec)", "retention time (s)", "rtmed"),
    "rt": ("rt", "retention time"),
    "name": ("Metabolite name", "compound name", "name", "metabolite", "compound"),
}
ION_COLUMNS = {
    "ccs": ("ccs", "row CCS", "Average CCS", "CCS (A2)", "CCS (Å2)", "CCS (Å²)", "CCS_AVG", "collision cross section"),
    "charge": ("charge", "row charge"),
    "adduct": ("adduct", "best ion", "ion_identities:ion_identities", "Adduct type", "ion identity", "precursor type"),
    "compound": ("annotation network number", "ion_identities:iin_id"),
    "group": ("correlation group ID", "feature_group", "pcgroup"),
}
_FEATURE_KEYS = {normalise_key(name) for names in FEATURE_COLUMNS.values() for name in names}
# Column and row names as `normalise_key` writes them.
_ABOUT_FEATURES = re.compile(
    r"(mz|rt)(min|max)|npeaks|mslevel|pcgroup|isotopes|adduct|formula|smiles|inchi(key)?|charge|ccs|annotation.*"
    r"|(neutral|exact|monoisotopic)?m?mass|mw|hmdb(id)?|kegg(id)?|pubchem(c?id)?|msilevel|comments?|notes?|remarks?"
    r"|row(ion|ccs|identity|comment|number).*|correlationgroupid|bestion|automs2verify|identifiedbyn=|partners"
)
_ABOUT_SAMPLES = re.compile(
    r"label|class|group|condition|treatment|phenotype|batch(id)?|(injection|run)?order|(sample|file)?type|age|bmi|sex"
    r"|gender|time(point)?|day|dose|replicate|(sample|subject|patient)(id|name)?|id|attribute.*"
)
_SUMMARY = re.compile(r"(grand)?totals?:?|sum|mean|average|median|stdev|sd")
_NAMES_SAMPLES = re.compile(r"#?(sample|patient|subject|file)s?(id|name)?")
_NAMES_FEATURES = re.compile(r"#?(feature|metabolite|compound|variable|peak)s?(id|name)?|datamatrix")
_ROW_NUMBERS = re.compile(r"|x|#|no\.?|index|row|unnamed:0")
_MSDIAL_LABELS = {"class", "file type", "injection order", "batch id"}
_MSDIAL_MARKS = {"alignmentid", "averagert(min)"}
_MSDIAL_LAST = {*_MSDIAL_MARKS, "spectrumreferencefilename", "ms/msspectrum"}
_MZMINE_SAMPLES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in ("(.+)[ ._]peak[ ._]area", "datafile:(.+):area", "(.+)[ ._]peak[ ._]height", "datafile:(.+):height")
]


@dataclass(frozen=True)
class TableLayout:
    """Where the samples are in a grid whose first row is the header, and which has a row for each feature."""

    dialect: str
    samples: dict[int, str]  # each sample's name, by its column
    about_samples: dict[str, Sequence[str]]  # the rows that describe samples, by their names


def find_header(rows: Sequence[Row]) -> int:
    """The index of the header that MZmine or MS-DIAL would write, or else of the first row that is nearly full."""
    top = [cells for _, cells in rows[:MAX_TITLE_ROWS]]
    for index, cells in enumerate(top):
        if {"rowid", *_MSDIAL_MARKS} & set(map(normalise_key, cells)):
            return index
    filled = [0 if cells[0].startswith("# ") else sum(map(bool, cells)) for cells in top]
    most = max(filled)
    # A header may lack one name, that of the column of row names.
    return next(index for index, count in enumerate(filled) if count >= 0.7 * most or (count == most - 1 and count > 1))


def is_summary(name: str) -> bool:
    """Whether a row or column is one that a spreadsheet user computed from the others."""
    return bool(_SUMMARY.fullmatch(normalise_key(name)))


def order_columns(grid: Grid) -> list[int]:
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


def exported_layout(above: Grid, grid: Grid) -> TableLayout | None:
    """The layout of a table from MZmine or MS-DIAL, or None for any other. `above` holds the rows above the header."""
    header = grid[0]
    if _MSDIAL_MARKS & set(map(normalise_key, header)):
        return _msdial_layout(above, grid)
    for pattern in _MZMINE_SAMPLES:
        if samples := {column: found[1] for column, name in enumerate(header) if (found := pattern.fullmatch(name))}:
            return TableLayout("MZmine", samples, {})
    return None


def has_samples_in_rows(
    path: Path, grid: Grid, count_known: Callable[[Sequence[str]], int], descriptors: Collection[str]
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
    if not _describes_features(header[1]) and _is_labels([row[1] for row in grid[1:]]):
        return True
    raise InputError(
        f"{path}: nothing shows whether rows are samples or features. Give --metadata with the same sample names, "
        "or --layout samples-in-rows or samples-in-columns."
    )


def plain_layout(grid: Grid, samples_in_rows: bool, descriptors: Collection[str]) -> TableLayout:
    """The layout of a plain table. Numbers are measurements, unless the name of their row or column says otherwise.

    `grid` has a row for each feature. `samples_in_rows` says whether it was transposed to get there.
    """
    about: dict[str, Sequence[str]] = {}
    columns = [c for c, name in enumerate(grid[0]) if c and _may_be_sample(name)]
    body = grid[1:]
    leading = True  # no feature has come yet
    for row in body:
        is_description = _describes_samples(row[0], descriptors)
        if not is_description and (leading or samples_in_rows):
            cells = [row[column] for column in columns]
            is_description = is_text(cells) or (leading and _is_labels(cells))
        if is_description:
            about[row[0]] = row
        leading &= is_description
    measured = [row for row in body if row[0] not in about]
    samples = {column: grid[0][column] for column in columns if not is_text(row[column] for row in measured)}
    return TableLayout("plain", samples, about)


def _msdial_layout(above: Grid, grid: Grid) -> TableLayout:
    """The layout of an MS-DIAL table.

    The rows above the header describe the samples. They also mark the columns of class averages and standard
    deviations, which follow the samples' columns.
    """
    header = grid[0]
    labels = next((c for row in above for c, cell in enumerate(row) if cell.lower() in _MSDIAL_LABELS), None)
    if labels is None:  # the rows above the header were deleted
        last = max(column for column, name in enumerate(header) if normalise_key(name) in _MSDIAL_LAST)
        return TableLayout("MS-DIAL", _msdial_samples(grid, range(last + 1, len(header))), {})
    about = {row[labels]: row for row in above if row[labels]}
    marks = [{row[column].lower() for row in about.values()} for column in range(len(header))]
    columns = [c for c, mark in enumerate(marks) if c != labels and any(mark) and not mark & {"average", "stdev"}]
    return TableLayout("MS-DIAL", _msdial_samples(grid, columns), about)


def _msdial_samples(grid: Grid, columns: Sequence[int]) -> dict[int, str]:
    """The samples among `columns`, without class averages and deviations: last columns that name each class twice."""
    header = grid[0]
    columns = [c for c in columns if _may_be_sample(header[c]) and not is_text(row[c] for row in grid[1:])]
    names = [header[column].removesuffix(".1") for column in columns]
    classes = next((n for n in range(len(names) // 3, 0, -1) if names[-n:] == names[-2 * n : -n]), 0)
    return {column: header[column] for column in columns[: len(columns) - 2 * classes]}


def _may_be_sample(name: str) -> bool:
    return bool(name) and not (_describes_features(name) or is_summary(name))


def _names_rows(name: str) -> bool:
    """Whether a column's header says that it holds the names of samples or of features."""
    return any(pattern.fullmatch(normalise_key(name)) for pattern in (_NAMES_SAMPLES, _NAMES_FEATURES))


def _describes_features(name: str) -> bool:
    return normalise_key(name) in _FEATURE_KEYS or bool(_ABOUT_FEATURES.fullmatch(normalise_key(name)))


def _describes_samples(name: str, descriptors: Collection[str]) -> bool:
    return normalise_key(name) in descriptors or bool(_ABOUT_SAMPLES.fullmatch(normalise_key(name)))


def _is_labels(cells: Sequence[str]) -> bool:
    """Whether cells look like class labels: a few words or single digits, each repeated."""
    counts = Counter(cell for cell in cells if not is_missing(cell))
    coded = all(len(cell) == 1 or not is_number(cell) for cell in counts)
    return coded and 2 <= len(counts) <= counts.total() / 2
