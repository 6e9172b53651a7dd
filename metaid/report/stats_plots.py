"""The usual plots of multivariate statistics. Each function draws one on the axes that it is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Ellipse, Patch
from matplotlib.ticker import MaxNLocator
from scipy import stats
from scipy.cluster.hierarchy import dendrogram, linkage
from sklearn.metrics import auc, roc_curve

from metaid.core.columns import BoolArray, FloatArray, IntArray, TextArray
from metaid.report.figures import COLOURS, FAINT, INK, MUTED
from metaid.stats.study import Response
from metaid.stats.validation import Validation

ELLIPSE_LEVEL = 0.95
MOST_LABELS = 6
MOST_IN_LEGEND = 12
MOST_VECTOR_POINTS = 1000  # more are embedded as pixels, to keep pages small
HEATMAP_RANGE = 2.5  # standard deviations
_MARKERS = "o^sDv"
_LONGEST_LABEL = 24


def hotelling_radii(scores: FloatArray) -> FloatArray:
    """The half axes of the ellipse at Hotelling's T2 limit, for two uncorrelated scores (samples, 2)."""
    n = len(scores)
    limit = 2 * (n**2 - 1) / (n * (n - 2)) * stats.f.ppf(ELLIPSE_LEVEL, 2, n - 2)
    return np.sqrt(limit * scores.var(axis=0, ddof=1))


def scores(axes: Axes, points: FloatArray, titles: Sequence[str], names: TextArray, response: Response | None) -> None:
    """A score plot of samples, with Hotelling's ellipse. Samples outside the ellipse are named."""
    radii = hotelling_radii(points)
    _draw_zero_lines(axes)
    axes.add_patch(Ellipse((0, 0), 2 * radii[0], 2 * radii[1], fill=False, color=MUTED, linewidth=0.8))
    _scatter_samples(axes, points, response)
    axes.set(xlabel=titles[0], ylabel=titles[1])
    distance = ((points / np.maximum(radii, np.finfo(float).tiny)) ** 2).sum(axis=1)
    outside = np.argsort(-distance)[: (distance > 1).sum()]
    _label_points(axes, points[outside], names[outside])


def features(axes: Axes, points: FloatArray, titles: Sequence[str], names: TextArray, marked: BoolArray) -> None:
    """A scatter plot of features, given most important first. The `marked` are coloured, and the first few named."""
    _draw_zero_lines(axes)
    x, y = points.T
    axes.scatter(x[~marked], y[~marked], s=9, color=FAINT, linewidths=0, rasterized=len(points) > MOST_VECTOR_POINTS)
    axes.scatter(x[marked], y[marked], s=20, color=COLOURS[1], edgecolors="white", linewidths=0.4)
    axes.set(xlabel=titles[0], ylabel=titles[1])
    _label_points(axes, points[marked], names[marked])


def permutations(axes: Axes, validation: Validation) -> None:
    """A histogram of the tested figure under permutation, with a line at its value for the true response."""
    observed = validation.figures[validation.statistic]
    bars = axes.hist(validation.permuted.round(6), bins=25, color=FAINT, edgecolor="white", linewidth=0.5)[2]
    line = axes.axvline(observed, color=COLOURS[1], linewidth=2)
    axes.set(xlabel=f"Cross-validated {validation.statistic}", ylabel="Permutations")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes, [bars, line], ["Permuted response", f"True response: {observed:.3f}"])


def roc(axes: Axes, validation: Validation, response: Response) -> None:
    """The cross-validated ROC curve of each class against the rest. Two classes have one curve, the second's."""
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=0.8, linestyle="--")
    lines, labels = [], []
    first_class = 1 if len(response.classes) == 2 else 0
    for code, (target, margin) in enumerate(
        zip(response.targets(), validation.predictions.T, strict=True), first_class
    ):
        false_rate, true_rate, _ = roc_curve(target, margin)
        lines += axes.plot(false_rate, true_rate, color=COLOURS[code % len(COLOURS)], linewidth=1.8)
        labels.append(f"{shorten(response.classes[code])}: AUC {auc(false_rate, true_rate):.3f}")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(lines, labels, loc="lower right")


