"""The predict stage: the probability of each substructure, for each formula hypothesis."""

import logging
from collections.abc import Iterable
from pathlib import Path

import h5py

from metaid.columns import blocks
from metaid.model.predictor import Predictions, Predictor, Svms
from metaid.parallel import map_threads, progress
from metaid.stages.kernel import QUERY_ROWS, query_kernels_recipe, stream_rows
from metaid.store import hdf5
from metaid.store.provenance import find_model
from metaid.store.queries import carry_forward
from metaid.store.stage import Recipe, Source, create_stage, is_current, open_stage

log = logging.getLogger(__name__)


def predict_substructures(
    kernels: Path, output: Path, *, model: str | Path | None = None, jobs: int | None = None, force: bool = False
) -> None:
    """Apply the model's SVMs to the kernels of queries."""
    source = find_model(kernels, "kernels", model)
    recipe = Recipe("predictions", {}, [Source.of("kernels", kernels), source])
    if is_current(output, recipe, force):
        return
    predictor = _read_predictor(Path(source.path))
    with create_stage(output, recipe) as target, open_stage(kernels) as file:
        parts = blocks(len(file["kernels"]), QUERY_ROWS) or [slice(0, 0)]
        results = map_threads(predictor.predict, (file["kernels"][rows] for rows in parts), jobs)
        _write(file, target, Path(source.path), progress(results, "Predictions", len(parts)))


def predict_from_trees(trees: Path, output: Path, *, jobs: int | None = None, force: bool = False) -> None:
    """The kernel and predict stages in one, without keeping the kernels."""
    source = find_model(trees, "trees", None)
    streamed = Source("kernels", str(trees.absolute()), query_kernels_recipe(trees, source).digest)
    recipe = Recipe("predictions", {}, [streamed, source])
    if is_current(output, recipe, force):
        return
    model = Path(source.path)
    with create_stage(output, recipe) as target, open_stage(trees) as file:
        _write(file, target, model, stream_rows(file, model, _read_predictor(model).predict, jobs))


def _read_predictor(model: Path) -> Predictor:
    with open_stage(model, "model") as file:
        return Predictor(hdf5.read(file, "svms", Svms))


def _write(source: h5py.File, target: h5py.File, model: Path, parts: Iterable[Predictions]) -> None:
    carry_forward(source, target)
    with open_stage(model) as file:
        file.copy("vocabulary", target)
    for predictions in parts:
        hdf5.write(target, "predictions", predictions)
    log.info("Predicted substructures for %s hypotheses.", f"{hdf5.count_rows(target, 'predictions'):,}")
