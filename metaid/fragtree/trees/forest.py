"""The trees of one spectrum, one for each precursor formula."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import Array, Ragged, Table, offsets_of
from metaid.core.jit import jit
from metaid.fragtree.trees.graph import list_vertices, weigh_edges
from metaid.fragtree.trees.hypotheses import Trees
from metaid.fragtree.trees.keys import unpack
from metaid.fragtree.trees.peaks import Peaks
from metaid.fragtree.trees.solve import solve
from metaid.fragtree.trees.tables import ScoringTables


@dataclass(frozen=True)
class Forest(Table):
    score: Array  # (trees,)
    formula: Array  # (trees, peaks): the key that explains the peak, or 0; the root's comes first
    parent: Array  # (trees, peaks): a peak
    rivals: Array  # (trees, peaks): how many subformulas fit the peak

    def explained_intensity(self, peaks: Peaks) -> Array:
        return (self.formula[:, 1:] > 0) @ peaks.intensity[1:] / (peaks.intensity[1:].sum() or 1.0)


def grow_forest(roots: Array, peaks: Peaks, tables: ScoringTables) -> Forest:
    shape = len(roots), len(peaks)
    forest = Forest(np.zeros(len(roots)), *np.zeros((3, *shape), np.int64))
    lookups = tables.fragments(peaks.polarity).lookup, tables.root_losses.lookup, tables.losses.lookup
    columns = forest.score, forest.formula, forest.parent, forest.rivals
    _grow(roots, peaks.mass, peaks.intensity, peaks.tolerance_da, *lookups, *columns)
    return forest


@jit
def _grow(
    roots: Array,
    mass: Array,
    intensity: Array,
    tolerance_da: Array,
    fragments: Array,
    root_losses: Array,
    losses: Array,
    score: Array,
    formula: Array,
    parent: Array,
    rivals: Array,
) -> None:
    for tree in range(len(roots)):
        keys, peaks, weights, size = list_vertices(roots[tree], mass, intensity, tolerance_da, fragments, root_losses)
        chosen, parents, score[tree] = solve(weigh_edges(keys, peaks, weights, size, losses), peaks, len(mass))
        for vertex in range(size):
            peak = peaks[vertex]
            rivals[tree, peak] += 1
            if chosen[peak] == vertex:
                formula[tree, peak], parent[tree, peak] = keys[vertex], parents[peak]


def joined(parts: Sequence[Array], dtype: type = np.float32) -> Array:
    """One column from any number of pieces, even none."""
    return np.concatenate([np.zeros(0, dtype), *parts], dtype=dtype)


def collect_trees(forests: Sequence[Forest], spectra: Sequence[Peaks]) -> Trees:
    """The trees of many spectra, in order, without their unexplained peaks."""
    pairs = [(peaks, len(forest)) for forest, peaks in zip(forests, spectra, strict=True)]
    keys = Ragged(
        joined([forest.formula.ravel() for forest in forests], np.int64),
        offsets_of([len(peaks) for peaks, trees in pairs for _ in range(trees)]),
    )
    explained = keys.values > 0
    vertices = keys.where(explained)
    parent_peaks = joined([forest.parent.ravel() for forest in forests], np.int64)[explained]
    places = offsets_of(explained)[keys.offsets[vertices.owners] + parent_peaks] - vertices.offsets[vertices.owners]
    mz = joined([peaks.mz for peaks, trees in pairs for _ in range(trees)], np.float64)
    intensity = joined([peaks.intensity for peaks, trees in pairs for _ in range(trees)], np.float32)
    columns = (
        unpack(vertices.values),
        np.where(parent_peaks < 0, -1, places).astype(np.int16),
        mz[explained],
        intensity[explained],
    )
    return Trees(*map(vertices.with_values, columns))
