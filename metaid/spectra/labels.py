"""The structures that spectra are labelled with. Each distinct one is standardised once."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from metaid.chem.structure import StructureError, skeleton, standardise
from metaid.core.parallel import map_processes, progress
from metaid.spectra.scans import Scans

_BATCH = 200


class Label(NamedTuple):
    """A standardised structure, or else a sentence that says what is wrong with it."""

    smiles: str = ""
    inchikey: str = ""
    formula: str = ""
    problem: str = ""


Notations = tuple[str, str]  # a record's SMILES and InChI, either of which may be empty


def standardise_all(notations: Iterable[Notations], jobs: int | None) -> dict[Notations, Label]:
    """Standardise each distinct pair of notations, in parallel."""
    distinct = list(dict.fromkeys(notations))
    parts = list(batched(distinct, _BATCH, strict=False))
    done = progress(map_processes(_standardise_batch, parts, jobs), "structures", len(parts))
    return dict(zip(distinct, (label for part in done for label in part), strict=True))


def apply_labels(scans: Scans, labels: dict[Notations, Label], withheld: set[str]) -> None:
    """Replace the stated structures of scans by standardised ones, in place.

    A record's stated InChIKey may disagree with its structure. If only the stated key has a `withheld` skeleton, that
    key is kept, so that the record is still excluded.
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


def _standardise_batch(batch: Sequence[Notations]) -> list[Label]:
    return [_standardise_either(notations) for notations in batch]


def _standardise_either(notations: Notations) -> Label:
    """The label from the SMILES or, if that is missing or invalid, from the InChI."""
    problem = ""
    for notation in filter(None, notations):
        try:
            structure = standardise(notation)
            return Label(structure.smiles, structure.inchikey, structure.formula)
        except StructureError as error:
            problem = problem or str(error)
            if error.status == "isotope_label":
                break  # the other notation may omit the isotopes, and so pass for the unlabelled compound
    return Label(problem=problem)
