"""Writing outputs so that they appear whole or not at all, and cleaning up after killed jobs."""

import errno
import glob
import os
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from metaid.core.errors import InputError

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_ABANDONED_S = 7 * 24 * 3600  # a temporary file of this age is a killed job's, on whatever host
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class NoRoomError(InputError):
    """An output cannot be written because of a full disk, a spent quota, or a limit on the size of files."""

    def __init__(self, output: Path, cause: str) -> None:
        super().__init__(f"{output} cannot be written: {cause}. Make room, or give another place with -o.")
        self.cause = cause


def refuse_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    """Raise `InputError` if the output is one of the inputs, under any name."""
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input, and would be overwritten. Give another name with -o.")


@contextmanager
def atomic_path(output: Path) -> Iterator[Path]:
    """Yield a temporary path beside the output, and rename it to the output if the block ends without an error."""
    if output.exists() and not output.is_file():
        raise InputError(f"{output} is not a regular file. Give a file name with -o.")
    output.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(output)
    temporary = output.with_name(f".{output.name}.{name_process()}.partial")
    try:
        with naming_full_disk(output):
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(output)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def naming_full_disk(output: Path) -> Iterator[None]:
    """Turn an `OSError` for lack of room into a `NoRoomError`, whose message names the output."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise NoRoomError(output, os.strerror(error.errno)) from error


def name_process() -> str:
    """A unique part of a file name, which tells the host and the process that made the file."""
    return f"{_HOST}-{os.getpid()}-{secrets.token_hex(4)}"


def is_abandoned(path: Path, process: str) -> bool:
    """Whether a killed job left this file: its process on this host is dead, or the file is old.

    `process` is the part of the file's name that `name_process` gave.
    """
    host, number, _ = process.split("-")
    age_s = time.time() - path.stat().st_mtime
    return age_s > _ABANDONED_S or (host == _HOST and not psutil.pid_exists(int(number)))


def remove_pieces(output: Path) -> None:
    """Remove the checkpoints of a finished output, whatever recipe they were for."""
    for left in output.parent.glob(f".{glob.escape(output.name)}.{'?' * 12}-*.pieces"):
        shutil.rmtree(left, ignore_errors=True)


def _remove_abandoned(output: Path) -> None:
    """Remove the partial files of killed jobs."""
    for partial in output.parent.glob(f".{glob.escape(output.name)}.{'?' * len(_HOST)}-*-*.partial"):
        with suppress(OSError, ValueError):
            if is_abandoned(partial, partial.name.split(".")[-2]):
                partial.unlink()
