"""Cutting a stream of scans into blocks such that the scans of each feature lie in one block."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from metaid.core.columns import IntArray
from metaid.spectra.scans import Scans


def keep_groups_whole(blocks: Iterable[Scans], groups: Sequence[IntArray]) -> Iterator[Scans]:
    """The same scans in the same order, cut only where no group goes on past the cut.

    `groups` is the `group` column of every block, from an earlier pass. Positions count scans across all blocks.
    """
    shared = _repeated_groups(groups)
    last_positions = _last_positions(shared, groups)
    waiting: list[Scans] = []
    start = 0
    reach = 0  # the last position of any group that has been seen
    for scans in blocks:
        positions = np.arange(start, start + len(scans))
        group_ends = positions.copy()
        rows, places = _look_up(shared, scans.group)
        group_ends[rows] = last_positions[places]
        reaches = np.maximum(np.maximum.accumulate(group_ends), reach)
        reach = reaches[-1]
        start += len(scans)
        cut = np.flatnonzero(reaches == positions).max(initial=-1) + 1
        if cut:
            complete = scans if cut == len(scans) else scans.take(slice(cut))
            yield Scans.concatenate([*waiting, complete]) if waiting else complete
            waiting = []
        if cut < len(scans):
            waiting.append(scans.take(slice(cut, None)))


def _repeated_groups(groups: Sequence[IntArray]) -> IntArray:
    """The groups that have more than one scan, ascending. Group 0 stands for no group."""
    values = np.concatenate(groups)
    values.sort()
    return np.unique(values[1:][(values[1:] == values[:-1]) & (values[1:] != 0)])


def _last_positions(shared: IntArray, groups: Sequence[IntArray]) -> IntArray:
    """The position of the last scan of each `shared` group."""
    last = np.zeros(len(shared), np.int64)
    start = 0
    for block in groups:
        rows, places = _look_up(shared, block)
        last[places] = start + rows
        start += len(block)
    return last


def _look_up(ascending: IntArray, values: IntArray) -> tuple[IntArray, IntArray]:
    """The rows of the values that occur in `ascending`, and their places in it."""
    places = np.searchsorted(ascending, values)
    rows = np.flatnonzero(places < len(ascending))
    rows = rows[ascending[places[rows]] == values[rows]]
    return rows, places[rows]
