"""The inputs of the formula ranker: one row of numbers for each candidate, and one for each vertex of its tree.

Saved models depend on the meaning and order of these columns, so a change needs a new `model.SCORING`.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from metaid.chem.adduct import Adduct
from metaid.chem.formula import BR, CL, NA, C, H, K, N, O, P, S, formula_vector, unsaturation
from metaid.core.columns import BoolArray, FloatArray, IntArray, offsets_of
from metaid.core.jit import jit
from metaid.fragtree.search.candidates import FormulaCandidates
from metaid.fragtree.search.prior import FAMILIARITY, LOG_PROBABILITIES, FormulaPrior
from metaid.fragtree.search.query import Query
from metaid.fragtree.trees.accuracy import SDS_IN_TOLERANCE, ppm_to_da
from metaid.fragtree.trees.forest import Forest
from metaid.fragtree.trees.graph import misfit
from metaid.fragtree.trees.keys import UNITS, contains, count_of, half_bonds, look_up, mass_of, masses_of, pack, unpack
from metaid.fragtree.trees.peaks import PeakArrays
from metaid.fragtree.trees.tables import Lookups, ScoringTables

KNOWN_COLUMNS = slice(0, 2)  # the columns of `Description.whole` that say whether the formula is a known one
_WORST_SD_PPM = 5.0  # the least accurate precursors that the formula ranker is trained on
_UNTRAINED_SHARE = 0.1  # stands in for the share of an adduct that the model was not trained on

# The columns of a vertex. The "plain ion" is the candidate molecule's [M+H]+ or [M-H]-, whatever its adduct.
_LOG_INTENSITY = 0
_SQRT_INTENSITY = 1
_SQRT_MASS = 2
_SHARE_OF_PRECURSOR_MASS = 3
_MASS_MISFIT = 4
_MASS_MISFIT_AFTER_DRIFT = 5
_FRAGMENT_FAMILIARITY = 6
_FAMILIARITY_SHORTFALL = 7  # against the most familiar formula that any candidate's tree gives this peak
_ROOT_LOSS_FAMILIARITY = 8
_EDGE_LOSS_FAMILIARITY = 9
_MOLECULE_FAMILIARITY = 10  # of the neutral fragment, among the known formulas
_IS_RADICAL = 11
_ROOT_LOSS_IS_OVERSATURATED = 12
_LOG_FORMULAS_OF_PEAK = 13
_IS_CHILD_OF_ROOT = 14
_IS_PLAIN_ION = 15
_EXCEEDS_PLAIN_ION = 16  # it holds atoms that only the adduct can supply
_PLAIN_ION_LOSS_FAMILIARITY = 17
_FRAGMENT_COMPOSITION = 18  # the first of seven columns
_ROOT_LOSS_COMPOSITION = 25  # the first of seven columns
_VERTEX_COLUMNS = 32

# The seven columns of a composition, counted from its first.
_UNSATURATION = 0
_NITROGEN_SHARE = 1
_OXYGEN_SHARE = 2
_HAS_NITROGEN = 3
_PHOSPHORUS_AND_SULFUR = 4
_HALOGENS_AND_SILICON = 5
_HAS_METAL = 6


def _steps(*formulas: str) -> IntArray:
    """The keys that add, and that remove, each of these formulas."""
    keys = pack(np.array([formula_vector(formula) for formula in formulas]))
    return np.concatenate([keys, -keys])


# A formula that no database holds is usually one step from several that some do.
_SMALL_STEPS = _steps("CH2", "O", "H2", "H2O", "C2H4", "CO", "CH2O", "C2H2O")
_LARGE_STEPS = _steps("C6H10O5", "C6H10O4", "C5H8O4", "C6H8O6", "C5H8", "C7H4O", "C9H6O2", "C3H2O3")


@dataclass(frozen=True)
class Description:
    """The formula ranker's inputs for a list of candidates."""

    whole: FloatArray  # float32 (candidates, columns): of each candidate as a whole
    vertices: FloatArray  # float32 (vertices of all candidates, columns)
    offsets: IntArray  # where each candidate's vertices start; each has its root at least
    # float32 (candidates,): multiplies the sum over the vertices. Peaks are not independent, so it falls with more.
    weight: FloatArray


