"""What the ranker sees of each candidate: a row of numbers for the whole, and one for each vertex of its tree.

The meaning and order of these columns belong to the scoring method's name: see `model.SCORING`.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from metaid.chem.adduct import Adduct
from metaid.chem.formula import BR, CL, NA, C, H, K, N, O, P, S, formula_vector, unsaturation
from metaid.core.columns import Array, offsets_of
from metaid.core.jit import jit
from metaid.fragtree.search.candidates import Candidates
from metaid.fragtree.search.prior import FormulaPrior
from metaid.fragtree.search.query import Query
from metaid.fragtree.trees.accuracy import SDS_IN_TOLERANCE, ppm_to_da
from metaid.fragtree.trees.forest import Forest
from metaid.fragtree.trees.graph import misfit
from metaid.fragtree.trees.keys import UNITS, contains, count_of, half_bonds, look_up, mass_of, masses_of, pack, unpack
from metaid.fragtree.trees.tables import ScoringTables

KNOWN_COLUMNS = slice(0, 2)  # of the whole: those that say whether the formula itself is a known one
_VERTEX_COLUMNS = 32
_WORST_SD_PPM = 5.0
_UNTAUGHT_SHARE = 0.1  # stands in for the share of an adduct that the model was not taught


def _steps(*formulas: str) -> Array:
    keys = pack(np.array([formula_vector(formula) for formula in formulas]))
    return np.concatenate([keys, -keys])


# A formula that no database holds is usually one step from several that some do.
_SMALL_STEPS = _steps("CH2", "O", "H2", "H2O", "C2H4", "CO", "CH2O", "C2H2O")
_LARGE_STEPS = _steps("C6H10O5", "C6H10O4", "C5H8O4", "C6H8O6", "C5H8", "C7H4O", "C9H6O2", "C3H2O3")


@dataclass(frozen=True)
class Description:
    whole: Array  # float32 (candidates, columns)
    vertices: Array  # float32 (vertices of all candidates, columns)
    offsets: Array  # where each candidate's vertices start; each has its root at least
    weight: (
        Array  # float32 (candidates,): of each vertex in the sum. Peaks are not independent, so many count for less.
    )


def describe(
    query: Query, candidates: Candidates, forest: Forest, tables: ScoringTables, prior: FormulaPrior
) -> Description:
    """`forest` has a tree for each candidate."""
    peaks = query.peaks
    offsets = offsets_of((forest.formula > 0).sum(axis=1))
    vertices = np.zeros((offsets[-1], _VERTEX_COLUMNS), np.float32)
    drift = np.zeros((len(candidates), 2))
    spectrum = peaks.mass, peaks.intensity / (peaks.intensity[1:].max(initial=0.0) or 1.0), peaks.tolerance_da
    lookups = tables.fragments(peaks.polarity).lookup, tables.root_losses.lookup, tables.losses.lookup
    bare = candidates.molecule + peaks.polarity * UNITS[H]
    trees = forest.formula, forest.parent, forest.rivals
    _describe_vertices(*trees, bare, peaks.polarity, *spectrum, *lookups, prior.known.lookup, vertices, drift)
    columns = [
        *_describe_molecules(candidates, prior),
        *_describe_precursor(query, candidates, drift),
        *_describe_trees(query, candidates, forest),
        *np.array([_describe_adduct(adduct, query.shares.get(adduct, _UNTAUGHT_SHARE)) for adduct in query.adducts])[
            candidates.adduct
        ].T,
    ]
    whole = np.empty((len(candidates), len(columns)), np.float32)
    for place, column in enumerate(columns):
        whole[:, place] = column
    return Description(whole, vertices, offsets, np.full(len(whole), (len(peaks) + 3) ** -0.6, np.float32))


def _describe_molecules(candidates: Candidates, prior: FormulaPrior) -> list[Array]:
    counts = unpack(candidates.molecule).astype(np.float64)
    carbons, rings, rare = counts[:, C] + 1, unsaturation(counts), counts[:, P:NA]
    neighbours = [
        prior.assess((candidates.molecule[:, None] + steps).ravel())[:, 3].reshape(len(counts), -1)
        for steps in (_SMALL_STEPS, _LARGE_STEPS)
    ]
    return [
        candidates.prior[:, 3] > 0,
        candidates.prior[:, 3],
        *np.maximum(candidates.prior[:, :3], -20).T,
        *(np.log1p(familiarity.sum(axis=1)) for familiarity in neighbours),
        (neighbours[0] > 0).sum(axis=1),
        *np.log1p(counts[:, [C, N, O]]).T,
        *np.minimum(counts[:, [H, N, O]].T / carbons, 3),
        np.log1p(np.maximum(rings, 0)),
        np.minimum(rings / carbons, 1.5),
        counts[:, N] == 0,
        *np.log1p(rare).T,
        (rare > 0).sum(axis=1),
    ]


def _describe_precursor(query: Query, candidates: Candidates, drift: Array) -> list[Array | float]:
    """`drift` is the error that each tree's fragments share: at the precursor, and its part that grows with mass."""
    peaks = query.peaks
    # A rounded precursor's error is measured against the worst that the ranker has met.
    ppm_da = max(float(ppm_to_da(1.0, query.precursor_mz)), query.precursor_sd_da / _WORST_SD_PPM)
    seen = not math.isnan(peaks.precursor_peak_mass)
    own_error_da = (peaks.precursor_peak_mass - masses_of(candidates.ion)) if seen else 0 * candidates.error_da
    own_sd_da = peaks.tolerance_da[0] / SDS_IN_TOLERANCE
    errors = np.array(
        [
            candidates.error_da / query.precursor_sd_da,
            candidates.error_da / (2 * ppm_da),
            (candidates.error_da - drift[:, 0]) / max(own_sd_da, query.precursor_sd_da),
            own_error_da / own_sd_da * 2,
            (own_error_da - drift[:, 0]) * seen / own_sd_da * 2,
            drift[:, 0] / own_sd_da * 2,
            drift[:, 1] / own_sd_da * 2,
        ]
    )
    return [
        *np.log1p(errors**2 / 2),
        np.minimum(np.abs(errors[0]), 5),
        math.log(query.precursor_sd_da / ppm_da),
        math.log(query.accuracy.tolerance_ppm),
        math.log(query.precursor_mz),
        math.sqrt(peaks.intensity[0]),
        seen,
        peaks.polarity,
        math.log(len(peaks)),
    ]


