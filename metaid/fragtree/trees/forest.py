"""The trees of one spectrum, one for each precursor formula."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from metaid.core.columns import Array, FloatArray, IntArray, Ragged, Table, offsets_of
from metaid.core.jit import jit
from metaid.fragtree.trees.graph import list_vertices, weigh_edges
from metaid.fragtree.trees.hypotheses import Trees
from metaid.fragtree.trees.keys import unpack
from metaid.fragtree.trees.peaks import PeakArrays, Peaks
from metaid.fragtree.trees.solve import solve
from metaid.fragtree.trees.tables import Lookups, ScoringTables


@dataclass(frozen=True)
class Forest(Table):
    """Trees over the same peaks, one in each row. Peak 0 is the precursor, which is the root."""

    score: FloatArray  # (trees,)
    formula: IntArray  # (trees, peaks): the key of the formula that explains the peak, or 0
    parent: IntArray  # (trees, peaks): the parent's peak
    n_formulas: IntArray  # (trees, peaks): how many subformulas of the root fit the peak

    def explained_intensity(self, peaks: Peaks) -> FloatArray:
        """The share of the fragment peaks' intensity that each tree explains."""
        return (self.formula[:, 1:] > 0) @ peaks.intensity[1:] / (peaks.intensity[1:].sum() or 1.0)


def grow_forest(roots: IntArray, peaks: Peaks, tables: ScoringTables) -> Forest:
    """Compute the best tree for each precursor ion. `roots` are the ions' keys."""
    score = np.zeros(len(roots))
    formula, parent, n_formulas = np.zeros((3, len(roots), len(peaks)), np.int64)
    _fill_forest(roots, peaks.arrays, tables.lookups(peaks.polarity), score, formula, parent, n_formulas)
    return Forest(score, formula, parent, n_formulas)


@jit
def _fill_forest(
    roots: IntArray,
    spectrum: PeakArrays,
    lookups: Lookups,
    score: FloatArray,
    formula: IntArray,
    parent: IntArray,
    n_formulas: IntArray,
) -> None:
    """Build and solve each root's graph, and write the tree into the columns of a `Forest`, which start as zeros."""
    for tree in range(len(roots)):
        keys, peaks, weights, size = list_vertices(roots[tree], spectrum, lookups)
        edges = weigh_edges(keys, peaks, weights, size, lookups.losses)
        chosen, parents, score[tree] = solve(edges, peaks, len(spectrum.mass))
        for vertex in range(size):
            peak = peaks[vertex]
            n_formulas[tree, peak] += 1
            if chosen[peak] == vertex:
                formula[tree, peak] = keys[vertex]
                parent[tree, peak] = parents[peak]


def joined(parts: Sequence[Array], dtype: DTypeLike = np.float32) -> Array:
    """Concatenate arrays into one of the given type. Unlike `np.concatenate`, it accepts an empty list."""
    return np.concatenate([np.zeros(0, dtype), *parts], dtype=dtype)


def collect_trees(forests: Sequence[Forest], spectra: Sequence[Peaks]) -> Trees:
    """Pack the forests of many spectra into one table of trees, in order, without their unexplained peaks."""
    tree_peaks = [peaks for forest, peaks in zip(forests, spectra, strict=True) for _ in range(len(forest))]
    keys = Ragged(
        joined([forest.formula.ravel() for forest in forests], np.int64),
        offsets_of([len(peaks) for peaks in tree_peaks]),
    )
    explained = keys.values > 0
    vertices = keys.where(explained)
    tree = vertices.owners
    parent_peaks = joined([forest.parent.ravel() for forest in forests], np.int64)[explained]
    # A parent's index among the vertices is the number of explained peaks before it in its tree.
    parents = offsets_of(explained)[keys.offsets[tree] + parent_peaks] - vertices.offsets[tree]
    return Trees(
        formula=vertices.with_values(unpack(vertices.values)),
        parent=vertices.with_values(np.where(parent_peaks < 0, -1, parents).astype(np.int16)),
        mz=vertices.with_values(joined([peaks.mz for peaks in tree_peaks], np.float64)[explained]),
        intensity=vertices.with_values(joined([peaks.intensity for peaks in tree_peaks], np.float32)[explained]),
    )
