"""Outputs that appear whole or not at all."""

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
_ABANDONED_S = 7 * 24 * 3600
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class NoRoomError(InputError):
    """A full disk, a spent quota, or a limit on the size of files."""

    def __init__(self, output: Path, cause: str) -> None:
        super().__init__(f"{output} cannot be written: {cause}. Make room, or give another place with -o.")
        self.cause = cause


def refuse_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input, and would be overwritten. Give another name with -o.")


@contextmanager
def atomic_path(output: Path) -> Iterator[Path]:
    """A temporary name beside the output, renamed to it if the block ends well."""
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
    """Turn a lack of room into a message that names the output."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise NoRoomError(output, os.strerror(error.errno)) from error


def name_process() -> str:
    """This host and process, as part of a file's name."""
    return f"{_HOST}-{os.getpid()}-{secrets.token_hex(4)}"


def is_abandoned(path: Path, process: str) -> bool:
    """Whether a file, which `name_process` named, is a killed job's: a dead process's on this host, or an old one."""
    host, number, _ = process.split("-")
    written = path.stat().st_mtime
    return time.time() - written > _ABANDONED_S or (host == _HOST and not psutil.pid_exists(int(number)))


def remove_pieces(output: Path) -> None:
    """The checkpoints of a finished output, whatever recipe they were for."""
    for left in output.parent.glob(f".{glob.escape(output.name)}.{'?' * 12}-*.pieces"):
        shutil.rmtree(left, ignore_errors=True)


def _remove_abandoned(output: Path) -> None:
    """Remove the partial files of killed jobs."""
    for partial in output.parent.glob(f".{glob.escape(output.name)}.{'?' * len(_HOST)}-*-*.partial"):
        with suppress(OSError, ValueError):
            if is_abandoned(partial, partial.name.split(".")[-2]):
                partial.unlink()
