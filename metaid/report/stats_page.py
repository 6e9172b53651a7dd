"""The HTML report of one analysis."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.report import stats_plots as plots
from metaid.report.figures import draw_svg
from metaid.report.page import number, render
from metaid.report.stats_methods import describe_methods
from metaid.report.stats_values import values_svg
from metaid.stats.findings import Findings
from metaid.stats.markers import CREDIBLE
from metaid.stats.study import Response
from metaid.stats.univariate import SIGNIFICANCE

FEATURES_SHOWN = 25
STRUCTURES_SHOWN = 15
SETS_SHOWN = 15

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
_WITHOUT_TILE = {"folds", "permutations", "RMSEE", "AUC_low", "AUC_high"}
_AXES = {
    "t": "Component",
    "t_ortho": "Orthogonal component",
    "pc": "Principal component",
    "panel_pc": "Panel component",
}


@dataclass(frozen=True)
class Plot:
    """A rendered plot, with its title and caption."""

    title: str
    caption: str
    svg: str  # for the page
    vector_svg: str  # for its own file


@dataclass(frozen=True)
class EffectColumn:
    """The column of the importance table that gives the size of each feature's effect."""

    name: str
    heading: str
    meaning: str  # a sentence


def render_report(findings: Findings, warnings: list[str]) -> tuple[str, dict[str, str]]:
    """The whole page, with its plots and structures embedded, and each of its plots as SVG under a file name."""
    table = findings.importance
    kept = np.flatnonzero(table["status"] == "ok")
    compounds = kept[findings.main_rows[kept] == kept]
    in_panel = np.flatnonzero(table.get("in_panel", np.zeros(0)) == 1)
    top = np.union1d(compounds[:FEATURES_SHOWN], in_panel)
    named = _credible_markers(findings, compounds)
    rows = {index: _feature_row(findings, index) for index in np.union1d(top, named).tolist()}
    drawn = [*_sample_plots(findings), *_validation_plots(findings), *_feature_plots(findings, kept, top)]
    if len(top) > 1:
        caption = "The most important features, and all samples. These features were picked from the same data."
        levels, labels = findings.levels[:, findings.features[top]], [rows[index]["label"] for index in top.tolist()]
        drawn.append(_plot("Heatmap", caption, plots.heatmap, levels, labels, findings.study.response))
    importance_name, importance_meaning = _IMPORTANCE[_importance_column(findings)]
    page = render(
        "stats.html",
        title=findings.result.title,
        summary=findings.summary,
        warnings=warnings,
        is_chance=findings.figures.get("p_value", 0) > SIGNIFICANCE,
        tiles=[_tile(name, value) for name, value in findings.figures.items() if name not in _WITHOUT_TILE],
        plots=drawn,
        top=[rows[index] for index in top.tolist()],
        named=[_with_structure(rows[index]) for index in named.tolist()],
        is_identified=bool(findings.markers),
        credible=CREDIBLE,
        enriched=_enriched_sets(findings),
        importance_name=importance_name,
        importance_meaning=importance_meaning,
        effect=_effect_column(findings),
        steps=zip([block.name for block in findings.study.blocks], findings.steps, strict=True),
        validation=findings.result.validation,
        methods=describe_methods(findings),
    )
    files = {re.sub(r"\W", "_", plot.title.lower()) + ".svg": plot.vector_svg for plot in drawn}
    return page, files | {f"rank_{row['rank']}.svg": row["values_svg"] for row in rows.values()}


def _plot(title: str, caption: str, draw: Callable[..., None], *arguments: Any) -> Plot:
    """Render a function of `stats_plots`, which gets the `arguments` after its axes."""
    return Plot(title, caption, *draw_svg(lambda axes: draw(axes, *arguments)))


def _sample_plots(findings: Findings) -> Iterator[Plot]:
    """The score plot, and the plots that belong to the unsupervised methods."""
    result, study = findings.result, findings.study
    columns = result.samples
    if "u_matrix" in result.arrays:
        nodes = np.column_stack([columns["map_row"], columns["map_column"]])
        caption = "Each sample lies on its nearest node. Dark ridges part the map's clusters."
        yield _plot("U-matrix", caption, plots.u_matrix, result.arrays["u_matrix"], nodes, study.response)

    axes = list(columns)[:2]
    points = np.column_stack([columns[axis] for axis in axes])
    titles = [
        f"{_AXES[axis[:-1]]} {axis[-1]} ({share:.1%})" for axis, share in zip(axes, result.explained, strict=True)
    ]
    caption = f"The ellipse is Hotelling's T² limit at {plots.ELLIPSE_LEVEL:.0%}."
    if "cluster" in columns:
        clusters = Response("", columns["cluster"] - 1, tuple(f"Cluster {n}" for n in np.unique(columns["cluster"])))
        yield _plot("Clusters", caption, plots.scores, points, titles, study.samples, clusters)
        yield _silhouette_plot(findings)
    if findings.figures.get("components") == 1:
        caption += " The model has one component; the second only spreads the points."
    if result.validation and axes[0] != "pc1":
        caption += " A fitted model separates even random groups, so judge it by the validation."
    if study.response or "cluster" not in columns:
        yield _plot("Scores", caption, plots.scores, points, titles, study.samples, study.response)
    if "explained" in result.arrays:
        yield _scree_plot(findings)


