"""Mascot generic format, as MZmine, GNPS, MS-DIAL, MetaboScape, OpenMS, matchms, Agilent and msconvert write it."""

from collections.abc import Iterable, Iterator

from metaid.formats.spectra.fields import meaning_of
from metaid.formats.spectra.peak_lines import Line, starts_as_peak
from metaid.formats.spectra.record import Record
from metaid.spectra.scans import Scan

SIGNATURE = r"^[ \t]*BEGIN IONS"

# Fields above the first block that hold for every block.
_DEFAULTS = ("charge", "mode", "adduct", "level", "instrument", "instrument_type", "collision_energy", "licence")
_COMMENT_MARKS = "#;!/"


def read_mgf(lines: Iterable[Line]) -> Iterator[Scan]:
    """Read one scan from each block between BEGIN IONS and END IONS.

    Fields above the first block are defaults for all blocks. Peaks outside a block are reported as a damaged record.
    """
    record: Record | None = None
    is_open = False
    defaults: dict[str, str] | None = None  # None until the first block
    for number, text in lines:
        if not isinstance(text, str):
            record = record or Record(number)
            record.add_peaks(text)
            continue
        key, is_field, value = text.partition("=")
        if is_field and key[:1].isalpha():
            if meaning := meaning_of(key):
                record = record or Record(number)
                record.set(meaning, value)
        elif not text or text[0] in _COMMENT_MARKS:
            continue
        elif (marker := text[:10].upper()).startswith("END IONS"):
            if record:
                yield _finish(record, defaults, is_open, is_closed=True)
            record = None
            is_open = False
        elif marker == "BEGIN IONS" or (not is_open and "BEGIN IONS".startswith(marker)):
            if record and (is_open or record.n_peaks):
                yield _finish(record, defaults, is_open, is_closed=False)
            elif record and defaults is None:
                defaults = {meaning: record.fields[meaning] for meaning in _DEFAULTS if meaning in record.fields}
            record = Record(number)
            is_open = True
            defaults = defaults or {}
        elif record and is_open and (record.n_peaks or starts_as_peak(text)):
            record.add_peak_line(number, text)
    if record and (is_open or record.n_peaks):
        yield _finish(record, defaults, is_open, is_closed=False)


def _finish(record: Record, defaults: dict[str, str] | None, is_open: bool, is_closed: bool) -> Scan:
    if not is_open:
        record.skip("bad_record", "The block has no BEGIN IONS.")
    elif not is_closed:
        record.status, record.reason = "truncated", "The block has no END IONS: the file is cut short or damaged."
    if defaults:
        record.fields = defaults | record.fields
    return record.to_scan()
