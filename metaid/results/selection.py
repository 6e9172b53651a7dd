"""Reading the features, hits and trees that a user selects from a stage file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from metaid.core.errors import InputError
from metaid.rank.confidence.fdr import least_confidence
from metaid.results.columns import Columns
from metaid.results.reader import read_results
from metaid.results.records import Result, Tree
from metaid.store import hdf5
from metaid.store.stage import open_stage

WITH_TREES = ("trees", "predictions", "ranks")  # the kinds of stage file that have the spectra and trees of queries
TABLES_OF_HITS = ("candidates", "features")
_OF_BEST_HIT = ("name", "confidence", "q_value", "inchikey", "smiles", "ids", "hit_formula", "hit_adduct")


@dataclass(frozen=True)
class Selection:
    """A part of the results in a stage file."""

    stage: Path
    ids: Sequence[str]  # of features; none selects all
    top: int | None  # hits or trees for each feature; 0 keeps all, and None leaves it to the format
    min_confidence: float

    def results(self, kinds: Sequence[str] = WITH_TREES, default_top: int = 1) -> Iterator[Result]:
        """Yield the selected features with their selected hits. The stage file must be of one of the `kinds`."""
        return self._read(kinds, default_top if self.top is None else self.top)

    def trees(self) -> Iterator[tuple[Result, int, Tree]]:
        """Yield (feature, rank, tree), where the rank is that of the formulas table.

        Without `top`, a feature gives one tree: that of its best hit, or else its most probable one.
        """
        for result in self._read([*WITH_TREES, "reference_trees"], top_hits=1):
            for rank, tree in enumerate(result.trees[: self.top or None], 1):
                if self.top is not None or tree is result.tree:
                    yield result, rank, tree

    def _read(self, kinds: Sequence[str], top_hits: int) -> Iterator[Result]:
        wanted = set(self.ids)
        with open_stage(self.stage, *kinds) as file:
            if unknown := wanted.difference(hdf5.read_column(file, "features/feature_id")):
                raise InputError(f"{self.stage} has no feature {min(unknown)!r}. Its features table lists the ids.")
            for result in read_results(file, top_hits, self.min_confidence):
                if not wanted or result.feature_id in wanted:
                    yield result


def confidence_for_fdr(ranks: Path, max_fdr: float) -> float:
    """The confidence that a hit in a file of ranks needs to be accepted at a false discovery rate."""
    with open_stage(ranks, "ranks") as file:
        if "q_value" not in file:
            raise InputError(f"{ranks} has no q-values, being a shard or from release 0.1.0. Merge it, or rank again.")
        features, firsts = np.unique(hdf5.read_column(file, "candidates/feature"), return_index=True)
        confidence = hdf5.read_column(file, "candidates/confidence")[firsts]
        return least_confidence(confidence, hdf5.read_column(file, "q_value")[features], max_fdr)


def drop_weak_hits(columns: Columns, min_confidence: float) -> Columns:
    """Rows of the candidates without the weak ones; or all rows of the features, with weak hits left blank."""
    kept = [confidence is not None and confidence >= min_confidence for confidence in columns["confidence"]]
    if "rank" in columns:
        return {name: list(compress(cells, kept)) for name, cells in columns.items()}
    return columns | {
        name: [cell if keep else None for cell, keep in zip(columns[name], kept, strict=True)] for name in _OF_BEST_HIT
    }
