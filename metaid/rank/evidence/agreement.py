"""How well a candidate's predicted retention time or cross section agrees with the measured one.

Predictions are mapped onto a run by a regression on its anchors. An anchor is a standard, or a feature's best hit,
which is right with the probability of its confidence. The errors of right and of wrong anchors follow two Student's t
distributions, a narrow and a wide one. The evidence on a candidate is the ratio of these two densities, so it counts
only as far as the right anchors agree more closely than the wrong ones.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import FloatArray

_DEGREES_OF_FREEDOM = 4
_MEDIAN_OVER_SCALE = 0.74  # the median absolute error of that t distribution, in units of its scale
_LEAST_WIDENING = 1.3  # the errors of wrong structures are at least so many times those of right ones
_REGRESSION_ROUNDS = 8
_SCALE_ROUNDS = 10

# The mapping of retention times.
_LEAST_ANCHORS = 4.0  # as the sum of their confidences
_BEND_KNOTS = np.array([-1.5, -0.5, 0.5, 1.5])  # the retention indices at which the mapping may bend
_LINEAR_COLUMNS = 2  # the intercept and the slope come first in the basis, and have no penalty
_PENALTIES = (0.03, 0.3, 3.0, 30.0)  # to choose from, on the bends and on a method's departures from the shared index
# The cross-validated log likelihood that a mapping must gain over the mean time: for each anchor, and in total.
_LEAST_GAIN = 0.12
_LEAST_TOTAL_GAIN = 5.0
_LEAST_SCALE = 0.025  # as a share of the anchors' span of times, since a few anchors may fall on a line by luck
# The size of errors is estimated locally: at so many retention indices, each with a Gaussian window of this width.
_SPREAD_KNOTS = 12
_SPREAD_WIDTH = 0.25
_SPREAD_PSEUDO_ANCHORS = 4.0  # pull each local estimate towards the overall one

# The bias of cross sections.
_MODEL_PSEUDO_ANCHORS = 8  # the model's own error counts as much as so many anchors


def log_density(errors: FloatArray, scale: float | FloatArray) -> FloatArray:
    """The log density of errors under Student's t distribution, up to a constant."""
    return -np.log(scale) - (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p((errors / scale) ** 2 / _DEGREES_OF_FREEDOM)


@dataclass(frozen=True)
class Line:
    """A robust linear regression on anchors, of which some are wrong."""

    coefficients: FloatArray
    scale: float  # of the errors of right anchors
    wide_scale: float  # of the errors of wrong anchors
    errors: FloatArray  # of each anchor, when it is left out of the fit
    right: FloatArray  # the probability that each anchor is right, given its error

    @classmethod
    def fit(
        cls,
        basis: FloatArray,
        values: FloatArray,
        confidence: FloatArray,
        penalties: FloatArray,
        least_scale: float,
        spread: FloatArray | float = 1.0,
    ) -> Self:
        """Fit `values` on `basis` (anchors, columns), by iteratively reweighted ridge regression.

        `confidence` is the prior probability that each anchor is right, and `penalties` has the ridge of each column.
        `spread` multiplies both scales for each anchor.
        """
        right = confidence
        weights = confidence / spread**2
        for _ in range(_REGRESSION_ROUNDS):
            coefficients, left_out_errors = _weighted_ridge(basis, values, weights, penalties)
            errors = left_out_errors / spread
            scale = max(_fit_scale(errors, right), least_scale)
            wrong = 1.001 - right  # just above 1, so that these weights are never all zero
            wide_scale = max(_fit_scale(errors, wrong), _LEAST_WIDENING * scale)
            ratio_if_wrong = np.exp(log_density(errors, wide_scale) - log_density(errors, scale))
            right = confidence / (confidence + (1 - confidence) * ratio_if_wrong)
            weights = right * _DEGREES_OF_FREEDOM / (_DEGREES_OF_FREEDOM + (errors / scale) ** 2) / spread**2
        return cls(coefficients, scale, wide_scale, errors * spread, right)

    def log_ratios(
        self, errors: FloatArray, before: FloatArray, spread: FloatArray | float = 1.0
    ) -> tuple[FloatArray, float]:
        """Weigh the `errors` of one feature's candidates, whose probabilities so far are `before`.

        Returns each candidate's log likelihood ratio against a wrong structure, and the log likelihood of a wrong
        structure. The latter is the wide distribution, averaged over the candidates.
        """
        densities_if_wrong = np.exp(log_density(errors, spread * self.wide_scale))
        log_if_wrong = float(np.log((before * densities_if_wrong).sum() + 1e-300))
        return log_density(errors, spread * self.scale) - log_if_wrong, log_if_wrong


def _weighted_ridge(
    basis: FloatArray, values: FloatArray, weights: FloatArray, penalties: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The coefficients of a weighted ridge regression, and each row's leave-one-out error."""
    inverse = np.linalg.inv((basis.T * weights) @ basis + np.diag(penalties + 1e-6))
    coefficients = inverse @ (basis.T @ (weights * values))
    leverage = weights * ((basis @ inverse) * basis).sum(axis=1)
    return coefficients, (values - basis @ coefficients) / np.maximum(1 - leverage, 0.01)


def _fit_scale(errors: FloatArray, weights: FloatArray) -> float:
    """The most likely scale of a t distribution of weighted errors, by fixed-point iteration."""
    scale = np.average(np.abs(errors), weights=weights) + 1e-12
    for _ in range(_SCALE_ROUNDS):
        damped_squares = errors**2 * (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + (errors / scale) ** 2)
        scale = np.sqrt(np.average(damped_squares, weights=weights)) + 1e-12
    return float(scale)


@dataclass(frozen=True)
class Gradient:
    """A mapping from the outputs of the retention model to the retention times of one chromatographic method.

    The outputs are called `heads`, and have the shape (structures, outputs). The first is a retention index that all
    methods share. The others describe how a method may depart from it.
    """

    line: Line
    span_s: tuple[float, float]  # predictions are clipped to these times
    knots: FloatArray  # retention indices
    spreads: FloatArray  # at each knot, the size of errors relative to the overall one: larger where a gradient is flat

    @classmethod
    def fit(
        cls, heads: FloatArray, rt_s: FloatArray, confidence: FloatArray, span_s: tuple[float, float]
    ) -> Self | None:
        """Fit to anchors. Returns None if they are too few, or if their structures do not explain their times."""
        if confidence.sum() < _LEAST_ANCHORS or not np.ptp(rt_s):
            return None
        basis = _basis(heads)
        is_penalised = np.arange(basis.shape[1]) >= _LINEAR_COLUMNS
        least_scale = _LEAST_SCALE * float(np.ptp(np.percentile(rt_s, [5, 95]))) + 1e-9

        def fit_line(penalty: float, spread: FloatArray | float = 1.0) -> Line:
            return Line.fit(basis, rt_s, confidence, is_penalised * penalty, least_scale, spread)

        lines = [fit_line(penalty) for penalty in _PENALTIES]
        error_scales = [_fit_scale(line.errors, confidence) for line in lines]
        best = int(np.argmin(error_scales))

        scale_around_mean = _fit_scale(rt_s - np.average(rt_s, weights=confidence), confidence)
        gain = np.log(scale_around_mean / error_scales[best])
        if gain < max(_LEAST_GAIN, _LEAST_TOTAL_GAIN / confidence.sum()):
            return None

        index = heads[:, 0]
        knots, spreads = _local_spreads(lines[best], index)
        return cls(fit_line(_PENALTIES[best], np.interp(index, knots, spreads)), span_s, knots, spreads)

    def predict(self, heads: FloatArray) -> FloatArray:
        """The predicted retention time of each structure, in seconds."""
        return np.clip((_basis(heads) * self.line.coefficients).sum(axis=1), *self.span_s)

    def spread(self, heads: FloatArray) -> FloatArray:
        """For each structure, the factor on the scales of `line` at its retention index."""
        return np.interp(heads[:, 0], self.knots, self.spreads)


def _basis(heads: FloatArray) -> FloatArray:
    """The columns of the regression: a constant, the retention index, a smooth step at each knot, the other heads."""
    index = heads[:, :1].astype(np.float64)
    steps = np.tanh(1.5 * (index - _BEND_KNOTS)) / 2
    return np.column_stack([np.ones(len(heads)), index, steps, heads[:, 1:]])


def _local_spreads(line: Line, index: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Knots along the anchors' retention `index`, and at each the scale of nearby errors relative to `line.scale`."""
    knots = np.linspace(np.percentile(index, 2), np.percentile(index, 98), _SPREAD_KNOTS)
    relative_errors = np.r_[line.errors / line.scale, 1]  # the last is that of the pseudo-anchors
    spreads = []
    for knot in knots:
        nearness = np.exp(-(((index - knot) / _SPREAD_WIDTH) ** 2) / 2)
        spreads.append(_fit_scale(relative_errors, np.r_[line.right * nearness, _SPREAD_PSEUDO_ANCHORS]))
    return knots, np.array(spreads)


def fit_bias(log_ratios: FloatArray, confidence: FloatArray, model_error: float) -> Line:
    """Fit a constant to the anchors' logarithms of measured over predicted cross section.

    `model_error` is the model's own median relative error. Pseudo-anchors with errors of that size are added, so with
    no real anchors the bias is zero and the scale is the model's.
    """
    model_scale = model_error / _MEDIAN_OVER_SCALE
    pseudo_anchors = np.resize([model_scale, -model_scale], _MODEL_PSEUDO_ANCHORS)
    values = np.r_[log_ratios, pseudo_anchors]
    confidence = np.r_[confidence, np.ones(_MODEL_PSEUDO_ANCHORS)]
    return Line.fit(np.ones((len(values), 1)), values, confidence, penalties=np.zeros(1), least_scale=model_scale)
