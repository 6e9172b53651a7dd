"""From the records of users' structure files to a table of standardised structures."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

import numpy as np

from metaid.core.columns import texts
from metaid.core.parallel import map_processes
from metaid.core.shard import Shard, owns
from metaid.fingerprints.structures import Refusal, Structures, merge_isomers, tabulate
from metaid.formats.structures.records import StructureRecord, read_structures
from metaid.store.database import RefusedRecords

_BATCH_RECORDS = 500
_LIST_COLUMNS = ("source", "feature_id")  # together they name the feature whose candidate list a record belongs to

SourcedRecord = tuple[str, StructureRecord]  # with the name of its file


@dataclass(frozen=True)
class StandardisedNotations:
    """What became of some SMILES, InChIs or molblocks. Each is a key of either `rows` or `refusals`."""

    structures: Structures  # not yet merged or named
    rows: dict[str, int]
    refusals: dict[str, Refusal]


def standardise_notations(notations: Iterable[str], jobs: int | None) -> StandardisedNotations:
    """Standardise each distinct notation once."""
    distinct = list(dict.fromkeys(notations))
    results = list(map_processes(tabulate, batched(distinct, _BATCH_RECORDS, strict=False), jobs)) or [tabulate([])]
    outcomes = [outcome for _, of_batch in results for outcome in of_batch]
    refusals = {notation: refusal for notation, refusal in zip(distinct, outcomes, strict=True) if refusal}
    usable = [notation for notation in distinct if notation not in refusals]
    rows = {notation: row for row, notation in enumerate(usable)}
    return StandardisedNotations(Structures.concatenate([table for table, _ in results]), rows, refusals)


def read_own_records(inputs: Sequence[Path], shard: Shard) -> Iterator[SourcedRecord]:
    """A shard's share of the records of some structure files."""
    records = ((path.name, record) for path in inputs for record in read_structures(path))
    return (record for number, record in enumerate(records) if owns(shard, number))


def standardise_records(records: Sequence[SourcedRecord], jobs: int | None) -> tuple[Structures, RefusedRecords]:
    """The records' structures, named, merged and sorted by mass; and the records that gave none."""
    standardised = standardise_notations((record.notation for _, record in records), jobs)
    usable, refused = [], []
    for source, record in records:
        refusal = ("bad_row", record.problem) if record.problem else standardised.refusals.get(record.notation)
        if refusal:
            refused.append((source, record, refusal))
        else:
            usable.append(record)
    structures = standardised.structures.take([standardised.rows[record.notation] for record in usable])
    return merge_isomers(_add_names(structures, usable)), _tabulate_refused(refused)


def _tabulate_refused(refused: Sequence[tuple[str, StructureRecord, Refusal]]) -> RefusedRecords:
    return RefusedRecords(
        source=texts(source for source, _, _ in refused),
        line=np.array([record.line for _, record, _ in refused], np.int64),
        id=texts(record.id for _, record, _ in refused),
        status=texts(status for _, _, (status, _) in refused),
        reason=texts(reason for _, _, (_, reason) in refused),
    )


def _add_names(structures: Structures, records: Sequence[StructureRecord]) -> Structures:
    """Give each structure the name, id and other columns of its record."""
    return replace(
        structures,
        name=texts(record.name for record in records),
        ids=texts(record.id for record in records),
        extra=texts(map(_extra_cell, records)),
        lists=texts(map(_lists_cell, records)),
    )


def _extra_cell(record: StructureRecord) -> str:
    left_out = _LIST_COLUMNS if "feature_id" in record.extra else ()
    extra = {column: value for column, value in record.extra.items() if value and column not in left_out}
    return json.dumps(extra, ensure_ascii=False) if extra else ""


def _lists_cell(record: StructureRecord) -> str:
    if "feature_id" not in record.extra:
        return ""
    return json.dumps([[record.extra.get(column, "") for column in _LIST_COLUMNS]])
