"""The formula ranker: a small network that scores a candidate from its own columns and its tree's vertices.

It is a deep set (Zaheer et al. 2017): one layer transforms each vertex, and the head reads their sum.
`training.network` fits it.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit
from metaid.fragtree.search.describe import Description


@dataclass(frozen=True)
class FormulaNetwork:
    """The formula ranker's weights, all float32. The head reads a candidate's columns, then its vertices' sum."""

    vertex_weights: FloatArray  # (vertex columns, vertex units)
    vertex_bias: FloatArray
    hidden_weights: FloatArray  # (whole columns + vertex units, hidden units)
    hidden_bias: FloatArray
    output_weights: FloatArray  # (hidden units,)
    direct_weights: FloatArray  # (whole columns + vertex units,)

    def arrays(self) -> list[FloatArray]:
        """The weights, in the order of the fields."""
        return [getattr(self, field.name) for field in fields(self)]

    def pool(self, description: Description) -> tuple[FloatArray, FloatArray]:
        """Run the vertex layer. Returns the head's input for each candidate, and the vertices' activations."""
        active = description.vertices @ self.vertex_weights
        sums = _activate_and_sum(active, self.vertex_bias, description.offsets) * description.weight[:, None]
        return np.hstack([description.whole, sums]), active

    def hidden(self, pooled: FloatArray) -> FloatArray:
        """The activations of the head's hidden layer."""
        return np.maximum(pooled @ self.hidden_weights + self.hidden_bias, 0)

    def head(self, pooled: FloatArray) -> FloatArray:
        """Each candidate's log odds, up to a constant of the query, from the input that `pool` returns."""
        return self.output(pooled, self.hidden(pooled))

    def output(self, pooled: FloatArray, hidden: FloatArray) -> FloatArray:
        """The last layer, which reads the hidden units and also the head's input."""
        return hidden @ self.output_weights + pooled @ self.direct_weights

    def log_odds(self, description: Description) -> FloatArray:
        """Each candidate's log odds, up to a constant of the query."""
        pooled, _ = self.pool(description)
        return self.head(pooled)

    def scaled(self, factor: float) -> Self:
        """The network whose log odds are this one's times a factor."""
        return replace(self, output_weights=self.output_weights * factor, direct_weights=self.direct_weights * factor)


def log_softmax(odds: FloatArray) -> FloatArray:
    """Normalise log odds to log probabilities."""
    shifted = odds - odds.max()
    return shifted - np.log(np.exp(shifted).sum())


@jit
def _activate_and_sum(active: FloatArray, bias: FloatArray, offsets: IntArray) -> FloatArray:
    """Add the bias to `active` (vertices, units) and rectify it, in place. Returns each tree's sum (trees, units)."""
    sums = np.zeros((len(offsets) - 1, len(bias)), active.dtype)
    for tree in range(len(sums)):
        total = sums[tree]
        for vertex in range(offsets[tree], offsets[tree + 1]):
            row = active[vertex]
            for unit in range(len(bias)):
                row[unit] = max(row[unit] + bias[unit], np.float32(0))
                total[unit] += row[unit]
    return sums
