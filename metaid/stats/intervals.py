"""The confidence interval of an area under the ROC curve."""

import numpy as np
from scipy.stats import norm

from metaid.core.columns import FloatArray

LEVEL = 0.95  # of every interval
_HALVINGS = 30


def auc_interval(area: FloatArray, first: int, second: int) -> tuple[FloatArray, FloatArray]:
    """The lower and upper ends for areas between two classes of these sizes, by Newcombe's (2006) method 5.

    The interval holds each true area from which the observed one is a likely deviation. Unlike those of DeLong and of
    the bootstrap, it does not shrink to a point when a few samples separate perfectly.
    """
    others = (first + second) / 2 - 1

    def find_end(outer: FloatArray) -> FloatArray:
        inner = area
        for _ in range(_HALVINGS):
            true = (inner + outer) / 2
            variance = true * (1 - true) * (1 + others * ((1 - true) / (2 - true) + true / (1 + true))) / first / second
            is_likely = (area - true) ** 2 <= norm.ppf((1 + LEVEL) / 2) ** 2 * variance
            inner, outer = np.where(is_likely, true, inner), np.where(is_likely, outer, true)
        return inner

    return find_end(np.zeros_like(area)), find_end(np.ones_like(area))
