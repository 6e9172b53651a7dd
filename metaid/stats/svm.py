"""Support vector machines on one kernel for each table, added or multiplied with learned weights."""

from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from metaid.core.columns import FloatArray
from metaid.stats.preprocess import Prepared
from metaid.stats.result import MethodResult, numbered, principal_components, sensitivity
from metaid.stats.settings import Model
from metaid.stats.study import Study
from metaid.stats.validation import Learner, validate
from metaid.svm.weights import kernel_weights

COSTS = (0.3, 3.0, 30.0)  # for kernels whose diagonal is about 1


def svm(study: Study, data: Prepared, model: Model, jobs: int | None) -> MethodResult:
    """Validate an SVM, then fit it to all samples. A feature's importance is the margin's sensitivity to it."""
    machine = MultipleKernelSvm(study.columns, model)
    validation = validate(study, Learner(machine.predict, lambda losses: losses.argmin(axis=-1)), model, jobs)
    cost = COSTS[validation.choice]
    targets = study.outcome.targets()
    kernels = machine.kernels(data.x, data.x[:0])
    weights = machine.weigh(kernels, targets)
    duals = [_fit(machine.combine(kernels, weights), target, cost)[0] for target in targets]
    gradients = [machine.gradient(data.x, kernels, weights, dual) for dual in duals]
    figures = {"C": cost}
    if len(weights) > 1:
        figures |= {f"weight of {block.name}": weight for block, weight in zip(study.blocks, weights, strict=True)}
    scores, _, explained = principal_components(data.x)
    features = {"sensitivity": sensitivity(gradients)}
    title = f"Support vector machine ({'RBF' if model.kernel == 'rbf' else 'linear'} kernel)"
    return MethodResult(title, figures, numbered("pc", scores[:, :2]), features, explained[:2], validation)


@dataclass(frozen=True)
class MultipleKernelSvm:
    """An SVM whose kernel combines one kernel for each table. `columns` says where each table's features lie."""

    columns: list[slice]
    model: Model

    def predict(self, x_train: FloatArray, targets: FloatArray, x_test: FloatArray) -> FloatArray:
        """Margins of each class against the rest at each of `COSTS`, with the shapes of `Learner.predict`."""
        n = len(x_train)
        kernels = self.kernels(x_train, x_test)
        margins = np.empty((len(targets), len(COSTS), targets.shape[1], len(x_test)))
        for version, columns in enumerate(targets):
            kernel = self.combine(kernels, self.weigh(kernels[:, :n], columns))
            for candidate, column in np.ndindex(margins.shape[1:3]):
                dual, intercept = _fit(kernel[:n], columns[column], COSTS[candidate])
                margins[version, candidate, column] = kernel[n:] @ dual + intercept
        return margins

    def kernels(self, x_train: FloatArray, x_test: FloatArray) -> FloatArray:
        """Each table's kernel, as (tables, training and then test samples, training samples).

        Inner products are divided by the training samples' mean squared length in that table.
        """
        kernels = []
        for columns in self.columns:
            train = x_train[:, columns]
            x = np.vstack([train, x_test[:, columns]])
            unit = _mean_squared_length(train)
            kernel = x @ train.T / unit
            if self.model.kernel == "rbf":
                lengths = (x**2).sum(axis=1) / unit
                kernel = np.exp(kernel - (lengths[:, None] + lengths[: len(train)]) / 2)
            kernels.append(kernel)
        return np.array(kernels)

    def weigh(self, kernels: FloatArray, targets: FloatArray) -> FloatArray:
        """The weight of each table's kernel. The weights sum to one."""
        if len(kernels) == 1:
            return np.ones(1)
        weights = kernel_weights(kernels, targets.T, self.model.weights)
        return weights / weights.sum()

    def combine(self, kernels: FloatArray, weights: FloatArray) -> FloatArray:
        """The weighted sum or product of the tables' kernels."""
        if self.model.combine == "sum":
            return np.tensordot(weights, kernels, 1)
        # A power of an RBF kernel is a kernel, but a power of a linear kernel need not be. So linear kernels are
        # multiplied as 1 + weight * kernel, where the 1 keeps each table's own term in the product.
        weights = weights[:, None, None]
        return np.prod(kernels**weights if self.model.kernel == "rbf" else 1 + weights * kernels, axis=0)

    def gradient(self, x: FloatArray, kernels: FloatArray, weights: FloatArray, dual: FloatArray) -> FloatArray:
        """The margin's gradient (samples, features) at each training sample."""
        gradient = np.empty_like(x)
        rbf = self.model.kernel == "rbf"
        for table, (columns, weight) in enumerate(zip(self.columns, weights, strict=True)):
            if self.model.combine == "sum":
                slope = kernels[table] if rbf else np.ones_like(kernels[table])
            else:
                others = np.arange(len(weights)) != table
                slope = self.combine(kernels, weights if rbf else weights * others)
            coefficients = weight * slope * dual
            block = x[:, columns]
            unscaled = coefficients @ block
            if rbf:
                unscaled -= coefficients.sum(axis=1)[:, None] * block
            gradient[:, columns] = unscaled / _mean_squared_length(block)
        return gradient


def _mean_squared_length(x: FloatArray) -> float:
    return float((x**2).sum() / len(x))


def _fit(kernel: FloatArray, target: FloatArray, cost: float) -> tuple[FloatArray, float]:
    """Fit an SVM in which both classes weigh the same. Returns the signed dual coefficients and the intercept."""
    share = target.mean()
    machine = SVC(C=cost, kernel="precomputed", class_weight={0: 0.5 / (1 - share), 1: 0.5 / share})
    with config_context(assume_finite=True, skip_parameter_validation=True):
        machine.fit(kernel, target.astype(int))
    dual = np.zeros(len(target))
    dual[machine.support_] = machine.dual_coef_[0]
    return dual, machine.intercept_[0]
