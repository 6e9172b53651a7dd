"""A genetic algorithm that picks a small panel of features for a linear discriminant."""

from functools import partial

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray
from metaid.core.parallel import map_threads
from metaid.stats.preprocess import Prepared, prepare
from metaid.stats.result import MethodResult, numbered, principal_components
from metaid.stats.settings import Model
from metaid.stats.study import Study
from metaid.stats.validation import Learner, classes_of, validate

POOL_PER_MEMBER = 10  # the search is among the features that separate best alone: this many for each place in the panel
POPULATION = 48
GENERATIONS = 40
TOURNAMENT = 2
SHRINKAGE = 0.5  # of the correlations within classes, so that the search cannot exploit chance correlations
VARIANCE_FLOOR = 0.02  # of a feature's variance; imputed values can leave a class with none
RESAMPLES = 50
RESAMPLED_SHARE = 0.8


def ga(study: Study, data: Prepared, model: Model, jobs: int | None) -> MethodResult:
    """Pick a panel on all samples. A feature's importance is how often it is picked on subsamples of them."""
    validation = validate(study, Learner(partial(_predict, model=model)), model, jobs)
    classes = study.outcome.values

    def pick(resample: int) -> IntArray:
        train = _subsample(classes, study.subjects, np.random.default_rng([model.seed, resample]))
        return Discriminant(prepare(study, train).x[train], classes[train], model).panel

    picks = np.concatenate(list(map_threads(pick, range(RESAMPLES), jobs)))
    panel = Discriminant(data.x, classes, model).panel
    features = {
        "selection_frequency": np.bincount(picks, minlength=data.x.shape[1]) / RESAMPLES,
        "in_panel": np.isin(np.arange(data.x.shape[1]), panel).astype(int),
    }
    scores, _, explained = principal_components(data.x[:, panel])
    samples = numbered("panel_pc", scores[:, :2])
    return MethodResult("Genetic algorithm", {"panel_size": len(panel)}, samples, features, explained[:2], validation)


class Discriminant:
    """A panel of features and its linear discriminant, with equal priors for the classes.

    The genetic algorithm maximises the class separation of this same discriminant.
    """

    def __init__(self, x: FloatArray, classes: IntArray, model: Model) -> None:
        """Pick the panel and fit the discriminant to centred data `x` (samples, features)."""
        members = classes == np.arange(classes.max() + 1)[:, None]
        shares = members.mean(axis=1)[:, None]
        means = members @ x / (shares * len(x))
        # Each feature's variance in total and between classes, and its standard deviation within classes.
        total = np.einsum("ij,ij->j", x, x) / len(x)
        between = (shares * means**2).sum(axis=0)
        spread = np.sqrt(np.where(total > 0, total - between + VARIANCE_FLOOR * total, np.inf))
        pool = np.argsort(-between / spread**2, kind="stable")[: POOL_PER_MEMBER * model.panel_size]
        pool = pool[total[pool] > 0]

        # From here on, only the pool's features, in units of their spread.
        spread = spread[pool]
        means = means[:, pool] / spread
        residuals = x[:, pool] / spread - means[classes]
        covariance = (1 - SHRINKAGE) * residuals.T @ residuals / len(x)
        np.fill_diagonal(covariance, 1)
        size = min(model.panel_size, len(pool))
        rng = np.random.default_rng(model.seed)
        best = evolve((np.sqrt(shares) * means).T, covariance, size, rng)
        weights = np.linalg.solve(covariance[np.ix_(best, best)], means[:, best].T).T
        self.panel = pool[best]
        self.weights = weights / spread[best]
        self.offsets = (weights * means[:, best]).sum(axis=1, keepdims=True) / 2

    def margins(self, x: FloatArray) -> FloatArray:
        """By how much each class outscores the best other class, as (columns, samples). Two classes share a column."""
        scores = self.weights @ x[:, self.panel].T - self.offsets
        margins = np.array([score - np.delete(scores, code, axis=0).max(axis=0) for code, score in enumerate(scores)])
        return margins if len(margins) > 2 else margins[1:]


def separation(panels: IntArray, effects: FloatArray, covariance: FloatArray) -> FloatArray:
    """The Lawley-Hotelling trace of each panel (panels, size), given class effects (features, classes)."""
    within = covariance[panels[:, :, None], panels[:, None, :]]
    return (effects[panels] * np.linalg.solve(within, effects[panels])).sum(axis=(1, 2))


def evolve(effects: FloatArray, covariance: FloatArray, size: int, rng: np.random.Generator) -> IntArray:
    """Search for the panel of `size` features with the highest `separation`.

    The features must be ordered best first, as the leading ones form one of the starting panels. The fittest panel of
    each generation survives unchanged.
    """
    rows = np.arange(POPULATION)[:, None]
    panels = rng.random((POPULATION, len(effects))).argsort(axis=1)[:, :size]
    panels[0] = np.arange(size)
    for _ in range(GENERATIONS):
        fitness = separation(panels, effects, covariance)
        # A child takes the features of highest priority: first what both parents have, then some of what one has.
        priority = rng.random((POPULATION, len(effects)))
        for entrants in rng.integers(POPULATION, size=(2, POPULATION, TOURNAMENT)):
            parents = entrants[rows[:, 0], fitness[entrants].argmax(axis=1)]
            priority[rows, panels[parents]] += 1
        # A mutation forces one feature into the child (priority 3) or out of it (priority 0).
        forced_in = rng.random((POPULATION, 1)) < 0.5
        mutated = rng.integers(len(effects), size=(POPULATION, 1))
        priority[rows, mutated] = np.where(forced_in, 3, 0)
        fittest = panels[fitness.argmax()]
        panels = np.argpartition(-priority, size - 1, axis=1)[:, :size]
        panels[0] = fittest
    return np.sort(panels[separation(panels, effects, covariance).argmax()])


def _predict(x_train: FloatArray, targets: FloatArray, x_test: FloatArray, model: Model) -> FloatArray:
    """Margins of the test samples, with the shapes of `Learner.predict`."""
    return np.array([Discriminant(x_train, classes, model).margins(x_test) for classes in classes_of(targets)])[:, None]


def _subsample(classes: IntArray, subjects: IntArray, rng: np.random.Generator) -> BoolArray:
    """Draw a mask of samples that takes subjects whole and includes every class."""
    while True:
        train = rng.permutation(subjects.max() + 1)[subjects] < RESAMPLED_SHARE * (subjects.max() + 1)
        if len(np.unique(classes[train])) == classes.max() + 1:
            return train
