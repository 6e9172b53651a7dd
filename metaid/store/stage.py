"""Stage files: what kind each is, what it was made from, and whether it is up to date."""

import hashlib
import json
import logging
import os
import shutil
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import h5py

from metaid import __version__
from metaid.chem import STANDARDISER
from metaid.core.errors import InputError
from metaid.core.shard import WHOLE, Shard
from metaid.store.atomic import atomic_path, refuse_overwrite, remove_pieces
from metaid.store.disk import create_hdf5

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
HEADER = ("kind", "format_version", "metaid_version", "parameters", "sources", "shard")
# A shard of these is a smaller file of its kind, which the next stage can read as it is.
_USABLE_SHARDS = ("trees", "kernels", "predictions", "ranks")
# These get passed on to others, so they name their sources without the folders.
_PORTABLE = ("model", "database")
# Training and prediction both write a trees.h5 and a kernels.h5, often in one folder. The earlier one is moved aside.
_TWINS = {"trees": "reference_trees", "kernels": "reference_kernels"}
_TWINS |= {second: first for first, second in _TWINS.items()}

# What a file of each kind holds, and the command that makes one.
KINDS = {
    "spectra": ("parsed spectra", "metaid parse SPECTRA -o spectra.h5"),
    "trees": ("fragmentation trees of queries", "metaid fragtree spectra.h5 -o trees.h5"),
    "reference_trees": ("reference trees", "metaid fragtree library.h5 --reference -o trees.h5"),
    "kernels": ("kernels of queries against a model", "metaid kernel trees.h5 --model default -o kernels.h5"),
    "reference_kernels": ("all-against-all kernels", "metaid kernel trees.h5 -o kernels.h5 (on --reference trees)"),
    "fingerprints": ("a library's fingerprints", "metaid fingerprint library.h5 -o fingerprints.h5"),
    "database": ("a structure database", "metaid fingerprint STRUCTURES -o db.h5"),
    "model": ("a model", "metaid train kernels.h5 fingerprints.h5 -o model.h5"),
    "predictions": ("predicted substructures", "metaid predict kernels.h5 -o predictions.h5"),
    "ranks": ("ranked candidates", "metaid rank predictions.h5 -o ranks.h5"),
    "stats": ("biomarker statistics", "metaid stats METHOD TABLE -o FOLDER"),
}


@dataclass(frozen=True)
class Source:
    """An input of a stage."""

    role: str
    path: str
    digest: str

    @classmethod
    def of(cls, role: str, path: Path) -> Source:
        """A stage file goes by the digest of its recipe; a model, or any other file or folder, by its contents."""
        recipe = read_recipe(path) if is_stage_file(path) else None
        digest = recipe.digest if recipe and recipe.kind != "model" else _digest_contents(path)
        return cls(role, str(path.absolute()), digest)


