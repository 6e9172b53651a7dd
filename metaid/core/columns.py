"""Tables as frozen dataclasses of equally long columns: the shape in which data moves between modules."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]  # only where any element type will do
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
TextArray = NDArray[np.object_]  # of `str` objects
BytesArray = NDArray[np.bytes_]
Rows = slice | Array | Sequence[int]


def texts(values: Iterable[str]) -> Array:
    """A text column: a one-dimensional array of `str` objects."""
    return np.fromiter(values, dtype=object)


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    """Where each row starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranks_within(owners: Array) -> Array:
    """1, 2, 3... within each run of a sorted array."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners) + 1


def pairs_within(ascending: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Every pair of a range, by its row, and a place in `ascending` whose value is in that range."""
    starts = ascending.searchsorted(low)
    found = Ragged(np.zeros(0), offsets_of(np.maximum(ascending.searchsorted(high, "right") - starts, 0)))
    rows = found.owners
    return rows, np.arange(len(rows)) + (starts - found.offsets[:-1])[rows]


def pair_numbers(first: Array, second: Array) -> Array:
    """Equal for pairs of the same two rows, in either order."""
    return (np.minimum(first, second) << 32) + np.maximum(first, second)


def best_of_each(values: Array, *keys: Array) -> Array:
    """For each distinct combination of keys, in their order: the first of its rows with the highest value."""
    order = np.lexsort((-values, *reversed(keys)))
    starts = np.arange(len(order)) == 0
    for key in keys:
        starts[1:] |= key[order][1:] != key[order][:-1]
    return order[starts]


def group_medians(keys: Array, values: Array) -> tuple[Array, Array]:
    """For each distinct key, in their order: its first row, and the median of its values."""
    _, first, group, sizes = np.unique(keys, True, True, True)
    ordered, starts = values[np.lexsort((values, group))], offsets_of(sizes)[:-1]
    return first, (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2


def blocks(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` rows that cover `count` rows."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@dataclass(frozen=True)
class Ragged:
    """A column whose cells are arrays: cell i is `values[offsets[i]:offsets[i + 1]]`."""

    values: Array
    offsets: Array

    @classmethod
    def of(cls, cells: Sequence[Any], dtype: DTypeLike, width: int | None = None) -> Self:
        """Pack cells of shape (n,), or (n, width)."""
        shape: tuple[int, ...] = (-1,) if width is None else (-1, width)
        parts = [np.asarray(cell, dtype).reshape(shape) for cell in ((), *cells)]
        return cls(np.concatenate(parts), offsets_of([len(part) for part in parts[1:]]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Array:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def with_values(self, values: Array) -> Self:
        return type(self)(values, self.offsets)

    def where(self, keep: Array) -> Self:
        """The same rows, with only the values that a mask keeps."""
        return type(self)(self.values[keep], offsets_of(keep)[self.offsets])

    def take(self, rows: Rows) -> Self:
        starts = self.offsets[:-1][rows]
        lengths = self.offsets[1:][rows] - starts
        offsets = offsets_of(lengths)
        return type(self)(self.values[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])], offsets)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([p.values for p in parts]), offsets_of(np.concatenate([p.lengths for p in parts])))


@dataclass(frozen=True)
class Table:
    """A dataclass whose fields are columns: arrays, `Ragged`s, other tables, or None where a column is optional."""

    def columns(self) -> dict[str, Any]:
        return {f.name: column for f in fields(self) if (column := getattr(self, f.name)) is not None}

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, rows: Rows) -> Self:
        """The rows that a slice, a mask or an index array selects."""
        columns = self.columns().items()
        return type(self)(**{name: c[rows] if isinstance(c, np.ndarray) else c.take(rows) for name, c in columns})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """One table from at least one."""
        joined = {}
        for name, first in parts[0].columns().items():
            join = np.concatenate if isinstance(first, np.ndarray) else first.concatenate
            joined[name] = join([getattr(part, name) for part in parts])
        return cls(**joined)
