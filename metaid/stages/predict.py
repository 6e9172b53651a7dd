"""The predict stage: the probability of each substructure, for each formula hypothesis."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py

from metaid.core.columns import blocks
from metaid.core.parallel import map_threads, progress
from metaid.core.shard import WHOLE, Shard
from metaid.stages.kernel import QUERY_ROWS, query_kernels_recipe, query_rows
from metaid.store import hdf5
from metaid.store.provenance import find_model
from metaid.store.queries import (
    Block,
    append_rows,
    read_block,
    settle_shard,
    share_of,
    write_in_pieces,
    write_predictions,
)
from metaid.store.stage import Recipe, Source, is_current, open_stage
from metaid.svm.predictor import Predictions, Predictor, Svms

log = logging.getLogger(__name__)

_DONE = "Predicted the substructures of each hypothesis."


def predict_substructures(
    kernels: Path,
    output: Path,
    *,
    model: str | Path | None = None,
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Apply the model's SVMs to the kernels of queries."""
    source = find_model(kernels, "kernels", model)
    recipe = Recipe("predictions", {}, [Source.of("kernels", kernels), source], settle_shard(kernels, shard))
    if is_current(output, recipe, force):
        return
    predictor = _read_predictor(Path(source.path))

    def predict(block: Block) -> Iterator[Predictions]:
        start, stop = block.hypothesis_rows.start, block.hypothesis_rows.stop
        parts = blocks(stop - start, QUERY_ROWS) or [slice(0, 0)]
        with open_stage(kernels) as file:
            rows = (file["kernels"][start + part.start : start + part.stop] for part in parts)
            yield from progress(map_threads(predictor.predict, rows, jobs), "Predictions", len(parts))

    write_in_pieces(output, recipe, share_of(kernels, shard), partial(_write, kernels, source, predict), force)
    log.info(_DONE)


def predict_from_trees(trees: Path, output: Path, *, model: str | Path, jobs: int | None, force: bool) -> None:
    """The kernel and predict stages in one, without keeping the kernels."""
    source = find_model(trees, "trees", model)
    kernels = query_kernels_recipe(trees, source, WHOLE)
    recipe = Recipe(
        "predictions", {}, [Source("kernels", str(trees.absolute()), kernels.digest), source], kernels.shard
    )
    if is_current(output, recipe, force):
        return
    predict = query_rows(Path(source.path), _read_predictor(Path(source.path)).predict, jobs)
    write_in_pieces(output, recipe, share_of(trees, WHOLE), partial(_write, trees, source, predict), force)
    log.info(_DONE)


def _read_predictor(model: Path) -> Predictor:
    with open_stage(model, "model") as file:
        return Predictor(hdf5.read(file, "svms", Svms))


def _write(
    queries: Path, model: Source, predict: Callable[[Block], Iterator[Predictions]], rows: slice, target: h5py.File
) -> None:
    with open_stage(queries) as file:
        block = read_block(file, rows)
    append_rows(target, block.tables())
    with open_stage(Path(model.path)) as file:
        for name in ("vocabulary", "classes"):
            file.copy(name, target)
    for predictions in predict(block):
        write_predictions(target, predictions)