@dataclass(frozen=True)
class Recipe:
    """Everything that a stage file's contents depend on."""

    kind: str
    parameters: Mapping[str, Any]
    sources: Sequence[Source]
    shard: Shard = WHOLE  # not in the digest, which shards share with the whole
    metaid_version: str = __version__

    def __post_init__(self) -> None:
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise ValueError(f"shard is {self.shard}, but must be (I, N) with I from 1 to N")

    @property
    def digest(self) -> str:
        sources = [(source.role, source.digest) for source in self.sources]
        text = json.dumps([self.kind, self.metaid_version, self.parameters, sources], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def source(self, role: str) -> Source | None:
        return next((source for source in self.sources if source.role == role), None)


def is_stage_file(path: Path) -> bool:
    """Whether a file is HDF5, or named as if it were."""
    return path.is_file() and (path.suffix.lower() in {".h5", ".hdf5"} or h5py.is_hdf5(path))


def follows(path: Path, recipe: Recipe) -> bool:
    try:
        found = read_recipe(path)
    except InputError:
        return False
    return (found.digest, found.shard) == (recipe.digest, tuple(recipe.shard))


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
    if _TWINS.get(kind) == found.kind:
        check_replaceable(_aside(output, found.kind), found.kind, found.shard, force)
    elif found.kind != kind:
        raise InputError(f"{output} holds {KINDS[found.kind][0]}, and would be replaced by {KINDS[kind][0]}. {cure}")
    elif shard != WHOLE and (found.shard == WHOLE or found.shard[0] != shard[0]):
        held = "a whole run" if found.shard == WHOLE else f"shard {found.shard[0]}/{found.shard[1]}"
        raise InputError(
            f"{output} holds {held}, and would be replaced by shard {shard[0]}/{shard[1]}.\n"
            "Give each shard its own -o, and join them with metaid merge."
        )


def is_current(output: Path, recipe: Recipe, force: bool = False) -> bool:
    """Whether the output already follows this recipe, which is then reported. Call it before any work is done."""
    refuse_overwrite(output, [path for source in recipe.sources if (path := Path(source.path)).is_absolute()])
    check_replaceable(output, recipe.kind, recipe.shard, force)
    current = not force and follows(output, recipe)
    if current:
        log.info("%s is up to date (--force redoes it).", output)
        os.utime(output)  # or make would ask again on every run
        remove_pieces(output)  # of a job that was killed just as it finished
    return current


@contextmanager
def create_stage(output: Path, recipe: Recipe) -> Iterator[h5py.File]:
    """A new stage file, which takes its name only when the block ends well."""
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
        _keep_twin(output, recipe.kind)


def _keep_twin(output: Path, kind: str) -> None:
    """Move a file of the twin kind out of the way of a new output."""
    with suppress(InputError):  # there is none
        if kind in _TWINS and read_recipe(output).kind == _TWINS[kind]:
            kept = output.replace(_aside(output, _TWINS[kind]))
            log.warning("%s held %s, which are now in %s.", output, KINDS[_TWINS[kind]][0], kept)


def _aside(path: Path, kind: str) -> Path:
    return path.with_suffix(f".{kind}{path.suffix}")


def copy_stage(source: Path, output: Path, kind: str, force: bool) -> None:
    if not follows(output, recipe := read_recipe(source, kind)) or (force and not output.samefile(source)):
        check_replaceable(output, kind, recipe.shard, force)
        with atomic_path(output) as temporary:
            shutil.copyfile(source, temporary)
            _keep_twin(output, kind)


@contextmanager
def open_stage(path: Path, *kinds: str) -> Iterator[h5py.File]:
    """Open a stage file of one of the given kinds, or of any. Damage found while reading becomes an `InputError`."""
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a stage file." if path.is_dir() else f"{path} does not exist.")
    if not is_stage_file(path):
        raise InputError(f"{path} is not a stage file.\nRun first: {KINDS[kinds[0] if kinds else 'spectra'][1]}")
    # Finished files never change, and locking fails on some cluster file systems.
    with _naming_damage(path, None):
        file = h5py.File(path, "r", locking=False)
    with file, _naming_damage(path, file):
        _check_header(path, file, kinds)
        yield file


def _check_header(path: Path, file: h5py.File, kinds: Sequence[str]) -> None:
    kind, (wanted, command) = file.attrs.get("kind"), KINDS[kinds[0] if kinds else "spectra"]
    if "format_version" not in file.attrs:
        raise InputError(f"{path} is an HDF5 file that metaid did not write.\nRun first: {command}")
    if file.attrs["format_version"] > FORMAT_VERSION or kind not in KINDS:
        raise InputError(f"{path} was written by metaid {file.attrs['metaid_version']}. Upgrade to read it.")
    if not kinds:
        return
    if kind not in kinds:
        raise InputError(f"{path} holds {KINDS[kind][0]}, but this needs {wanted}.\nRun first: {command}")
    if kind not in _USABLE_SHARDS and _shard_of(file) != WHOLE:
        raise InputError(f"{path} is one shard of {_shard_of(file)[1]}.\nRun first: metaid merge SHARD... -o FILE")
    if (name := json.loads(file.attrs["parameters"]).get("standardiser", STANDARDISER)) != STANDARDISER:
        raise InputError(
            f"{path} has structures from the standardiser {name}, and this release has {STANDARDISER}.\n"
            "Upgrade metaid, or make the file again with this release."
        )


def read_recipe(path: Path, *kinds: str) -> Recipe:
    with open_stage(path, *kinds) as file:
        sources = [Source(**source) for source in json.loads(file.attrs["sources"])]
        parameters = json.loads(file.attrs["parameters"])
        return Recipe(file.attrs["kind"], parameters, sources, _shard_of(file), file.attrs["metaid_version"])


def require_method(path: Path, group: h5py.Group, attribute: str, known: str) -> None:
    """Refuse a part of a model that was made by a method of a later release."""
    if (method := json.loads(group.attrs[attribute])) != known:
        raise InputError(f"{path} uses the method {method}, which this release lacks. Upgrade metaid.")


def _shard_of(file: h5py.File) -> Shard:
    number, count = file.attrs.get("shard", WHOLE)
    return int(number), int(count)


@contextmanager
def _naming_damage(path: Path, file: h5py.File | None) -> Iterator[None]:
    """Turn HDF5's objections to this file into a message. Those to another file that is open are left to that one."""
    try:
        yield
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        if getattr(error, "errno", None) or (file is not None and not _arose_in(file, error)):
            raise  # a refused permission, say, has an error number
        raise InputError(f"{path} is damaged or cut short ({error}). Make it again with --force.") from error


def _arose_in(file: h5py.File, error: Exception) -> bool:
    """Whether an error came from h5py or `store.hdf5` while it worked on an object of this file."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames):
        if frame.f_globals.get("__name__", "").startswith(("h5py.", "metaid.store.hdf5")):
            for name in ("self", "group"):
                node = frame.f_locals.get(name)
                if isinstance(node, h5py.HLObject | h5py.AttributeManager):
                    return node._id.fileno == file.id.fileno
    return False


def _digest_contents(path: Path) -> str:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                digest.update(os.fsencode(file.relative_to(path)) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
