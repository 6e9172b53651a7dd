"""What is needed of a whole run to relate its features."""

from dataclasses import dataclass

import numpy as np

from metaid.core.columns import Array, Ragged, Table
from metaid.spectra.cosine import Fragments

_LEAST_SAMPLES = 6
# How much likelier a correlation of log abundances is between ions of one compound than between mere neighbours.
_CORRELATIONS, _THEIR_RATIOS = (0.2, 0.55, 0.8, 0.95), (0.05, 0.5, 2.5, 8.0)
_SAME_COMPOUND, _SAME_GROUP, _OTHER_GROUP = 30.0, 4.0, 0.2


@dataclass(frozen=True)
class IonHypotheses(Table):
    """One row for each hypothesis: a reading of its feature as one ion of one molecule."""

    feature: Array  # int64, ascending
    formula: Array  # int16 (readings, elements)
    adduct: Array  # text
    probability: Array  # given the feature's own spectrum and candidates
    fragment_mz: Ragged  # float64: the computed m/z of the tree's stronger fragments


@dataclass(frozen=True)
class FeatureTableValues(Table):
    """What feature tables say, with a row for each of the run's features."""

    rt_s: Array
    ccs: Array
    charge: Array  # int64, or 0
    adduct: Array  # text
    compound: Array  # int64: equal for ions that the table takes for one compound, or -1
    group: Array  # int64: equal for features that it found to correlate, or -1
    abundance: Array  # float32 (features, samples): logarithms, centred and of length one; zeros if unknown

    @staticmethod
    def profiles(values: Array) -> Array:
        """The `abundance` of values (features, samples). What was not found counts as half the least that was."""
        found = np.where(values > 0, values, np.inf)
        logs = np.log(np.where(values > 0, values, found.min(axis=1, keepdims=True, initial=1e30) / 2))
        logs -= logs.sum(axis=1, keepdims=True) / max(logs.shape[1], 1)
        lengths = np.linalg.norm(logs, axis=1, keepdims=True)
        usable = (lengths > 1e-6) & (logs.shape[1] >= _LEAST_SAMPLES)
        return (usable * logs / np.maximum(lengths, 1e-6)).astype(np.float32)

    def support(self, first: Array, second: Array) -> Array:
        """By what factor the table favours that two features are one compound."""
        own, other = self.abundance[first], self.abundance[second]
        ratio = np.exp(np.interp((own * other).sum(axis=1), _CORRELATIONS, np.log(_THEIR_RATIOS)))
        ratio[~(own.any(axis=1) & other.any(axis=1))] = 1
        grouped = (self.group[first] >= 0) & (self.group[second] >= 0)
        ratio[grouped] *= np.where(self.group[first] == self.group[second], _SAME_GROUP, _OTHER_GROUP)[grouped]
        declared = (self.compound[first] >= 0) & (self.compound[first] == self.compound[second])
        return np.where(declared, np.maximum(ratio, _SAME_COMPOUND), ratio)


@dataclass(frozen=True)
class Run:
    """All but the readings have a row for each feature."""

    feature_id: Array
    method: Array  # int64: equal for features of one file whose times compare
    rt_s: Array  # NaN also for a feature that was not searched
    spectra: Fragments
    readings: IonHypotheses
    table: FeatureTableValues | None
