"""The collision cross section of an ion in nitrogen, from its structure and adduct."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.core.columns import FloatArray, IntArray, TextArray, group_medians, texts
from metaid.fingerprints.structures import Structures
from metaid.properties.regression import MOST_VALUES, Observations, Regressor, StructureKernel, sample

MIN_IONS = 100
_KERNEL = StructureKernel(substructures=0.2, pairs=0.1, shape=0.6, size_power=0.5, linear=1.0, noise=0.07)
_UNIT = 0.05  # about the scatter of a logarithm around the trend with mass
# Variances, relative to that of what all ions of a structure share.
_ADDUCT_VARIANCE = 0.3
_POLARITY_VARIANCE = 0.15
_SOURCE_VARIANCE = 0.05
_SOURCE_AND_ADDUCT_VARIANCE = 0.01
_LEAST_OF_ADDUCT = 20  # a rarer adduct is predicted as any ion of its polarity is
_POLARITIES = ("+", "-")


@dataclass(frozen=True)
class MeasuredIons:
    """Measured cross sections, replicates included. Each array has an entry for each measurement."""

    structures: Structures  # distinct and described
    rows: IntArray  # of `structures`
    adducts: TextArray  # each `is_predictable`
    ccs: FloatArray  # in square ångströms
    sources: TextArray  # the lab or study


@dataclass(frozen=True)
class CrossSections:
    """A model of the logarithm of the cross section: a trend with mass, plus a regression on the structure."""

    regressor: Regressor  # of the logarithm, less its trend
    heads: tuple[str, ...]  # the regressor's outputs: the two polarities, and then adducts
    trend: FloatArray  # the slope and intercept of the logarithm on that of the mass
    error: float  # the median relative error on left-out structures, differences between sources included
    values: int  # how many it was fitted to

    @classmethod
    def fit(cls, ions: MeasuredIons) -> Self:
        """Fit to the median of each ion's replicates from each source.

        The sources' calibrations differ by several percent, and predictions are their consensus.
        """
        first, logs = group_medians(ions.adducts + ions.rows.astype(str) + "\t" + ions.sources, np.log(ions.ccs))
        sampled = sample(len(first), MOST_VALUES)
        kept, logs = first[sampled], logs[sampled]
        rows, adducts, sources = ions.rows[kept], ions.adducts[kept], ions.sources[kept]
        names, counts = np.unique(adducts, return_counts=True)
        heads = (*_POLARITIES, *names[counts >= _LEAST_OF_ADDUCT])
        signs = np.array([head[-1] for head in heads])
        relatedness = 1 + _ADDUCT_VARIANCE * np.eye(len(heads)) + _POLARITY_VARIANCE * (signs[:, None] == signs)
        log_mass = np.log(ions.structures.mass[rows])
        trend = np.polyfit(log_mass, logs, 1)
        residuals = (logs - np.polyval(trend, log_mass)) / _UNIT
        source = np.unique(sources, return_inverse=True)[1]
        source_and_adduct = np.unique(sources + adducts, return_inverse=True)[1]
        batches = [(source, _SOURCE_VARIANCE), (source_and_adduct, _SOURCE_AND_ADDUCT_VARIANCE)] if source.any() else []
        used, rows_of_used = np.unique(rows, return_inverse=True)
        observed = Observations(rows_of_used, _heads_of(adducts, heads), residuals, batches)
        regressor, errors = Regressor.fit(ions.structures.take(used), observed, relatedness, _KERNEL)
        return cls(regressor, heads, trend, float(np.median(np.abs(np.expm1(-_UNIT * errors)))), len(logs))

    def predict(self, structures: Structures, adducts: TextArray) -> FloatArray:
        """The cross section of each structure with its adduct, in square ångströms; NaN unless `is_predictable`."""
        values = self.regressor.predict(structures)[np.arange(len(adducts)), _heads_of(adducts, self.heads)]
        ccs = np.exp(np.polyval(self.trend, np.log(structures.mass)) + _UNIT * values)
        return np.where([is_predictable(adduct) for adduct in adducts], ccs, np.nan)


def is_predictable(adduct: str) -> bool:
    """Whether an adduct is a singly charged monomer."""
    return parse_adduct(adduct).multiplier == abs(parse_adduct(adduct).charge) == 1


def _heads_of(adducts: TextArray, heads: tuple[str, ...]) -> IntArray:
    """The head of each adduct: its own, or else that of its polarity."""
    return np.array([heads.index(name if name in heads else name[-1]) for name in texts(adducts)], np.int64)
