"""The structures behind a file's measurements."""

import logging
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from metaid.core.columns import Array
from metaid.core.errors import InputError
from metaid.core.parallel import map_processes
from metaid.fingerprints.structures import Structures, merge_isomers, tabulate
from metaid.formats.structures.measurements import Measurement

log = logging.getLogger(__name__)


def identify_measured(
    path: Path, measurements: Sequence[Measurement], jobs: int | None
) -> tuple[Structures, Array, list[Measurement]]:
    """The distinct structures; and each usable measurement's row among them, with those measurements."""
    if not measurements:
        raise InputError(f"{path} has no usable measurement.")
    notations = list(dict.fromkeys(measurement.notation for measurement in measurements))
    tables, refusals = zip(*map_processes(tabulate, batched(notations, 500, strict=False), jobs), strict=True)
    refused = dict(zip(notations, (refusal for some in refusals for refusal in some), strict=True))
    found = Structures.concatenate(tables)
    if lost := [(measurement.line, why[1]) for measurement in measurements if (why := refused[measurement.notation])]:
        if not len(found):
            raise InputError(f"{path} has no usable structure. Line {lost[0][0]}: {lost[0][1]}")
        log.warning("%s: %d rows are left out, such as line %d: %s", path, len(lost), *lost[0])
    structures = merge_isomers(found)
    row = {key: number for number, key in enumerate(structures.skeletons)}
    key = dict(zip((notation for notation in notations if not refused[notation]), found.skeletons, strict=True))
    usable = [measurement for measurement in measurements if measurement.notation in key]
    return structures, np.array([row[key[measurement.notation]] for measurement in usable], np.int64), usable
