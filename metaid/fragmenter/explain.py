"""A candidate's predicted spectrum, and the substructure behind each measured peak."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from metaid.chem.graph import Graphs
from metaid.core.columns import Array, Ragged, blocks, offsets_of
from metaid.fragmenter.cleavage import NONE
from metaid.fragmenter.ions import ion_formulas
from metaid.fragmenter.layout import Layout
from metaid.fragmenter.peaks import MAX_PEAKS, Peaks, Spectra, clean
from metaid.fragmenter.score import FragmentScorer

_BATCH = 48
_MIN_SHOWN_INTENSITY = 1e-3


@dataclass(frozen=True)
class Explanation:
    predicted_mz: Array  # ascending, without the precursor
    predicted_intensity: Array  # relative to the strongest
    peak: Array  # the places of the explained peaks among the measured ones, ascending
    formula: Array  # int16 (explained peaks, elements): the ion's
    atoms: Ragged  # for each explained peak, the atoms of its likeliest fragment; none if no cleavage gives the ion


class Explainer(FragmentScorer):
    def explain(self, graph: Graphs, spectrum: Spectra) -> Explanation:
        """Both tables have one row."""
        return next(self.explain_all(graph, clean(spectrum)))

    def explain_all(self, graphs: Graphs, peaks: Peaks) -> Iterator[Explanation]:
        """For each row of both tables, in a fraction of the time of one by one."""
        for rows in blocks(len(graphs), _BATCH):
            layout, prediction = self._predict(graphs.take(rows), peaks.take(rows))
            roots, matches = prediction.ions.value, layout.matches
            likeliest_first = np.argsort(-roots[matches.ion] * matches.closeness, kind="stable")
            peak, first = np.unique(matches.peak[likeliest_first], return_index=True)
            ions = matches.ion[likeliest_first[first]]
            formulas = ion_formulas(layout.cores, layout.ions, self._vocabulary.common, layout.precursors, ions)
            atoms, places = _likeliest_atoms(layout, prediction.pieces, ions), layout.peaks.source.ravel()[peak]
            ends = pairwise(np.searchsorted(peak // MAX_PEAKS, np.arange(len(layout.ion_mz) + 1)))
            for mz, own, (start, stop) in zip(layout.ion_mz, layout.ion_mz.with_values(roots), ends, strict=True):
                intensity = (own / own.max(initial=1e-20)) ** 2
                shown = np.flatnonzero(intensity >= _MIN_SHOWN_INTENSITY)
                shown, some = shown[np.argsort(mz[shown])], slice(start, stop)
                yield Explanation(mz[shown], intensity[shown], places[some], formulas[some], atoms.take(some))


def _likeliest_atoms(layout: Layout, contributions: Array, ions: Array) -> Ragged:
    """For each ion, the atoms of the piece that contributes most to it, numbered within their molecule."""
    wanted = np.zeros(len(layout.ion_owner) + 1, bool)  # the last is for NONE
    wanted[ions] = True
    core = layout.cores.piece_core.ravel()
    piece, shift = np.nonzero(wanted[layout.ions.of_core][core])
    ion, contribution = layout.ions.of_core[core[piece], shift], contributions[piece, shift]
    most, best = np.zeros(len(wanted), contribution.dtype), np.full(len(wanted), len(core))
    np.maximum.at(most, ion, contribution)
    np.minimum.at(best, ion[contribution == most[ion]], piece[contribution == most[ion]])
    found = np.flatnonzero(best[ions] < len(core))
    starts, owner = offsets_of(np.bincount(layout.atom_owner.ravel())), layout.ion_owner[ions[found]]
    stays = np.zeros((len(ions), np.diff(starts).max()), bool)
    stays[found] = np.arange(stays.shape[1]) < np.diff(starts)[owner, None]
    groups = layout.cores.piece_groups[best[ions[found]]]
    row, column = np.nonzero(groups != NONE)
    left = layout.cleavages.group_atoms[groups[row, column]]
    row = row[np.nonzero(left != NONE)[0]]
    stays[found[row], left[left != NONE] - starts[owner[row]]] = False
    return Ragged(np.nonzero(stays)[1].astype(np.uint8), offsets_of(stays.sum(axis=1)))
