"""`parse`: spectrum files to features.

Files are read once, into blocks on disk. What needs a whole file is then settled, and the blocks become features.
"""

import logging
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import h5py
import numpy as np

from metaid.chem import STANDARDISER
from metaid.chem.structure import skeleton
from metaid.core.errors import InputError
from metaid.core.parallel import progress
from metaid.formats.spectra.detect import name_inputs, read_inputs
from metaid.spectra import labels as parse_labels
from metaid.spectra.features import OK, POLARITY_NAMES, Features
from metaid.spectra.grouping import group_scans
from metaid.spectra.labels import EXCLUDED, Notations
from metaid.spectra.scans import Scan, Scans, tabulate
from metaid.spectra.whole_files import Survey
from metaid.store import hdf5
from metaid.store.atomic import naming_full_disk
from metaid.store.stage import Recipe, Source, create_stage, is_current, is_stage_file

log = logging.getLogger(__name__)

BLOCK_SCANS = 8192
_BLOCK_PEAKS = 1_000_000
_SIGNS = {name or None: sign for sign, name in POLARITY_NAMES.items()}
# Statuses that mean a fault in the input, rather than a spectrum that is not for us.
_FAULTS = {"bad_file", "bad_record", "truncated", "too_many_peaks", "no_polarity"}


@dataclass(frozen=True)
class HoldOut:
    """A share of a library's structures, to be excluded from it and written to a file of labelled queries."""

    share: float
    output: Path
    seed: int = 0


