"""What every method returns, and the principal components that several of them work in."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.decomposition import PCA

from metaid.core.columns import Array, FloatArray
from metaid.stats.validation import Validation


@dataclass(frozen=True)
class MethodResult:
    """A method's model of all samples, and its validation if the method is supervised."""

    title: str
    figures: dict[str, float]
    samples: dict[str, Array]  # columns with a cell for each sample; the first two are the score plot's axes
    features: dict[str, Array]  # columns with a cell for each feature; the first is the importance
    explained: FloatArray  # the share of variance along each axis of the score plot
    validation: Validation | None = None
    arrays: dict[str, Array] = field(default_factory=dict)  # further results for plots, such as a map's U-matrix

    @property
    def importance(self) -> FloatArray:
        """Each feature's importance, in the method's own measure."""
        return next(iter(self.features.values()))


def numbered(prefix: str, matrix: FloatArray) -> dict[str, FloatArray]:
    """A matrix's columns, named by a prefix and their number: pc1, pc2 and so on."""
    return {f"{prefix}{number}": column for number, column in enumerate(matrix.T, 1)}


def principal_components(x: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Scores, loadings and shares of variance, of every component that has any variance (and of at least two)."""
    pca = PCA(svd_solver="full").fit(x)
    count = max(2, int((pca.explained_variance_ratio_ > 1e-12).sum()))
    loadings = pca.components_[:count].T
    return x @ loadings, loadings, pca.explained_variance_ratio_[:count]


def sensitivity(gradients: list[FloatArray]) -> FloatArray:
    """Each feature's sensitivity: the root mean square of every margin's gradient (samples, features).

    The sensitivities are scaled to a mean square of 1, as VIP is.
    """
    square = np.mean([(gradient**2).mean(axis=0) for gradient in gradients], axis=0)
    return np.sqrt(square / square[square > 0].mean()) if square.any() else square