def predictions(axes: Axes, validation: Validation, response: Response) -> None:
    """Cross-validated predictions of a numeric response against its observed values."""
    ends = [response.values.min(), response.values.max()]
    axes.plot(ends, ends, color=FAINT, linewidth=0.8, linestyle="--")
    axes.scatter(
        response.values, validation.predictions[:, 0], s=28, color=COLOURS[0], edgecolors="white", linewidths=0.5
    )
    axes.set(xlabel="Observed", ylabel="Predicted out of fold")


def bars(axes: Axes, positions: IntArray, heights: FloatArray, used: BoolArray, titles: Sequence[str]) -> None:
    """A bar chart, in which the bars that the model uses are coloured."""
    axes.bar(positions, heights, color=[COLOURS[0] if one else FAINT for one in used])
    axes.set(xlabel=titles[0], ylabel=titles[1], xticks=positions[:: 1 + len(positions) // 16])


def u_matrix(axes: Axes, distances: FloatArray, nodes: IntArray, response: Response | None) -> None:
    """A self-organising map's U-matrix, with the samples on it. `nodes` holds each one's row and column, from 1."""
    rows, columns = distances.shape
    mesh = axes.pcolormesh(np.arange(columns) + 1, np.arange(rows) + 1, distances, cmap="Greys", alpha=0.65)
    axes.figure.colorbar(mesh, ax=axes, label="Distance to neighbours", fraction=0.05).outline.set_visible(False)
    # The samples of one node are spread in a spiral, each turned from the last by the golden angle.
    same_node = (nodes[:, None] == nodes).all(axis=2)
    position = np.tril(same_node, -1).sum(axis=1)
    count = same_node.sum(axis=1)
    radius = np.where(count > 1, 0.38 * np.sqrt((position + 0.5) / (count + 1)), 0)
    offset = radius * np.exp(1j * position * np.pi * (3 - np.sqrt(5)))
    _scatter_samples(axes, nodes[:, ::-1] + np.column_stack([offset.real, offset.imag]), response)
    axes.set(xlabel="Map column", ylabel="Map row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))


def heatmap(axes: Axes, levels: FloatArray, names: Sequence[str], response: Response | None) -> None:
    """The standardised `levels` (samples, features) of a few features, with both clustered by Ward's method."""
    scaled = ((levels - levels.mean(axis=0)) / levels.std(axis=0, ddof=1)).T
    axes.set_position((0.08, 0.1, 0.65, 0.7))
    rows = _draw_dendrogram(axes.inset_axes((-0.11, 0, 0.105, 1)), scaled, sideways=True)
    columns = _draw_dendrogram(axes.inset_axes((0, 1.055, 1, 0.13)), scaled.T, sideways=False)
    limits: dict[str, Any] = {"vmin": -HEATMAP_RANGE, "vmax": HEATMAP_RANGE}
    mesh = axes.pcolormesh(
        scaled[rows][:, columns], cmap="RdBu_r", rasterized=scaled.size > MOST_VECTOR_POINTS, **limits
    )
    axes.set_axis_off()
    for place, row in enumerate(rows):
        axes.text(1.01 * len(columns), place + 0.5, shorten(names[row]), va="center", fontsize=6.5)
    bar = axes.figure.colorbar(mesh, cax=axes.inset_axes((0, -0.05, 0.4, 0.025)), location="bottom", ticks=[-2, 0, 2])
    bar.outline.set_visible(False)
    axes.text(0.42, -0.055, "standard deviations", transform=axes.transAxes, color=MUTED)
    if response:
        strip = axes.inset_axes((0, 1.01, 1, 0.035))
        strip.set_axis_off()
        colours = [COLOURS[code % len(COLOURS)] for code in range(len(response.classes))]
        strip.pcolormesh(response.values[None, columns], cmap=ListedColormap(colours) if colours else "viridis")
        if 0 < len(colours) <= MOST_IN_LEGEND:
            handles, labels = [Patch(color=one) for one in colours], [shorten(name, 16) for name in response.classes]
            axes.figure.legend(handles, labels, loc="upper center", ncols=4, borderaxespad=0, handlelength=0.8)
        elif not colours:
            strip.text(1.01 * len(columns), 0.5, shorten(response.name), va="center", fontsize=6.5)


def _draw_dendrogram(axes: Axes, points: FloatArray, sideways: bool) -> list[int]:
    """Cluster the rows of `points`, draw their tree, and return them in the order of its leaves."""
    tree = dendrogram(linkage(points, "ward"), no_plot=True)
    lines = np.stack([tree["icoord"], tree["dcoord"]], axis=-1)
    along, height = (0, 10 * len(points)), 1.02 * lines[..., 1].max() or 1  # SciPy sets leaves ten apart
    axes.add_collection(LineCollection(list(lines[..., ::-1] if sideways else lines), colors=MUTED, linewidths=0.6))
    axes.set(xlim=(height, 0) if sideways else along, ylim=along if sideways else (0, height))
    axes.set_axis_off()
    return tree["leaves"]


def _scatter_samples(axes: Axes, points: FloatArray, response: Response | None) -> None:
    """Draw samples as points, coloured by the response."""

    def scatter(rows: BoolArray | slice, **style: Any) -> Any:
        return axes.scatter(
            points[rows, 0], points[rows, 1], s=32, edgecolors="white", linewidths=0.5, zorder=3, **style
        )

    if response is None:
        scatter(slice(None), color=COLOURS[0])
    elif not response.classes:
        dots = scatter(slice(None), c=response.values, cmap="viridis")
        bar = axes.figure.colorbar(dots, cax=axes.inset_axes((0.55, 1.01, 0.45, 0.025)), location="top")
        bar.outline.set_visible(False)
        bar.ax.tick_params(length=2, pad=1)
        axes.text(0.53, 1.01, shorten(response.name), transform=axes.transAxes, ha="right")
    else:
        handles = [
            scatter(response.values == code, color=COLOURS[code % len(COLOURS)], marker=_MARKERS[code % len(_MARKERS)])
            for code in range(len(response.classes))
        ]
        if len(handles) <= MOST_IN_LEGEND:
            _legend(axes, handles, [shorten(name) for name in response.classes])


def _legend(axes: Axes, handles: list, labels: list[str]) -> None:
    """Put a legend above the axes, in as many columns as fit."""
    columns = max(2, 66 // (max(map(len, labels)) + 5))
    spacing = {"borderaxespad": 0, "handletextpad": 0.4, "handlelength": 1.2, "columnspacing": 1.2, "labelspacing": 0.1}
    axes.legend(handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, **spacing)


def _draw_zero_lines(axes: Axes) -> None:
    """Draw faint lines through the origin."""
    for line in (axes.axhline, axes.axvline):
        line(0, color=FAINT, linewidth=0.5, zorder=0)


def _label_points(axes: Axes, points: FloatArray, names: TextArray) -> None:
    """Name the first few points, skipping any whose name would cover another."""
    axes.autoscale_view()
    taken: list[tuple[float, float, float]] = []  # each label's left end, right end and height, as shares of the axes
    for point, name in zip(points, map(shorten, names), strict=True):
        x, y = axes.transLimits.transform(point)
        width = 0.015 * len(name) + 0.02
        leftwards = x > 0.5
        left = x - width if leftwards else x
        right = left + width
        is_clear = all(abs(y - height) > 0.045 or left > end or right < start for start, end, height in taken)
        if is_clear and len(taken) < MOST_LABELS:
            taken.append((left, right, y))
            offset, side = ((-4, 3), "right") if leftwards else ((4, 3), "left")
            axes.annotate(name, point, offset, textcoords="offset points", ha=side, fontsize=7.5, color=INK)


def shorten(text: str, longest: int = _LONGEST_LABEL) -> str:
    """A label of at most `longest` printable characters."""
    text = "".join(filter(str.isprintable, text))
    return text if len(text) <= longest else text[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}"
