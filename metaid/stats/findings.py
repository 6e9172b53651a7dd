"""Running one method on one study, and collecting the tables and sentences that every output is made from."""

import logging
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import Array, FloatArray, IntArray, texts
from metaid.core.errors import InputError
from metaid.stats.checks import note_uneven_dilution, require_two_dimensions
from metaid.stats.enrichment import StructureSets, enrich
from metaid.stats.markers import find_main_ions, tabulate_markers
from metaid.stats.methods import METHODS
from metaid.stats.preprocess import KEPT, STATUS_NAMES, Prepared, describe, prepare
from metaid.stats.result import MethodResult, numbered
from metaid.stats.settings import Model
from metaid.stats.study import Study
from metaid.stats.univariate import SIGNIFICANCE, compare_features
from metaid.stats.validation import Validation, classify

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    """Everything that one analysis found."""

    study: Study
    result: MethodResult
    figures: dict[str, float]  # counts and figures of merit, by name
    scores: dict[str, Array]  # columns of any type, with a row for each sample
    importance: dict[str, Array]  # a row for each feature, the most important first and the removed ones last
    arrays: dict[str, Array]  # `MethodResult.arrays`, and the results of the permutations
    steps: list[list[str]]  # for each table, a sentence for each step of its preprocessing
    summary: list[str]  # the conclusion, in sentences
    test: str  # the name of the single features' test, if there was one
    seed: int
    levels: FloatArray  # (samples, features): `Prepared.levels`
    features: IntArray  # for each row of `importance`, its column of `levels`
    main_rows: IntArray  # for each row of `importance`, the row of its compound's main ion
    markers: dict[str, Array]  # a row for each compound; empty unless the features are identified
    enrichment: dict[str, Array]  # a row for each set and direction; empty unless markers are tested

    @property
    def tables(self) -> dict[str, dict[str, Array]]:
        """The columns of the output tables, by the tables' names."""
        summary: dict[str, Array] = {"figure": texts(self.figures), "value": np.array([*self.figures.values()], float)}
        tables = {"summary": summary, "scores": self.scores, "importance": self.importance}
        return tables | {name: table for name in ("markers", "enrichment") if (table := getattr(self, name))}

    @property
    def matrix(self) -> tuple[dict[str, Array], FloatArray]:
        """The features that passed the filters, in their tables' order: their labels, and their processed values.

        The values (features, samples) are normalised and imputed intensities, or on the table's own scale.
        """
        rows = np.argsort(self.features)
        rows = rows[self.importance["status"][rows] == STATUS_NAMES[KEPT]]
        values = self.levels.T[self.features[rows]]
        np.power(10.0, values, out=values, where=self.study.is_log10[self.features[rows], None])
        return {name: self.importance[name][rows] for name in ("source", "feature_id", "mz", "rt_s")}, values


def analyse(
    method: str,
    study: Study,
    labels: dict[str, Array],
    steps: list[list[str]],
    model: Model,
    jobs: int | None,
    sets: StructureSets | None = None,
) -> Findings:
    """Preprocess a study, fit one of `METHODS`, and test each feature on its own.

    `labels` are the columns that identify the features. `steps` says for each table what was done when it was loaded.
    `sets` are tested for enrichment, beside the predicted classes.
    """
    confounder = study.confounder
    if confounder and confounder.stops_at_once and METHODS[method].response != "optional":
        raise InputError(confounder.refusal)
    data = prepare(study)
    require_two_dimensions(data)
    result = METHODS[method].fit(study, data, model, jobs)
    figures = {"samples": len(study.samples), "features": int(data.kept.sum()), **result.figures}
    summary = [_introduce(study, result)]
    arrays = dict(result.arrays)
    tests: dict[str, Array] = {}
    test = ""
    if result.validation:
        figures |= result.validation.figures
        summary.append(_conclude(result.validation))
        arrays[f"permuted_{result.validation.statistic}"] = result.validation.permuted
    if study.response:
        tests, test = compare_features(study, data)
        tests = _check_confounder(study, result, tests)
    if tests:
        count = (tests["q_value"] < SIGNIFICANCE).sum()
        summary.append(
            f"{count:,} of {data.kept.sum():,} features pass a {SIGNIFICANCE:.0%} false discovery rate ({test})."
        )
    steps = [
        [*before, *describe(block, data.status[columns], study)]
        for before, block, columns in zip(steps, study.blocks, study.columns, strict=True)
    ]
    main_ions = find_main_ions(labels, data.kept)
    is_identified = "ion_group" in labels
    if is_identified:
        labels = labels | {"main_ion": labels["feature_id"][main_ions]}
    importance, order = _rank_features(labels, result, tests, data)
    main_rows = np.argsort(order)[main_ions[order]]
    markers = tabulate_markers(importance, main_rows) if is_identified else {}
    enrichment = enrich(markers, sets or {}) if markers and tests else {}
    if enrichment:
        summary.append(_count_compounds(markers, enrichment))
    if tests:
        summary += note_uneven_dilution(study, data)
    return Findings(
        study=study,
        result=result,
        figures=figures,
        scores=_tabulate_samples(study, result),
        importance=importance,
        arrays=arrays,
        steps=steps,
        summary=summary,
        test=test if tests else "",
        seed=model.seed,
        levels=data.levels,
        features=order,
        main_rows=main_rows,
        markers=markers,
        enrichment=enrichment,
    )


