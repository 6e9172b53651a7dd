"""MassBank records, one or several to a file."""

from collections.abc import Iterable, Iterator

from metaid.formats.spectra.fields import meaning_of, split_first_word
from metaid.formats.spectra.peak_lines import Line, starts_as_peak
from metaid.formats.spectra.record import Record, settle_repository_time
from metaid.spectra.scans import Scan

SIGNATURE = r"^[ \t]*(?:RECORD_TITLE:|(?:CH|AC|PK)\$\w+:)"

_WITH_SUBTAGS = {
    "AC$MASS_SPECTROMETRY",
    "AC$CHROMATOGRAPHY",
    "AC$ION_MOBILITY",
    "MS$FOCUSED_ION",
    "MS$DATA_PROCESSING",
    "CH$LINK",
}
_METHOD_SUBTAGS = {"COLUMN_NAME", "COLUMN_TEMPERATURE", "FLOW_GRADIENT", "FLOW_RATE", "SOLVENT"}


def read_massbank(lines: Iterable[Line]) -> Iterator[Scan]:
    """Read one scan from each record. A record ends at `//`, or at the next one's accession."""
    record: Record | None = None
    method: list[str] = []
    tag = ""
    for number, text in lines:
        if not isinstance(text, str) or (tag.startswith("PK$") and starts_as_peak(text)):
            if record and tag == "PK$PEAK":
                record.add_line(number, text)
            continue
        if record and (text.startswith("//") or (text.startswith("ACCESSION:") and "accession" in record.fields)):
            yield _finish(record, method, is_closed=text.startswith("//"))
            record = None
            method = []
        key, is_field, value = text.partition(":")
        if is_field and not key.startswith("#"):
            record = record or Record(number)
            tag = key.strip().upper()
            if tag in _WITH_SUBTAGS:
                key, value = split_first_word(value)
                if tag == "AC$CHROMATOGRAPHY" and key in _METHOD_SUBTAGS and len(method) < 100:
                    method.append(f"{key} {value}")
            if tag == "DEPRECATED":
                record.skip("deprecated", "MassBank has withdrawn this record.")
            elif meaning := meaning_of(key.rpartition("$")[2]):
                record.set(meaning, value)
    if record and record.fields:
        yield _finish(record, method, is_closed=False)


def _finish(record: Record, method: list[str], is_closed: bool) -> Scan:
    if not is_closed and (record.lacks_peaks() or "n_peaks" not in record.fields):
        record.skip("truncated", "The record has no closing //: the file is cut short or damaged.")
    elif record.lacks_peaks():
        record.skip("bad_record", f"It announces {record.fields['n_peaks']} peaks, but has {record.n_peaks}.")
    scan = record.to_scan()
    settle_repository_time(scan, method)
    return scan
