"""Tables with a spectrum in each row and its peak lists in cells, such as MassSpecGym's."""

from collections.abc import Iterator

from metaid.formats.common.delimited import Header, Row, find_header, split_rows
from metaid.formats.common.text import split_lines
from metaid.formats.spectra.fields import meaning_of
from metaid.formats.spectra.peak_cells import PEAK_FIELDS, add_peak_cells
from metaid.formats.spectra.record import Record
from metaid.spectra.scans import Scan

_COLUMNS = PEAK_FIELDS | {"id": ["identifier", "id"]}


def has_peak_columns(head: str) -> bool:
    """Whether the start of a file has the header of such a table, with a precursor or an adduct beside the peaks."""
    header, _ = _find_header(iter([head]))
    return header is not None and not {"precursor", "adduct"}.isdisjoint(map(meaning_of, header.names))


def read_peak_table(blocks: Iterator[str]) -> Iterator[Scan]:
    """Read one scan from each row of a table for which `has_peak_columns` holds."""
    header, rows = _find_header(blocks)
    assert header is not None
    meanings = list(map(meaning_of, header.names))
    for line, cells in rows:
        record = Record(line)
        for meaning, cell in zip(meanings, cells, strict=False):
            record.set(meaning, cell)
        record.set("accession", header.cell(cells, "id"))
        if any(cells[len(header.names) :]) or len(cells) <= max(header.columns.values()):
            record.skip("bad_record", f"The row has {len(cells)} cells, but the header has {len(header.names)}.")
        add_peak_cells(record, {role: header.cell(cells, role) for role in PEAK_FIELDS if role in header.columns})
        yield record.to_scan()


def _find_header(blocks: Iterator[str]) -> tuple[Header | None, Iterator[Row]]:
    return find_header(split_rows(split_lines(blocks)), _COLUMNS, [["pairs", "mz"], ["pairs", "intensity"]])
