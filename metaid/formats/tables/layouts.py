"""What the layouts of all quantification tables share: the names of columns, and the record that describes a layout."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from metaid.core.columns import FloatArray
from metaid.formats.common.delimited import match_columns
from metaid.formats.common.text import is_blank, normalise_key
from metaid.formats.tables.grid import Grid
from metaid.formats.tables.quantities import is_text, read_numbers
from metaid.spectra.scans import guess_time_unit_s

FEATURE_COLUMNS = {
    "id": ("row ID", "Alignment ID", "feature_id", "id", "id_number"),
    "mz": ("row m/z", "Average Mz", "m/z", "mz", "mzmed", "precursor_mz", "PEPMASS", "m.z", "row.m.z"),
    "rt_min": ("row retention time", "Average Rt(min)", "rt_min", "RT [min]", "RT (min)", "retention time (min)"),
    "rt_s": ("rt_s", "rt_sec", "RT [s]", "RT (s)", "RT (sec)", "retention time (s)", "rtmed"),
    "rt": ("rt", "retention time", "rtime"),
    "name": ("Metabolite name", "compound name", "name", "metabolite", "compound"),
}
ION_COLUMNS = {
    "ccs": (
        *("ccs", "row CCS", "Average CCS", "CCS (A2)", "CCS (Å2)", "CCS (Å²)", "CCS_AVG", "collision cross section"),
        "CCS (angstrom^2)",
    ),
    "charge": ("charge", "row charge"),
    "adduct": ("adduct", "best ion", "ion_identities:ion_identities", "Adduct type", "ion identity", "precursor type"),
    "compound": ("annotation network number", "ion_identities:iin_id"),
    "group": ("correlation group ID", "feature_group", "pcgroup"),
}
_TIME_UNITS_S = {"rt_s": 1.0, "rt_min": 60.0, "rt": math.nan}  # the preferred column first
_FEATURE_KEYS = {normalise_key(name) for names in FEATURE_COLUMNS.values() for name in names}
# Column names as `normalise_key` writes them.
_ABOUT_FEATURES = re.compile(
    r"(mz|rt)(min|max)|npeaks|mslevel|pcgroup|isotopes|adduct|formula|smiles|inchi(key)?|charge|ccs|annotation.*"
    r"|(neutral|exact|monoisotopic)?m?mass(\(da\))?|mw|hmdb(id)?|kegg(id)?|pubchem(c?id)?|chebi(id)?|cas|msilevel"
    r"|comments?|notes?|remarks?|row(ion|ccs|identity|comment|number).*|correlationgroupid|bestion|automs2verify"
    r"|identifiedbyn=|partners|snr|s/n|fwhm|ri|retentionindex|(match)?score|(qc)?(rsd|cv)(qc)?\W*|vip|fdr|anova(\(p\))?"
    r"|[pq]\.?val(ue)?|p\.?adj|(max|log2)?fold(change)?|log2?fc|max(imum)?(int(ensity)?|abundance)"
    r"|metaid.+"  # added by `export --features`
)
_SUMMARY = re.compile(r"(grand)?totals?:?|sum|mean|average|median|stdev|sd")


@dataclass(frozen=True)
class TableLayout:
    """Where things are in a grid that has a row for each feature. Columns are given by their indices."""

    dialect: str
    samples: dict[int, str]  # each sample's name, by its column
    columns: dict[str, int]  # of the features' "id", "name", "mz" and "rt", as far as the table has them
    time_unit_s: float  # NaN if unknown
    about_samples: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a cell for each column of the grid
    other_rows: frozenset[str] = frozenset()  # the first cells of the rows that are no features
    # For each factor, the column that holds each level's mean or median. They show which samples have that level.
    averages: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    # These have a value for each row below the header, and take the place of a column.
    ids: Sequence[str] | None = None
    mz: FloatArray | None = None
    rt: FloatArray | None = None


def find_feature_columns(header: Sequence[str], bare_time_unit_s: float = math.nan) -> tuple[dict[str, int], float]:
    """The `columns` and `time_unit_s` of a layout, going by the usual names. The id is by default the first column."""
    known = match_columns(header, FEATURE_COLUMNS)
    if "rtmax" in map(normalise_key, header) and normalise_key(header[known.get("rt_min", 0)]) == "rtmin":
        known.pop("rt_min", None)  # the earliest time, not the time in minutes
    columns = {"id": known.get("id", 0)} | {key: known[key] for key in ("mz", "name") if key in known}
    if columns.get("name") == columns["id"]:
        del columns["name"]
    for key, unit_s in _TIME_UNITS_S.items():
        if key in known:
            return columns | {"rt": known[key]}, bare_time_unit_s if key == "rt" else unit_s
    return columns, math.nan


def infer_time_unit_s(times: FloatArray) -> float:
    """The unit, in seconds, of retention times whose format leaves it open."""
    return guess_time_unit_s(float(np.nanmax(times, initial=0)))


def find_samples(grid: Grid, is_descriptor: Callable[[int], bool]) -> dict[int, str]:
    """The columns of numbers that describe no features, by a writer's own rule or by their usual names."""
    return {
        column: name
        for column, name in enumerate(grid.header)
        if not is_descriptor(column) and may_be_sample(name) and not is_text(row[column] for row in grid.cells[1:])
    }


def make_ids(grid: Grid, columns: Mapping[str, int], names: Sequence[str] | None = None) -> list[str]:
    """Ids for a table that has none: a feature's name if only it has that, else `m/z@time`, else its row's number."""
    count = len(grid.cells) - 1
    blank = [""] * count
    mz, rt = (grid.column(columns[key]) if key in columns else blank for key in ("mz", "rt"))
    places = [
        "" if is_blank(one) else f"{one}@{time}".replace(",", ".").rstrip("@") for one, time in zip(mz, rt, strict=True)
    ]
    choices = [(cells, Counter(cells)) for cells in (names or blank, places)]
    return [
        next((cells[row] for cells, counts in choices if not is_blank(cells[row]) and counts[cells[row]] == 1), "")
        or f"row {row + 1}"
        for row in range(count)
    ]


def read_loose_columns(grid: Grid, columns: Mapping[str, int]) -> tuple[FloatArray, FloatArray]:
    """The features' m/z and times where people type them by hand. What is not one number is unknown."""
    unknown = [""] * (len(grid.cells) - 1)
    mz, rt = (read_numbers(grid.column(columns[key]) if key in columns else unknown) for key in ("mz", "rt"))
    return np.where(mz > 0, mz, np.nan), np.where(rt >= 0, rt, np.nan)


def is_summary(name: str) -> bool:
    """Whether a row or column is one that a spreadsheet user computed from the others."""
    return bool(_SUMMARY.fullmatch(normalise_key(name)))


def may_be_sample(name: str) -> bool:
    """Whether a column's name leaves it open that the column is a sample."""
    return bool(name) and not (describes_features(name) or is_summary(name))


def describes_features(name: str) -> bool:
    """Whether a column's name is a usual one for a property of features."""
    return normalise_key(name) in _FEATURE_KEYS or bool(_ABOUT_FEATURES.fullmatch(normalise_key(name)))
