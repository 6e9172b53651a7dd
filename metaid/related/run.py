"""The inputs from which a run's features are related: times, spectra, ion hypotheses and feature tables."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged, Table, TextArray
from metaid.spectra.cosine import TOLERANCE_DA, Fragments
from metaid.spectra.features import Features

_SAME_INTENSITY = 1e-3  # a relative difference
_SCALED_SHARE = 0.25  # of a file's spectra: if so many have one intensity, the file's spectra have been scaled
_LEAST_SAMPLES = 6  # with fewer samples, a correlation of abundances is not used
_LEAST_VARIATION = 1e-6  # a profile that is shorter than this before scaling counts as constant
# Points of a curve: at each correlation of log abundances, how much likelier it is between two ions of one compound
# than between features that merely elute together.
_CORRELATIONS = (0.2, 0.55, 0.8, 0.95)
_LIKELIHOOD_RATIOS = (0.05, 0.5, 2.5, 8.0)
# Factors on the odds that two features are one compound, from the table's own annotations.
_SAME_COMPOUND_FACTOR = 30.0
_SAME_GROUP_FACTOR = 4.0
_OTHER_GROUP_FACTOR = 0.2


@dataclass(frozen=True)
class IonHypotheses(Table):
    """One row for each ion hypothesis: a molecular formula and an adduct that a feature could have."""

    feature: IntArray  # int64, ascending: a row of the run's features
    formula: IntArray  # int16 (hypotheses, elements): of the molecule
    adduct: TextArray
    probability: FloatArray  # given only the feature's own spectrum and candidate structures
    fragment_mz: Ragged  # float64: the computed m/z of the stronger fragments in the hypothesis's tree
    fragment_formula: Ragged  # int16 (fragments, elements): of those ions
    # Its best few candidate structures by the feature's own spectrum, in no order.
    structure_key: Ragged  # uint32: equal for one structure
    structure_score: Ragged  # float32


@dataclass(frozen=True)
class Intensities(Table):
    """One row for each feature: how strong its scans show it to be. An intensity is 0 if it is unknown."""

    survey: FloatArray  # the height of the precursor's peak in the survey scan
    spectrum: FloatArray  # the total of the MS/MS peaks
    base_peak: FloatArray  # the strongest MS/MS peak

    @classmethod
    def of(cls, features: Features) -> Self:
        count, owners = len(features), features.ms1_mz.owners
        is_precursor = np.abs(features.ms1_mz.values - features.precursor_mz[owners]) <= TOLERANCE_DA
        survey = features.ms1_intensity.where(is_precursor).largest()
        total = np.bincount(features.mz.owners, features.intensity.values, count)
        return cls(survey, total.astype(np.float64), features.intensity.largest())

    def comparable(self, source: IntArray) -> Self:
        """Without the intensities of each source that scales its spectra, as to a base peak or a total of 100."""
        is_scaled = _is_repeated(self.base_peak, source) | _is_repeated(self.spectrum, source)
        survey = np.where(_is_repeated(self.survey, source), 0, self.survey)
        return replace(self, survey=survey, spectrum=np.where(is_scaled, 0, self.spectrum))


def _is_repeated(values: FloatArray, source: IntArray) -> BoolArray:
    """For each row, whether many of the positive values of its source are one and the same."""
    known = np.flatnonzero(values > 0)
    steps = np.column_stack([source[known], np.rint(np.log(values[known]) / _SAME_INTENSITY).astype(np.int64)])
    distinct, repeats = np.unique(steps, axis=0, return_counts=True)
    totals = np.bincount(source[known], minlength=source.max(initial=0) + 1)
    is_common = (repeats > 1) & (repeats >= _SCALED_SHARE * totals[distinct[:, 0]])
    return np.isin(source, distinct[is_common, 0])


@dataclass(frozen=True)
class FeatureTableValues(Table):
    """The values of the user's feature tables, with one row for each of the run's features."""

    rt_s: FloatArray
    ccs: FloatArray
    charge: IntArray  # int64; 0 if unknown
    adduct: TextArray
    compound: IntArray  # int64: equal for ions that the table assigns to one compound; -1 if unknown
    group: IntArray  # int64: equal for features that the table found to correlate; -1 if unknown
    abundance: FloatArray  # float32 (features, samples): see `profiles`
    mean_abundance: FloatArray  # over the samples; 0 if unknown

    @staticmethod
    def profiles(values: FloatArray) -> FloatArray:
        """Turn raw abundances (features, samples) into rows whose dot product is the correlation of their logarithms.

        A missing abundance counts as half the feature's smallest one. A row is all zeros if its abundances are unknown
        or constant, or if there are too few samples.
        """
        sample_count = values.shape[1]
        is_detected = values > 0
        smallest = np.where(is_detected, values, np.inf).min(axis=1, keepdims=True, initial=1e30)
        logs = np.log(np.where(is_detected, values, smallest / 2))
        logs -= logs.sum(axis=1, keepdims=True) / max(sample_count, 1)
        lengths = np.linalg.norm(logs, axis=1, keepdims=True)
        is_usable = (lengths > _LEAST_VARIATION) & (sample_count >= _LEAST_SAMPLES)
        return (is_usable * logs / np.maximum(lengths, _LEAST_VARIATION)).astype(np.float32)

    def support(self, first: IntArray, second: IntArray) -> FloatArray:
        """For each pair of features, the factor by which the table raises the odds that they are one compound."""
        factor = self._correlation_factor(first, second)
        both_grouped = (self.group[first] >= 0) & (self.group[second] >= 0)
        group_factor = np.where(self.group[first] == self.group[second], _SAME_GROUP_FACTOR, _OTHER_GROUP_FACTOR)
        factor[both_grouped] *= group_factor[both_grouped]
        same_compound = (self.compound[first] >= 0) & (self.compound[first] == self.compound[second])
        return np.where(same_compound, np.maximum(factor, _SAME_COMPOUND_FACTOR), factor)

    def _correlation_factor(self, first: IntArray, second: IntArray) -> FloatArray:
        """The likelihood ratio of each pair's correlation of abundances, or 1 if either feature has no profile."""
        first_profile, second_profile = self.abundance[first], self.abundance[second]
        correlation = (first_profile * second_profile).sum(axis=1)
        factor = np.exp(np.interp(correlation, _CORRELATIONS, np.log(_LIKELIHOOD_RATIOS)))
        both_known = first_profile.any(axis=1) & second_profile.any(axis=1)
        return np.where(both_known, factor, 1.0)


@dataclass(frozen=True)
class RunFeatures:
    """All the features of a run. Every field but `hypotheses` has one row for each feature."""

    feature_id: TextArray
    method: IntArray  # int64: equal for features whose retention times can be compared
    rt_s: FloatArray  # NaN if it is unknown, or if the feature was not searched
    spectra: Fragments
    intensities: Intensities
    hypotheses: IonHypotheses
    table: FeatureTableValues | None
