"""Principal components, k-means and self-organising maps. None of them looks at the response."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

from metaid.core.columns import FloatArray, IntArray
from metaid.core.errors import InputError
from metaid.stats.preprocess import Prepared
from metaid.stats.result import MethodResult, numbered, principal_components
from metaid.stats.settings import Model
from metaid.stats.study import Study

MOST_COMPONENTS = 10
ENOUGH_VARIANCE = 0.5  # ropls stops at the first component that passes it
MOST_CLUSTERS = 8
EPOCHS = 50
LAST_RADIUS = 0.7  # of a map's Gaussian neighbourhood, in nodes


def pca(study: Study, data: Prepared, model: Model, jobs: int | None) -> MethodResult:
    """Principal component analysis. A feature's importance is the share of its variance that the components explain."""
    scores, loadings, explained = principal_components(data.x)
    enough = int(np.searchsorted(explained.cumsum(), ENOUGH_VARIANCE)) + 1
    count = model.components or max(2, min(enough, MOST_COMPONENTS))
    if count > len(explained):
        raise InputError(f"These samples and features allow {len(explained)} components, not {count}. Ask for fewer.")
    scores, loadings = scores[:, :count], loadings[:, :count]
    features = {"explained": _share_explained(data.x, scores @ loadings.T), **numbered("p", loadings)}
    figures: dict[str, float] = {"components": count, "R2X": float(explained[:count].sum())}
    arrays = {"explained": explained[: max(count, MOST_COMPONENTS)]}
    return MethodResult("Principal components", figures, numbered("t", scores), features, explained[:2], arrays=arrays)


def kmeans(study: Study, data: Prepared, model: Model, jobs: int | None) -> MethodResult:
    """Cluster the samples by k-means. By default, the number of clusters is the one with the best mean silhouette."""
    scores, _, explained = principal_components(data.x)
    limit = min(len(scores) - 1, len(np.unique(data.x, axis=0)))
    if model.clusters and model.clusters > limit:
        raise InputError(f"These samples allow {limit} clusters, not {model.clusters}. Ask for fewer.")
    counts = [model.clusters] if model.clusters else list(range(2, min(MOST_CLUSTERS, limit) + 1))
    labels = [KMeans(count, n_init=20, random_state=model.seed).fit_predict(scores) for count in counts]
    silhouettes = np.array([silhouette_score(scores, clusters) for clusters in labels])
    clusters = labels[silhouettes.argmax()]
    figures = {"clusters": counts[silhouettes.argmax()], "silhouette": silhouettes.max()}
    if study.response and study.response.classes:
        figures["adjusted_rand_index"] = adjusted_rand_score(study.response.values, clusters)
    centres = np.array([data.x[clusters == cluster].mean(axis=0) for cluster in range(clusters.max() + 1)])
    return MethodResult(
        "k-means clustering",
        figures,
        {**numbered("pc", scores[:, :2]), "cluster": clusters + 1},
        {"explained": _share_explained(data.x, centres[clusters]), **numbered("centre", centres.T)},
        explained[:2],
        arrays={"cluster_counts": np.array(counts), "silhouettes": silhouettes},
    )


def som(study: Study, data: Prepared, model: Model, jobs: int | None) -> MethodResult:
    """Kohonen's batch map on a rectangular grid, by default of about 5 sqrt(n) nodes."""
    scores, loadings, explained = principal_components(data.x)
    side = max(2, round(np.sqrt(5 * np.sqrt(len(scores)))))
    shape = model.grid or (side, side)
    grid = np.indices(shape).reshape(2, -1).T
    nodes = fit_map(scores, grid)
    distances = cdist(scores, nodes)
    best, second = distances.argsort(axis=1, kind="stable")[:, :2].T
    figures = {
        "nodes": len(grid),
        "quantisation_error": distances.min(axis=1).mean(),
        "topographic_error": (np.abs(grid[best] - grid[second]).max(axis=1) > 1).mean(),
    }
    u_matrix = np.mean(cdist(nodes, nodes), axis=1, where=cdist(grid, grid) == 1).reshape(shape)
    return MethodResult(
        "Self-organising map",
        figures,
        {**numbered("pc", scores[:, :2]), "map_row": grid[best, 0] + 1, "map_column": grid[best, 1] + 1},
        {"explained": _share_explained(data.x, nodes[best] @ loadings.T)},
        explained[:2],
        arrays={"u_matrix": u_matrix},
    )


def fit_map(scores: FloatArray, grid: IntArray) -> FloatArray:
    """Train a self-organising map, and return its nodes' positions in the space of principal component `scores`.

    `grid` holds each node's row and column. The nodes start on the plane of the first two components, so nothing is
    random.
    """
    nodes = np.zeros((len(grid), scores.shape[1]))
    plane = grid[:, np.argsort(-grid.max(axis=0), kind="stable")]
    nodes[:, :2] = (2 * plane / plane.max(axis=0) - 1) * scores[:, :2].std(axis=0)
    grid_distances = cdist(grid, grid, "sqeuclidean")
    for radius in np.geomspace(max(1, grid.max() / 2), LAST_RADIUS, EPOCHS):
        to_winners = grid_distances[:, cdist(scores, nodes, "sqeuclidean").argmin(axis=1)]
        neighbourhood = np.exp((to_winners.min(axis=1, keepdims=True) - to_winners) / (2 * radius**2))
        nodes = neighbourhood @ scores / neighbourhood.sum(axis=1, keepdims=True)
    return nodes


def _share_explained(x: FloatArray, fitted: FloatArray) -> FloatArray:
    """The share of each feature's variance that the `fitted` values account for."""
    total = (x**2).sum(axis=0)
    return (total - ((x - fitted) ** 2).sum(axis=0)) / np.where(total > 0, total, np.inf)
