"""Confidence: the probability that a candidate is the true compound.

It is the product of two probabilities: that the compound is in the list of candidates at all, and that it is this
candidate if so.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import BoolArray, FloatArray
from metaid.rank.confidence.classifier import Classifier, layer_for_raw_inputs, standardise

_MOST_LOG_ODDS = 8.0  # leads and gaps between scores are clipped to this
# Other labs' spectra go wrong in ways that queries simulated from the training library do not show.
_CEILING = 0.96
# A prediction cannot rule out an unlisted close isomer: on other labs' new compounds, at best nine in ten were right.
_CEILING_WITHOUT_SPECTRUM = 0.89
_SHAPE_ENTRIES = 7  # a description starts with so many entries that depend only on the differences between scores


@dataclass(frozen=True)
class Confidence:
    """Two classifiers of a list of candidates, whose input is the result of `describe_list`.

    A logistic regression predicts whether the first candidate is right, given that the compound is listed. Whether it
    is listed takes a small neural network: the best of a long list always fits fairly well, so the same fit means
    something else in a short one. Each matrix has its intercepts in its first row.
    """

    hidden: FloatArray  # (1 + entries of a description, hidden units): the network's first layer
    listed: FloatArray  # (1 + hidden units, 1): the network's output layer
    first: FloatArray  # (1 + _SHAPE_ENTRIES, 1): the logistic regression

    @classmethod
    def fit(cls, descriptions: FloatArray, is_listed: BoolArray, is_first: BoolArray) -> Self:
        """Fit to lists with known answers: whether each holds the true compound, and whether it has it first."""
        network = Classifier.fit(descriptions, is_listed)
        first = _fit_logistic(descriptions[is_listed, :_SHAPE_ENTRIES], is_first[is_listed])
        return cls(network.hidden, network.output[:, None], first)

    def listed_log_odds(self, description: FloatArray) -> float:
        """The log odds that the true compound is in the described list."""
        activations = np.tanh(_apply_layer(self.hidden, description))
        return _apply_layer(self.listed, activations)[0]

    def of(self, description: FloatArray, scores: FloatArray, has_spectrum: bool, listed_log_odds: float) -> FloatArray:
        """The confidence of each of one feature's candidates, whose `scores` come best first.

        The confidences add up to less than one, and are equal for equal scores. `has_spectrum` says that a measured
        spectrum of the best candidate is known.
        """
        from scipy.special import expit

        listed = _CEILING * float(expit(listed_log_odds))
        if not has_spectrum:
            listed = min(listed, _CEILING_WITHOUT_SPECTRUM)
        is_best = scores == scores[0]
        if is_best.all():
            return np.full(len(scores), listed / len(scores))
        first = expit(_apply_layer(self.first, description[:_SHAPE_ENTRIES]))[0]
        return listed * _share_out(first, scores, is_best)


def describe_list(scores: FloatArray, priors: FloatArray, of_best: FloatArray) -> FloatArray:
    """The inputs of `Confidence` for one feature's candidates.

    `scores` come best first, and include the log `priors`. `of_best` are absolute measures of how well the best
    candidate fits the spectrum.
    """
    log_total = np.logaddexp.reduce(scores)
    log_prior_total = np.logaddexp.reduce(priors)
    log_posteriors = scores - log_total
    lead = _lead(scores)
    log_share_of_best = -np.logaddexp(0, -lead)
    lead_without_prior = _lead(scores - priors)
    gap_to_second = min(scores[0] - scores[1:].max(initial=-np.inf), _MOST_LOG_ODDS)
    entropy = -(np.exp(log_posteriors) * log_posteriors).sum()
    is_alone = len(scores) == 1
    shape = [lead, log_share_of_best, lead_without_prior, gap_to_second, entropy, is_alone, np.log(len(scores))]

    log_mean_likelihood = log_total - log_prior_total
    log_prior_of_best = priors[0] - log_prior_total
    return np.array([*shape, log_mean_likelihood, log_prior_of_best, *of_best], np.float64)


def _lead(scores: FloatArray) -> float:
    """The log odds of the first candidate against all the others together."""
    others = np.logaddexp.reduce(scores[1:], initial=-np.inf)
    return np.clip(scores[0] - others, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)


def _share_out(first: float, scores: FloatArray, is_best: BoolArray) -> FloatArray:
    """Each candidate's probability, given that the compound is listed.

    Each candidate that ties for the best score gets the probability `first`. The others share the rest by the softmax
    of their scores.
    """
    best_count = is_best.sum()
    share_of_rest = np.exp(np.minimum(scores - np.logaddexp.reduce(scores[~is_best]), 0))
    runner_up = share_of_rest[~is_best][0]
    # The best must not get less than the runner-up, nor more than one in total.
    first = np.clip(first, runner_up / (1 + runner_up * best_count), 1 / best_count)
    return np.where(is_best, first, share_of_rest * (1 - first * best_count))


def _fit_logistic(inputs: FloatArray, labels: BoolArray) -> FloatArray:
    """The single layer of a logistic regression."""
    from sklearn.linear_model import LogisticRegression

    standardised, mean, deviation = standardise(inputs)
    regression = LogisticRegression(alpha=10.0, max_iter=1000).fit(standardised, labels)
    return layer_for_raw_inputs(regression.coef_.T, regression.intercept_, mean, deviation)


def _apply_layer(layer: FloatArray, inputs: FloatArray) -> FloatArray:
    return layer[0] + inputs @ layer[1:]
