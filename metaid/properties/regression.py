"""A measured property as a function of structure: a Gaussian process with several related outputs, or heads.

The kernel is a Gaussian on counts of substructures and on `describe_shapes`, plus a linear one on the latter. Some of
the training structures, the supports, stand for all of them (the subset of regressors).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged, blocks
from metaid.fingerprints.structures import Structures
from metaid.properties.shape import describe_shapes
from metaid.svm.solver import add_products

METHOD = "gaussian-process-1"  # saved in models: a change to the descriptors or the kernel needs a new name
MOST_VALUES = 20_000  # fitting holds a square matrix of this many rows
_SUPPORTS = 2000
_CROWD_POWER = 16  # raised to this power, the kernel counts only close analogues
_MOST_KEYS = 9000  # substructures
_SHAPE_STEPS = 16  # descriptors are rounded to this many steps in a standard deviation
_RIDGE = 1e-4
_DEGREES = 3  # of freedom of the errors, which have heavy tails: tables hold wrong structures and wrong adducts
_ROWS = 512


@dataclass(frozen=True)
class Observations:
    """Measured values to fit. Each array has an entry for each value."""

    rows: IntArray  # of the structures
    heads: IntArray  # the output that was measured
    values: FloatArray
    # Offsets that values share and predictions must not have, such as a lab's: each value's batch, and their variance.
    batches: Sequence[tuple[IntArray, float]] = ()


@dataclass(frozen=True)
class StructureKernel:
    """The kernel's settings, chosen by cross-validation.

    The first three are the mean squared distances between structures that each kind of descriptor contributes.
    """

    substructures: float
    pairs: float
    shape: float
    size_power: float  # counts are divided by this power of the number of atoms, and those of pairs by twice that
    linear: float  # the linear kernel's variance, against the Gaussian's
    noise: float  # the variance of a measurement


@dataclass(frozen=True)
class EncodedStructures:
    """The descriptors of structures as whole numbers, which store compactly."""

    gap: Ragged  # uint16: from one substructure's place among the keys to the next
    count: Ragged  # uint8
    atoms: IntArray  # uint8
    shape: IntArray  # int8 (structures, descriptors), standardised


@dataclass(frozen=True)
class Regressor:
    """A fitted Gaussian process, which predicts each of its heads from a structure."""

    kernel: StructureKernel
    key: IntArray  # uint32, sorted: the substructures that count
    key_is_pair: BoolArray
    scales: FloatArray  # of substructures, pairs and shape
    shape_mean: FloatArray  # with `shape_step`, it standardises `describe_shapes`
    shape_step: FloatArray
    supports: EncodedStructures
    weights: FloatArray  # float32 (supports + descriptors + 1, heads)
    method: str = METHOD

    @classmethod
    def fit(
        cls, structures: Structures, observed: Observations, relatedness: FloatArray, kernel: StructureKernel
    ) -> tuple[Self, FloatArray]:
        """Fit to values that were observed for the structures. `relatedness` is the covariance (heads, heads).

        Also returns each value's error when its structure is left out, with no allowance for its batches.
        """
        from scipy.linalg import cholesky, solve_triangular

        model = cls._choose_descriptors(structures, kernel)
        chosen = model._choose_supports(structures)
        model = replace(model, supports=model._encode(structures.take(chosen)))
        count = len(chosen)
        basis = model._basis(structures)
        square = basis[chosen, :count] + _RIDGE * np.eye(count)
        whitening = np.eye(basis.shape[1])
        whitening[:count, :count] = solve_triangular(cholesky(square), np.eye(count))
        points = (basis @ whitening)[observed.rows].astype(np.float32)
        duals, errors = _solve(points, observed, relatedness.astype(np.float32), kernel.noise)
        errors += sum(variance * np.bincount(batch, duals)[batch] for batch, variance in observed.batches)
        weights = whitening @ (points.T @ (duals[:, None] * relatedness[observed.heads]))
        return replace(model, weights=weights.astype(np.float32)), errors

    def predict(self, structures: Structures) -> FloatArray:
        """Predict every head, as float32 (structures, heads). No row depends on the others."""
        parts = (self._basis(structures.take(rows)) @ self.weights for rows in blocks(len(structures), _ROWS))
        return np.concatenate([self.weights[:0], *parts]).astype(np.float32)

    @classmethod
    def _choose_descriptors(cls, structures: Structures, kernel: StructureKernel) -> Self:
        """Choose the substructures and scale the descriptors. The result has arbitrary supports, and no weights."""
        fingerprints, shapes = structures.fingerprints, describe_shapes(structures)
        keys, first, having = np.unique(fingerprints.key.values, return_index=True, return_counts=True)
        kept = np.sort(np.argsort(-having, kind="stable")[: min(_MOST_KEYS, (having > 2).sum())])
        shape_step = (shapes.std(axis=0) + 0.1) / _SHAPE_STEPS
        model = cls(
            kernel,
            key=keys[kept],
            key_is_pair=fingerprints.is_pair[first[kept]],
            scales=np.ones(3),
            shape_mean=shapes.mean(axis=0),
            shape_step=shape_step,
            supports=EncodedStructures(
                Ragged.of([], np.uint16), Ragged.of([], np.uint8), np.zeros(0, np.uint8), np.zeros(0, np.int8)
            ),
            weights=np.zeros(0),
        )
        model = replace(model, supports=model._encode(structures.take(sample(len(structures), _SUPPORTS))))
        parts = np.r_[model.key_is_pair, np.full(shapes.shape[1], 2)]  # each coordinate's place in `scales`
        variances = np.bincount(parts, model._support_coordinates.var(axis=1), 3) + 1e-9
        return replace(model, scales=np.sqrt([kernel.substructures, kernel.pairs, kernel.shape] / (2 * variances)))

    def _choose_supports(self, structures: Structures) -> IntArray:
        """Draw the rows of the supports, fewer of them where structures crowd, as a class of lipids does."""
        crowd = (self._basis(structures)[:, : len(self.supports.atoms)] ** _CROWD_POWER).sum(axis=1)
        crowd[sample(len(structures), _SUPPORTS)] -= 1
        return np.sort(np.argsort(np.random.default_rng(1).exponential(1 + np.maximum(crowd, 0)))[:_SUPPORTS])

    def _encode(self, structures: Structures) -> EncodedStructures:
        """The structures' counts of this model's substructures, and their standardised shapes."""
        fingerprints = structures.fingerprints
        places = self.key.searchsorted(fingerprints.key.values)
        known = np.append(self.key, -1)[places] == fingerprints.key.values
        own = fingerprints.key.with_values(places).where(known)
        order = np.argsort(own.owners * len(self.key) + own.values, kind="stable")
        gaps = np.diff(own.values[order], prepend=0)
        starts = own.offsets[:-1][own.lengths > 0]
        gaps[starts] = own.values[order[starts]]
        shape = np.clip(np.rint((describe_shapes(structures) - self.shape_mean) / self.shape_step), -127, 127)
        counts = own.with_values(fingerprints.count.values[known][order])
        atoms = structures.graphs.atoms.lengths
        return EncodedStructures(
            own.with_values(gaps.astype(np.uint16)), counts, atoms.astype(np.uint8), shape.astype(np.int8)
        )

    def _coordinates(self, counts: EncodedStructures) -> tuple[Ragged, FloatArray, FloatArray]:
        """Scaled coordinates: the places and the values of the sparse ones from substructures, and the dense shape."""
        owners = counts.gap.owners
        totals = np.cumsum(np.r_[0, counts.gap.values])
        places = totals[1:] - totals[counts.gap.offsets[owners]]
        part = self.key_is_pair[places].astype(int)
        factors = self.scales[:2] / counts.atoms[:, None] ** (self.kernel.size_power * np.array([1.0, 2.0]))
        values = np.sqrt(counts.count.values, dtype=np.float32) * factors[owners, part].astype(np.float32)
        return counts.gap.with_values(places.astype(np.int32)), values, counts.shape * self.scales[2]

    @cached_property
    def _support_coordinates(self) -> FloatArray:
        """The supports' coordinates as a dense float32 matrix, (keys + descriptors, supports)."""
        places, values, shape = self._coordinates(self.supports)
        columns = np.zeros((len(self.key) + shape.shape[1], len(places)), np.float32)
        columns[places.values, places.owners] = values
        columns[len(self.key) :] = shape.T
        return columns

    @cached_property
    def _support_squared_norms(self) -> FloatArray:
        return np.einsum("ij,ij->j", self._support_coordinates, self._support_coordinates)

    def _basis(self, structures: Structures) -> FloatArray:
        """What the weights multiply, in float64: the Gaussian kernel with each support, the shape, and a constant."""
        places, values, shape = self._coordinates(self._encode(structures))
        products = (shape @ self._support_coordinates[len(self.key) :]).astype(np.float32)
        add_products(
            places.values, values, places.offsets[:-1], places.offsets[1:], self._support_coordinates, products
        )
        squares = np.bincount(places.owners, values**2, len(places)) + (shape**2).sum(axis=1)
        near = np.exp(2 * products - self._support_squared_norms - squares[:, None].astype(np.float32))
        return np.column_stack([near, shape * np.sqrt(2 * self.kernel.linear / self.kernel.shape), np.ones(len(shape))])


