"""The structures behind a file's measurements, such as retention times or cross sections."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from metaid.core.columns import IntArray
from metaid.core.errors import InputError
from metaid.fingerprints.structures import Structures, merge_isomers
from metaid.formats.structures.measurements import Measurement
from metaid.inputs.structures import standardise_notations

log = logging.getLogger(__name__)


def identify_measured(
    path: Path, measurements: Sequence[Measurement], jobs: int | None
) -> tuple[Structures, IntArray, list[Measurement]]:
    """Standardise the structures of some measurements, and warn of any that cannot be used.

    Returns the distinct structures, each usable measurement's row among them, and the usable measurements.
    """
    if not measurements:
        raise InputError(f"{path} has no usable measurement.")
    found = standardise_notations((measurement.notation for measurement in measurements), jobs)
    if lost := [measurement for measurement in measurements if measurement.notation in found.refusals]:
        _, reason = found.refusals[lost[0].notation]
        if not len(found.structures):
            raise InputError(f"{path} has no usable structure. Line {lost[0].line}: {reason}")
        log.warning("%s: %d rows are left out, such as line %d: %s", path, len(lost), lost[0].line, reason)
    usable = [measurement for measurement in measurements if measurement.notation in found.rows]
    skeletons = found.structures.skeletons[[found.rows[measurement.notation] for measurement in usable]]
    structures = merge_isomers(found.structures)
    row_of = {skeleton: row for row, skeleton in enumerate(structures.skeletons)}
    return structures, np.array([row_of[skeleton] for skeleton in skeletons], np.int64), usable
