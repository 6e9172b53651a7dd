"""Stage files whose rows follow the features: read in blocks, written in resumable pieces, and joined from shards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from metaid.columns import Array, blocks
from metaid.errors import InputError
from metaid.features import Features
from metaid.fragtree.hypotheses import Hypotheses
from metaid.model.predictor import Predictions
from metaid.rank.candidates import Candidates, Outcomes
from metaid.shard import WHOLE, Shard
from metaid.store import hdf5
from metaid.store.checkpoints import checkpoints
from metaid.store.stage import HEADER, Recipe, create_stage, open_stage, read_recipe

PIECE_FEATURES = 2048
_TYPICAL_MZ = 400.0  # a feature's work grows about as the square of its mass

# What is appended when files are joined. Any other group is the same in all of them.
_ROW_TABLES: dict[str, Any] = {
    "features": Features,
    "tolerance_ppm": None,
    "hypotheses": Hypotheses,
    "kernels": None,
    "predictions": Predictions,
    "candidates": Candidates,
    "outcomes": Outcomes,
}
_POINTS_INTO = {"feature": "features", "hypothesis": "hypotheses"}


@dataclass(frozen=True)
class Block:
    """Consecutive features, and their hypotheses, whose `feature` counts from the block's first."""

    feature_rows: slice
    hypothesis_rows: slice
    features: Features
    tolerance_ppm: Array
    hypotheses: Hypotheses

    def carry_forward(self, target: h5py.File) -> None:
        """Write what every later stage needs."""
        for name in ("features", "tolerance_ppm", "hypotheses"):
            hdf5.write(target, name, getattr(self, name))


def read_block(file: h5py.File, rows: slice) -> Block:
    own = slice(*np.searchsorted(hdf5.read_column(file, "hypotheses/feature"), [rows.start, rows.stop]).tolist())
    hypotheses = hdf5.read(file, "hypotheses", Hypotheses, own)
    features, tolerance_ppm = hdf5.read(file, "features", Features, rows), hdf5.read_column(file, "tolerance_ppm", rows)
    return Block(rows, own, features, tolerance_ppm, replace(hypotheses, feature=hypotheses.feature - rows.start))


def read_blocks(file: h5py.File, size: int) -> Iterator[Block]:
    """At least one, which may be empty."""
    return (read_block(file, rows) for rows in blocks(hdf5.count_rows(file, "features"), size) or [slice(0, 0)])


def settle_shard(source: Path, shard: Shard) -> Shard:
    """What is made from a shard is the same shard."""
    own = read_recipe(source).shard
    if WHOLE not in (own, shard) and own != shard:
        raise InputError(f"{source} is shard {own[0]}/{own[1]}, not {shard[0]}/{shard[1]}. Leave out --shard.")
    return shard if own == WHOLE else own


def share_of(source: Path, shard: Shard) -> slice:
    """The features of a file that a shard takes: a run of them with an equal part of the work."""
    with open_stage(source) as file:
        mz = hdf5.read_column(file, "features/precursor_mz")
    if shard == WHOLE or read_recipe(source).shard != WHOLE:
        return slice(0, len(mz))
    # Every stage must draw the same borders, so they depend on nothing that a stage changes.
    work = 1 + np.nan_to_num(np.minimum(mz / _TYPICAL_MZ, 4)) ** 2
    middles = (np.cumsum(work) - work / 2) / work.sum()
    return slice(*np.searchsorted(middles, [(shard[0] - 1) / shard[1], shard[0] / shard[1]]).tolist())


def write_in_pieces(
    output: Path, recipe: Recipe, rows: slice, write: Callable[[slice, h5py.File], None], force: bool
) -> None:
    """`write` fills a file for some of the source's features, counting its own rows from 0."""
    pieces = [slice(i, min(i + PIECE_FEATURES, rows.stop)) for i in range(rows.start, rows.stop, PIECE_FEATURES)]
    with checkpoints(output, recipe, force) as saved:
        paths = [saved.file(str(piece.start), partial(write, piece)) for piece in pieces if len(pieces) > 1]
        with create_stage(output, recipe) as target:
            if paths:
                join_rows(paths, target)
            else:
                write(rows, target)


def join_rows(paths: Sequence[Path], target: h5py.File) -> None:
    for path in paths:
        before = {name: hdf5.count_rows(target, name) if name in target else 0 for name in _POINTS_INTO.values()}
        with open_stage(path) as file:
            target.attrs.update({name: value for name, value in file.attrs.items() if name not in HEADER})
            for name in file:
                if name in _ROW_TABLES:
                    _append(file, name, before, target)
                elif name not in target:
                    file.copy(name, target)


def _append(file: h5py.File, name: str, before: dict[str, int], target: h5py.File) -> None:
    for rows in blocks(hdf5.count_rows(file, name), PIECE_FEATURES) or [slice(0, 0)]:
        if _ROW_TABLES[name] is None:
            hdf5.write(target, name, file[name][rows], level=file[name].compression_opts or 0)
        else:
            table = hdf5.read(file, name, _ROW_TABLES[name], rows)
            pointers = {c: getattr(table, c) for c in _POINTS_INTO if hasattr(table, c)}
            moved = {c: np.where(row < 0, row, row + before[_POINTS_INTO[c]]) for c, row in pointers.items()}
            hdf5.write(target, name, replace(table, **moved))
