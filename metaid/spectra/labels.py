"""The structures that spectra are labelled with: standardised once each, excluded, or held out as queries."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metaid.chem.structure import StructureError, skeleton, standardise
from metaid.core.columns import Array, texts
from metaid.core.errors import InputError
from metaid.core.parallel import map_processes, progress
from metaid.formats.structures.records import INCHIKEY, read_structures
from metaid.spectra.features import OK, Features
from metaid.spectra.scans import Scans

log = logging.getLogger(__name__)

EXCLUDED = "excluded"
_BATCH = 200


class Label(NamedTuple):
    smiles: str = ""
    inchikey: str = ""
    formula: str = ""
    problem: str = ""


Notations = tuple[str, str]  # a record's SMILES and InChI, either of which may be empty


def standardise_all(notations: Iterable[Notations], jobs: int | None) -> dict[Notations, Label]:
    distinct = list(dict.fromkeys(notations))
    parts = list(batched(distinct, _BATCH, strict=False))
    done = progress(map_processes(_standardise_batch, parts, jobs), "structures", len(parts))
    return dict(zip(distinct, (label for part in done for label in part), strict=True))


def read_exclusions(paths: Sequence[Path], jobs: int | None) -> set[str]:
    """The first InChIKey blocks, stated or computed, of the structures in some files."""
    blocks: set[str] = set()
    for path in paths:
        records = list(read_structures(path))
        labels = standardise_all(((record.notation, "") for record in records), jobs)
        keys = [(labels[record.notation, ""].inchikey, record.inchikey.upper()) for record in records]
        found = [{skeleton(key) for key in pair if INCHIKEY.fullmatch(key)} for pair in keys]
        lost = [record.line for record, own in zip(records, found, strict=True) if not own]
        if len(lost) == len(records):
            raise InputError(f"{path} has no readable SMILES, InChI or InChIKey, so it would exclude nothing.")
        if lost:
            log.warning("%s: %d row(s) give no structure to exclude, the first on line %d.", path, len(lost), lost[0])
        blocks.update(*found)
    return blocks


def choose_held_out(blocks: set[str], share: float, seed: int) -> set[str]:
    """A share of the structures, at least one, which depends on neither their order nor the library's files."""
    shuffled = sorted(blocks, key=lambda block: hashlib.sha256(f"{seed} {block}".encode()).digest())
    return set(shuffled[: max(1, round(share * len(shuffled)))])


def apply_labels(scans: Scans, labels: dict[Notations, Label], withheld: set[str]) -> None:
    """Replace stated structures by standard ones, in place.

    Where the stated InChIKey is withheld and the structure's is not, the stated one stays, for `find_rows` to match.
    """
    table = scans.features
    for row in np.flatnonzero((table.smiles != "") | (scans.inchi != "")).tolist():
        label = labels[table.smiles[row], scans.inchi[row]]
        table.smiles[row] = label.smiles
        if label.problem:
            table.reason[row] = f"{table.reason[row]} {label.problem}".lstrip()
            continue
        table.formula[row] = label.formula
        if skeleton(table.inchikey[row]) not in withheld or skeleton(label.inchikey) in withheld:
            table.inchikey[row] = label.inchikey


def find_rows(features: Features, blocks: set[str]) -> Array:
    return np.fromiter((skeleton(key) in blocks for key in features.inchikey), bool, len(features))


def exclude_rows(features: Features, rows: Array, reason: str) -> Features:
    """Nothing is left of these features that a model could be fitted to."""
    if not rows.any():
        return features
    features.status[rows], features.reason[rows] = EXCLUDED, reason
    features.smiles[rows] = features.inchikey[rows] = features.formula[rows] = ""
    peaks = {name: getattr(features, name) for name in ("mz", "intensity", "ms1_mz", "ms1_intensity")}
    return replace(features, **{name: column.where(~rows[column.owners]) for name, column in peaks.items()})


def as_queries(features: Features, rows: Array, known: set[tuple[str, str]]) -> Features:
    """The usable ones among some features. Their structure stays as the answer, but no formula hints at it."""
    usable = np.flatnonzero(rows & (features.status == OK)).tolist()
    queries = features.take([row for row in usable if (features.smiles[row], features.inchikey[row]) in known])
    return replace(queries, formula=texts([""] * len(queries)))


def _standardise_batch(batch: Sequence[Notations]) -> list[Label]:
    return [_standardise_either(notations) for notations in batch]


def _standardise_either(notations: Notations) -> Label:
    problem = ""
    for notation in filter(None, notations):
        try:
            structure = standardise(notation)
            return Label(structure.smiles, structure.inchikey, structure.formula)
        except StructureError as error:
            problem = problem or str(error)
            if error.status == "isotope_label":
                break  # the other notation may have lost the label
    return Label(problem=problem)