def sample(count: int, most: int) -> IntArray:
    """The ascending rows of an arbitrary but fixed sample of at most `most` among `count`."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _solve(
    points: FloatArray, observed: Observations, relatedness: FloatArray, noise: float
) -> tuple[FloatArray, FloatArray]:
    """Returns the dual coefficients, reweighted once against outliers, and the leave-one-structure-out errors."""
    from scipy.linalg import cholesky, get_lapack_funcs

    rows, heads, values = observed.rows, observed.heads, observed.values
    covariance = points @ points.T
    noises = np.full(len(values), noise)
    for block in blocks(len(values), _ROWS):
        covariance[block] *= relatedness[heads[block]][:, heads]
        for batch, variance in observed.batches:
            covariance[block] += np.float32(variance) * (batch[block, None] == batch)
    for is_last in (False, True):
        matrix = covariance if is_last else covariance.copy()
        matrix[np.diag_indices_from(matrix)] += noises
        factor = cholesky(matrix.T, overwrite_a=True, check_finite=False)
        solve, invert = get_lapack_funcs(("potrs", "trtri"), [factor])
        duals = solve(factor, values.astype(np.float32))[0].astype(np.float64)
        # Student's t errors. 1.48 times the median absolute value estimates a standard deviation.
        noises = noise * (_DEGREES + (duals / (1.48 * np.median(np.abs(duals)) + 1e-12)) ** 2) / (_DEGREES + 1)
    inverse = invert(factor, overwrite_c=True)[0]
    errors = np.empty(len(values))
    order = np.argsort(rows, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
        errors[own] = np.linalg.solve(inverse[own] @ inverse[own].T, duals[own])
    return duals, errors
