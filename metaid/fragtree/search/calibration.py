"""Calibration: estimating each run's mass accuracy from a sample of its own features.

A run is one input file. Its masses are called rough if they are too inaccurate to give formulas.
"""

import numpy as np

from metaid.chem.formula import ELECTRON_MASS, formula_mass
from metaid.core.columns import BoolArray, FloatArray, IntArray, TextArray, offsets_of
from metaid.fragtree.search.formulas import find_hypotheses
from metaid.fragtree.search.model import TreeModel
from metaid.fragtree.search.settings import MAX_MZ, SearchSettings
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.fragtree.trees.peaks import clean_peaks, is_low_resolution
from metaid.fragtree.trees.tables import ScoringTables
from metaid.spectra.features import OK, Features

ROUGH_MASSES = (
    "The fragment masses in this file are not accurate to a few millidaltons, as from an ion trap or a quadrupole; "
    "formulas need accurate masses. If they are accurate, give --ppm."
)

SAMPLE_SIZE = 40
_MIN_SAMPLE = 8
_SAMPLE_MZ = 600.0  # below it a first search is quick and mostly right
_MAX_ROUNDS = 3
_SURE, _WELL_EXPLAINED = np.log(0.4), 0.5  # the least score and explained intensity of a formula to measure from

# The test for rough masses looks at a few strong, light peaks of each spectrum. One is "usual" if the library's
# fragments within a few millidaltons of it make up a fair share of those of its nominal mass.
_LIGHT_MZ, _PEAKS_PER_SPECTRUM, _STRONG = 250.0, 6, 0.05
_NEAR_DA, _FAIR_SHARE = 0.005, 0.05
_USUAL_IF_ROUGH = 0.16  # the share of usual peaks in library spectra that were given errors of 0.1 Da
_USUAL_IF_ACCURATE = np.array([0.82, 0.55, 0.35])  # the share in clean, noisy and very noisy accurate runs
_RUN_PRIOR = np.array([0.85, 0.12, 0.03])  # how common those three kinds of accurate run are
# A run is refused at these odds of being rough: lower ones suffice if its instrument's name suggests low resolution.
_ROUGH_ODDS, _ROUGH_ODDS_IF_NAMED = 150.0, 2.0


def list_runs(source: TextArray, status: TextArray, precursor_mz: FloatArray, share: slice) -> dict[str, IntArray]:
    """Group the rows of the searchable features by source file, for the files that occur in `share`.

    A run includes its rows outside the share, so that every shard estimates the same accuracy.
    """
    rows: dict[str, list[int]] = {}
    for row in np.flatnonzero((status == OK) & (precursor_mz > 0) & (precursor_mz <= MAX_MZ)).tolist():
        rows.setdefault(source[row], []).append(row)
    needed = set(source[share])
    return {name: np.array(run) for name, run in rows.items() if name in needed}


def choose_sample(precursor_mz: FloatArray) -> IntArray:
    """Choose the indices of a sample of one run's features, spread evenly over its lighter precursors."""
    order = np.argsort(precursor_mz, kind="stable")
    order = order[: max(SAMPLE_SIZE, np.count_nonzero(precursor_mz < _SAMPLE_MZ))]
    return np.sort(order[np.linspace(0, len(order) - 1, min(SAMPLE_SIZE, len(order))).astype(np.int64)])


def has_rough_masses(sample: Features, tables: ScoringTables) -> bool:
    """Whether a run's masses are inaccurate, as an ion trap's are however many decimals they have.

    The strong, light peaks of such a run miss the masses of common fragments.
    """
    usual = np.concatenate([_find_usual_peaks(sample, row, tables) for row in range(len(sample))])
    hit = np.log(_USUAL_IF_ACCURATE / _USUAL_IF_ROUGH)
    miss = np.log((1 - _USUAL_IF_ACCURATE) / (1 - _USUAL_IF_ROUGH))
    for_accurate = np.logaddexp.reduce(usual.sum() * hit + (~usual).sum() * miss + np.log(_RUN_PRIOR))
    needed_odds = _ROUGH_ODDS_IF_NAMED if all(map(is_low_resolution, sample.instrument)) else _ROUGH_ODDS
    return bool(for_accurate < -np.log(needed_odds))


def _find_usual_peaks(sample: Features, row: int, tables: ScoringTables) -> BoolArray:
    """For each of a feature's strong, light peaks, whether it lies near common fragments of its nominal mass."""
    polarity = int(sample.polarity[row]) or 1
    peaks = clean_peaks(sample.mz[row], sample.intensity[row], sample.precursor_mz[row], polarity, Accuracy())
    mass, intensity = peaks.mass[1:], peaks.intensity[1:]
    usable = (mass < _LIGHT_MZ) & (intensity >= _STRONG * intensity.max(initial=0))
    mass = mass[usable][np.argsort(-intensity[usable], kind="stable")[:_PEAKS_PER_SPECTRUM]]
    table = tables.fragments(polarity)
    below = offsets_of(table.counts)

    def count_within(width_da: float) -> IntArray:
        start, stop = table.masses.searchsorted((mass - width_da, mass + width_da))
        return below[stop] - below[start]

    return count_within(_NEAR_DA) > _FAIR_SHARE * count_within(0.5)


def estimate_accuracy(
    sample: Features, model: TreeModel, settings: SearchSettings, first: tuple[Features, Hypotheses] | None = None
) -> Accuracy:
    """Estimate a run's accuracy: search the sample, and measure the errors of the formulas that are likely right.

    If the errors are larger than the search assumed, its windows cut some off, so it is repeated with wider ones.
    `first` is the result of the first search, under the default accuracy, if the caller has it.
    """
    accuracy = assumed = Accuracy()
    if len(sample) < _MIN_SAMPLE:
        return accuracy
    for number in range(_MAX_ROUNDS):
        found = first if first and not number else find_hypotheses(sample, model, settings, [assumed] * len(sample))
        measured = _measure_errors(*found, assumed)
        accuracy = measured or accuracy
        if measured and measured.is_within(assumed):
            break
        assumed = (measured or assumed).widened()
    return accuracy


def _measure_errors(features: Features, hypotheses: Hypotheses, assumed: Accuracy) -> Accuracy | None:
    """The accuracy that one search of the sample shows; None if too few features get a convincing formula."""
    is_best = np.diff(hypotheses.feature, prepend=-1) > 0
    best = hypotheses.take(is_best & (hypotheses.score > _SURE) & (hypotheses.explained_intensity > _WELL_EXPLAINED))
    if len(best) < len(features) / 4:
        return None
    polarity = features.polarity[best.feature]
    roots = best.tree.parent.values < 0
    true_mz = formula_mass(best.tree.formula.values[roots]) - polarity * ELECTRON_MASS
    return assumed.fitted_to_trees(best.tree, polarity).fitted_to_precursors(best.tree.mz.values[roots], true_mz)
