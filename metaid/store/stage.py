"""The kinds of stage file, and opening one with checks of its kind, its version and its integrity."""

import json
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py

from metaid.chem import STANDARDISER
from metaid.core.errors import InputError
from metaid.core.shard import WHOLE, Shard

FORMAT_VERSION = 2
# The attributes that every stage file has.
HEADER = ("kind", "format_version", "metaid_version", "parameters", "sources", "shard")
# A shard of these kinds is a smaller file of its kind, which the next stage can read as it is.
_USABLE_SHARDS = ("trees", "kernels", "predictions", "ranks")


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


def is_stage_file(path: Path) -> bool:
    """Whether a file is HDF5, or named as if it were."""
    return path.is_file() and (path.suffix.lower() in {".h5", ".hdf5"} or h5py.is_hdf5(path))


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
