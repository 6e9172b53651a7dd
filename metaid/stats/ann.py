"""A neural network with one hidden layer.

Its inputs are all the principal components of the training samples. That is a rotation, which loses nothing and leaves
weight decay as it is, but makes the network's size independent of the number of features.
"""

import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from metaid.core.columns import Array
from metaid.stats.preprocess import Prepared
from metaid.stats.result import Result, numbered, principal_components, root_mean_square
from metaid.stats.settings import Model
from metaid.stats.study import Study
from metaid.stats.validation import Learner, classes_of, validate

WEIGHT_DECAY = 1.0
INPUT_LENGTH = 4.0  # root mean square, over the training samples
ITERATIONS = 60


def ann(study: Study, data: Prepared, model: Model, jobs: int | None) -> Result:
    scores, loadings, explained = principal_components(data.x)
    inputs = scores / _unit(scores)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the number of iterations is a budget
        validation = validate(study, Learner(partial(_predict, model=model)), model, jobs)
        network = _fit(inputs, study.outcome.values, model)
    slopes = 1 - _hidden(network, inputs) ** 2
    gradients = [(slopes * output) @ (loadings @ network.coefs_[0]).T for output in network.coefs_[1].T]
    features = {"sensitivity": root_mean_square(gradients)}
    figures: dict[str, float] = {"hidden_units": model.hidden}
    return Result("Neural network", figures, numbered("pc", scores[:, :2]), features, explained[:2], validation)


def _predict(x_train: Array, targets: Array, x_test: Array, model: Model) -> Array:
    scores, loadings, _ = principal_components(x_train)
    train, test = scores / _unit(scores), x_test @ loadings / _unit(scores)
    networks = (_fit(train, classes, model) for classes in classes_of(targets))
    margins = [(_hidden(network, test) @ network.coefs_[1] + network.intercepts_[1]).T for network in networks]
    return np.array(margins)[:, None]


def _fit(inputs: Array, classes: Array, model: Model) -> MLPClassifier:
    network = MLPClassifier(
        (model.hidden,), "tanh", solver="lbfgs", alpha=WEIGHT_DECAY, max_iter=ITERATIONS, random_state=model.seed
    )
    sizes = np.bincount(classes)
    return network.fit(inputs, classes, sample_weight=sizes.mean() / sizes[classes])


def _hidden(network: MLPClassifier, inputs: Array) -> Array:
    return np.tanh(inputs @ network.coefs_[0] + network.intercepts_[0])


def _unit(scores: Array) -> float:
    return float(np.sqrt((scores**2).sum(axis=1).mean()) / INPUT_LENGTH)
