"""Finished pieces of a long stage, kept beside its output so that a rerun does only what is left."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py

from metaid.core.errors import InputError
from metaid.store import hdf5
from metaid.store.atomic import NoRoomError, naming_full_disk, remove_pieces
from metaid.store.outputs import create_stage
from metaid.store.recipe import Recipe, follows
from metaid.store.stage import open_stage


@dataclass(frozen=True)
class Checkpoints:
    """A hidden folder with the finished pieces of one output. Each piece is a stage file with the output's recipe."""

    folder: Path
    recipe: Recipe

    def path(self, name: str) -> Path:
        """Where the piece of this name is, or will be."""
        return self.folder / f"{name}.h5"

    def has(self, name: str) -> bool:
        """Whether the piece of this name is finished."""
        return follows(self.path(name), self.recipe)

    def file(self, name: str, write: Callable[[h5py.File], object]) -> Path:
        """Return the path of a piece. If the piece is missing, `write` fills it first."""
        if not self.has(name):
            with create_stage(self.path(name), self.recipe) as file:
                write(file)
        return self.path(name)

    def keep(self, name: str, compute: Callable[[], object]) -> Path:
        """Return the path of a piece that holds one dataclass under `name`. If it is missing, compute it first."""
        return self.file(name, lambda file: hdf5.write(file, name, compute(), level=0))

    def record[Record](self, name: str, kind: type[Record], compute: Callable[[], Record]) -> Record:
        """Return the dataclass that a piece holds. If the piece is missing, compute it first."""
        with open_stage(self.keep(name, compute)) as file:
            return hdf5.read(file, name, kind)


@contextmanager
def checkpoints(output: Path, recipe: Recipe, force: bool) -> Iterator[Checkpoints]:
    """Yield the checkpoints of an output. `force` discards any that an earlier job left.

    If the block ends without an error, all checkpoints of this output are removed, also those of other recipes.
    """
    number, count = recipe.shard
    folder = output.with_name(f".{output.name}.{recipe.digest[:12]}-{number}-{count}.pieces")
    if force:
        shutil.rmtree(folder, ignore_errors=True)
    try:
        with naming_full_disk(output):
            yield Checkpoints(folder, recipe)
    except (InputError, OSError) as error:
        # Another job with this output may have finished first, and cleared the pieces away.
        if force or not follows(output, recipe):
            if isinstance(error, NoRoomError):
                if len(list(folder.glob("*.h5"))) < 2:  # a long stage keeps its finished pieces for the rerun
                    shutil.rmtree(folder, ignore_errors=True)
                raise NoRoomError(output, error.cause) from error
            if isinstance(error, InputError):  # the input must change, and then no piece will serve
                shutil.rmtree(folder, ignore_errors=True)
            raise
    remove_pieces(output)
