"""Stage files whose rows follow the features: read in blocks, written in resumable pieces, and joined from shards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from metaid.core.columns import Array
from metaid.core.errors import InputError
from metaid.core.shard import WHOLE, Shard
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.spectra.features import Features
from metaid.store import hdf5
from metaid.store.checkpoints import checkpoints
from metaid.store.stage import HEADER, Recipe, create_stage, open_stage, read_recipe
from metaid.svm.predictor import Predictions

PIECE_FEATURES = 2048
_TYPICAL_MZ = 400.0  # a feature's work grows about as the square of its mass

_ROW_GROUPS = (
    "features",
    "tolerance_ppm",
    "hypotheses",
    "kernels",
    "predictions",
    "candidates",
    "outcomes",
    "pools",
    "likely",
    "matches",
    "roles",
)
_POINTS_INTO = {"feature": "features", "hypothesis": "hypotheses"}


@dataclass(frozen=True)
class Block:
    """Consecutive features, and their hypotheses, whose `feature` counts from the block's first."""

    feature_rows: slice
    hypothesis_rows: slice
    features: Features
    tolerance_ppm: Array
    hypotheses: Hypotheses

    def tables(self) -> dict[str, Any]:
        """What every later stage needs carried forward."""
        return {name: getattr(self, name) for name in ("features", "tolerance_ppm", "hypotheses")}


def read_block(file: h5py.File, rows: slice) -> Block:
    own = _rows_of(file, "hypotheses", rows)
    hypotheses = _moved(hdf5.read(file, "hypotheses", Hypotheses, own), feature=-rows.start)
    features, tolerance_ppm = hdf5.read(file, "features", Features, rows), hdf5.read_column(file, "tolerance_ppm", rows)
    return Block(rows, own, features, tolerance_ppm, hypotheses)


def read_blocks(file: h5py.File, size: int) -> Iterator[Block]:
    """At least one, which may be empty."""
    return (read_block(file, rows) for rows in hdf5.row_blocks(file, "features", size))


def read_own[Record](file: h5py.File, name: str, kind: type[Record], block: Block) -> Record:
    """The rows of a table that belong to a block's features, pointing into the block."""
    table = hdf5.read(file, name, kind, _rows_of(file, name, block.feature_rows))
    return _moved(table, feature=-block.feature_rows.start, hypothesis=-block.hypothesis_rows.start)


def append_rows(target: h5py.File, tables: dict[str, Any]) -> None:
    """Append tables that point into each other."""
    before = {c: hdf5.count_rows(target, name) if name in target else 0 for c, name in _POINTS_INTO.items()}
    for name, table in tables.items():
        hdf5.write(target, name, _moved(table, **before))


def _rows_of(file: h5py.File, name: str, features: slice) -> slice:
    owners = hdf5.read_column(file, f"{name}/feature")
    return slice(*np.searchsorted(owners, [features.start, features.stop]).tolist())


def _moved(table: Any, **shifts: int) -> Any:
    """With its pointers shifted. -1 points at nothing, and stays."""
    pointers = {column: getattr(table, column) for column in shifts if hasattr(table, column)}
    moved = {column: np.where(rows < 0, rows, rows + shifts[column]) for column, rows in pointers.items()}
    return replace(table, **moved) if moved else table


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


def join_rows(paths: Sequence[Path], target: h5py.File) -> None:
    """Join trees, kernels or predictions."""
    for path in paths:
        with open_stage(path) as file:
            copy_shared(file, target)
            for block in read_blocks(file, PIECE_FEATURES):
                append_rows(target, block.tables())
                if "predictions" in file:
                    write_predictions(target, hdf5.read(file, "predictions", Predictions, block.hypothesis_rows))
                if "kernels" in file:
                    hdf5.write(target, "kernels", file["kernels"][block.hypothesis_rows], level=0)


def write_predictions(target: h5py.File, predictions: Predictions) -> None:
    for name, column in predictions.columns().items():
        hdf5.write(target.require_group("predictions"), name, column, level=0 if name == "packed" else 1)


def copy_shared(file: h5py.File, target: h5py.File) -> None:
    """What is the same in all pieces and shards."""
    target.attrs.update({name: value for name, value in file.attrs.items() if name not in HEADER})
    for name in file.keys() - {*target, *_ROW_GROUPS}:
        file.copy(name, target)


def write_in_pieces(
    output: Path,
    recipe: Recipe,
    rows: slice,
    write: Callable[[slice, h5py.File], None],
    force: bool,
    join: Callable[[Sequence[Path], h5py.File], None] = join_rows,
) -> None:
    """`write` fills a file for some of the source's features, counting its own rows from 0."""
    pieces = [slice(i, min(i + PIECE_FEATURES, rows.stop)) for i in range(rows.start, rows.stop, PIECE_FEATURES)]
    is_direct = len(pieces) < 2 and join is join_rows
    with checkpoints(output, recipe, force) as saved:
        paths = [saved.file(str(piece.start), partial(write, piece)) for piece in pieces or [rows] if not is_direct]
        with create_stage(output, recipe) as target:
            if is_direct:
                write(rows, target)
            else:
                join(paths, target)