def _describe_trees(query: Query, candidates: Candidates, forest: Forest) -> list[Array]:
    peaks = query.peaks
    explained = forest.formula[:, 1:] > 0
    root_intensity = np.sqrt(peaks.intensity[1:])
    measures = np.array(
        [
            forest.score / len(peaks) ** 0.6,
            candidates.evidence,
            forest.explained_intensity(peaks),
            explained @ root_intensity / (root_intensity.sum() or 1.0),
            explained.sum(axis=1) / len(peaks),
        ]
    )
    behind = measures.max(axis=1, keepdims=True) - measures
    subformulas = np.log1p(unpack(candidates.ion)[:, N:].astype(np.float64)).sum(axis=1)
    return [*measures, *np.sqrt(behind), subformulas]


@cache
def _describe_adduct(adduct: Adduct, share: float) -> tuple[float, ...]:
    """Any adduct, as a mixture of those that the ranker was taught."""
    change = adduct.vector
    metal, halide = change[NA] + change[K] > 0, change[CL] + change[BR] > 0
    kinds = metal, change[K] > 0, change[N] > 0, change[O] < 0, not change.any(), halide, change[C] > 0, change[C] > 1
    return (*map(float, kinds), math.log(share))


@jit
def _fit_drift(formula: Array, mass: Array, intensity: Array, tolerance_da: Array) -> tuple[float, float]:
    """A line through a tree's mass errors, as an offset and a slope in daltons, pulled towards none."""
    w0, w1, w2, b0, b1 = 2.0, 0.0, 2.0 * mass[0] ** 2, 0.0, 0.0
    for peak in range(1, len(mass)):
        if formula[peak]:
            error = mass[peak] - mass_of(formula[peak])
            weight = 6 * intensity[peak] ** 0.3 / (1 + (SDS_IN_TOLERANCE * error / tolerance_da[peak]) ** 2)
            w0, w1, w2 = w0 + weight, w1 + weight * mass[peak], w2 + weight * mass[peak] ** 2
            b0, b1 = b0 + weight * error, b1 + weight * error * mass[peak]
    determinant = w0 * w2 - w1 * w1
    return (w2 * b0 - w1 * b1) / determinant, (w0 * b1 - w1 * b0) / determinant


