"""The run's feature tables, joined to its features."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.core.columns import FloatArray, TextArray, texts
from metaid.formats.common.delimited import match_columns, parse_number
from metaid.formats.common.text import is_blank
from metaid.formats.tables.feature_table import RT_TOLERANCE_S, FeatureTable, join_features, read_feature_table
from metaid.formats.tables.layouts import ION_COLUMNS
from metaid.fragtree.search.settings import OFTEN_ASSUMED
from metaid.related.run import FeatureTableValues
from metaid.store.ranks import read_feature_columns


def read_tables(paths: Sequence[Path]) -> list[FeatureTable]:
    return [read_feature_table(path, samples_in_rows=False) for path in paths]


def list_tabled(tables: Sequence[FeatureTable]) -> frozenset[str]:
    """The columns of the features that these tables may fill in."""
    if any((_numbers(_column(table, "ccs")) > 0).any() for table in tables):
        return frozenset({"rt_s", "ccs"})
    return frozenset({"rt_s"} if tables else ())


def join_tables(tables: Sequence[FeatureTable], parts: Sequence[Path], origin: Path) -> FeatureTableValues | None:
    """What the tables say of each feature in the stage files `parts`. Each table must belong to one of the run's files.

    `origin` is the file that messages name.
    """
    if not tables:
        return None
    source, feature_id, mz, scan_s = read_feature_columns(parts, ("source", "feature_id", "stated_mz", "rt_s"))
    count = len(source)
    rt_s, ccs, charge, adduct = scan_s.copy(), np.full(count, np.nan), np.zeros(count, np.int64), texts([""] * count)
    groups = {name: np.full(count, -1) for name in ("compound", "group")}
    abundance = np.zeros((count, max(len(table.samples) for table in tables)), np.float32)
    mean_abundance = np.zeros(count)
    for table in tables:
        joined = join_features(table, source, feature_id, mz, scan_s, origin)
        found = joined >= 0
        rows, stated_s = joined[found], table.rt_s[found]
        # The table's time is the top of the peak, which tells better than a scan's what elutes together.
        rt_s[rows] = np.where(
            np.isnan(stated_s) | (np.abs(stated_s - rt_s[rows]) > RT_TOLERANCE_S), rt_s[rows], stated_s
        )
        ccs[rows] = _numbers(_column(table, "ccs"))[found]
        charge[rows] = np.abs(np.nan_to_num(_numbers(_column(table, "charge"))))[found]
        adduct[rows] = texts(_read_adduct(cell, table.dialect) for cell in _column(table, "adduct")[found])
        for name, numbers in groups.items():
            cells = _column(table, name)[found]
            own = np.unique(cells, return_inverse=True)[1] + numbers.max() + 1
            numbers[rows] = np.where([is_blank(cell) or cell == "-1" for cell in cells], -1, own)
        abundance[rows, : len(table.samples)] = FeatureTableValues.profiles(table.values.T[found])
        mean_abundance[rows] = np.nansum(table.values.T[found], axis=1) / max(len(table.samples), 1)
    return FeatureTableValues(
        rt_s,
        np.where(ccs > 0, ccs, np.nan),
        charge,
        adduct,
        groups["compound"],
        groups["group"],
        abundance,
        mean_abundance,
    )


def _column(table: FeatureTable, name: str) -> TextArray:
    place = match_columns(list(table.about_features), ION_COLUMNS).get(name)
    return texts([""] * len(table.feature_id)) if place is None else list(table.about_features.values())[place]


def _numbers(cells: TextArray) -> FloatArray:
    def read(cell: str) -> float:
        try:
            return parse_number(cell.rstrip("+-"))
        except ValueError:
            return math.nan

    return np.array([read(cell) for cell in cells])


def _read_adduct(cell: str, dialect: str) -> str:
    """The standard spelling of a table's adduct, or nothing.

    CAMERA writes the molecule's mass after it, and MS-DIAL fills in the usual one where it knows no better.
    """
    try:
        adduct = parse_adduct(cell.split()[0] if cell else "")
    except ValueError:
        return ""
    return "" if dialect == "MS-DIAL" and adduct in OFTEN_ASSUMED else adduct.name
