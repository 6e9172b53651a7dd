"""The tables of a statistical analysis, as its stage file holds them."""

from collections.abc import Iterator
from functools import partial

import h5py

from metaid.core.errors import InputError
from metaid.results.columns import Columns
from metaid.store import hdf5


def _read(file: h5py.File, name: str) -> Iterator[Columns]:
    if name not in file:
        raise InputError(f"{file.filename} has no {name} table. Run metaid stats with a response and --ranks.")
    yield {column: hdf5.read_column(file[name], column).tolist() for column in file[name]}


READERS = {name: partial(_read, name=name) for name in ("importance", "summary", "scores", "markers", "enrichment")}
