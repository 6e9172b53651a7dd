"""MS-DIAL's alignment tables and peak lists, which hold a spectrum in a cell."""

from collections.abc import Iterator
from dataclasses import replace

from metaid.core.errors import InputError
from metaid.formats.common.delimited import find_header, split_rows
from metaid.formats.common.text import is_blank, split_lines
from metaid.formats.spectra.fields import meaning_of
from metaid.formats.spectra.record import Record
from metaid.spectra.scans import Scan

SIGNATURE = r'(?:^|[\t,;])"?MS/?MS spectrum"?[\t,;\n]|^"?Alignment ID"?[\t,;]'

_SPECTRA = {"ms2": ["MS/MS spectrum", "MSMS spectrum"], "ms1": ["MS1 isotopic spectrum", "MS1 isotopes"]}

# Only these fields are read, since the remaining columns are samples, which may have any name.
_USED = ("accession", "precursor", "rt_min", "ccs", "adduct", "mode", "name", "formula", "smiles", "inchikey")
_MEANINGS = {meaning: meaning for meaning in _USED} | {"other_name": "name", "title": "name"}


def read_msdial(blocks: Iterator[str], label: str) -> Iterator[Scan]:
    """Read an MS/MS scan from each row, followed by its isotope pattern if the row has one."""
    header, rows = find_header(split_rows(split_lines(blocks)), _SPECTRA, [["ms2"]])
    if header is None:
        raise InputError(f"{label} has no `MS/MS spectrum` column. Export it from MS-DIAL with spectra, or as MSP.")
    width = max(header.columns.values()) + 1
    # A row must go on past its spectra, unless they end the table: then the last cell may be missing.
    min_cells = width - 1 if width == len(header.names) else width + 1
    meanings = [_MEANINGS.get(meaning_of(name), "") for name in header.names]
    for line, cells in rows:
        record, pattern = Record(line), Record(line)
        for meaning, cell in zip(meanings, cells, strict=False):
            record.set(meaning, "" if cell == "No record" else cell)
        if any(cells[len(header.names) :]) or len(cells) < min_cells:
            record.skip("bad_record", f"The row has {len(cells)} cells, but the header has {len(header.names)}.")
        for target, column in ((record, "ms2"), (pattern, "ms1")):
            if not is_blank(cell := header.cell(cells, column)):
                target.add_peak_line(line, cell, has_columns=False)
        scan = record.to_scan()
        scan.group = str(line)
        scan.level = 2
        yield scan
        if pattern.n_peaks:
            yield replace(scan, peaks=pattern.to_scan().peaks, level=1, is_pattern=True)
