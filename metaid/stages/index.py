"""Index structure files as a database."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain
from pathlib import Path

import h5py
import numpy as np

from metaid import data
from metaid.chem import STANDARDISER
from metaid.core.cache import cache_folder
from metaid.core.columns import Array, Table, blocks, texts
from metaid.core.errors import InputError
from metaid.core.parallel import map_processes, progress
from metaid.core.shard import WHOLE, Shard, owns
from metaid.fingerprints.structures import Structures, merge_isomers, tabulate
from metaid.fingerprints.substructures import FINGERPRINTER
from metaid.formats.structures.records import StructureRecord, read_structures
from metaid.store import hdf5
from metaid.store.checkpoints import checkpoints
from metaid.store.database import PAGE_ROWS, merge_sorted, write_structures
from metaid.store.stage import Recipe, Source, create_stage, follows, is_current, is_stage_file, open_stage, read_recipe

log = logging.getLogger(__name__)

_PIECE_RECORDS = 50_000
_BATCH_RECORDS = 500
_MOST_OPEN_FILES = 200


@dataclass(frozen=True)
class Refused(Table):
    """The records that gave no searchable structure."""

    source: Array
    line: Array
    id: Array
    status: Array
    reason: Array

    def explain(self) -> str:
        lines = []
        for status, count in Counter(self.status).most_common():
            row = list(self.status).index(status)
            lines.append(
                f"\n  {count:,} {status}, such as {self.source[row]} line {self.line[row]}: {self.reason[row]}"
            )
        return "".join(lines)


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
    recipe = replace(_recipe(inputs, compact), shard=shard)
    if not is_current(output, recipe, force):
        _index(inputs, output, recipe, jobs, force)


def ensure_database(name: str | Path, jobs: int | None = None) -> Path:
    """The database behind `--db` or `--candidates`. A structure file is indexed once, in the cache folder."""
    path = data.database_path(name)
    if is_stage_file(path):
        read_recipe(path, "database")
        return path
    recipe = _recipe([path], compact=False)
    index = cache_folder("indexes") / f"{recipe.digest[:32]}.h5"
    if not follows(index, recipe):
        log.info("Indexing %s, once.", path)
        _index([path], index, recipe, jobs, force=False)
    return index


def join_databases(parts: Sequence[Path], target: h5py.File) -> None:
    """Merge pieces or shards, and say what became of their records."""
    kept, refused = _join(parts, target)
    if not kept and tuple(target.attrs["shard"]) == WHOLE:
        names = ", ".join(source["path"] for source in json.loads(target.attrs["sources"]))
        raise InputError(f"{names} holds no usable structure.{refused.explain()}")
    read = int(target.attrs["records"])
    summary = f"{kept:,} structures kept, {read - len(refused) - kept:,} merged into them, {len(refused):,} refused"
    log.info("Read %s records: %s.%s", f"{read:,}", summary, refused.explain())


def _join(parts: Sequence[Path], target: h5py.File) -> tuple[int, Refused]:
    with ExitStack() as stack:
        files = [stack.enter_context(open_stage(part)) for part in parts]
        compact = json.loads(target.attrs["parameters"])["compact"]
        kept = write_structures(target, merge_sorted(files), level=9 if compact else 1)
        refused = Refused.concatenate([hdf5.read(file, "refused", Refused) for file in files])
        refused = refused.take(np.lexsort((refused.line, refused.source.astype(str))))
        hdf5.write(target, "refused", refused)
        target.attrs["records"] = sum(file.attrs["records"] for file in files)
    return kept, refused


def _recipe(inputs: Sequence[Path], compact: bool) -> Recipe:
    parameters = {"standardiser": STANDARDISER, "fingerprinter": FINGERPRINTER, "compact": compact}
    return Recipe("database", parameters, [Source.of("structures", path) for path in inputs])


def _index(inputs: Sequence[Path], output: Path, recipe: Recipe, jobs: int | None, force: bool) -> None:
    """Each piece of the input becomes a small sorted database, and those are merged."""
    write = partial(_write_piece, recipe.parameters["compact"], jobs)
    with checkpoints(output, recipe, force) as saved:
        pieces = enumerate(
            progress(batched(_own_records(inputs, recipe.shard), _PIECE_RECORDS, strict=False), "Structures")
        )
        parts = [saved.file(str(number), partial(write, records)) for number, records in pieces]
        parts = parts or [saved.file("empty", partial(write, []))]
        while len(parts) > _MOST_OPEN_FILES:
            groups = enumerate(batched(parts, _MOST_OPEN_FILES, strict=False))
            parts = [saved.file(f"{len(parts)}-{number}", partial(_join, group)) for number, group in groups]
        with create_stage(output, recipe) as target:
            join_databases(parts, target)


def _own_records(inputs: Sequence[Path], shard: Shard) -> Iterator[tuple[str, StructureRecord]]:
    records = ((path.name, record) for path in inputs for record in read_structures(path))
    return (record for number, record in enumerate(records) if owns(shard, number))


def _write_piece(
    compact: bool, jobs: int | None, records: Sequence[tuple[str, StructureRecord]], file: h5py.File
) -> None:
    notations = list(dict.fromkeys(record.notation for _, record in records))
    results = list(map_processes(tabulate, batched(notations, _BATCH_RECORDS, strict=False), jobs)) or [tabulate([])]
    refusals = dict(zip(notations, chain.from_iterable(refused for _, refused in results), strict=True))
    rows = {notation: row for row, notation in enumerate(n for n in notations if not refusals[n])}
    usable, lines, refused = [], [], []
    for source, record in records:
        if refusal := ("bad_row", record.problem) if record.problem else refusals[record.notation]:
            lines.append(record.line)
            refused.append((source, record.id, *refusal))
        else:
            usable.append(record)
    table = Structures.concatenate([table for table, _ in results]).take([rows[record.notation] for record in usable])
    table = merge_isomers(_named(table, usable))
    pages = [table.take(page) for page in blocks(len(table), PAGE_ROWS // 2) or [slice(0, 0)]]
    write_structures(file, pages if compact else map_processes(Structures.described, pages, jobs), level=0)
    sources, *others = (texts(row[place] for row in refused) for place in range(4))
    hdf5.write(file, "refused", Refused(sources, np.array(lines, np.int64), *others))
    file.attrs["records"] = len(records)


def _named(structures: Structures, records: list[StructureRecord]) -> Structures:
    extras = [{k: v for k, v in r.extra.items() if v and not _is_list_key(k, r)} for r in records]
    lists = [[r.extra.get("source", ""), r.extra["feature_id"]] if "feature_id" in r.extra else None for r in records]
    return replace(
        structures,
        name=texts(record.name for record in records),
        ids=texts(record.id for record in records),
        extra=texts(json.dumps(extra, ensure_ascii=False) if extra else "" for extra in extras),
        lists=texts(json.dumps([key]) if key else "" for key in lists),
    )


def _is_list_key(column: str, record: StructureRecord) -> bool:
    return column in ("source", "feature_id") and "feature_id" in record.extra
