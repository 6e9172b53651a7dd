"""Index structure files as a database."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from metaid import data
from metaid.chem.structure import STANDARDISER
from metaid.columns import blocks, texts
from metaid.errors import InputError
from metaid.fingerprints.structures import Structures, tabulate
from metaid.fingerprints.substructures import FINGERPRINTER
from metaid.folders import cache_folder
from metaid.formats.structures import StructureRecord, read_structures
from metaid.parallel import batches, map_processes, progress
from metaid.store import hdf5
from metaid.store.database import PAGE_ROWS, sort_on_disk, write_structures
from metaid.store.stage import Recipe, Source, create_stage, is_current, is_stage_file, read_recipe

log = logging.getLogger(__name__)

_RUN_RECORDS = 100_000
_BATCH_RECORDS = 500


@dataclass
class _Tally:
    """What became of the records. Refused ones are listed in the database."""

    read: int = 0
    refused: list[tuple[str, int, str, str, str]] = field(default_factory=list)  # source, line, id, status, reason

    def explain(self) -> str:
        counts = Counter(status for *_, status, _ in self.refused)
        first = {status: (source, line, reason) for source, line, _, status, reason in reversed(self.refused)}
        lines = [f"  {n:,} {s}, such as {first[s][0]} line {first[s][1]}: {first[s][2]}" for s, n in counts.items()]
        return "".join(f"\n{line}" for line in lines)


def index_structures(
    inputs: Sequence[Path], output: Path, *, compact: bool = False, jobs: int | None = None, force: bool = False
) -> None:
    """Standardise structure files (CSV, TSV, SMI, SDF), merge stereoisomers and salts, and index them by mass.

    A compact database leaves out graphs and fingerprints, which `rank` then computes for the candidates that it meets.
    """
    recipe = _recipe(inputs, compact)
    if not is_current(output, recipe, force):
        _index(inputs, output, recipe, jobs)


def ensure_database(name: str | Path, jobs: int | None = None) -> Path:
    """The database behind `--db` or `--candidates`. A structure file is indexed once, in the cache folder."""
    path = data.database_path(name)
    if is_stage_file(path):
        read_recipe(path, "database")
        return path
    recipe = _recipe([path], compact=False)
    index = cache_folder("indexes") / f"{recipe.digest[:32]}.h5"
    if not index.exists():
        log.info("Indexing %s, once.", path)
        _index([path], index, recipe, jobs)
    return index


def _recipe(inputs: Sequence[Path], compact: bool) -> Recipe:
    parameters = {"standardiser": STANDARDISER, "fingerprinter": FINGERPRINTER, "compact": compact}
    return Recipe("database", parameters, [Source.of("structures", path) for path in inputs])


def _index(inputs: Sequence[Path], output: Path, recipe: Recipe, jobs: int | None) -> None:
    tally = _Tally()
    compact = recipe.parameters["compact"]
    with create_stage(output, recipe) as file:
        runs = chain.from_iterable(_standardise(path, tally, jobs) for path in inputs)
        parts = sort_on_disk(runs, output.parent)
        if not compact:
            pages = (part.take(rows) for part in parts for rows in blocks(len(part), PAGE_ROWS))
            parts = iter(progress(map_processes(Structures.described, pages, jobs), "Fingerprints"))
        kept = write_structures(file, parts, level=9 if compact else 1)
        if not kept:
            raise InputError(f"{', '.join(map(str, inputs))} holds no usable structure.{tally.explain()}")
        for place, name in enumerate(("source", "line", "id", "status", "reason")):
            cells = [row[place] for row in tally.refused]
            hdf5.write(file, f"refused/{name}", np.array(cells, np.int64) if name == "line" else texts(map(str, cells)))
    merged = tally.read - len(tally.refused) - kept
    summary = f"{kept:,} structures kept, {merged:,} merged into them, {len(tally.refused):,} refused"
    log.info("Read %s records: %s.%s", f"{tally.read:,}", summary, tally.explain())


def _standardise(path: Path, tally: _Tally, jobs: int | None) -> Iterator[Structures]:
    for records in progress(batches(read_structures(path), _RUN_RECORDS), path.name):
        tally.read += len(records)
        notations = list(dict.fromkeys(record.notation for record in records))
        results = list(map_processes(tabulate, batches(notations, _BATCH_RECORDS), jobs))
        refusals = dict(zip(notations, chain.from_iterable(refused for _, refused in results), strict=True))
        rows = {notation: row for row, notation in enumerate(n for n in notations if not refusals[n])}
        usable = []
        for record in records:
            if refusal := ("bad_row", record.problem) if record.problem else refusals[record.notation]:
                tally.refused.append((path.name, record.line, record.id, *refusal))
            else:
                usable.append(record)
        # Short names first: they are the common ones. It also frees the result from the order of the file.
        usable.sort(key=lambda record: (len(record.name), record.name, record.id))
        table = Structures.concatenate([table for table, _ in results])
        yield _named(table.take([rows[record.notation] for record in usable]), usable)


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
