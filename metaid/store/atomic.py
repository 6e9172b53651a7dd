"""Outputs that appear whole or not at all."""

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

from metaid.errors import InputError

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_ABANDONED_S = 7 * 24 * 3600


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
    temporary = output.with_name(f".{output.name}.{_HOST}-{os.getpid()}-{secrets.token_hex(4)}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(output)
    finally:
        temporary.unlink(missing_ok=True)


def remove_pieces(output: Path) -> None:
    """The checkpoints of a finished output, whatever recipe they were for."""
    for left in output.parent.glob(f".{glob.escape(output.name)}.{'?' * 12}-*.pieces"):
        shutil.rmtree(left, ignore_errors=True)


def _remove_abandoned(output: Path) -> None:
    """Partial files of killed jobs: those of dead processes on this host, and old ones from any."""
    for partial in output.parent.glob(f".{glob.escape(output.name)}.{'?' * len(_HOST)}-*-*.partial"):
        with suppress(OSError, ValueError):
            host, process, _ = partial.name.split(".")[-2].split("-")
            if time.time() - partial.stat().st_mtime > _ABANDONED_S or (host == _HOST and _is_dead(int(process))):
                partial.unlink()


def _is_dead(process: int) -> bool:
    try:
        if os.name == "posix":  # elsewhere, any signal ends the process
            os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False
