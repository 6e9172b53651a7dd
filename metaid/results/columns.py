"""Helpers that turn stored arrays into the columns of a table for users."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import h5py
import numpy as np

from metaid.core.columns import Array, FloatArray, IntArray
from metaid.fingerprints.structures import Structures
from metaid.results.records import formula_texts
from metaid.store import hdf5

Columns = dict[str, Sequence[Any] | Array]  # some consecutive rows of a table, by the name of each column

BLOCK_ROWS = 4096


def row_blocks(file: h5py.File, table: str) -> list[slice]:
    """The slices in which a stored table is read. There is at least one, which may be empty."""
    return hdf5.row_blocks(file, table, BLOCK_ROWS)


def rounded(values: FloatArray, decimals: int) -> list[float]:
    """Round numbers for display."""
    return (values.astype(np.float64).round(decimals) + 0.0).tolist()  # adding zero turns -0.0 into 0.0


def whole_numbers(values: FloatArray) -> list[int | None]:
    """Convert counts that were stored as floats. NaN becomes None."""
    return [None if math.isnan(value) else int(value) for value in values.tolist()]


def read_feature_keys(file: h5py.File) -> Callable[[IntArray], Columns]:
    """Return a function that gives the `source` and `feature_id` columns for any rows of the features."""
    columns = {name: hdf5.read_column(file, f"features/{name}") for name in ("source", "feature_id")}
    return lambda rows: {name: column[rows] for name, column in columns.items()}


def structure_columns(structures: Structures) -> Columns:
    """The columns that name each structure."""
    names = ("inchikey", "smiles", "name", "ids")
    return {"formula": formula_texts(structures.formula)} | {name: getattr(structures, name) for name in names}


def read_extra_names(file: h5py.File, table: str) -> list[str]:
    """The names of the further columns that the user's database gave to a stored table of structures."""
    cells = (cell for rows in row_blocks(file, table) for cell in hdf5.read_column(file[table], "extra", rows) if cell)
    return list(dict.fromkeys(name for cell in cells for name in json.loads(cell)))


def with_extra_columns(columns: Columns, structures: Structures, names: list[str]) -> Columns:
    """Append the database's further columns. A name that clashes with one of metaid's gets the prefix `db_`."""
    rows: list[dict[str, str]] = [json.loads(cell) if cell else {} for cell in structures.extra]
    extra: Columns = {}
    for name in names:
        heading = f"db_{name}" if name.lower() in columns else name
        extra[heading] = [row.get(name) for row in rows]
    return columns | extra
