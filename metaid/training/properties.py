"""Fitting the models of retention and of cross sections. Each is inherited where data for it are lacking."""

from dataclasses import dataclass

import numpy as np

from metaid.fingerprints.structures import Structures
from metaid.properties.cross_section import CrossSections, MeasuredIons
from metaid.properties.regression import Regressor
from metaid.properties.retention import MIN_TIMES, Times, fit_retention
from metaid.training.model import InheritableParts

_INHERITED = "inherited from the bundled model"


@dataclass(frozen=True)
class PropertyModels:
    """The models of retention and of cross sections."""

    retention: Regressor
    cross_sections: CrossSections
    summary: tuple[str, str]  # a line on the quality of each


def fit_properties(
    structures: Structures, times: Times, ions: MeasuredIons | None, bundled: InheritableParts
) -> PropertyModels:
    """Fit retention to the times of a library's structures, and cross sections to the user's ions, if any."""
    if fitted := fit_retention(structures.take(np.argsort(structures.skeletons)), times):
        retention, retention_line = fitted
    else:
        retention = bundled.retention()
        retention_line = f"{_INHERITED} (it needs {MIN_TIMES} reversed-phase times)"
    if ions is None:
        cross_sections = bundled.cross_sections()
        ccs_line = f"{_INHERITED} (see --ccs)"
    else:
        cross_sections = CrossSections.fit(ions)
        ccs_line = f"{cross_sections.values:,} values; cross-validated median error {cross_sections.error:.2%}"
    return PropertyModels(retention, cross_sections, (retention_line, ccs_line))
