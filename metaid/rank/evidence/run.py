"""A whole run after a provisional ranking: what run-wide evidence is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from metaid.chem.formula import ELECTRON_MASS, formula_mass
from metaid.core.columns import Array, BoolArray, FloatArray, IntArray, Ragged, Table, TextArray, offsets_of, texts
from metaid.core.named_columns import NamedColumns
from metaid.fragtree.precursor.check import DOUBTFUL_PRECURSOR
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.rank.candidates import Candidates, Pools, short_keys
from metaid.related.contaminants import Signs
from metaid.related.ions import Roles
from metaid.related.run import FeatureTableValues, Intensities, IonHypotheses
from metaid.related.similar import Edges
from metaid.spectra.cosine import Fragments
from metaid.spectra.features import OK, Features

LEAST_ANCHOR = 0.15  # the confidence from which a best hit is learned from
_KEPT_STRUCTURES = 50  # of each hypothesis: as many as run-wide evidence reorders
_COMPARED_PEAKS = 30
_STRONG_FRAGMENT = 0.05  # of the base peak: only an easy loss happens in the source too
_LEAST_PROBABILITY = 0.01  # of a hypothesis whose fragments are kept
_NAMED_AT_MOST = 4


@dataclass(frozen=True)
class Measured(Table):
    """One row for each feature. A feature that was not searched has no time, cross section or peaks.

    One with a doubtful precursor keeps them, since the run may yet show whose isotope peak it is.
    """

    source: TextArray
    method: TextArray  # equal for features whose times compare
    feature_id: TextArray
    rt_s: FloatArray
    ccs: FloatArray
    spectra: Fragments  # the strongest peaks
    intensities: Intensities
    signs: Signs  # of contaminants, whether or not the feature was searched

    @classmethod
    def of(cls, features: Features) -> Self:
        is_usable = (features.status == OK) | (features.status == DOUBTFUL_PRECURSOR)
        precursor_mz = np.where(is_usable, features.precursor_mz, 0)  # no peak lies below 0
        return cls(
            features.source,
            np.where(features.chromatography == "", features.source, features.chromatography),
            features.feature_id,
            np.where(is_usable & (features.rt_s > 0), features.rt_s, np.nan),
            np.where(is_usable, features.ccs, np.nan),
            Fragments.of(replace(features, precursor_mz=precursor_mz)).strongest(_COMPARED_PEAKS),
            Intensities.of(features),
            Signs.of(features),
        )


@dataclass(frozen=True)
class BestHits(Table):
    """One row for each feature: its best hit before run-wide evidence. With no hit, the confidence is 0."""

    confidence: FloatArray
    key: IntArray  # see `short_keys`
    pending: NamedColumns  # what the kinds of evidence prepared for the hit
    smiles: TextArray

    @classmethod
    def of(cls, candidates: Candidates, count: int) -> Self:
        """From the sorted candidates of `count` features."""
        has_hit = np.bincount(candidates.feature, minlength=count) > 0
        rows = np.where(has_hit, candidates.feature.searchsorted(np.arange(count)), -1)

        def of_best(column: Array) -> Array:
            return np.concatenate([column, np.zeros((1, *column.shape[1:]), column.dtype)])[rows]

        pending = NamedColumns({name: of_best(column) for name, column in candidates.pending.items()})
        key, smiles = np.zeros(count, np.uint32), texts([""] * count)
        hits = candidates.structure.take(rows[has_hit])
        key[has_hit], smiles[has_hit] = short_keys(hits.skeletons), hits.smiles
        return cls(of_best(candidates.confidence), key, pending, smiles)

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
    shared: Sequence[IntArray] = ()  # for each compound, the hypotheses of its ions that have its formula

    @classmethod
    def none(cls, features: int, hypotheses: int) -> Self:
        """The relations of so many features and hypotheses, if all are unrelated."""
        return cls(np.zeros(hypotheses), Roles.none(features), Edges.none(), Edges.none())

    @cached_property
    def is_shared(self) -> BoolArray:
        """For each hypothesis, whether it is the one that the feature's group of ions has settled on."""
        return np.isin(np.arange(len(self.support)), np.concatenate([[], *self.shared]))


@dataclass(frozen=True)
class Run:
    features: Measured
    hypotheses: IonHypotheses
    best: BestHits
    inputs: RunInputs
    relations: Relations | None = None  # once they have been settled


def list_ions(
    features: Features, hypotheses: Hypotheses, pools: Pools, probability: FloatArray, start: int
) -> IonHypotheses:
    """The hypotheses of some features, of which the first is row `start` of the run, with their strong fragments."""
    tree = hypotheses.tree
    strong = (tree.parent.values >= 0) & (tree.intensity.values >= _STRONG_FRAGMENT)
    fragments = tree.formula.where(strong & (probability >= _LEAST_PROBABILITY)[tree.parent.owners])
    charge = features.polarity[hypotheses.feature][fragments.owners]
    fragment_mz = fragments.with_values(formula_mass(fragments.values) - charge * ELECTRON_MASS)
    return IonHypotheses(
        hypotheses.feature + start,
        hypotheses.formula,
        hypotheses.adduct,
        probability,
        fragment_mz,
        fragments,
        *_best_structures(hypotheses, pools),
    )


def _best_structures(hypotheses: Hypotheses, pools: Pools) -> tuple[Ragged, Ragged]:
    """The keys and scores of each hypothesis's best few candidates, by the spectrum and the user's library."""
    hypothesis = hypotheses.feature.searchsorted(pools.place.owners) + pools.place.values
    order, offsets = (
        np.argsort(hypothesis, kind="stable"),
        offsets_of(np.bincount(hypothesis, minlength=len(hypotheses))),
    )
    scores = Ragged((pools.spectrum_score.values + pools.direct.values)[order], offsets)
    is_kept = scores.is_among_largest(_KEPT_STRUCTURES)
    return scores.with_values(pools.key.values[order]).where(is_kept), scores.where(is_kept)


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
