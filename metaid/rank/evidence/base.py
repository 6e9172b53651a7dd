"""What a kind of evidence provides, and what it is given at each step of ranking."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

from metaid.core.columns import Array, FloatArray, IntArray, TextArray
from metaid.core.named_columns import NamedColumns
from metaid.fingerprints.structures import Structures
from metaid.properties.cross_section import CrossSections
from metaid.properties.regression import Regressor
from metaid.rank.candidates import Candidates, Pools
from metaid.rank.evidence.run import Run
from metaid.rank.run_prior import RunPrior
from metaid.spectra.features import Features

if TYPE_CHECKING:
    from metaid.rank.evidence.library import Matches

MOST_TERM = 5.0  # that one measurement adds to a score, or takes from it


@dataclass(frozen=True)
class Column:
    """A column of the candidates table, and a row of the report's table of evidence."""

    name: str
    label: str
    is_term: bool = False  # whether it is a term of the candidate's score
    is_whole: bool = False  # whether its values are whole numbers
    higher_is_better: bool = True


@dataclass(frozen=True)
class PropertyPredictors:
    """The parts of a model that predict what can be measured of a structure beside its spectrum."""

    retention: Regressor
    cross_sections: CrossSections


@dataclass(frozen=True)
class Contenders:
    """In the first pass: the candidates that may end near the top of their lists. Arrays have a row for each."""

    feature: IntArray  # a row of `features`
    structure: IntArray  # a row of `structures`
    adduct: TextArray
    sketch: IntArray  # the structure's folded fingerprint
    match: IntArray  # a row of `matches`, or -1
    features: Features
    structures: Structures  # with their graphs and fingerprints
    matches: Matches  # with the user's library
    tabled: frozenset[str]  # the columns of the features, such as "ccs", that a feature table may yet fill in
    models: PropertyPredictors


@dataclass(frozen=True)
class Shortlist:
    """In the last pass: one feature's best candidates before run-wide evidence, best first."""

    feature: int  # a row of the whole run
    pending: NamedColumns  # what `prepare` gave
    key: IntArray  # see `short_keys`
    place: IntArray  # of each candidate's hypothesis, among the feature's
    chance: FloatArray  # adds up to one
    hypothesis_support: FloatArray  # for each hypothesis: the log of the factor by which other ions favour it


class EvidenceKind:
    """A kind of evidence overrides the steps that it needs. They are listed in the order in which they run."""

    columns: ClassVar[tuple[Column, ...]]
    summary: tuple[str, str]  # a name, and a line on what was fitted to the run

    @classmethod
    def prepare(cls, contenders: Contenders) -> dict[str, Array]:
        """First pass: arrays with a row for each contender, kept for the last pass, which has no structures."""
        return {}

    @classmethod
    def annotate(cls, candidates: Candidates, pools: Pools, prior: RunPrior) -> dict[str, FloatArray]:
        """Last pass: columns for all candidates, of evidence that is in the pools' scores already."""
        return {}

    @classmethod
    def revise(cls, run: Run) -> Run:
        """Last pass: change what every kind is fitted to."""
        return run

    @classmethod
    def fit(cls, run: Run) -> Self | None:
        """Last pass: the evidence as this run bears it out, or None if the run has no data for it."""
        return None

    def score(self, shortlist: Shortlist) -> dict[str, FloatArray]:
        """Last pass: columns for one feature's shortlist. Those that are terms are added to the scores."""
        return {}
