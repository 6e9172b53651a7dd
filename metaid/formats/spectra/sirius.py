"""SIRIUS's .ms format: compounds, each with any number of MS1 and MS2 blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from metaid.formats.spectra.fields import meaning_of, split_first_word
from metaid.formats.spectra.peak_lines import Line, starts_as_peak
from metaid.formats.spectra.record import Record
from metaid.spectra.features import OK
from metaid.spectra.scans import Scan

SIGNATURE = r"^[ \t]*>(?:compound|parentmass)\s"

_LEVELS = {
    "ms1": 1,
    "ms1peaks": 1,
    "ms1merged": 1,
    "ms2": 2,
    "ms2peaks": 2,
    "ms2merged": 2,
    "collision": 2,
    "energy": 2,
}
_OWN_MEANINGS = {
    "compound": "name",
    "parentmass": "precursor",
    "ionization": "adduct",
    "rt": "rt_s",
    "retention": "rt_s",
    "collision": "collision_energy",
    "energy": "collision_energy",
}


@dataclass
class _Compound:
    """A compound while it is read: its fields, and its blocks of peaks, each with its key in `_LEVELS`."""

    header: Record
    blocks: list[tuple[str, Record]] = field(default_factory=list)

    def drop_empty_block(self) -> None:
        if self.blocks and not self.blocks[-1][1].n_peaks and self.blocks[-1][1].status == OK:
            self.blocks.pop()

    def scans(self) -> Iterator[Scan]:
        self.header.set("title", self.header.fields.get("name", ""))
        common = self.header.to_scan()
        common.group = str(common.line)
        self.drop_empty_block()
        for key, block in self.blocks or [("ms2", Record(0))]:
            scan = replace(common, peaks=block.to_scan().peaks, level=_LEVELS[key], is_pattern=key == "ms1merged")
            if block.status != OK:
                scan.skip(block.status, block.reason)
            yield scan


def read_sirius(lines: Iterable[Line]) -> Iterator[Scan]:
    """Read one scan from each block of peaks. The scans of a compound share a group."""
    compound: _Compound | None = None
    for number, text in lines:
        if isinstance(text, str) and text.startswith(">"):
            key, value = split_first_word(text[1:])
            key = key.lower()
            if compound and key == "compound" and ("name" in compound.header.fields or compound.blocks):
                yield from compound.scans()
                compound = None
            compound = compound or _Compound(Record(number))
            if key == "charge" and value.isdecimal() and value != "0":
                value += "+"  # this format's charge is signed
            compound.header.set(_OWN_MEANINGS.get(key) or meaning_of(key), value)
            if key in _LEVELS:
                compound.drop_empty_block()
                compound.blocks.append((key, Record(number)))
        elif compound and (not isinstance(text, str) or starts_as_peak(text)):
            if not compound.blocks:
                compound.blocks.append(("ms2", Record(number)))
            _, block = compound.blocks[-1]
            block.add_line(number, text)
    if compound:
        yield from compound.scans()
