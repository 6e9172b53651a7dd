"""What the scores of one feature's candidates say of whether the compound is among them, and which it is."""

import numpy as np

from metaid.core.columns import FloatArray

_MOST_LOG_ODDS = 8.0  # the lead of the best candidate is clipped to this
_MOST_GAP = 15.0  # between two scores
_RIVALS = (1, 2, 4, 9)  # the places of the candidates whose gaps to the best show how crowded the top of a list is
LONGEST_LIST = 60  # few simulated lists are longer, so a longer one counts as this long
SHAPE_ENTRIES = 12  # a description starts with so many entries that depend only on the differences between scores


def describe_list(scores: FloatArray, priors: FloatArray, measures: FloatArray) -> FloatArray:
    """The inputs of the classifiers of lists, for one feature's candidates.

    `scores` come best first, and include the log `priors`. `measures` say how well a candidate fits the spectrum, with
    a row for the best, and one for the second if there is one.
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
    shape = [
        lead,
        log_share_of_best,
        lead_without_prior,
        gap_to_second,
        entropy,
        is_alone,
        np.log(min(len(scores), LONGEST_LIST)),
    ]

    log_mean_likelihood = log_total - log_prior_total
    log_prior_of_best = priors[0] - log_prior_total
    gaps = [min(scores[0] - scores[place], _MOST_GAP) if place < len(scores) else _MOST_GAP for place in _RIVALS]
    by_spectrum = scores - priors
    gap_without_prior = min(by_spectrum[0] - by_spectrum[1:].max(initial=-np.inf), _MOST_GAP)
    against_second = [*(measures[0] - measures[-1]), priors[0] - priors[:2][-1]]
    shape += [*gaps, gap_without_prior]
    return np.array([*shape, log_mean_likelihood, log_prior_of_best, *measures[0], *against_second], np.float64)


def _lead(scores: FloatArray) -> float:
    """The log odds of the first candidate against all the others together."""
    others = np.logaddexp.reduce(scores[1:], initial=-np.inf)
    return np.clip(scores[0] - others, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)


def share_out(first: float, scores: FloatArray) -> FloatArray:
    """Each candidate's probability, given that the compound is listed.

    Each candidate that ties for the best score gets the probability `first`. The others share the rest by the softmax
    of their scores.
    """
    is_best = scores == scores[0]
    best_count = is_best.sum()
    if is_best.all():
        return np.full(len(scores), 1 / len(scores))
    share_of_rest = np.exp(np.minimum(scores - np.logaddexp.reduce(scores[~is_best]), 0))
    runner_up = share_of_rest[~is_best][0]
    # The best must not get less than the runner-up, nor more than one in total.
    first = np.clip(first, runner_up / (1 + runner_up * best_count), 1 / best_count)
    return np.where(is_best, first, share_of_rest * (1 - first * best_count))
