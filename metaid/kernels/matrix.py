"""The all-against-all kernels, which come as strips of rows that end at the diagonal and need not fit in memory."""

from collections.abc import Callable

import numpy as np

from metaid.core.columns import Array, blocks
from metaid.core.parallel import map_threads
from metaid.kernels.profiles import Profiles
from metaid.kernels.terms import KernelRows, Mixture

STRIP_ROWS = 128
ReadStrip = Callable[[slice], Array]  # rows -> float16 (rows, terms, columns up to the last of those rows)

_ALIGNMENT_STRIPS = 32  # landmarks are in random order, so these give a fair sample of eight million pairs


def compute_strip(kernels: KernelRows, profiles: Profiles, rows: slice) -> tuple[Array, Array]:
    """The strip of some landmarks' rows, and the means (rows, terms) of the whole rows."""
    strips, means = [], []
    for terms, _ in kernels.terms(profiles.take(rows)):
        strips.append(terms[:, :, : rows.stop].astype(np.float16))
        means.append(terms.mean(axis=2))
    return np.concatenate(strips), np.concatenate(means)


def alignment_sums(read: ReadStrip, mixture: Mixture, targets: Array, jobs: int | None) -> tuple[Array, Array]:
    """Frobenius products of the centred, normalised terms: with each other, and with the kernel of targets (n, t)."""
    targets = (targets - targets.mean(axis=0)).astype(np.float32)
    shifts = mixture.means - mixture.means.mean(axis=1, keepdims=True)

    def sums(rows: slice) -> Array:
        terms = read(rows).astype(np.float32)
        terms -= shifts[:, rows].T[:, :, None]
        terms -= mixture.means[:, : rows.stop]
        terms *= mixture.scales[:, rows].T[:, :, None]
        terms *= mixture.scales[:, : rows.stop]
        terms[:, :, rows] *= np.float32(0.5**0.5)  # other pairs stand for their mirror images too
        ideal = targets[rows] @ targets[: rows.stop].T
        ideal[:, rows] *= np.float32(0.5**0.5)
        return np.dstack([terms @ terms.transpose(0, 2, 1), terms @ ideal[:, :, None]]).sum(axis=0, dtype=np.float64)

    strips = blocks(len(targets), STRIP_ROWS)
    total = np.sum(list(map_threads(sums, strips[:_ALIGNMENT_STRIPS], jobs)), axis=0)
    return total[:, :-1], total[:, -1]


def mixed_matrix(read: ReadStrip, mixture: Mixture, jobs: int | None) -> Array:
    """float32 (n, n)."""
    count = mixture.means.shape[1]
    matrix = np.empty((count, count), np.float32)

    def fill(rows: slice) -> None:
        strip = mixture.mix(read(rows).astype(np.float32), mixture.means[:, rows].T, mixture.scales[:, rows].T)
        matrix[rows, : rows.stop] = strip
        matrix[: rows.stop, rows] = strip.T

    list(map_threads(fill, blocks(count, STRIP_ROWS), jobs))
    return matrix
