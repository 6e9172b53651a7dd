"""Folds and permutations that respect classes, subjects and batches."""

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


def combine_codes(*columns: Array) -> IntArray:
    """Codes from 0 that are equal for the samples that are equal in every column."""
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in columns])
    return np.unique(codes, axis=0, return_inverse=True)[1]


def is_nested(inner: IntArray, outer: IntArray) -> bool:
    """Whether all samples with one `inner` code have the same `outer` code."""
    return len(np.unique(inner * (outer.max() + 1) + outer)) == len(np.unique(inner))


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
    response: Response,
    subjects: IntArray,
    folds: IntArray,
    count: int,
    rng: np.random.Generator,
    strata: IntArray | None = None,
) -> list[PermutationRound]:
    """Draw `count` permutations of the response. The first version of the first round is the true response.

    Permuting within folds keeps them as balanced as they are for the true response. Permuting across folds would lower
    the permutations' scores, and so make the p-value too small. A small study has too few arrangements within folds,
    and gets further rounds, in which response and folds are first permuted together.

    What swaps is a unit: the samples of one subject that have one response. Units swap only within their `strata`.
    """
    units = combine_codes(subjects, response.values)
    first = np.unique(units, return_index=True)[1]
    values, subjects, folds = response.values[first], subjects[first], folds[first]
    strata = np.zeros_like(first) if strata is None else _strata_of_units(strata, units)
    # Enough rounds that each uses at most half of its arrangements.
    needed = ceil(2 * count * exp(-_log_arrangements(values, subjects, folds, strata)))
    rounds = int(np.clip(needed, 1, MOST_ROUNDS))
    drawn = []
    for index, versions in enumerate(np.array_split(np.arange(count + 1), min(rounds, count + 1))):
        source = _permute(subjects, np.zeros_like(folds), strata, 1, rng)[0] if index else np.arange(len(values))
        permuted = values[source][_permute(subjects, folds[source], strata, len(versions), rng)]
        permuted[0] = values[source]
        drawn.append(PermutationRound(folds[source][units], permuted[:, units]))
    return drawn


def _limit_folds(response: Response, subjects: IntArray) -> int:
    """The largest number of folds in which each fold has every class. Refuses a study that is too small."""
    unit = "subjects" if subjects.max() + 1 < len(subjects) else "samples"
    way_on = " If every sample is independent, give --group none." if unit == "subjects" else ""
    if not response.classes:
        if (count := int(subjects.max()) + 1) < FEWEST_FOR_REGRESSION:
            raise InputError(
                f"Too few {unit} to validate a regression: {count}, and it needs {FEWEST_FOR_REGRESSION}.{way_on}"
            )
        return count
    sizes = {name: len(np.unique(subjects[response.values == code])) for code, name in enumerate(response.classes)}
    if small := [f"{name} has {size}" for name, size in sizes.items() if size < FEWEST_PER_CLASS]:
        raise InputError(
            f"Too few {unit} to validate a model: each class of '{response.name}' needs {FEWEST_PER_CLASS}, but "
            f"{', '.join(small[:5])}{' and so on' if small[5:] else ''}.\n"
            f"Leave small classes out with --drop, or use metaid stats pca, which also tests each feature.{way_on}"
        )
    return min(sizes.values())


def _strata_of_units(strata: IntArray, units: IntArray) -> IntArray:
    """A code for each unit, which is equal for units whose samples lie in the same strata."""
    has_stratum = np.zeros((units.max() + 1, strata.max() + 1), bool)
    has_stratum[units, strata] = True
    return combine_codes(*has_stratum.T)


def _exchangeable(subjects: IntArray, folds: IntArray, strata: IntArray) -> list[IntArray]:
    """The sets of subjects that may swap responses: those of one fold whose units lie in the same strata.

    Each set is an array (subjects, units) of rows, with each subject's units in the order of their strata.
    """
    sets: dict[tuple[int, ...], list[IntArray]] = defaultdict(list)
    for subject in range(subjects.max() + 1):
        rows = np.flatnonzero(subjects == subject)
        rows = rows[np.argsort(strata[rows], kind="stable")]
        sets[(folds[rows[0]], *strata[rows])].append(rows)
    return [np.array(members) for members in sets.values()]


def _permute(subjects: IntArray, folds: IntArray, strata: IntArray, count: int, rng: np.random.Generator) -> IntArray:
    """Draw permutations (count, units), each naming the unit whose response a unit takes.

    Whole subjects swap responses within a fold, and the responses are then shuffled within each subject and stratum.
    """
    source = np.empty((count, len(subjects)), np.int64)
    for members in _exchangeable(subjects, folds, strata):
        swapped = members[rng.permuted(np.tile(np.arange(len(members)), (count, 1)), axis=1)]
        if members.shape[1] > 1:
            swapped = np.take_along_axis(swapped, np.argsort(strata[swapped] + rng.random(swapped.shape)), axis=2)
        source[:, members] = swapped
    return source


def _log_arrangements(values: Array, subjects: IntArray, folds: IntArray, strata: IntArray) -> float:
    """A lower bound on the logarithm of the number of distinct permutations within folds."""
    total = 0.0
    for members in _exchangeable(subjects, folds, strata):
        if members.shape[1] > 1:  # a response that varies is shuffled within each subject
            total += len(members) * sum(lgamma(n + 1) for n in np.bincount(strata[members[0]]))
        else:
            ties = np.unique(values[members], return_counts=True)[1]
            total += lgamma(len(members) + 1) - sum(lgamma(n + 1) for n in ties)
    return total
