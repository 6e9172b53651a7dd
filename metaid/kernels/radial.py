"""Kernels that fall with the distance between short vectors: element counts, mean fragments, and the kind of ion."""

import numpy as np

from metaid.chem.formula import NA, unsaturation
from metaid.core.columns import Array
from metaid.core.jit import jit_vectorised
from metaid.kernels.profiles import RADICAL, Profiles

# How much a step in the square root of each count matters: C H N O P S F Cl Br I Si, and unsaturation.
_IMPORTANCE = np.array([0.7, 0.35, 0.8, 0.7, 1.0, 0.8, 0.5, 0.7, 0.8, 0.8, 0.8, 0.7])
_FRAGMENT_SHARPNESS = 1.3


def _composition(formulas: Array) -> Array:
    return np.sqrt(np.maximum(np.column_stack([formulas[:, :NA], unsaturation(formulas)]), 0)) * _IMPORTANCE


def element_counts(profiles: Profiles) -> Array:
    return _composition(profiles.formula.values[profiles.formula.offsets[:-1]])


def mean_fragment(profiles: Profiles) -> Array:
    """The root counts a little, and so stands in where there is no fragment."""
    roots = profiles.weight.offsets[:-1]
    weights = profiles.weight.values.astype(np.float64)
    weights[roots] = 0.01
    total = np.add.reduceat(_composition(profiles.formula.values) * weights[:, None], roots)
    return _FRAGMENT_SHARPNESS * total / np.add.reduceat(weights, roots)[:, None]


def kind_of_ion(profiles: Profiles) -> Array:
    kinds = np.abs(profiles.ion)[:, None] == np.arange(1, RADICAL + 1)
    return np.column_stack([profiles.ion > 0, 0.4 * kinds])


POINTS = {"CEC": element_counts, "MFC": mean_fragment, "ION": kind_of_ion}


class RadialKernel:
    def __init__(self, landmarks: Profiles, name: str, slot: int) -> None:
        self.points, self.slot = POINTS[name], slot
        self.landmarks = np.ascontiguousarray(self.points(landmarks).T, np.float32)

    def add_rows(self, queries: Profiles, out: Array) -> None:
        _rational_quadratic(np.ascontiguousarray(self.points(queries), np.float32), self.landmarks, self.slot, out)


@jit_vectorised
def _rational_quadratic(queries: Array, landmarks: Array, slot: int, out: Array) -> None:
    """(1 + d² / 4)⁻⁴ for queries (n, dimensions) and landmarks (dimensions, m): nearly exp(-d²), and far quicker."""
    for query in range(len(queries)):
        row = out[query, slot]
        for dimension in range(len(landmarks)):
            here, others = queries[query, dimension], landmarks[dimension]
            for j in range(len(row)):
                row[j] += (others[j] - here) * (others[j] - here)
        for j in range(len(row)):
            near = np.float32(1) / (np.float32(1) + np.float32(0.25) * row[j])
            row[j] = near * near * near * near
