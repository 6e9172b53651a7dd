"""From kernel rows to the probabilities of substructures."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from metaid.columns import Array, Ragged, Table, offsets_of
from metaid.model.platt import sigmoid
from metaid.model.svm import STEP, add_products

NEIGHBOURS = 32
# Log odds are kept in twelfths. The limit smooths probabilities by about one over the size of a large library.
_LEVELS_PER_NAT, _MOST_LEVELS = 12, 114
_TILE_LANDMARKS = 512  # their kernel values stay in the processor's cache while every SVM reads them
_PADDING = 64  # every query then takes the same path through the vectorised sum, whichever others are beside it


@dataclass(frozen=True)
class Svms(Table):
    """One row for each bit. Its log odds are slope * (step * levels @ kernel row + bias) + intercept."""

    gap: Ragged  # uint32: from one support vector's place among the landmarks to the next; the first from 0
    level: Ragged  # int8
    step: Array  # float32
    bias: Array  # float32
    slope: Array  # float32
    intercept: Array  # float32

    @classmethod
    def of(cls, coefficients: Array, biases: Array, slopes: Array, intercepts: Array) -> Self:
        """From the results of `fit_svms` and `fit_platt`."""
        bits, landmarks = np.nonzero(coefficients)
        gaps = np.where(np.diff(bits, prepend=-1) > 0, landmarks, np.diff(landmarks, prepend=0))
        gap = Ragged(gaps.astype(np.uint32), offsets_of(np.bincount(bits, minlength=len(biases))))
        level = gap.with_values(np.rint(coefficients[bits, landmarks] / STEP).astype(np.int8))
        return cls(gap, level, np.full(len(biases), STEP), biases, slopes, intercepts)


@dataclass(frozen=True)
class Predictions(Table):
    """One row for each hypothesis."""

    levels: Array  # int8 (hypotheses, bits): log odds, in twelfths
    neighbour: Array  # int32 (hypotheses, NEIGHBOURS or fewer): the most similar landmarks, best first
    similarity: Array  # float16: their kernel values

    @property
    def probabilities(self) -> Array:
        return sigmoid(self.levels / np.float64(_LEVELS_PER_NAT))

    def likely(self) -> tuple[Ragged, Ragged]:
        """The bits with a probability of a half or more, most probable first, and those probabilities."""
        rows, bits = np.nonzero(self.levels >= 0)
        bits = bits[np.lexsort((-self.levels[rows, bits], rows))]
        likely = Ragged(bits.astype(np.int32), offsets_of(np.bincount(rows, minlength=len(self))))
        return likely, likely.with_values(
            sigmoid(self.levels[rows, bits] / np.float64(_LEVELS_PER_NAT)).astype(np.float16)
        )


class Predictor:
    """SVMs unpacked for use. Threads may share it. Landmarks outside the mask `usable` are never neighbours."""

    def __init__(self, svms: Svms, usable: Array | None = None) -> None:
        self._landmarks = np.empty(len(svms.gap.values), np.int32)
        own = [
            np.cumsum(gaps, out=row) for gaps, row in zip(svms.gap, svms.gap.with_values(self._landmarks), strict=True)
        ]
        tiles = np.arange(0, self._landmarks.max(initial=0) + 1 + _TILE_LANDMARKS, _TILE_LANDMARKS, dtype=np.int32)
        self._borders = np.column_stack([row.searchsorted(tiles) for row in own]) + svms.gap.offsets[:-1]
        self._levels = svms.level.values.astype(np.float32)
        self._svms, self._usable = svms, usable

    def predict(self, kernel: Array) -> Predictions:
        """From float16 rows (hypotheses, landmarks)."""
        svms, count = self._svms, len(kernel)
        rows = kernel.astype(np.float32)
        columns = np.zeros((kernel.shape[1], count + -count % _PADDING), np.float32)
        columns[:, :count] = rows.T
        sums = np.zeros((len(svms), columns.shape[1]), np.float32)
        for starts, ends in pairwise(self._borders):
            add_products(self._landmarks, self._levels, starts, ends, columns, sums)
        log_odds = svms.slope * (svms.step * sums[:, :count].T + svms.bias) + svms.intercept
        levels = np.clip(np.rint(log_odds * _LEVELS_PER_NAT), -_MOST_LEVELS, _MOST_LEVELS).astype(np.int8, order="C")
        if self._usable is not None:
            rows[:, ~self._usable] = -1
        kept = min(NEIGHBOURS, rows.shape[1])
        least = np.partition(rows, -kept, axis=1)[:, -kept, None]
        queries, nearest = np.divmod(np.flatnonzero(rows >= least), rows.shape[1])
        nearest = nearest[np.lexsort((-rows[queries, nearest], queries))]
        nearest = nearest[np.searchsorted(queries, np.arange(count))[:, None] + np.arange(kept)]
        return Predictions(levels, nearest.astype(np.int32), np.take_along_axis(rows, nearest, 1).astype(np.float16))
