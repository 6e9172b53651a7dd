"""Scoring candidate structures against a spectrum, and explaining its peaks."""

from dataclasses import dataclass

import numpy as np

from metaid.chem.graph import Graphs
from metaid.columns import Array, Ragged, blocks
from metaid.fragments.autodiff import Tape
from metaid.fragments.cleavage import NONE
from metaid.fragments.ions import ion_formulas
from metaid.fragments.layout import Layout
from metaid.fragments.likelihood import NOISE_FLOOR, peak_probabilities, total_intensity
from metaid.fragments.model import FragmentModel, Vocabulary
from metaid.fragments.network import Prediction, predict
from metaid.fragments.peaks import Peaks, Spectra, clean

SCORE_NAMES = (
    *("evidence", "likelihood", "peak_likelihood", "heavy_likelihood"),
    *("overlap", "cosine", "observed", "explained"),
)
_BATCH = 48
_WORKING_BYTES = 30 << 20
_MIN_SHOWN_INTENSITY = 1e-3


@dataclass(frozen=True)
class Explanation:
    predicted_mz: Array  # ascending, without the precursor
    predicted_intensity: Array  # relative to the strongest
    peak: Array  # the places of the explained peaks among the measured ones, ascending
    formula: Array  # int16 (explained peaks, elements): the ion's
    atoms: Ragged  # for each explained peak, the atoms of its likeliest fragment; none if no cleavage gives the ion


class FragmentScorer:
    """A model unpacked for use. Threads may share it."""

    def __init__(self, model: FragmentModel) -> None:
        self._vocabulary = Vocabulary.of(model)
        self._weights = self._vocabulary.unpack(model)
        # Once glibc has freed a block this large, it stops handing each batch's memory back to be faulted in afresh.
        np.empty(_WORKING_BYTES, np.uint8)

    def _predict(self, graphs: Graphs, peaks: Peaks) -> tuple[Layout, Prediction]:
        layout, rows = self._vocabulary.lay_out(graphs, peaks)
        return layout, predict(Tape(), self._weights, layout, rows)

    def score(self, graphs: Graphs, spectrum: Spectra) -> Array:
        """float32 (candidates, SCORE_NAMES); higher is better. `spectrum` has one row, or one for each candidate."""
        if len(spectrum) not in (1, len(graphs)):
            raise ValueError(f"{len(spectrum)} spectra for {len(graphs)} candidates: give one, or one for each")
        peaks, which = clean(spectrum), np.arange(len(graphs)) * (len(spectrum) > 1)
        scores = np.zeros((len(graphs), len(SCORE_NAMES)), np.float32)
        # BLAS rounds a row according to its place in the batch, so batches follow an order of their own.
        parts = zip(graphs.atoms, graphs.bonds, spectrum.adduct[which], strict=True)
        content = [(atoms.tobytes(), bonds.tobytes(), adduct) for atoms, bonds, adduct in parts]
        order = np.array(sorted(range(len(graphs)), key=content.__getitem__))
        for rows in (order[block] for block in blocks(len(graphs), _BATCH)):
            scores[rows] = _compare(*self._predict(graphs.take(rows), peaks.take(which[rows])))
        return scores

    def explain(self, graph: Graphs, spectrum: Spectra) -> Explanation:
        """Both tables have one row."""
        layout, prediction = self._predict(graph, clean(spectrum))
        roots, matches = prediction.ions.value, layout.matches
        intensity = (roots / roots.max(initial=1e-20)) ** 2
        shown = np.flatnonzero(intensity >= _MIN_SHOWN_INTENSITY)
        shown = shown[np.argsort(layout.ion_mz.values[shown])]
        likeliest_first = np.argsort(-roots[matches.ion] * matches.closeness, kind="stable")
        peak, first = np.unique(matches.peak[likeliest_first], return_index=True)
        ions = matches.ion[likeliest_first[first]]
        return Explanation(
            layout.ion_mz.values[shown],
            intensity[shown],
            layout.peaks.source[0, peak],
            ion_formulas(layout.cores, layout.ions, self._vocabulary.common, layout.precursors, ions),
            Ragged.of([_likeliest_atoms(layout, prediction, ion) for ion in ions], np.uint8),
        )


def _likeliest_atoms(layout: Layout, prediction: Prediction, ion: int) -> Array:
    gives_ion = layout.ions.of_core[layout.cores.piece_core.ravel()] == ion
    if not gives_ion.any():
        return np.zeros(0, np.int64)
    groups = layout.cores.piece_groups[(prediction.pieces * gives_ion).sum(axis=1).argmax()]
    return np.setdiff1d(np.arange(len(layout.atom_owner)), layout.cleavages.group_atoms[groups[groups != NONE]])


def _compare(layout: Layout, prediction: Prediction) -> Array:
    """The scores that docs/fragment-model.md defines, in the order of SCORE_NAMES."""
    weight, count = layout.peaks.weight, layout.peaks.count
    intensity = prediction.ions.value.astype(np.float64)
    total = total_intensity(layout, intensity)
    probability = peak_probabilities(layout, intensity, total)
    gain = np.log1p(probability / NOISE_FLOOR)
    heavy = weight * np.where(weight > 0, layout.peaks.mz, 0) ** 2
    norms = np.sqrt(total_intensity(layout, intensity**2) * (weight**2).sum(axis=1)) / total
    scores = [
        np.sqrt(count) * (weight**0.75 * probability**0.25).sum(axis=1),
        (weight * gain).sum(axis=1),
        gain.sum(axis=1) / np.maximum(count, 1),
        (heavy * gain).sum(axis=1) / np.maximum(heavy.sum(axis=1), 1e-20),
        np.sqrt(weight * probability).sum(axis=1),
        (weight * probability).sum(axis=1) / np.maximum(norms, 1e-20),
        probability.sum(axis=1),
        (weight * probability / (probability + NOISE_FLOOR)).sum(axis=1),
    ]
    return np.stack(scores, axis=1)