class _CandidateTrees(NamedTuple):
    """The columns of a `Forest` that the compiled loop reads, and the key of each candidate's plain ion."""

    formula: IntArray
    parent: IntArray
    n_formulas: IntArray
    plain_ion: IntArray


class _TreeDrift(NamedTuple):
    """For each tree, the mass error that its fragments share, extrapolated to the precursor's mass."""

    total_da: FloatArray
    proportional_da: FloatArray  # the part that grows with mass


def describe(
    query: Query, candidates: FormulaCandidates, forest: Forest, tables: ScoringTables, prior: FormulaPrior
) -> Description:
    """Compute the formula ranker's inputs. `forest` has a tree for each candidate."""
    peaks = query.peaks
    offsets = offsets_of((forest.formula > 0).sum(axis=1))
    vertices = np.zeros((offsets[-1], _VERTEX_COLUMNS), np.float32)
    drift = _TreeDrift(np.zeros(len(candidates)), np.zeros(len(candidates)))
    spectrum = PeakArrays(peaks.mass, peaks.fragment_scaled_intensity, peaks.tolerance_da)
    plain_ion = candidates.molecule + peaks.polarity * UNITS[H]
    trees = _CandidateTrees(forest.formula, forest.parent, forest.n_formulas, plain_ion)
    lookups = tables.lookups(peaks.polarity)
    _describe_vertices(trees, peaks.polarity, spectrum, lookups, prior.known.lookup, vertices, drift)
    adducts = [_describe_adduct(adduct, query.shares.get(adduct, _UNTRAINED_SHARE)) for adduct in query.adducts]
    columns = [
        *_describe_molecules(candidates, prior),
        *_describe_precursor(query, candidates, drift),
        *_describe_trees(query, candidates, forest),
        *np.array(adducts)[candidates.adduct].T,
    ]
    whole = np.empty((len(candidates), len(columns)), np.float32)
    for place, column in enumerate(columns):
        whole[:, place] = column
    return Description(whole, vertices, offsets, np.full(len(whole), (len(peaks) + 3) ** -0.6, np.float32))


