"""Files that a release wrote still open, feed their next stage, and give the results that they gave."""

import csv
import gzip
import re
import shutil
from base64 import b64decode

import pytest

KINDS = {
    "library.h5": "spectra",
    "reference_trees.h5": "reference_trees",
    "reference_kernels.h5": "reference_kernels",
    "fingerprints.h5": "fingerprints",
    "database.h5": "database",
    "model.h5": "model",
    "results/spectra.h5": "spectra",
    "results/trees.h5": "trees",
    "kernels.h5": "kernels",
    "results/predictions.h5": "predictions",
    "results/ranks.h5": "ranks",
    "ranks_1.h5": "ranks",
    "ranks_2.h5": "ranks",
    "markers/stats.h5": "stats",
}
# Kernels are stored in half precision and log odds in twelfths, so another CPU's rounding can move either by one step.
PROBABILITY_TOLERANCE = 0.025
SCORE_TOLERANCE = 0.05


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def read_report(path):
    """The data that a page of hits carries, as JSON text."""
    blocks = re.findall(r'type="application/octet-stream">(.+?)</script>', path.read_text(encoding="utf-8"))
    return "".join(gzip.decompress(b64decode(block)).decode() for block in blocks)


def assert_holds(rows, frozen):
    """The rows have the frozen columns and values. Later releases may add columns."""
    assert len(rows) == len(frozen)
    for row, old in zip(rows, frozen, strict=True):
        assert {name: row[name] for name in old} == old


def numbers(rows, keys, column):
    return {tuple(row[key] for key in keys): float(row[column]) for row in rows}


def assert_close(rows, frozen, keys, column, *, tolerance, relative=0.0):
    assert numbers(rows, keys, column) == pytest.approx(numbers(frozen, keys, column), abs=tolerance, rel=relative)


def assert_same_formulas(rows, frozen):
    keys = "feature_id", "formula", "adduct"
    assert_close(rows, frozen, keys, "probability", tolerance=0.002)
    assert_close(rows, frozen, keys, "tree_score", tolerance=0.01)
    assert_close(rows, frozen, keys, "n_fragments", tolerance=0)


def assert_same_substructures(rows, frozen):
    """The table lists probabilities from a half, so one near a half may come or go."""
    keys = "feature_id", "formula", "adduct", "substructure", "least_count"
    new, old = numbers(rows, keys, "probability"), numbers(frozen, keys, "probability")
    changes = [abs(new.get(key, 0.5) - old.get(key, 0.5)) for key in new.keys() | old.keys()]
    assert len(changes) > 1000
    assert max(changes) <= PROBABILITY_TOLERANCE
    assert sum(changes) / len(changes) < 0.001


def assert_same_candidates(rows, frozen):
    """The model gives the same candidates the same scores, and each feature keeps its best hit.

    Confidence, and the run-wide evidence that is weighted by it, are the release's and not the model's.
    """
    keys = "feature_id", "inchikey", "adduct"
    for column in ("spectrum_score", "prior_score"):
        assert_close(rows, frozen, keys, column, tolerance=SCORE_TOLERANCE, relative=0.002)
    new, old = ([row["inchikey"] for row in table if row["rank"] == "1"] for table in (rows, frozen))
    assert new == old


@pytest.fixture
def frozen(released):
    return lambda name: read_rows(released / "tables" / f"{name}.tsv")


@pytest.fixture
def inside(released, tmp_path, monkeypatch):
    """Work in a copy of the released files."""
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "copy"))
    return tmp_path / "copy"


@pytest.mark.parametrize(("name", "kind"), KINDS.items())
def test_each_file_opens_and_gives_its_tables(metaid, table, released, name, kind):
    stage = released / name
    info = dict(re.findall(r"^(.+?): +(\S+)", metaid("info", stage).stdout, re.MULTILINE))
    assert (info["kind"], info["metaid version"]) == (kind, released.name)
    for path in released.glob(f"tables/{stage.stem}.*.tsv"):
        assert_holds(table(stage, "--table", path.suffixes[0][1:]), read_rows(path))


def test_no_frozen_file_is_left_out(released):
    assert {path.relative_to(released).as_posix() for path in released.rglob("*.h5")} == KINDS.keys()
    tables = list(released.glob("tables/*.tsv"))
    assert {path.name.split(".")[0] + ".h5" for path in tables} <= {name.rpartition("/")[2] for name in KINDS}
    assert all(map(read_rows, tables))


