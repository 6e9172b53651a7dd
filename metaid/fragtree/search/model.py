"""The tree model: the trained parts of the formula search."""

from dataclasses import dataclass
from functools import cached_property

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.fragtree.search.network import FormulaNetwork
from metaid.fragtree.search.prior import FormulaPrior
from metaid.fragtree.trees.tables import ScoringTables

# Saved in models. A change to the keys, the graph's weights or the formula ranker's columns needs a new name.
SCORING = "familiarity-deep-set-1"


@dataclass(frozen=True)
class TreeModel:
    """The scoring tables, the prior over formulas and the formula ranker, as saved in a model file."""

    tables: ScoringTables
    prior: FormulaPrior
    ranker: FormulaNetwork
    adduct_shares: dict[str, float]  # the adducts that the formula ranker was trained on; it reads their shares
    inherited: tuple[str, ...] = ()  # parts taken from another model, since the library was too small to fit them
    scoring: str = SCORING

    @cached_property
    def shares(self) -> dict[Adduct, float]:
        """`adduct_shares`, keyed by parsed adducts."""
        return {parse_adduct(name): share for name, share in self.adduct_shares.items()}
