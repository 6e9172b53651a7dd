"""The mass accuracy of a run, estimated from a sample of its own features."""

from dataclasses import replace

import numpy as np

from metaid.chem.formula import ELECTRON_MASS, formula_mass
from metaid.columns import Array
from metaid.features import Features
from metaid.fragtree.accuracy import Accuracy, ppm_to_da
from metaid.fragtree.model import TreeModel
from metaid.fragtree.peaks import clean_peaks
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
    near = total = 0
    for row in range(len(sample)):
        polarity = int(sample.polarity[row]) or 1
        peaks = clean_peaks(sample.mz[row], sample.intensity[row], sample.precursor_mz[row], polarity, Accuracy())
        mass, intensity = peaks.mass[1:], peaks.intensity[1:]
        strongest = np.argsort(-intensity, kind="stable")[:_PEAKS_PER_SPECTRUM]
        mass = mass[strongest][
            (mass[strongest] < _LIGHT_MZ) & (intensity[strongest] >= _STRONG * intensity.max(initial=0))
        ]
        table = tables.fragments(polarity)
        common, window_da = table.masses[table.counts * table.scale >= _COMMON_STRUCTURES], ppm_to_da(_NEAR_PPM, mass)
        near += int(np.count_nonzero(common.searchsorted(mass + window_da) > common.searchsorted(mass - window_da)))
        total += len(mass)
    for_rough = (total - near) * np.log((1 - _NEAR_IF_ROUGH) / (1 - _NEAR_IF_ACCURATE))
    return bool(for_rough + near * np.log(_NEAR_IF_ROUGH / _NEAR_IF_ACCURATE) > _ROUGH_LOG_ODDS)


def estimate_accuracy(sample: Features, model: TreeModel, settings: SearchSettings) -> Accuracy:
    """Search the sample, and measure the errors of the answers that are likely right.

    A run that is worse than the search assumed is searched again, since the window will have cut its errors short.
    """
    accuracy = Accuracy()
    for _ in range(_MAX_ROUNDS if len(sample) >= _MIN_SAMPLE else 0):
        features, hypotheses = find_hypotheses(sample, model, settings, [accuracy] * len(sample))
        is_best = np.diff(hypotheses.feature, prepend=-1) > 0
        best = hypotheses.take(
            is_best & (hypotheses.score > _SURE) & (hypotheses.explained_intensity > _WELL_EXPLAINED)
        )
        polarity, roots = features.polarity[best.feature], best.tree.parent.values < 0
        true_mz = formula_mass(best.tree.formula.values[roots]) - polarity * ELECTRON_MASS
        assumed = accuracy
        accuracy = fit_fragments(assumed, best.tree, polarity).fitted_to_precursors(best.tree.mz.values[roots], true_mz)
        if len(best) < len(sample) / 4:  # too few fitted to measure by: look wider
            accuracy = replace(
                assumed, tolerance_ppm=1.5 * assumed.tolerance_ppm, precursor_sd_ppm=1.5 * assumed.precursor_sd_ppm
            )
        elif accuracy.is_within(assumed):
            break
    return accuracy
