"""Folds and permutations that respect classes and subjects."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil, exp, lgamma

import numpy as np

from metaid.core.columns import Array, IntArray
from metaid.core.errors import InputError
from metaid.stats.study import Response

FEWEST_PER_CLASS = 4  # three against three cannot give a p-value below 0.1
FEWEST_FOR_REGRESSION = 8
FEWEST_FOLDS = 3  # one to test on, one to tune on, one to train on
MOST_ROUNDS = 20


@dataclass(frozen=True)
class PermutationRound:
    """Versions of the response (the true one, or permutations of it) that share one split into folds."""

    folds: IntArray  # (samples,)
    values: Array  # (versions, samples): as `Response.values`


def draw_folds(response: Response, subjects: IntArray, wanted: int, rng: np.random.Generator) -> IntArray:
    """Assign each sample to one of at most `wanted` folds, stratified by class. A subject's samples share a fold."""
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


def draw_rounds(
    response: Response, subjects: IntArray, folds: IntArray, count: int, rng: np.random.Generator
) -> list[PermutationRound]:
    """Draw `count` permutations of the response. The first version of the first round is the true response.

    Permuting within folds keeps them as balanced as they are for the true response. Permuting across folds would lower
    the permutations' scores, and so make the p-value too small. A small study has too few arrangements within folds,
    and gets further rounds, in which response and folds are first permuted together.
    """
    values = response.values
    # Enough rounds that each uses at most half of its arrangements.
    needed = ceil(2 * count * exp(-_log_arrangements(values, subjects, folds)))
    rounds = int(np.clip(needed, 1, MOST_ROUNDS))
    drawn = []
    for index, versions in enumerate(np.array_split(np.arange(count + 1), min(rounds, count + 1))):
        source = _permute(values, subjects, np.zeros_like(folds), 1, rng)[0] if index else np.arange(len(values))
        permuted = values[source][_permute(values[source], subjects, folds[source], len(versions), rng)]
        permuted[0] = values[source]
        drawn.append(PermutationRound(folds[source], permuted))
    return drawn


def _limit_folds(response: Response, subjects: IntArray) -> int:
    """The largest number of folds in which each fold has every class. Refuses a study that is too small."""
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


def _exchangeable(values: Array, subjects: IntArray, folds: IntArray) -> dict[tuple[int, int], list[IntArray]]:
    """Group the subjects that may swap responses. Each subject is given as the rows of its samples.

    The key is the fold and the subject's number of samples. Subjects whose samples all have the same response can swap
    whatever their number, and have 0 in its place.
    """
    sets: dict[tuple[int, int], list[IntArray]] = defaultdict(list)
    for subject in range(subjects.max() + 1):
        rows = np.flatnonzero(subjects == subject)
        size = len(rows) if np.ptp(values[rows]) else 0
        sets[int(folds[rows[0]]), size].append(rows)
    return sets


def _permute(values: Array, subjects: IntArray, folds: IntArray, count: int, rng: np.random.Generator) -> IntArray:
    """Draw permutations (count, samples), each naming the sample whose response a sample takes.

    Whole subjects swap responses within a fold, and the responses are then shuffled within each subject.
    """
    source = np.empty((count, len(values)), np.int64)
    for (_, size), members in _exchangeable(values, subjects, folds).items():
        donors = np.array([rows[: size or 1] for rows in members])
        swapped = donors[rng.permuted(np.tile(np.arange(len(members)), (count, 1)), axis=1)]
        for rows, taken in zip(members, rng.permuted(swapped, axis=2).swapaxes(0, 1), strict=True):
            source[:, rows] = taken
    return source


def _log_arrangements(values: Array, subjects: IntArray, folds: IntArray) -> float:
    """A lower bound on the logarithm of the number of distinct permutations within folds."""
    total = 0.0
    for (_, size), members in _exchangeable(values, subjects, folds).items():
        # A response that varies is shuffled within each subject, and a constant one among the subjects.
        shuffled_sets = members if size else [np.array([rows[0] for rows in members])]
        for rows in shuffled_sets:
            ties = np.unique(values[rows], return_counts=True)[1]
            total += lgamma(len(rows) + 1) - sum(lgamma(n + 1) for n in ties)
    return total
