"""The scans in a user's files, folders and archives of spectra, read in blocks."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from metaid.core.errors import InputError
from metaid.formats.common.files import DamageError, Member, is_hidden, open_members
from metaid.formats.spectra.detect import has_spectrum_suffix, read_scans
from metaid.spectra.scans import NO_PEAKS, Scan, Scans, tabulate

log = logging.getLogger(__name__)

BLOCK_SCANS = 8192
_BLOCK_PEAKS = 1_000_000

type SourcedScans = Iterator[tuple[str, Scan]]  # each scan with the name of its file


def name_inputs(inputs: Sequence[Path]) -> dict[str, Path]:
    """Each distinct input by its name, with as many of its folders as it takes to tell it from the others."""
    distinct: dict[Path, Path] = {}
    for path in inputs:
        distinct.setdefault(path.resolve(), path)
    paths = list(distinct.values())
    parts = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100 (a link keeps its own name)
    tails = Counter(own[-depth:] for own in parts for depth in range(1, len(own) + 1))
    unique = [next((own[-n:] for n in range(1, len(own)) if tails[own[-n:]] == 1), own[1:]) for own in parts]
    return {"/".join(tail): path for tail, path in zip(unique, paths, strict=True)}


def read_scan_blocks(inputs: dict[str, Path]) -> Iterator[Scans]:
    """Every scan of the inputs, as tables of limited size. A scan without an id is named by its place in its file."""
    scans: list[Scan] = []
    files: list[int] = []
    current_source = None
    file = -1
    n_records = n_peaks = 0
    for source, scan in _read_inputs(inputs):
        if source != current_source:
            current_source = source
            file += 1
            n_records = 0
        n_records += 1
        scan.source = source
        scan.feature_id = scan.feature_id or f"record_{n_records}"
        scans.append(scan)
        files.append(file)
        n_peaks += len(scan.peaks)
        if len(scans) >= BLOCK_SCANS or n_peaks >= _BLOCK_PEAKS:
            yield tabulate(scans, files)
            scans, files = [], []
            n_peaks = 0
    if scans:
        yield tabulate(scans, files)


def _read_inputs(inputs: dict[str, Path]) -> SourcedScans:
    """Read each input in turn. A file that the user named must be readable, but one in a folder need not be."""
    named = {path.resolve() for path in inputs.values()}
    passed_over: list[str] = []
    for name, path in inputs.items():
        if not path.is_dir():
            yield from _read_file(name, path, passed_over)
            continue
        for relative in _list_files(path, named):
            source = f"{name}/{relative}"
            yield from _tolerate_errors(source, _read_file(source, path / relative, passed_over), passed_over)
    if passed_over:
        log.info("Passed over %d file(s) that hold no spectra, such as %s.", len(passed_over), passed_over[0])


def _list_files(folder: Path, named: set[Path]) -> Iterator[str]:
    """The relative paths of a folder's files, except those that are read as, or within, another `named` input."""
    root = folder.resolve()
    for relative in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()):
        path = root / relative
        subfolders = path.parents[: relative.count("/")]
        if not is_hidden(relative) and named.isdisjoint([path, *subfolders]):
            yield relative


def _read_file(source: str, path: Path, passed_over: list[str]) -> SourcedScans:
    for member in open_members(path):
        if member.name:
            inner = f"{source}/{member.name}"
            yield from _tolerate_errors(inner, _read_member(inner, member), passed_over)
        else:
            yield from _read_member(source, member)


def _read_member(source: str, member: Member) -> SourcedScans:
    for scan in read_scans(member):
        yield source, scan


def _tolerate_errors(source: str, scans: SourcedScans, passed_over: list[str]) -> SourcedScans:
    """Keep one bad file in a folder or an archive from ending the run.

    A damaged file of spectra is reported as a skipped scan. Any other file is added to `passed_over`.
    """
    has_spectra = has_spectrum_suffix(source)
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
