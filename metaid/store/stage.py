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
from typing import Any, NamedTuple

import h5py

from metaid import __version__
from metaid.chem import STANDARDISER
from metaid.core.errors import InputError
from metaid.core.shard import WHOLE, Shard
from metaid.store.atomic import atomic_path, refuse_overwrite, remove_pieces
from metaid.store.disk import create_hdf5

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
# The attributes that every stage file has.
HEADER = ("kind", "format_version", "metaid_version", "parameters", "sources", "shard")
# A shard of these kinds is a smaller file of its kind, which the next stage can read as it is.
_USABLE_SHARDS = ("trees", "kernels", "predictions", "ranks")
# Files of these kinds get passed on to other people, so they name their sources without the folders.
_PORTABLE = ("model", "database")
# Training and prediction both write a trees.h5 and a kernels.h5, often in one folder. So a file of one of these kinds
# is moved aside, and not refused, when the output is of its counterpart's kind.
_COUNTERPARTS = {"trees": "reference_trees", "kernels": "reference_kernels"}
_COUNTERPARTS |= {second: first for first, second in _COUNTERPARTS.items()}


class StageKind(NamedTuple):
    """What messages say about a kind of stage file."""

    holds: str
    command: str  # that makes such a file


KINDS = {
    "spectra": StageKind("parsed spectra", "metaid parse SPECTRA -o spectra.h5"),
    "trees": StageKind("fragmentation trees of queries", "metaid fragtree spectra.h5 -o trees.h5"),
    "reference_trees": StageKind("reference trees", "metaid fragtree library.h5 --reference -o trees.h5"),
    "kernels": StageKind("kernels of queries against a model", "metaid kernel trees.h5 --model default -o kernels.h5"),
    "reference_kernels": StageKind(
        "all-against-all kernels", "metaid kernel trees.h5 -o kernels.h5 (on --reference trees)"
    ),
    "fingerprints": StageKind("a library's fingerprints", "metaid fingerprint library.h5 -o fingerprints.h5"),
    "database": StageKind("a structure database", "metaid fingerprint STRUCTURES -o db.h5"),
    "model": StageKind("a model", "metaid train kernels.h5 fingerprints.h5 -o model.h5"),
    "predictions": StageKind("predicted substructures", "metaid predict kernels.h5 -o predictions.h5"),
    "ranks": StageKind("ranked candidates", "metaid rank predictions.h5 -o ranks.h5"),
    "stats": StageKind("biomarker statistics", "metaid stats METHOD TABLE -o FOLDER"),
}


@dataclass(frozen=True)
class Source:
    """An input of a stage, with a digest by which it is recognised wherever it is."""

    role: str  # what the stage uses it as, such as `model`
    path: str
    digest: str

    @classmethod
    def of(cls, role: str, path: Path) -> Source:
        """Take the digest of a stage file's recipe, or of the contents of a model or any other file or folder."""
        recipe = read_recipe(path) if is_stage_file(path) else None
        digest = recipe.digest if recipe and recipe.kind != "model" else _digest_contents(path)
        return cls(role, str(path.absolute()), digest)


