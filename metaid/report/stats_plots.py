"""The field's usual plots, each drawn on given axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from scipy import stats
from sklearn.metrics import auc, roc_curve

from metaid.core.columns import Array
from metaid.report.figures import COLOURS, FAINT, INK, MUTED
from metaid.stats.study import Response
from metaid.stats.validation import Validation

ELLIPSE_LEVEL = 0.95
MOST_LABELS = 6
MOST_IN_LEGEND = 12
MOST_VECTOR_POINTS = 1000  # more are embedded as pixels, to keep pages small
_MARKERS = "o^sDv"
_LONGEST_LABEL = 24


def hotelling_radii(scores: Array) -> Array:
    """The half axes of the T2 limit, for two uncorrelated scores (samples, 2)."""
    n = len(scores)
    limit = 2 * (n**2 - 1) / (n * (n - 2)) * stats.f.ppf(ELLIPSE_LEVEL, 2, n - 2)
    return np.sqrt(limit * scores.var(axis=0, ddof=1))


def scores(axes: Axes, points: Array, titles: list[str], names: Array, response: Response | None) -> None:
    radii = hotelling_radii(points)
    _cross(axes)
    axes.add_patch(Ellipse((0, 0), 2 * radii[0], 2 * radii[1], fill=False, color=MUTED, linewidth=0.8))
    _samples(axes, points, response)
    axes.set(xlabel=titles[0], ylabel=titles[1])
    distance = ((points / np.maximum(radii, np.finfo(float).tiny)) ** 2).sum(axis=1)
    outside = np.argsort(-distance)[: (distance > 1).sum()]
    _label(axes, points[outside], names[outside])


def features(axes: Axes, points: Array, titles: list[str], names: Array, marked: Array) -> None:
    """Features come most important first."""
    _cross(axes)
    x, y = points.T
    axes.scatter(x[~marked], y[~marked], s=9, color=FAINT, linewidths=0, rasterized=len(points) > MOST_VECTOR_POINTS)
    axes.scatter(x[marked], y[marked], s=20, color=COLOURS[1], edgecolors="white", linewidths=0.4)
    axes.set(xlabel=titles[0], ylabel=titles[1])
    _label(axes, points[marked], names[marked])


def permutations(axes: Axes, validation: Validation) -> None:
    observed = validation.figures[validation.statistic]
    bars = axes.hist(validation.permuted.round(6), bins=25, color=FAINT, edgecolor="white", linewidth=0.5)[2]
    line = axes.axvline(observed, color=COLOURS[1], linewidth=2)
    axes.set(xlabel=f"Cross-validated {validation.statistic}", ylabel="Permutations")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes, [bars, line], ["Permuted response", f"True response: {observed:.3f}"])


def roc(axes: Axes, validation: Validation, response: Response) -> None:
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=0.8, linestyle="--")
    lines, labels = [], []
    for code, (target, margin) in enumerate(
        zip(response.targets(), validation.predictions.T, strict=True), len(response.classes) == 2
    ):
        false, true, _ = roc_curve(target, margin)
        lines += axes.plot(false, true, color=COLOURS[code % len(COLOURS)], linewidth=1.8)
        labels.append(f"{_shorten(response.classes[code])}: AUC {auc(false, true):.3f}")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(lines, labels, loc="lower right")


def predictions(axes: Axes, validation: Validation, response: Response) -> None:
    ends = [response.values.min(), response.values.max()]
    axes.plot(ends, ends, color=FAINT, linewidth=0.8, linestyle="--")
    axes.scatter(
        response.values, validation.predictions[:, 0], s=28, color=COLOURS[0], edgecolors="white", linewidths=0.5
    )
    axes.set(xlabel="Observed", ylabel="Predicted out of fold")


def bars(axes: Axes, positions: Array, heights: Array, used: Array, titles: list[str]) -> None:
    axes.bar(positions, heights, color=[COLOURS[0] if one else FAINT for one in used])
    axes.set(xlabel=titles[0], ylabel=titles[1], xticks=positions[:: 1 + len(positions) // 16])


def u_matrix(axes: Axes, distances: Array, nodes: Array, response: Response | None) -> None:
    """`nodes` holds each sample's row and column, from 1. Samples of one node are spread in a spiral."""
    rows, columns = distances.shape
    mesh = axes.pcolormesh(np.arange(columns) + 1, np.arange(rows) + 1, distances, cmap="Greys", alpha=0.65)
    axes.figure.colorbar(mesh, ax=axes, label="Distance to neighbours", fraction=0.05).outline.set_visible(False)
    same = (nodes[:, None] == nodes).all(axis=2)
    turn, crowd = np.tril(same, -1).sum(axis=1), same.sum(axis=1)
    offset = 0.38 * np.sqrt((turn + 0.5) / (crowd + 1)) * (crowd > 1) * np.exp(1j * turn * np.pi * (3 - np.sqrt(5)))
    _samples(axes, nodes[:, ::-1] + np.column_stack([offset.real, offset.imag]), response)
    axes.set(xlabel="Map column", ylabel="Map row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))


def _samples(axes: Axes, points: Array, response: Response | None) -> None:
    def scatter(rows: Array | slice, **style: Any) -> Any:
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
        axes.text(0.53, 1.01, _shorten(response.name), transform=axes.transAxes, ha="right")
    else:
        handles = [
            scatter(response.values == code, color=COLOURS[code % len(COLOURS)], marker=_MARKERS[code % len(_MARKERS)])
            for code in range(len(response.classes))
        ]
        if len(handles) <= MOST_IN_LEGEND:
            _legend(axes, handles, [_shorten(name) for name in response.classes])


def _legend(axes: Axes, handles: list, labels: list[str]) -> None:
    columns = max(2, 66 // (max(map(len, labels)) + 5))
    spacing = {"borderaxespad": 0, "handletextpad": 0.4, "handlelength": 1.2, "columnspacing": 1.2, "labelspacing": 0.1}
    axes.legend(handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, **spacing)


def _cross(axes: Axes) -> None:
    for line in (axes.axhline, axes.axvline):
        line(0, color=FAINT, linewidth=0.5, zorder=0)


def _label(axes: Axes, points: Array, names: Array) -> None:
    """Name the first few points, skipping any whose name would cover another."""
    axes.autoscale_view()
    taken: list[tuple[float, float, float]] = []
    for point, name in zip(points, map(_shorten, names), strict=True):
        x, y = axes.transLimits.transform(point)
        width, leftwards = 0.015 * len(name) + 0.02, x > 0.5
        left = x - width * leftwards
        if len(taken) < MOST_LABELS and all(abs(y - at) > 0.045 or left > b or left + width < a for a, b, at in taken):
            taken.append((left, left + width, y))
            offset, side = ((-4, 3), "right") if leftwards else ((4, 3), "left")
            axes.annotate(name, point, offset, textcoords="offset points", ha=side, fontsize=7.5, color=INK)


def _shorten(text: str) -> str:
    text = "".join(filter(str.isprintable, text))
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "\N{HORIZONTAL ELLIPSIS}"
