"""Which tables each kind of stage file offers, and how to read one by its name."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py

from metaid.core.errors import InputError
from metaid.results import query_tables, rank_tables, reference_tables, stats_tables
from metaid.results.columns import Columns
from metaid.store.stage import KINDS, open_stage

# For each kind of stage file, the function that reads each of its tables. The first is its main table.
_TABLES: dict[str, dict[str, Callable[[h5py.File], Iterator[Columns]]]] = {
    "spectra": {"features": query_tables.features},
    "trees": {"formulas": query_tables.formulas, "features": query_tables.features},
    "reference_trees": {"formulas": query_tables.formulas, "features": query_tables.features},
    "fingerprints": {"bits": reference_tables.bits, "structures": reference_tables.structures},
    "database": {"structures": reference_tables.structures, "refused": reference_tables.refused},
    "model": {
        "bits": reference_tables.bits,
        "structures": reference_tables.training_structures,
        "classes": reference_tables.classes,
    },
    "predictions": {
        "substructures": query_tables.substructures,
        "classes": query_tables.classes,
        "formulas": query_tables.formulas,
        "features": query_tables.features,
    },
    "ranks": {
        "candidates": rank_tables.candidates,
        "features": rank_tables.features,
        "formulas": query_tables.formulas,
        "substructures": query_tables.substructures,
        "classes": query_tables.classes,
        "edges": rank_tables.edges,
    },
    "stats": {**stats_tables.READERS},
}


def read_table(stage: Path, name: str | None = None) -> Iterator[dict[str, Any]]:
    """Yield the rows of a stage file's main table, or of a named one. Unknown values are None."""
    for columns in read_columns(stage, name):
        for row in zip(*columns.values(), strict=True):
            # Only NaN differs from itself.
            cells = [None if value == "" or value != value else value for value in row]
            yield dict(zip(columns, cells, strict=True))


def read_columns(stage: Path, name: str | None = None) -> Iterator[Columns]:
    """Yield a stage file's main table, or a named one, in blocks of rows. There is at least one block."""
    with open_stage(stage) as file:
        kind = file.attrs["kind"]
        tables = _TABLES.get(kind, {})
        if not tables or (name and name not in tables):
            offer = f"Its tables are: {', '.join(tables)}." if tables else "See metaid info."
            raise InputError(f"{stage} holds {KINDS[kind].holds}, with no {name or 'such'} table. {offer}")
        yield from tables[name or next(iter(tables))](file)


def best_hits(ranks: Path) -> list[dict[str, Any]]:
    """Read the `features` table of a file of ranks: a row for each feature, with its best formula and best hit."""
    with open_stage(ranks, "ranks"):
        return list(read_table(ranks, "features"))
