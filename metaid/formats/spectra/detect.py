"""Choosing the reader for a file of spectra. The file's contents decide, not its suffix.

To add a text format, write a module with a `SIGNATURE` and a function that yields `Scan`s, as `mgf.py` has, and give it
a line in `TEXT_FORMATS`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from metaid.core.errors import InputError
from metaid.formats.common.files import COMPRESSION_SUFFIXES, HEAD_BYTES, Member
from metaid.formats.common.text import read_blocks
from metaid.formats.spectra import json_records, massbank, mgf, msdial, msp, mzspeclib, peak_table, sirius
from metaid.formats.spectra.peak_lines import Line, scan_lines
from metaid.spectra.runs import group_run
from metaid.spectra.scans import RunScan, Scan

type Reader = Callable[[Iterator[str], str], Iterator[Scan]]  # takes blocks of text, and the file's name for messages


@dataclass(frozen=True)
class TextFormat:
    """A text format of spectra: how it is recognised, and how it is read."""

    name: str  # as messages list it
    suffixes: tuple[str, ...]  # in a folder, an unreadable file with one of these is reported rather than passed over
    signature: str  # a regular expression without capturing groups; case is ignored, and `^` starts a line
    read: Reader


def _by_lines(read: Callable[[Iterator[Line]], Iterator[Scan]]) -> Reader:
    """The `Reader` for a format that lists its peaks line by line."""
    return lambda blocks, _label: read(scan_lines(blocks))


TEXT_FORMATS = (
    TextFormat("MGF", ("mgf",), mgf.SIGNATURE, _by_lines(mgf.read_mgf)),
    TextFormat("MSP", ("msp", "mat"), msp.SIGNATURE, _by_lines(msp.read_msp)),
    TextFormat("MassBank", ("mb", "mblib"), massbank.SIGNATURE, _by_lines(massbank.read_massbank)),
    TextFormat("SIRIUS .ms", ("ms",), sirius.SIGNATURE, _by_lines(sirius.read_sirius)),
    TextFormat("mzSpecLib", ("mzspeclib.txt",), mzspeclib.SIGNATURE, _by_lines(mzspeclib.read_mzspeclib)),
    TextFormat("an MS-DIAL table", (), msdial.SIGNATURE, msdial.read_msdial),
)
_XML_FORMATS = ("mzML", "mzXML", "CEF")  # their names are also their suffixes

_CONVERT = "Convert it to mzML with msconvert."
# Binary files that are often given, by their first bytes: what is certain of each, and the cure.
_BINARY_FORMATS = {
    b"\x01\xa1F\0i\0n\0n\0": ("a Thermo raw file", _CONVERT),
    b"\x89HDF\r\n": ("an HDF5 file", "If it is mzMLb or mz5, convert it to mzML with msconvert."),
    b"\xd0\xcf\x11\xe0": ("a binary file", "Convert a Sciex .wiff with msconvert, or save an Excel .xls as CSV."),
    b"SQLite format 3\0": ("an SQLite database", "Export a library as MSP, or convert a run with msconvert."),
    b"PAR1\x15": ("a Parquet table", "Save it as TSV."),
}
_NOT_IN_START = b"\xef\xbb\xbf\xfe\xff\0"  # byte-order marks, and the other half of UTF-16
_XML_START = re.compile(rb"\s*<(?!mzSpecLib)", re.IGNORECASE)
_JSON_START = re.compile(rb'\s*(?:\[\s*[{\]]|\{\s*["}])')
_ANY_SIGNATURE = re.compile("|".join(f"({one.signature})" for one in TEXT_FORMATS), re.IGNORECASE | re.MULTILINE)
_MSP_NAME = re.compile(r"^name[ \t]*:", re.IGNORECASE | re.MULTILINE)
_SUFFIXES = [*_XML_FORMATS, *(suffix for one in TEXT_FORMATS for suffix in one.suffixes)]
_SPECTRUM_SUFFIX = re.compile(rf"\.({'|'.join(_SUFFIXES)})(\.({'|'.join(COMPRESSION_SUFFIXES)}))?$", re.IGNORECASE)


def read_scans(member: Member, group: Callable[[Iterator[RunScan]], Iterator[Scan]] = group_run) -> Iterator[Scan]:
    """The scans of one file, in any format. The scans of a raw run (mzML or mzXML) pass through `group`."""
    start = member.stream.peek(HEAD_BYTES)
    for magic, (name, cure) in _BINARY_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"{member} is {name}, which cannot be read. {cure}")
    start = start.translate(None, _NOT_IN_START)
    if _XML_START.match(start):
        return _read_xml(member, group)
    if _JSON_START.match(start):
        is_mzspeclib = mzspeclib.JSON_SIGNATURE.search(start)
        return mzspeclib.read_mzspeclib_json(member) if is_mzspeclib else json_records.read_json(member)
    blocks = read_blocks(member)
    top = list(islice(blocks, 2))
    return _choose_text_reader("".join(top), str(member))(chain(top, blocks), str(member))


def has_spectrum_suffix(name: str) -> bool:
    """Whether a file is named like a file of spectra, plain or compressed."""
    return _SPECTRUM_SUFFIX.search(name) is not None


def _read_xml(member: Member, group: Callable[[Iterator[RunScan]], Iterator[Scan]]) -> Iterator[Scan]:
    # These modules are slow to import.
    from metaid.formats.spectra.xml_files import detect_xml_format

    if (name := detect_xml_format(member)) == "CEF":
        from metaid.formats.spectra.cef import read_cef

        return read_cef(member)
    from metaid.formats.spectra.mzml import read_run

    return group(read_run(member, is_mzml=name == "mzML"))


def _choose_text_reader(head: str, label: str) -> Reader:
    """The reader of the format whose signature comes first in the start of a file. Raises `InputError` if none does."""
    if (match := _ANY_SIGNATURE.search(head)) and match.lastindex:
        return TEXT_FORMATS[match.lastindex - 1].read
    if _MSP_NAME.search(head) and ".msp" in label.lower():  # `Name:` is too common to be a signature by itself
        return _by_lines(msp.read_msp)
    if not head.strip():
        raise InputError(f"{label} is empty.")
    if peak_table.has_peak_columns(head):
        return lambda blocks, _label: peak_table.read_peak_table(blocks)
    names = [*_XML_FORMATS, "a JSON library", *(one.name for one in TEXT_FORMATS)]
    raise InputError(f"{label} is not {', '.join(names)} or a table with precursors and peak lists.")
