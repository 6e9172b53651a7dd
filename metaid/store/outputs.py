"""Writing stage files: whether an output is up to date, whether it may be replaced, and creating it."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

import h5py

from metaid.core.errors import InputError
from metaid.core.shard import WHOLE, Shard
from metaid.store.atomic import atomic_path, refuse_overwrite, remove_pieces
from metaid.store.disk import create_hdf5
from metaid.store.recipe import Recipe, follows, read_recipe
from metaid.store.stage import FORMAT_VERSION, KINDS, is_stage_file

log = logging.getLogger(__name__)

# Files of these kinds get passed on to other people, so they name their sources without the folders.
_PORTABLE = ("model", "database")
# Training and prediction both write a trees.h5 and a kernels.h5, often in one folder. So a file of one of these kinds
# is moved aside, and not refused, when the output is of its counterpart's kind.
_COUNTERPARTS = {"trees": "reference_trees", "kernels": "reference_kernels"}
_COUNTERPARTS |= {second: first for first, second in _COUNTERPARTS.items()}


def is_current(output: Path, recipe: Recipe, force: bool = False) -> bool:
    """Check that the output may be written, and return whether it already follows this recipe, which is logged.

    A stage calls this before it does any work.
    """
    refuse_overwrite(output, [path for source in recipe.sources if (path := Path(source.path)).is_absolute()])
    check_replaceable(output, recipe.kind, recipe.shard, force)
    current = not force and follows(output, recipe)
    if current:
        keep_current(output)
        remove_pieces(output)  # of a job that was killed just as it finished
    return current


def keep_current(output: Path) -> None:
    """Say that an output is up to date, and renew its time stamp, or `make` would ask for it again on every run."""
    log.info("%s is up to date (--force redoes it).", output)
    os.utime(output)


def check_replaceable(output: Path, kind: str, shard: Shard, force: bool) -> None:
    """Refuse to replace anything but an earlier output of this kind and shard. `force` allows any HDF5 file."""
    if not output.is_file() or not output.stat().st_size:
        return
    if not is_stage_file(output):
        raise InputError(f"{output} exists and is not a stage file. Remove it, or give a name that ends in .h5.")
    if force:
        return
    cure = "Give another name with -o, or replace it with --force."
    try:
        found = read_recipe(output)
    except InputError as error:
        raise InputError(f"{output} exists, and is no stage file that this release can read. {cure}") from error
    if _COUNTERPARTS.get(kind) == found.kind:
        check_replaceable(_aside_path(output, found.kind), found.kind, found.shard, force)
    elif found.kind != kind:
        old, new = KINDS[found.kind].holds, KINDS[kind].holds
        raise InputError(f"{output} holds {old}, and would be replaced by {new}. {cure}")
    elif shard != WHOLE and (found.shard == WHOLE or found.shard[0] != shard[0]):
        held = "a whole run" if found.shard == WHOLE else f"shard {found.shard[0]}/{found.shard[1]}"
        raise InputError(
            f"{output} holds {held}, and would be replaced by shard {shard[0]}/{shard[1]}.\n"
            "Give each shard its own -o, and join them with metaid merge."
        )


@contextmanager
def create_stage(output: Path, recipe: Recipe) -> Iterator[h5py.File]:
    """Create a stage file with the recipe in its header. It takes its name only if the block ends without an error."""
    with atomic_path(output) as temporary, create_hdf5(temporary) as file:
        file.attrs["kind"] = recipe.kind
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["metaid_version"] = recipe.metaid_version
        file.attrs["parameters"] = json.dumps(recipe.parameters)
        portable = recipe.kind in _PORTABLE and recipe.shard == WHOLE
        sources = [replace(s, path=Path(s.path).name) if portable else s for s in recipe.sources]
        file.attrs["sources"] = json.dumps([asdict(source) for source in sources])
        file.attrs["shard"] = recipe.shard
        yield file
        _move_counterpart_aside(output, recipe.kind)


def copy_stage(source: Path, output: Path, kind: str, force: bool) -> None:
    """Copy a stage file of this kind, unless the output already follows its recipe."""
    recipe = read_recipe(source, kind)
    if not follows(output, recipe) or (force and not output.samefile(source)):
        check_replaceable(output, kind, recipe.shard, force)
        with atomic_path(output) as temporary:
            shutil.copyfile(source, temporary)
            _move_counterpart_aside(output, kind)


def _move_counterpart_aside(output: Path, kind: str) -> None:
    """If the output holds the counterpart of this kind, rename it so that it is not replaced."""
    with suppress(InputError):  # the output is not a stage file yet
        if kind in _COUNTERPARTS and read_recipe(output).kind == _COUNTERPARTS[kind]:
            kept = output.replace(_aside_path(output, _COUNTERPARTS[kind]))
            log.warning("%s held %s, which are now in %s.", output, KINDS[_COUNTERPARTS[kind]].holds, kept)


def _aside_path(path: Path, kind: str) -> Path:
    return path.with_suffix(f".{kind}{path.suffix}")
