"""Stage files with rows for each feature: reading them in blocks, and writing them in resumable pieces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from metaid.core.columns import FloatArray
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.spectra.features import Features
from metaid.store import hdf5
from metaid.store.checkpoints import checkpoints
from metaid.store.outputs import create_stage
from metaid.store.recipe import Recipe
from metaid.store.stage import HEADER, open_stage
from metaid.svm.predictor import Predictions

PIECE_FEATURES = 2048  # the features in one checkpoint

# The groups that have rows for each feature. Any other group is the same in all pieces and shards.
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
# The columns that hold row numbers of another table, with that table.
_POINTS_INTO = {"feature": "features", "hypothesis": "hypotheses"}


@dataclass(frozen=True)
class Block:
    """Consecutive features with their hypotheses. A hypothesis's `feature` counts from the block's first feature."""

    feature_rows: slice
    hypothesis_rows: slice
    features: Features
    tolerance_ppm: FloatArray
    hypotheses: Hypotheses

    def tables(self) -> dict[str, Any]:
        """The tables that each stage copies to its output, by their names in the file."""
        return {name: getattr(self, name) for name in ("features", "tolerance_ppm", "hypotheses")}


def read_block(file: h5py.File, rows: slice) -> Block:
    """Read some consecutive features with their hypotheses."""
    own = _rows_of_features(file, "hypotheses", rows)
    hypotheses = _shift_pointers(hdf5.read(file, "hypotheses", Hypotheses, own), feature=-rows.start)
    features = hdf5.read(file, "features", Features, rows)
    tolerance_ppm = hdf5.read_column(file, "tolerance_ppm", rows)
    return Block(rows, own, features, tolerance_ppm, hypotheses)


def read_blocks(file: h5py.File, size: int) -> Iterator[Block]:
    """Read a whole file in blocks of `size` features. There is at least one block, which may be empty."""
    return (read_block(file, rows) for rows in hdf5.row_blocks(file, "features", size))


def read_own[Record](file: h5py.File, name: str, kind: type[Record], block: Block) -> Record:
    """Read the rows of a table that belong to a block's features. Their pointers count from the block's start."""
    table = hdf5.read(file, name, kind, _rows_of_features(file, name, block.feature_rows))
    return _shift_pointers(table, feature=-block.feature_rows.start, hypothesis=-block.hypothesis_rows.start)


def append_rows(target: h5py.File, tables: dict[str, Any]) -> None:
    """Append tables whose pointers count from their own first rows, and shift the pointers to fit the file."""
    shifts = {column: hdf5.count_rows(target, name) if name in target else 0 for column, name in _POINTS_INTO.items()}
    for name, table in tables.items():
        hdf5.write(target, name, _shift_pointers(table, **shifts))


def _rows_of_features(file: h5py.File, name: str, features: slice) -> slice:
    """The rows that some consecutive features have in a table that is sorted by feature."""
    owners = hdf5.read_column(file, f"{name}/feature")
    return slice(*np.searchsorted(owners, [features.start, features.stop]).tolist())


def _shift_pointers(table: Any, **shifts: int) -> Any:
    """Add to the named columns of row numbers, where the table has them. -1 points at nothing, and stays."""
    pointers = {column: getattr(table, column) for column in shifts if hasattr(table, column)}
    moved = {column: np.where(rows < 0, rows, rows + shifts[column]) for column, rows in pointers.items()}
    return replace(table, **moved) if moved else table


def join_rows(paths: Sequence[Path], target: h5py.File) -> None:
    """Concatenate files of trees, kernels or predictions."""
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
    """Append predictions to a file. The packed probabilities are stored without compression."""
    for name, column in predictions.columns().items():
        hdf5.write(target.require_group("predictions"), name, column, level=0 if name == "packed" else 1)


def copy_shared(file: h5py.File, target: h5py.File) -> None:
    """Copy the attributes and groups that are the same in all pieces and shards."""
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
    """Write a stage file for some rows of the source's features, with a checkpoint after each piece.

    `write` fills a file for a slice of the source's features, and counts its own rows from 0. `join` then makes the
    output from those files.
    """
    pieces = [slice(i, min(i + PIECE_FEATURES, rows.stop)) for i in range(rows.start, rows.stop, PIECE_FEATURES)]
    with checkpoints(output, recipe, force) as saved:
        if len(pieces) < 2 and join is join_rows:  # joining a single piece would only copy it
            with create_stage(output, recipe) as target:
                write(rows, target)
        else:
            paths = [saved.file(str(piece.start), partial(write, piece)) for piece in pieces or [rows]]
            with create_stage(output, recipe) as target:
                join(paths, target)
