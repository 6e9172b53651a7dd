"""A small neural network that weighs one yes-or-no question."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import BoolArray, FloatArray

_HIDDEN_UNITS = 24
_EPOCHS = 25


@dataclass(frozen=True)
class Classifier:
    """One hidden layer. Each matrix has its intercepts in its first row."""

    hidden: FloatArray  # (1 + inputs, hidden units)
    output: FloatArray  # (1 + hidden units,)
    training_log_odds: float  # of a yes among the examples

    @classmethod
    def fit(cls, inputs: FloatArray, labels: BoolArray, penalty: float = 1.0, epochs: int = _EPOCHS) -> Self:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        standardised, mean, deviation = standardise(inputs)
        network = MLPClassifier(
            (_HIDDEN_UNITS,), "tanh", alpha=penalty, learning_rate_init=0.005, max_iter=epochs, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it is meant to stop early
            network.fit(standardised, labels)
        hidden = layer_for_raw_inputs(network.coefs_[0], network.intercepts_[0], mean, deviation)
        output = np.append(network.intercepts_[1], network.coefs_[1])
        return cls(hidden, output, float(np.log(labels.sum() / (~labels).sum())))

    def log_odds(self, inputs: FloatArray) -> FloatArray:
        """Of a yes, for each row of inputs, if it is as common as it was in training."""
        # einsum, unlike BLAS, rounds a row the same way wherever it stands, so shards agree with a whole run.
        activations = np.tanh(self.hidden[0] + np.einsum("...i,ij->...j", inputs, self.hidden[1:]))
        return self.output[0] + np.einsum("...j,j->...", activations, self.output[1:])

    def log_ratio(self, inputs: FloatArray) -> FloatArray:
        """How much likelier each row of inputs is under a yes than under a no, as a logarithm."""
        return self.log_odds(inputs) - self.training_log_odds


def standardise(inputs: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The standardised inputs, and the mean and the standard deviation of each column."""
    mean = inputs.mean(axis=0)
    deviation = inputs.std(axis=0) + 1e-3
    return (inputs - mean) / deviation, mean, deviation


def layer_for_raw_inputs(
    slopes: FloatArray, intercepts: FloatArray, mean: FloatArray, deviation: FloatArray
) -> FloatArray:
    """Fold the standardisation into a fitted layer. Returns (1 + inputs, outputs), with the intercepts first."""
    slopes = slopes / deviation[:, None]
    return np.vstack([intercepts - mean @ slopes, slopes])
