"""Everything that the search for formulas has learned."""

from dataclasses import dataclass
from functools import cached_property

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.fragtree.search.network import Network
from metaid.fragtree.search.prior import FormulaPrior
from metaid.fragtree.trees.tables import ScoringTables

# Saved in models. A change to the keys, the graph's weights or the ranker's columns needs a new name.
SCORING = "familiarity-deep-set-1"


@dataclass(frozen=True)
class TreeModel:
    tables: ScoringTables
    prior: FormulaPrior
    ranker: Network
    adduct_shares: dict[str, float]  # the adducts that the ranker was taught; it reads their shares as an input
    inherited: tuple[str, ...] = ()  # the parts that the library was too small to fit, taken from the bundled model
    scoring: str = SCORING

    @cached_property
    def shares(self) -> dict[Adduct, float]:
        return {parse_adduct(name): share for name, share in self.adduct_shares.items()}
