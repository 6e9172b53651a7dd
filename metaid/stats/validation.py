"""Nested cross-validation and its permutation test, for every supervised method.

The inner folds of one outer fold are the other outer folds. So a model trained without folds i and j serves twice, to
tune for i on j and for j on i, and k folds take k(k + 1)/2 fits. Every permutation repeats all of it, tuning included.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.stats import rankdata

from metaid.core.columns import Array
from metaid.core.parallel import map_threads, progress
from metaid.stats.design import Round, draw_folds, draw_rounds
from metaid.stats.preprocess import prepare
from metaid.stats.settings import Model
from metaid.stats.study import Response, Study


@dataclass(frozen=True)
class Learner:
    """A method, as cross-validation sees it.

    `predict(x_train, targets, x_test)` takes targets of shape (versions, columns, training samples), and returns
    (versions, candidates, columns, test samples), with a candidate for each value of the setting that is tuned.
    `choose` turns their losses (..., candidates) into the index of one; without it there is one candidate.
    """

    predict: Callable[[Array, Array, Array], Array]
    choose: Callable[[Array], Array] | None = None
    least_squares: bool = False  # predicts the targets themselves; otherwise margins, positive inside a class
    folds: int = 5
    permutations: int = 100


@dataclass(frozen=True)
class Validation:
    folds: Array  # (samples,)
    predictions: Array  # (samples, columns): out of fold; for classes, margins
    statistic: str  # the figure that is tested
    permuted: Array  # its value under each permutation
    figures: dict[str, float]
    choice: int  # the candidate for a model of all samples


def validate(study: Study, learner: Learner, model: Model, jobs: int | None) -> Validation:
    response, rng = study.outcome, np.random.default_rng(model.seed)
    folds = draw_folds(response, study.subjects, model.folds or learner.folds, rng)
    count = learner.permutations if model.permutations is None else model.permutations
    rounds = draw_rounds(response, study.subjects, folds, count, rng)
    held_out: list[tuple[int, ...]] = [(fold,) for fold in range(folds.max() + 1)]
    if learner.choose:
        held_out += combinations(range(folds.max() + 1), 2)

    def fit(task: tuple[Round, tuple[int, ...]]) -> Array:
        train = ~np.isin(task[0].folds, task[1])
        x = prepare(study, train).x
        return learner.predict(x[train], response.targets(task[0].values[:, train]), x[~train])

    tasks = [(one, held) for one in rounds for held in held_out]
    fits = iter(progress(map_threads(fit, tasks, jobs), "Validating", len(tasks)))
    outcomes = [_assess(learner, response, one, {held: next(fits) for held in held_out}) for one in rounds]
    next(fits, None)  # lets the pool and the progress bar close

    statistic = "Q2" if learner.least_squares else "AUC"
    values = np.concatenate([figures[statistic] for _, figures, _ in outcomes])
    predictions, figures, choice = outcomes[0]
    observed = {name: float(column[0]) for name, column in figures.items()}
    if count:
        observed["p_value"] = float(np.mean(values >= values[0] - 1e-9))
    observed |= {"folds": int(folds.max()) + 1, "permutations": count}
    return Validation(folds, predictions.T, statistic, values[1:], observed, choice)


def classify(margins: Array) -> Array:
    """Classes (..., samples) from margins (..., columns, samples)."""
    return margins.argmax(axis=-2) if margins.shape[-2] > 1 else (margins[..., 0, :] > 0).astype(int)


def classes_of(targets: Array) -> Array:
    """The inverse of `Response.targets`."""
    return classify(targets - 0.5)


def area_under_roc(targets: Array, margins: Array) -> Array:
    """Of each class against the rest, averaged. Both are (..., columns, samples)."""
    inside = targets.sum(axis=-1)
    wins = (rankdata(margins, axis=-1) * targets).sum(axis=-1) - inside * (inside + 1) / 2
    return (wins / (inside * (targets.shape[-1] - inside))).mean(axis=-1)


def _assess(
    learner: Learner, response: Response, one: Round, fits: dict[tuple[int, ...], Array]
) -> tuple[Array, dict[str, Array], int]:
    """The first version's predictions, every version's figures, and the first version's choice on all samples."""
    targets = response.targets(one.values)
    predictions, margins = np.empty_like(targets), np.empty_like(targets)
    versions = np.arange(len(targets))
    for fold in range(one.folds.max() + 1):
        test = one.folds == fold
        chosen, threshold = np.zeros_like(versions), np.zeros(1)
        if learner.choose:
            losses = _losses(learner, targets[..., ~test], _gather(fits, one.folds, fold))
            chosen = learner.choose(losses)
            if learner.least_squares:
                threshold = _midpoint(targets[..., ~test], 1 - losses[versions, chosen])
        predictions[..., test] = fits[fold,][versions, chosen]
        margins[..., test] = predictions[..., test] - threshold

    figures = {"Q2": 1 - _losses(learner, targets, predictions[:, None])[:, 0]} if learner.least_squares else {}
    if response.classes:
        right = classify(margins) == one.values
        recalls = [np.mean(right, axis=1, where=one.values == code) for code in range(len(response.classes))]
        figures |= {"AUC": area_under_roc(targets, margins), "balanced_accuracy": np.mean(recalls, axis=0)}
    else:
        figures["RMSECV"] = np.sqrt(((targets - predictions) ** 2).mean(axis=(1, 2)))
    choice = learner.choose(_losses(learner, targets, _gather(fits, one.folds)))[0] if learner.choose else 0
    return (margins if response.classes else predictions)[0], figures, int(choice)


def _gather(fits: dict[tuple[int, ...], Array], folds: Array, without: int | None = None) -> Array:
    """Every candidate's out-of-fold predictions, in a study that lacks one fold or none."""
    gathered = np.empty((*fits[0,].shape[:-1], len(folds)))
    for fold in set(folds.tolist()) - {without}:
        held = (fold,) if without is None else (min(fold, without), max(fold, without))
        gathered[..., folds == fold] = fits[held][..., folds[np.isin(folds, held)] == fold]
    return gathered if without is None else gathered[..., folds != without]


def _losses(learner: Learner, targets: Array, predictions: Array) -> Array:
    """(versions, candidates): 1 - Q2, or the squared hinge loss with classes weighted equally."""
    targets = targets[:, None]
    share = targets.mean(axis=-1, keepdims=True)
    if learner.least_squares:
        total = ((targets - share) ** 2).sum(axis=(2, 3))
        return ((targets - predictions) ** 2).sum(axis=(2, 3)) / np.maximum(total, np.finfo(float).eps)
    hinge = np.maximum(0, 1 - (2 * targets - 1) * predictions) ** 2
    return (hinge / np.where(targets, share, 1 - share)).mean(axis=(2, 3))


def _midpoint(targets: Array, q2: Array) -> Array:
    """Halfway between the predictions expected inside and outside a class.

    That is 0.5 for a perfect model and the class's share for a useless one. A fixed 0.5 would neglect small classes.
    """
    share = targets.mean(axis=-1, keepdims=True)
    return share + np.clip(q2, 0, 1)[:, None, None] * (0.5 - share)
