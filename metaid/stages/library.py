"""Parsing and indexing the user's `--library` files, once each."""

import logging
from contextlib import suppress
from pathlib import Path

from metaid.core.cache import cache_folder
from metaid.core.errors import InputError
from metaid.formats.common.delimited import write_rows
from metaid.inputs.library import read_library
from metaid.stages.index import ensure_database
from metaid.stages.parse import parse_spectra
from metaid.store.atomic import atomic_path
from metaid.store.recipe import Recipe, Source
from metaid.store.stage import is_stage_file

log = logging.getLogger(__name__)


def ensure_library(path: Path, jobs: int | None) -> tuple[Path, Path | None]:
    """A library's parsed spectra, and the index of its structures if it has any. Both are made once, in the cache."""
    name = Recipe("spectra", {"name": path.name}, [Source.of("library", path)]).digest[:32]
    table = cache_folder("libraries") / f"{name}.tsv"
    parsed = path if is_stage_file(path) else table.with_suffix(".h5")
    if not parsed.exists():
        parse_spectra([path], parsed, jobs=jobs)
    if not table.exists():
        records = read_library([parsed])
        rows = dict.fromkeys(zip(records.smiles, records.name, strict=True))
        if nameless := int((records.smiles == "").sum()):
            log.warning("%s: %d records give no structure. They are matched, but rank no candidate.", path, nameless)
        with atomic_path(table) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
            write_rows(stream, ["smiles", "name"], (row for row in rows if row[0]))
    with suppress(InputError):  # no record has a structure that can be searched
        return parsed, ensure_database(table, jobs)
    return parsed, None
