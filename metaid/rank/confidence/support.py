"""How well a spectrum supports any of its formula hypotheses.

The search for formulas returns the best of those that fit the precursor, whatever the fragments are. So "none of these"
is weighed here: the spectrum may be noise, a bare precursor, or another ion's, or its formula may have been missed.
"""

import numpy as np

from metaid.chem.formula import ELECTRON_MASS, N, O, formula_mass
from metaid.core.columns import FloatArray, IntArray, Ragged
from metaid.fragtree.trees.accuracy import ppm_to_da
from metaid.fragtree.trees.hypotheses import Hypotheses, Trees
from metaid.fragtree.trees.peaks import MAX_PEAKS
from metaid.rank.confidence.classifier import Classifier
from metaid.spectra.features import Features

LEAST_EXPLAINED = 0.25  # of the fragments' intensity; with less, a spectrum is mostly noise or another ion's
_MOST_LOG_RATIO = 7.0  # beyond it, simulated queries are too few to tell
_LEAST_LOSS_DA = 0.5
_LEAST_INTENSITY = 0.001  # of the strongest fragment's; trees leave weaker peaks out
_STRONG = 0.1  # of the strongest fragment's intensity


def weigh_support(
    classifier: Classifier, features: Features, tolerance_ppm: FloatArray, hypotheses: Hypotheses
) -> FloatArray:
    """For each feature, the log likelihood ratio of a real spectrum against junk; NaN if it has no hypothesis."""
    ratios = np.full(len(features), np.nan)
    if len(hypotheses):
        rows = np.unique(hypotheses.feature)
        found = classifier.log_ratio(describe_support(features, tolerance_ppm, hypotheses))
        # A spectrum that no hypothesis explains is junk by the definition that the classifier was taught.
        is_explained = np.isin(rows, hypotheses.feature[hypotheses.explained_intensity >= LEAST_EXPLAINED])
        ratios[rows] = np.clip(np.where(is_explained, found, -np.inf), -_MOST_LOG_RATIO, _MOST_LOG_RATIO)
    return ratios


def describe_support(features: Features, tolerance_ppm: FloatArray, hypotheses: Hypotheses) -> FloatArray:
    """The inputs of the classifier of support: a row for each feature that has hypotheses, in order.

    They say how much of the spectrum the best formula's tree explains, how exactly, and how easily chance would.
    """
    rows, firsts = np.unique(hypotheses.feature, return_index=True)
    features, best, tolerance_ppm = features.take(rows), hypotheses.take(firsts), tolerance_ppm[rows]
    peaks = _fragment_intensities(features)
    peak_count = np.minimum(peaks.lengths, MAX_PEAKS)
    explained = best.tree.parent.lengths - 1
    ion = best.tree.formula.values[best.tree.formula.offsets[:-1]]
    highest_tree_score = np.maximum.reduceat(hypotheses.tree_score, firsts)
    columns = [
        np.log1p(peak_count),
        np.log1p(peaks.where(peaks.values >= _STRONG).lengths),
        np.log1p(explained),
        explained / np.maximum(peak_count, 1),
        best.explained_intensity,
        np.maximum.reduceat(hypotheses.explained_intensity, firsts),
        np.arcsinh(best.tree_score),
        np.arcsinh(best.tree_score / np.maximum(explained, 1)),
        np.arcsinh(best.tree_score / (1 + peak_count) ** 0.6),
        np.arcsinh(highest_tree_score - best.tree_score),
        *_describe_trees(best.tree, features.polarity, tolerance_ppm),
        np.exp(best.score),
        best.known_bonus,
        np.log1p(np.diff(firsts, append=len(hypotheses))),
        np.log1p(ion[:, N:]).sum(axis=1),  # the more subformulas an ion has, the more peaks fit it by chance
        (ion[:, O + 1 :] > 0).sum(axis=1),
        np.log(features.precursor_mz),
        np.log(tolerance_ppm),
        features.polarity,
    ]
    return np.column_stack(columns).astype(np.float64)


def _fragment_intensities(features: Features) -> Ragged:
    """The intensities of the peaks that a tree may explain, relative to the strongest of them."""
    below = features.mz.values < features.precursor_mz[features.mz.owners] - _LEAST_LOSS_DA
    peaks = features.intensity.where(below)
    relative = peaks.values / peaks.largest()[peaks.owners]
    return peaks.with_values(relative).where(relative >= _LEAST_INTENSITY)


def _describe_trees(trees: Trees, polarity: IntArray, tolerance_ppm: FloatArray) -> list[FloatArray]:
    """The scatter of each tree's mass errors, and how near to the precursor its fragments reach."""
    count, roots = len(trees), trees.parent.offsets[:-1]
    is_fragment = trees.parent.values >= 0
    owners, mz = trees.parent.owners[is_fragment], trees.mz.values[is_fragment]
    weight = np.sqrt(trees.intensity.values[is_fragment])
    total = np.bincount(owners, weight, count) + 1e-9
    computed = formula_mass(trees.formula.values[is_fragment]) - polarity[owners] * ELECTRON_MASS
    error = (mz - computed) / ppm_to_da(tolerance_ppm[owners], mz)
    drift = np.bincount(owners, weight * error, count) / total
    scatter = np.sqrt(np.bincount(owners, weight * (error - drift[owners]) ** 2, count) / total)
    relative_mz = mz / trees.mz.values[roots][owners]
    mean_mz = np.bincount(owners, weight * relative_mz, count) / total
    highest_mz = trees.mz.where(is_fragment).with_values(relative_mz).largest()
    return [np.minimum(np.abs(drift), 1), scatter, highest_mz, mean_mz]
