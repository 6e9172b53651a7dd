"""The landmarks' all-against-all kernel matrices. They are handled in strips of rows, and need not fit in memory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, blocks
from metaid.core.parallel import map_threads
from metaid.kernels.profiles import Profiles
from metaid.kernels.terms import KernelRows, Mixture

STRIP_ROWS = 128
ReadStrip = Callable[[slice], FloatArray]  # from a strip's rows to its values

_ALIGNMENT_STRIPS = 32  # landmarks are in random order, so these give a fair sample of eight million pairs


@dataclass(frozen=True)
class Strip:
    """Consecutive rows of the landmarks' kernel matrices, as far as the diagonal."""

    rows: slice
    values: FloatArray  # float16 (rows, terms, columns up to the last of the rows)
    means: FloatArray  # (rows, terms): of the whole rows


def compute_strip(kernels: KernelRows, landmarks: Profiles, rows: slice) -> Strip:
    """Compare some of the landmarks with all of them."""
    values, means = [], []
    for terms, _ in kernels.terms(landmarks.take(rows)):
        values.append(terms[:, :, : rows.stop].astype(np.float16))
        means.append(terms.mean(axis=2))
    return Strip(rows, np.concatenate(values), np.concatenate(means))


def alignment_sums(
    read: ReadStrip, mixture: Mixture, labels: BoolArray | FloatArray, jobs: int | None
) -> tuple[FloatArray, FloatArray]:
    """The inner products from which centred kernel alignment finds the terms' weights.

    Returns the Frobenius products of the centred, normalised terms with each other (terms, terms), and with the ideal
    kernel (terms,), which is the linear kernel of `labels` (landmarks, labels).
    """
    targets = (labels - labels.mean(axis=0)).astype(np.float32)
    shifts = mixture.means - mixture.means.mean(axis=1, keepdims=True)

    def sums(rows: slice) -> FloatArray:
        terms = read(rows).astype(np.float32)
        terms -= shifts[:, rows].T[:, :, None]
        terms -= mixture.means[:, : rows.stop]
        terms *= mixture.scales[:, rows].T[:, :, None]
        terms *= mixture.scales[:, : rows.stop]
        terms[:, :, rows] *= np.float32(0.5**0.5)  # only this square holds each pair in both orders
        ideal = targets[rows] @ targets[: rows.stop].T
        ideal[:, rows] *= np.float32(0.5**0.5)
        return np.dstack([terms @ terms.transpose(0, 2, 1), terms @ ideal[:, :, None]]).sum(axis=0, dtype=np.float64)

    strips = blocks(len(targets), STRIP_ROWS)
    total = np.sum(list(map_threads(sums, strips[:_ALIGNMENT_STRIPS], jobs)), axis=0)
    return total[:, :-1], total[:, -1]


def mixed_matrix(read: ReadStrip, mixture: Mixture, jobs: int | None) -> FloatArray:
    """The mixed kernel between all landmarks: float32 (landmarks, landmarks)."""
    count = mixture.means.shape[1]
    matrix = np.empty((count, count), np.float32)

    def fill(rows: slice) -> None:
        strip = mixture.mix(read(rows).astype(np.float32), mixture.means[:, rows].T, mixture.scales[:, rows].T)
        matrix[rows, : rows.stop] = strip
        matrix[: rows.stop, rows] = strip.T

    list(map_threads(fill, blocks(count, STRIP_ROWS), jobs))
    return matrix
