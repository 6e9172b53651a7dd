"""The kernel stage: reference trees all against all, or queries against a model."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import h5py
import numpy as np

from metaid.columns import Array, blocks
from metaid.errors import InputError
from metaid.features import Features
from metaid.fragtree.hypotheses import Hypotheses
from metaid.kernels.matrix import STRIP_ROWS, compute_strip
from metaid.kernels.names import DEFAULT_KERNELS, KERNEL_METHOD, parse_kernels
from metaid.kernels.profiles import Profiles
from metaid.kernels.terms import KernelRows, Landmarks, Mixture
from metaid.parallel import map_threads, progress
from metaid.store import hdf5
from metaid.store.provenance import find_model, model_source
from metaid.store.queries import carry_forward, read_blocks
from metaid.store.stage import Recipe, Source, create_stage, is_current, open_stage, read_recipe

log = logging.getLogger(__name__)
Result = TypeVar("Result")

QUERY_ROWS = 256
_FEATURES_IN_BLOCK = 512


def compute_kernels(
    trees: Path,
    output: Path,
    *,
    model: str | Path | None = None,
    kernels: str | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Compare reference trees with each other, by a sum of products of `kernels`; or query trees with a model's."""
    if read_recipe(trees, "trees", "reference_trees").kind == "reference_trees":
        if model is not None:
            raise InputError(f"{trees} holds reference trees, which are compared with each other. Leave out --model.")
        _all_against_all(trees, output, kernels or DEFAULT_KERNELS, jobs, force)
    elif kernels is not None:
        raise InputError(f"{trees} holds queries, whose kernels the model chooses. Leave out --kernels.")
    else:
        _against_model(trees, output, model, jobs, force)


def stream_rows(trees: h5py.File, model: Path, use: Callable[[Array], Result], jobs: int | None) -> Iterator[Result]:
    """Apply a function to the kernel rows of a file's hypotheses, a few at a time, in order."""
    with open_stage(model, "model") as file:
        kernels = KernelRows(hdf5.read(file, "landmarks", Landmarks))
        mixture = hdf5.read(file, "mixture", Mixture)

    def queries() -> Iterator[tuple[Features, Hypotheses]]:
        for block in read_blocks(trees, _FEATURES_IN_BLOCK):
            for rows in blocks(len(block.hypotheses), QUERY_ROWS) or [slice(0, 0)]:
                yield block.features, block.hypotheses.take(rows)

    results = map_threads(lambda query: use(kernels.mixed(Profiles.of(*query), mixture)), queries(), jobs)
    yield from progress(results, "Kernels")


def query_kernels_recipe(trees: Path, model: Source) -> Recipe:
    return Recipe("kernels", {}, [Source.of("trees", trees), model])


def _against_model(trees: Path, output: Path, model: str | Path | None, jobs: int | None, force: bool) -> None:
    source = find_model(trees, "trees", None) if model is None else model_source(model)
    recipe = query_kernels_recipe(trees, source)
    if is_current(output, recipe, force):
        return
    with create_stage(output, recipe) as target, open_stage(trees) as file:
        carry_forward(file, target)
        done = 0
        for rows in stream_rows(file, Path(source.path), lambda rows: rows, jobs):
            shape = (hdf5.count_rows(file, "hypotheses"), rows.shape[1])
            _kernel_dataset(target, shape, (1, shape[1]))[done : done + len(rows)] = rows
            done += len(rows)
    log.info("Compared %s hypotheses with the model's training spectra.", f"{done:,}")


def _all_against_all(trees: Path, output: Path, expression: str, jobs: int | None, force: bool) -> None:
    try:
        terms = parse_kernels(expression)
    except ValueError as error:
        raise InputError(f"--kernels: {error}.") from error
    recipe = Recipe("reference_kernels", {"kernels": terms, "method": KERNEL_METHOD}, [Source.of("trees", trees)])
    if is_current(output, recipe, force):
        return
    with create_stage(output, recipe) as target:
        with open_stage(trees) as file:
            carry_forward(file, target, "tree_model")
            features, hypotheses = hdf5.read(file, "features", Features), hdf5.read(file, "hypotheses", Hypotheses)
        # Landmarks come in random order, which SVM training and every sample of them rely on.
        order = np.random.default_rng(0).permutation(len(hypotheses))
        hdf5.write(target, "landmark_hypothesis", order)
        profiles = Profiles.of(features, hypotheses.take(order))
        target.attrs["library_digest"] = read_recipe(trees).sources[0].digest
        landmarks = Landmarks.of(terms, profiles)
        hdf5.write(target, "landmarks", landmarks)
        # Chunks above the diagonal are never written, and take no room.
        shape = (len(profiles), len(terms), len(profiles))
        dataset = _kernel_dataset(target, shape, (STRIP_ROWS, len(terms), 2 * STRIP_ROWS))
        strips = blocks(len(profiles), STRIP_ROWS)
        results = map_threads(partial(compute_strip, KernelRows(landmarks), profiles), strips, jobs)
        for rows, (strip, means) in zip(strips, progress(results, "Kernels", len(strips)), strict=True):
            dataset[rows, :, : rows.stop] = strip
            hdf5.write(target, "means", means)
    log.info("Computed %d kernels on %s spectra.", len(terms), f"{len(profiles):,}")


def _kernel_dataset(file: h5py.File, shape: tuple[int, ...], chunks: tuple[int, ...]) -> h5py.Dataset:
    """With checksums, but not compressed: gzip would take longer than computing the kernels."""
    chunks = tuple(max(1, min(chunk, size)) for chunk, size in zip(chunks, shape, strict=True))
    unlimited = (None,) * len(shape)
    return file.require_dataset("kernels", shape, np.float16, chunks=chunks, maxshape=unlimited, fletcher32=True)
