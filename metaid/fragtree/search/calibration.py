"""The mass accuracy of a run, estimated from a sample of its own features."""

import numpy as np

from metaid.chem.formula import ELECTRON_MASS, formula_mass
from metaid.core.columns import Array, offsets_of
from metaid.fragtree.search.formulas import find_hypotheses
from metaid.fragtree.search.model import TreeModel
from metaid.fragtree.search.settings import SearchSettings
from metaid.fragtree.training.reference import fit_fragments
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.peaks import clean_peaks, is_low_resolution
from metaid.fragtree.trees.tables import ScoringTables
from metaid.spectra.features import Features

SAMPLE_SIZE = 40
_MIN_SAMPLE = 8
_SAMPLE_MZ = 600.0  # below it a first search is quick and mostly right
_MAX_ROUNDS = 3
_SURE, _WELL_EXPLAINED = np.log(0.4), 0.5

# The test for rough masses looks at a few strong, light peaks of each spectrum. One is "usual" if the library's
# fragments within a few millidaltons of it make up a fair share of those of its nominal mass.
_LIGHT_MZ, _PEAKS_PER_SPECTRUM, _STRONG = 250.0, 6, 0.05
_NEAR_DA, _FAIR_SHARE = 0.005, 0.05
# The share of usual peaks: in library spectra under errors of 0.1 Da; and in clean, noisy and very noisy accurate runs.
_USUAL_IF_ROUGH, _USUAL_IF_ACCURATE, _RUN_PRIOR = 0.16, np.array([0.82, 0.55, 0.35]), np.array([0.85, 0.12, 0.03])
_ROUGH_ODDS = 150.0  # that it takes to refuse a run, unless its instrument's name says as much


def choose_sample(precursor_mz: Array) -> Array:
    """Places among a run's usable features, evenly spread over its masses."""
    order = np.argsort(precursor_mz, kind="stable")
    order = order[: max(SAMPLE_SIZE, np.count_nonzero(precursor_mz < _SAMPLE_MZ))]
    return np.sort(order[np.linspace(0, len(order) - 1, min(SAMPLE_SIZE, len(order))).astype(np.int64)])


def has_rough_masses(sample: Features, tables: ScoringTables) -> bool:
    """Whether the strong, light peaks miss the common fragments, as an ion trap's do whatever their decimals."""
    usual = np.concatenate([_find_usual_peaks(sample, row, tables) for row in range(len(sample))])
    hit, miss = np.log(_USUAL_IF_ACCURATE / _USUAL_IF_ROUGH), np.log((1 - _USUAL_IF_ACCURATE) / (1 - _USUAL_IF_ROUGH))
    for_accurate = np.logaddexp.reduce(usual.sum() * hit + (~usual).sum() * miss + np.log(_RUN_PRIOR))
    return bool(for_accurate < -np.log(2.0 if all(map(is_low_resolution, sample.instrument)) else _ROUGH_ODDS))


def _find_usual_peaks(sample: Features, row: int, tables: ScoringTables) -> Array:
    """For each of a feature's strong, light peaks, whether it is usual."""
    polarity = int(sample.polarity[row]) or 1
    peaks = clean_peaks(sample.mz[row], sample.intensity[row], sample.precursor_mz[row], polarity, Accuracy())
    mass, intensity = peaks.mass[1:], peaks.intensity[1:]
    usable = (mass < _LIGHT_MZ) & (intensity >= _STRONG * intensity.max(initial=0))
    mass = mass[usable][np.argsort(-intensity[usable], kind="stable")[:_PEAKS_PER_SPECTRUM]]
    table = tables.fragments(polarity)
    below = offsets_of(table.counts)

    def count_within(width_da: float) -> Array:
        start, stop = table.masses.searchsorted((mass - width_da, mass + width_da))
        return below[stop] - below[start]

    return count_within(_NEAR_DA) > _FAIR_SHARE * count_within(0.5)


def estimate_accuracy(sample: Features, model: TreeModel, settings: SearchSettings) -> Accuracy:
    """Search the sample, and measure the errors of the answers that are likely right.

    A run that is worse than the search assumed is searched again, since the window will have cut its errors short.
    """
    accuracy = assumed = Accuracy()
    for _ in range(_MAX_ROUNDS if len(sample) >= _MIN_SAMPLE else 0):
        measured = _measure(sample, model, settings, assumed)
        accuracy = measured or accuracy
        if measured and measured.is_within(assumed):
            break
        assumed = (measured or assumed).widened()
    return accuracy


def _measure(sample: Features, model: TreeModel, settings: SearchSettings, assumed: Accuracy) -> Accuracy | None:
    """None if too few features get a convincing answer."""
    features, hypotheses = find_hypotheses(sample, model, settings, [assumed] * len(sample))
    is_best = np.diff(hypotheses.feature, prepend=-1) > 0
    best = hypotheses.take(is_best & (hypotheses.score > _SURE) & (hypotheses.explained_intensity > _WELL_EXPLAINED))
    if len(best) < len(sample) / 4:
        return None
    polarity, roots = features.polarity[best.feature], best.tree.parent.values < 0
    true_mz = formula_mass(best.tree.formula.values[roots]) - polarity * ELECTRON_MASS
    return fit_fragments(assumed, best.tree, polarity).fitted_to_precursors(best.tree.mz.values[roots], true_mz)
