"""How familiar each fragment and loss is: counted in a library's trees, once for each structure."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from metaid.chem.formula import formula_mass
from metaid.core.columns import Array
from metaid.fragtree.trees.hypotheses import Trees
from metaid.fragtree.trees.keys import build_lookup, pack, unpack

_MIN_STRUCTURES = 2  # what one structure alone shows may be noise
# Many fragments differ by C or CH2, which no ion loses. So an edge counts only as far as precursors bear it out.
_EDGES_PER_ROOT_LOSS = 3
_TYPICAL_STRUCTURES = 10_000  # counts are scaled to a library of this size


@dataclass(frozen=True)
class FormulaCounts:
    """Distinct formulas from light to heavy, and the number of structures that each stands for."""

    keys: Array  # int64: see `keys`
    counts: Array  # uint16
    scale: float = 1.0

    @classmethod
    def of(cls, keys: Array, at_least: int = 1, scale: float = 1.0) -> Self:
        keys, counts = np.unique(keys, return_counts=True)
        keys, counts = keys[counts >= at_least], counts[counts >= at_least]
        order = np.argsort(formula_mass(unpack(keys)), kind="stable")
        return cls(keys[order], np.minimum(counts[order], 0xFFFF).astype(np.uint16), scale)

    def counts_of(self, keys: Array) -> Array:
        counts = dict(zip(self.keys.tolist(), self.counts.tolist(), strict=True))
        return np.array([counts.get(key, 0) for key in keys.tolist()], np.int64)

    def with_counts(self, counts: Array) -> Self:
        """The same formulas, less those that no longer count."""
        return replace(self, keys=self.keys[counts > 0], counts=counts[counts > 0].astype(np.uint16))

    @cached_property
    def masses(self) -> Array:
        return formula_mass(unpack(self.keys))

    @cached_property
    def familiarity(self) -> Array:
        return np.log1p(self.counts * float(self.scale))

    @cached_property
    def lookup(self) -> Array:
        return build_lookup(self.keys, self.familiarity)


@dataclass(frozen=True)
class ScoringTables:
    cations: FormulaCounts
    anions: FormulaCounts
    losses: FormulaCounts  # along one edge
    root_losses: FormulaCounts  # from the precursor to any fragment

    @classmethod
    def empty(cls) -> Self:
        return cls(*[FormulaCounts.of(np.zeros(0, np.int64))] * 4)

    def fragments(self, polarity: int) -> FormulaCounts:
        return self.cations if polarity > 0 else self.anions


def count_tables(trees: Trees, polarity: Array, structure: Array) -> ScoringTables:
    """`structure` numbers each tree's compound."""
    keys, parents, tree = pack(trees.formula.values), trees.parent.values, trees.parent.owners
    is_fragment = parents >= 0
    root = trees.parent.offsets[tree]
    scale = _TYPICAL_STRUCTURES / max(1, len(np.unique(structure)))

    def count(formulas: Array, where: Array) -> FormulaCounts:
        distinct, index = np.unique(formulas[where], return_inverse=True)
        pairs = np.unique(structure[tree[where]] * len(distinct) + index)
        return FormulaCounts.of(distinct[pairs % max(1, len(distinct))], _MIN_STRUCTURES, scale)

    losses, root_losses = count(keys[root + parents] - keys, is_fragment), count(keys[root] - keys, is_fragment)
    return ScoringTables(
        cations=count(keys, is_fragment & (polarity[tree] > 0)),
        anions=count(keys, is_fragment & (polarity[tree] < 0)),
        losses=losses.with_counts(np.minimum(losses.counts, _EDGES_PER_ROOT_LOSS * root_losses.counts_of(losses.keys))),
        root_losses=root_losses,
    )
