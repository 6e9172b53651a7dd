"""Dividing the first pass among workers.

Features are sorted by mass into tasks, so that those of one task share their candidates and the database's pages.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metaid.core.columns import IntArray, blocks
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.rank.candidates import Candidates, Pools
from metaid.rank.evidence.library import Matches
from metaid.rank.scores.spectrum import Queries
from metaid.spectra.features import Features

TASK_FEATURES = 32
_LEAST_TASKS_OF_LISTS = 32  # a feature's own list may be very long, so those tasks are smaller


@dataclass(frozen=True)
class Task:
    """Some of the queries, with their rows among all."""

    queries: Queries
    matches: Matches
    feature_rows: IntArray
    hypothesis_rows: IntArray

    @classmethod
    def of(cls, queries: Queries, matches: Matches, rows: IntArray) -> Self:
        """The task for some rows of the features, ascending."""
        hypotheses, own = _of_features(queries.hypotheses, rows)
        some = Queries(
            queries.features.take(rows), queries.tolerance_ppm[rows], hypotheses, queries.predictions.take(own)
        )
        return cls(some, _of_features(matches, rows)[0], rows, own)

    def among_all(self, candidates: Candidates) -> Candidates:
        """The task's candidates, pointing into all the queries."""
        feature, hypothesis = self.feature_rows[candidates.feature], self.hypothesis_rows[candidates.hypothesis]
        return replace(candidates, feature=feature, hypothesis=hypothesis)


def group_by_mass(features: Features, own_lists: bool) -> list[IntArray]:
    """The rows of each task's features: at least one task, and the quick ones, of light ions, last."""
    by_mass = np.argsort(-features.precursor_mz, kind="stable")
    size = min(TASK_FEATURES, 1 + len(by_mass) // _LEAST_TASKS_OF_LISTS) if own_lists else TASK_FEATURES
    return [np.sort(by_mass[some]) for some in blocks(len(by_mass), size) or [slice(0, 0)]]


def join_tasks(groups: Sequence[IntArray], results: list[tuple[Candidates, Pools]]) -> tuple[Candidates, Pools]:
    """The tasks' results in the order of the features. `results` is emptied, to free its memory."""
    candidates = Candidates.concatenate([candidates for candidates, _ in results])
    pools = Pools.concatenate([pools for _, pools in results])
    results.clear()
    return candidates.take(np.argsort(candidates.feature, kind="stable")), pools.take(
        np.argsort(np.concatenate(groups))
    )


def _of_features[Owned: (Hypotheses, Matches)](table: Owned, features: IntArray) -> tuple[Owned, IntArray]:
    """The rows of a table that belong to some features, pointing into those; and the rows' numbers."""
    own = np.flatnonzero(np.isin(table.feature, features))
    return replace(table.take(own), feature=features.searchsorted(table.feature[own])), own