def test_spectra_get_the_same_formulas(metaid, table, frozen, inside):
    metaid("fragtree", "results/spectra.h5", "--model", "model.h5", "-o", "new.h5")
    assert_same_formulas(table("new.h5"), frozen("trees.formulas"))


def test_trees_give_the_same_substructures(metaid, table, frozen, inside):
    metaid("kernel", "results/trees.h5", "--model", "model.h5", "-o", "new_kernels.h5")
    metaid("predict", "new_kernels.h5", "-o", "new.h5")
    assert_same_substructures(table("new.h5"), frozen("predictions.substructures"))


def test_kernels_give_the_same_substructures_and_classes(metaid, table, frozen, inside):
    metaid("predict", "kernels.h5", "-o", "new.h5")  # the model has moved with them, and is found beside them
    assert_same_substructures(table("new.h5"), frozen("predictions.substructures"))
    keys, classes = ("feature_id", "formula", "adduct", "class"), table("new.h5", "--table", "classes")
    new, old = numbers(classes, keys, "probability"), numbers(frozen("predictions.classes"), keys, "probability")
    assert all(abs(new.get(key, 0.5) - old.get(key, 0.5)) <= PROBABILITY_TOLERANCE for key in new.keys() | old.keys())


@pytest.mark.parametrize(
    ("score", "expected"), [("fused", "results/candidates.tsv"), ("bayes", "bayes.tsv"), ("fragments", "fragments.tsv")]
)
def test_predictions_rank_the_database_alike(metaid, table, inside, score, expected):
    options = "--model", "model.h5", "--db", "database.h5", "--score", score
    metaid("rank", "results/predictions.h5", *options, "-o", "new.h5")
    assert_same_candidates(table("new.h5"), read_rows(inside / expected))


def test_the_model_identifies_the_queries_as_it_did(metaid, table, frozen, inside):
    metaid("identify", "inputs/queries.mgf", "--model", "model.h5", "--db", "database.h5", "--no-report", "-o", "new")
    assert_same_formulas(table("new/trees.h5"), frozen("trees.formulas"))
    assert_same_substructures(table("new/predictions.h5"), frozen("predictions.substructures"))
    assert_same_candidates(table("new/ranks.h5"), frozen("ranks.candidates"))


def test_shards_merge_to_the_whole(metaid, table, frozen, inside):
    metaid("merge", "ranks_2.h5", "ranks_1.h5", "-o", "new.h5")
    assert_same_candidates(table("new.h5"), frozen("ranks.candidates"))


def test_ranks_give_a_report(metaid, inside):
    metaid("report", "results/ranks.h5", "--model", "model.h5", "-o", "new.html")
    assert "caffeine" in read_report(inside / "new.html")


@pytest.mark.parametrize(
    ("suffix", "start_of_feature"),
    [("mztab", "\nSMF\t"), ("sdf", "$$$$"), ("mgf", "BEGIN IONS"), ("msp", "num peaks"), ("graphml", "<node ")],
)
def test_ranks_export_every_feature(metaid, released, tmp_path, suffix, start_of_feature):
    metaid("export", released / "results/ranks.h5", "-o", tmp_path / f"hits.{suffix}")
    text = (tmp_path / f"hits.{suffix}").read_text(encoding="utf-8").lower()
    assert text.count(start_of_feature.lower()) == 20
    assert "caffeine" in text


@pytest.mark.parametrize("suffix", ["json", "svg"])
def test_ranks_export_a_tree(metaid, released, tmp_path, suffix):
    metaid("export", released / "results/ranks.h5", "--id", 1, "-o", tmp_path / f"tree.{suffix}")
    assert "138.06" in (tmp_path / f"tree.{suffix}").read_text(encoding="utf-8")  # caffeine's main fragment


def test_ranks_are_evaluated(metaid, frozen, inside):
    truths = zip(frozen("ranks.features"), read_rows(inside / "inputs/truth.tsv"), strict=True)
    right = sum(hit["inchikey"][:14] == truth["inchikey"][:14] for hit, truth in truths)
    lines = metaid("evaluate", "results/ranks.h5", "--truth", "inputs/truth.tsv").stdout.splitlines()
    assert float(next(csv.DictReader(lines, delimiter="\t"))["top1"]) == 5 * right


