import numpy as np
import pytest

from metaid.evaluation.metrics import area_under_curve, calibration_error, paired_interval, top_hits
from metaid.stages.evaluate import evaluate


def figures(rows, subset, method):
    return next(row for row in rows if (row["subset"], row["method"]) == (subset, method))


def test_ties_share_their_expectation():
    scores = np.array([5, 4, 4, 4, 4, 1.0])
    np.testing.assert_allclose(top_hits(scores, np.arange(6) == 2), [0, 0.5, 1, 1])
    assert not top_hits(scores, np.zeros(6, bool)).any()


def test_confidence_measures():
    rng = np.random.default_rng(0)
    confidence = rng.random(20_000).round(2)
    right = rng.random(20_000) < confidence
    assert area_under_curve(confidence, right) == pytest.approx(5 / 6, abs=0.01)
    assert np.isnan(area_under_curve(confidence[right], right[right]))
    assert calibration_error(confidence, right) < 0.01
    assert calibration_error(confidence / 2, right) == pytest.approx(0.25, abs=0.01)


def test_repeats_of_a_compound_do_not_narrow_the_interval():
    differences = np.random.default_rng(0).normal(size=(100, 1))
    once = paired_interval(differences, np.arange(100))
    np.testing.assert_allclose(paired_interval(differences.repeat(5, axis=0), np.arange(100).repeat(5)), once)
    assert np.ptp(once) == pytest.approx(2 * 1.96 * differences.std() / 10, rel=0.1)


def test_figures_equal_a_count_of_the_table(metaid, table, identified, samples, tmp_path):
    metaid("rank", identified / "predictions.h5", "--top", 0, "-o", tmp_path / "ranks.h5")
    candidates, truths = table(tmp_path / "ranks.h5"), (samples / "truth.tsv").read_text().splitlines()[1:]
    keys = {line.split("\t")[0]: line.split("\t")[3][:14] for line in truths}
    ranks = [int(row["rank"]) for row in candidates if row["inchikey"][:14] == keys[row["feature_id"]]]
    sizes = np.unique([row["feature_id"] for row in candidates], return_counts=True)[1]
    rows = evaluate([identified / "ranks.h5"], samples / "truth.tsv")  # cut to the top 20, which must not matter
    assert figures(rows, "all", "metaid")["top1"] == 5 * ranks.count(1)
    assert figures(rows, "all", "random")["top1"] == pytest.approx(100 * np.mean(1 / sizes), abs=0.06)
    assert figures(rows, "negative", "spectrum-blind")["n"] == 6


def test_a_truth_that_is_no_candidate_is_a_miss(identified, tmp_path):
    (tmp_path / "t.csv").write_text("Feature ID,SMILES\n1,CN1C=NC2=C1C(=O)N(C)C(=O)N2C\n2,CCO\n")
    assert figures(evaluate([identified / "ranks.h5"], tmp_path / "t.csv"), "all", "metaid")["top20"] == 50
    assert figures(evaluate([identified / "trees.h5"], tmp_path / "t.csv"), "all", "formula")["top20"] == 50


def test_two_runs_are_compared_in_pairs(metaid, identified, samples, tmp_path):
    (tmp_path / "db.smi").write_text("CN1C=NC2=C1C(=O)N(C)C(=O)N2C\n")
    metaid("rank", identified / "predictions.h5", "--db", tmp_path / "db.smi", "-o", tmp_path / "b.h5")
    rows = evaluate([identified / "ranks.h5", tmp_path / "b.h5"], samples / "truth.tsv")
    a, b, difference, low, high = (figures(rows, "all", m)["top20"] for m in ("A", "B", "B - A", "95% low", "95% high"))
    assert (a, b, difference) == (100, 5, -95)
    assert low <= difference < high < 0


def test_answers_are_needed(metaid, identified):
    assert "Give them with --truth" in metaid("evaluate", identified / "ranks.h5", status=1).stderr
