"""The cosine of two spectra, with peaks paired greedily; and the modified cosine, which also pairs equal losses."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import Array, Ragged, Table
from metaid.core.jit import jit
from metaid.spectra.features import Features

# These three are matchms's defaults, so that a cosine equals that of its CosineGreedy(intensity_power=0.5).
TOLERANCE_DA = 0.01
_LEAST_INTENSITY = 0.01  # of the strongest fragment's
_BELOW_PRECURSOR_DA = 1.6  # all isomers share the precursor, and at low energy it would make up the whole cosine


@dataclass(frozen=True)
class Fragments(Table):
    """Spectra without their precursors."""

    precursor_mz: Array
    polarity: Array
    mz: Ragged  # float64, ascending
    weight: Ragged  # float64: the square roots of the intensities, as a vector of length one

    @classmethod
    def of(cls, features: Features) -> Self:
        below = features.mz.values <= features.precursor_mz[features.mz.owners] - _BELOW_PRECURSOR_DA
        heights, strongest = features.intensity.values.astype(np.float64) * below, np.zeros(len(features.mz))
        np.maximum.at(strongest, features.mz.owners, heights)
        kept = below & (heights >= _LEAST_INTENSITY * strongest[features.mz.owners])
        mz = features.mz.where(kept)
        weight = _normalised(mz.with_values(np.sqrt(heights[kept])))
        return cls(features.precursor_mz, features.polarity, mz, weight)

    def strongest(self, count: int) -> Self:
        kept = self.weight.is_among_largest(count)
        return type(self)(self.precursor_mz, self.polarity, self.mz.where(kept), _normalised(self.weight.where(kept)))


def cosines(
    first: Fragments, rows: Array, second: Fragments, other_rows: Array, modified: bool = False
) -> tuple[Array, Array]:
    """For each pair of rows, the cosine and the number of paired peaks."""
    shifts = (first.precursor_mz[rows] - second.precursor_mz[other_rows]) * modified
    own, other = ((one.mz.values, one.weight.values, one.mz.offsets) for one in (first, second))
    return _compare_all(own, other, rows, other_rows, shifts)


def _normalised(weight: Ragged) -> Ragged:
    return weight.with_values(weight.values / np.sqrt(np.bincount(weight.owners, weight.values**2))[weight.owners])


@jit
def _find_pairs(mz: Array, other_mz: Array, shift: float, pairs: Array, used: int) -> int:
    """Append to `pairs` (room, 2) the places of peaks that are `shift` apart. Counts them, also beyond its room."""
    lowest = 0
    for peak in range(len(mz)):
        while lowest < len(other_mz) and other_mz[lowest] + shift < mz[peak] - TOLERANCE_DA:
            lowest += 1
        other = lowest
        while other < len(other_mz) and other_mz[other] + shift <= mz[peak] + TOLERANCE_DA:
            if used < len(pairs):
                pairs[used, 0], pairs[used, 1] = peak, other
            used += 1
            other += 1
    return used


@jit
def _pair_greedily(pairs: Array, weight: Array, other_weight: Array) -> tuple[float, int]:
    """The largest products first, and no peak twice."""
    products = np.empty(len(pairs))
    for pair in range(len(pairs)):
        products[pair] = weight[pairs[pair, 0]] * other_weight[pairs[pair, 1]]
    taken = np.zeros((2, max(len(weight), len(other_weight))), np.bool_)
    total, count = 0.0, 0
    for pair in np.argsort(products, kind="mergesort")[::-1]:
        if not taken[0, pairs[pair, 0]] and not taken[1, pairs[pair, 1]]:
            taken[0, pairs[pair, 0]] = taken[1, pairs[pair, 1]] = True
            total += products[pair]
            count += 1
    return total, count


@jit
def _compare_all(
    first: tuple[Array, Array, Array], second: tuple[Array, Array, Array], rows: Array, others: Array, shifts: Array
) -> tuple[Array, Array]:
    """Each side is ragged m/z, weights and their offsets."""
    scores, counts, pairs = np.zeros(len(rows)), np.zeros(len(rows), np.int64), np.empty((1024, 2), np.int64)
    for i in range(len(rows)):
        own, other = (
            slice(first[2][rows[i]], first[2][rows[i] + 1]),
            slice(second[2][others[i]], second[2][others[i] + 1]),
        )
        while True:
            used = _find_pairs(first[0][own], second[0][other], 0.0, pairs, 0)
            if abs(shifts[i]) > TOLERANCE_DA:
                used = _find_pairs(first[0][own], second[0][other], shifts[i], pairs, used)
            if used <= len(pairs):
                break
            pairs = np.empty((used, 2), np.int64)
        if used:
            scores[i], counts[i] = _pair_greedily(pairs[:used], first[1][own], second[1][other])
    return scores, counts
