"""Choosing the reader for a file of spectra. The file's contents decide, not its suffix.

To add a text format, write a module with a `SIGNATURE` and a function that yields `Scan`s, as `mgf.py` has, and give it
a line in `TEXT_FORMATS`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from metaid.core.errors import InputError
from metaid.formats.common.files import COMPRESSION_SUFFIXES, Member
from metaid.formats.common.text import read_blocks
from metaid.formats.spectra import massbank, mgf, msdial, msp, sirius
from metaid.formats.spectra.peak_lines import Line, scan_lines
from metaid.spectra.runs import group_run
from metaid.spectra.scans import Scan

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
    TextFormat("MSP", ("msp",), msp.SIGNATURE, _by_lines(msp.read_msp)),
    TextFormat("MassBank", ("mb", "mblib"), massbank.SIGNATURE, _by_lines(massbank.read_massbank)),
    TextFormat("SIRIUS .ms", ("ms",), sirius.SIGNATURE, _by_lines(sirius.read_sirius)),
    TextFormat("an MS-DIAL table", (), msdial.SIGNATURE, msdial.read_msdial),
)
_XML_FORMATS = ("mzML", "mzXML")  # their names are also their suffixes

_XML_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff\s\0]*<")
_ANY_SIGNATURE = re.compile("|".join(f"({one.signature})" for one in TEXT_FORMATS), re.IGNORECASE | re.MULTILINE)
_MSP_NAME = re.compile(r"^name[ \t]*:", re.IGNORECASE | re.MULTILINE)
_SUFFIXES = [*_XML_FORMATS, *(suffix for one in TEXT_FORMATS for suffix in one.suffixes)]
_SPECTRUM_SUFFIX = re.compile(rf"\.({'|'.join(_SUFFIXES)})(\.({'|'.join(COMPRESSION_SUFFIXES)}))?$", re.IGNORECASE)


def read_scans(member: Member, group: Callable[[Iterator[Scan]], Iterator[Scan]] = group_run) -> Iterator[Scan]:
    """The scans of one file, in any format. The scans of a raw run (mzML or mzXML) pass through `group`."""
    if _XML_START.match(member.stream.peek(100)):
        from metaid.formats.spectra.mzml import read_xml  # slow to import

        return group(read_xml(member))
    blocks = read_blocks(member)
    top = list(islice(blocks, 2))
    return _detect_text_format("".join(top), str(member)).read(chain(top, blocks), str(member))


def has_spectrum_suffix(name: str) -> bool:
    """Whether a file is named like a file of spectra, plain or compressed."""
    return _SPECTRUM_SUFFIX.search(name) is not None


def _detect_text_format(head: str, label: str) -> TextFormat:
    """The format whose signature comes first in the start of a file. Raises `InputError` if there is none."""
    if (match := _ANY_SIGNATURE.search(head)) and match.lastindex:
        return TEXT_FORMATS[match.lastindex - 1]
    if _MSP_NAME.search(head) and ".msp" in label.lower():  # `Name:` is too common to be a signature by itself
        return next(one for one in TEXT_FORMATS if one.name == "MSP")
    if not head.strip():
        raise InputError(f"{label} is empty.")
    *names, last = (one.name for one in TEXT_FORMATS)
    raise InputError(f"{label} is not {', '.join([*names, *_XML_FORMATS])} or {last}.")
