"""Consecutive features after the first pass: the unit in which the last pass reads a run."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metaid.core.columns import BoolArray, FloatArray
from metaid.fragtree.search.query import MULTIPLY_CHARGED
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.rank.candidates import Candidates, LikelyBits, Pools
from metaid.rank.evidence.library import Matches
from metaid.related.run import FeatureTableValues
from metaid.spectra.features import OK, Features


@dataclass(frozen=True)
class Batch:
    """Its tables point into each other, counting from the batch's first feature and hypothesis."""

    feature_rows: slice  # in the whole run
    hypothesis_rows: slice
    features: Features
    tolerance_ppm: FloatArray
    hypotheses: Hypotheses
    likely: LikelyBits
    candidates: Candidates
    pools: Pools
    matches: Matches  # each feature's best in the user's library

    @property
    def is_searched(self) -> BoolArray:
        """For each feature, whether it has hypotheses and has not been ruled out since."""
        return (np.bincount(self.hypotheses.feature, minlength=len(self.features)) > 0) & (self.features.status == OK)

    def with_table(self, table: FeatureTableValues | None) -> Self:
        """With the times and cross sections that only the run's table gives, and without the ions that it rules out."""
        if table is None:
            return self
        table, features = table.take(self.feature_rows), self.features
        # A feature's own isotope pattern has been weighed already, and outranks the table.
        charged = (table.charge > 1) & (features.status == OK) & (features.ms1_mz.lengths == 0)
        reason = "The feature table gives more than one charge; only singly charged ions are identified."
        features = replace(
            features,
            rt_s=np.where(np.isnan(features.rt_s), table.rt_s, features.rt_s),
            ccs=np.where(np.isnan(features.ccs), table.ccs, features.ccs),
            status=np.where(charged, MULTIPLY_CHARGED, features.status),
            reason=np.where(charged, reason, features.reason),
            charge=np.where(charged, np.minimum(table.charge, 127), features.charge).astype(np.int8),
        )
        candidates = self.candidates.take(~charged[self.candidates.feature]) if charged.any() else self.candidates
        return replace(self, features=features, candidates=candidates)
