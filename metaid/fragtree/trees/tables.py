"""The scoring tables: how common each fragment and neutral loss is in a library's trees.

A formula is counted once for each structure that shows it. Its familiarity is ln(1 + that count).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from metaid.chem.formula import formula_mass
from metaid.core.columns import BoolArray, FloatArray, IntArray
from metaid.fragtree.trees.hypotheses import Trees
from metaid.fragtree.trees.keys import build_lookup, pack, unpack

_MIN_STRUCTURES = 2  # a formula that only one structure shows may be noise
# Many fragments differ by C or CH2, which no ion loses. So a loss's count along edges is capped at this
# multiple of its count as a loss from the precursor.
_EDGES_PER_ROOT_LOSS = 3
_TYPICAL_STRUCTURES = 10_000  # counts are scaled to a library of this size


@dataclass(frozen=True)
class FormulaCounts:
    """Distinct formulas from light to heavy, each with the number of structures that it was seen in."""

    keys: IntArray  # int64: packed formulas, as in the module `keys`
    counts: IntArray  # uint16
    scale: float = 1.0  # multiplies the counts, so that libraries of any size give similar familiarities

    @classmethod
    def of(cls, keys: IntArray, at_least: int = 1, scale: float = 1.0) -> Self:
        """Count how often each key occurs, and keep the keys that occur `at_least` times."""
        keys, counts = np.unique(keys, return_counts=True)
        keys, counts = keys[counts >= at_least], counts[counts >= at_least]
        order = np.argsort(formula_mass(unpack(keys)), kind="stable")
        return cls(keys[order], np.minimum(counts[order], 0xFFFF).astype(np.uint16), scale)

    def counts_of(self, keys: IntArray) -> IntArray:
        """The count of each key; 0 for one that is not in the table."""
        counts = dict(zip(self.keys.tolist(), self.counts.tolist(), strict=True))
        return np.array([counts.get(key, 0) for key in keys.tolist()], np.int64)

    def with_counts(self, counts: IntArray) -> Self:
        """The table with new counts, without the formulas whose count is 0."""
        return replace(self, keys=self.keys[counts > 0], counts=counts[counts > 0].astype(np.uint16))

    @cached_property
    def masses(self) -> FloatArray:
        return formula_mass(unpack(self.keys))

    @cached_property
    def familiarity(self) -> FloatArray:
        return np.log1p(self.counts * float(self.scale))

    @cached_property
    def lookup(self) -> IntArray:
        """A hash table from key to familiarity, for `look_up`."""
        return build_lookup(self.keys, self.familiarity)


class Lookups(NamedTuple):
    """The scoring tables of one polarity, as hash tables from key to familiarity for compiled loops."""

    fragments: IntArray
    root_losses: IntArray
    losses: IntArray


@dataclass(frozen=True)
class ScoringTables:
    """The counts of fragment ions of each polarity, and of neutral losses."""

    cations: FormulaCounts
    anions: FormulaCounts
    losses: FormulaCounts  # along one edge
    root_losses: FormulaCounts  # from the precursor to any fragment

    @classmethod
    def empty(cls) -> Self:
        """Tables in which no formula is familiar."""
        return cls(*[FormulaCounts.of(np.zeros(0, np.int64))] * 4)

    def fragments(self, polarity: int) -> FormulaCounts:
        return self.cations if polarity > 0 else self.anions

    def lookups(self, polarity: int) -> Lookups:
        return Lookups(self.fragments(polarity).lookup, self.root_losses.lookup, self.losses.lookup)


def count_tables(trees: Trees, polarity: IntArray, structure: IntArray) -> ScoringTables:
    """Count the fragments and losses of trees. `polarity` and `structure` (a compound's number) are per tree."""
    keys = pack(trees.formula.values)
    parents = trees.parent.values
    tree = trees.parent.owners
    is_fragment = parents >= 0
    root = trees.parent.offsets[tree]
    scale = _TYPICAL_STRUCTURES / max(1, len(np.unique(structure)))

    def count(formulas: IntArray, where: BoolArray) -> FormulaCounts:
        distinct, index = np.unique(formulas[where], return_inverse=True)
        pairs = np.unique(structure[tree[where]] * len(distinct) + index)
        return FormulaCounts.of(distinct[pairs % max(1, len(distinct))], _MIN_STRUCTURES, scale)

    losses = count(keys[root + parents] - keys, is_fragment)
    root_losses = count(keys[root] - keys, is_fragment)
    return ScoringTables(
        cations=count(keys, is_fragment & (polarity[tree] > 0)),
        anions=count(keys, is_fragment & (polarity[tree] < 0)),
        losses=losses.with_counts(np.minimum(losses.counts, _EDGES_PER_ROOT_LOSS * root_losses.counts_of(losses.keys))),
        root_losses=root_losses,
    )
