"""The kernel stage: reference trees all against all, or queries against a model."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py

from metaid.core.columns import FloatArray, blocks
from metaid.core.errors import InputError
from metaid.core.parallel import map_threads, progress
from metaid.core.shard import WHOLE, Shard
from metaid.kernels.defaults import DEFAULT_KERNELS
from metaid.kernels.landmarks import check_landmarks, choose_landmarks
from metaid.kernels.matrix import compute_strip
from metaid.kernels.profiles import Profiles
from metaid.kernels.registry import KERNEL_METHOD, parse_kernels
from metaid.kernels.terms import KernelRows, Landmarks
from metaid.store import hdf5
from metaid.store.kernels import copy_reference_trees, read_model_kernels, strips_of_shard, write_reference_kernels
from metaid.store.outputs import create_stage, is_current
from metaid.store.provenance import find_model, model_source
from metaid.store.queries import Block, append_rows, read_block, write_in_pieces
from metaid.store.recipe import Recipe, Source, read_recipe
from metaid.store.shards import settle_shard, share_of
from metaid.store.stage import open_stage

log = logging.getLogger(__name__)

QUERY_ROWS = 256


def compute_kernels(
    trees: Path,
    output: Path,
    *,
    model: str | Path | None = None,
    kernels: str | None = None,
    landmarks: int | None = None,
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Compare reference trees with each other, or query trees with a model's landmarks.

    For reference trees, `kernels` is a sum of products, and `landmarks` limits how many trees are compared.
    """
    if read_recipe(trees, "trees", "reference_trees").kind == "reference_trees":
        if model is not None:
            raise InputError(f"{trees} holds reference trees, which are compared with each other. Leave out --model.")
        _all_against_all(trees, output, kernels or DEFAULT_KERNELS, landmarks, shard, jobs, force)
    elif kernels is not None or landmarks is not None:
        raise InputError(f"{trees} holds queries, for which the model chooses. Leave out --kernels and --landmarks.")
    else:
        _against_model(trees, output, model, shard, jobs, force)


def query_rows[Result](
    model: Path, use: Callable[[FloatArray], Result], jobs: int | None
) -> Callable[[Block], Iterator[Result]]:
    """A function that applies `use` to the kernel rows of a block's hypotheses, a few at a time, in order."""
    landmarks, mixture = read_model_kernels(model)
    kernels = KernelRows(landmarks)

    def stream(block: Block) -> Iterator[Result]:
        def compute(rows: slice) -> Result:
            return use(kernels.mixed(Profiles.of(block.features, block.hypotheses.take(rows)), mixture))

        parts = blocks(len(block.hypotheses), QUERY_ROWS) or [slice(0, 0)]
        yield from progress(map_threads(compute, parts, jobs), "Kernels", len(parts))

    return stream


def query_kernels_recipe(trees: Path, model: Source, shard: Shard) -> Recipe:
    """The recipe of a file of query kernels."""
    return Recipe("kernels", {}, [Source.of("trees", trees), model], settle_shard(trees, shard))


def _against_model(
    trees: Path, output: Path, model: str | Path | None, shard: Shard, jobs: int | None, force: bool
) -> None:
    source = find_model(trees, "trees", None) if model is None else model_source(model)
    recipe = query_kernels_recipe(trees, source, shard)
    if is_current(output, recipe, force):
        return
    stream = query_rows(Path(source.path), lambda rows: rows, jobs)

    def write(rows: slice, target: h5py.File) -> None:
        with open_stage(trees) as file:
            block = read_block(file, rows)
        append_rows(target, block.tables())
        for kernels in stream(block):
            hdf5.write(target, "kernels", kernels, level=0)  # gzip would take longer than computing them

    write_in_pieces(output, recipe, share_of(trees, shard), write, force)
    log.info("Compared the hypotheses with the model's training spectra.")


def _all_against_all(
    trees: Path, output: Path, expression: str, wanted: int | None, shard: Shard, jobs: int | None, force: bool
) -> None:
    check_landmarks(wanted)
    try:
        terms = parse_kernels(expression)
    except ValueError as error:
        raise InputError(f"--kernels: {error}.") from error
    parameters = {"kernels": terms, "kernel_method": KERNEL_METHOD, "landmarks": wanted}
    recipe = Recipe("reference_kernels", parameters, [Source.of("trees", trees)], shard)
    if is_current(output, recipe, force):
        return
    with create_stage(output, recipe) as target:
        features, hypotheses = copy_reference_trees(trees, target)
        order, count = choose_landmarks(features.take(hypotheses.feature), wanted)
        landmarks = Landmarks.of(terms, Profiles.of(features, hypotheses.take(order[:count])))
        rows = strips_of_shard(count, shard)
        strips = map_threads(partial(compute_strip, KernelRows(landmarks), landmarks.profiles), rows, jobs)
        write_reference_kernels(target, order, landmarks, progress(strips, "Kernels", len(rows)))
    among = f"{count:,} landmarks among " if count < len(order) else ""
    log.info("Computed %d kernels on %s%s spectra.", len(terms), among, f"{len(order):,}")
