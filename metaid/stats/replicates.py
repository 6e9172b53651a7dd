"""Finding samples that are no independent replicates: those that share a subject, and near copies.

Counted as independent, the replicates of a few subjects make any grouping of these subjects look significant.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from metaid.core.columns import FloatArray, IntArray
from metaid.stats.design import FEWEST_FOR_REGRESSION, FEWEST_PER_CLASS, combine_codes, is_nested
from metaid.stats.study import Response

# Distances are squared, and relative to the median distance between samples of one class.
CLOSE = 0.5  # replicates then share half of their variance
COPY = 0.1
GAP = 1.5  # between the distances of replicates and those of subjects
MOST_SAMPLES = 0.75  # the share of samples that must have a replicate, if nothing but a gap shows them
FEWEST_FEATURES = 20  # with fewer, unrelated samples can be near by chance
ALIKE_DEVIATIONS = 3.0  # how much nearer than shuffled samples replicates must be
SHUFFLES = 100
MOST_FACTOR_LEVELS = 4  # a column with so few values that crosses the response is a factor, such as sex or time


@dataclass(frozen=True)
class Grouping:
    """A way to group the samples, which may be by subject."""

    basis: str  # completes "Samples that ..."
    codes: IntArray
    is_stated: bool = False  # by a column or by names such as M1_rep2; otherwise it is a guess from the names


def find_replicates(
    x: FloatArray, response: Response, groupings: Sequence[Grouping], columns: Sequence[IntArray]
) -> tuple[IntArray, list[str]]:
    """Each sample's subject, and the `Grouping.basis` of whatever joined samples.

    `x` holds the preprocessed samples. `columns` are all that describe the samples, as codes: samples that are alike
    because they share the level of a crossed factor are not replicates.
    """
    values = combine_codes(response.values)
    factors = [
        combine_codes(values, codes)
        for codes in columns
        if 0 < codes.max() < MOST_FACTOR_LEVELS and not is_nested(codes, values)
    ]
    classes = values if response.classes else np.zeros_like(values)
    distances = _relative_distances(x, response, classes)
    candidates = sorted(groupings, key=lambda one: (-one.codes.max(), not one.is_stated))
    if x.any(axis=0).sum() >= FEWEST_FEATURES:
        candidates.append(Grouping("are near copies of each other", _near_copies(distances, values)))
    subjects: IntArray = np.arange(len(x))
    reasons = []
    for grouping in candidates:
        joined = _join(subjects, grouping.codes)
        if joined.max() == subjects.max() or not _may_be_subjects(joined, response, values, factors):
            continue
        first = np.unique(subjects, return_index=True)[1]
        distance, deviations = _likeness(distances[np.ix_(first, first)], joined[first], classes[first])
        is_alike = deviations > ALIKE_DEVIATIONS
        if _leaves_enough(joined, response):
            is_common = np.mean(np.bincount(joined[first])[joined[first]] > 1) >= 0.5  # not a few ties by chance
            accept = is_alike or (grouping.is_stated and is_common and joined.max() > values.max())
        else:
            accept = is_alike and (grouping.is_stated or distance <= CLOSE)
        if accept or distance <= COPY / 10:
            subjects = joined
            reasons.append(grouping.basis)
    return subjects, reasons


def _join(first: IntArray, second: IntArray) -> IntArray:
    """The groups of samples that are linked through either grouping."""
    size = len(first)
    links = coo_array((np.ones(size), (first, size + second)), shape=(2 * size, 2 * size))
    return combine_codes(connected_components(links, directed=False)[1][first])


def _may_be_subjects(codes: IntArray, response: Response, values: IntArray, factors: list[IntArray]) -> bool:
    """Whether groups nest in the response, and are more than its levels or those of a crossed factor."""
    if not is_nested(codes, values) or any(is_nested(cells, codes) for cells in factors):
        return False
    has_several = _count_groups(codes, values) > 1
    return bool(has_several.mean() > 0.5 or (not response.classes and codes.max() + 1 >= FEWEST_FOR_REGRESSION))


def _leaves_enough(codes: IntArray, response: Response) -> bool:
    """Whether there are enough groups to validate a model, so that joining samples in error costs little."""
    if response.classes:
        return bool(_count_groups(codes, response.values).min() >= FEWEST_PER_CLASS)
    return bool(codes.max() + 1 >= FEWEST_FOR_REGRESSION)


def _count_groups(codes: IntArray, values: IntArray) -> IntArray:
    """The number of groups that have each value."""
    return np.bincount(values[np.unique(codes, return_index=True)[1]])


def _relative_distances(x: FloatArray, response: Response, classes: IntArray) -> FloatArray:
    """Squared distances between samples, apart from the response's effect, over the median in the first one's class."""
    design = np.column_stack([np.ones(len(x)), response.targets().T])
    residuals = x - design @ (np.linalg.pinv(design) @ x)
    spread = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
    residuals /= np.where(spread > 1e-9, spread, np.inf)
    products = residuals @ residuals.T
    distances = np.maximum(products.diagonal() + products.diagonal()[:, None] - 2 * products, 0)
    for code in range(classes.max() + 1):
        rows = np.flatnonzero(classes == code)
        if len(rows) > 1:
            distances[rows] /= np.median(squareform(distances[np.ix_(rows, rows)], checks=False)) or 1.0
    return distances


def _likeness(distances: FloatArray, codes: IntArray, classes: IntArray) -> tuple[float, float]:
    """The mean distance within groups, and by how many standard deviations it is below that of shuffled groups."""
    first, second = np.nonzero(np.triu(codes == codes[:, None], 1))
    rng = np.random.default_rng(0)
    by_class = np.argsort(classes, kind="stable")
    shuffled = np.empty_like(by_class)
    means = np.empty(SHUFFLES)
    for index in range(SHUFFLES):
        shuffled[by_class] = np.argsort(classes + rng.random(len(classes)))
        means[index] = distances[shuffled[first], shuffled[second]].mean()
    observed = distances[first, second].mean()
    return float(observed), float((means.mean() - observed) / max(means.std(), 1e-9))


def _near_copies(distances: FloatArray, values: IntArray) -> IntArray:
    """Clusters of samples with one response that are all but equal, or that a clear gap parts from the others."""
    apart = distances.max() + 1
    tree = linkage(squareform(np.where(values == values[:, None], distances, apart), checks=False), "single")
    heights = tree[:, 2]
    for step in np.flatnonzero((heights[:-1] <= CLOSE) & (heights[1:] >= GAP * heights[:-1]))[::-1]:
        clusters = fcluster(tree, heights[step], "distance")
        if np.mean(np.bincount(clusters)[clusters] > 1) >= MOST_SAMPLES and heights[step + 1] < apart:
            return combine_codes(clusters)
    return combine_codes(fcluster(tree, COPY, "distance"))
