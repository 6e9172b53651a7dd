"""Kernels that fall with the distance between short vectors: element counts, mean fragments, and the kind of ion."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from metaid.chem.formula import NA, unsaturation
from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit_vectorised
from metaid.kernels.profiles import RADICAL, Profiles

# How much a step in the square root of each count matters: C H N O P S F Cl Br I Si, and unsaturation.
_IMPORTANCE = np.array([0.7, 0.35, 0.8, 0.7, 1.0, 0.8, 0.5, 0.7, 0.8, 0.8, 0.8, 0.7])
_FRAGMENT_SHARPNESS = 1.3


def _composition(formulas: IntArray) -> FloatArray:
    """The scaled square roots of each formula's element counts and unsaturation."""
    return np.sqrt(np.maximum(np.column_stack([formulas[:, :NA], unsaturation(formulas)]), 0)) * _IMPORTANCE


class RadialKernel(ABC):
    """A kernel that maps each profile to a point, and falls with the distance between points."""

    def __init__(self, landmarks: Profiles, channels: Mapping[str, int]) -> None:
        [self._channel] = channels.values()
        self._landmarks = np.ascontiguousarray(self.points(landmarks).T, np.float32)

    @staticmethod
    @abstractmethod
    def points(profiles: Profiles) -> FloatArray:
        """The point of each profile: (profiles, dimensions)."""

    def add_rows(self, queries: Profiles, out: FloatArray) -> None:
        _rational_quadratic(np.ascontiguousarray(self.points(queries), np.float32), self._landmarks, self._channel, out)


class ElementCountKernel(RadialKernel):
    """Compares the compositions of the molecules."""

    @staticmethod
    def points(profiles: Profiles) -> FloatArray:
        return _composition(profiles.formula.values[profiles.formula.offsets[:-1]])


class MeanFragmentKernel(RadialKernel):
    """Compares the weighted mean compositions of the fragments."""

    @staticmethod
    def points(profiles: Profiles) -> FloatArray:
        roots = profiles.weight.offsets[:-1]
        weights = profiles.weight.values.astype(np.float64)
        weights[roots] = 0.01  # so that the root stands in where a tree has no fragment
        total = np.add.reduceat(_composition(profiles.formula.values) * weights[:, None], roots)
        return _FRAGMENT_SHARPNESS * total / np.add.reduceat(weights, roots)[:, None]


class IonKindKernel(RadialKernel):
    """Compares polarities and, with less weight, kinds of ion."""

    @staticmethod
    def points(profiles: Profiles) -> FloatArray:
        kinds = np.abs(profiles.ion)[:, None] == np.arange(1, RADICAL + 1)
        return np.column_stack([profiles.ion > 0, 0.4 * kinds])


@jit_vectorised
def _rational_quadratic(queries: FloatArray, landmarks: FloatArray, channel: int, out: FloatArray) -> None:
    """Write (1 + d² / 4)⁻⁴ for the distances d between queries (n, dimensions) and landmarks (dimensions, m).

    That is nearly the Gaussian kernel exp(-d²), and far quicker to compute.
    """
    for query in range(len(queries)):
        row = out[query, channel]
        for dimension in range(len(landmarks)):
            here, others = queries[query, dimension], landmarks[dimension]
            for j in range(len(row)):
                row[j] += (others[j] - here) * (others[j] - here)
        for j in range(len(row)):
            near = np.float32(1) / (np.float32(1) + np.float32(0.25) * row[j])
            row[j] = near * near * near * near
