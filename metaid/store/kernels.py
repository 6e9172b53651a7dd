"""Kernels in stage files: the all-against-all kernels of a library, and what a model needs to compare queries.

Beside a copy of the reference trees, a file of reference kernels holds:

    landmark_hypothesis   the rows of all hypotheses, with those of the landmarks first
    landmarks             their profiles and norms, and the names of the terms
    kernels               float16 (landmarks, terms, landmarks), of which each strip of rows ends at the diagonal
    means                 float32 (landmarks, terms): the mean of each whole row

A shard holds only its own strips, and zeros for the means of the other rows.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from metaid.core.columns import FloatArray, IntArray, blocks
from metaid.core.shard import Shard, owns
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.kernels.matrix import STRIP_ROWS, Strip
from metaid.kernels.registry import KERNEL_METHOD, kernels_in
from metaid.kernels.terms import Landmarks, Mixture
from metaid.spectra.features import Features
from metaid.store import hdf5
from metaid.store.disk import raise_if_failed
from metaid.store.recipe import read_recipe
from metaid.store.stage import open_stage, require_method


def copy_reference_trees(trees: Path, target: h5py.File) -> tuple[Features, Hypotheses]:
    """Start a file of reference kernels with a copy of the trees, and return their spectra and hypotheses."""
    target.attrs["library_digest"] = read_recipe(trees).sources[0].digest
    with open_stage(trees) as file:
        for name in file:
            file.copy(name, target)
        return hdf5.read(file, "features", Features), hdf5.read(file, "hypotheses", Hypotheses)


def strips_of_shard(count: int, shard: Shard) -> list[slice]:
    """The rows of each strip that a shard computes, for `count` landmarks. No two strips share an HDF5 chunk."""
    return [rows for number, rows in enumerate(blocks(count, STRIP_ROWS)) if owns(shard, number)]


def write_reference_kernels(target: h5py.File, order: IntArray, landmarks: Landmarks, strips: Iterable[Strip]) -> None:
    """Write the landmarks, and then each strip as it arrives. `order` lists all hypotheses, landmarks first."""
    hdf5.write(target, "landmark_hypothesis", order)
    hdf5.write(target, "landmarks", landmarks)
    means = np.zeros_like(landmarks.own_values)
    kernels = _create_kernels(target, len(landmarks.profiles), len(landmarks.terms))
    for strip in strips:
        kernels[strip.rows, :, : strip.rows.stop] = strip.values
        means[strip.rows] = strip.means
        raise_if_failed(target)
    hdf5.write(target, "means", means)


def join_reference_kernels(shards: Sequence[Path], target: h5py.File) -> None:
    """Join shards of reference kernels, by copying their chunks as they are stored."""
    means: list[FloatArray] = []
    for number, shard in enumerate(shards):
        with open_stage(shard) as file:
            kernels = file["kernels"]
            if number == 0:
                target.attrs["library_digest"] = file.attrs["library_digest"]
                for name in file.keys() - {"kernels", "means"}:
                    file.copy(name, target)
                _create_kernels(target, *kernels.shape[:2])
            means.append(file["means"][:])
            kernels.id.chunk_iter(partial(_copy_chunk, kernels, target["kernels"]))
    hdf5.write(target, "means", np.sum(means, axis=0))


def read_model_kernels(model: Path) -> tuple[Landmarks, Mixture]:
    """A model's landmarks and its mixture of terms. A method or a kernel of a later release is refused."""
    with open_stage(model, "model") as file:
        require_method(model, file["landmarks"], "method", KERNEL_METHOD)
        landmarks = hdf5.read(file, "landmarks", Landmarks)
        kernels_in(landmarks.terms, source=str(model))
        return landmarks, hdf5.read(file, "mixture", Mixture)


def _create_kernels(file: h5py.File, count: int, terms: int) -> h5py.Dataset:
    """Create the `kernels` dataset. Chunks above the diagonal are never written, and take no room."""
    chunks = (min(STRIP_ROWS, count), terms, min(2 * STRIP_ROWS, count))
    return file.create_dataset("kernels", (count, terms, count), np.float16, chunks=chunks, fletcher32=True)


def _copy_chunk(source: h5py.Dataset, target: h5py.Dataset, chunk: Any) -> None:
    target.id.write_direct_chunk(chunk.chunk_offset, source.id.read_direct_chunk(chunk.chunk_offset)[1])
