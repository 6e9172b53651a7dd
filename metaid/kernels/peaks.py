"""PPK, the probability product kernel on peaks and on losses from the precursor (Heinonen et al. 2012)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit
from metaid.kernels.profiles import Profiles

SIGMA_DA = 0.002
_REACH_DA = 6 * SIGMA_DA  # two Gaussians this far apart overlap by a ten-thousandth
_STEPS = 2048  # of the table of overlap by distance
_OVERLAP = np.exp(-(np.linspace(0, _REACH_DA, _STEPS + 1) ** 2) / (4 * SIGMA_DA**2)).astype(np.float32)
_LOSS_AXIS_DA = -1e5  # losses share the peaks' axis, far from any peak


class _WeightedPoints(NamedTuple):
    """The peaks and losses of several spectra, on one axis."""

    positions: FloatArray
    weights: FloatArray
    owners: IntArray  # the spectrum of each point


class PeakKernel:
    """The summed overlap of two spectra's peaks, and of their losses, each drawn as a Gaussian."""

    def __init__(self, landmarks: Profiles, channels: Mapping[str, int]) -> None:
        [self._channel] = channels.values()
        positions, weights, owners = _points(landmarks)
        order = np.argsort(positions, kind="stable")
        self._landmarks = _WeightedPoints(positions[order], weights[order], owners[order])

    def add_rows(self, queries: Profiles, out: FloatArray) -> None:
        points = _points(queries)
        first = np.searchsorted(self._landmarks.positions, points.positions - _REACH_DA)
        last = np.searchsorted(self._landmarks.positions, points.positions + _REACH_DA)
        _add_overlaps(points, self._landmarks, first, last, self._channel, out)


def _points(profiles: Profiles) -> _WeightedPoints:
    """Two points for each peak: its m/z, and its loss from the precursor."""
    mz, owners = profiles.peak_mz.values.astype(np.float64), profiles.peak_mz.owners
    positions = np.column_stack([mz, _LOSS_AXIS_DA + profiles.precursor_mz[owners] - mz]).ravel()
    weights = profiles.peak_weight.values.astype(np.float32)
    return _WeightedPoints(positions, weights.repeat(2), owners.astype(np.uint32).repeat(2))


@jit
def _add_overlaps(
    queries: _WeightedPoints, landmarks: _WeightedPoints, first: IntArray, last: IntArray, channel: int, out: FloatArray
) -> None:
    """Add to `out` the overlap of each point i of the queries with the landmarks' points `first[i]` to `last[i]`."""
    positions, weights, owners = queries
    landmark_positions, landmark_weights, landmark_owners = landmarks
    for i in range(len(positions)):
        row, position, weight = out[owners[i], channel], positions[i], weights[i]
        for j in range(np.uint64(first[i]), np.uint64(last[i])):
            step = np.uint32(abs(landmark_positions[j] - position) * (_STEPS / _REACH_DA) + 0.5)
            row[landmark_owners[j]] += weight * landmark_weights[j] * _OVERLAP[step]
