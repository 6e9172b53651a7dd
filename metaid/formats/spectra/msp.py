"""NIST's MSP format, as NIST, MoNA, MassBank, MS-DIAL, RIKEN, Golm, Progenesis, mzVault and mzmine write it.

MS-FINDER's MAT format is MSP with several blocks of peaks in a record, each below its `MSTYPE`.
"""

import re
from collections.abc import Iterable, Iterator

from metaid.formats.spectra.fields import meaning_of
from metaid.formats.spectra.peak_lines import Line, starts_as_peak
from metaid.formats.spectra.record import MAX_FIELD_LENGTH, MONA_METHOD_ITEMS, Record, settle_repository_time
from metaid.spectra.features import OK
from metaid.spectra.scans import Scan

SIGNATURE = r"^[ \t]*(?:(?:num[ _]?peaks|precursor[ _]?mz)[ \t]*:|MS:\d+\|)"

_FIELD = re.compile(r"(?:MS:\d+\|)?([^:=]*)[:=]?(.*)")
_EMPTY_THEN_KEY = re.compile(r"\s*[A-Za-z]+:")  # `RETENTIONTIME: CCS: 140`
_BETWEEN_ITEMS = re.compile(r'"\s+"')
_BARE_ITEM = re.compile(r"(?:^|[\s|])(Parent|PEAKID|(?<=\|)ID)=([\d.,]+)", re.IGNORECASE)
_IN_COMMENTS = {
    "precursor",
    "adduct",
    "mode",
    "ionisation",
    "rt",
    "ccs",
    "smiles",
    "inchi",
    "inchikey",
    "collision_energy",
    "licence",
}
_BLOCK_FIELDS = {"ms_type", "n_peaks"}
_PROGENESIS_ID = re.compile(r"(\d{1,3}[.,]\d{1,4})_(\d{1,5}[.,]\d{1,8})(m/z|n)\b")
_SCAN_POLARITIES = {"positive scan", "negative scan"}


def read_msp(lines: Iterable[Line]) -> Iterator[Scan]:
    """Read one scan from each record, or from each of its blocks. The scans of a record share a group."""
    blocks: list[Record] = []
    for record in _split_records(lines):
        if blocks and not ("ms_type" in record.fields and record.fields.keys() <= _BLOCK_FIELDS):
            yield from _join_blocks(blocks)
            blocks = []
        blocks.append(record)
    if blocks:
        yield from _join_blocks(blocks)


def _join_blocks(blocks: list[Record]) -> list[Scan]:
    """The scans of a record, whose first block has the fields that hold for all."""
    first = blocks[0]
    if len(blocks) == 1:
        return [_finish(first)]
    shared = {meaning: value for meaning, value in first.fields.items() if meaning not in _BLOCK_FIELDS}
    scans = []
    for block in blocks if first.n_peaks or "n_peaks" in first.fields else blocks[1:]:
        block.fields |= shared
        scan = _finish(block)
        scan.line, scan.group = first.line, str(first.line)
        scans.append(scan)
    return scans


def _split_records(lines: Iterable[Line]) -> Iterator[Record]:
    """The records of a file. Each further block of a MAT record comes as a record too.

    A record ends at a blank line or, where writers leave that out, when a field comes again after the peaks.
    """
    record: Record | None = None
    seen: set[str] = set()
    after_blank = False
    for number, text in lines:
        if not isinstance(text, str) or starts_as_peak(text):
            if record and after_blank and record.n_peaks and not record.lacks_peaks():
                yield record
                record = None
            record = record or Record(number)
            record.add_line(number, text, has_columns=False)
        elif text and not text.startswith("#"):
            key, value = _split_field(text)
            meaning = meaning_of(key)
            repeats = meaning in seen and meaning != "comment" and ("n_peaks" in seen or (record and record.n_peaks))
            if record and (after_blank or repeats):
                if record.fields or record.n_peaks:
                    yield record
                record = None
                seen = set()
            record = record or Record(number)
            if meaning:
                seen.add(meaning)
                _set_field(record, meaning, value)
        after_blank = isinstance(text, str) and not text
    if record and (record.fields or record.n_peaks):
        if record.lacks_peaks() or not (record.n_peaks or "n_peaks" in record.fields):
            record.skip("truncated", "The file ends before all the peaks that the record announces.")
        yield record


def _split_field(text: str) -> tuple[str, str]:
    key, colon, value = text.partition(":")
    if colon and key != "MS" and "=" not in key:  # nearly every line, so it is spared the regular expression
        return key, value
    match = _FIELD.match(text)
    key, value = match.groups() if match else ("", "")
    return ("polarity", key) if key.lower() in _SCAN_POLARITIES else (key, value)


def _set_field(record: Record, meaning: str, value: str) -> None:
    if meaning in ("rt", "ccs", "precursor", "adduct", "mode", "formula", "smiles") and _EMPTY_THEN_KEY.match(value):
        key, value = _split_field(value.strip())
        meaning = meaning_of(key)
    if meaning == "adduct" and value.strip().lower() in ("positive", "negative"):
        meaning = "mode"  # MS-FINDER's IONTYPE
    if meaning == "comment":
        record.fields["comment"] = (record.fields.get("comment", "") + value)[:MAX_FIELD_LENGTH]
    else:
        record.set(meaning, value)


def _split_comment(comment: str) -> list[tuple[str, str]]:
    """MoNA's `"key=value"` items, stated ones before computed ones. Values may have quotes of their own."""
    items = [item.partition("=") for item in _BETWEEN_ITEMS.split(f'" {comment} "')[1:-1]]
    items.sort(key=lambda item: item[0].startswith("computed "))
    return [(key.removeprefix("computed "), value) for key, is_field, value in items if is_field]


def _finish(record: Record) -> Scan:
    """Turn a record into a scan. Values in its comment or its name fill in for the fields that it lacks."""
    comment = record.fields.pop("comment", "")
    items = _split_comment(comment)
    for key, value in items:
        if (meaning := meaning_of(key)) in _IN_COMMENTS:
            record.set(meaning, value)
    for key, value in _BARE_ITEM.findall(f"{comment} {record.fields.get('name', '')}"):
        record.set("precursor" if key.lower() == "parent" else "accession", value)
    if comment.strip().isdecimal():
        record.set("accession", comment)  # MS-DIAL 3 puts the alignment id there
    if compound := _PROGENESIS_ID.search(f"{record.fields.get('name', '')} {comment[:100]}"):
        record.set("accession", compound[0])
        record.set("rt" if "rt" in record.fields else "rt_min", compound[1])
        record.set("precursor", compound[2] if compound[3] == "m/z" else "")
    record.set("title", record.fields.get("name", ""))
    scan = record.to_scan()
    if items:
        scan.contributor = scan.contributor or next((value for key, value in items if key == "submitter"), "")
        settle_repository_time(scan, [value for key, value in items if key in MONA_METHOD_ITEMS])
    if record.lacks_peaks() and scan.status == OK:
        scan.remark(f"It announces {record.fields['n_peaks']} peaks, but has {record.n_peaks}.")
    return scan
