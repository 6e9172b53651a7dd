"""A neural network with one hidden layer.

Its inputs are all the principal components of the training samples. That is a rotation, which loses nothing and leaves
weight decay as it is, but makes the network's size independent of the number of features.
"""

import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from metaid.core.columns import FloatArray, IntArray
from metaid.stats.preprocess import Prepared
from metaid.stats.result import MethodResult, numbered, principal_components, sensitivity
from metaid.stats.settings import Model
from metaid.stats.study import Study
from metaid.stats.validation import Learner, classes_of, validate

WEIGHT_DECAY = 1.0
INPUT_LENGTH = 4.0  # root mean square, over the training samples
ITERATIONS = 60


def ann(study: Study, data: Prepared, model: Model, jobs: int | None) -> MethodResult:
    """Validate a network, then fit one to all samples. A feature's importance is the output's sensitivity to it."""
    scores, loadings, explained = principal_components(data.x)
    inputs = scores / _input_scale(scores)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # training is meant to stop at ITERATIONS
        validation = validate(study, Learner(partial(_predict, model=model)), model, jobs)
        network = _fit(inputs, study.outcome.values, model)
    slopes = 1 - _activations(network, inputs) ** 2
    gradients = [(slopes * output) @ (loadings @ network.coefs_[0]).T for output in network.coefs_[1].T]
    features = {"sensitivity": sensitivity(gradients)}
    figures: dict[str, float] = {"hidden_units": model.hidden}
    return MethodResult("Neural network", figures, numbered("pc", scores[:, :2]), features, explained[:2], validation)


def _predict(x_train: FloatArray, targets: FloatArray, x_test: FloatArray, model: Model) -> FloatArray:
    """Margins of the test samples, with the shapes of `Learner.predict`."""
    scores, loadings, _ = principal_components(x_train)
    scale = _input_scale(scores)
    train = scores / scale
    test = x_test @ loadings / scale
    networks = (_fit(train, classes, model) for classes in classes_of(targets))
    margins = [(_activations(network, test) @ network.coefs_[1] + network.intercepts_[1]).T for network in networks]
    return np.array(margins)[:, None]


def _fit(inputs: FloatArray, classes: IntArray, model: Model) -> MLPClassifier:
    """Train a network in which every class has the same total weight."""
    network = MLPClassifier(
        (model.hidden,), "tanh", solver="lbfgs", alpha=WEIGHT_DECAY, max_iter=ITERATIONS, random_state=model.seed
    )
    sizes = np.bincount(classes)
    return network.fit(inputs, classes, sample_weight=sizes.mean() / sizes[classes])


def _activations(network: MLPClassifier, inputs: FloatArray) -> FloatArray:
    """The hidden layer's activations (samples, units)."""
    return np.tanh(inputs @ network.coefs_[0] + network.intercepts_[0])


def _input_scale(scores: FloatArray) -> float:
    """The divisor that gives the training samples a root mean square length of `INPUT_LENGTH`."""
    return float(np.sqrt((scores**2).sum(axis=1).mean()) / INPUT_LENGTH)
