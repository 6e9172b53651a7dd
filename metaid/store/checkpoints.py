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
from metaid.store.stage import Recipe, create_stage, follows, open_stage


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    recipe: Recipe

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.h5"

    def has(self, name: str) -> bool:
        return follows(self.path(name), self.recipe)

    def file(self, name: str, write: Callable[[h5py.File], object]) -> Path:
        """A piece, which is written unless it is there already."""
        if not self.has(name):
            with create_stage(self.path(name), self.recipe) as file:
                write(file)
        return self.path(name)

    def keep(self, name: str, compute: Callable[[], object]) -> Path:
        """A piece that is one dataclass, under its name."""
        return self.file(name, lambda file: hdf5.write(file, name, compute(), level=0))

    def record[Record](self, name: str, kind: type[Record], compute: Callable[[], Record]) -> Record:
        with open_stage(self.keep(name, compute)) as file:
            return hdf5.read(file, name, kind)


@contextmanager
def checkpoints(output: Path, recipe: Recipe, force: bool) -> Iterator[Checkpoints]:
    """They are removed once the block ends well, and so are those that other recipes left for this output."""
    folder = output.with_name(f".{output.name}.{recipe.digest[:12]}-{recipe.shard[0]}-{recipe.shard[1]}.pieces")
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
