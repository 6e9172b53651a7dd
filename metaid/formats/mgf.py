"""Mascot generic format, as MZmine, GNPS, MS-DIAL, MetaboScape, OpenMS, matchms, Agilent and msconvert write it."""

from collections.abc import Iterable, Iterator

from metaid.formats.fields import meaning_of
from metaid.formats.peak_lines import Line, starts_as_peak
from metaid.formats.record import Record
from metaid.spectra.scans import Scan

# Fields above the first block that hold for every block.
_DEFAULTS = ("charge", "mode", "adduct", "level", "instrument", "instrument_type", "collision_energy", "licence")
_CUT_SHORT = ("truncated", "The block has no END IONS: the file is cut short or damaged.")


def read_mgf(lines: Iterable[Line]) -> Iterator[Scan]:
    header = Record(0)
    record: Record | None = header
    defaults: dict[str, str] = {}
    for number, text in lines:
        if not isinstance(text, str):
            record = record or _headless(number)
            record.add_peaks(text)
            continue
        key, is_field, value = text.partition("=")
        if is_field and key[:1].isalpha():
            if meaning := meaning_of(key):
                record = record or _headless(number)
                record.set(meaning, value)
        elif (marker := text[:10].upper()) == "BEGIN IONS":
            if record is header:
                defaults = {meaning: value for meaning, value in header.fields.items() if meaning in _DEFAULTS}
            elif record and (record.n_peaks or record.status != "bad_record"):
                record.skip(*_CUT_SHORT)
                yield record.to_scan()
            record = Record(number)
        elif marker.startswith("END IONS"):
            if record is header:
                record = _headless(number)
            if record:
                if defaults:
                    record.fields = defaults | record.fields
                yield record.to_scan()
            record = None
        elif text and record and record is not header and starts_as_peak(text):
            record.add_peak_line(number, text)
        elif text and "BEGIN IONS".startswith(marker) and record is None:
            record = Record(number)  # the file ends within the marker
    if record and record is not header and (record.n_peaks or record.status != "bad_record"):
        record.skip(*_CUT_SHORT)
        yield record.to_scan()


def _headless(number: int) -> Record:
    """Gathers what lies outside any block, which is reported if it turns out to be a spectrum."""
    record = Record(number)
    record.skip("bad_record", "The block has no BEGIN IONS.")
    return record
