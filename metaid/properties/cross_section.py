"""The collision cross section of an ion in nitrogen, from its structure and adduct."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.core.columns import Array, group_medians, texts
from metaid.fingerprints.structures import Structures
from metaid.properties.regression import MOST_VALUES, Kernel, Regressor, sample

MIN_IONS = 100
_KERNEL = Kernel(substructures=0.2, pairs=0.1, shape=0.6, size_power=0.5, linear=1.0, noise=0.07)
_UNIT = 0.05  # about the scatter of a logarithm around the trend with mass
_OF_ADDUCT, _OF_POLARITY = 0.3, 0.15  # variances, against what all ions of a structure share
_OF_SOURCE, _OF_SOURCE_AND_ADDUCT = 0.05, 0.01
_LEAST_OF_ADDUCT = 20  # a rarer adduct is predicted as any ion of its polarity is
_POLARITIES = ("+", "-")


@dataclass(frozen=True)
class CrossSections:
    regressor: Regressor  # of the logarithm, less its trend
    heads: tuple[str, ...]  # the two polarities, and then adducts
    trend: Array  # the slope and intercept of the logarithm on that of the mass
    error: float  # the median, relative, of structures that are left out, with the differences between sources
    values: int

    @classmethod
    def fit(cls, structures: Structures, rows: Array, adducts: Array, ccs: Array, sources: Array) -> Self:
        """To measurements of those `rows` of the structures, with replicates. Every adduct is `is_predictable`.

        `sources` name who measured them: calibrations differ by several percent, and predictions are their consensus.
        """
        first, logs = group_medians(adducts + rows.astype(str) + "\t" + sources, np.log(ccs))
        kept = sample(len(first), MOST_VALUES)
        rows, adducts, sources, logs = rows[first[kept]], adducts[first[kept]], sources[first[kept]], logs[kept]
        names, counts = np.unique(adducts, return_counts=True)
        heads = (*_POLARITIES, *names[counts >= _LEAST_OF_ADDUCT])
        signs = np.array([head[-1] for head in heads])
        relatedness = 1 + _OF_ADDUCT * np.eye(len(heads)) + _OF_POLARITY * (signs[:, None] == signs)
        log_mass = np.log(structures.mass[rows])
        trend = np.polyfit(log_mass, logs, 1)
        values, (used, own) = (logs - np.polyval(trend, log_mass)) / _UNIT, np.unique(rows, return_inverse=True)
        source, with_adduct = (np.unique(keys, return_inverse=True)[1] for keys in (sources, sources + adducts))
        batches = [(source, _OF_SOURCE), (with_adduct, _OF_SOURCE_AND_ADDUCT)] if source.any() else []
        regressor, errors = Regressor.fit(
            structures.take(used), own, _heads_of(adducts, heads), values, relatedness, _KERNEL, batches
        )
        return cls(regressor, heads, trend, float(np.median(np.abs(np.expm1(-_UNIT * errors)))), len(logs))

    def predict(self, structures: Structures, adducts: Array) -> Array:
        """In square ångströms; NaN for a dimer."""
        values = self.regressor.predict(structures)[np.arange(len(adducts)), _heads_of(adducts, self.heads)]
        ccs = np.exp(np.polyval(self.trend, np.log(structures.mass)) + _UNIT * values)
        return np.where([is_predictable(adduct) for adduct in adducts], ccs, np.nan)


def is_predictable(adduct: str) -> bool:
    return parse_adduct(adduct).multiplier == abs(parse_adduct(adduct).charge) == 1


def _heads_of(adducts: Array, heads: tuple[str, ...]) -> Array:
    return np.array([heads.index(name if name in heads else name[-1]) for name in texts(adducts)], np.int64)
