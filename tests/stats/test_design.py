"""What must not pose as an effect: dilution, replicates, batches and drift."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from metaid.core.errors import InputError
from metaid.inputs.feature_labels import label_features
from metaid.inputs.study import load_study
from metaid.stats.design import draw_folds, draw_rounds, is_nested
from metaid.stats.findings import analyse
from metaid.stats.methods import METHODS
from metaid.stats.preprocess import prepare
from metaid.stats.settings import Model, Preprocessing, Samples
from metaid.stats.study import Response
from tests.stats.builders import DESIGNS, analyse_design, make_study, planted_levels, write_mzmine, write_table

CASES = Path(__file__).parent / "cases"
INDEX = np.arange(24)
HALVES = INDEX // 12


def run(table, metadata, method="opls", preprocessing=Preprocessing(), **roles):  # noqa: B008
    loaded = load_study([table], metadata, Samples("group", **roles), preprocessing, METHODS[method].response)
    return analyse(method, loaded.study, label_features(loaded, []), loaded.steps, Model(permutations=39), 1)


def run_case(name, **options):
    metadata = CASES / f"{name}_meta.csv.gz"
    return run(CASES / f"{name}.csv.gz", metadata if metadata.exists() else None, **options)


@pytest.fixture
def files(tmp_path):
    def write(levels, names=tuple(f"s{i}" for i in INDEX), group=HALVES, **columns):
        rows = zip(names, group.tolist(), *(np.asarray(cells).tolist() for cells in columns.values()), strict=True)
        metadata = write_table(tmp_path / "samples.csv", ["sample", "group", *columns], rows)
        return write_mzmine(tmp_path / "quant.csv", names, levels), metadata

    return write


def subjects_of(table, metadata):
    return load_study([table], metadata, Samples("group"), Preprocessing(), "single").study.subjects


def replicated(subjects, noise):
    levels = planted_levels(np.arange(subjects.max() + 1) % 2, 200, effect=0)[subjects]
    return levels + np.random.default_rng(0).normal(0, noise, levels.shape)


@pytest.mark.parametrize(
    ("name", "subjects"),
    [("dilution", 40), ("replicates", 12), ("technical_replicates", 10), ("covariate_columns", 24)],
)
def test_tables_without_an_effect_give_chance(name, subjects):
    findings = run_case(name)
    assert findings.study.subjects.max() + 1 == subjects
    assert not {"dose_mg", "Injection"} & set(findings.importance["feature_id"])
    assert findings.figures["p_value"] > 0.05
    assert not (findings.importance["q_value"] < 0.05).any()


def test_a_batch_that_is_the_group_stops_a_model_and_the_tests_of_an_overview(caplog):
    with pytest.raises(InputError, match=r"(?s)cannot be told from 'batch'.*--allow-confounding"):
        run_case("batch")
    assert "q_value" not in run_case("batch", method="pca").importance
    assert "No feature is tested" in caplog.text
    assert run_case("batch", allow_confounding=True).figures["Q2"] > 0.9


def test_groups_injected_one_after_the_other_stop_a_significant_result(files):
    inputs = files(planted_levels(HALVES, 60, effect=4), run_order=INDEX)
    with pytest.raises(InputError, match=r"(?s)drift.*--order none"):
        run(*inputs)
    assert run(*inputs, order="none").figures["p_value"] < 0.05


@pytest.mark.parametrize("design", DESIGNS)
def test_true_markers_are_found_and_little_else(tmp_path, design):
    table = analyse_design(tmp_path, design, seed=0, markers=10, method="pca").importance
    found = set(table["feature_id"][table["q_value"] < 0.05].astype(int))
    assert {1, 2, 3} <= found  # absent in one group
    assert len(found - set(range(1, 11))) <= 2


@pytest.mark.parametrize("normalised_before", [False, True])
def test_imputed_values_do_not_follow_the_dilution(normalised_before):
    classes = np.arange(200) % 2
    levels = planted_levels(classes, 200, effect=0) - 0.3 * classes[:, None]
    levels[levels < 4.8] = np.nan
    levels += 0.3 * classes[:, None] * normalised_before

    def worst_difference(impute):
        x = prepare(make_study(classes, levels, impute=impute)).x
        return np.abs(x[1::2].mean(axis=0) - x[::2].mean(axis=0)).max()

    assert worst_difference("censored") < 0.55 < worst_difference("half-minimum")


def test_imputation_ignores_the_order_of_samples_and_features():
    levels = planted_levels(HALVES, 100)
    levels[levels < 5] = np.nan
    forward, backward = (prepare(make_study(HALVES, one)).levels for one in (levels, levels[::-1, ::-1]))
    np.testing.assert_allclose(forward, backward[::-1, ::-1])


@pytest.mark.parametrize(
    ("noise", "described"),
    [
        (0.05, {}),
        (0.25, {"tank": INDEX // 3}),
        (0.25, {"names": [f"{i + 1:03}_K{i // 3}_{'abc'[i % 3]}" for i in INDEX]}),
        (0.25, {"names": [f"{'AB'[i // 12]}{i // 3 % 4}-inj{i % 3}" for i in INDEX]}),
    ],
    ids=["near copies", "a column", "names and likeness", "marked names"],
)
def test_replicates_are_found(files, noise, described):
    found = subjects_of(*files(replicated(INDEX // 3, noise), **described))
    assert found.max() == 7
    assert is_nested(INDEX // 3, found)


def test_independent_samples_stay_apart(files):
    sex = INDEX % 2
    levels = planted_levels(HALVES, 200) + np.outer(sex, np.random.default_rng(0).normal(0, 0.5, 200))
    names = [f"{'AB'[i // 12]}_{'MF'[i % 2]}_rep{i % 12 // 2}" for i in INDEX]
    assert subjects_of(*files(levels, names, sex=sex, dose=HALVES * (1 + INDEX % 3), age=INDEX % 23)).max() == 23


def test_too_few_subjects_in_replicate_ask_for_the_group(files):
    with pytest.raises(InputError, match=r"(?s)Too few subjects.*--group none"):
        run(*files(replicated(INDEX // 6, 0.03)))


def test_subjects_that_are_numbered_anew_in_each_group_give_chance(files):
    findings = run(*files(replicated(INDEX // 3, 0.03), mouse=INDEX // 3 % 4))
    assert findings.figures["p_value"] > 0.05
    assert not (findings.importance["q_value"] < 0.05).any()


def test_permutations_stay_within_batches():
    response, batches = Response("y", HALVES, ("a", "b")), ((INDEX + 3) // 12) % 2
    rng = np.random.default_rng(0)
    rounds = draw_rounds(response, INDEX, draw_folds(response, INDEX, 5, rng), 100, rng, batches)
    versions = np.vstack([one.values for one in rounds])
    assert (versions @ batches == HALVES @ batches).all()
    assert len(np.unique(versions, axis=0)) > 50


def test_a_covariate_explains_a_difference_away(files):
    age = 40 + 15 * HALVES + np.random.default_rng(0).normal(0, 8, 24).round()
    inputs = files(planted_levels(HALVES, 60, effect=0) + np.outer(age / 20, np.arange(60) < 15), age=age)
    assert (run(*inputs).importance["q_value"] < 0.05).sum() >= 10
    adjusted = run(*inputs, adjust="age")
    assert adjusted.figures["p_value"] > 0.05
    assert not (adjusted.importance["q_value"] < 0.05).any()
    with pytest.raises(InputError, match="cannot be told"):
        run(*inputs, adjust="age,group")


@pytest.mark.parametrize("settings", [Preprocessing(normalise_by="creatinine"), Preprocessing(standard=("1",))])
def test_normalising_by_a_column_or_a_standard_keeps_a_change_in_all_features(files, settings):
    dilution = np.random.default_rng(0).normal(0, 0.5, 24)
    levels = 5 + np.outer(HALVES, np.arange(40) > 0) + dilution[:, None]
    levels[:, 1:] += np.random.default_rng(1).normal(0, 0.01, (24, 39))
    inputs = files(levels, creatinine=10**dilution)
    table = run(*inputs, "pca", settings, group="none").importance
    np.testing.assert_allclose(table["fold_change"][table["feature_id"] != "1"], 10, rtol=0.05)
    assert ("internal_standard" in table["status"]) == bool(settings.standard)
    with pytest.raises(InputError, match="only one of"):
        run(*inputs, "pca", replace(settings, normalise="pqn"))
