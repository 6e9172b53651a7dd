from dataclasses import dataclass

import numpy as np
import pytest

from metaid.core.columns import Array, Ragged, Table, blocks, texts


@dataclass(frozen=True)
class Rows(Table):
    name: Array
    cells: Ragged
    absent: Array | None = None


def random_cells(rng, count):
    return [rng.integers(0, 9, rng.integers(0, 4)).tolist() for _ in range(count)]


def as_lists(ragged):
    return [cell.tolist() for cell in ragged]


@pytest.mark.parametrize("seed", range(20))
def test_ragged_columns_behave_like_lists_of_lists(seed):
    rng = np.random.default_rng(seed)
    cells, more = random_cells(rng, seed), random_cells(rng, 3)
    column = Ragged.of(cells, np.int16)
    rows = rng.integers(0, max(seed, 1), seed)
    assert as_lists(column.take(rows)) == [cells[row] for row in rows]
    assert column.largest(at_least=2).tolist() == [max([2, *cell]) for cell in cells]
    assert as_lists(column.take(slice(2, 5))) == cells[2:5]
    assert as_lists(column.where(column.values > 4)) == [[v for v in cell if v > 4] for cell in cells]
    assert as_lists(Ragged.concatenate([column, Ragged.of(more, np.int16)])) == cells + more
    assert column.owners.tolist() == [row for row, cell in enumerate(cells) for _ in cell]


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_the_largest_of_each_row_are_those_of_a_stable_sort(count):
    cells = random_cells(np.random.default_rng(count), 200)
    column = Ragged.of(cells, np.float32)
    largest = [sorted(range(len(cell)), key=cell.__getitem__, reverse=True)[:count] for cell in cells]
    expected = [[place in places for place in range(len(cell))] for cell, places in zip(cells, largest, strict=True)]
    assert as_lists(column.with_values(column.is_among_largest(count))) == expected


def test_tables_keep_their_columns_together():
    table = Rows(texts("abc"), Ragged.of([[1], [], [2, 3]], int))
    joined = Rows.concatenate([table.take(np.array([False, False, True])), table.take([0])])
    assert (list(joined.name), as_lists(joined.cells), joined.absent) == (["c", "a"], [[2, 3], [1]], None)


def test_blocks_cover_every_row_once():
    assert blocks(5, 2) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert blocks(0, 2) == []
