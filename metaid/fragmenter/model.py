"""A fitted fragment model, as it is stored and as it is used."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.chem.graph import Graphs
from metaid.core.columns import FloatArray, IntArray, Ragged, offsets_of
from metaid.core.errors import InputError
from metaid.core.hashing import KeyIndex
from metaid.fragmenter.autodiff import Node
from metaid.fragmenter.ions import CommonFormulas
from metaid.fragmenter.layout import Layout, lay_out
from metaid.fragmenter.network import KINDS, Weights, shapes
from metaid.fragmenter.peaks import PeakTable

# Any change to what a saved model predicts (cleavages, descriptors, network, peak cleaning) needs a new name.
METHOD = "cleavage-network-1"
_LEVELS = 127  # weights are stored as int8


@dataclass(frozen=True)
class FragmentModel:
    """The fragment model as a model file stores it, with its weights rounded to eight bits."""

    method: str
    descriptors: Ragged  # int64: the known keys of each kind, in the order of its table
    common_ions: IntArray  # int16 (ions, elements)
    common_losses: IntArray  # int16 (losses, elements)
    weights: IntArray  # int8: the network's matrices, row after row
    scales: FloatArray  # float32: what one unit is worth in each row


class DescriptorIndex:
    """The descriptors and common formulas that have weights of their own, and their rows in the weight matrices."""

    def __init__(self, descriptors: Ragged, common_ions: IntArray, common_losses: IntArray) -> None:
        self.descriptors = descriptors
        self.common = CommonFormulas.of(common_ions, common_losses)
        self.shapes = shapes(descriptors.lengths.tolist(), len(self.common.key))
        self._indexes = {kind: KeyIndex(keys) for kind, keys in zip(KINDS, descriptors, strict=True)}

    @classmethod
    def of(cls, model: FragmentModel) -> Self:
        """The index of a stored model. A model of an unknown method is refused."""
        if model.method != METHOD:
            raise InputError(f"The fragment model's method, {model.method}, is unknown here. Upgrade metaid.")
        return cls(model.descriptors, model.common_ions, model.common_losses)

    def lay_out(self, graphs: Graphs, peaks: PeakTable) -> tuple[Layout, dict[str, IntArray]]:
        """Lay out a batch, and find each descriptor's row of weights (negative for an unknown descriptor)."""
        layout = lay_out(graphs, peaks, self.common)
        return layout, {kind: index.find(layout.descriptors[kind]) for kind, index in self._indexes.items()}

    def pack(self, weights: Weights) -> FragmentModel:
        """Round trained weights to int8, with a scale for each row, to make a model that can be stored."""
        matrices = [weights[name].value for name in self.shapes]
        scales = [np.abs(matrix).max(axis=1, initial=1e-9) / _LEVELS for matrix in matrices]
        levels = [np.rint(matrix / scale[:, None]).ravel() for matrix, scale in zip(matrices, scales, strict=True)]
        ions, losses = np.split(self.common.formula, [self.common.n_ions])
        packed = np.concatenate(levels).astype(np.int8)
        return FragmentModel(METHOD, self.descriptors, ions, losses, packed, np.concatenate(scales))

    def unpack(self, model: FragmentModel) -> Weights:
        """A stored model's weight matrices, in float32."""
        matrices = Ragged(model.weights, offsets_of([rows * columns for rows, columns in self.shapes.values()]))
        units = Ragged(model.scales, offsets_of([rows for rows, _ in self.shapes.values()]))
        return {
            name: Node(matrix.reshape(shape) * unit[:, None])
            for (name, shape), matrix, unit in zip(self.shapes.items(), matrices, units, strict=True)
        }
