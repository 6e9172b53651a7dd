"""A user's own feature table, with columns for the best hits added."""

from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from metaid.core.columns import IntArray
from metaid.formats.common.delimited import write_rows
from metaid.formats.export.values import NO_SPECTRUM
from metaid.formats.tables.feature_table import FeatureTable
from metaid.formats.tables.grid import read_grid

# The columns of the `features` table that are added, each with the prefix `metaid_`.
_FEATURE_COLUMNS = ("status", "formula", "adduct", "level", "classes", "relation")
_HIT_COLUMNS = ("name", "confidence", "inchikey", "smiles", "ids", "hit_formula", "hit_adduct")


def write_feature_table(
    stream: TextIO,
    table: FeatureTable,
    rows: IntArray,
    best_hits: Sequence[Mapping[str, Any]],
    min_confidence: float,
    delimiter: str,
) -> None:
    """Write every line of a feature table, and add the best hits that have at least `min_confidence`.

    `rows` gives for each feature of the table its row in `best_hits`, or -1 if it has no spectrum. Added columns of
    an earlier export are replaced.
    """
    added_names = [f"metaid_{name}" for name in (*_FEATURE_COLUMNS, *_HIT_COLUMNS)]
    header_line = table.header_index
    header = read_grid(table.path, table.rows, pad=True, start=header_line).header
    kept_columns = [column for column, name in enumerate(header) if name not in added_names]
    added = {
        line: _added_cells(best_hits[row] if row >= 0 else {"status": NO_SPECTRUM}, min_confidence)
        for line, row in zip(table.positions.tolist(), rows.tolist(), strict=True)
    }
    added[header_line] = added_names

    def extend(line: int, cells: list[str]) -> list[Any]:
        padded = (header if line == header_line else cells) + [""] * len(header)
        kept = [padded[column] for column in kept_columns]
        overhang = [cell for cell in cells[len(header) :] if cell]  # a title or a remark may be wider than the table
        return kept + added.get(line, [""] * len(added_names)) + overhang

    write_rows(stream, [], (extend(line, cells) for line, (_, cells) in enumerate(table.rows)), delimiter)


def _added_cells(feature: Mapping[str, Any], min_confidence: float) -> list[Any]:
    hit = feature if (feature.get("confidence") or 0) >= min_confidence else {}
    return [feature.get(name) for name in _FEATURE_COLUMNS] + [hit.get(name) for name in _HIT_COLUMNS]
