"""What molecules are like: the formulas that databases hold, and a smooth density over all others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from metaid.chem.formula import MASSES, MOLECULE_ELEMENTS, NA, C, H, N, O, P, unsaturation
from metaid.core.columns import Array
from metaid.core.jit import jit
from metaid.fragtree.trees.keys import (
    MAX_COUNTS,
    UNITS,
    can_pack,
    contains,
    count_of,
    half_bonds,
    look_up,
    pack,
    unpack,
)
from metaid.fragtree.trees.tables import FormulaCounts

# Molecules are grouped by their carbons, in classes that widen as the square root.
_SIZE_CLASS = (2 * np.sqrt(np.arange(MAX_COUNTS[C] + 1))).astype(np.int64)
_COUNTS = 64  # higher counts share the last cell
_MASS_CLASS_DA, _DA_PER_CARBON = 150, 20
# The budget of a search: the likeliest choices of heteroatoms for a mass, made from these many of each half.
_PARTS, _RARE_PARTS, _COMMON_PARTS = 24_000, 500, 1000


@dataclass(frozen=True)
class FormulaPrior:
    """Log probabilities, given the size class. A permanent cation counts as the molecule with one hydrogen less."""

    known: FormulaCounts
    nitrogen_oxygen: Array  # float32 (classes, N, O)
    rings: Array  # float32 (classes, rings plus double bonds)
    rare: Array  # float32 (classes, elements from P on, count)

    @classmethod
    def fit(cls, formulas: Array) -> Self:
        """From one formula for each structure."""
        known = FormulaCounts.of(known_keys(formulas))
        distinct = unpack(known.keys).astype(np.int64)
        size = _SIZE_CLASS[distinct[:, C]]
        rare = [_log_density(size, [distinct[:, element]], blur=0.3) for element in range(P, NA)]
        return cls(
            known,
            _log_density(size, [distinct[:, N], distinct[:, O]], blur=0.5),
            _log_density(size, [unsaturation(distinct).astype(np.int64)], blur=0.7),
            np.stack(rare, axis=1),
        )

    def assess(self, molecules: Array) -> Array:
        """(molecules, 4): the log probabilities of N and O, of the rings, and of the rest; and the familiarity."""
        return _assess(molecules, self.nitrogen_oxygen, self.rings, self.rare, self.known.lookup)

    def likely_parts(self, mass_da: float, limits: tuple[int, ...]) -> tuple[Array, Array]:
        """The keys and masses of the heteroatom parts that a search of this mass tries, likeliest first."""
        name = int(mass_da // _MASS_CLASS_DA), limits
        if name not in self._parts:
            self._parts[name] = self._choose_parts((name[0] + 1) * _MASS_CLASS_DA, limits)
        return self._parts[name]

    @cached_property
    def _parts(self) -> dict[tuple[int, tuple[int, ...]], tuple[Array, Array]]:
        return {}

    def _choose_parts(self, heaviest_da: float, limits: tuple[int, ...]) -> tuple[Array, Array]:
        size = _SIZE_CLASS[min(int(heaviest_da - _MASS_CLASS_DA / 2) // _DA_PER_CARBON, MAX_COUNTS[C])]

        def counts(element: int) -> Array:
            return np.arange(min(limits[element] + 1, _COUNTS))

        def combine(first: tuple[Array, ...], second: tuple[Array, ...], budget: int, joint: Array | int = 0) -> tuple:
            keys, masses, odds = (np.add.outer(a, b) for a, b in zip(first, second, strict=True))
            keys, masses, odds = (column[masses < heaviest_da] for column in (keys, masses, odds + joint))
            best = np.flatnonzero(odds >= np.partition(odds, -min(budget, len(odds)))[-min(budget, len(odds))])
            best = best[np.argsort(-odds[best], kind="stable")]
            return keys[best], masses[best], odds[best]

        def alone(element: int) -> tuple[Array, ...]:
            n = counts(element)
            return n * UNITS[element], n * MASSES[element], self.rare[size, element - P, n] if element >= P else 0.0 * n

        rare = alone(P)
        for element in range(P + 1, len(MOLECULE_ELEMENTS)):
            rare = combine(rare, alone(element), _RARE_PARTS)
        common = combine(alone(N), alone(O), _COMMON_PARTS, self.nitrogen_oxygen[size][np.ix_(counts(N), counts(O))])
        return combine(rare, common, _PARTS)[:2]


def known_keys(formulas: Array) -> Array:
    """The keys under which structures of these formulas are searched. Salts and the like have none."""
    molecules = formulas.astype(np.int64)
    molecules[:, H] -= unsaturation(molecules) % 1 > 0
    return pack(molecules[can_pack(molecules) & ~molecules[:, NA:].any(axis=1)])


def _log_density(size: Array, counts: list[Array], blur: float) -> Array:
    """A histogram for each size class. Wider blurs of it, and a geometric tail, fill in what was never seen."""
    from scipy.ndimage import gaussian_filter

    histogram = np.zeros((_SIZE_CLASS[-1] + 1, *[_COUNTS] * len(counts)))
    np.add.at(histogram, (size, *np.clip(counts, 0, _COUNTS - 1)), 1)
    density = 0.1 * 0.6 ** np.indices(histogram.shape)[1:].sum(axis=0) + 1e-9
    for share, across_sizes, across_counts in ((1.0, 0.7, blur), (0.02, 1.5, 4 * blur)):
        density += share * gaussian_filter(histogram, [across_sizes] + [across_counts] * len(counts), mode="nearest")
    density /= density.sum(axis=tuple(range(1, density.ndim)), keepdims=True)
    return (np.rint(np.log(density) * 32) / 32).astype(np.float32)  # rounded, to compress well


@jit
def _assess(molecules: Array, nitrogen_oxygen: Array, rings: Array, rare: Array, known: Array) -> Array:
    terms = np.empty((len(molecules), 4), np.float64)
    last = _COUNTS - 1
    for row in range(len(molecules)):
        key = molecules[row]
        size, bonds = _SIZE_CLASS[count_of(key, C)], half_bonds(key)
        terms[row, 0] = nitrogen_oxygen[size, min(count_of(key, N), last), min(count_of(key, O), last)]
        terms[row, 1] = rings[size, min(max(bonds // 2, 0), last)]
        terms[row, 2] = 0.0
        for element in range(P, NA):
            terms[row, 2] += rare[size, element - P, count_of(key, element)]
        terms[row, 3] = look_up(known, key)
    return terms


@jit
def keep_molecules(keys: Array, count: int, ceiling: int) -> int:
    """Move to the front those of the first keys that an organic molecule could have, and return their number."""
    size = 0
    for index in range(count):
        bonds = half_bonds(keys[index])
        keys[size] = keys[index]
        size += (bonds >= 0) & (bonds % 2 == 0) & (count_of(keys[index], C) > 0) & contains(ceiling, keys[index])
    return size
