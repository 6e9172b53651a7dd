"""The result of the formula search: each feature's formulas and adducts, with their fragmentation trees."""

from dataclasses import dataclass

from metaid.core.columns import FloatArray, IntArray, Ragged, Table, TextArray


@dataclass(frozen=True)
class Trees(Table):
    """Fragmentation trees, one in each row.

    A tree's vertices come root first, and parents before their children. The root is the precursor ion.
    """

    formula: Ragged  # int16 (vertices, elements): the ion's own atoms, with its proton, sodium or other adduct
    parent: Ragged  # int16: the parent's index in the same tree; -1 for the root
    mz: Ragged  # float64: measured; the precursor's for the root
    intensity: Ragged  # float32: relative to the strongest peak; 0 for a root that was not seen


@dataclass(frozen=True)
class Hypotheses(Table):
    """Formulas and adducts that may explain a feature, sorted by feature and then best first.

    A reference spectrum has exactly one.
    """

    feature: IntArray  # int64: a row of the features
    formula: IntArray  # int16 (hypotheses, elements): the molecule's
    adduct: TextArray
    score: FloatArray  # float32: the log of the probability of this formula and adduct, among the feature's hypotheses
    known_bonus: FloatArray  # float32: the part of `score` that comes from the formula being a known one
    tree_score: FloatArray  # float32
    explained_intensity: FloatArray  # float32: the share of the fragment peaks' intensity that is in the tree
    tree: Trees
