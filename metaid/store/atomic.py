"""Outputs that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from metaid.errors import InputError


def refuse_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input, and would be overwritten. Give another name with -o.")


@contextmanager
def atomic_path(output: Path) -> Iterator[Path]:
    """A temporary name beside the output, renamed to it if the block ends well."""
    if output.exists() and not output.is_file():
        raise InputError(f"{output} is not a regular file. Give a file name with -o.")
    output.parent.mkdir(parents=True, exist_ok=True)
    temporary = output.with_name(f".{output.name}.{secrets.token_hex(4)}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(output)
    finally:
        temporary.unlink(missing_ok=True)
