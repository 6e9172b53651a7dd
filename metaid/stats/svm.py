"""Support vector machines on one kernel for each table, added or multiplied with learned weights."""

from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from metaid.core.columns import Array
from metaid.stats.preprocess import Prepared
from metaid.stats.result import Result, numbered, principal_components, root_mean_square
from metaid.stats.settings import Model
from metaid.stats.study import Study
from metaid.stats.validation import Learner, validate
from metaid.svm.weights import kernel_weights

COSTS = (0.3, 3.0, 30.0)  # for kernels whose diagonal is about 1


def svm(study: Study, data: Prepared, model: Model, jobs: int | None) -> Result:
    machine = Machine(study.columns, model)
    validation = validate(study, Learner(machine.predict, lambda losses: losses.argmin(axis=-1)), model, jobs)
    cost, targets = COSTS[validation.choice], study.outcome.targets()
    kernels = machine.kernels(data.x, data.x[:0])
    weights = machine.weigh(kernels, targets)
    duals = [_fit(machine.combine(kernels, weights), target, cost)[0] for target in targets]
    gradients = [machine.gradient(data.x, kernels, weights, dual) for dual in duals]
    figures = {"C": cost}
    if len(weights) > 1:
        figures |= {f"weight of {block.name}": weight for block, weight in zip(study.blocks, weights, strict=True)}
    scores, _, explained = principal_components(data.x)
    features = {"sensitivity": root_mean_square(gradients)}
    title = f"Support vector machine ({'RBF' if model.kernel == 'rbf' else 'linear'} kernel)"
    return Result(title, figures, numbered("pc", scores[:, :2]), features, explained[:2], validation)


@dataclass(frozen=True)
class Machine:
    columns: list[slice]
    model: Model

    def predict(self, x_train: Array, targets: Array, x_test: Array) -> Array:
        """As `Learner.predict`: each class against the rest, at each cost."""
        n, kernels = len(x_train), self.kernels(x_train, x_test)
        margins = np.empty((len(targets), len(COSTS), targets.shape[1], len(x_test)))
        for version, columns in enumerate(targets):
            kernel = self.combine(kernels, self.weigh(kernels[:, :n], columns))
            for candidate, column in np.ndindex(margins.shape[1:3]):
                dual, intercept = _fit(kernel[:n], columns[column], COSTS[candidate])
                margins[version, candidate, column] = kernel[n:] @ dual + intercept
        return margins

    def kernels(self, x_train: Array, x_test: Array) -> Array:
        """(tables, training and test samples, training samples), in units of each table's mean squared length."""
        kernels = []
        for columns in self.columns:
            train = x_train[:, columns]
            x, unit = np.vstack([train, x_test[:, columns]]), _mean_square(train)
            kernel = x @ train.T / unit
            if self.model.kernel == "rbf":
                lengths = (x**2).sum(axis=1) / unit
                kernel = np.exp(kernel - (lengths[:, None] + lengths[: len(train)]) / 2)
            kernels.append(kernel)
        return np.array(kernels)

    def weigh(self, kernels: Array, targets: Array) -> Array:
        if len(kernels) == 1:
            return np.ones(1)
        weights = kernel_weights(kernels, targets.T, self.model.weights)
        return weights / weights.sum()

    def combine(self, kernels: Array, weights: Array) -> Array:
        if self.model.combine == "sum":
            return np.tensordot(weights, kernels, 1)
        # Powers of an RBF kernel are kernels, but those of a linear one are not. The 1 keeps each table's own term.
        weights = weights[:, None, None]
        return np.prod(kernels**weights if self.model.kernel == "rbf" else 1 + weights * kernels, axis=0)

    def gradient(self, x: Array, kernels: Array, weights: Array, dual: Array) -> Array:
        """Of the margin with respect to each feature, at each training sample."""
        gradient, rbf = np.empty_like(x), self.model.kernel == "rbf"
        for table, (columns, weight) in enumerate(zip(self.columns, weights, strict=True)):
            if self.model.combine == "sum":
                slope = kernels[table] if rbf else np.ones_like(kernels[table])
            else:
                others = np.arange(len(weights)) != table
                slope = self.combine(kernels, weights if rbf else weights * others)
            pull, block = weight * slope * dual, x[:, columns]
            gradient[:, columns] = (pull @ block - rbf * pull.sum(axis=1)[:, None] * block) / _mean_square(block)
        return gradient


def _mean_square(x: Array) -> float:
    return float((x**2).sum() / len(x))


def _fit(kernel: Array, target: Array, cost: float) -> tuple[Array, float]:
    """Each sample's signed dual coefficient, and the intercept. The two classes weigh the same."""
    share = target.mean()
    machine = SVC(C=cost, kernel="precomputed", class_weight={0: 0.5 / (1 - share), 1: 0.5 / share})
    with config_context(assume_finite=True, skip_parameter_validation=True):
        machine.fit(kernel, target.astype(int))
    dual = np.zeros(len(target))
    dual[machine.support_] = machine.dual_coef_[0]
    return dual, machine.intercept_[0]
