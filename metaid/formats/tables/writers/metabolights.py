"""MetaboLights' metabolite assignment files (MAF), and the ISA-Tab sheets that describe their samples."""

import re
from collections.abc import Sequence

from metaid.formats.common.delimited import match_columns
from metaid.formats.common.text import normalise_key
from metaid.formats.tables.grid import Grid
from metaid.formats.tables.layouts import TableLayout, find_samples, infer_time_unit_s, make_ids, read_loose_columns
from metaid.formats.tables.quantities import is_missing

_COLUMNS = {"name": ("metabolite_identification",), "mz": ("mass_to_charge",), "rt": ("retention_time",)}
_DESCRIPTORS = re.compile(
    r"database.*|chemical(formula|shift)|fragmentation|modifications|taxid|species|reliability|uri|searchengine.*"
    r"|multiplicity|smallmoleculeabundance.*"
)
# ISA-Tab repeats these after the columns that they qualify.
_QUALIFIERS = re.compile(r"(termsourceref|termaccessionnumber|unit|protocolref)(\.\d+)?")


def is_maf(header: Sequence[str]) -> bool:
    """Whether a header is that of a metabolite assignment file. Its rows often stop at their last value."""
    return "metaboliteidentification" in map(normalise_key, header)


def find_layout(grid: Grid) -> TableLayout | None:
    """The layout, or None for another writer's table.

    A study's files often have a column for each of its samples, also those of other assays, so empty ones do not count.
    """
    if not is_maf(grid.header):
        return None
    columns = match_columns(grid.header, _COLUMNS)
    samples = find_samples(grid, lambda c: c in columns.values() or bool(_DESCRIPTORS.fullmatch(grid.keys[c])))
    samples = {c: name for c, name in samples.items() if not all(is_missing(row[c]) for row in grid.cells[1:])}
    mz, rt = read_loose_columns(grid, columns)
    ids = make_ids(grid, columns, grid.column(columns["name"]))
    return TableLayout("MetaboLights", samples, columns, infer_time_unit_s(rt), ids=ids, mz=mz, rt=rt)


def find_qualifiers(header: Sequence[str]) -> set[int]:
    """The columns of an ISA-Tab sheet that name protocols, units and ontologies. Other tables have none."""
    keys = [normalise_key(name) for name in header]
    if "samplename" not in keys or not {"termsourceref", "protocolref"} & set(keys):
        return set()
    return {column for column, key in enumerate(keys) if _QUALIFIERS.fullmatch(key)}