def _count_compounds(markers: dict[str, Array], enrichment: dict[str, Array]) -> str:
    """The summary's sentence on markers as compounds."""
    q = markers["q_value"]
    enriched = len(set(enrichment["set"][enrichment["q_value"] < SIGNIFICANCE]))
    return (
        f"With the ions of one compound counted once, {(q < SIGNIFICANCE).sum():,} of {len(q):,} pass. "
        f"Classes or sets that are enriched among them: {enriched}."
    )


def _check_confounder(study: Study, result: MethodResult, tests: dict[str, Array]) -> dict[str, Array]:
    """The tests that may be reported. Refuses a model whose success may be that of a batch or of drift."""
    if not (confounder := study.confounder):
        return tests
    beats_chance = bool(result.validation and result.validation.figures.get("p_value", 0) <= SIGNIFICANCE)
    shows_effect = confounder.is_batch or beats_chance or (tests["q_value"] < SIGNIFICANCE).any()
    if confounder.is_allowed or not shows_effect:
        log.warning(confounder.cause)
        return tests
    if result.validation:
        raise InputError(confounder.refusal)
    log.warning(f"No feature is tested. {confounder.refusal}")
    return {}


def _tabulate_samples(study: Study, result: MethodResult) -> dict[str, Array]:
    """The scores table: each sample's response, scores, fold and cross-validated prediction."""
    columns: dict[str, Array] = {"sample": study.samples}
    response = study.response
    if response:
        columns["response"] = texts(response.classes)[response.values] if response.classes else response.values
    columns |= result.samples
    if response and result.validation:
        predictions = result.validation.predictions
        columns["fold"] = result.validation.folds + 1
        columns["predicted"] = (
            texts(response.classes)[classify(predictions.T)] if response.classes else predictions[:, 0]
        )
        if response.classes:
            columns |= numbered("margin", predictions) if predictions.shape[1] > 1 else {"margin": predictions[:, 0]}
    return columns


def _rank_features(
    labels: dict[str, Array], result: MethodResult, tests: dict[str, Array], data: Prepared
) -> tuple[dict[str, Array], IntArray]:
    """The importance table, and each row's feature: by falling importance, with ties broken by p-value."""
    ties = tests.get("p_value", np.zeros(len(data.kept)))
    order = np.lexsort([ties, -result.importance.round(12), ~data.kept])
    measures = {
        name: np.where(data.kept, column, "" if column.dtype == object else np.nan)
        for name, column in (result.features | tests).items()
    }
    columns = labels | {"status": texts(STATUS_NAMES)[data.status]} | measures
    return {name: column[order] for name, column in columns.items()}, order


def _introduce(study: Study, result: MethodResult) -> str:
    """The summary's first sentence, which names the method, the samples and the response."""
    opening = f"{result.title} of {len(study.samples)} samples"
    subjects = study.subjects.max() + 1
    if subjects < len(study.samples):
        opening += f" from {subjects} subjects"
    if not (response := study.response):
        return opening + "."
    opening += f", by '{response.name}'"
    if not response.classes:
        return f"{opening} as numbers from {response.values.min():g} to {response.values.max():g}."
    sizes = [f"{name} ({size})" for name, size in zip(response.classes, np.bincount(response.values), strict=True)]
    if len(sizes) == 2:
        return f"{opening}: {sizes[1]} against {sizes[0]}."
    return f"{opening}: {', '.join(sizes)}."


def _conclude(validation: Validation) -> str:
    """The summary's sentence on cross-validation and the permutation test."""
    figures = validation.figures
    names = {"Q2": "Q2", "RMSECV": "RMSE", "AUC": "AUC", "balanced_accuracy": "balanced accuracy"}
    parts = {key: f"{names[key]} {figures[key]:.3f}" for key in names if key in figures}
    if "AUC_low" in figures:
        parts["AUC"] += f" ({figures['AUC_low']:.2f} to {figures['AUC_high']:.2f})"
    measured = "Cross-validated " + ", ".join(parts.values())
    if "p_value" not in figures:
        return f"{measured}; not tested by permutation."
    tested = f"{measured}; p = {figures['p_value']:.2g} from {figures['permutations']:,} permutations."
    if figures["p_value"] > SIGNIFICANCE:
        return f"{tested} The model is not shown to beat chance: do not rely on its plots or its ranking of features."
    return tested
