"""Libraries in JSON, as MoNA, GNPS, matchms and mzmine write them: an array of records, or a record on each line."""

from collections.abc import Iterator
from typing import Any

from metaid.core.errors import InputError
from metaid.formats.common.files import Member
from metaid.formats.common.json_stream import JsonStream
from metaid.formats.spectra.fields import meaning_of
from metaid.formats.spectra.peak_cells import add_peak_cells, peak_role
from metaid.formats.spectra.record import MONA_METHOD_ITEMS, Record, settle_repository_time
from metaid.spectra.scans import Scan


def read_json(member: Member) -> Iterator[Scan]:
    """Read one scan from each record. Raises `InputError` if the first is not a spectrum."""
    for number, entry in enumerate(_read_entries(JsonStream(member))):
        fields = entry if isinstance(entry, dict) else {}
        if number == 0 and not any(peak_role(key) and isinstance(fields[key], str | list | None) for key in fields):
            raise InputError(f"{member} is JSON, but its first record has no peak list, such as `peaks_json`.")
        record = Record(0)
        add_peak_cells(record, {role: value for key, value in fields.items() if (role := peak_role(key))})
        if "metaData" in fields:
            yield _read_mona(fields, record)
        else:
            _set_fields(record, [*fields.items(), ("accession", fields.get("id") or fields.get("identifier"))])
            yield record.to_scan()


def objects_in(value: Any) -> list[dict[str, Any]]:
    """The objects in a value that should be an array of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    """A value as text that can be stored. JSON can spell half of a character, which UTF-8 cannot."""
    return str(value).encode(errors="replace").decode()


def _read_entries(stream: JsonStream) -> Iterator[Any]:
    """The items of arrays, and lone objects. An object with an array `spectra` stands for that array."""
    while start := stream.peek():
        if start == "[":
            yield from stream.items()
            continue
        entry = {}
        is_wrapper = False
        for key in stream.keys():  # noqa: SIM118 (not a dict)
            if key == "spectra" and stream.peek() == "[":
                is_wrapper = True
                yield from stream.items()
            else:
                entry[key] = stream.value()
        if not is_wrapper:
            yield entry


def _set_fields(record: Record, pairs: list[tuple[str, Any]]) -> None:
    for key, value in pairs:
        if (meaning := meaning_of(key)) and value is not None and not isinstance(value, dict):
            is_pepmass = meaning == "precursor" and isinstance(value, list) and value  # m/z and intensity
            record.set(meaning, as_text(value[0] if is_pepmass else value))


def _read_mona(entry: dict[str, Any], record: Record) -> Scan:
    # A derivatised compound is listed both as it occurs and as it was measured.
    compounds = sorted(objects_in(entry.get("compound")), key=lambda compound: compound.get("kind") != "observed")
    compound = compounds[0] if compounds else {}
    names = [("name", name.get("name")) for name in objects_in(compound.get("names"))]
    items = _list_metadata(entry)
    _set_fields(record, [("accession", entry.get("id")), *names, *_list_metadata(compound), *compound.items(), *items])
    scan = record.to_scan()
    if not scan.contributor and isinstance(person := entry.get("submitter"), dict):
        first, last, institution = (as_text(person.get(key, "")) for key in ("firstName", "lastName", "institution"))
        scan.contributor = f"{first} {last} ({institution})"
    settle_repository_time(scan, [as_text(value) for key, value in items if key in MONA_METHOD_ITEMS])
    return scan


def _list_metadata(owner: dict[str, Any]) -> list[tuple[str, Any]]:
    """The names and values, with any units, of MoNA's `metaData`. Stated items come before computed ones."""
    items = sorted(objects_in(owner.get("metaData")), key=lambda item: bool(item.get("computed")))
    return [
        (str(item.get("name")), f"{item.get('value')} {item['unit']}" if item.get("unit") else item.get("value"))
        for item in items
    ]
