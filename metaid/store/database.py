"""A structure database on disk. It is sorted by mass and searched a page at a time, never loaded whole."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np

from metaid.core.columns import BytesArray, FloatArray, IntArray, Table, TextArray, blocks
from metaid.core.parallel import map_processes
from metaid.fingerprints.structures import Structures, merge_isomers, tabulate
from metaid.fingerprints.substructures import probe
from metaid.store import hdf5
from metaid.store.stage import open_stage

PAGE_ROWS = 1024
_MERGE_ROWS = 50_000  # about so many are held in memory while databases are merged
_DESCRIPTIONS = ("graph", "fingerprint")


@dataclass(frozen=True)
class RefusedRecords(Table):
    """The records of structure files that gave no searchable structure."""

    source: TextArray  # the name of the file
    line: IntArray
    id: TextArray
    status: TextArray
    reason: TextArray

    def explain(self) -> str:
        """For each status, a line with its count and an example. Each line starts with a line break."""
        lines = []
        for status, count in Counter(self.status).most_common():
            row = list(self.status).index(status)
            example = f"{self.source[row]} line {self.line[row]}: {self.reason[row]}"
            lines.append(f"\n  {count:,} {status}, such as {example}")
        return "".join(lines)


def write_structures(file: h5py.File, parts: Iterable[Structures], level: int = 1) -> int:
    """Write parts that follow each other in mass, with the first mass of each page. Returns the number of rows."""
    rows = 0
    for part in parts:
        hdf5.write(file, "structures", part, level)
        hdf5.write(file, "page_mass", part.mass[-rows % PAGE_ROWS :: PAGE_ROWS])
        rows += len(part)
    file.attrs["probe"] = probe()
    return rows


def write_piece(
    file: h5py.File, structures: Structures, refused: RefusedRecords, records: int, jobs: int | None
) -> None:
    """Write an uncompressed database of the structures that a number of `records` gave, for `merge_databases`.

    Unless the file's recipe says that it is compact, graphs and fingerprints are computed as it is written.
    """
    parts = [structures.take(rows) for rows in blocks(len(structures), PAGE_ROWS // 2) or [slice(0, 0)]]
    write_structures(file, parts if _is_compact(file) else map_processes(Structures.described, parts, jobs), level=0)
    hdf5.write(file, "refused", refused)
    file.attrs["records"] = records


def merge_databases(parts: Sequence[Path], target: h5py.File) -> tuple[int, RefusedRecords]:
    """Merge pieces or shards into one database. Returns its number of structures, and its refused records."""
    with ExitStack() as stack:
        files = [stack.enter_context(open_stage(part)) for part in parts]
        kept = write_structures(target, _merge_by_mass(files), level=9 if _is_compact(target) else 1)
        refused = RefusedRecords.concatenate([hdf5.read(file, "refused", RefusedRecords) for file in files])
        refused = refused.take(np.lexsort((refused.line, refused.source.astype(str))))
        hdf5.write(target, "refused", refused)
        target.attrs["records"] = sum(file.attrs["records"] for file in files)
    return kept, refused


def look_up(databases: Sequence[Path], masses: FloatArray) -> Structures:
    """The structures of several databases that have any of these `parent_mass`es, merged, sorted and described."""
    parts = [tabulate([])[0].described()]
    for path in databases:
        with open_stage(path, "database") as file:
            with hdf5.keeping_chunks(file["structures"]):
                found = [_read_rows(file, span).take(rows) for span, rows in _find_rows(file, np.unique(masses))]
            if found:
                parts.append(Structures.concatenate(found).described())
    structures = Structures.concatenate(parts)
    return merge_isomers(structures) if len(databases) > 1 else structures


def find_skeletons(databases: Sequence[Path], masses: FloatArray) -> BytesArray:
    """The first InChIKey blocks of the structures that `look_up` would give, without reading their other columns."""
    parts = [np.zeros(0, "S14")]
    for path in databases:
        with open_stage(path, "database") as file, hdf5.keeping_chunks(file["structures/inchikey"]):
            for span, rows in _find_rows(file, masses):
                parts.append(hdf5.read_column(file, "structures/inchikey", span)[rows].astype("S14"))
    return np.concatenate(parts)


def read_pages(file: h5py.File) -> Iterator[Structures]:
    """All the structures of a database, a page at a time."""
    for rows in blocks(hdf5.count_rows(file, "structures/mass"), PAGE_ROWS):
        yield _read_rows(file, rows)


def _is_compact(file: h5py.File) -> bool:
    return json.loads(file.attrs["parameters"])["compact"]


def _merge_by_mass(files: Sequence[h5py.File]) -> Iterator[Structures]:
    """The merged structures of several databases, a range of masses at a time."""
    page_masses = [file["page_mass"][:] for file in files]
    limits = np.r_[np.unique(np.sort(np.concatenate(page_masses))[:: _MERGE_ROWS // PAGE_ROWS]), np.inf]
    for low, high in pairwise(limits if len(limits) > 1 else (0, 0)):  # empty databases give one empty table
        parts = []
        for file, masses in zip(files, page_masses, strict=True):
            first, last = np.maximum(np.searchsorted(masses, [low, high]) - [1, 0], 0) * PAGE_ROWS
            inside = np.searchsorted(hdf5.read_column(file, "structures/mass", slice(first, last)), [low, high])
            parts.append(hdf5.read(file, "structures", Structures, slice(*(first + inside))))
        yield merge_isomers(Structures.concatenate(parts))


def _find_rows(file: h5py.File, masses: FloatArray) -> Iterator[tuple[slice, IntArray]]:
    """For each page with any of the masses: the span from its first match to its last, and the matches in the span."""
    page_masses = file["page_mass"][:]
    first_pages = np.maximum(page_masses.searchsorted(masses) - 1, 0)
    end_pages = page_masses.searchsorted(masses, "right")
    pages = {page for first, end in zip(first_pages, end_pages, strict=True) for page in range(first, end)}
    column = file["structures/mass"]
    for page in sorted(pages):
        start = page * PAGE_ROWS
        found = np.flatnonzero(np.isin(column[start : start + PAGE_ROWS], masses))
        if len(found):
            yield slice(start + found[0], start + found[-1] + 1), found - found[0]


def _read_rows(file: h5py.File, rows: slice) -> Structures:
    """Read some structures. Fingerprints that this RDKit would hash differently are left out, to be computed again."""
    if file.attrs["probe"] == probe():
        return hdf5.read(file, "structures", Structures, rows)
    names = [field.name for field in fields(Structures) if field.name not in _DESCRIPTIONS]
    return Structures(**{name: hdf5.read_column(file["structures"], name, rows) for name in names})
