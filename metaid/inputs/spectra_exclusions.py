"""The structure files of `parse --exclude`, which name compounds whose spectra are to be dropped."""

import logging
from collections.abc import Sequence
from pathlib import Path

from metaid.chem.structure import skeleton
from metaid.core.errors import InputError
from metaid.formats.structures.records import INCHIKEY, read_structures
from metaid.spectra.labels import standardise_all

log = logging.getLogger(__name__)


def read_exclusions(paths: Sequence[Path], jobs: int | None) -> set[str]:
    """The skeletons (first InChIKey blocks) in structure files, both those stated and those computed."""
    skeletons: set[str] = set()
    for path in paths:
        records = list(read_structures(path))
        labels = standardise_all(((record.notation, "") for record in records), jobs)
        unread = []
        for record in records:
            keys = labels[record.notation, ""].inchikey, record.inchikey.upper()
            if found := {skeleton(key) for key in keys if INCHIKEY.fullmatch(key)}:
                skeletons |= found
            else:
                unread.append(record.line)
        if len(unread) == len(records):
            raise InputError(f"{path} has no readable SMILES, InChI or InChIKey, so it would exclude nothing.")
        if unread:
            log.warning(
                "%s: %d row(s) give no structure to exclude, the first on line %d.", path, len(unread), unread[0]
            )
    return skeletons
