"""What every method returns, and the principal components that several of them work in."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.decomposition import PCA

from metaid.core.columns import Array
from metaid.stats.validation import Validation


@dataclass(frozen=True)
class Result:
    title: str
    figures: dict[str, float]
    samples: dict[str, Array]  # columns with a cell for each sample; the first two are the score plot's axes
    features: dict[str, Array]  # columns with a cell for each feature; the first is the importance
    explained: Array  # the share of variance along each axis of the score plot
    validation: Validation | None = None
    arrays: dict[str, Array] = field(default_factory=dict)  # whatever else the method has to show

    @property
    def importance(self) -> Array:
        return next(iter(self.features.values()))


def numbered(prefix: str, matrix: Array) -> dict[str, Array]:
    """A matrix as named columns."""
    return {f"{prefix}{number}": column for number, column in enumerate(matrix.T, 1)}


def principal_components(x: Array) -> tuple[Array, Array, Array]:
    """Scores, loadings and shares of variance, of every component that has any variance (and of at least two)."""
    pca = PCA(svd_solver="full").fit(x)
    count = max(2, int((pca.explained_variance_ratio_ > 1e-12).sum()))
    loadings = pca.components_[:count].T
    return x @ loadings, loadings, pca.explained_variance_ratio_[:count]


def root_mean_square(gradients: list[Array]) -> Array:
    """A feature's sensitivity, from gradients (samples, features) of each margin. Scaled as VIP is: mean square 1."""
    square = np.mean([(gradient**2).mean(axis=0) for gradient in gradients], axis=0)
    return np.sqrt(square / square[square > 0].mean()) if square.any() else square
