"""Reading tree models and reference trees, and the samples of features that calibrate a formula search."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np

from metaid.core.columns import IntArray
from metaid.fragtree.search.model import SCORING, TreeModel
from metaid.fragtree.training.reference import References
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.spectra.features import Features
from metaid.store import hdf5
from metaid.store.stage import open_stage, require_method


def read_tree_model(path: Path) -> TreeModel:
    """Read the tree model from a model, reference trees or reference kernels."""
    with open_stage(path, "model", "reference_trees", "reference_kernels") as file:
        require_method(path, file["tree_model"], "scoring", SCORING)
        return hdf5.read(file, "tree_model", TreeModel)


def read_references(path: Path) -> References:
    """Read the merged spectra and their trees, without the records that were set aside."""
    with open_stage(path, "reference_trees", "reference_kernels") as file:
        hypotheses = hdf5.read(file, "hypotheses", Hypotheses)
        rows = slice(len(hypotheses))
        accuracies = [Accuracy(tolerance_ppm) for tolerance_ppm in file["tolerance_ppm"][rows].tolist()]
        return References(hdf5.read(file, "features", Features, rows), accuracies, hypotheses)


def read_feature_samples(file: h5py.File, samples: Iterable[IntArray], block_size: int) -> Iterator[Features]:
    """Yield the features at each array of ascending rows.

    The file is read in blocks, and the last block is kept: a folder of single spectra has many samples in one block.
    """
    loaded = -1
    for rows in samples:
        parts = []
        for number in np.unique(rows // block_size).tolist():
            if number != loaded:
                block = hdf5.read(file, "features", Features, slice(number * block_size, (number + 1) * block_size))
                loaded = number
            parts.append(block.take(rows[rows // block_size == number] % block_size))
        yield Features.concatenate(parts)