def test_a_library_gives_reference_trees_and_fingerprints(metaid, table, frozen, inside):
    metaid("fragtree", "library.h5", "--reference", "-o", "new_trees.h5")
    formulas = [(row["feature_id"], row["formula"]) for row in table("new_trees.h5")]
    assert formulas == [(row["feature_id"], row["formula"]) for row in frozen("reference_trees.formulas")]
    metaid("fingerprint", "library.h5", "-o", "new_fingerprints.h5")
    assert_holds(table("new_fingerprints.h5", "--table", "structures"), frozen("fingerprints.structures"))


@pytest.mark.parametrize("start", ["reference trees", "reference kernels"])
def test_training_goes_on_to_a_model_that_works(metaid, table, frozen, inside, start):
    """A new model inherits from today's bundled one, so only what it learns itself is compared."""
    kernels = "reference_kernels.h5"
    if start == "reference trees":
        metaid("kernel", "reference_trees.h5", "-o", kernels := "new_kernels.h5")
    metaid("train", kernels, "fingerprints.h5", "--decoys", "database.h5", "-o", "new.h5")
    assert_holds(table("new.h5", "--table", "structures"), frozen("model.structures"))
    old_f1, new_f1 = ([float(row["f1"]) for row in rows] for rows in (frozen("model.bits"), table("new.h5")))
    assert sum(new_f1) / len(new_f1) > sum(old_f1) / len(old_f1) - 0.03
    metaid("identify", "results/spectra.h5", "--model", "new.h5", "--db", "database.h5", "--no-report", "-o", "new")
    truths = zip(read_rows(inside / "new/features.tsv"), read_rows(inside / "inputs/truth.tsv"), strict=True)
    assert sum(hit["inchikey"][:14] == truth["inchikey"][:14] for hit, truth in truths) >= 16


@pytest.mark.parametrize("top", [20, 1], ids=["same options", "changed options"])
def test_identify_runs_again_in_its_folder(metaid, frozen, inside, top):
    metaid(
        "identify", "inputs/queries.mgf", "--model", "model.h5", "--db", "database.h5", "--top", top, "-o", "results"
    )
    expected = [row for row in frozen("ranks.candidates") if int(row["rank"]) <= top]
    assert_same_candidates(read_rows(inside / "results/candidates.tsv"), expected)
    assert "caffeine" in read_report(inside / "results/report.html")


def test_identify_fills_its_folder_anew_from_the_bundled_model(metaid, released, inside):
    metaid("identify", "inputs/queries.mgf", "--ppm", 8, "-o", "results")
    assert "caffeine" in read_rows(inside / "results/features.tsv")[0]["name"]
    for name in ("trees.h5", "predictions.h5", "ranks.h5", "features.tsv", "candidates.tsv", "report.html"):
        assert (inside / "results" / name).read_bytes() != (released / "results" / name).read_bytes()


STUDY = (
    *("inputs/study_quant.csv", "-m", "inputs/study_samples.csv", "-o", "markers"),
    *("--qc", "type=QC", "--blank", "type=blank", "--batch", "batch", "--order", "order"),
)


@pytest.mark.parametrize("lost", [[], ["importance.tsv", "report.html"]], ids=["whole", "with files lost"])
def test_stats_runs_again_in_its_folder(metaid, released, inside, lost):
    for name in lost:
        (inside / "markers" / name).unlink()
    metaid("stats", "opls", *STUDY, "-y", "diet", "--impute", "half-minimum")  # that release's default
    new, old = (read_rows(folder / "markers/importance.tsv")[:20] for folder in (inside, released))
    assert_close(new, old, ["feature_id"], "vip", tolerance=0.001)
    assert "diet" in (inside / "markers/report.html").read_text(encoding="utf-8")


def test_stats_fills_its_folder_anew_for_another_response(metaid, released, inside):
    metaid("stats", "pls", *STUDY, "-y", "age", "--permutations", 19)
    best = read_rows(inside / "markers/importance.tsv")[:5]
    assert {int(row["feature_id"]) for row in best} <= set(range(5, 76, 10))
    for name in ("stats.h5", "summary.tsv", "scores.tsv", "report.html"):
        assert (inside / "markers" / name).read_bytes() != (released / "markers" / name).read_bytes()
