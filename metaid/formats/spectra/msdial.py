"""MS-DIAL's alignment tables and peak lists, which hold a spectrum in a cell."""

from collections.abc import Iterator
from dataclasses import replace

from metaid.core.errors import InputError
from metaid.formats.common.delimited import Row, find_header
from metaid.formats.common.text import is_blank
from metaid.formats.spectra.fields import meaning_of
from metaid.formats.spectra.record import Record
from metaid.spectra.scans import Scan

_SPECTRA = {"ms2": ["MS/MS spectrum", "MSMS spectrum"], "ms1": ["MS1 isotopic spectrum", "MS1 isotopes"]}

# No others, since the remaining columns are samples, which may have any name.
_USED = ("accession", "precursor", "rt_min", "ccs", "adduct", "mode", "name", "formula", "smiles", "inchikey")
_MEANINGS = {meaning: meaning for meaning in _USED} | {"other_name": "name", "title": "name"}


def read_msdial(rows: Iterator[Row], label: str) -> Iterator[Scan]:
    header, rows = find_header(rows, _SPECTRA, [["ms2"]])
    if header is None:
        raise InputError(f"{label} has no `MS/MS spectrum` column. Export it from MS-DIAL with spectra, or as MSP.")
    width = max(header.columns.values()) + 1
    meanings = [_MEANINGS.get(meaning_of(name), "") for name in header.names]
    for line, cells in rows:
        record, pattern = Record(line), Record(line)
        for meaning, cell in zip(meanings, cells, strict=False):
            record.set(meaning, "" if cell == "No record" else cell)
        if any(cells[len(header.names) :]) or len(cells) < (width - 1 if width == len(header.names) else width + 1):
            record.skip("bad_record", f"The row has {len(cells)} cells, but the header has {len(header.names)}.")
        for target, column in ((record, "ms2"), (pattern, "ms1")):
            if not is_blank(cell := header.cell(cells, column)):
                target.add_peak_line(line, cell, has_columns=False)
        scan = record.to_scan()
        scan.group, scan.level = str(line), 2
        yield scan
        if pattern.n_peaks:
            yield replace(scan, peaks=pattern.to_scan().peaks, level=1, is_pattern=True)
