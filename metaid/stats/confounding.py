"""Batches, drift and covariates: whether they can be told from the response, and how they are held apart from it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import orth
from scipy.stats import rankdata

from metaid.core.columns import FloatArray, IntArray
from metaid.stats.design import combine_codes
from metaid.stats.linear_models import fit_linear_model
from metaid.stats.study import Response

LEAST_SHARE_LEFT = 0.02  # of the response's variance; one sample of 200 in the other class's batch leaves as much
FEWEST_FOR_DRIFT = 8  # samples in a batch
SAMPLES_PER_DEGREE = 12  # of the polynomial that stands for drift
HIGHEST_DEGREE = 3
SAMPLES_PER_STRETCH = 10  # of the run, within which samples swap responses
MOST_STRETCHES = 5
UNEVEN_P = 0.05


@dataclass(frozen=True)
class RunLayout:
    """How the study samples were measured, as far as it is known."""

    batches: dict[str, IntArray] = field(default_factory=dict)  # codes, by the name of their column
    order_name: str = ""
    order: FloatArray | None = None

    def batch_codes(self, count: int) -> IntArray:
        """For each of the `count` samples, a code for its batches of all kinds."""
        return combine_codes(np.zeros(count), *self.batches.values())


def indicators(codes: IntArray) -> FloatArray:
    """A column of zeros and ones for each code but the first."""
    return (codes[:, None] == np.arange(1, codes.max() + 1)).astype(float)


def hides_response(terms: FloatArray, response: Response) -> bool:
    """Whether `terms` (samples, columns) account for nearly all of the response, or of a contrast of its classes."""
    targets = response.targets().T
    contrasts, basis = orth(targets - targets.mean(axis=0)), orth(terms - terms.mean(axis=0))
    return bool(basis.size and np.linalg.norm(basis.T @ contrasts, 2) ** 2 > 1 - LEAST_SHARE_LEFT)


def follows_order(response: Response, order: FloatArray, batches: IntArray) -> bool:
    """Whether every batch was injected one class after the other, or sorted by a numeric response."""
    for batch in range(batches.max() + 1):
        values = response.values[batches == batch][np.argsort(order[batches == batch], kind="stable")]
        steps = np.diff(values)
        in_blocks = np.count_nonzero(steps) == len(np.unique(values)) - 1
        if not (in_blocks if response.classes else (steps >= 0).all() or (steps <= 0).all()):
            return False
    # Many small batches that each start with another class do balance the drift.
    return batches.max() == 0 or is_uneven(response, drift_terms(order, batches, fewest=2).sum(axis=1, keepdims=True))


def drift_terms(order: FloatArray, batches: IntArray, fewest: int = FEWEST_FOR_DRIFT) -> FloatArray:
    """Polynomials of the injection order (samples, columns), for each batch of at least `fewest` samples."""
    terms = [np.zeros((len(order), 0))]
    for batch in range(batches.max() + 1):
        rows = batches == batch
        if rows.sum() >= fewest and np.ptp(order[rows]):
            position = 2 * (order - order[rows].min()) / np.ptp(order[rows]) - 1
            degree = np.clip(rows.sum() // SAMPLES_PER_DEGREE, 1, HIGHEST_DEGREE)
            terms.append(np.polynomial.legendre.legvander(position * rows, degree)[:, 1:] * rows[:, None])
    return np.hstack(terms)


def is_uneven(response: Response, terms: FloatArray) -> bool:
    """Whether `terms` (samples, columns) predict the response better than by chance."""
    targets = response.targets().T
    p = fit_linear_model(targets, terms, np.ones((len(terms), 1))).p_values()
    return bool((p < UNEVEN_P / len(p)).any())


def stretches(order: FloatArray, batches: IntArray) -> IntArray:
    """Split each batch into a few stretches of consecutive injections, and give each sample the code of its own."""
    stretch = np.zeros(len(order), int)
    for batch in range(batches.max() + 1):
        rows = batches == batch
        count = np.clip(rows.sum() // SAMPLES_PER_STRETCH, 1, MOST_STRETCHES)
        stretch[rows] = (rankdata(order[rows], "min") - 1) * count // rows.sum()
    return combine_codes(batches, stretch)
