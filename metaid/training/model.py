"""What training produces, and what it may take over from the bundled model."""

from dataclasses import dataclass
from typing import Protocol

from metaid.core.columns import IntArray
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.fragmenter.model import FragmentModel
from metaid.fragtree.search.model import TreeModel
from metaid.kernels.terms import Landmarks, Mixture
from metaid.properties.classes import Classes
from metaid.properties.cross_section import CrossSections
from metaid.properties.regression import Regressor
from metaid.rank.ranker import Ranker
from metaid.rank.scores.fingerprints import BitStatistics
from metaid.rank.scores.training_library import TrainingStructures
from metaid.rank.scores.whitening import Whitening
from metaid.svm.predictor import Svms

SummaryLines = list[tuple[str, str]]  # a label and its text, as `metaid info` shows them


@dataclass(frozen=True)
class ModelParts:
    """The parts of a model that describe and score one spectrum. A model file has a group named after each field."""

    tree_model: TreeModel
    landmarks: Landmarks
    landmark_structure: IntArray  # int32: for each landmark, its row of `training`
    mixture: Mixture
    vocabulary: Vocabulary
    classes: Classes
    retention: Regressor
    cross_sections: CrossSections
    svms: Svms
    statistics: BitStatistics
    whitening: Whitening
    training: TrainingStructures
    fragments: FragmentModel


@dataclass(frozen=True)
class TrainedModel:
    """A finished model: its parts, the rankers that were fitted on top of them, and a summary for its users."""

    parts: ModelParts
    rankers: dict[str, Ranker]  # by the name of the score
    summary: SummaryLines


class InheritableParts(Protocol):
    """The parts of the bundled model that stand in where a library has too few data. Each is fetched only if needed."""

    def fragments(self) -> FragmentModel: ...

    def rankers(self) -> dict[str, Ranker]: ...

    def retention(self) -> Regressor: ...

    def cross_sections(self) -> CrossSections: ...