@dataclass(frozen=True)
class Recipe:
    """Everything that a stage file's contents depend on."""

    kind: str
    parameters: Mapping[str, Any]
    sources: Sequence[Source]
    shard: Shard = WHOLE  # left out of the digest, so that all shards have the digest of the whole
    metaid_version: str = __version__

    def __post_init__(self) -> None:
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise ValueError(f"shard is {self.shard}, but must be (I, N) with I from 1 to N")

    @property
    def digest(self) -> str:
        """A hash that is equal for recipes that give the same contents, wherever their sources are."""
        sources = [(source.role, source.digest) for source in self.sources]
        text = json.dumps([self.kind, self.metaid_version, self.parameters, sources], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def source(self, role: str) -> Source | None:
        """The first source with this role, if there is any."""
        return next((source for source in self.sources if source.role == role), None)


def is_stage_file(path: Path) -> bool:
    """Whether a file is HDF5, or named as if it were."""
    return path.is_file() and (path.suffix.lower() in {".h5", ".hdf5"} or h5py.is_hdf5(path))


def follows(path: Path, recipe: Recipe) -> bool:
    """Whether a file is a stage file that was made by this recipe, and is the same shard."""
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


def _move_counterpart_aside(output: Path, kind: str) -> None:
    """If the output holds the counterpart of this kind, rename it so that it is not replaced."""
    with suppress(InputError):  # the output is not a stage file yet
        if kind in _COUNTERPARTS and read_recipe(output).kind == _COUNTERPARTS[kind]:
            kept = output.replace(_aside_path(output, _COUNTERPARTS[kind]))
            log.warning("%s held %s, which are now in %s.", output, KINDS[_COUNTERPARTS[kind]].holds, kept)


def _aside_path(path: Path, kind: str) -> Path:
    return path.with_suffix(f".{kind}{path.suffix}")


def copy_stage(source: Path, output: Path, kind: str, force: bool) -> None:
    """Copy a stage file of this kind, unless the output already follows its recipe."""
    recipe = read_recipe(source, kind)
    if not follows(output, recipe) or (force and not output.samefile(source)):
        check_replaceable(output, kind, recipe.shard, force)
        with atomic_path(output) as temporary:
            shutil.copyfile(source, temporary)
            _move_counterpart_aside(output, kind)


@contextmanager
def open_stage(path: Path, *kinds: str) -> Iterator[h5py.File]:
    """Open a stage file of one of the given kinds, or of any. Damage found while reading becomes an `InputError`."""
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a stage file." if path.is_dir() else f"{path} does not exist.")
    if not is_stage_file(path):
        raise InputError(f"{path} is not a stage file.\nRun first: {KINDS[kinds[0] if kinds else 'spectra'].command}")
    # Finished files never change, and locking fails on some cluster file systems.
    with _naming_damage(path, None):
        file = h5py.File(path, "r", locking=False)
    with file, _naming_damage(path, file):
        _check_header(path, file, kinds)
        yield file


def _check_header(path: Path, file: h5py.File, kinds: Sequence[str]) -> None:
    """Refuse a file that this release cannot read, or that is not a usable file of one of the `kinds`."""
    kind = file.attrs.get("kind")
    wanted, command = KINDS[kinds[0] if kinds else "spectra"]
    if "format_version" not in file.attrs:
        raise InputError(f"{path} is an HDF5 file that metaid did not write.\nRun first: {command}")
    if file.attrs["format_version"] > FORMAT_VERSION or kind not in KINDS:
        raise InputError(f"{path} was written by metaid {file.attrs['metaid_version']}. Upgrade to read it.")
    if not kinds:
        return
    if kind not in kinds:
        raise InputError(f"{path} holds {KINDS[kind].holds}, but this needs {wanted}.\nRun first: {command}")
    if kind not in _USABLE_SHARDS and read_shard(file) != WHOLE:
        raise InputError(f"{path} is one shard of {read_shard(file)[1]}.\nRun first: metaid merge SHARD... -o FILE")
    if (name := json.loads(file.attrs["parameters"]).get("standardiser", STANDARDISER)) != STANDARDISER:
        raise InputError(
            f"{path} has structures from the standardiser {name}, and this release has {STANDARDISER}.\n"
            "Upgrade metaid, or make the file again with this release."
        )


def read_recipe(path: Path, *kinds: str) -> Recipe:
    """Read the recipe of a stage file, which must be of one of the `kinds` if any are given."""
    with open_stage(path, *kinds) as file:
        sources = [Source(**source) for source in json.loads(file.attrs["sources"])]
        parameters = json.loads(file.attrs["parameters"])
        return Recipe(file.attrs["kind"], parameters, sources, read_shard(file), file.attrs["metaid_version"])


def require_method(path: Path, group: h5py.Group, attribute: str, known: str) -> None:
    """Refuse a part of a model that was made by a method of a later release."""
    if (method := json.loads(group.attrs[attribute])) != known:
        raise InputError(f"{path} uses the method {method}, which this release lacks. Upgrade metaid.")


def read_shard(file: h5py.File) -> Shard:
    """Which shard an open stage file is."""
    number, count = file.attrs.get("shard", WHOLE)
    return int(number), int(count)


@contextmanager
def _naming_damage(path: Path, file: h5py.File | None) -> Iterator[None]:
    """Turn HDF5's errors about this file into a message. Errors about another open file pass through."""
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
    """Hash the contents of a file, or the names and contents of all files in a folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                digest.update(os.fsencode(file.relative_to(path)) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
