"""The fragmentation graph of one precursor formula (Böcker and Dührkop 2016), with weights that act as log odds.

A vertex is a subformula that explains a peak, and its colour is that peak. An edge runs to each of its own subformulas.
A formula's familiarity is ln(1 + the number of library structures that showed it): see `tables`.
"""

import math

import numpy as np

from metaid.chem.formula import C, N, O, P, S
from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit
from metaid.fragtree.trees.accuracy import SDS_IN_TOLERANCE
from metaid.fragtree.trees.decompose import decompose, heteroatom_parts
from metaid.fragtree.trees.keys import contains, count_of, half_bonds, look_up, mass_of
from metaid.fragtree.trees.peaks import PeakArrays
from metaid.fragtree.trees.tables import Lookups

NO_EDGE = -1e9
MAX_FORMULAS_PER_PEAK = 6
_MAX_DECOMPOSITIONS = 512
_MIN_HALF_BONDS = -3  # a protonated cluster of two saturated molecules

# Set so that an unfamiliar fragment of 1% intensity, with no mass error, just offsets an unfamiliar loss of 150 Da.
_PEAK_ODDS, _PER_LOG_INTENSITY = 3.8, 0.5
_PER_FRAGMENT_FAMILIARITY, _PER_ROOT_LOSS_FAMILIARITY, _PER_LOSS_FAMILIARITY = 0.35, 0.15, 0.35
_PER_LOSS_DA = 0.008
_RADICAL, _OVERSATURATED, _PER_EXCESS_HETEROATOM = 0.7, 1.5, 0.5  # penalties, which familiarity reduces


@jit
def misfit(error_in_sd: float) -> float:
    """The penalty for a mass error: minus the log density of Student's t, shifted to be 0 for no error.

    It has four degrees of freedom, since mass errors have long tails.
    """
    return 2.5 * math.log(1 + error_in_sd * error_in_sd / 4)


@jit
def _fragment_penalty(fragment: int, bonds: int) -> float:
    """The penalty for a fragment that is a radical, is oversaturated, or has too many N and O for its carbons."""
    carried = count_of(fragment, C) + 4 * (count_of(fragment, P) + count_of(fragment, S))
    excess = max(0, count_of(fragment, N) + count_of(fragment, O) - carried - 1)
    return _RADICAL * (bonds % 2 == 0) + _OVERSATURATED * (bonds < -1) + _PER_EXCESS_HETEROATOM * excess


@jit
def _has_stronger_peak(
    exact: float, peak: int, mass: FloatArray, intensity: FloatArray, tolerance_da: FloatArray
) -> bool:
    """Whether a stronger neighbouring peak also fits the mass `exact`. A tree may hold a formula only once."""
    for other in range(max(1, peak - 3), min(len(mass), peak + 4)):
        stronger = intensity[other] > intensity[peak] or (intensity[other] == intensity[peak] and other < peak)
        if stronger and abs(mass[other] - exact) <= tolerance_da[other]:
            return True
    return False


@jit
def list_vertices(root: int, spectrum: PeakArrays, lookups: Lookups) -> tuple[IntArray, IntArray, FloatArray, int]:
    """List the graph's vertices: the root, and then the best few subformulas of each peak.

    Returns each vertex's key, peak and weight, and the number of vertices. The arrays may be longer than that.
    """
    mass, intensity, tolerance_da = spectrum
    fragments, root_losses, _ = lookups
    capacity = len(mass) * MAX_FORMULAS_PER_PEAK + 1
    keys, peaks, weights = np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.empty(capacity, np.float64)
    keys[0], peaks[0], weights[0] = root, 0, 0.0
    parts, part_masses = heteroatom_parts(root)
    found = np.empty(_MAX_DECOMPOSITIONS, np.int64)
    strongest = 0.0
    for peak in range(1, len(mass)):
        strongest = max(strongest, intensity[peak])
    size = 1
    for peak in range(1, len(mass)):
        first = size
        odds = _PEAK_ODDS + _PER_LOG_INTENSITY * math.log(intensity[peak] / strongest)
        low, high = mass[peak] - tolerance_da[peak], mass[peak] + tolerance_da[peak]
        for index in range(decompose(parts, part_masses, low, high, root, found)):
            key = found[index]
            bonds = half_bonds(key)
            exact = mass_of(key)
            if bonds < _MIN_HALF_BONDS or key == root or _has_stronger_peak(exact, peak, mass, intensity, tolerance_da):
                continue
            familiarity = look_up(fragments, key)
            weight = odds - misfit((mass[peak] - exact) / tolerance_da[peak] * SDS_IN_TOLERANCE)
            weight += _PER_FRAGMENT_FAMILIARITY * familiarity - _fragment_penalty(key, bonds) / (1 + familiarity)
            weight += _PER_ROOT_LOSS_FAMILIARITY * look_up(root_losses, root - key)
            place = size  # insert the vertex among the peak's others, which are sorted best first
            while place > first and weights[place - 1] < weight:
                keys[place], weights[place] = keys[place - 1], weights[place - 1]
                place -= 1
            keys[place], weights[place] = key, weight
            peaks[size] = peak
            size = min(size + 1, first + MAX_FORMULAS_PER_PEAK)
    return keys, peaks, weights, size


@jit
def weigh_edges(keys: IntArray, peaks: IntArray, vertex_weights: FloatArray, size: int, losses: IntArray) -> FloatArray:
    """The (child, parent) matrix of edge weights: the loss's weight plus the child's, or NO_EDGE.

    Parents come before their children. `losses` is the hash table of the losses' familiarity.
    """
    masses, bonds = np.empty(size, np.float64), np.empty(size, np.int64)
    weights = np.empty((size, size), np.float64)
    for child in range(size):
        masses[child], bonds[child] = mass_of(keys[child]), half_bonds(keys[child])
        for parent in range(size):
            weights[child, parent] = NO_EDGE
        for parent in range(child):
            if peaks[parent] != peaks[child] and contains(keys[parent], keys[child]):
                familiarity = look_up(losses, keys[parent] - keys[child])
                loss_bonds = bonds[parent] - bonds[child] + 2
                penalty = _RADICAL * (loss_bonds % 2) + _OVERSATURATED * (loss_bonds < -1)
                cost = penalty + _PER_LOSS_DA * min(masses[parent] - masses[child], 300.0)
                odds = _PER_LOSS_FAMILIARITY * familiarity - cost / (1 + 0.25 * familiarity)
                weights[child, parent] = vertex_weights[child] + odds
    return weights
