"""Nested cross-validation and its permutation test, for every supervised method.

The inner folds of one outer fold are the other outer folds. So a model trained without folds i and j serves twice, to
tune for i on j and for j on i, and k folds take k(k + 1)/2 fits. Every permutation repeats all of it, tuning included.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.stats import rankdata

from metaid.core.columns import FloatArray, IntArray
from metaid.core.parallel import map_threads, progress
from metaid.stats.design import PermutationRound, draw_folds, draw_rounds
from metaid.stats.intervals import auc_interval
from metaid.stats.preprocess import prepare
from metaid.stats.settings import Model
from metaid.stats.study import Response, Study


@dataclass(frozen=True)
class Learner:
    """A supervised method, in the form that cross-validation needs.

    `predict(x_train, targets, x_test)` takes targets of shape (versions, columns, training samples), and returns
    (versions, candidates, columns, test samples). A version is the true response or a permutation of it, the columns
    are those of `Response.targets`, and a candidate is a value of the setting that is tuned.

    `choose` turns the candidates' losses (..., candidates) into the index of one. Without it there is one candidate.
    """

    predict: Callable[[FloatArray, FloatArray, FloatArray], FloatArray]
    choose: Callable[[FloatArray], IntArray] | None = None
    least_squares: bool = False  # predicts the targets themselves; otherwise margins, positive inside a class
    folds: int = 5
    permutations: int = 100


@dataclass(frozen=True)
class Validation:
    """The results of cross-validation and of the permutation test."""

    folds: IntArray  # (samples,)
    predictions: FloatArray  # (samples, columns): out of fold; for classes, margins
    statistic: str  # the name of the figure that is tested
    permuted: FloatArray  # its value under each permutation
    figures: dict[str, float]
    choice: int  # the candidate that tuning chooses for the model of all samples


def validate(study: Study, learner: Learner, model: Model, jobs: int | None) -> Validation:
    """Cross-validate a learner on the true response and on permutations of it."""
    response = study.outcome
    rng = np.random.default_rng(model.seed)
    folds = draw_folds(response, study.subjects, model.folds or learner.folds, rng)
    count = learner.permutations if model.permutations is None else model.permutations
    rounds = draw_rounds(response, study.subjects, folds, count, rng, study.strata)
    held_out: list[tuple[int, ...]] = [(fold,) for fold in range(folds.max() + 1)]
    if learner.choose:
        held_out += combinations(range(folds.max() + 1), 2)

    def fit(task: tuple[PermutationRound, tuple[int, ...]]) -> FloatArray:
        round_, held = task
        train = ~np.isin(round_.folds, held)
        x = prepare(study, train).x
        return learner.predict(x[train], response.targets(round_.values[:, train]), x[~train])

    tasks = [(round_, held) for round_ in rounds for held in held_out]
    fits = iter(progress(map_threads(fit, tasks, jobs), "Validating", len(tasks)))
    outcomes = [_assess(learner, response, round_, {held: next(fits) for held in held_out}) for round_ in rounds]
    next(fits, None)  # lets the pool and the progress bar close

    statistic = "Q2" if learner.least_squares else "AUC"
    values = np.concatenate([figures[statistic] for _, figures, _ in outcomes])
    predictions, figures, choice = outcomes[0]
    observed = {name: float(column[0]) for name, column in figures.items()}
    if len(response.classes) == 2:
        sizes = [len(np.unique(study.subjects[response.values == code])) for code in range(2)]
        low, high = auc_interval(figures["AUC"][:1], *sizes)
        observed |= {"AUC_low": float(low[0]), "AUC_high": float(high[0])}
    if count:
        observed["p_value"] = float(np.mean(values >= values[0] - 1e-9))
    observed |= {"folds": int(folds.max()) + 1, "permutations": count}
    return Validation(folds, predictions.T, statistic, values[1:], observed, choice)


def classify(margins: FloatArray) -> IntArray:
    """Classes (..., samples) from margins (..., columns, samples)."""
    return margins.argmax(axis=-2) if margins.shape[-2] > 1 else (margins[..., 0, :] > 0).astype(int)


def classes_of(targets: FloatArray) -> IntArray:
    """Class indices from targets: the inverse of `Response.targets`."""
    return classify(targets - 0.5)


def area_under_roc(targets: FloatArray, margins: FloatArray) -> FloatArray:
    """The AUC of each class against the rest, averaged over classes. Both arguments are (..., columns, samples).

    This ranks all permutations at once. On 1,000 permutations, scikit-learn's `roc_auc_score` is about 100 times
    slower.
    """
    inside = targets.sum(axis=-1)
    wins = (rankdata(margins, axis=-1) * targets).sum(axis=-1) - inside * (inside + 1) / 2
    return (wins / (inside * (targets.shape[-1] - inside))).mean(axis=-1)


def _assess(
    learner: Learner, response: Response, round_: PermutationRound, fits: dict[tuple[int, ...], FloatArray]
) -> tuple[FloatArray, dict[str, FloatArray], int]:
    """Tune and score a learner on one round. `fits` holds its predictions for each set of held-out folds.

    Returns the first version's out-of-fold predictions, every version's figures, and the candidate that the first
    version chooses on all samples.
    """
    targets = response.targets(round_.values)
    predictions, margins = np.empty_like(targets), np.empty_like(targets)
    versions = np.arange(len(targets))
    for fold in range(round_.folds.max() + 1):
        test = round_.folds == fold
        chosen: IntArray = np.zeros_like(versions)
        threshold: FloatArray = np.zeros(1)
        if learner.choose:
            losses = _losses(learner, targets[..., ~test], _out_of_fold(fits, round_.folds, fold))
            chosen = learner.choose(losses)
            if learner.least_squares:
                threshold = _class_threshold(targets[..., ~test], 1 - losses[versions, chosen])
        predictions[..., test] = fits[fold,][versions, chosen]
        margins[..., test] = predictions[..., test] - threshold

    figures = {"Q2": 1 - _losses(learner, targets, predictions[:, None])[:, 0]} if learner.least_squares else {}
    if response.classes:
        right = classify(margins) == round_.values
        recalls = [np.mean(right, axis=1, where=round_.values == code) for code in range(len(response.classes))]
        figures |= {"AUC": area_under_roc(targets, margins), "balanced_accuracy": np.mean(recalls, axis=0)}
    else:
        figures["RMSECV"] = np.sqrt(((targets - predictions) ** 2).mean(axis=(1, 2)))
    choice = learner.choose(_losses(learner, targets, _out_of_fold(fits, round_.folds)))[0] if learner.choose else 0
    return (margins if response.classes else predictions)[0], figures, int(choice)


def _out_of_fold(fits: dict[tuple[int, ...], FloatArray], folds: IntArray, without: int | None = None) -> FloatArray:
    """Every candidate's out-of-fold predictions: of all samples, or of the inner loop of the outer fold `without`."""
    gathered = np.empty((*fits[0,].shape[:-1], len(folds)))
    for fold in set(folds.tolist()) - {without}:
        held = (fold,) if without is None else (min(fold, without), max(fold, without))
        gathered[..., folds == fold] = fits[held][..., folds[np.isin(folds, held)] == fold]
    return gathered if without is None else gathered[..., folds != without]


def _losses(learner: Learner, targets: FloatArray, predictions: FloatArray) -> FloatArray:
    """The losses (versions, candidates): 1 - Q2, or the squared hinge loss with classes weighted equally."""
    targets = targets[:, None]
    share = targets.mean(axis=-1, keepdims=True)
    if learner.least_squares:
        total = ((targets - share) ** 2).sum(axis=(2, 3))
        return ((targets - predictions) ** 2).sum(axis=(2, 3)) / np.maximum(total, np.finfo(float).eps)
    hinge = np.maximum(0, 1 - (2 * targets - 1) * predictions) ** 2
    return (hinge / np.where(targets, share, 1 - share)).mean(axis=(2, 3))


def _class_threshold(targets: FloatArray, q2: FloatArray) -> FloatArray:
    """A least-squares classifier's threshold: halfway between the predictions expected inside and outside a class.

    That is 0.5 for a perfect model and the class's share for a useless one. A fixed 0.5 would neglect small classes.
    """
    share = targets.mean(axis=-1, keepdims=True)
    return share + np.clip(q2, 0, 1)[:, None, None] * (0.5 - share)