def _silhouette_plot(findings: Findings) -> Plot:
    counts = findings.arrays["cluster_counts"]
    chosen = counts == findings.figures["clusters"]
    caption = "Near 1, clusters are distinct; near 0, they overlap."
    titles = ["Clusters", "Mean silhouette"]
    return _plot("Silhouettes", caption, plots.bars, counts, findings.arrays["silhouettes"], chosen, titles)


def _scree_plot(findings: Findings) -> Plot:
    percent = 100 * findings.arrays["explained"]
    numbers = np.arange(len(percent)) + 1
    in_model = numbers <= findings.figures["components"]
    caption = "The components in the model are coloured."
    return _plot("Variance explained", caption, plots.bars, numbers, percent, in_model, ["Component", "Variance (%)"])


def _validation_plots(findings: Findings) -> Iterator[Plot]:
    """The plots of cross-validation and of the permutation test, for a supervised method."""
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


def _feature_plots(findings: Findings, kept: IntArray, top: IntArray) -> Iterator[Plot]:
    """The S-plot, loading and volcano plots, where they apply. `kept` and `top` are rows of the importance table."""
    table = findings.importance

    def plot(title: str, caption: str, x: FloatArray, y: FloatArray, *titles: str) -> Plot:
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
    if (effect := _effect_column(findings)) and np.isfinite(table["q_value"]).any():
        if effect.name == "fold_change":
            x, title = table["log2_fold_change"], "log2 fold change"
        else:
            x, title = table[effect.name], effect.heading
        height = -np.log10(np.maximum(table["q_value"], np.finfo(float).tiny))
        caption = f"Each feature on its own. {effect.meaning}"
        yield plot("Volcano plot", caption, x, height, title, "\N{MINUS SIGN}log10 q-value")


def _importance_column(findings: Findings) -> str:
    """The name of the method's measure of importance."""
    return next(iter(findings.result.features))


def _effect_column(findings: Findings) -> EffectColumn | None:
    if not (response := findings.study.response) or "q_value" not in findings.importance:
        return None
    if not response.classes:
        return EffectColumn("slope", "Slope", f"Slopes are per unit of '{response.name}'.")
    low, high = response.classes if len(response.classes) == 2 else ("the lowest", "the highest class")
    if all(block.is_log10 for block in findings.study.blocks):
        return EffectColumn("fold_change", "Fold change", f"Fold changes are {high} over {low}.")
    return EffectColumn("difference", "Difference", f"Differences are {high} minus {low}.")


def _feature_row(findings: Findings, index: int) -> dict[str, Any]:
    """One row of the importance table, with what the template needs to show it."""
    row = {name: column[index] for name, column in findings.importance.items()}
    importance = row[_importance_column(findings)]
    largest = findings.result.importance.max()
    place = [
        row["source"] if len(findings.study.blocks) > 1 else "",
        f"m/z\xa0{row['mz']:.4f}" if np.isfinite(row["mz"]) else "",
        f"{row['rt_s'] / 60:.2f}\xa0min" if np.isfinite(row["rt_s"]) else "",
    ]
    is_credible = row.get("confidence", 0) >= CREDIBLE
    annotation = row.get("annotation") or (row["name"].split("; ")[0] if is_credible else "")
    label = f"{row['feature_id']} {annotation or row['table_name']}".strip()
    study, column = findings.study, findings.features[index]
    block, start = next((b, at.start) for b, at in zip(study.blocks, study.columns, strict=True) if column < at.stop)
    imputed = np.isnan(block.levels[:, column - start])
    return row | {
        "label": label,
        "annotation": annotation,
        "other_ions": int((findings.main_rows == findings.main_rows[index]).sum()) - 1,
        "values_svg": values_svg(label, findings.levels[:, column], imputed, study.response, block.is_log10),
        "rank": index + 1,
        "importance": importance,
        "percent": round(100 * max(0, importance) / (largest or 1)),
        "place": " · ".join(filter(None, place)),
    }


def _credible_markers(findings: Findings, compounds: IntArray) -> IntArray:
    """The first of the `compounds` (rows of the importance table) with a credible structure that pass their test."""
    if not (markers := findings.markers):
        return compounds[:0]
    credible = (markers["confidence"] >= CREDIBLE) & (markers["smiles"] != "")
    if "q_value" in markers:
        credible &= markers["q_value"] < SIGNIFICANCE
    return compounds[credible][:STRUCTURES_SHOWN]


def _with_structure(row: dict[str, Any]) -> dict[str, Any]:
    from metaid.report.structures import structure_svg  # RDKit is slow to import

    return row | {"svg": structure_svg(row["smiles"])}


def _enriched_sets(findings: Findings) -> list[dict[str, Any]]:
    """The best rows of the enrichment table that pass the false discovery rate."""
    table = findings.enrichment
    rows = np.flatnonzero(table["q_value"] < SIGNIFICANCE)[:SETS_SHOWN].tolist() if table else []
    return [{name: column[row] for name, column in table.items()} for row in rows]


def _tile(name: str, value: float) -> tuple[str, str]:
    """A figure's label and its formatted value, for the top of the page."""
    if isinstance(value, int):
        spec = ",d"
    elif name in {"p_value", "C"}:
        spec = ".2g"
    else:
        spec = ".3f" if abs(value) < 10 else ",.1f"
    label = _FIGURES.get(name, name[0].upper() + name[1:].replace("_", " "))
    return label, number(value, spec)
