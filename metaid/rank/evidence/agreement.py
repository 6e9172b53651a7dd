"""How well a candidate's predicted retention time or cross section agrees with the measured one.

Predictions are mapped onto a run through its anchors: best hits, each right with the probability of its confidence, and
standards. How closely the right ones then agree, against the wrong ones, is all the weight that the evidence gets.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import Array

_DEGREES = 4  # of freedom of the errors
_LEAST_WIDENING = 1.3  # wrong structures miss by at least so much more than right ones
_ROUNDS = 8

_LEAST_ANCHORS = 4.0  # the sum of their confidences
_KNOTS = np.array([-1.5, -0.5, 0.5, 1.5])  # of the retention index, where a gradient may bend
_PENALTIES = (0.03, 0.3, 3.0, 30.0)  # on those bends and on a method's departures from the shared index
_LEAST_GAIN, _LEAST_TOTAL_GAIN = 0.12, 5.0  # in cross-validated log likelihood: for each anchor, and for all
_SPREAD_KNOTS, _SPREAD_WIDTH, _USUAL_SPREAD = 12, 0.25, 4.0  # the last in anchors, that pull towards no difference
_LEAST_SCALE = 0.025  # of the anchors' span of times: a few of them may fall on a line by luck

_MODEL_ANCHORS = 8  # what the model's own error of cross sections counts for
_MEDIAN_OVER_SCALE = 0.74  # of Student's distribution


def log_density(errors: Array, scale: float | Array) -> Array:
    """Student's, up to a constant."""
    return -np.log(scale) - (_DEGREES + 1) / 2 * np.log1p((errors / scale) ** 2 / _DEGREES)


@dataclass(frozen=True)
class Line:
    """A robust weighted regression, with the scales of right and wrong anchors' cross-validated errors."""

    coefficients: Array
    scale: float
    wide_scale: float
    errors: Array  # of the anchors
    right: Array  # the probability that each is right, given its error

    @classmethod
    def fit(
        cls,
        basis: Array,
        values: Array,
        confidence: Array,
        penalties: Array,
        least_scale: float,
        spread: Array | float = 1.0,
    ) -> Self:
        """An anchor's errors are `spread` times the scales."""
        weights, right, scales = confidence / spread**2, confidence, (0.0, 0.0)
        for _ in range(_ROUNDS):
            inverse = np.linalg.inv((basis.T * weights) @ basis + np.diag(penalties + 1e-6))
            coefficients = inverse @ (basis.T @ (weights * values))
            leverage = weights * ((basis @ inverse) * basis).sum(axis=1)
            errors = (values - basis @ coefficients) / np.maximum(1 - leverage, 0.01) / spread
            scale = max(_scale_of(errors, right), least_scale)
            scales = scale, max(_scale_of(errors, 1.001 - right), _LEAST_WIDENING * scale)
            ratio = np.exp(log_density(errors, scales[1]) - log_density(errors, scale))
            right = confidence / (confidence + (1 - confidence) * ratio)
            weights = right * _DEGREES / (_DEGREES + (errors / scale) ** 2) / spread**2
        return cls(coefficients, *scales, errors * spread, right)

    def log_ratios(self, errors: Array, before: Array, spread: Array | float = 1.0) -> tuple[Array, float]:
        """Each candidate's log likelihood against a wrong structure's; and the latter. `before` are their chances."""
        null = float(np.log((before * np.exp(log_density(errors, spread * self.wide_scale))).sum() + 1e-300))
        return log_density(errors, spread * self.scale) - null, null


def _scale_of(errors: Array, weights: Array) -> float:
    """The most likely scale of Student's distribution."""
    scale = np.average(np.abs(errors), weights=weights) + 1e-12
    for _ in range(10):
        scale = (
            np.sqrt(np.average(errors**2 * (_DEGREES + 1) / (_DEGREES + (errors / scale) ** 2), weights=weights))
            + 1e-12
        )
    return float(scale)


@dataclass(frozen=True)
class Gradient:
    """From the retention model's heads to one run's times."""

    line: Line
    span_s: tuple[float, float]
    knots: Array  # of the retention index
    spreads: Array  # at those: how much larger errors are than on the whole, as where a gradient is flat

    @classmethod
    def fit(cls, heads: Array, rt_s: Array, confidence: Array, span_s: tuple[float, float]) -> Self | None:
        """None if the anchors are too few, or if the structures do not explain their times."""
        if confidence.sum() < _LEAST_ANCHORS or not np.ptp(rt_s):
            return None
        basis, index = _basis(heads), heads[:, 0]
        bent, least = np.arange(basis.shape[1]) >= 2, _LEAST_SCALE * np.ptp(np.percentile(rt_s, [5, 95])) + 1e-9
        lines = {penalty: Line.fit(basis, rt_s, confidence, bent * penalty, least) for penalty in _PENALTIES}
        misses = {penalty: _scale_of(line.errors, confidence) for penalty, line in lines.items()}
        penalty, blind = (
            min(misses, key=misses.__getitem__),
            _scale_of(rt_s - np.average(rt_s, weights=confidence), confidence),
        )
        if np.log(blind / misses[penalty]) < max(_LEAST_GAIN, _LEAST_TOTAL_GAIN / confidence.sum()):
            return None
        line, knots = lines[penalty], np.linspace(np.percentile(index, 2), np.percentile(index, 98), _SPREAD_KNOTS)
        errors = np.r_[line.errors / line.scale, 1]
        nearby = (
            np.r_[line.right * np.exp(-(((index - knot) / _SPREAD_WIDTH) ** 2) / 2), _USUAL_SPREAD] for knot in knots
        )
        spreads = np.array([_scale_of(errors, weights) for weights in nearby])
        line = Line.fit(basis, rt_s, confidence, bent * penalty, least, np.interp(index, knots, spreads))
        return cls(line, span_s, knots, spreads)

    def predict(self, heads: Array) -> Array:
        return np.clip((_basis(heads) * self.line.coefficients).sum(axis=1), *self.span_s)

    def spread(self, heads: Array) -> Array:
        return np.interp(heads[:, 0], self.knots, self.spreads)


def _basis(heads: Array) -> Array:
    index = heads[:, :1].astype(np.float64)
    return np.column_stack([np.ones(len(heads)), index, np.tanh(1.5 * (index - _KNOTS)) / 2, heads[:, 1:]])


def fit_bias(log_ratios: Array, confidence: Array, model_error: float) -> Line:
    """Of a run's measured cross sections against predicted ones. With no anchors it is none, at the model's error."""
    scale = model_error / _MEDIAN_OVER_SCALE
    values = np.r_[log_ratios, np.resize([scale, -scale], _MODEL_ANCHORS)]
    return Line.fit(np.ones((len(values), 1)), values, np.r_[confidence, np.ones(_MODEL_ANCHORS)], np.zeros(1), scale)
