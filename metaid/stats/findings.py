"""One method applied to one study, as the tables and sentences that every output is made from."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import kruskal

from metaid.core.columns import Array, texts
from metaid.core.errors import InputError
from metaid.stats.methods import METHODS
from metaid.stats.preprocess import STATUS_NAMES, Prepared, describe, prepare
from metaid.stats.result import Result, numbered
from metaid.stats.settings import Model
from metaid.stats.study import Study
from metaid.stats.univariate import compare_features
from metaid.stats.validation import Validation, classify

SIGNIFICANCE = 0.05
DILUTION_P = 0.01


@dataclass(frozen=True)
class Findings:
    study: Study
    result: Result
    figures: dict[str, float]
    scores: dict[str, Array]  # a row for each sample
    importance: dict[str, Array]  # a row for each feature, the most important first and the removed ones last
    arrays: dict[str, Array]
    steps: list[list[str]]  # for each table
    summary: list[str]


def analyse(
    method: str, study: Study, labels: dict[str, Array], steps: list[list[str]], model: Model, jobs: int | None
) -> Findings:
    """`labels` are columns that identify the features, and `steps` what was done to each table before."""
    data = prepare(study)
    if np.linalg.matrix_rank(data.x @ data.x.T, rtol=1e-12, hermitian=True) < 2:
        raise InputError("The features that pass the filters all vary as one. Look for copied rows or columns.")
    result = METHODS[method].fit(study, data, model, jobs)
    figures = {"samples": len(study.samples), "features": int(data.kept.sum()), **result.figures}
    summary, arrays = [_introduce(study, result)], dict(result.arrays)
    tests: dict[str, Array] = {}
    if result.validation:
        figures |= result.validation.figures
        summary.append(_conclude(result.validation))
        arrays[f"permuted_{result.validation.statistic}"] = result.validation.permuted
    if study.response:
        tests, test = compare_features(study, data)
        count = (tests["q_value"] < SIGNIFICANCE).sum()
        summary.append(
            f"{count:,} of {data.kept.sum():,} features pass a {SIGNIFICANCE:.0%} false discovery rate ({test})."
        )
        summary += _note_dilution(study, data)
    steps = [
        [*before, *describe(block, data.status[columns], study.preprocessing)]
        for before, block, columns in zip(steps, study.blocks, study.columns, strict=True)
    ]
    importance = _rank_features(labels, result, tests, data)
    return Findings(study, result, figures, _tabulate_samples(study, result), importance, arrays, steps, summary)


def _tabulate_samples(study: Study, result: Result) -> dict[str, Array]:
    columns, response = {"sample": study.samples}, study.response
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
    labels: dict[str, Array], result: Result, tests: dict[str, Array], data: Prepared
) -> dict[str, Array]:
    ties = tests.get("p_value", np.zeros(len(data.kept)))
    order = np.lexsort([ties, -result.importance.round(12), ~data.kept])
    measures = {
        name: np.where(data.kept, column, "" if column.dtype == object else np.nan)
        for name, column in (result.features | tests).items()
    }
    columns = labels | {"status": texts(STATUS_NAMES)[data.status]} | measures
    return {name: column[order] for name, column in columns.items()}


def _introduce(study: Study, result: Result) -> str:
    subjects = study.subjects.max() + 1
    opening = f"{result.title} of {len(study.samples)} samples" + f" from {subjects} subjects" * int(
        subjects < len(study.samples)
    )
    if not (response := study.response):
        return opening + "."
    if not response.classes:
        return (
            f"{opening}, by '{response.name}' as numbers from {response.values.min():g} to {response.values.max():g}."
        )
    sizes = [f"{name} ({size})" for name, size in zip(response.classes, np.bincount(response.values), strict=True)]
    return f"{opening}, by '{response.name}': {' against '.join(sizes[::-1]) if len(sizes) == 2 else ', '.join(sizes)}."


def _note_dilution(study: Study, data: Prepared) -> list[str]:
    """Normalisation takes a change in everything for dilution, and only the user can tell whether it is."""
    if not (classes := study.outcome.classes) or len(study.samples) <= len(classes):
        return []
    notes = []
    for block, factors in zip(study.blocks, data.dilution.T, strict=True):
        groups = [factors[study.outcome.values == code] for code in range(len(classes))]
        if np.ptp(factors) and kruskal(*groups).pvalue < DILUTION_P:
            highest = classes[np.argmax([np.median(group) for group in groups])]
            notes.append(
                f"Before normalisation, {block.name} was higher overall in {highest}. "
                "If that is biology and not dilution, give --normalise none."
            )
    return notes


def _conclude(validation: Validation) -> str:
    figures = validation.figures
    names = {"Q2": "Q2", "RMSECV": "RMSE", "AUC": "AUC", "balanced_accuracy": "balanced accuracy"}
    measured = "Cross-validated " + ", ".join(f"{names[key]} {figures[key]:.3f}" for key in names if key in figures)
    if "p_value" not in figures:
        return f"{measured}; not tested by permutation."
    tested = f"{measured}; p = {figures['p_value']:.2g} from {figures['permutations']:,} permutations."
    if figures["p_value"] > SIGNIFICANCE:
        return f"{tested} The model is not shown to beat chance: do not rely on its plots or its ranking of features."
    return tested
