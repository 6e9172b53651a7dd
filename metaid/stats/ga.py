"""A genetic algorithm that picks a small panel of features for a linear discriminant."""

from functools import partial

import numpy as np

from metaid.core.columns import Array
from metaid.core.parallel import map_threads
from metaid.stats.preprocess import Prepared, prepare
from metaid.stats.result import Result, numbered, principal_components
from metaid.stats.settings import Model
from metaid.stats.study import Study
from metaid.stats.validation import Learner, classes_of, validate

POOL_PER_MEMBER = 10  # the search is among the features that separate best alone: this many for each place in the panel
POPULATION = 48
GENERATIONS = 40
TOURNAMENT = 2
SHRINKAGE = 0.5  # of correlations within classes; unshrunk, the search would exploit those that are chance
VARIANCE_FLOOR = 0.02  # of a feature's variance; imputed values can leave a class with none
RESAMPLES = 50
RESAMPLED_SHARE = 0.8


def ga(study: Study, data: Prepared, model: Model, jobs: int | None) -> Result:
    """The panel is that of all samples. How often a feature is picked on subsamples tells how far to trust it."""
    validation = validate(study, Learner(partial(_predict, model=model)), model, jobs)
    classes = study.outcome.values

    def pick(resample: int) -> Array:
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
    return Result("Genetic algorithm", {"panel_size": len(panel)}, samples, features, explained[:2], validation)


class Discriminant:
    """A panel, and its discriminant with equal priors. The search maximises the separation of that same model."""

    def __init__(self, x: Array, classes: Array, model: Model) -> None:
        """`x` is centred."""
        members = classes == np.arange(classes.max() + 1)[:, None]
        shares = members.mean(axis=1)[:, None]
        means = members @ x / (shares * len(x))
        total, between = np.einsum("ij,ij->j", x, x) / len(x), (shares * means**2).sum(axis=0)
        spread = np.sqrt(np.where(total > 0, total - between + VARIANCE_FLOOR * total, np.inf))
        pool = np.argsort(-between / spread**2, kind="stable")[: POOL_PER_MEMBER * model.panel_size]
        pool = pool[total[pool] > 0]
        means, spread = means[:, pool] / spread[pool], spread[pool]
        residuals = x[:, pool] / spread - means[classes]
        covariance = (1 - SHRINKAGE) * residuals.T @ residuals / len(x)
        np.fill_diagonal(covariance, 1)
        size, rng = min(model.panel_size, len(pool)), np.random.default_rng(model.seed)
        best = evolve((np.sqrt(shares) * means).T, covariance, size, rng)
        weights = np.linalg.solve(covariance[np.ix_(best, best)], means[:, best].T).T
        self.panel = pool[best]
        self.weights = weights / spread[best]
        self.offsets = (weights * means[:, best]).sum(axis=1, keepdims=True) / 2

    def margins(self, x: Array) -> Array:
        """(columns, samples): by how much each class beats its best rival."""
        scores = self.weights @ x[:, self.panel].T - self.offsets
        margins = np.array([score - np.delete(scores, code, axis=0).max(axis=0) for code, score in enumerate(scores)])
        return margins if len(margins) > 2 else margins[1:]


def separation(panels: Array, effects: Array, covariance: Array) -> Array:
    """The Lawley-Hotelling trace of each panel (panels, size), given class effects (features, classes)."""
    within = covariance[panels[:, :, None], panels[:, None, :]]
    return (effects[panels] * np.linalg.solve(within, effects[panels])).sum(axis=(1, 2))


def evolve(effects: Array, covariance: Array, size: int, rng: np.random.Generator) -> Array:
    """The fittest panel found, from features that are ordered best first. The fittest always survives."""
    rows = np.arange(POPULATION)[:, None]
    panels = rng.random((POPULATION, len(effects))).argsort(axis=1)[:, :size]
    panels[0] = np.arange(size)
    for _ in range(GENERATIONS):
        fitness = separation(panels, effects, covariance)
        # A child takes what its parents share, then some of what only one has. A mutation adds or bars one feature.
        claims = rng.random((POPULATION, len(effects)))
        for entrants in rng.integers(POPULATION, size=(2, POPULATION, TOURNAMENT)):
            claims[rows, panels[entrants[rows[:, 0], fitness[entrants].argmax(axis=1)]]] += 1
        claims[rows, rng.integers(len(effects), size=(POPULATION, 1))] = 3 * (rng.random((POPULATION, 1)) < 0.5)
        fittest = panels[fitness.argmax()]
        panels = np.argpartition(-claims, size - 1, axis=1)[:, :size]
        panels[0] = fittest
    return np.sort(panels[separation(panels, effects, covariance).argmax()])


def _predict(x_train: Array, targets: Array, x_test: Array, model: Model) -> Array:
    return np.array([Discriminant(x_train, classes, model).margins(x_test) for classes in classes_of(targets)])[:, None]


def _subsample(classes: Array, subjects: Array, rng: np.random.Generator) -> Array:
    """A mask of whole subjects, with every class among them."""
    while True:
        train = rng.permutation(subjects.max() + 1)[subjects] < RESAMPLED_SHARE * (subjects.max() + 1)
        if len(np.unique(classes[train])) == classes.max() + 1:
            return train
