"""Reverse-mode differentiation of the few operations on matrices that the network needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit

_MAX_EXPONENT = 18.0  # products of four exponentials stay within single precision


@dataclass
class Node:
    """A matrix in the computation, and the gradient of the loss with respect to it."""

    value: FloatArray
    gradient: FloatArray | None = None

    def receive(self, gradient: FloatArray) -> None:
        """Add to the gradient. The node may keep the array and change it later, so the caller must not reuse it."""
        if self.gradient is None:
            self.gradient = gradient
        else:
            self.gradient += gradient

    def buffer(self) -> FloatArray:
        """The gradient, to add to in place."""
        if self.gradient is None:
            self.gradient = np.zeros_like(self.value)
        return self.gradient


# A node and an index. Row i is the sum of the node's rows `index[i, :]`, in which a negative index adds nothing.
GatheredRows = tuple[Node, IntArray]


class Tape:
    """Computes operations on nodes, and records them for `backward`.

    Only a tape with a random generator is in training. Without one, it applies no dropout and records nothing.
    """

    def __init__(self, rng: np.random.Generator | None = None) -> None:
        self.rng = rng
        self._steps: list[tuple[Node, Callable[[FloatArray], None]]] = []

    def record(self, value: FloatArray, backward: Callable[[FloatArray], None]) -> Node:
        """A node for an operation's result. `backward` passes that node's gradient on to the operation's inputs."""
        node = Node(value)
        if self.rng is not None:
            self._steps.append((node, backward))
        return node

    def backward(self) -> None:
        """Pass the gradients that have been given to outputs on to every input."""
        while self._steps:
            node, backward = self._steps.pop()
            if node.gradient is not None:
                backward(node.gradient)

    def dot(self, x: Node, weights: Node) -> Node:
        """The matrix product."""

        def backward(gradient: FloatArray) -> None:
            x.receive(gradient @ weights.value.T)
            weights.receive(x.value.T @ gradient)

        return self.record(x.value @ weights.value, backward)

    def add(self, *terms: Node | GatheredRows, relu: bool = False) -> Node:
        """The sum of matrices and of selected rows, rectified if asked."""
        whole = [term for term in terms if isinstance(term, Node)]
        selected = [term for term in terms if not isinstance(term, Node)]
        if whole:
            total = whole[0].value + whole[1].value if len(whole) > 1 else whole[0].value.copy()
        else:
            total = np.empty((len(selected[0][1]), selected[0][0].value.shape[1]), selected[0][0].value.dtype)
        for node in whole[2:]:
            total += node.value
        for i, (node, index) in enumerate(selected):
            _gather(node.value, index, total, clear=not whole and i == 0, relu=relu and i == len(selected) - 1)
        if relu and not selected:
            np.maximum(total, 0, out=total)

        def backward(gradient: FloatArray) -> None:
            if relu:
                _zero_where_inactive(gradient.reshape(-1), total.reshape(-1))
            for node, index in selected:
                _scatter(gradient, index, node.buffer())
            for node in whole:
                node.receive(gradient if node is whole[-1] else gradient.copy())

        return self.record(total, backward)

    def pool(self, x: Node, index: IntArray, n_rows: int) -> Node:
        """Add row i of x to the rows index[i, :] of a new matrix."""
        total = np.zeros((n_rows, x.value.shape[1]), x.value.dtype)
        _scatter(x.value, index, total)
        return self.record(total, lambda gradient: _gather(gradient, index, x.buffer(), clear=False, relu=False))

    def exp(self, x: Node) -> Node:
        """The exponential of values that are clipped to a safe range.

        A clipped value receives only a gradient that leads back into the range. With every gradient it would run away,
        and with none it would stay stuck.
        """
        clipped = np.clip(x.value, -_MAX_EXPONENT, _MAX_EXPONENT)
        value = np.exp(clipped)
        return self.record(value, lambda gradient: x.receive(gradient * value * ((x.value - clipped) * gradient >= 0)))

    def scale(self, x: Node, factor: FloatArray | float) -> Node:
        """The elementwise product with a constant."""
        return self.record(x.value * factor, lambda gradient: x.receive(gradient * factor))

    def dropout(self, x: Node, rate: float) -> Node:
        """In training, zero a random share `rate` of the values and scale up the rest."""
        if self.rng is None or not rate:
            return x
        return self.scale(x, (self.rng.random(x.value.shape, np.float32) >= rate) * np.float32(1 / (1 - rate)))


@jit
def _gather(x: FloatArray, index: IntArray, total: FloatArray, clear: bool, relu: bool) -> None:
    """Add the rows `index[i, :]` of x to row i of `total`, which `clear` zeroes first and `relu` rectifies after.

    Three rows are added at a time, absent ones with a weight of zero. That saves passes and mispredicted branches.
    """
    zero = np.float32(0)
    width = index.shape[1]
    for row in range(index.shape[0]):
        for k in range(0, width, 3):
            a = index[row, k]
            b = index[row, k + 1] if k + 1 < width else -1
            c = index[row, k + 2] if k + 2 < width else -1
            keep = k > 0 or not clear
            floor = zero if relu and k + 3 >= width else np.float32(-np.inf)
            if max(a, b, c) >= 0:
                # Unsigned, so that numba's test for negative indices does not hinder vectorising.
                i, j, m = np.uint32(max(a, 0)), np.uint32(max(b, 0)), np.uint32(max(c, 0))
                u, v, w = np.float32(a >= 0), np.float32(b >= 0), np.float32(c >= 0)
                for column in range(x.shape[1]):
                    before = total[row, column]
                    after = (before if keep else zero) + u * x[i, column] + v * x[j, column] + w * x[m, column]
                    total[row, column] = after if after > floor else floor
            elif not keep or floor == 0:
                for column in range(x.shape[1]):
                    total[row, column] = max(total[row, column], floor) if keep else zero


@jit
def _scatter(x: FloatArray, index: IntArray, total: FloatArray) -> None:
    """Add row i of x to the rows `index[i, :]` of `total`, skipping negative indices."""
    for row in range(index.shape[0]):
        for k in range(index.shape[1]):
            if index[row, k] >= 0:
                other = np.uint32(index[row, k])
                for column in range(x.shape[1]):
                    total[other, column] += x[row, column]


@jit
def _zero_where_inactive(gradient: FloatArray, value: FloatArray) -> None:
    """The backward step of a rectifier, in place."""
    for i in range(len(gradient)):
        gradient[i] = gradient[i] if value[i] > 0 else np.float32(0)
