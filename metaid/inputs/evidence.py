"""The files of further evidence: read, checked, and made ready for ranking."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.core.cache import cache_folder
from metaid.core.columns import Array, texts
from metaid.core.errors import InputError
from metaid.fingerprints.structures import tabulate
from metaid.formats.common.delimited import match_columns, parse_number, write_rows
from metaid.formats.common.text import is_blank
from metaid.formats.structures.measurements import read_standards
from metaid.formats.tables.feature_table import RT_TOLERANCE_S, FeatureTable, join_features, read_feature_table
from metaid.formats.tables.layouts import ION_COLUMNS
from metaid.fragtree.search.settings import OFTEN_ASSUMED
from metaid.inputs.counts import CountColumn
from metaid.inputs.measured import identify_measured
from metaid.properties.regression import Regressor, sample
from metaid.rank.candidates import short_keys
from metaid.rank.further import Standards
from metaid.related.run import FeatureTableValues
from metaid.spectra.features import OK, Features
from metaid.stages.index import ensure_database
from metaid.stages.parse import parse_spectra
from metaid.store import hdf5
from metaid.store.atomic import atomic_path
from metaid.store.database import PAGE_ROWS
from metaid.store.recipe import Recipe, Source
from metaid.store.stage import is_stage_file, open_stage

log = logging.getLogger(__name__)

_SAMPLED_PAGES = 64
_MOST_ANCHORS = 1000


@dataclass(frozen=True)
class Keys:
    """Of all a run's features, what a table is joined by."""

    source: Array
    feature_id: Array
    precursor_mz: Array
    rt_s: Array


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


def read_library(parsed: Sequence[Path]) -> Features:
    parts = []
    for path in parsed:
        with open_stage(path, "spectra") as file:
            records = hdf5.read(file, "features", Features)
        parts.append(records.take(records.status == OK))
    return Features.concatenate(parts)


def find_counts(name: str, databases: Sequence[Path]) -> CountColumn:
    cells = []
    for path in databases:
        with open_stage(path) as file:
            pages = hdf5.row_blocks(file, "structures", PAGE_ROWS)
            sampled = pages[:: 1 + len(pages) // _SAMPLED_PAGES]
            cells += [hdf5.read_column(file, "structures/extra", rows) for rows in sampled]
    try:
        return CountColumn.find(name, np.concatenate(cells))
    except ValueError as error:
        raise InputError(f"--prior {name} {error}") from error


def gather_standards(path: Path | None, library: Features | None, retention: Regressor, jobs: int | None) -> Standards:
    """From a file of them, and from the records of a library whose times are from the run's method."""
    timed: dict[tuple[str, float], str] = {}
    if path:
        structures, rows, measured = identify_measured(path, read_standards(path), jobs)
        timed |= {
            (structures.smiles[row], one.value): structures.inchikey[row]
            for row, one in zip(rows, measured, strict=True)
        }
    if library is not None:
        library = library.take((library.smiles != "") & (library.rt_s > 0))
        if not len(library):
            raise InputError("--same-method: no record of the library has both a structure and a retention time.")
        records = zip(library.smiles, library.rt_s.round(), library.inchikey, strict=True)
        timed |= {(smiles, time): inchikey for smiles, time, inchikey in records}
    smiles, rt_s = texts(text for text, _ in timed), np.array([time for _, time in timed])
    first = np.unique(smiles, return_index=True)[1]
    anchors = first[sample(len(first), _MOST_ANCHORS)]
    structures, refusals = tabulate(list(smiles[anchors]))
    heads = np.full((len(timed), retention.weights.shape[1]), np.nan, np.float32)
    heads[anchors[np.array([not refusal for refusal in refusals], bool)]] = retention.predict(structures.described())
    return Standards(short_keys(texts(timed.values()).astype("S14")), rt_s, heads)


def read_tables(paths: Sequence[Path]) -> list[FeatureTable]:
    return [read_feature_table(path, samples_in_rows=False) for path in paths]


def has_cross_sections(table: FeatureTable) -> bool:
    return bool((_numbers(_column(table, "ccs")) > 0).any())


def join_tables(tables: Sequence[FeatureTable], keys: Keys, origin: Path, quiet: bool = False) -> FeatureTableValues:
    """Each table must belong to one of the run's files."""
    count = len(keys.source)
    rt_s, ccs, charge, adduct = keys.rt_s.copy(), np.full(count, np.nan), np.zeros(count, np.int64), texts([""] * count)
    groups = {name: np.full(count, -1) for name in ("compound", "group")}
    abundance = np.zeros((count, max(len(table.samples) for table in tables)), np.float32)
    for table in tables:
        joined = join_features(table, keys.source, keys.feature_id, keys.precursor_mz, keys.rt_s, origin, quiet)
        found = joined >= 0
        rows, stated_s = joined[found], table.rt_s[found]
        # The table's time is the top of the peak, which tells better than a scan's what elutes together.
        rt_s[rows] = np.where(
            np.isnan(stated_s) | (np.abs(stated_s - rt_s[rows]) > RT_TOLERANCE_S), rt_s[rows], stated_s
        )
        ccs[rows] = _numbers(_column(table, "ccs"))[found]
        charge[rows] = np.abs(np.nan_to_num(_numbers(_column(table, "charge"))))[found]
        adduct[rows] = texts(_read_adduct(cell, table.dialect) for cell in _column(table, "adduct")[found])
        for name, numbers in groups.items():
            cells = _column(table, name)[found]
            own = np.unique(cells, return_inverse=True)[1] + numbers.max() + 1
            numbers[rows] = np.where([is_blank(cell) or cell == "-1" for cell in cells], -1, own)
        abundance[rows, : len(table.samples)] = FeatureTableValues.profiles(table.values.T[found])
    return FeatureTableValues(
        rt_s, np.where(ccs > 0, ccs, np.nan), charge, adduct, groups["compound"], groups["group"], abundance
    )


def _column(table: FeatureTable, name: str) -> Array:
    place = match_columns(list(table.about_features), ION_COLUMNS).get(name)
    return texts([""] * len(table.feature_id)) if place is None else list(table.about_features.values())[place]


def _numbers(cells: Array) -> Array:
    def read(cell: str) -> float:
        try:
            return parse_number(cell.rstrip("+-"))
        except ValueError:
            return math.nan

    return np.array([read(cell) for cell in cells])


def _read_adduct(cell: str, dialect: str) -> str:
    """CAMERA writes the molecule's mass after it, and MS-DIAL fills in the usual one where it knows no better."""
    try:
        adduct = parse_adduct(cell.split()[0] if cell else "")
    except ValueError:
        return ""
    return "" if dialect == "MS-DIAL" and adduct in OFTEN_ASSUMED else adduct.name
