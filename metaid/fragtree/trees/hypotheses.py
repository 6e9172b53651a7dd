"""What the fragmentation trees hand on: formula hypotheses, each with its tree."""

from dataclasses import dataclass

from metaid.core.columns import Array, Ragged, Table


@dataclass(frozen=True)
class Trees(Table):
    """A tree's vertices come root first, and parents before their children. The root is the precursor ion."""

    formula: Ragged  # int16 (vertices, elements): the ion's own atoms, with its proton, sodium or other adduct
    parent: Ragged  # int16: a place in the same tree; -1 for the root
    mz: Ragged  # float64: measured; the precursor's for the root
    intensity: Ragged  # float32: relative to the strongest peak; 0 for a root that was not seen


@dataclass(frozen=True)
class Hypotheses(Table):
    """Sorted by feature, then best first. A reference spectrum has exactly one."""

    feature: Array  # int64: a row of the features
    formula: Array  # int16 (hypotheses, elements): the molecule's
    adduct: Array  # text
    score: Array  # float32: the log of the probability of this formula and adduct, among the feature's hypotheses
    known_bonus: Array  # float32: what `score` owes to the formula's being a known one
    tree_score: Array  # float32
    explained_intensity: Array  # float32: the share of the fragment peaks' intensity that is in the tree
    tree: Trees
