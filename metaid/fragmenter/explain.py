"""A candidate's predicted spectrum, and the substructure behind each measured peak."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from metaid.chem.graph import Graphs
from metaid.core.columns import FloatArray, IntArray, Ragged, blocks, offsets_of
from metaid.fragmenter.cleavage import NONE
from metaid.fragmenter.ions import ion_formulas
from metaid.fragmenter.layout import Layout
from metaid.fragmenter.network import IonIntensities
from metaid.fragmenter.peaks import MAX_PEAKS, PeakTable, Spectra, clean
from metaid.fragmenter.score import FragmentScorer

_BATCH = 48
_MIN_SHOWN_INTENSITY = 1e-3


@dataclass(frozen=True)
class Explanation:
    """One structure's predicted spectrum, and the measured peaks that it explains."""

    predicted_mz: FloatArray  # ascending, without the precursor
    predicted_intensity: FloatArray  # relative to the strongest
    peak: IntArray  # the places of the explained peaks among the measured ones, ascending
    formula: IntArray  # int16 (explained peaks, elements): the ion's
    atoms: Ragged  # for each explained peak, the atoms of its likeliest fragment; none if no cleavage gives the ion


class Explainer(FragmentScorer):
    """A scorer that can also say which substructure gives each peak."""

    def explain(self, graph: Graphs, spectrum: Spectra) -> Explanation:
        """Explain one spectrum by one structure. Both tables have one row."""
        return next(self.explain_all(graph, clean(spectrum)))

    def explain_all(self, graphs: Graphs, peaks: PeakTable) -> Iterator[Explanation]:
        """Explain spectrum i by structure i. Working in batches is far quicker than calling `explain` on each."""
        for rows in blocks(len(graphs), _BATCH):
            yield from self._explain_batch(*self._predict(graphs.take(rows), peaks.take(rows)))

    def _explain_batch(self, layout: Layout, prediction: IonIntensities) -> Iterator[Explanation]:
        """Assign each matched peak the ion that contributes most to it, and split the results by molecule."""
        roots = prediction.ions.value  # square roots of intensities
        matches = layout.matches
        likeliest_first = np.argsort(-roots[matches.ion] * matches.closeness, kind="stable")
        peak, first = np.unique(matches.peak[likeliest_first], return_index=True)
        ions = matches.ion[likeliest_first[first]]
        formulas = ion_formulas(layout.cores, layout.ions, self._index.common, layout.precursors, ions)
        atoms = _likeliest_atoms(layout, prediction.pieces, ions)
        places = layout.peaks.source.ravel()[peak]
        ends = pairwise(np.searchsorted(peak // MAX_PEAKS, np.arange(len(layout.ion_mz) + 1)))
        for mz, own_roots, (start, stop) in zip(layout.ion_mz, layout.ion_mz.with_values(roots), ends, strict=True):
            intensity = (own_roots / own_roots.max(initial=1e-20)) ** 2
            shown = np.flatnonzero(intensity >= _MIN_SHOWN_INTENSITY)
            shown = shown[np.argsort(mz[shown])]
            own = slice(start, stop)
            yield Explanation(mz[shown], intensity[shown], places[own], formulas[own], atoms.take(own))


def _likeliest_atoms(layout: Layout, contributions: FloatArray, ions: IntArray) -> Ragged:
    """For each ion, the atoms of the piece that contributes most to it, numbered within their molecule."""
    wanted = np.zeros(len(layout.ion_owner) + 1, bool)  # the last is for NONE
    wanted[ions] = True
    core = layout.cores.piece_core.ravel()
    piece, shift = np.nonzero(wanted[layout.ions.of_core][core])
    ion, contribution = layout.ions.of_core[core[piece], shift], contributions[piece, shift]
    most = np.zeros(len(wanted), contribution.dtype)
    best = np.full(len(wanted), len(core))  # each ion's first piece that contributes `most`
    np.maximum.at(most, ion, contribution)
    np.minimum.at(best, ion[contribution == most[ion]], piece[contribution == most[ion]])
    found = np.flatnonzero(best[ions] < len(core))
    # Start from all the atoms of each ion's molecule, and strike out those of the groups that have left.
    starts = offsets_of(np.bincount(layout.atom_owner.ravel()))
    owner = layout.ion_owner[ions[found]]
    stays = np.zeros((len(ions), np.diff(starts).max()), bool)
    stays[found] = np.arange(stays.shape[1]) < np.diff(starts)[owner, None]
    groups = layout.cores.piece_groups[best[ions[found]]]
    row, column = np.nonzero(groups != NONE)
    left = layout.cleavages.group_atoms[groups[row, column]]
    row = row[np.nonzero(left != NONE)[0]]
    stays[found[row], left[left != NONE] - starts[owner[row]]] = False
    return Ragged(np.nonzero(stays)[1].astype(np.uint8), offsets_of(stays.sum(axis=1)))
