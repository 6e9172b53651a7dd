"""Bruker MetaboScape's tables: the export for GNPS, the bucket table, and the feature table as it is shown."""

import re

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.core.columns import FloatArray
from metaid.formats.common.delimited import match_columns
from metaid.formats.tables.grid import Grid
from metaid.formats.tables.layouts import TableLayout, find_samples, infer_time_unit_s, make_ids
from metaid.formats.tables.quantities import read_numbers

_COLUMNS = {
    "id": ("FEATURE_ID", "Bucket label"),
    "name": ("NAME_METABOSCAPE", "Name"),
    "mz": ("m/z meas.", "mz meas.", "m/z", "PEPMASS"),
    "rt": ("RT [min]", "RT [s]", "RT"),
}
_MARKS = {"bucketlabel", "m/zmeas.", "mzmeas.", "namemetaboscape", "sharedname"}
# With these columns, the export for GNPS has times in seconds and neutral masses. Without, minutes and m/z.
_NEWER_EXPORT_MARKS = {"namemetaboscape", "sigmascore", "maxintensity"}
_DESCRIPTORS = re.compile(
    r"sharedname|sigmascore|molecularformula|.*(mean|median|max)intensity|.*relstd|flags?(type)?|ions|aq|include"
    r"|msigma|mmeas\.|m/zcalc\.|ms/ms(score)?|mob\..*|1/k0.*|boxplot|structure|ccs\W.*|.*\[(%|ppm|mda|min|s)\]|δ.*"
)
_GROUP_MEAN = re.compile(r"(?:(.+?)_)?(.+)_MeanIntensity")
_TIME_IN_LABEL = re.compile(r"(\d+(?:[.,]\d+)?) ?(s|min)\b")


def find_layout(grid: Grid) -> TableLayout | None:
    """The layout, or None for another writer's table."""
    keys = set(grid.keys)
    if not (_MARKS & keys or {"featureid", "pepmass", "rt"} <= keys):
        return None
    columns = match_columns(grid.header, _COLUMNS)
    samples = find_samples(grid, lambda c: c in columns.values() or bool(_DESCRIPTORS.fullmatch(grid.keys[c])))
    averages: dict[str, dict[str, int]] = {}
    for column, name in enumerate(grid.header):
        if found := _GROUP_MEAN.fullmatch(name):
            averages.setdefault(found[1] or "Class", {})[found[2]] = column
    has_masses = "mz" in columns and grid.keys[columns["mz"]] == "pepmass" and _NEWER_EXPORT_MARKS & keys
    return TableLayout(
        "MetaboScape",
        samples,
        columns,
        _time_unit_s(grid, columns) if "rt" in columns else np.nan,
        averages=averages,
        ids=None if "id" in columns else make_ids(grid, columns),
        mz=_ion_mz(grid, columns["mz"]) if has_masses else None,
    )


def _time_unit_s(grid: Grid, columns: dict[str, int]) -> float:
    """The unit of the times: from their header, the kind of export, or a bucket label such as `132.05 Da 39.01 s`."""
    if stated := {"rt[min]": 60, "rt[s]": 1}.get(grid.keys[columns["rt"]]):
        return stated
    if "pepmass" in grid.keys and _NEWER_EXPORT_MARKS & set(grid.keys):
        return 1
    times = read_numbers(grid.column(columns["rt"]))
    latest = int(np.nan_to_num(times).argmax())
    if "id" in columns and (found := _TIME_IN_LABEL.search(grid.column(columns["id"])[latest])):
        labelled_s = read_numbers([found[1]])[0] * (60 if found[2] == "min" else 1)
        return min((1, 60), key=lambda unit_s: abs(times[latest] * unit_s - labelled_s))
    return infer_time_unit_s(times)


def _ion_mz(grid: Grid, column: int) -> FloatArray | None:
    """Each feature's m/z, from its neutral mass in `column` and its adduct. None if the table names no adduct."""
    if "adduct" not in grid.keys:
        return None
    mz = read_numbers(grid.column(column))
    for row, cell in enumerate(grid.column(grid.keys.index("adduct"))):
        try:
            mz[row] = parse_adduct(cell.removeprefix("ION=").partition(",")[0]).ion_mz(mz[row])
        except ValueError:
            mz[row] = np.nan
    return None if np.isnan(mz).all() else mz.round(6)
