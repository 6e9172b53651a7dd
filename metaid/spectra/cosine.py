"""The cosine of two spectra, with peaks paired greedily; and the modified cosine, which also pairs equal losses."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from metaid.core.columns import FloatArray, IntArray, Ragged, Table
from metaid.core.jit import jit
from metaid.spectra.features import Features

# These three are matchms's defaults, so that a cosine equals that of its CosineGreedy(intensity_power=0.5).
TOLERANCE_DA = 0.01
_LEAST_INTENSITY = 0.01  # of the strongest fragment's
_BELOW_PRECURSOR_DA = 1.6  # all isomers share the precursor, and at low energy it would make up the whole cosine


@dataclass(frozen=True)
class Fragments(Table):
    """Spectra prepared for the cosine: without the precursor and weak peaks, and scaled to unit length."""

    precursor_mz: FloatArray
    polarity: IntArray
    mz: Ragged  # float64, ascending
    weight: Ragged  # float64: the square roots of the intensities, as a vector of length one

    @classmethod
    def of(cls, features: Features) -> Self:
        """Prepare the MS/MS spectra of features."""
        below = features.mz.values <= features.precursor_mz[features.mz.owners] - _BELOW_PRECURSOR_DA
        heights = features.intensity.values.astype(np.float64) * below
        strongest = features.mz.with_values(heights).largest()
        kept = below & (heights >= _LEAST_INTENSITY * strongest[features.mz.owners])
        mz = features.mz.where(kept)
        weight = _normalised(mz.with_values(np.sqrt(heights[kept])))
        return cls(features.precursor_mz, features.polarity, mz, weight)

    def strongest(self, count: int) -> Self:
        kept = self.weight.is_among_largest(count)
        return type(self)(self.precursor_mz, self.polarity, self.mz.where(kept), _normalised(self.weight.where(kept)))


def cosines(
    first: Fragments, rows: IntArray, second: Fragments, other_rows: IntArray, modified: bool = False
) -> tuple[FloatArray, IntArray]:
    """The cosine and the number of paired peaks, for each `first[rows[i]]` against `second[other_rows[i]]`."""
    shifts = first.precursor_mz[rows] - second.precursor_mz[other_rows] if modified else np.zeros(len(rows))
    return _compare_all(_FlatSpectra.of(first), _FlatSpectra.of(second), rows, other_rows, shifts)


class _FlatSpectra(NamedTuple):
    """`Fragments` as plain arrays, for compiled code. Spectrum i has the peaks `offsets[i]:offsets[i + 1]`."""

    mz: FloatArray
    weight: FloatArray
    offsets: IntArray

    @classmethod
    def of(cls, spectra: Fragments) -> Self:
        return cls(spectra.mz.values, spectra.weight.values, spectra.mz.offsets)


def _normalised(weight: Ragged) -> Ragged:
    return weight.with_values(weight.values / np.sqrt(np.bincount(weight.owners, weight.values**2))[weight.owners])


@jit
def _find_pairs(mz: FloatArray, other_mz: FloatArray, shift: float, pairs: IntArray, used: int) -> int:
    """Write the indices of peaks that are `shift` apart to `pairs` (room, 2), from row `used` on.

    Returns the new number of pairs, which includes any that there was no room for.
    """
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
def _pair_greedily(pairs: IntArray, weight: FloatArray, other_weight: FloatArray) -> tuple[float, int]:
    """Accept pairs from the largest product of weights down, using no peak twice. Returns their sum and count."""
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
    first: _FlatSpectra, second: _FlatSpectra, rows: IntArray, other_rows: IntArray, shifts: FloatArray
) -> tuple[FloatArray, IntArray]:
    """The compiled loop of `cosines`. `rows`, `other_rows`, `shifts` and both results are (n,)."""
    scores = np.zeros(len(rows))
    counts = np.zeros(len(rows), np.int64)
    pairs = np.empty((1024, 2), np.int64)
    for i in range(len(rows)):
        own = slice(first.offsets[rows[i]], first.offsets[rows[i] + 1])
        other = slice(second.offsets[other_rows[i]], second.offsets[other_rows[i] + 1])
        while True:  # a second time only if `pairs` was too small
            used = _find_pairs(first.mz[own], second.mz[other], 0.0, pairs, 0)
            if abs(shifts[i]) > TOLERANCE_DA:
                used = _find_pairs(first.mz[own], second.mz[other], shifts[i], pairs, used)
            if used <= len(pairs):
                break
            pairs = np.empty((used, 2), np.int64)
        if used:
            scores[i], counts[i] = _pair_greedily(pairs[:used], first.weight[own], second.weight[other])
    return scores, counts
