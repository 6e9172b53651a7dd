"""Everything that the search for formulas has learned."""

from dataclasses import dataclass

from metaid.fragtree.network import Network
from metaid.fragtree.prior import FormulaPrior
from metaid.fragtree.tables import ScoringTables

# Saved in models. A change to the keys, the graph's weights or the ranker's columns needs a new name.
SCORING = "familiarity-deep-set-1"


@dataclass(frozen=True)
class TreeModel:
    tables: ScoringTables
    prior: FormulaPrior
    ranker: Network
    inherited: tuple[str, ...] = ()  # the parts that the library was too small to fit, taken from the bundled model
    scoring: str = SCORING
