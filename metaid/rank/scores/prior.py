"""How likely a candidate is before its spectrum is read, as far as the run itself bears that out.

In some runs most compounds are the training library's own, or resemble them; in others hardly any do. A fixed
preference would be wrong for one kind or the other. So its weights are those under which the run's spectra are most
likely (empirical Bayes).
"""

from dataclasses import dataclass

import numpy as np

from metaid.core.columns import Array, Ragged

# The model's two traits, and then the user's context: a suspect, the logarithm of a count, and in their library.
# Context's weights are bounded, so that a clear spectrum can overrule it.
OF_MODEL = 2
SUSPECT, COUNT, REFERENCED = range(OF_MODEL, OF_MODEL + 3)
BOUNDS = np.array([(0.0, 30.0), (-10.0, 40.0), (0.0, 8.0), (0.0, 1.2), (0.0, 5.0)])
_USUAL_OF_CONTEXT, _SPREAD_OF_CONTEXT = (3.0, 0.4, 3.0), (2.5, 0.4, 2.0)


@dataclass(frozen=True)
class Prior:
    """Both have an entry for each trait."""

    usual: Array  # the weights where a run is too small to say otherwise
    spread: Array  # the standard deviation of their variation between runs; 0 holds a weight fixed

    def with_context(self) -> Prior:
        return Prior(np.r_[self.usual, _USUAL_OF_CONTEXT], np.r_[self.spread, _SPREAD_OF_CONTEXT])

    def fit_to_run(self, spectrum_scores: Ragged, traits: Array) -> Array:
        """From each feature's log likelihoods of its candidates, and the traits of all those candidates."""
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

        bounds = np.where(self.spread[:, None] > 0, BOUNDS[: len(self.usual)], self.usual[:, None])
        return minimize(loss, self.usual, jac=True, bounds=bounds).x.round(3)


def traits_of(familiarity: Array, in_library: Array) -> Array:
    """(candidates, 2): how much one that is not in the library resembles one that is, and whether it is."""
    return np.column_stack([np.where(in_library, 0, familiarity), in_library]).astype(np.float64)


def prior_scores(traits: Array, weights: Array) -> Array:
    """By as many traits as there are weights."""
    return (traits[:, : len(weights)] * weights).sum(axis=1)


def contenders(spectrum_scores: Array, traits: Array, top: int) -> Array:
    """A mask of one feature's candidates that holds the best `top`, whatever weights the run will settle on."""
    if not top or len(traits) <= top:
        return np.ones(len(traits), bool)
    bounds = BOUNDS[: traits.shape[1]]
    typical = spectrum_scores + prior_scores(traits, bounds.mean(axis=1))
    strong = np.union1d(*(np.argsort(-scores, kind="stable")[: 2 * top] for scores in (typical, spectrum_scores)))
    least_lead = spectrum_scores[strong] - spectrum_scores[:, None]
    for trait, (low, high) in zip(traits.T, bounds, strict=True):
        if trait.any():
            more = trait[strong] - trait[:, None]
            least_lead = least_lead + more * np.where(more > 0, low, high)
    return (least_lead > 1e-3).sum(axis=1) < top  # beyond rounding
