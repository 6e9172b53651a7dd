"""A structure database on disk, searched by mass a page at a time and never loaded whole."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np

from metaid.core.columns import Array, blocks
from metaid.fingerprints.structures import Structures, merge_isomers, tabulate
from metaid.fingerprints.substructures import probe
from metaid.store import hdf5
from metaid.store.stage import open_stage

PAGE_ROWS = 1024
_MERGE_ROWS = 50_000
_DESCRIPTIONS = ("graph", "fingerprint")


def write_structures(file: h5py.File, parts: Iterable[Structures], level: int = 1) -> int:
    """Write parts that follow each other in mass, with the first mass of each page. Returns the number of rows."""
    rows = 0
    for part in parts:
        hdf5.write(file, "structures", part, level)
        hdf5.write(file, "page_mass", part.mass[-rows % PAGE_ROWS :: PAGE_ROWS])
        rows += len(part)
    file.attrs["probe"] = probe()
    return rows


def merge_sorted(groups: Sequence[h5py.Group]) -> Iterator[Structures]:
    """Merge databases, a range of masses at a time."""
    page_masses = [group["page_mass"][:] for group in groups]
    limits = np.r_[np.unique(np.sort(np.concatenate(page_masses))[:: _MERGE_ROWS // PAGE_ROWS]), np.inf]
    for low, high in pairwise(limits if len(limits) > 1 else (0, 0)):
        parts = []
        for group, masses in zip(groups, page_masses, strict=True):
            first, last = np.maximum(np.searchsorted(masses, [low, high]) - [1, 0], 0) * PAGE_ROWS
            inside = np.searchsorted(hdf5.read_column(group, "structures/mass", slice(first, last)), [low, high])
            parts.append(hdf5.read(group, "structures", Structures, slice(*(first + inside))))
        yield merge_isomers(Structures.concatenate(parts))


def _find_rows(file: h5py.File, masses: Array) -> Iterator[tuple[slice, Array]]:
    """For each page that has any of the masses: a run of rows, and those among them that do."""
    page_masses = file["page_mass"][:]
    first, last = np.maximum(page_masses.searchsorted(masses) - 1, 0), page_masses.searchsorted(masses, "right")
    column = file["structures/mass"]
    for page in sorted({page for pages in map(range, first, last, strict=True) for page in pages}):
        start = page * PAGE_ROWS
        if len(found := np.flatnonzero(np.isin(column[start : start + PAGE_ROWS], masses))):
            yield slice(start + found[0], start + found[-1] + 1), found - found[0]


def find_structures(file: h5py.File, masses: Array) -> list[Structures]:
    """The structures with any of the given `parent_mass`es, in order of mass. Only their pages are read."""
    with hdf5.keeping_chunks(file["structures"]):
        return [_read(file, rows).take(found) for rows, found in _find_rows(file, masses)]


def find_skeletons(databases: Sequence[Path], masses: Array) -> Array:
    """Of the structures that `look_up` would give."""
    parts = [np.zeros(0, "S14")]
    for path in databases:
        with open_stage(path, "database") as file, hdf5.keeping_chunks(file["structures/inchikey"]):
            for rows, found in _find_rows(file, masses):
                parts.append(hdf5.read_column(file, "structures/inchikey", rows)[found].astype("S14"))
    return np.concatenate(parts)


def read_pages(file: h5py.File) -> Iterator[Structures]:
    for rows in blocks(hdf5.count_rows(file, "structures/mass"), PAGE_ROWS):
        yield _read(file, rows)


def _read(file: h5py.File, rows: slice) -> Structures:
    """Fingerprints that this RDKit would hash differently are left behind, to be computed again."""
    if file.attrs["probe"] == probe():
        return hdf5.read(file, "structures", Structures, rows)
    names = [field.name for field in fields(Structures) if field.name not in _DESCRIPTIONS]
    return Structures(**{name: hdf5.read_column(file["structures"], name, rows) for name in names})


def look_up(databases: Sequence[Path], masses: Array) -> Structures:
    """The structures of several databases that have any of these `parent_mass`es, merged, sorted and described."""
    parts = [tabulate([])[0].described()]
    for path in databases:
        with open_stage(path, "database") as file:
            if found := find_structures(file, np.unique(masses)):
                parts.append(Structures.concatenate(found).described())
    structures = Structures.concatenate(parts)
    return merge_isomers(structures) if len(databases) > 1 else structures
