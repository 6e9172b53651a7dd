"""The HTML report of one analysis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from metaid.core.columns import Array
from metaid.report import stats_plots as plots
from metaid.report.figures import draw_svg
from metaid.report.page import number, render
from metaid.stats.findings import SIGNIFICANCE, Findings
from metaid.stats.study import Response

FEATURES_SHOWN = 25
STRUCTURES_SHOWN = 15
SEARCHED_FOR_STRUCTURES = 100  # many features have no spectrum, so structures are sought further down

_IMPORTANCE = {
    "vip": ("VIP", "Variable importance in projection: above 1 is more than average."),
    "sensitivity": ("Sensitivity", "How strongly the model's output follows a feature: above 1 is more than average."),
    "selection_frequency": ("Selected", "The share of subsamples in which the search picked a feature."),
    "explained": ("Explained", "The share of a feature's variance that the model accounts for."),
}
_FIGURES = {
    "R2X": "R²X",
    "R2Y": "R²Y",
    "Q2": "Q²",
    "p_value": "Permutation p",
    "orthogonal_components": "Orthogonal",
    "adjusted_rand_index": "Adjusted Rand index",
}
_AXES = {
    "t": "Component",
    "t_ortho": "Orthogonal component",
    "pc": "Principal component",
    "panel_pc": "Panel component",
}


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    svg: str


def render_report(findings: Findings, warnings: list[str]) -> str:
    result, table = findings.result, findings.importance
    kept = np.flatnonzero(table["status"] == "ok")
    in_panel = np.flatnonzero(table.get("in_panel", np.zeros(0)) == 1)
    top = np.union1d(kept[:FEATURES_SHOWN], in_panel)
    searched = np.union1d(kept[:SEARCHED_FOR_STRUCTURES], in_panel)
    named = [row for row in searched if "smiles" in table and table["smiles"][row] and table[_measure(findings)][row]]
    name, meaning = _IMPORTANCE[_measure(findings)]
    return render(
        "stats.html",
        title=result.title,
        summary=findings.summary,
        warnings=warnings,
        is_chance=findings.figures.get("p_value", 0) > SIGNIFICANCE,
        tiles=[_tile(*item) for item in findings.figures.items() if item[0] not in {"folds", "permutations", "RMSEE"}],
        plots=[*_sample_plots(findings), *_validation_plots(findings), *_feature_plots(findings, kept, top)],
        top=[_row(findings, row) for row in top.tolist()],
        named=[
            _row(findings, row) | {"svg": _structure(table["smiles"][row])}
            for row in map(int, named[:STRUCTURES_SHOWN])
        ],
        importance_name=name,
        importance_meaning=meaning,
        effect=_effect(findings),
        steps=zip([block.name for block in findings.study.blocks], findings.steps, strict=True),
        validation=result.validation,
    )


def _plot(title: str, caption: str, draw: Callable[..., None], *arguments: Any) -> Plot:
    return Plot(title, caption, draw_svg(lambda axes: draw(axes, *arguments)))


def _sample_plots(findings: Findings) -> Iterator[Plot]:
    result, study, columns = findings.result, findings.study, findings.result.samples
    if "u_matrix" in result.arrays:
        nodes = np.column_stack([columns["map_row"], columns["map_column"]])
        caption = "Each sample lies on its nearest node. Dark ridges part the map's clusters."
        yield _plot("U-matrix", caption, plots.u_matrix, result.arrays["u_matrix"], nodes, study.response)
    axes = list(columns)[:2]
    titles = [
        f"{_AXES[axis[:-1]]} {axis[-1]} ({share:.1%})" for axis, share in zip(axes, result.explained, strict=True)
    ]
    drawn = (plots.scores, np.column_stack([columns[axis] for axis in axes]), titles, study.samples)
    caption = f"The ellipse is Hotelling's T² limit at {plots.ELLIPSE_LEVEL:.0%}."
    if "cluster" in columns:
        clusters = Response("", columns["cluster"] - 1, tuple(f"Cluster {n}" for n in np.unique(columns["cluster"])))
        yield _plot("Clusters", caption, *drawn, clusters)
        counts, silhouettes = result.arrays["cluster_counts"], result.arrays["silhouettes"]
        bars = (counts, silhouettes, counts == findings.figures["clusters"], ["Clusters", "Mean silhouette"])
        yield _plot("Silhouettes", "Near 1, clusters are distinct; near 0, they overlap.", plots.bars, *bars)
    if findings.figures.get("components") == 1:
        caption += " The model has one component; the second only spreads the points."
    if result.validation and axes[0] != "pc1":
        caption += " A fitted model separates even random groups, so judge it by the validation."
    if study.response or "cluster" not in columns:
        yield _plot("Scores", caption, *drawn, study.response)
    if "explained" in result.arrays:
        numbers = np.arange(len(result.arrays["explained"])) + 1
        bars = (
            numbers,
            100 * result.arrays["explained"],
            numbers <= findings.figures["components"],
            ["Component", "Variance (%)"],
        )
        yield _plot("Variance explained", "The components in the model are coloured.", plots.bars, *bars)


def _validation_plots(findings: Findings) -> Iterator[Plot]:
    if not (validation := findings.result.validation):
        return
    response = findings.study.outcome
    caption = "Each sample is predicted by a model that never saw it."
    if response.classes:
        yield _plot("ROC", caption, plots.roc, validation, response)
    else:
        yield _plot("Predictions", caption, plots.predictions, validation, response)
    if len(validation.permuted):
        caption = "What the same procedure achieves when the response is shuffled."
        yield _plot("Permutation test", caption, plots.permutations, validation)


def _feature_plots(findings: Findings, kept: Array, top: Array) -> Iterator[Plot]:
    table = findings.importance

    def plot(title: str, caption: str, x: Array, y: Array, *titles: str) -> Plot:
        caption += " The most important features are coloured."
        points = np.column_stack([x, y])[kept]
        return _plot(title, caption, plots.features, points, titles, table["feature_id"][kept], np.isin(kept, top))

    if "covariance" in table and len(findings.study.outcome.classes) <= 2:
        caption = "Strong and reliable markers lie in the far corners. Covariances are of unscaled values."
        yield plot(
            "S-plot",
            caption,
            table["covariance"],
            table["correlation"],
            "Covariance with component 1",
            "Correlation with component 1",
        )
    if "p1" in table:
        second, title = ("p2", "Loading 2") if "p2" in table else ("p_ortho1", "Orthogonal loading 1")
        caption = "A feature is high in the samples that lie in its direction."
        yield plot("Loadings", caption, table["p1"], table[second], "Loading 1", title)
    if (effect := _effect(findings)) and np.isfinite(table["q_value"]).any():
        x, title = (
            (table["log2_fold_change"], "log2 fold change")
            if effect[0] == "fold_change"
            else (table[effect[0]], effect[1])
        )
        height = -np.log10(np.maximum(table["q_value"], np.finfo(float).tiny))
        yield plot(
            "Volcano plot", f"Each feature on its own. {effect[2]}", x, height, title, "\N{MINUS SIGN}log10 q-value"
        )


def _measure(findings: Findings) -> str:
    return next(iter(findings.result.features))


def _effect(findings: Findings) -> tuple[str, str, str] | None:
    """The column that gives the size of an effect, its heading, and its meaning."""
    if not (response := findings.study.response):
        return None
    if not response.classes:
        return "slope", "Slope", f"Slopes are per unit of '{response.name}'."
    high, low = response.classes[::-1] if len(response.classes) == 2 else ("the highest class", "the lowest")
    if all(block.is_log10 for block in findings.study.blocks):
        return "fold_change", "Fold change", f"Fold changes are {high} over {low}."
    return "difference", "Difference", f"Differences are {high} minus {low}."


def _row(findings: Findings, index: int) -> dict[str, Any]:
    row = {name: column[index] for name, column in findings.importance.items()}
    importance, largest = row[_measure(findings)], findings.result.importance.max()
    place = [
        row["source"] if len(findings.study.blocks) > 1 else "",
        f"m/z\xa0{row['mz']:.4f}" if np.isfinite(row["mz"]) else "",
        f"{row['rt_s'] / 60:.2f}\xa0min" if np.isfinite(row["rt_s"]) else "",
    ]
    percent = round(100 * max(0, importance) / (largest or 1))
    return row | {
        "rank": index + 1,
        "importance": importance,
        "percent": percent,
        "place": " · ".join(filter(None, place)),
    }


def _structure(smiles: str) -> str:
    from metaid.report.structures import structure_svg  # RDKit is slow to import

    return structure_svg(smiles)


def _tile(name: str, value: float) -> tuple[str, str]:
    spec = (
        ",d" if isinstance(value, int) else ".2g" if name in {"p_value", "C"} else ".3f" if abs(value) < 10 else ",.1f"
    )
    return _FIGURES.get(name, name[0].upper() + name[1:].replace("_", " ")), number(value, spec)
