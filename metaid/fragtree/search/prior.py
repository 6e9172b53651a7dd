"""The prior over molecular formulas: the formulas that databases hold, and a smooth density over all others."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from metaid.chem.formula import MASSES, MOLECULE_ELEMENTS, NA, C, H, N, O, P, unsaturation
from metaid.core.columns import FloatArray, IntArray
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
# A search tries only the likeliest combinations of heteroatoms ("parts") for a mass. They are built from the
# likeliest combinations of the rare elements and the likeliest of N and O.
_PARTS, _RARE_PARTS, _COMMON_PARTS = 24_000, 500, 1000

# The columns that `FormulaPrior.assess` returns.
NITROGEN_OXYGEN = 0  # the log probability of the counts of N and O
RINGS = 1  # the log probability of the number of rings plus double bonds
RARE_ELEMENTS = 2  # the log probability of the counts of the other heteroatoms
FAMILIARITY = 3  # ln(1 + the number of known structures that have the formula)
LOG_PROBABILITIES = slice(NITROGEN_OXYGEN, FAMILIARITY)


class _Parts(NamedTuple):
    """Combinations of heteroatoms."""

    keys: IntArray
    masses: FloatArray
    log_probability: FloatArray


@dataclass(frozen=True)
class FormulaPrior:
    """The known formulas, and the log probabilities of a formula's composition given its size class.

    A permanent cation counts as the molecule with one hydrogen less.
    """

    known: FormulaCounts
    nitrogen_oxygen: FloatArray  # float32 (classes, N, O)
    rings: FloatArray  # float32 (classes, rings plus double bonds)
    rare: FloatArray  # float32 (classes, elements from P on, count)

    @classmethod
    def fit(cls, formulas: IntArray) -> Self:
        """Fit the prior to formulas (structures, elements), one for each structure."""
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

    def assess(self, molecules: IntArray) -> FloatArray:
        """The prior's terms (molecules, 4) for packed formulas. The columns are named at the top of this module."""
        return _assess(molecules, self.nitrogen_oxygen, self.rings, self.rare, self.known.lookup)

    def likely_parts(self, mass_da: float, limits: tuple[int, ...]) -> tuple[IntArray, FloatArray]:
        """The keys and masses of the heteroatom parts that a search of this mass tries, likeliest first."""
        mass_class = int(mass_da // _MASS_CLASS_DA)
        if (mass_class, limits) not in self._parts_cache:
            self._parts_cache[mass_class, limits] = self._choose_parts((mass_class + 1) * _MASS_CLASS_DA, limits)
        parts = self._parts_cache[mass_class, limits]
        return parts.keys, parts.masses

    @cached_property
    def _parts_cache(self) -> dict[tuple[int, tuple[int, ...]], _Parts]:
        return {}

    def _choose_parts(self, heaviest_da: float, limits: tuple[int, ...]) -> _Parts:
        size = _SIZE_CLASS[min(int(heaviest_da - _MASS_CLASS_DA / 2) // _DA_PER_CARBON, MAX_COUNTS[C])]

        def counts(element: int) -> IntArray:
            return np.arange(min(limits[element] + 1, _COUNTS))

        def combine(first: _Parts, second: _Parts, budget: int, joint: FloatArray | int = 0) -> _Parts:
            """The likeliest sums of one part from each list. `joint` is added to each pair's log probability."""
            keys, masses, odds = (np.add.outer(a, b) for a, b in zip(first, second, strict=True))
            is_light = masses < heaviest_da
            keys, masses, odds = keys[is_light], masses[is_light], (odds + joint)[is_light]
            count = min(budget, len(odds))
            best = np.flatnonzero(odds >= np.partition(odds, -count)[-count])
            best = best[np.argsort(-odds[best], kind="stable")]
            return _Parts(keys[best], masses[best], odds[best])

        def alone(element: int) -> _Parts:
            """The parts made of one element. N and O have only a joint probability, which `combine` adds."""
            atoms = counts(element)
            odds = self.rare[size, element - P, atoms] if element >= P else np.zeros(len(atoms))
            return _Parts(atoms * UNITS[element], atoms * MASSES[element], odds)

        rare = alone(P)
        for element in range(P + 1, len(MOLECULE_ELEMENTS)):
            rare = combine(rare, alone(element), _RARE_PARTS)
        common = combine(alone(N), alone(O), _COMMON_PARTS, self.nitrogen_oxygen[size][np.ix_(counts(N), counts(O))])
        return combine(rare, common, _PARTS)


def known_keys(formulas: IntArray) -> IntArray:
    """Pack structures' formulas as the search sees them: a permanent cation loses one H, and salts are left out.

    So are formulas with too many atoms to pack.
    """
    molecules = formulas.astype(np.int64)
    molecules[:, H] -= unsaturation(molecules) % 1 > 0
    return pack(molecules[can_pack(molecules) & ~molecules[:, NA:].any(axis=1)])


def _log_density(size: IntArray, counts: list[IntArray], blur: float) -> FloatArray:
    """A smoothed log histogram of counts for each size class.

    A wider blur and a geometric tail give some probability to counts that were never seen.
    """
    from scipy.ndimage import gaussian_filter

    histogram = np.zeros((_SIZE_CLASS[-1] + 1, *[_COUNTS] * len(counts)))
    np.add.at(histogram, (size, *np.clip(counts, 0, _COUNTS - 1)), 1)
    density = 0.1 * 0.6 ** np.indices(histogram.shape)[1:].sum(axis=0) + 1e-9
    for share, across_sizes, across_counts in ((1.0, 0.7, blur), (0.02, 1.5, 4 * blur)):
        density += share * gaussian_filter(histogram, [across_sizes] + [across_counts] * len(counts), mode="nearest")
    density /= density.sum(axis=tuple(range(1, density.ndim)), keepdims=True)
    return (np.rint(np.log(density) * 32) / 32).astype(np.float32)  # rounded, to compress well


@jit
def _assess(
    molecules: IntArray, nitrogen_oxygen: FloatArray, rings: FloatArray, rare: FloatArray, known: IntArray
) -> FloatArray:
    terms = np.empty((len(molecules), 4), np.float64)
    last = _COUNTS - 1
    for row in range(len(molecules)):
        key = molecules[row]
        size = _SIZE_CLASS[count_of(key, C)]
        bonds = half_bonds(key)
        terms[row, NITROGEN_OXYGEN] = nitrogen_oxygen[size, min(count_of(key, N), last), min(count_of(key, O), last)]
        terms[row, RINGS] = rings[size, min(max(bonds // 2, 0), last)]
        terms[row, RARE_ELEMENTS] = 0.0
        for element in range(P, NA):
            terms[row, RARE_ELEMENTS] += rare[size, element - P, count_of(key, element)]
        terms[row, FAMILIARITY] = look_up(known, key)
    return terms


@jit
def keep_molecules(keys: IntArray, count: int, ceiling: int) -> int:
    """Move the keys of possible organic molecules to the front of `keys[:count]`, and return their number.

    The key `ceiling` gives the highest count of each element.
    """
    size = 0
    for index in range(count):
        bonds = half_bonds(keys[index])
        keys[size] = keys[index]  # without a branch: the next key overwrites one that is rejected
        size += (bonds >= 0) & (bonds % 2 == 0) & (count_of(keys[index], C) > 0) & contains(ceiling, keys[index])
    return size
