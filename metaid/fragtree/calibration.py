"""The mass accuracy of a run, estimated from a sample of its own features."""


import numpy as np

from metaid.chem.formula import ELECTRON_MASS, formula_mass
from metaid.columns import Array
from metaid.features import Features
from metaid.fragtree.accuracy import Accuracy, ppm_to_da
from metaid.fragtree.model import TreeModel
from metaid.fragtree.peaks import clean_peaks, is_low_resolution
from metaid.fragtree.reference import fit_fragments
from metaid.fragtree.search import find_hypotheses
from metaid.fragtree.settings import SearchSettings
from metaid.fragtree.tables import ScoringTables

SAMPLE_SIZE = 40
_MIN_SAMPLE = 8
_SAMPLE_MZ = 600.0  # below it a first search is quick and mostly right
_MAX_ROUNDS = 3
_SURE, _WELL_EXPLAINED = np.log(0.4), 0.5

# Most strong, light peaks lie this close to a common fragment, but few do if the masses are rough.
_LIGHT_MZ, _PEAKS_PER_SPECTRUM, _STRONG, _COMMON_STRUCTURES, _NEAR_PPM = 200.0, 8, 0.1, 10, 25.0
_NEAR_IF_ACCURATE, _NEAR_IF_ROUGH = 0.6, 0.15
_ROUGH_LOG_ODDS = 4.5  # that it takes to refuse a run


def choose_sample(precursor_mz: Array) -> Array:
    """Places among a run's usable features, evenly spread over its masses."""
    order = np.argsort(precursor_mz, kind="stable")
    order = order[: max(SAMPLE_SIZE, np.count_nonzero(precursor_mz < _SAMPLE_MZ))]
    return np.sort(order[np.linspace(0, len(order) - 1, min(SAMPLE_SIZE, len(order))).astype(np.int64)])


def has_rough_masses(sample: Features, tables: ScoringTables) -> bool:
    """Whether the strong, light peaks miss the common fragments, as an ion trap's do whatever their decimals."""
    near = np.concatenate([_near_common_fragments(sample, row, tables) for row in range(len(sample))])
    odds = np.log(np.where(near, _NEAR_IF_ROUGH / _NEAR_IF_ACCURATE, (1 - _NEAR_IF_ROUGH) / (1 - _NEAR_IF_ACCURATE)))
    return bool(odds.sum() > (0 if all(map(is_low_resolution, sample.instrument)) else _ROUGH_LOG_ODDS))


def _near_common_fragments(sample: Features, row: int, tables: ScoringTables) -> Array:
    """For each strong, light peak of a feature, whether it is."""
    polarity = int(sample.polarity[row]) or 1
    peaks = clean_peaks(sample.mz[row], sample.intensity[row], sample.precursor_mz[row], polarity, Accuracy())
    strongest = 1 + np.argsort(-peaks.intensity[1:], kind="stable")[:_PEAKS_PER_SPECTRUM]
    mass, intensity = peaks.mass[strongest], peaks.intensity[strongest]
    mass = mass[(mass < _LIGHT_MZ) & (intensity >= _STRONG * intensity.max(initial=0))]
    table, window_da = tables.fragments(polarity), ppm_to_da(_NEAR_PPM, mass)
    common = table.masses[table.counts * table.scale >= _COMMON_STRUCTURES]
    return common.searchsorted(mass + window_da) > common.searchsorted(mass - window_da)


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