def parse_spectra(
    inputs: Sequence[Path],
    output: Path,
    *,
    exclude: Sequence[Path] = (),
    polarity: str | None = None,
    hold_out: HoldOut | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Read files, folders and archives of spectra, and write one row for every feature, usable or not.

    `exclude` names structure files whose compounds are dropped. `polarity`, `positive` or `negative`, is that of
    spectra that do not state one.
    """
    _check_arguments(inputs, output, polarity, hold_out)
    named = name_inputs(inputs)
    recipes = _make_recipes(named, output, exclude, polarity, hold_out)
    if all([is_current(path, recipe, force) for path, recipe in recipes.items()]):  # noqa: C419 (each is checked)
        return
    excluded = parse_labels.read_exclusions(exclude, jobs)
    output.parent.mkdir(parents=True, exist_ok=True)
    with naming_full_disk(output), tempfile.TemporaryFile(dir=output.parent) as spool, ExitStack() as stack:
        survey, notations = _spool(named, spool)
        survey.settle(_SIGNS[polarity])
        labels = parse_labels.standardise_all(notations, jobs)
        known = {(label.smiles, label.inchikey) for label in labels.values() if label.smiles}
        held = _hold_out({skeleton(inchikey) for _, inchikey in known} - excluded, hold_out)
        withheld, namer, summary = excluded | held, survey.make_namer(), _Summary()
        files = {path: stack.enter_context(create_stage(path, recipe)) for path, recipe in recipes.items()}
        n_queries = 0
        for scans in survey.rejoin(_unspool(spool)):
            parse_labels.apply_labels(scans, labels, withheld)
            features, file = group_scans(scans)
            survey.fill_polarity(features, file)
            namer.make_unique(features, file)
            _fill_provenance(features)
            if excluded:
                rows = parse_labels.find_rows(features, excluded)
                features = parse_labels.exclude_rows(features, rows, "Its structure is among those to exclude.")
            if hold_out:
                rows = parse_labels.find_rows(features, held)
                queries = parse_labels.as_queries(features, rows, known)
                _append(files[hold_out.output], queries)
                n_queries += len(queries)
                features = parse_labels.exclude_rows(features, rows, "Its structure is held out as a query.")
            _append(files[output], features)
            summary.add(features)
        summary.report(output)
        if hold_out and not n_queries:
            raise InputError("No held-out structure has a usable spectrum. Give --hold-out a larger share.")
    if hold_out:
        log.info("Held out %d spectra of %d structures in %s.", n_queries, len(held), hold_out.output)


def _check_arguments(inputs: Sequence[Path], output: Path, polarity: str | None, hold_out: HoldOut | None) -> None:
    if polarity not in _SIGNS:
        raise InputError(f"The polarity is {polarity!r}, but must be 'positive' or 'negative'.")
    if hold_out and not 0 < hold_out.share < 1:
        raise InputError(f"The share to hold out is {hold_out.share}, but must lie between 0 and 1.")
    if hold_out and hold_out.output.resolve() == output.resolve():
        raise InputError(f"{output} is named for both the library and its held-out queries. Give two names.")
    for path in filter(is_stage_file, inputs):
        raise InputError(f"{path} is a stage file, not a file of spectra. `metaid info` tells what it holds.")


def _make_recipes(
    named: dict[str, Path], output: Path, exclude: Sequence[Path], polarity: str | None, hold_out: HoldOut | None
) -> dict[Path, Recipe]:
    sources = [Source.of("spectra", path) for path in named.values()] + [Source.of("exclude", path) for path in exclude]
    parameters: dict[str, object] = {"names": list(named), "polarity": polarity, "standardiser": STANDARDISER}
    if hold_out is None:
        return {output: Recipe("spectra", parameters, sources)}
    parameters |= {"hold_out": hold_out.share, "seed": hold_out.seed}
    parts = {output: "library", hold_out.output: "queries"}
    return {path: Recipe("spectra", parameters | {"part": part}, sources) for path, part in parts.items()}


def _hold_out(blocks: set[str], hold_out: HoldOut | None) -> set[str]:
    if hold_out is None:
        return set()
    if len(blocks) < 2:
        raise InputError(
            f"--hold-out needs a library of spectra with structures, and found {len(blocks)} structure(s)."
        )
    return parse_labels.choose_held_out(blocks, hold_out.share, hold_out.seed)


def _spool(named: dict[str, Path], spool: IO[bytes]) -> tuple[Survey, list[Notations]]:
    survey = Survey()
    notations: dict[Notations, None] = {}
    for scans in progress(_read_blocks(named), "reading"):
        survey.observe(scans)
        notations |= dict.fromkeys(zip(scans.features.smiles, scans.inchi, strict=True))
        pickle.dump(scans, spool, pickle.HIGHEST_PROTOCOL)  # into an unnamed file, which only we read
    if not notations:
        raise InputError(f"Found no MS/MS spectra in {', '.join(str(path) for path in named.values())}.")
    return survey, list(notations)


def _unspool(spool: IO[bytes]) -> Iterator[Scans]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)


def _read_blocks(named: dict[str, Path]) -> Iterator[Scans]:
    scans: list[Scan] = []
    files: list[int] = []
    file, count, n_peaks, current = -1, 0, 0, None
    for source, scan in read_inputs(named):
        if source != current:
            file, count, current = file + 1, 0, source
        count += 1
        scan.source, scan.feature_id = source, scan.feature_id or f"record_{count}"
        scans.append(scan)
        files.append(file)
        n_peaks += len(scan.peaks)
        if len(scans) >= BLOCK_SCANS or n_peaks >= _BLOCK_PEAKS:
            yield tabulate(scans, files)
            scans, files, n_peaks = [], [], 0
    if scans:
        yield tabulate(scans, files)


def _append(file: h5py.File, features: Features) -> None:
    """Measured peaks are nearly random bits: deflating them would save a quarter of the file and double the time."""
    for name, column in features.columns().items():
        hdf5.write(file.require_group("features"), name, column, level=0 if name in ("mz", "intensity") else 1)


def _fill_provenance(features: Features) -> None:
    """Unless its records say otherwise, a file is one contributor's, and its times come from one method."""
    for column in (features.contributor, features.chromatography):
        unknown = column == ""
        column[unknown] = features.source[unknown]
    features.chromatography[np.isnan(features.rt_s)] = ""


class _Summary:
    """Counts of features by status, and of remarks, with the first example of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.remarks = 0

    def add(self, features: Features) -> None:
        self.counts.update(features.status.tolist())
        explained = features.reason != ""
        self.remarks += int((explained & (features.status == OK)).sum())
        for status in set(features.status[explained]) - set(self.examples):
            row = (explained & (features.status == status)).argmax()
            place = f"line {features.line[row]}" if features.line[row] else f"scan {features.feature_id[row]}"
            where = "" if status == "bad_file" else f"{features.source[row]}, {place}: "
            self.examples[status] = where + features.reason[row]

    def report(self, output: Path) -> None:
        skipped = [(status, count) for status, count in self.counts.most_common() if status != OK]
        if not self.counts[OK]:
            counts = ", ".join(f"{count} {status}" for status, count in skipped)
            raise InputError(f"No spectrum is usable ({counts}).\n{self.examples[skipped[0][0]]}")
        log.info("Read %d features, of which %d are usable, into %s.", self.counts.total(), self.counts[OK], output)
        for status, count in skipped:
            example = "." if status == EXCLUDED else f", such as {self.examples[status]}"
            log.log(logging.WARNING if status in _FAULTS else logging.INFO, "Skipped %d (%s)%s", count, status, example)
        if self.remarks:
            log.warning("%d usable feature(s) have a remark in `reason`, such as %s", self.remarks, self.examples[OK])
