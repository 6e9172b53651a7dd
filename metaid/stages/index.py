"""Index structure files as a database."""

import json
import logging
from collections.abc import Sequence
from functools import partial
from itertools import batched
from pathlib import Path

import h5py

from metaid import data
from metaid.chem import STANDARDISER
from metaid.core.cache import cache_folder
from metaid.core.errors import InputError
from metaid.core.parallel import progress
from metaid.core.shard import WHOLE, Shard
from metaid.fingerprints.substructures import FINGERPRINTER
from metaid.inputs.structures import SourcedRecord, read_own_records, standardise_records
from metaid.store.checkpoints import checkpoints
from metaid.store.database import merge_databases, write_piece
from metaid.store.outputs import create_stage, is_current
from metaid.store.recipe import Recipe, Source, follows, read_recipe
from metaid.store.stage import is_stage_file

log = logging.getLogger(__name__)

_PIECE_RECORDS = 50_000
_MOST_OPEN_FILES = 200


def index_structures(
    inputs: Sequence[Path],
    output: Path,
    *,
    compact: bool = False,
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Standardise structure files (CSV, TSV, SMI, SDF), merge stereoisomers and salts, and index them by mass.

    A compact database leaves out graphs and fingerprints, which `rank` then computes for the candidates that it meets.
    """
    recipe = _recipe(inputs, compact, shard)
    if not is_current(output, recipe, force):
        _index(inputs, output, recipe, jobs, force)


def ensure_database(name: str | Path, jobs: int | None = None) -> Path:
    """The database behind `--db` or `--candidates`. A structure file is indexed once, in the cache folder."""
    path = data.database_path(name)
    if is_stage_file(path):
        read_recipe(path, "database")
        return path
    recipe = _recipe([path], compact=False, shard=WHOLE)
    index = cache_folder("indexes") / f"{recipe.digest[:32]}.h5"
    if not follows(index, recipe):
        log.info("Indexing %s, once.", path)
        _index([path], index, recipe, jobs, force=False)
    return index


def join_databases(parts: Sequence[Path], target: h5py.File) -> None:
    """Merge pieces or shards, and say what became of their records."""
    kept, refused = merge_databases(parts, target)
    if not kept and tuple(target.attrs["shard"]) == WHOLE:
        names = ", ".join(source["path"] for source in json.loads(target.attrs["sources"]))
        raise InputError(f"{names} holds no usable structure.{refused.explain()}")
    read = int(target.attrs["records"])
    summary = f"{kept:,} structures kept, {read - len(refused) - kept:,} merged into them, {len(refused):,} refused"
    log.info("Read %s records: %s.%s", f"{read:,}", summary, refused.explain())


def _recipe(inputs: Sequence[Path], compact: bool, shard: Shard) -> Recipe:
    parameters = {"standardiser": STANDARDISER, "fingerprinter": FINGERPRINTER, "compact": compact}
    return Recipe("database", parameters, [Source.of("structures", path) for path in inputs], shard)


def _index(inputs: Sequence[Path], output: Path, recipe: Recipe, jobs: int | None, force: bool) -> None:
    """Make a small sorted database of each piece of the input, and merge those."""

    def write(records: Sequence[SourcedRecord], file: h5py.File) -> None:
        structures, refused = standardise_records(records, jobs)
        write_piece(file, structures, refused, len(records), jobs)

    with checkpoints(output, recipe, force) as saved:
        pieces = progress(batched(read_own_records(inputs, recipe.shard), _PIECE_RECORDS, strict=False), "Structures")
        parts = [saved.file(str(number), partial(write, records)) for number, records in enumerate(pieces)]
        parts = parts or [saved.file("empty", partial(write, []))]
        while len(parts) > _MOST_OPEN_FILES:
            groups = enumerate(batched(parts, _MOST_OPEN_FILES, strict=False))
            parts = [saved.file(f"{len(parts)}-{number}", partial(merge_databases, group)) for number, group in groups]
        with create_stage(output, recipe) as target:
            join_databases(parts, target)
