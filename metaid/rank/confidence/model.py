"""The probability that a candidate is the compound: that the compound is listed, and then that it is this one."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import Array
from metaid.svm.platt import sigmoid

_MOST_LOG_ODDS = 8.0
# Other labs' spectra go wrong in ways that a rehearsal on the training library does not show.
_CEILING = 0.96
# A prediction cannot rule out an unlisted close isomer: on other labs' new compounds, at best nine in ten were right.
_CEILING_WITHOUT_SPECTRUM = 0.89
_OF_SHAPE = 7  # so many of a description's first entries are about the shape of the list alone


@dataclass(frozen=True)
class Confidence:
    """Both parts read `describe_list`. Each matrix has its intercepts in its first row.

    Whether the compound is listed takes a small network: the best of a long list always fits fairly well, so the same
    fit means something else in a short one.
    """

    hidden: Array  # (1 + description, hidden units)
    listed: Array  # (1 + hidden units, 1)
    first: Array  # (1 + shape, 1): a logistic regression

    @classmethod
    def fit(cls, descriptions: Array, is_listed: Array, is_first: Array) -> Self:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.neural_network import MLPClassifier

        rows, *scale = _standardised(descriptions)
        network = MLPClassifier((24,), "tanh", alpha=1.0, learning_rate_init=0.005, max_iter=25, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # stopping early is meant
            network.fit(rows, is_listed)
        shapes, *shape_scale = _standardised(descriptions[is_listed, :_OF_SHAPE])
        first = LogisticRegression(alpha=10.0, max_iter=1000).fit(shapes, is_first[is_listed])
        return cls(
            _on_raw_rows(network.coefs_[0], network.intercepts_[0], *scale),
            np.vstack([network.intercepts_[1], network.coefs_[1]]),
            _on_raw_rows(first.coef_.T, first.intercept_, *shape_scale),
        )

    def listed_log_odds(self, description: Array) -> float:
        return _apply(self.listed, np.tanh(_apply(self.hidden, description)))[0]

    def of(self, description: Array, scores: Array, has_spectrum: bool, listed_log_odds: float) -> Array:
        """For one feature's candidates, best first. They add up to less than one, and equal scores share equally."""
        listed = _CEILING * float(sigmoid(np.array(listed_log_odds)))
        listed = listed if has_spectrum else min(listed, _CEILING_WITHOUT_SPECTRUM)
        first = sigmoid(_apply(self.first, description[:_OF_SHAPE]))[0]
        tied = scores == scores[0]
        if tied.all():
            return np.full(len(scores), listed / len(scores))
        shares = np.exp(np.minimum(scores - np.logaddexp.reduce(scores[~tied]), 0))
        runner_up = shares[~tied][0]
        first = np.clip(first, runner_up / (1 + runner_up * tied.sum()), 1 / tied.sum())  # never below the next
        return listed * np.where(tied, first, shares * (1 - first * tied.sum()))


def describe_list(scores: Array, priors: Array, of_best: Array) -> Array:
    """From one feature's scores, best first, their parts that are priors, and absolute measures of the best."""
    total, prior_total = np.logaddexp.reduce(scores), np.logaddexp.reduce(priors)
    lead = _lead(scores)
    gap = min(scores[0] - scores[1:].max(initial=-np.inf), _MOST_LOG_ODDS)
    entropy = -(np.exp(scores - total) * (scores - total)).sum()
    shape = [lead, -np.logaddexp(0, -lead), _lead(scores - priors), gap, entropy, len(scores) == 1, np.log(len(scores))]
    return np.array([*shape, total - prior_total, priors[0] - prior_total, *of_best], np.float64)


def _lead(scores: Array) -> float:
    return np.clip(scores[0] - np.logaddexp.reduce(scores[1:], initial=-np.inf), -_MOST_LOG_ODDS, _MOST_LOG_ODDS)


def _standardised(rows: Array) -> tuple[Array, Array, Array]:
    mean, deviation = rows.mean(axis=0), rows.std(axis=0) + 1e-3
    return (rows - mean) / deviation, mean, deviation


def _on_raw_rows(slopes: Array, intercepts: Array, mean: Array, deviation: Array) -> Array:
    """Weights (1 + inputs, outputs), intercepts first, that need no standardising."""
    slopes = slopes / deviation[:, None]
    return np.vstack([intercepts - mean @ slopes, slopes])


def _apply(weights: Array, inputs: Array) -> Array:
    return weights[0] + inputs @ weights[1:]
