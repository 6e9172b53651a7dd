"""Write what a stage file holds in a format that other programs read."""

import sys
from pathlib import Path
from typing import TextIO

from metaid.errors import InputError
from metaid.formats.delimited import write_rows
from metaid.stages.tables import read_columns
from metaid.store.atomic import atomic_path, refuse_overwrite

_DELIMITERS = {".tsv": "\t", ".txt": "\t", ".csv": ","}


def export(stage: Path, output: Path, *, table: str | None = None) -> None:
    """The output's suffix picks the format; `-` is TSV on stdout. `table` picks another than the file's main one."""
    if str(output) == "-":
        _write_table(stage, table, sys.stdout, "\t")
        return
    if output.suffix.lower() not in _DELIMITERS:
        raise InputError(f"{output}: the suffix picks the format, and must be one of {', '.join(_DELIMITERS)}.")
    refuse_overwrite(output, [stage])
    with atomic_path(output) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        _write_table(stage, table, stream, _DELIMITERS[output.suffix.lower()])


def _write_table(stage: Path, table: str | None, stream: TextIO, delimiter: str) -> None:
    for number, columns in enumerate(read_columns(stage, table)):
        write_rows(stream, [] if number else list(columns), zip(*columns.values(), strict=True), delimiter)
