"""Reading the features, hits and trees that a user selects from a stage file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from metaid.core.errors import InputError
from metaid.results.reader import read_results
from metaid.results.records import Result, Tree
from metaid.store import hdf5
from metaid.store.stage import open_stage

WITH_TREES = ("trees", "predictions", "ranks")  # the kinds of stage file that have the spectra and trees of queries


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
