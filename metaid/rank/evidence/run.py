"""A whole run after a provisional ranking: what run-wide evidence is fitted to."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metaid.chem.formula import ELECTRON_MASS, formula_mass
from metaid.core.columns import Array, BoolArray, FloatArray, IntArray, Ragged, Table, TextArray, offsets_of
from metaid.core.named_columns import NamedColumns
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.rank.candidates import Candidates, short_keys
from metaid.related.ions import Roles
from metaid.related.run import FeatureTableValues, IonHypotheses
from metaid.related.similar import Edges
from metaid.spectra.cosine import Fragments
from metaid.spectra.features import OK, Features

LEAST_ANCHOR = 0.15  # the confidence from which a best hit is learned from
_KEPT_RIVALS = 12
_COMPARED_PEAKS = 30
_STRONG_FRAGMENT = 0.05  # of the base peak: only an easy loss happens in the source too
_LEAST_PROBABILITY = 0.01  # of a hypothesis whose fragments are kept
_NAMED_AT_MOST = 4


@dataclass(frozen=True)
class Measured(Table):
    """One row for each feature. A feature that was not searched has no time, cross section or peaks."""

    source: TextArray
    method: TextArray  # equal for features whose times compare
    feature_id: TextArray
    rt_s: FloatArray
    ccs: FloatArray
    spectra: Fragments  # the strongest peaks

    @classmethod
    def of(cls, features: Features) -> Self:
        searched = features.status == OK
        precursor_mz = np.where(searched, features.precursor_mz, 0)  # no peak lies below 0
        return cls(
            features.source,
            np.where(features.chromatography == "", features.source, features.chromatography),
            features.feature_id,
            np.where(searched & (features.rt_s > 0), features.rt_s, np.nan),
            np.where(searched, features.ccs, np.nan),
            Fragments.of(replace(features, precursor_mz=precursor_mz)).strongest(_COMPARED_PEAKS),
        )


@dataclass(frozen=True)
class BestHits(Table):
    """One row for each feature: its best hit before run-wide evidence. With no hit, the confidence is 0."""

    confidence: FloatArray
    key: IntArray  # see `short_keys`
    pending: NamedColumns  # what the kinds of evidence prepared for the hit
    rival_key: Ragged  # the feature's best few candidates, the hit among them
    rival_score: Ragged  # their `spectrum_score`s

    @classmethod
    def of(cls, candidates: Candidates, count: int) -> Self:
        """From the sorted candidates of `count` features."""
        rivals = candidates.ranks <= _KEPT_RIVALS
        offsets = offsets_of(np.bincount(candidates.feature[rivals], minlength=count))
        keys = Ragged(short_keys(candidates.structure.skeletons[rivals]), offsets)
        rows = np.where(keys.lengths > 0, candidates.feature.searchsorted(np.arange(count)), -1)

        def of_best(column: Array) -> Array:
            return np.concatenate([column, np.zeros((1, *column.shape[1:]), column.dtype)])[rows]

        pending = NamedColumns({name: of_best(column) for name, column in candidates.pending.items()})
        key = np.append(keys.values, np.uint32(0))[offsets[:-1]]
        scores = keys.with_values(candidates.spectrum_score[rivals])
        return cls(of_best(candidates.confidence), key, pending, keys, scores)

    def anchors(self, rows: IntArray) -> tuple[IntArray, FloatArray]:
        """The features among `rows` whose hits have some confidence, and weights. Equal hits share their weight."""
        rows = rows[self.confidence[rows] >= LEAST_ANCHOR]
        _, number, repeats = np.unique(self.key[rows], return_inverse=True, return_counts=True)
        return rows, self.confidence[rows] / np.sqrt(repeats[number])


@dataclass(frozen=True)
class Standards(Table):
    """Compounds whose times were measured with the run's method."""

    key: IntArray  # see `short_keys`
    rt_s: FloatArray
    retention: FloatArray  # (standards, heads of the retention model); NaN for those that do not anchor the gradient


@dataclass(frozen=True)
class RunInputs:
    """What is known of a run from outside its spectra."""

    table: FeatureTableValues | None
    standards: Standards
    rt_tolerance_s: float
    ccs_error: float  # the model's median relative error


@dataclass(frozen=True)
class Relations:
    """How the run's features bear on each other."""

    support: FloatArray  # for each hypothesis, the log of the factor by which other ions favour it
    roles: Roles
    ions: Edges  # between ions of one compound
    similar: Edges  # between similar spectra


@dataclass(frozen=True)
class Run:
    features: Measured
    hypotheses: IonHypotheses
    best: BestHits
    inputs: RunInputs
    relations: Relations | None = None  # once they have been settled


def list_ions(features: Features, hypotheses: Hypotheses, probability: FloatArray, start: int) -> IonHypotheses:
    """The hypotheses of some features, of which the first is row `start` of the run, with their strong fragments."""
    tree = hypotheses.tree
    strong = (tree.parent.values >= 0) & (tree.intensity.values >= _STRONG_FRAGMENT)
    fragments = tree.formula.where(strong & (probability >= _LEAST_PROBABILITY)[tree.parent.owners])
    charge = features.polarity[hypotheses.feature][fragments.owners]
    fragment_mz = fragments.with_values(formula_mass(fragments.values) - charge * ELECTRON_MASS)
    return IonHypotheses(hypotheses.feature + start, hypotheses.formula, hypotheses.adduct, probability, fragment_mz)


def group_rows(names: TextArray, wanted: BoolArray) -> dict[str, IntArray]:
    """The wanted rows of each name, in the order of the names."""
    rows = np.flatnonzero(wanted)
    rows = rows[np.argsort(names[rows], kind="stable")]
    distinct, starts = np.unique(names[rows], return_index=True)
    return dict(zip(distinct.tolist(), np.split(rows, starts[1:]), strict=False))


def join_some(phrases: list[str]) -> str:
    """The first few phrases of a summary line, and the number of the others."""
    named, others = ", ".join(phrases[:_NAMED_AT_MOST]), len(phrases) - _NAMED_AT_MOST
    return f"{named} and {others} more" if others > 0 else named
