"""From kernel rows to the probabilities of substructures."""

import zlib
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged, Table, offsets_of
from metaid.svm.platt import sigmoid
from metaid.svm.solver import Solution, add_products

NEIGHBOURS = 32
# Log odds are kept in twelfths. The limit smooths probabilities by about one over the size of a large library.
_LEVELS_PER_NAT = 12
_MOST_LEVELS = 114
# Most bits are unlikely. Below 5% a coarser step ranks as well, and makes the file about 40% smaller.
_UNLIKELY_LEVEL = -36
_UNLIKELY_STEP = 9
_PROBABILITIES = sigmoid(np.arange(256).astype(np.int8) / _LEVELS_PER_NAT)  # by level
_TILE_LANDMARKS = 1024  # their kernel values stay in the processor's cache while every SVM reads them
_PADDING = 64  # every query then takes the same path through the vectorised sum, whichever others are beside it


@dataclass(frozen=True)
class Svms(Table):
    """Calibrated SVMs, one row for each bit or class.

    The log odds of each are slope * (step * levels @ kernel row + bias) + intercept.
    """

    gap: Ragged  # uint32: from one support vector's place among the landmarks to the next; the first from 0
    level: Ragged  # int8: each support vector's coefficient, in steps
    step: FloatArray  # float32
    bias: FloatArray  # float32
    slope: FloatArray  # float32
    intercept: FloatArray  # float32

    @classmethod
    def of(cls, solution: Solution, slopes: FloatArray, intercepts: FloatArray) -> Self:
        """Pack a solver's SVMs with their slopes and intercepts from `fit_platt`."""
        bits, landmarks = np.nonzero(solution.levels)
        gaps = np.where(np.diff(bits, prepend=-1) > 0, landmarks, np.diff(landmarks, prepend=0))
        gap = Ragged(gaps.astype(np.uint32), offsets_of(np.bincount(bits, minlength=len(slopes))))
        level = gap.with_values(solution.levels[bits, landmarks])
        return cls(gap, level, solution.steps, solution.biases, slopes, intercepts)


@dataclass(frozen=True)
class Predictions(Table):
    """The predicted bits and classes, and the nearest training spectra. One row for each formula hypothesis."""

    packed: Ragged  # uint8: a zlib stream of int8 log odds in twelfths, for the bits and then the classes
    neighbour: IntArray  # int32 (hypotheses, NEIGHBOURS or fewer): the most similar landmarks, best first
    similarity: FloatArray  # float16: their kernel values

    def _levels(self, row: int) -> IntArray:
        return np.frombuffer(zlib.decompress(self.packed[row].data), np.int8)

    def probabilities(self, row: int) -> FloatArray:
        """One hypothesis's probability of each bit, and then of each class."""
        return _PROBABILITIES[self._levels(row)]

    def likely(self) -> tuple[Ragged, Ragged]:
        """The bits and classes with a probability of a half or more, most probable first, and those probabilities."""
        bits, levels = [], []
        for own in map(self._levels, range(len(self))):
            likely = np.flatnonzero(own >= 0)
            bits.append(likely[np.argsort(-own[likely], kind="stable")])
            levels.append(own[bits[-1]])
        found = Ragged.of(bits, np.int32)
        return found, found.with_values(_PROBABILITIES[Ragged.of(levels, np.int8).values].astype(np.float16))


def _pack(log_odds: FloatArray) -> Ragged:
    """Round and compress log odds row by row, so that threads share the work and readers can unpack single rows."""
    levels = np.clip(log_odds * _LEVELS_PER_NAT, -_MOST_LEVELS, _MOST_LEVELS)
    steps = np.where(levels < _UNLIKELY_LEVEL, np.float32(_UNLIKELY_STEP), np.float32(1))
    rows = []
    for row in (np.rint(levels / steps) * steps).astype(np.int8, order="C"):
        packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
        rows.append(np.frombuffer(packer.compress(row) + packer.flush(), np.uint8))
    return Ragged.of(rows, np.uint8)


def _aligned_zeros(rows: int, columns: int) -> FloatArray:
    """A float32 matrix of zeros that starts on a cache line, which makes the sums a quarter quicker."""
    room = np.zeros(rows * columns + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: rows * columns].reshape(rows, columns)


class Predictor:
    """SVMs unpacked for use. Threads may share it. Landmarks outside the mask `usable` are never neighbours."""

    def __init__(self, svms: Svms, usable: BoolArray | None = None) -> None:
        self._landmarks = np.empty(len(svms.gap.values), np.int32)
        by_svm = svms.gap.with_values(self._landmarks)
        for gaps, landmarks in zip(svms.gap, by_svm, strict=True):
            np.cumsum(gaps, out=landmarks)
        tiles = np.arange(0, self._landmarks.max(initial=0) + 1 + _TILE_LANDMARKS, _TILE_LANDMARKS, dtype=np.int32)
        # (tiles + 1, svms): where each SVM's support vectors pass from one tile of landmarks to the next.
        self._borders = np.column_stack([row.searchsorted(tiles) for row in by_svm]) + svms.gap.offsets[:-1]
        self._levels = svms.level.values.astype(np.float32)
        self._svms = svms
        self._usable = usable

    def predict(self, kernel: FloatArray) -> Predictions:
        """Apply every SVM to float16 rows of the mixed kernel, (hypotheses, landmarks)."""
        svms, count = self._svms, len(kernel)
        rows = kernel.astype(np.float32)
        columns = _aligned_zeros(kernel.shape[1], count + -count % _PADDING)
        columns[:, :count] = rows.T
        sums = _aligned_zeros(len(svms), columns.shape[1])
        for starts, ends in pairwise(self._borders):
            add_products(self._landmarks, self._levels, starts, ends, columns, sums)
        log_odds = svms.slope * (svms.step * sums[:, :count].T + svms.bias) + svms.intercept
        if self._usable is not None:
            rows[:, ~self._usable] = -1
        nearest = _find_nearest(rows)
        similarity = np.take_along_axis(rows, nearest, 1).astype(np.float16)
        return Predictions(_pack(log_odds), nearest.astype(np.int32), similarity)


def _find_nearest(kernel: FloatArray) -> IntArray:
    """The columns of the `NEIGHBOURS` highest values in each row, highest first. Ties go to the earlier column."""
    kept = min(NEIGHBOURS, kernel.shape[1])
    least = np.partition(kernel, -kept, axis=1)[:, -kept, None]
    rows, columns = np.divmod(np.flatnonzero(kernel >= least), kernel.shape[1])
    columns = columns[np.lexsort((-kernel[rows, columns], rows))]
    return columns[np.searchsorted(rows, np.arange(len(kernel)))[:, None] + np.arange(kept)]
