"""How likely a candidate is before its spectrum is read, as far as the run itself bears that out.

In some runs most compounds are the training library's own, or resemble them; in others hardly any do. A fixed
preference would be wrong for one kind or the other. So its weights are those under which the run's spectra are most
likely (empirical Bayes).
"""

from dataclasses import dataclass

import numpy as np

from metaid.columns import Array, Ragged

MOST_FAMILIARITY_WEIGHT = 30.0
_BOUNDS = ((0.0, MOST_FAMILIARITY_WEIGHT), (-10.0, 40.0))


@dataclass(frozen=True)
class Prior:
    """Both have an entry for each column of `traits_of`."""

    usual: Array  # the weights where a run is too small to say otherwise
    spread: Array  # the standard deviation of their variation between runs; 0 holds a weight fixed

    def fit_to_run(self, spectrum_scores: Ragged, traits: Array) -> Array:
        """From each feature's log likelihoods of its candidates, and the `traits_of` all those candidates."""
        lists = spectrum_scores.take(spectrum_scores.lengths > 0)
        if not len(lists) or not self.spread.any():
            return self.usual
        from scipy.optimize import minimize

        starts, owners, precision = lists.offsets[:-1], lists.owners, 1 / np.maximum(self.spread, 1e-9) ** 2

        def loss(weights: Array) -> tuple[float, Array]:
            before = prior_scores(traits, weights)
            after = before + lists.values
            totals = np.logaddexp.reduceat(before, starts), np.logaddexp.reduceat(after, starts)
            shift = np.exp(before - totals[0][owners]) - np.exp(after - totals[1][owners])
            pull = precision * (weights - self.usual)
            slope = (shift[:, None] * traits).sum(axis=0)
            return (totals[0] - totals[1]).sum() + pull @ (weights - self.usual) / 2, slope + pull

        bounds = [
            free if s else (usual, usual) for free, s, usual in zip(_BOUNDS, self.spread, self.usual, strict=True)
        ]
        return minimize(loss, self.usual, jac=True, bounds=bounds).x.round(3)


def traits_of(familiarity: Array, in_library: Array) -> Array:
    """(candidates, 2): how much one that is not in the library resembles one that is, and whether it is."""
    return np.column_stack([np.where(in_library, 0, familiarity), in_library]).astype(np.float64)


def prior_scores(traits: Array, weights: Array) -> Array:
    return traits[:, 0] * weights[0] + traits[:, 1] * weights[1]


def contenders(spectrum_scores: Array, traits: Array, top: int) -> Array:
    """A mask of one feature's candidates that holds the best `top`, whatever weights the run will settle on."""
    if not top or len(traits) <= top:
        return np.ones(len(traits), bool)
    low, high = spectrum_scores, spectrum_scores + MOST_FAMILIARITY_WEIGHT * traits[:, 0]
    strong = np.argsort(-(low + high), kind="stable")[: 4 * top]
    margin = 1e-3  # beyond rounding
    beaten = (low[strong] > low[:, None] + margin) & (high[strong] > high[:, None] + margin)
    return (beaten & (traits[strong, 1] == traits[:, 1:])).sum(axis=1) < top
