"""PPK, the probability product kernel on peaks and on losses from the precursor (Heinonen et al. 2012)."""

import numpy as np

from metaid.core.columns import Array
from metaid.core.jit import jit
from metaid.kernels.profiles import Profiles

SIGMA_DA = 0.002
_REACH_DA = 6 * SIGMA_DA  # two Gaussians this far apart overlap by a ten-thousandth
_STEPS = 2048
_OVERLAP = np.exp(-(np.linspace(0, _REACH_DA, _STEPS + 1) ** 2) / (4 * SIGMA_DA**2)).astype(np.float32)
_LOSS_AXIS_DA = -1e5  # losses share the peaks' axis, far from any peak


class PeakKernel:
    def __init__(self, landmarks: Profiles, slot: int) -> None:
        self.slot = slot
        positions, weights, owners = _points(landmarks)
        order = np.argsort(positions, kind="stable")
        self.points = positions[order], weights[order], owners[order]

    def add_rows(self, queries: Profiles, out: Array) -> None:
        positions, weights, owners = _points(queries)
        first, last = np.searchsorted(self.points[0], [positions - _REACH_DA, positions + _REACH_DA])
        _add_overlaps(positions, weights, owners, first, last, *self.points, self.slot, out)


def _points(profiles: Profiles) -> tuple[Array, Array, Array]:
    mz, owners = profiles.peak_mz.values.astype(np.float64), profiles.peak_mz.owners
    positions = np.column_stack([mz, _LOSS_AXIS_DA + profiles.precursor_mz[owners] - mz]).ravel()
    return positions, profiles.peak_weight.values.astype(np.float32).repeat(2), owners.astype(np.uint32).repeat(2)


@jit
def _add_overlaps(
    positions: Array,
    weights: Array,
    queries: Array,
    first: Array,
    last: Array,
    other_positions: Array,
    other_weights: Array,
    landmarks: Array,
    slot: int,
    out: Array,
) -> None:
    """Point i of the queries overlaps the landmarks' points `first[i]` to `last[i]`."""
    for i in range(len(positions)):
        row, position, weight = out[queries[i], slot], positions[i], weights[i]
        for j in range(np.uint64(first[i]), np.uint64(last[i])):
            step = np.uint32(abs(other_positions[j] - position) * (_STEPS / _REACH_DA) + 0.5)
            row[landmarks[j]] += weight * other_weights[j] * _OVERLAP[step]
