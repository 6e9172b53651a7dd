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
from metaid.store import hdf5, queries
from metaid.store.outputs import is_current
from metaid.store.provenance import find_model
from metaid.store.recipe import Recipe, Source
from metaid.store.shards import settle_shard, share_of
from metaid.store.stage import open_stage
from metaid.svm.predictor import Predictions, Predictor, Svms

log = logging.getLogger(__name__)

_PredictBlock = Callable[[queries.Block], Iterator[Predictions]]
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

    def predict(block: queries.Block) -> Iterator[Predictions]:
        start, stop = block.hypothesis_rows.start, block.hypothesis_rows.stop
        parts = blocks(stop - start, QUERY_ROWS) or [slice(0, 0)]
        with open_stage(kernels) as file:
            rows = (file["kernels"][start + part.start : start + part.stop] for part in parts)
            yield from progress(map_threads(predictor.predict, rows, jobs), "Predictions", len(parts))

    write = partial(_write, kernels, source, predict)
    queries.write_in_pieces(output, recipe, share_of(kernels, shard), write, force)
    log.info(_DONE)


def predict_from_trees(trees: Path, output: Path, *, model: str | Path, jobs: int | None, force: bool) -> None:
    """The kernel and predict stages in one, without keeping the kernels."""
    source = find_model(trees, "trees", model)
    kernels = query_kernels_recipe(trees, source, WHOLE)
    as_if_written = Source("kernels", str(trees.absolute()), kernels.digest)
    recipe = Recipe("predictions", {}, [as_if_written, source], kernels.shard)
    if is_current(output, recipe, force):
        return
    predict = query_rows(Path(source.path), _read_predictor(Path(source.path)).predict, jobs)
    write = partial(_write, trees, source, predict)
    queries.write_in_pieces(output, recipe, share_of(trees, WHOLE), write, force)
    log.info(_DONE)


def _read_predictor(model: Path) -> Predictor:
    with open_stage(model, "model") as file:
        return Predictor(hdf5.read(file, "svms", Svms))


def _write(source: Path, model: Source, predict: _PredictBlock, rows: slice, target: h5py.File) -> None:
    """Write the predictions for some features of a file of kernels or trees, with what the rank stage needs."""
    with open_stage(source) as file:
        block = queries.read_block(file, rows)
    queries.append_rows(target, block.tables())
    with open_stage(Path(model.path)) as file:
        for name in ("vocabulary", "classes"):
            file.copy(name, target)
    for predictions in predict(block):
        queries.write_predictions(target, predictions)