@jit
def _describe_part(key: int, row: Array, start: int) -> None:
    """Seven columns on the composition of a fragment or a loss."""
    atoms = 1.0 + count_of(key, C) + count_of(key, N) + count_of(key, O)
    bonds = half_bonds(key)
    halogens = 0
    for element in range(S + 1, NA):
        halogens += count_of(key, element)
    row[start] = min(2.0, max(-1.0, bonds / (2 * atoms)))
    row[start + 1] = count_of(key, N) / atoms
    row[start + 2] = count_of(key, O) / atoms
    row[start + 3] = count_of(key, N) > 0
    row[start + 4] = min(2, count_of(key, P) + count_of(key, S))
    row[start + 5] = math.sqrt(halogens)
    row[start + 6] = count_of(key, NA) + count_of(key, K) > 0


@jit
def _describe_vertices(
    formula: Array,
    parent: Array,
    rivals: Array,
    bare: Array,
    polarity: int,
    mass: Array,
    intensity: Array,
    tolerance_da: Array,
    fragments: Array,
    root_losses: Array,
    losses: Array,
    known: Array,
    vertices: Array,
    drift: Array,
) -> None:
    """Fill `vertices`, whose roots stay zero, and `drift`. `bare` is each candidate's [M+H]+ or [M-H]-."""
    familiar = np.empty(len(mass), np.float64)
    for peak in range(len(mass)):
        familiar[peak] = 0.0
        for tree in range(len(formula)):
            familiar[peak] = max(familiar[peak], look_up(fragments, formula[tree, peak]))
    place = 0
    for tree in range(len(formula)):
        root = formula[tree, 0]
        offset, slope = _fit_drift(formula[tree], mass, intensity, tolerance_da)
        drift[tree, 0], drift[tree, 1] = offset + slope * mass[0], slope * mass[0]
        place += 1
        for peak in range(1, len(mass)):
            key, above = formula[tree, peak], formula[tree, parent[tree, peak]]
            if not key:
                continue
            row, error = vertices[place], mass[peak] - mass_of(key)
            precision = SDS_IN_TOLERANCE / tolerance_da[peak]
            neutral = key - polarity * UNITS[H]
            row[0], row[1] = math.log(intensity[peak]) + 7, math.sqrt(intensity[peak])
            row[2], row[3] = math.sqrt(mass[peak]), mass[peak] / mass[0]
            row[4], row[5] = (
                misfit(2 * error * precision),
                misfit(4 * (error - offset - slope * mass[peak]) * precision),
            )
            row[6], row[7] = look_up(fragments, key), familiar[peak] - look_up(fragments, key)
            row[8], row[9] = look_up(root_losses, root - key), look_up(losses, above - key)
            row[10] = look_up(known, neutral) if key != bare[tree] else 0.0
            row[11], row[12] = half_bonds(key) % 2 == 0, half_bonds(root - key) < 0
            row[13], row[14] = math.log(rivals[tree, peak]), above == root
            row[15], row[16] = key == bare[tree], not contains(bare[tree], key)
            row[17] = look_up(root_losses, bare[tree] - key) if contains(bare[tree], key) else 0.0
            _describe_part(key, row, 18)
            _describe_part(root - key, row, 25)
            place += 1
