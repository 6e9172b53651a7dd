"""A user's table of collision cross sections, to train on."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from metaid.core.columns import texts
from metaid.core.errors import InputError
from metaid.formats.structures.measurements import Measurement, read_cross_sections
from metaid.inputs.measured import identify_measured
from metaid.properties.cross_section import MIN_IONS, MeasuredIons, is_predictable

log = logging.getLogger(__name__)


def read_ions(table: Path) -> list[Measurement]:
    """The rows of the table that can be learned from: singly charged monomers. Refuses a table with too few."""
    measured = read_cross_sections(table)
    usable = [row for row in measured if row.adduct and is_predictable(row.adduct)]
    ions = len({(row.notation, row.adduct) for row in usable})
    if ions < MIN_IONS:
        raise InputError(
            f"{table} has {ions} singly charged ions, and a model needs {MIN_IONS}. "
            "Add a public table's rows to it, or leave out --ccs to keep the bundled model's cross sections."
        )
    if left_out := len(measured) - len(usable):
        log.info("%s: %d dimers, multiple charges and unknown adducts are left out.", table, left_out)
    return usable


def identify_ions(table: Path, measurements: Sequence[Measurement]) -> MeasuredIons:
    """Standardise and describe the structures of the rows from `read_ions`."""
    structures, rows, usable = identify_measured(table, measurements, jobs=1)
    return MeasuredIons(
        structures.described(),
        rows,
        adducts=texts(row.adduct for row in usable),
        ccs=np.array([row.value for row in usable]),
        sources=texts(row.source for row in usable),
    )
