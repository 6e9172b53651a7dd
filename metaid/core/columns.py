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
Rows = slice | IntArray | BoolArray | Sequence[int]  # a selection of rows


def texts(values: Iterable[str]) -> TextArray:
    """A text column: a one-dimensional array of `str` objects."""
    return np.fromiter(values, dtype=object)


def offsets_of(lengths: IntArray | BoolArray | Sequence[int]) -> IntArray:
    """The offsets of rows with these lengths: where each row starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranks_within(owners: IntArray) -> IntArray:
    """Number the members of each run of equal values in a sorted array, from 1."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners) + 1


def pairs_within(ascending: Array, low: Array, high: Array) -> tuple[IntArray, IntArray]:
    """Find the values of a sorted array that lie in each of several closed ranges, `low[i]` to `high[i]`.

    Returns two arrays with an entry for each hit: the range's index, and the value's place in `ascending`.
    """
    starts = ascending.searchsorted(low)
    lengths = np.maximum(ascending.searchsorted(high, "right") - starts, 0)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) + (starts - offsets_of(lengths)[:-1])[rows]


def pair_numbers(first: IntArray, second: IntArray) -> IntArray:
    """One integer for each unordered pair of row numbers, so that (a, b) and (b, a) get the same."""
    return (np.minimum(first, second) << 32) + np.maximum(first, second)


def best_of_each(values: Array, *keys: Array) -> IntArray:
    """The row with the highest value for each distinct combination of keys, sorted by key. The first wins a tie."""
    order = np.lexsort((-values, *reversed(keys)))
    starts = np.arange(len(order)) == 0
    for key in keys:
        starts[1:] |= key[order][1:] != key[order][:-1]
    return order[starts]


def group_medians(keys: Array, values: Array) -> tuple[IntArray, FloatArray]:
    """The first row and the median value of each group of rows with equal keys, sorted by key."""
    _, first, group, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    ordered = values[np.lexsort((values, group))]
    starts = offsets_of(sizes)[:-1]
    return first, (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2


def blocks(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` rows that cover `count` rows."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@dataclass(frozen=True)
class Ragged:
    """A column whose cells are arrays: cell i is `values[offsets[i]:offsets[i + 1]]`."""

    values: Array
    offsets: IntArray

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
    def lengths(self) -> IntArray:
        """The number of values in each row."""
        return np.diff(self.offsets)

    @property
    def owners(self) -> IntArray:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def largest(self, at_least: float = 0.0) -> FloatArray:
        """The largest value of each row as float64, or `at_least` if the row has none above it."""
        largest = np.full(len(self), at_least, np.float64)
        np.maximum.at(largest, self.owners, self.values.astype(np.float64, copy=False))
        return largest

    def is_among_largest(self, count: int) -> BoolArray:
        """A mask of the `count` largest values of each row, for `where`. Of equal values, the earlier are chosen."""
        owners = self.owners
        chosen = np.empty(len(owners), bool)
        chosen[np.lexsort((-self.values, owners))] = ranks_within(owners) <= count
        return chosen

    def with_values(self, values: Array) -> Self:
        """A column with rows of the same lengths, but other values."""
        return type(self)(values, self.offsets)

    def where(self, keep: BoolArray) -> Self:
        """The same rows, with only the values that a mask keeps."""
        return type(self)(self.values[keep], offsets_of(keep)[self.offsets])

    def take(self, rows: Rows) -> Self:
        """The rows that a slice, a mask or an index array selects."""
        starts = self.offsets[:-1][rows]
        lengths = self.offsets[1:][rows] - starts
        offsets = offsets_of(lengths)
        return type(self)(self.values[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])], offsets)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the rows of one or more columns."""
        return cls(np.concatenate([p.values for p in parts]), offsets_of(np.concatenate([p.lengths for p in parts])))


@dataclass(frozen=True)
class Table:
    """A dataclass whose fields are columns: arrays, `Ragged`s, other tables, or None where a column is optional."""

    def columns(self) -> dict[str, Any]:
        """The columns by name, without those that are None."""
        return {f.name: column for f in fields(self) if (column := getattr(self, f.name)) is not None}

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, rows: Rows) -> Self:
        """The rows that a slice, a mask or an index array selects."""
        columns = self.columns().items()
        return type(self)(**{name: c[rows] if isinstance(c, np.ndarray) else c.take(rows) for name, c in columns})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the rows of one or more tables."""
        joined = {}
        for name, first in parts[0].columns().items():
            join = np.concatenate if isinstance(first, np.ndarray) else first.concatenate
            joined[name] = join([getattr(part, name) for part in parts])
        return cls(**joined)
