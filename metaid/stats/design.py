"""Folds and permutations that respect classes and subjects."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil, exp, lgamma

import numpy as np

from metaid.core.columns import Array
from metaid.core.errors import InputError
from metaid.stats.study import Response

FEWEST_PER_CLASS = 4  # three against three cannot give a p-value below 0.1
FEWEST_FOR_REGRESSION = 8
FEWEST_FOLDS = 3  # one to test on, one to tune on, one to train on
MOST_ROUNDS = 20


@dataclass(frozen=True)
class Round:
    """Versions of the response that share one split into folds."""

    folds: Array  # (samples,) int
    values: Array  # (versions, samples)


def draw_folds(response: Response, subjects: Array, wanted: int, rng: np.random.Generator) -> Array:
    """Each sample's fold. Subjects are dealt out whole, class by class."""
    count = min(wanted, _limit_folds(response, subjects))
    has_class = np.zeros((subjects.max() + 1, len(response.classes)), bool)
    if response.classes:
        has_class[subjects, response.values] = True
    order = np.lexsort([rng.permutation(len(has_class)), *has_class.T])
    folds = (np.argsort(order) % count)[subjects]
    for code, name in enumerate(response.classes):
        if len(np.unique(folds[response.values == code])) < FEWEST_FOLDS:
            raise InputError(f"Too few subjects to spread class {name} over {count} folds. Try other --folds.")
    return folds


def draw_rounds(response: Response, subjects: Array, folds: Array, count: int, rng: np.random.Generator) -> list[Round]:
    """The true response, followed by `count` permutations of it.

    Permuting within folds keeps them as balanced as they are for the true response; permuting across them would
    handicap the permutations, and so flatter the model. A small study has too few such arrangements, and gets further
    rounds, in which response and folds are first permuted together.
    """
    values = response.values
    rounds = int(np.clip(ceil(2 * count * exp(-_log_arrangements(values, subjects, folds))), 1, MOST_ROUNDS))
    drawn = []
    for index, versions in enumerate(np.array_split(np.arange(count + 1), min(rounds, count + 1))):
        source = _permute(values, subjects, np.zeros_like(folds), 1, rng)[0] if index else np.arange(len(values))
        permuted = values[source][_permute(values[source], subjects, folds[source], len(versions), rng)]
        permuted[0] = values[source]
        drawn.append(Round(folds[source], permuted))
    return drawn


def _limit_folds(response: Response, subjects: Array) -> int:
    """The most folds in which each still has every class. Refuses a study that is too small."""
    unit = "subjects" if subjects.max() + 1 < len(subjects) else "samples"
    if not response.classes:
        if (count := int(subjects.max()) + 1) < FEWEST_FOR_REGRESSION:
            raise InputError(f"Too few {unit} to validate a regression: {count}, and it needs {FEWEST_FOR_REGRESSION}.")
        return count
    sizes = {name: len(np.unique(subjects[response.values == code])) for code, name in enumerate(response.classes)}
    if small := [f"{name} has {size}" for name, size in sizes.items() if size < FEWEST_PER_CLASS]:
        raise InputError(
            f"Too few {unit} to validate a model: each class of '{response.name}' needs {FEWEST_PER_CLASS}, but "
            f"{', '.join(small[:5])}{' and so on' if small[5:] else ''}.\n"
            "Leave small classes out with --drop, or use metaid stats pca, which also tests each feature."
        )
    return min(sizes.values())


def _exchangeable(values: Array, subjects: Array, folds: Array) -> dict[tuple[int, int], list[Array]]:
    """Subjects (as their samples) that may swap responses, by fold and size. Size 0: any whose response is constant."""
    sets = defaultdict(list)
    for subject in range(subjects.max() + 1):
        rows = np.flatnonzero(subjects == subject)
        sets[int(folds[rows[0]]), len(rows) if np.ptp(values[rows]) else 0].append(rows)
    return sets


def _permute(values: Array, subjects: Array, folds: Array, count: int, rng: np.random.Generator) -> Array:
    """(count, samples): the sample whose response each sample takes. Subjects swap whole, and shuffle within."""
    source = np.empty((count, len(values)), np.int64)
    for (_, size), members in _exchangeable(values, subjects, folds).items():
        donors = np.array([rows[: size or 1] for rows in members])
        swapped = donors[rng.permuted(np.tile(np.arange(len(members)), (count, 1)), axis=1)]
        for rows, taken in zip(members, rng.permuted(swapped, axis=2).swapaxes(0, 1), strict=True):
            source[:, rows] = taken
    return source


def _log_arrangements(values: Array, subjects: Array, folds: Array) -> float:
    """A lower bound on the logarithm of the number of distinct permutations within folds."""
    total = 0.0
    for (_, size), members in _exchangeable(values, subjects, folds).items():
        for rows in members if size else [np.array([rows[0] for rows in members])]:
            total += lgamma(len(rows) + 1) - sum(lgamma(n + 1) for n in np.unique(values[rows], return_counts=True)[1])
    return total
