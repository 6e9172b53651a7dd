"""The file of ranks: pieces and shards as the first pass leaves them, and the whole as the last pass writes it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np

from metaid.core.columns import Array
from metaid.rank.batch import Batch
from metaid.rank.candidates import Candidates, LikelyBits, Pools
from metaid.rank.evidence.kinds import FURTHER
from metaid.rank.evidence.library import Matches
from metaid.rank.last_pass import Conclusion, LastPass, cut
from metaid.rank.scores.spectrum import SPECTRUM_EVIDENCE, Queries
from metaid.rank.settings import RankSettings
from metaid.related.similar import Edges
from metaid.store import hdf5, queries
from metaid.store.stage import open_stage
from metaid.svm.predictor import Predictions

_MOST_SAMPLED = 2_000_000  # candidates, to fit the prior to


def start_piece(predictions: Path, model: Path, rows: slice, target: h5py.File) -> Queries:
    """Read some of the predictions, and carry forward what the results need of them and of the model."""
    with open_stage(predictions) as file:
        block = queries.read_block(file, rows)
        predicted = hdf5.read(file, "predictions", Predictions, block.hypothesis_rows)
        for name in ("vocabulary", "classes"):
            file.copy(name, target)
    with open_stage(model) as file:
        file.copy("training/inchikey", target.create_group("training"))
    queries.append_rows(target, block.tables() | {"likely": LikelyBits(*predicted.likely())})
    target.attrs["evidence"] = json.dumps(SPECTRUM_EVIDENCE)
    return Queries(block.features, block.tolerance_ppm, block.hypotheses, predicted)


def read_feature_columns(parts: Sequence[Path], names: Sequence[str]) -> list[Array]:
    """Some columns of the features, over all the parts of a run."""
    columns = []
    for part in parts:
        with open_stage(part) as file:
            group = file["features"]
            # Where no precursor was checked, each is as stated.
            stored = ("precursor_mz" if name == "stated_mz" and name not in group else name for name in names)
            columns.append([hdf5.read_column(group, name) for name in stored])
    return [np.concatenate(column) for column in zip(*columns, strict=True)]


def sample_pools(parts: Sequence[Path]) -> Pools:
    """The pools of all the features, or in a very large run of evenly spaced ones."""
    total = 0
    for part in parts:
        with open_stage(part) as file:
            total += len(file["pools/key/values"])
    stride, done, sample = 1 + total // _MOST_SAMPLED, 0, []
    for part in parts:
        with open_stage(part) as file:
            for rows in hdf5.row_blocks(file, "pools", queries.PIECE_FEATURES):
                pools = hdf5.read(file, "pools", Pools, rows)
                sample.append(pools.take(slice(-done % stride, None, stride)))
                done += len(pools)
    return Pools.concatenate(sample)


def read_batches(parts: Sequence[Path]) -> Iterator[Batch]:
    """The pieces or shards of a run, in order, a few thousand features at a time."""
    features = hypotheses = slice(0, 0)
    for part in parts:
        with open_stage(part) as file:
            for block in queries.read_blocks(file, queries.PIECE_FEATURES):
                features = slice(features.stop, features.stop + len(block.features))
                hypotheses = slice(hypotheses.stop, hypotheses.stop + len(block.hypotheses))
                yield Batch(
                    feature_rows=features,
                    hypothesis_rows=hypotheses,
                    **block.tables(),
                    likely=hdf5.read(file, "likely", LikelyBits, block.hypothesis_rows),
                    candidates=queries.read_own(file, "candidates", Candidates, block),
                    pools=hdf5.read(file, "pools", Pools, block.feature_rows),
                    matches=queries.read_own(file, "matches", Matches, block),
                )


def append_batch(target: h5py.File, batch: Batch, conclusion: Conclusion, settings: RankSettings | None) -> None:
    """Append a concluded batch, cut by `settings`. A shard has none, and keeps all that its merge will need."""
    tables = {name: getattr(batch, name) for name in ("features", "tolerance_ppm", "hypotheses", "matches")}
    tables |= {"outcomes": conclusion.outcomes, "roles": conclusion.roles}
    if settings:
        tables["candidates"] = cut(conclusion.candidates, settings)
    else:
        tables |= {"candidates": conclusion.candidates, "likely": batch.likely, "pools": batch.pools}
    queries.append_rows(target, tables)


def write_run_wide(target: h5py.File, last_pass: LastPass) -> None:
    """What was fitted to the run, and the links between its features."""
    target.attrs.update(summary=json.dumps(last_pass.summary), further=json.dumps(FURTHER))
    if last_pass.relations and (edges := Edges.concatenate([last_pass.relations.ions, last_pass.relations.similar])):
        hdf5.write(target, "edges", edges)
