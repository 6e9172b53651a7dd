"""The PSI's library format, mzSpecLib 1.0, as text and as JSON."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from metaid.formats.common.files import Member, open_seekable
from metaid.formats.common.json_stream import JsonStream
from metaid.formats.spectra.fields import meaning_of
from metaid.formats.spectra.json_records import as_text, objects_in
from metaid.formats.spectra.peak_cells import add_peak_cells
from metaid.formats.spectra.peak_lines import Line
from metaid.formats.spectra.record import Record
from metaid.spectra.scans import Scan

SIGNATURE = r"^[ \t]*<mzSpecLib"
JSON_SIGNATURE = re.compile(rb'"(?:analyte|spectrum)_attribute_sets"|"MS:1003186"|"MS:1003237"')

# Terms go by their accessions, since the vocabulary renames them. Of two with one meaning, the earlier is preferred.
_MEANINGS = {
    "MS:1003208": "precursor",  # experimental monoisotopic m/z
    "MS:1000744": "precursor",  # selected ion m/z
    "MS:1003053": "precursor",  # theoretical monoisotopic m/z
    "MS:1002813": "adduct",
    "MS:1000465": "mode",
    "MS:1000041": "charge",
    "MS:1000511": "level",
    "MS:1000008": "ionisation",
    "MS:1000894": "rt",
    "MS:1002954": "ccs",
    "MS:1003061": "name",
    "MS:1000866": "formula",
    "MS:1000868": "smiles",
    "MS:1003403": "inchi",
    "MS:1002894": "inchikey",
    "MS:1000031": "instrument",
    "MS:1000045": "collision_energy",
    "MS:1003059": "n_peaks",
}
_KEY, _SET_NAME, _ORIGIN, _UNIT = "MS:1003237", "MS:1003212", "MS:1003072", "UO:0000000"
_OTHER_NAME, _OTHER_VALUE = "MS:1003275", "MS:1003276"  # a field for which the vocabulary has no term
_POLARITY_TERMS = {"MS:1000130": "positive", "MS:1000129": "negative"}

_SECTION = re.compile(r"<\s*(AttributeSet\s+)?(\w+)\s*(?:=\s*(.*?))?\s*>")
_ATTRIBUTE = re.compile(r"(?:\[(\d+)\])?(\w+:\w+)\|[^=]*=?\s*(?:[A-Z]+:\d+\|)?(.*)")


class _Attribute(NamedTuple):
    group: str  # ties a value to its unit; empty if there is none
    accession: str
    value: str


type _AttributeSets = dict[tuple[str, str], list[_Attribute]]  # by kind, `spectrum` or `analyte`, and by name


@dataclass
class _Spectrum:
    """A spectrum while it is read: its peaks, its own attributes, and those of each of its compounds."""

    record: Record
    attributes: list[_Attribute]
    analytes: list[list[_Attribute]] = field(default_factory=list)

    def to_scan(self, sets: _AttributeSets) -> Scan:
        record = self.record
        owners = [("spectrum", self.attributes)]
        if len(self.analytes) == 1:  # a mixture has no one structure
            owners.append(("analyte", self.analytes[0]))
        for kind, attributes in owners:
            names = [attribute.value for attribute in attributes if attribute.accession == _SET_NAME]
            for part in (attributes, *(sets.get((kind, name), []) for name in [*reversed(names), "all"])):
                _set_fields(record, part)
        record.set("accession", next((one.value for one in self.attributes if one.accession == _KEY), ""))
        if record.lacks_peaks():
            record.skip("truncated", f"It announces {record.fields['n_peaks']} peaks, but has {record.n_peaks}.")
        return record.to_scan()


def read_mzspeclib(lines: Iterable[Line]) -> Iterator[Scan]:
    """Read one scan from each `<Spectrum>` section of the text format."""
    sets: _AttributeSets = {}
    spectrum: _Spectrum | None = None
    attributes: list[_Attribute] = []  # of the current section
    kind = ""
    for number, text in lines:
        if isinstance(text, str) and (not text or text.startswith("#")):
            continue
        if isinstance(text, str) and (section := _SECTION.match(text)):
            kind, name, attributes = section[2].lower(), section[3] or "", []
            if section[1]:
                sets[kind, name] = attributes
            elif kind == "spectrum":
                if spectrum:
                    yield spectrum.to_scan(sets)
                attributes.append(_Attribute("", _KEY, name))
                spectrum = _Spectrum(Record(number), attributes)
            elif kind == "analyte" and spectrum:
                spectrum.analytes.append(attributes)
        elif kind == "peaks" and spectrum:
            spectrum.record.add_line(number, " ".join(text.split()[:2]) if isinstance(text, str) else text)
        elif isinstance(text, str) and (match := _ATTRIBUTE.match(text)):
            attributes.append(_Attribute(match[1] or "", match[2], match[3]))
    if spectrum:
        if kind != "peaks":
            spectrum.record.skip("truncated", "The file ends before the spectrum's peaks.")
        yield spectrum.to_scan(sets)


def read_mzspeclib_json(member: Member) -> Iterator[Scan]:
    """Read one scan from each spectrum of the JSON format. It takes two passes, since attribute sets may come last."""
    with open_seekable(member) as file:
        sets: _AttributeSets = {}
        for key, value in _read_library(replace(member, stream=file)):
            if key.endswith("_attribute_sets") and isinstance(value, dict):
                sets |= {(key.partition("_")[0], name): _convert_attributes(items) for name, items in value.items()}
        file.seek(0)
        for key, value in _read_library(replace(member, stream=file)):
            if key == "spectra" and isinstance(value, dict):
                yield _convert_spectrum(value).to_scan(sets)


def _read_library(member: Member) -> Iterator[tuple[str, Any]]:
    """The keys and values of a library in JSON. A key whose value is an array comes once for each item."""
    stream = JsonStream(member)
    for key in stream.keys():  # noqa: SIM118 (not a dict)
        for value in stream.items() if stream.peek() == "[" else [stream.value()]:
            yield key, value


def _convert_spectrum(entry: dict[str, Any]) -> _Spectrum:
    record = Record(0)
    add_peak_cells(record, {"mz": entry.get("mzs"), "intensity": entry.get("intensities")})
    analytes = entry.get("analytes")
    analytes = objects_in(list(analytes.values()) if isinstance(analytes, dict) else analytes)
    attributes, *of_analytes = (_convert_attributes(owner.get("attributes")) for owner in (entry, *analytes))
    return _Spectrum(record, attributes, of_analytes)


def _convert_attributes(items: Any) -> list[_Attribute]:
    return [
        _Attribute(*(as_text(item.get(key, "")) for key in ("cv_param_group", "accession", "value")))
        for item in objects_in(items)
    ]


def _set_fields(record: Record, attributes: list[_Attribute]) -> None:
    """Fill in the fields that a record still lacks."""
    first = {attribute.accession: attribute for attribute in reversed(attributes)}
    grouped = {(group, accession): value for group, accession, value in attributes if group}
    for accession, meaning in _MEANINGS.items():
        if attribute := first.get(accession):
            unit = grouped.get((attribute.group, _UNIT), "") if meaning in ("rt", "collision_energy") else ""
            record.set(meaning, f"{attribute.value} {unit.replace('electronvolt', 'eV')}")
    for group, accession, value in attributes:
        if accession == _OTHER_NAME:
            record.set(meaning_of(value), grouped.get((group, _OTHER_VALUE), ""))
        elif accession in _POLARITY_TERMS:
            record.set("mode", _POLARITY_TERMS[accession])
        elif accession == _ORIGIN and "decoy" in value:
            record.skip("decoy", "The library marks it as a decoy, which no compound gave.")
