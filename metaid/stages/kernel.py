"""The kernel stage: reference trees all against all, or queries against a model."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from metaid.core.columns import Array, blocks
from metaid.core.errors import InputError
from metaid.core.parallel import map_threads, progress
from metaid.core.shard import WHOLE, Shard, owns
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.kernels.landmarks import check_landmarks, choose_landmarks
from metaid.kernels.matrix import STRIP_ROWS, compute_strip
from metaid.kernels.names import DEFAULT_KERNELS, KERNEL_METHOD, parse_kernels
from metaid.kernels.profiles import Profiles
from metaid.kernels.terms import KernelRows, Landmarks, Mixture
from metaid.spectra.features import Features
from metaid.store import hdf5
from metaid.store.disk import raise_if_failed
from metaid.store.provenance import find_model, model_source
from metaid.store.queries import Block, append_rows, read_block, settle_shard, share_of, write_in_pieces
from metaid.store.stage import Recipe, Source, create_stage, is_current, open_stage, read_recipe, require_method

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
    """Compare reference trees with each other, by a sum of products of `kernels`; or query trees with a model's.

    Of a large library, or if their number is given, only some `landmarks` are compared.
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
    model: Path, use: Callable[[Array], Result], jobs: int | None
) -> Callable[[Block], Iterator[Result]]:
    """A function that applies `use` to the kernel rows of a block's hypotheses, a few at a time, in order."""
    with open_stage(model, "model") as file:
        require_method(model, file["landmarks"], "method", KERNEL_METHOD)
        kernels = KernelRows(hdf5.read(file, "landmarks", Landmarks))
        mixture = hdf5.read(file, "mixture", Mixture)

    def stream(block: Block) -> Iterator[Result]:
        def compute(rows: slice) -> Result:
            return use(kernels.mixed(Profiles.of(block.features, block.hypotheses.take(rows)), mixture))

        parts = blocks(len(block.hypotheses), QUERY_ROWS) or [slice(0, 0)]
        yield from progress(map_threads(compute, parts, jobs), "Kernels", len(parts))

    return stream


def query_kernels_recipe(trees: Path, model: Source, shard: Shard) -> Recipe:
    return Recipe("kernels", {}, [Source.of("trees", trees), model], settle_shard(trees, shard))


def join_reference_kernels(shards: Sequence[Path], target: h5py.File) -> None:
    """Each shard has the chunks of its own strips, and zeros for the others' means."""
    means: list[Array] = []
    for shard in shards:
        with open_stage(shard) as file:
            kernels = file["kernels"]
            if not means:
                target.attrs["library_digest"] = file.attrs["library_digest"]
                for name in file.keys() - {"kernels", "means"}:
                    file.copy(name, target)
                _create_kernels(target, *kernels.shape[:2])
            means.append(file["means"][:])
            kernels.id.chunk_iter(partial(_copy_chunk, kernels, target["kernels"]))
    hdf5.write(target, "means", np.sum(means, axis=0))


def _copy_chunk(source: h5py.Dataset, target: h5py.Dataset, chunk: Any) -> None:
    target.id.write_direct_chunk(chunk.chunk_offset, source.id.read_direct_chunk(chunk.chunk_offset)[1])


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
        with open_stage(trees) as file:
            for name in file:
                file.copy(name, target)
            features, hypotheses = hdf5.read(file, "features", Features), hdf5.read(file, "hypotheses", Hypotheses)
        order, count = choose_landmarks(features.take(hypotheses.feature), wanted)
        hdf5.write(target, "landmark_hypothesis", order)
        profiles = Profiles.of(features, hypotheses.take(order[:count]))
        target.attrs["library_digest"] = read_recipe(trees).sources[0].digest
        landmarks = Landmarks.of(terms, profiles)
        hdf5.write(target, "landmarks", landmarks)
        dataset, means = _create_kernels(target, len(profiles), len(terms)), np.zeros_like(landmarks.own_values)
        strips = [rows for number, rows in enumerate(blocks(len(profiles), STRIP_ROWS)) if owns(shard, number)]
        results = map_threads(partial(compute_strip, KernelRows(landmarks), profiles), strips, jobs)
        for rows, result in zip(strips, progress(results, "Kernels", len(strips)), strict=True):
            dataset[rows, :, : rows.stop], means[rows] = result
            raise_if_failed(target)
        hdf5.write(target, "means", means)
    among = f"{count:,} landmarks among " * (count < len(order))
    log.info("Computed %d kernels on %s%s spectra.", len(terms), among, f"{len(order):,}")


def _create_kernels(file: h5py.File, count: int, terms: int) -> h5py.Dataset:
    """Chunks above the diagonal are never written, and take no room."""
    chunks = (min(STRIP_ROWS, count), terms, min(2 * STRIP_ROWS, count))
    return file.create_dataset("kernels", (count, terms, count), np.float16, chunks=chunks, fletcher32=True)
