"""Dataclasses in HDF5, as plain arrays and attributes. Nothing is pickled, so opening a stranger's file is safe.

A dataclass is a group and an array a compressed dataset. Ragged and text columns are groups of `values` and `offsets`,
text as UTF-8 bytes. Any other field is an attribute that holds JSON.
"""

import json
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import pairwise
from typing import Any, cast, get_args, get_origin, get_type_hints

import h5py
import numpy as np

from metaid.core.columns import Array, Ragged, blocks, offsets_of, texts
from metaid.core.named_columns import NamedColumns
from metaid.store.disk import raise_if_failed
from metaid.store.migrations import ADDED_FIELDS, ADDED_TEXT_COLUMNS, FORMER_NAMES

_CHUNK_BYTES = 1 << 17
_ALL = slice(None)


def write(group: h5py.Group, name: str, value: Any, level: int = 1) -> None:
    """Store a value, with a gzip level or 0. Writing a table or column to one name again appends its rows."""
    if isinstance(value, Ragged):
        _append_ragged(group.require_group(name), value, level)
    elif isinstance(value, np.ndarray) and value.dtype == object:
        cells = [text.encode(errors="replace") for text in value]
        encoded = Ragged(np.frombuffer(b"".join(cells), np.uint8), offsets_of([len(cell) for cell in cells]))
        _append_ragged(group.require_group(name), encoded, level)
        group[name].attrs["text"] = True
    elif isinstance(value, np.ndarray):
        _append_array(group, name, value, level)
    elif isinstance(value, NamedColumns):
        for column, array in value.items():
            write(group.require_group(name), column, array, level)
    elif is_dataclass(value):
        inner = group.require_group(name)
        for field in fields(value):
            write(inner, field.name, getattr(value, field.name), level)
    elif value is not None:
        group.attrs[name] = json.dumps(value, default=np.generic.item)


def read[Record](group: h5py.Group, name: str, kind: type[Record], rows: slice = _ALL) -> Record:
    """Read a dataclass, or some rows of a table. A field that the file lacks takes its default."""
    inner = group[name]
    values = dict(ADDED_FIELDS.get(name, {}))
    for field, hint in _hints(cast(Hashable, kind)).items():
        options = (hint, *get_args(hint))
        stored = field if field in inner else FORMER_NAMES.get((name, field), field)
        if field in inner.attrs:
            value = json.loads(inner.attrs[field])
            values[field] = tuple(value) if get_origin(hint) is tuple else value
        elif stored in inner and hint is NamedColumns:
            values[field] = NamedColumns({column: read_column(inner[stored], column, rows) for column in inner[stored]})
        elif stored in inner:
            nested = [o for o in options if isinstance(o, type) and is_dataclass(o) and o is not Ragged]
            values[field] = read(inner, stored, nested[0], rows) if nested else read_column(inner, stored, rows)
        elif (name, field) in ADDED_TEXT_COLUMNS:
            values[field] = texts([""] * count_rows(group, name))[rows]
        elif type(None) in options:
            values[field] = None
    return kind(**values)


def read_column(group: h5py.Group, name: str, rows: slice = _ALL) -> Any:
    """An array, text or ragged column, such as `features/feature_id`."""
    node = group[name]
    if isinstance(node, h5py.Dataset):
        return node[rows]
    start, stop, _ = rows.indices(count_rows(group, name))
    offsets = node["offsets"][start : max(start, stop) + 1]
    column = Ragged(node["values"][offsets[0] : offsets[-1]], offsets - offsets[0])
    if "text" not in node.attrs:
        return column
    data = column.values.tobytes()
    return texts(data[a:b].decode() for a, b in pairwise(column.offsets.tolist()))


@contextmanager
def keeping_chunks(group: h5py.Group) -> Iterator[None]:
    """For many small reads: HDF5 keeps a dataset's last chunks unpacked only while the dataset stays open."""
    held: list[h5py.HLObject] = []
    group.visititems(lambda _, node: held.append(node))
    yield


def count_rows(group: h5py.Group, name: str) -> int:
    """The length of a table or column."""
    node = group[name]
    if isinstance(node, h5py.Dataset):
        return len(node)
    return len(node["offsets"]) - 1 if "offsets" in node else count_rows(node, next(iter(node)))


def row_blocks(group: h5py.Group, name: str, size: int) -> list[slice]:
    """Slices that cover a table's rows: at least one, which may be empty."""
    return blocks(count_rows(group, name), size) or [slice(0, 0)]


@cache
def _hints(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _append_ragged(group: h5py.Group, column: Ragged, level: int) -> None:
    offsets = column.offsets[1:] + len(group["values"]) if "values" in group else column.offsets
    _append_array(group, "offsets", offsets, level)
    _append_array(group, "values", column.values, level)


def _append_array(group: h5py.Group, name: str, array: Array, level: int) -> None:
    raise_if_failed(group)
    if name not in group:
        cell = tuple(max(1, size) for size in array.shape[1:])
        # Chunks follow the first block of rows, so that small tables make small files.
        rows = max(1, min(max(len(array), 1024), _CHUNK_BYTES // (array.itemsize * int(np.prod(cell)))))
        # Either way a chunk has a checksum: gzip brings its own.
        filters = {"compression": "gzip", "compression_opts": level, "shuffle": True} if level else {"fletcher32": True}
        group.create_dataset(name, data=array, maxshape=(None,) * array.ndim, chunks=(rows, *cell), **filters)
    elif len(array):
        dataset = group[name]
        dataset.resize(len(dataset) + len(array), axis=0)
        dataset[-len(array) :] = array
