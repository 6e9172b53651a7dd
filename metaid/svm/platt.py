"""Platt calibration: a sigmoid from an SVM's decision value to a probability (Platt 1999; Lin, Lin and Weng 2007)."""

import numpy as np

from metaid.core.columns import BoolArray, FloatArray

_NEWTON_STEPS = 30
_SETTLED = 1e-3  # a step smaller than this is the last
_RIDGE = 1e-3


def fit_platt(values: FloatArray, labels: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Fit each bit's slope and intercept of the log odds to out-of-fold `values` and `labels` (bits, spectra)."""
    present = labels.sum(axis=1, keepdims=True)
    absent = labels.shape[1] - present
    # Platt's targets fall just short of 0 and 1, which keeps the fit finite where the classes separate.
    targets = np.where(labels, (present + 1) / (present + 2), 1 / (absent + 2)).astype(np.float32)
    fitted = np.column_stack([np.zeros(len(values)), np.log((present + 1) / (absent + 1))])
    for bit, (value, target) in enumerate(zip(values, targets, strict=True)):
        fitted[bit] = _newton(np.array([value, np.ones_like(value)]), target, fitted[bit])
    return fitted[:, 0].astype(np.float32), fitted[:, 1].astype(np.float32)


def _newton(design: FloatArray, target: FloatArray, line: FloatArray) -> FloatArray:
    """Logistic regression by Newton's method, from a first slope and intercept in `line`. `design` is (2, spectra).

    A model needs about 4,000 of these fits, and scikit-learn's Newton solver takes about 20 times as long for each.
    """
    for _ in range(_NEWTON_STEPS):
        probability = sigmoid(line.astype(np.float32) @ design)
        hessian = (design * (probability * (1 - probability))) @ design.T + _RIDGE * np.eye(2)
        step = np.linalg.solve(hessian, design @ (target - probability))
        line = line + step / max(1, np.abs(step).max() / 2)  # a full step can overshoot where one class is rare
        if np.abs(step).max() < _SETTLED:
            break
    return line


def sigmoid(log_odds: FloatArray) -> FloatArray:
    """The probability for some log odds. It is several times quicker than SciPy's `expit`, and needs no slow import."""
    return 0.5 + 0.5 * np.tanh(log_odds / 2)
