"""Spectrum files of every format, in files, folders and archives. A file's contents tell its format."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from metaid.core.errors import InputError
from metaid.formats.common.delimited import split_rows
from metaid.formats.common.files import DamageError, Member, is_hidden, open_members
from metaid.formats.common.text import read_blocks, split_lines
from metaid.formats.spectra.massbank import read_massbank
from metaid.formats.spectra.mgf import read_mgf
from metaid.formats.spectra.msdial import read_msdial
from metaid.formats.spectra.msp import read_msp
from metaid.formats.spectra.peak_lines import scan_lines
from metaid.formats.spectra.sirius import read_sirius
from metaid.spectra.runs import group_run
from metaid.spectra.scans import NO_PEAKS, Scan

log = logging.getLogger(__name__)

_SIGNS = re.compile(
    r"^[ \t]*(?:(?P<mgf>BEGIN IONS)|(?P<massbank>RECORD_TITLE:|(?:CH|AC|PK)\$\w+:)"
    r"|(?P<sirius>>(?:compound|parentmass)\s)|(?P<msp>(?:num[ _]?peaks|precursor[ _]?mz)[ \t]*:|MS:\d+\|))"
    r"|(?P<msdial>(?:^|[\t,;])\"?MS/?MS spectrum\"?[\t,;\n]|^\"?Alignment ID\"?[\t,;])",
    re.IGNORECASE | re.MULTILINE,
)
_MSP_NAME = re.compile(r"^name[ \t]*:", re.IGNORECASE | re.MULTILINE)
_LINE_READERS = {"mgf": read_mgf, "massbank": read_massbank, "sirius": read_sirius, "msp": read_msp}
_XML_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff\s\0]*<")
_SPECTRUM_SUFFIX = re.compile(r"\.(mgf|msp|ms|mzml|mzxml|mb|mblib)(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)
_FORMATS = "MGF, MSP, MassBank, SIRIUS .ms, mzML, mzXML or an MS-DIAL table"


def name_inputs(inputs: Sequence[Path]) -> dict[str, Path]:
    """Each distinct input by its name, with as many of its folders as it takes to tell it from the others."""
    distinct = {path.resolve(): path for path in reversed(inputs)}
    paths = [distinct[key] for key in dict.fromkeys(path.resolve() for path in inputs)]
    parts = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100 (a link keeps its own name)
    tails = Counter(own[-depth:] for own in parts for depth in range(1, len(own) + 1))
    unique = [next((own[-n:] for n in range(1, len(own)) if tails[own[-n:]] == 1), own[1:]) for own in parts]
    return {"/".join(tail): path for tail, path in zip(unique, paths, strict=True)}


def read_inputs(inputs: dict[str, Path]) -> Iterator[tuple[str, Scan]]:
    """The source and contents of every scan.

    A file that was named must be readable. In a folder or an archive, a damaged file of spectra is reported as a
    skipped scan, and other files are passed over.
    """
    named = {path.resolve() for path in inputs.values()}
    passed_over: list[str] = []
    for name, path in inputs.items():
        if not path.is_dir():
            yield from _read_file(name, path, passed_over)
            continue
        root = path.resolve()
        for relative in _list_files(path):
            if named.isdisjoint(
                parent for parent in (root / relative, *(root / relative).parents[: relative.count("/")])
            ):
                source = f"{name}/{relative}"
                yield from _spare(source, _read_file(source, path / relative, passed_over), passed_over)
    if passed_over:
        log.info("Passed over %d file(s) that hold no spectra, such as %s.", len(passed_over), passed_over[0])


def read_scans(member: Member, group: Callable[[Iterator[Scan]], Iterator[Scan]] = group_run) -> Iterator[Scan]:
    """The scans of one file. Those of a raw run pass through `group`."""
    if _XML_START.match(member.stream.peek(100)):
        from metaid.formats.spectra.mzml import read_xml  # slow to import

        return group(read_xml(member))
    blocks = read_blocks(member)
    top = list(islice(blocks, 2))
    head, blocks = "".join(top), chain(top, blocks)
    sign = _SIGNS.search(head)
    kind = sign.lastgroup if sign else "msp" if _MSP_NAME.search(head) and ".msp" in str(member).lower() else None
    if kind is None:
        raise InputError(f"{member} is {f'not {_FORMATS}' if head.strip() else 'empty'}.")
    if kind == "msdial":
        return read_msdial(split_rows(split_lines(blocks)), str(member))
    return _LINE_READERS[kind](scan_lines(blocks))


def _list_files(folder: Path) -> list[str]:
    found = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in found if not is_hidden(name))


def _read_file(source: str, path: Path, passed_over: list[str]) -> Iterator[tuple[str, Scan]]:
    for member in open_members(path):
        if member.name:
            inner = f"{source}/{member.name}"
            yield from _spare(inner, _read_member(inner, member), passed_over)
        else:
            yield from _read_member(source, member)


def _read_member(source: str, member: Member) -> Iterator[tuple[str, Scan]]:
    for scan in read_scans(member):
        yield source, scan


def _spare(source: str, scans: Iterator[tuple[str, Scan]], passed_over: list[str]) -> Iterator[tuple[str, Scan]]:
    """Keep one bad file among many from ending the run."""
    has_spectra = _SPECTRUM_SUFFIX.search(source) is not None
    try:
        for entry in scans:
            has_spectra = True
            yield entry
    except InputError as error:
        if has_spectra or isinstance(error, DamageError):
            log.warning("%s", error)
            yield source, Scan(0, NO_PEAKS, "file", status="bad_file", reason=str(error))
        else:
            passed_over.append(source)
