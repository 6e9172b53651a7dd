"""Reading features and their hypotheses a block at a time, from any stage file that carries them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import h5py
import numpy as np

from metaid.columns import blocks
from metaid.features import Features
from metaid.fragtree.hypotheses import Hypotheses
from metaid.store import hdf5


@dataclass(frozen=True)
class Block:
    """Consecutive features, and their hypotheses, whose `feature` counts from the block's first."""

    feature_rows: slice
    hypothesis_rows: slice
    features: Features
    hypotheses: Hypotheses


def read_blocks(file: h5py.File, size: int) -> Iterator[Block]:
    owners = hdf5.read_column(file, "hypotheses/feature")
    for rows in blocks(hdf5.count_rows(file, "features"), size) or [slice(0, 0)]:
        own = slice(*np.searchsorted(owners, [rows.start, rows.stop]).tolist())
        hypotheses = hdf5.read(file, "hypotheses", Hypotheses, own)
        features = hdf5.read(file, "features", Features, rows)
        yield Block(rows, own, features, replace(hypotheses, feature=hypotheses.feature - rows.start))


def carry_forward(source: h5py.File, target: h5py.File, *more: str) -> None:
    """Copy what every later stage needs, still compressed."""
    for name in ("features", "hypotheses", "tolerance_ppm", *more):
        if name in source:
            source.copy(name, target)
