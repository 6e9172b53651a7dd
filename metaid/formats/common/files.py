"""Files as streams of bytes, whether plain, compressed or in an archive. Contents decide, not suffixes."""

import bz2
import errno
import gzip
import io
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from metaid.core.errors import InputError

# Real files expand by 3 to 30 times, and compression bombs by 1,000 or more.
MAX_EXPANSION = 500
_ALWAYS_ALLOWED_BYTES = 16 << 20
HEAD_BYTES = 1 << 16

_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
COMPRESSION_SUFFIXES = ("gz", "bz2", "xz", "zst", "zip")
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)


class DamageError(InputError):
    """A compressed file or an archive that cannot be read to its end."""


@dataclass(frozen=True)
class Member:
    """One file's decompressed contents, to be read once."""

    path: Path
    name: str  # within an archive, else empty
    stream: io.BufferedReader
    is_plain: bool = False  # neither compressed nor in an archive, so `path` can be opened directly

    def __str__(self) -> str:
        return f"{self.path}/{self.name}" if self.name else str(self.path)


def is_hidden(name: str) -> bool:
    """Whether a relative path is hidden, as the files of operating systems and version control are."""
    return any(part.startswith(".") or part == "__MACOSX" for part in PurePosixPath(name).parts)


def open_members(path: Path) -> Iterator[Member]:
    """The file itself, or each file of a zip or tar archive. Damage and bombs raise `InputError`."""
    if path.is_dir() or not path.exists():
        raise InputError(f"{path} is a folder, not a file." if path.is_dir() else f"{path} does not exist.")
    with path.open("rb") as file, _report_damage(str(path)):
        limit = _ExpansionLimit(path, file)
        if file.peek(4).startswith(b"PK\x03\x04"):
            yield from _zip_members(path, file, limit)
            return
        is_plain = not file.peek(6).startswith(tuple(_DECOMPRESSORS))
        stream = _decompress(file, limit, str(path))
        if stream.peek(HEAD_BYTES)[257:263] not in (b"ustar\0", b"ustar "):
            yield Member(path, "", stream, is_plain)
            return
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for entry in archive:
                if entry.isfile() and not is_hidden(entry.name) and (inner := archive.extractfile(entry)):
                    yield Member(path, entry.name.removeprefix("./"), _decompress(inner, limit, f"{path}/{entry.name}"))


def open_single(path: Path) -> Iterator[Member]:
    """Open a plain or compressed file, or an archive that holds one file only."""
    for number, member in enumerate(open_members(path)):
        if number:
            raise InputError(f"{path} is an archive of several files. Unpack it, and give the one that you mean.")
        yield member


@contextmanager
def open_seekable(member: Member) -> Iterator[Any]:
    """A member that is still unread, as a binary file that can seek. It is copied to a temporary file if need be."""
    with member.path.open("rb") if member.is_plain else tempfile.TemporaryFile() as file:
        if not member.is_plain:
            shutil.copyfileobj(member.stream, file)
            file.seek(0)
        yield file


def _zip_members(path: Path, file: IO[bytes], limit: _ExpansionLimit) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            raise InputError(f"{path} is a workbook or an office document. Save it as CSV or as text.")
        for entry in archive.infolist():
            if not entry.is_dir() and not is_hidden(entry.filename):
                try:
                    inner = archive.open(entry)
                except RuntimeError as error:  # a password, or a method that Python lacks
                    raise InputError(f"{path} cannot be unpacked ({error}). Unpack it with another tool.") from error
                yield Member(path, entry.filename, _decompress(inner, limit, f"{path}/{entry.filename}"))


def _decompress(file: Any, limit: _ExpansionLimit, label: str) -> io.BufferedReader:
    start = file.peek(6)
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), None)
    return io.BufferedReader(_CheckedStream(opener(file) if opener else file, limit, label), HEAD_BYTES)


@contextmanager
def _report_damage(label: str) -> Iterator[None]:
    """Turn the errors of decompressors into `DamageError`. Errors of the operating system pass through."""
    try:
        yield
    except _DAMAGE as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # a damaged zip seeks before its start
            raise
        raise DamageError(f"{label} is damaged or cut short ({error}). Copy or download it again.") from error


class _ExpansionLimit:
    """Refuses a compression bomb early, by comparing the bytes that came out of a file with those read from it."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path = path
        self.file = file
        self.expanded = 0

    def add(self, n_bytes: int) -> None:
        self.expanded += n_bytes
        if self.expanded > _ALWAYS_ALLOWED_BYTES and self.expanded > MAX_EXPANSION * self.file.tell():
            raise DamageError(f"{self.path} expands over {MAX_EXPANSION} times. If you trust it, unpack it first.")


class _CheckedStream(io.RawIOBase):
    """A stream that reports damage as `DamageError`, and counts its bytes against the expansion limit."""

    def __init__(self, stream: Any, limit: _ExpansionLimit, label: str) -> None:
        self._stream = stream
        self._limit = limit
        self._label = label

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _report_damage(self._label):
            count: int = self._stream.readinto(buffer)
        self._limit.add(count)
        return count
