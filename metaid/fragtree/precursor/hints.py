"""Quick guesses of what a reading would gain, from masses alone, so that only promising readings are searched."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import FloatArray, offsets_of
from metaid.fragtree.precursor.readings import HALOGENS, Reading
from metaid.fragtree.trees.keys import unpack
from metaid.fragtree.trees.peaks import Peaks
from metaid.fragtree.trees.tables import FormulaCounts, ScoringTables


@dataclass(frozen=True)
class _MassCounts:
    """A scoring table's masses, ascending, and the sum of its counts below each."""

    masses: FloatArray
    below: FloatArray

    @classmethod
    def of(cls, table: FormulaCounts, element: int | None = None) -> Self:
        """Sum a table's counts, or those of its formulas that hold an element."""
        counts = table.counts if element is None else table.counts * (unpack(table.keys)[:, element] > 0)
        return cls(table.masses, offsets_of(counts) * float(table.scale))

    def familiarity(self, mass: FloatArray, tolerance_da: FloatArray) -> FloatArray:
        start, stop = self.masses.searchsorted((mass - tolerance_da, mass + tolerance_da))
        return np.log1p(self.below[stop] - self.below[start])


class MassHints:
    """How familiar the masses of fragments and losses are, whatever their formulas."""

    def __init__(self, tables: ScoringTables) -> None:
        self._losses = _MassCounts.of(tables.root_losses)
        self._fragments = {
            (polarity, element): _MassCounts.of(tables.fragments(polarity), element)
            for polarity in (1, -1)
            for element in (None, *HALOGENS.values())
        }

    def gains(self, peaks: Peaks, readings: list[Reading]) -> list[float]:
        """How much more familiar the losses of the stated `peaks` become under each reading.

        A fragment may also gain as the heavy form of a familiar one that holds a halogen.
        """
        mass, tolerance_da = peaks.mass[1:], peaks.tolerance_da[1:] / 2
        weight = np.sqrt(peaks.fragment_scaled_intensity[1:])
        weight /= math.sqrt(weight.sum() or 1.0)
        shifts_da = np.array([0, *(reading.precursor_mz - peaks.mz[0] for reading in readings)])
        losses = self._losses.familiarity(peaks.mass[0] - mass + shifts_da[:, None], peaks.tolerance_da[0] / 2)
        gains = losses[1:] - losses[0]
        fragments = self._fragments[peaks.polarity, None].familiarity(mass, tolerance_da)
        for gain, reading, shift_da in zip(gains, readings, shifts_da[1:], strict=True):
            if reading.fault in HALOGENS:
                heavy = self._fragments[peaks.polarity, HALOGENS[reading.fault]]
                np.maximum(gain, heavy.familiarity(mass + shift_da, tolerance_da) - fragments, out=gain)
        return list(gains @ weight)
