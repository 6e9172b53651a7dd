"""Reverse-mode differentiation of the few operations on matrices that the network needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import Array
from metaid.core.jit import jit

_MAX_EXPONENT = 18.0  # products of four exponentials stay within single precision


@dataclass
class Node:
    value: Array
    gradient: Array | None = None

    def receive(self, gradient: Array) -> None:
        """Takes the array over."""
        if self.gradient is None:
            self.gradient = gradient
        else:
            self.gradient += gradient

    def buffer(self) -> Array:
        """The gradient, to add to in place."""
        if self.gradient is None:
            self.gradient = np.zeros_like(self.value)
        return self.gradient


Rows = tuple[Node, Array]  # row i is the sum of the node's rows index[i, :]; a negative index adds nothing


class Tape:
    """Computes values. Given a random generator it is in training: it applies dropout, and records for `backward`."""

    def __init__(self, rng: np.random.Generator | None = None) -> None:
        self.rng = rng
        self._steps: list[tuple[Node, Callable[[Array], None]]] = []

    def record(self, value: Array, backward: Callable[[Array], None]) -> Node:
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
        def backward(gradient: Array) -> None:
            x.receive(gradient @ weights.value.T)
            weights.receive(x.value.T @ gradient)

        return self.record(x.value @ weights.value, backward)

    def add(self, *terms: Node | Rows, relu: bool = False) -> Node:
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
            _gather(node.value, index, total, not whole and i == 0, relu and i == len(selected) - 1)
        if relu and not selected:
            np.maximum(total, 0, out=total)

        def backward(gradient: Array) -> None:
            if relu:
                _zero_where_inactive(gradient.reshape(-1), total.reshape(-1))
            for node, index in selected:
                _scatter(gradient, index, node.buffer())
            for node in whole:
                node.receive(gradient if node is whole[-1] else gradient.copy())

        return self.record(total, backward)

    def pool(self, x: Node, index: Array, n_rows: int) -> Node:
        """Add row i of x to the rows index[i, :] of a new matrix."""
        total = np.zeros((n_rows, x.value.shape[1]), x.value.dtype)
        _scatter(x.value, index, total)
        return self.record(total, lambda gradient: _gather(gradient, index, x.buffer(), False, False))

    def exp(self, x: Node) -> Node:
        """Beyond the limits, only a gradient that leads back passes: else a value would run away, or stick there."""
        clipped = np.clip(x.value, -_MAX_EXPONENT, _MAX_EXPONENT)
        value = np.exp(clipped)
        return self.record(value, lambda gradient: x.receive(gradient * value * ((x.value - clipped) * gradient >= 0)))

    def scale(self, x: Node, factor: Array | float) -> Node:
        return self.record(x.value * factor, lambda gradient: x.receive(gradient * factor))

    def dropout(self, x: Node, rate: float) -> Node:
        if self.rng is None or not rate:
            return x
        return self.scale(x, (self.rng.random(x.value.shape, np.float32) >= rate) * np.float32(1 / (1 - rate)))


@jit
def _gather(x: Array, index: Array, total: Array, clear: bool, relu: bool) -> None:
    """Three rows at a time, absent ones with a weight of zero, which spares passes and mispredicted branches."""
    zero, width = np.float32(0), index.shape[1]
    for row in range(index.shape[0]):
        for k in range(0, width, 3):
            a = index[row, k]
            b = index[row, k + 1] if k + 1 < width else -1
            c = index[row, k + 2] if k + 2 < width else -1
            keep, floor = k > 0 or not clear, zero if relu and k + 3 >= width else np.float32(-np.inf)
            if max(a, b, c) >= 0:
                # Unsigned, so that no test for wrapping round hinders vectorising.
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
def _scatter(x: Array, index: Array, total: Array) -> None:
    for row in range(index.shape[0]):
        for k in range(index.shape[1]):
            if index[row, k] >= 0:
                other = np.uint32(index[row, k])
                for column in range(x.shape[1]):
                    total[other, column] += x[row, column]


@jit
def _zero_where_inactive(gradient: Array, value: Array) -> None:
    for i in range(len(gradient)):
        gradient[i] = gradient[i] if value[i] > 0 else np.float32(0)
