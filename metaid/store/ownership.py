"""Protecting users' text files from being replaced, and result folders from being filled by two runs at once."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from metaid.core.errors import InputError
from metaid.store.atomic import atomic_path, is_abandoned, name_process, naming_full_disk

# This file in a result folder lists the digests of the text files that metaid wrote there, so that edits show.
_RECORD = ".metaid.json"
_HEAD_CHARACTERS = 1 << 20  # a signature is looked for within this many


def check_own(output: Path, signature: re.Pattern[str], force: bool) -> None:
    """Refuse to replace a text file that lacks the signature of this output, or that has been edited."""
    if force or not output.is_file() or not output.stat().st_size:
        return
    cure = "Move it away, give another name with -o, or replace it with --force."
    with output.open(encoding="utf-8", errors="replace", newline="") as stream:
        if not signature.search(stream.read(_HEAD_CHARACTERS)):
            raise InputError(f"{output} exists, and is not an earlier output of this kind.\n{cure}")
    if (written := _read_record(output.parent).get(output.name)) and _digest(output) not in written:
        raise InputError(f"{output} has been changed since metaid wrote it.\n{cure}")


@contextmanager
def create_text(output: Path) -> Iterator[TextIO]:
    """Create a UTF-8 file, which appears whole or not at all. In a result folder, its digest is recorded."""
    folder = output.parent
    with atomic_path(output) as temporary:
        with temporary.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        is_result_folder = (folder / _RECORD).exists() or any(folder.glob(".metaid.*.running"))
        if is_result_folder:
            # The digest of the file that is replaced stays, since the job may be killed before the rename.
            digests = sorted({_digest(path) for path in (temporary, output) if path.is_file()})
            record = _read_record(folder) | {output.name: digests}
            with atomic_path(folder / _RECORD) as path:
                path.write_text(json.dumps(record), encoding="utf-8")


@contextmanager
def claim_folder(folder: Path, *work: object) -> Iterator[None]:
    """Claim a result folder while the block runs, or raise `InputError` if another job is filling it.

    `work` is whatever determines the results. Jobs with the same `work` write the same files, and may share a folder.
    A claim is an empty file, since locks fail on some cluster file systems.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder with -o.")
    own_work = hashlib.sha256(repr(work).encode()).hexdigest()[:16]
    claim = folder / f".metaid.{own_work}.{name_process()}.running"
    is_new = not folder.exists()
    with naming_full_disk(folder):
        folder.mkdir(parents=True, exist_ok=True)
        claim.touch()
    try:
        for other in folder.glob(".metaid.*.*-*-*.running"):
            its_work, process = other.name.split(".")[2:4]
            with suppress(FileNotFoundError):  # that job has just ended
                if is_abandoned(other, process):
                    other.unlink()
                elif its_work != own_work:
                    raise InputError(
                        f"Another job is filling {folder} from other inputs or settings. Give another folder with -o.\n"
                        f"If that job has been killed, remove {other}."
                    )
        yield
    finally:
        claim.unlink(missing_ok=True)
        if is_new:
            with suppress(OSError):  # it is not empty
                folder.rmdir()


def _read_record(folder: Path) -> dict[str, list[str]]:
    try:
        return json.loads((folder / _RECORD).read_text(encoding="utf-8"))
    except FileNotFoundError, ValueError:
        return {}


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
