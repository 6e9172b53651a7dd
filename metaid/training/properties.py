"""The parts of a model that predict retention and cross section. Each is inherited where data for it are lacking."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metaid import data
from metaid.core.columns import texts
from metaid.core.errors import InputError
from metaid.fingerprints.structures import Structures
from metaid.formats.structures.measurements import Measurement, read_cross_sections
from metaid.inputs.measured import identify_measured
from metaid.properties.cross_section import MIN_IONS, CrossSections, is_predictable
from metaid.properties.regression import Regressor
from metaid.properties.retention import MIN_TIMES, Times, fit_retention
from metaid.store import hdf5
from metaid.store.stage import open_stage

log = logging.getLogger(__name__)

_INHERITED = "inherited from the bundled model"


@dataclass(frozen=True)
class Properties:
    retention: Regressor
    cross_sections: CrossSections
    summary: tuple[str, str]


def read_ions(table: Path) -> list[Measurement]:
    """The cross sections that can be learned from."""
    measured = read_cross_sections(table)
    usable = [one for one in measured if one.adduct and is_predictable(one.adduct)]
    if (ions := len({(one.notation, one.adduct) for one in usable})) < MIN_IONS:
        raise InputError(
            f"{table} has {ions} singly charged ions, and a model needs {MIN_IONS}. "
            "Add a public table's rows to it, or leave out --ccs to keep the bundled model's cross sections."
        )
    if len(usable) < len(measured):
        log.info(
            "%s: %d dimers, multiple charges and unknown adducts are left out.", table, len(measured) - len(usable)
        )
    return usable


def fit_cross_sections(table: Path, ions: list[Measurement]) -> CrossSections:
    structures, rows, usable = identify_measured(table, ions, jobs=1)
    adducts, values = texts(one.adduct for one in usable), np.array([one.value for one in usable])
    return CrossSections.fit(structures.described(), rows, adducts, values, texts(one.source for one in usable))


def fit_properties(fingerprints: Path, table: Path | None, ions: list[Measurement]) -> Properties:
    with open_stage(fingerprints) as file:
        structures, times = hdf5.read(file, "structures", Structures), hdf5.read(file, "times", Times)
    retention, of_times = fit_retention(structures.take(np.argsort(structures.skeletons)), times) or (
        _inherit("retention", Regressor),
        f"{_INHERITED} (it needs {MIN_TIMES} reversed-phase times)",
    )
    cross_sections = fit_cross_sections(table, ions) if table else _inherit("cross_sections", CrossSections)
    of_ions = f"{cross_sections.values:,} values; cross-validated median error {cross_sections.error:.2%}"
    return Properties(retention, cross_sections, (of_times, of_ions if table else f"{_INHERITED} (see --ccs)"))


def _inherit[Record](name: str, kind: type[Record]) -> Record:
    with open_stage(data.MODEL, "model") as file:
        return hdf5.read(file, name, kind)