def _describe_molecules(candidates: FormulaCandidates, prior: FormulaPrior) -> list[FloatArray | IntArray | BoolArray]:
    """Columns on the molecular formula: its prior, its known neighbours and its composition.

    The first two are `KNOWN_COLUMNS`.
    """
    counts = unpack(candidates.molecule).astype(np.float64)
    carbons = counts[:, C] + 1
    rings = unsaturation(counts)
    rare = counts[:, P:NA]
    neighbours = [
        prior.assess((candidates.molecule[:, None] + steps).ravel())[:, FAMILIARITY].reshape(len(counts), -1)
        for steps in (_SMALL_STEPS, _LARGE_STEPS)
    ]
    return [
        candidates.prior[:, FAMILIARITY] > 0,
        candidates.prior[:, FAMILIARITY],
        *np.maximum(candidates.prior[:, LOG_PROBABILITIES], -20).T,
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


def _describe_precursor(query: Query, candidates: FormulaCandidates, drift: _TreeDrift) -> list[FloatArray | float]:
    """Columns on the precursor: the errors of its stated m/z and of its MS/MS peak, and the kind of spectrum."""
    peaks = query.peaks
    # The unit is widened for a rounded precursor, so that its error stays in the range seen in training.
    ppm_da = max(float(ppm_to_da(1.0, query.precursor_mz)), query.precursor_sd_da / _WORST_SD_PPM)
    seen = not math.isnan(peaks.precursor_peak_mass)
    peak_error_da = (peaks.precursor_peak_mass - masses_of(candidates.ion)) if seen else 0 * candidates.error_da
    peak_sd_da = peaks.tolerance_da[0] / SDS_IN_TOLERANCE
    errors = np.array(
        [
            candidates.error_da / query.precursor_sd_da,
            candidates.error_da / (2 * ppm_da),
            (candidates.error_da - drift.total_da) / max(peak_sd_da, query.precursor_sd_da),
            peak_error_da / peak_sd_da * 2,
            (peak_error_da - drift.total_da) * seen / peak_sd_da * 2,
            drift.total_da / peak_sd_da * 2,
            drift.proportional_da / peak_sd_da * 2,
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


def _describe_trees(query: Query, candidates: FormulaCandidates, forest: Forest) -> list[FloatArray]:
    """Columns on how well each tree explains the spectrum, and how far it is behind the best candidate's."""
    peaks = query.peaks
    explained = forest.formula[:, 1:] > 0
    sqrt_intensity = np.sqrt(peaks.intensity[1:])
    measures = np.array(
        [
            forest.score / len(peaks) ** 0.6,
            candidates.peak_support,
            forest.explained_intensity(peaks),
            explained @ sqrt_intensity / (sqrt_intensity.sum() or 1.0),
            explained.sum(axis=1) / len(peaks),
        ]
    )
    behind = measures.max(axis=1, keepdims=True) - measures
    subformulas = np.log1p(unpack(candidates.ion)[:, N:].astype(np.float64)).sum(axis=1)
    return [*measures, *np.sqrt(behind), subformulas]


@cache
def _describe_adduct(adduct: Adduct, share: float) -> tuple[float, ...]:
    """Columns on an adduct. They are traits, not names, so they also describe an adduct not seen in training."""
    change = adduct.vector
    traits = (
        change[NA] + change[K] > 0,  # a metal
        change[K] > 0,
        change[N] > 0,  # ammonium
        change[O] < 0,  # a loss of water
        not change.any(),  # [M]+ or [M]-
        change[CL] + change[BR] > 0,  # a halide
        change[C] > 0,  # formate or acetate
        change[C] > 1,  # acetate
    )
    return (*map(float, traits), math.log(share))


@jit
def _fit_drift(
    formula: IntArray, mass: FloatArray, intensity: FloatArray, tolerance_da: FloatArray
) -> tuple[float, float]:
    """Fit a line to one tree's mass errors in daltons, shrunk towards zero. Returns its offset and slope."""
    # Weighted least squares: solve [[w0, w1], [w1, w2]] @ (offset, slope) = (b0, b1). The ridge is the starting value.
    w0, w1, w2 = 2.0, 0.0, 2.0 * mass[0] ** 2
    b0, b1 = 0.0, 0.0
    for peak in range(1, len(mass)):
        if formula[peak]:
            error = mass[peak] - mass_of(formula[peak])
            weight = 6 * intensity[peak] ** 0.3 / (1 + (SDS_IN_TOLERANCE * error / tolerance_da[peak]) ** 2)
            w0, w1, w2 = w0 + weight, w1 + weight * mass[peak], w2 + weight * mass[peak] ** 2
            b0, b1 = b0 + weight * error, b1 + weight * error * mass[peak]
    determinant = w0 * w2 - w1 * w1
    return (w2 * b0 - w1 * b1) / determinant, (w0 * b1 - w1 * b0) / determinant


@jit
def _describe_composition(key: int, row: FloatArray, start: int) -> None:
    """Write the seven columns on the composition of a fragment or a loss, from `row[start]` on."""
    atoms = 1.0 + count_of(key, C) + count_of(key, N) + count_of(key, O)
    bonds = half_bonds(key)
    halogens = 0
    for element in range(S + 1, NA):
        halogens += count_of(key, element)
    row[start + _UNSATURATION] = min(2.0, max(-1.0, bonds / (2 * atoms)))
    row[start + _NITROGEN_SHARE] = count_of(key, N) / atoms
    row[start + _OXYGEN_SHARE] = count_of(key, O) / atoms
    row[start + _HAS_NITROGEN] = count_of(key, N) > 0
    row[start + _PHOSPHORUS_AND_SULFUR] = min(2, count_of(key, P) + count_of(key, S))
    row[start + _HALOGENS_AND_SILICON] = math.sqrt(halogens)
    row[start + _HAS_METAL] = count_of(key, NA) + count_of(key, K) > 0


@jit
def _describe_vertices(
    trees: _CandidateTrees,
    polarity: int,
    spectrum: PeakArrays,
    lookups: Lookups,
    known: IntArray,
    vertices: FloatArray,
    drift: _TreeDrift,
) -> None:
    """Fill `vertices` (vertices of all trees, columns) and `drift`. The rows of the roots stay zero.

    `known` is the hash table of the known formulas' familiarity.
    """
    formula, parent, n_formulas, plain_ions = trees
    mass, intensity, tolerance_da = spectrum
    fragments, root_losses, losses = lookups
    best_familiarity = np.empty(len(mass), np.float64)
    for peak in range(len(mass)):
        best_familiarity[peak] = 0.0
        for tree in range(len(formula)):
            best_familiarity[peak] = max(best_familiarity[peak], look_up(fragments, formula[tree, peak]))
    place = 0
    for tree in range(len(formula)):
        root = formula[tree, 0]
        plain_ion = plain_ions[tree]
        offset, slope = _fit_drift(formula[tree], mass, intensity, tolerance_da)
        drift.total_da[tree] = offset + slope * mass[0]
        drift.proportional_da[tree] = slope * mass[0]
        place += 1
        for peak in range(1, len(mass)):
            key = formula[tree, peak]
            if not key:
                continue
            parent_key = formula[tree, parent[tree, peak]]
            error = mass[peak] - mass_of(key)
            precision = SDS_IN_TOLERANCE / tolerance_da[peak]
            familiarity = look_up(fragments, key)
            is_in_plain_ion = contains(plain_ion, key)
            row = vertices[place]
            row[_LOG_INTENSITY] = math.log(intensity[peak]) + 7
            row[_SQRT_INTENSITY] = math.sqrt(intensity[peak])
            row[_SQRT_MASS] = math.sqrt(mass[peak])
            row[_SHARE_OF_PRECURSOR_MASS] = mass[peak] / mass[0]
            row[_MASS_MISFIT] = misfit(2 * error * precision)
            row[_MASS_MISFIT_AFTER_DRIFT] = misfit(4 * (error - offset - slope * mass[peak]) * precision)
            row[_FRAGMENT_FAMILIARITY] = familiarity
            row[_FAMILIARITY_SHORTFALL] = best_familiarity[peak] - familiarity
            row[_ROOT_LOSS_FAMILIARITY] = look_up(root_losses, root - key)
            row[_EDGE_LOSS_FAMILIARITY] = look_up(losses, parent_key - key)
            row[_MOLECULE_FAMILIARITY] = look_up(known, key - polarity * UNITS[H]) if key != plain_ion else 0.0
            row[_IS_RADICAL] = half_bonds(key) % 2 == 0
            row[_ROOT_LOSS_IS_OVERSATURATED] = half_bonds(root - key) < 0
            row[_LOG_FORMULAS_OF_PEAK] = math.log(n_formulas[tree, peak])
            row[_IS_CHILD_OF_ROOT] = parent_key == root
            row[_IS_PLAIN_ION] = key == plain_ion
            row[_EXCEEDS_PLAIN_ION] = not is_in_plain_ion
            row[_PLAIN_ION_LOSS_FAMILIARITY] = look_up(root_losses, plain_ion - key) if is_in_plain_ion else 0.0
            _describe_composition(key, row, _FRAGMENT_COMPOSITION)
            _describe_composition(root - key, row, _ROOT_LOSS_COMPOSITION)
            place += 1
