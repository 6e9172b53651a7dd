"""The prior of a candidate: how likely it is before its spectrum is considered, with weights fitted to the run.

The log prior is a weighted sum of the candidate's traits. In some runs most compounds are in the training library, or
resemble its structures; in others hardly any do. Fixed weights would be wrong for one kind of run or the other. So
the weights are those under which the run's spectra are most likely (empirical Bayes).
"""

from dataclasses import dataclass

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged

# The first traits come from the model: see `traits_of`.
OF_MODEL = 2
# The others are context that the user gives: whether the candidate is on the suspect list, the logarithm of a count
# in the structure database, and whether the user's spectral library has the candidate.
SUSPECT, COUNT, REFERENCED = range(OF_MODEL, OF_MODEL + 3)
# The lowest and highest weight of each trait. Those of context are narrow, so that a clear spectrum can overrule it.
BOUNDS = np.array([(0.0, 30.0), (-10.0, 40.0), (0.0, 8.0), (0.0, 1.2), (0.0, 5.0)])
_USUAL_OF_CONTEXT = (3.0, 0.4, 3.0)
_SPREAD_OF_CONTEXT = (2.5, 0.4, 2.0)
_LEAST_LEAD = 1e-3  # a smaller difference between two scores may be rounding


@dataclass(frozen=True)
class Prior:
    """A normal distribution of each trait's weight over runs. Both fields have one entry for each trait."""

    usual: FloatArray  # the mean, which is used where a run is too small to say otherwise
    spread: FloatArray  # the standard deviation; 0 holds a weight fixed

    def with_context(self) -> Prior:
        """This prior of the model's traits, extended by the traits of the user's context."""
        return Prior(np.r_[self.usual, _USUAL_OF_CONTEXT], np.r_[self.spread, _SPREAD_OF_CONTEXT])

    def fit_to_run(self, spectrum_scores: Ragged, traits: FloatArray) -> FloatArray:
        """The most probable weights of the traits in one run.

        `spectrum_scores` has a cell for each feature, with the log likelihood of its spectrum under each candidate.
        `traits` (candidates, traits) has a row for each of those values.
        """
        lists = spectrum_scores.take(spectrum_scores.lengths > 0)
        if not len(lists) or not self.spread.any():
            return self.usual
        from scipy.optimize import minimize

        starts, owners = lists.offsets[:-1], lists.owners
        precision = 1 / np.maximum(self.spread, 1e-9) ** 2

        def softmax_by_feature(scores: FloatArray) -> tuple[FloatArray, FloatArray]:
            """Each candidate's probability within its feature, and the logarithm of each feature's total."""
            log_totals = np.logaddexp.reduceat(scores, starts)
            return np.exp(scores - log_totals[owners]), log_totals

        def loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
            """The loss is the negative log likelihood of the spectra, plus a penalty on unusual weights."""
            log_priors = prior_scores(traits, weights)
            prior, log_prior_totals = softmax_by_feature(log_priors)
            posterior, log_joint_totals = softmax_by_feature(log_priors + lists.values)
            deviation = weights - self.usual
            penalty_gradient = precision * deviation
            loss = (log_prior_totals - log_joint_totals).sum() + penalty_gradient @ deviation / 2
            gradient = ((prior - posterior)[:, None] * traits).sum(axis=0) + penalty_gradient
            return loss, gradient

        is_free = self.spread[:, None] > 0
        bounds = np.where(is_free, BOUNDS[: len(self.usual)], self.usual[:, None])
        return minimize(loss_and_gradient, self.usual, jac=True, bounds=bounds).x.round(3)


def traits_of(familiarity: FloatArray, in_library: FloatArray | BoolArray) -> FloatArray:
    """The model's two traits of each candidate, as (candidates, 2).

    The first is the candidate's familiarity (its greatest similarity to a training structure) if it is not in the
    training library, and otherwise 0. The second is whether it is in that library.
    """
    return np.column_stack([np.where(in_library, 0, familiarity), in_library]).astype(np.float64)


def prior_scores(traits: FloatArray, weights: FloatArray) -> FloatArray:
    """The log prior of each candidate, up to a constant. Traits beyond the number of weights are left out."""
    return (traits[:, : len(weights)] * weights).sum(axis=1)


def contenders(spectrum_scores: FloatArray, traits: FloatArray, top: int) -> BoolArray:
    """A mask of one feature's candidates that includes the best `top` under any weights within BOUNDS.

    A candidate is left out only if `top` others beat it even under the weights that favour it most. A `top` of 0 keeps
    all candidates.
    """
    if not top or len(traits) <= top:
        return np.ones(len(traits), bool)
    bounds = BOUNDS[: traits.shape[1]]
    # To save time, each candidate is compared only with those that lead with a typical prior or with none.
    typical_scores = spectrum_scores + prior_scores(traits, bounds.mean(axis=1))
    leaders = np.union1d(_best_rows(typical_scores, 2 * top), _best_rows(spectrum_scores, 2 * top))
    least_lead = spectrum_scores[leaders] - spectrum_scores[:, None]  # (candidates, leaders)
    for trait, (lowest, highest) in zip(traits.T, bounds, strict=True):
        if trait.any():
            difference = trait[leaders] - trait[:, None]
            least_lead = least_lead + difference * np.where(difference > 0, lowest, highest)
    return (least_lead > _LEAST_LEAD).sum(axis=1) < top


def _best_rows(scores: FloatArray, count: int) -> IntArray:
    return np.argsort(-scores, kind="stable")[:count]
