import csv
import re
import subprocess
import sys
from base64 import b64decode
from pathlib import Path

import h5py
import numpy as np
import pytest
from lxml import etree

from metaid.report.structures import structure_svg
from metaid.stats.methods import METHODS
from metaid.store.hdf5 import read_column
from tests.stats.builders import planted_levels, write_mzmine, write_table

ROOT = Path(__file__).parents[2]
QUANT, SAMPLES = ROOT / "sample_data/study_quant.csv", ROOT / "sample_data/study_samples.csv"
STUDY = [QUANT, "-m", SAMPLES, "--qc", "type=QC", "--blank", "Blank*", "--batch", "batch", "--order", "order"]
NAMES, CLASSES = [f"s{i}" for i in range(12)], np.arange(12) % 2


def rows(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


@pytest.fixture
def small(tmp_path):
    """A table and its metadata, as arguments."""

    def write(labels=("control", "case") * 6, names=NAMES):
        table = write_mzmine(tmp_path / "quant.csv", NAMES, planted_levels(CLASSES, 40, effect=5))
        metadata = write_table(tmp_path / "samples.csv", ["name", "state"], zip(names, labels, strict=True))
        return [table, "-m", metadata, "-o", tmp_path / "out"]

    return write


@pytest.mark.parametrize("method", METHODS)
def test_every_method_on_the_sample_data(metaid, tmp_path, method):
    supervised = METHODS[method].response != "optional"
    response = "age" if method == "pls" else "diet"
    metaid("stats", method, *STUDY, "-y", response, "-o", tmp_path, *["--permutations", 3] * supervised)
    features = rows(tmp_path / "importance.tsv")
    removed = {int(row["feature_id"]): row["status"] for row in features if row["status"] != "ok"}
    assert all(removed[number] == "in_blanks" for number in range(116, 121))
    assert sum(removed.get(number) == "unsteady_in_qcs" for number in range(111, 116)) >= 4
    if supervised:
        planted = range(5, 80, 10) if method == "pls" else range(10, 90, 10)
        assert sum(int(row["feature_id"]) in planted for row in features[:8]) >= 7
    assert len(rows(tmp_path / "scores.tsv")) == 24
    with h5py.File(tmp_path / "stats.h5") as file:
        assert read_column(file, "importance/feature_id").tolist() == [row["feature_id"] for row in features]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<figure>") >= 3
    assert "://" not in page


def test_a_rerun_does_nothing_unless_something_changed(metaid, small, tmp_path):
    arguments = ["stats", "pca", *small()]
    metaid(*arguments)
    page = (tmp_path / "out/report.html").read_bytes()
    assert "up to date" in metaid(*arguments).output
    (tmp_path / "out/report.html").unlink()
    metaid(*arguments)
    assert (tmp_path / "out/report.html").read_bytes() == page
    assert "Pareto" in metaid(*arguments, "--scaling", "pareto").output


def test_unmatched_samples_are_named_and_folds_are_relative_to_the_control(metaid, small, tmp_path):
    output = metaid("stats", "pca", *small(names=["typo", *NAMES[1:]])).output
    assert "left out (1): s0.mzML." in output
    assert "left out (1): typo." in output
    assert str(tmp_path) not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    features = {row["feature_id"]: row for row in rows(tmp_path / "out/importance.tsv")}
    assert features["2"]["highest_in"] == "case"
    assert float(features["2"]["fold_change"]) > 5


def test_users_text_stays_text(metaid, small, tmp_path):
    metaid("stats", "pca", *small(labels=["<script>$x^$", "=1+1"] * 6))
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    pictures = [etree.fromstring(b64decode(data)) for data in re.findall(r'base64,([^"]+)', page)]
    assert "<script>$x^$" in "".join(pictures[0].itertext())
    assert rows(tmp_path / "out/scores.tsv")[1]["response"] == "'=1+1"


def test_metadata_is_believed_about_subjects_and_qcs(metaid, small, tmp_path):
    arguments = ["stats", "opls", *small(), "-y", "state", "--permutations", 0]
    described = zip(NAMES, [*"ab" * 5, "QC", "QC"], np.arange(12) // 2, strict=True)
    write_table(tmp_path / "samples.csv", ["name", "state", "Patient ID"], described)
    output = metaid(*arguments).output
    assert "10 samples from 5 subjects" in output
    assert "left out (2): s10.mzML, s11.mzML" in output
    folds = [row["fold"] for row in rows(tmp_path / "out/scores.tsv")]
    assert folds[::2] == folds[1::2]
    assert "Welch" in metaid(*arguments, "--group", "none").output


def test_a_difference_that_normalisation_removes_is_reported(metaid, small, tmp_path):
    arguments = small()
    write_mzmine(arguments[0], NAMES, planted_levels(CLASSES, 40, effect=0) + CLASSES[:, None])
    assert "higher overall in case" in metaid("stats", "pca", *arguments).output


def test_svm_joins_polarities_by_sample(metaid, tmp_path):
    levels = planted_levels(CLASSES, 80, markers=30, effect=5)
    with_blank = np.vstack([levels[:, 40:], levels[0, 40:] - 3])
    positive = write_mzmine(tmp_path / "p.csv", [f"{name}_pos" for name in [*NAMES, "blank"]], with_blank)
    negative = write_mzmine(tmp_path / "n.csv", [f"{name}_NEG" for name in NAMES[::-1]], levels[::-1, :40])
    metadata = write_table(tmp_path / "m.csv", ["name", "class"], zip(NAMES, CLASSES, strict=True))
    metaid("stats", "svm", positive, negative, "-m", metadata, "-o", tmp_path, "--blank", "blank*")
    figures = {row["figure"]: float(row["value"]) for row in rows(tmp_path / "summary.tsv")}
    assert (figures["samples"], figures["AUC"]) == (12, 1)
    assert figures["weight of n.csv"] > figures["weight of p.csv"]


@pytest.mark.parametrize(
    ("labels", "arguments", "message"),
    [
        ("ab" * 6, ["opls", "-y", "stat"], "Did you mean 'state'?"),
        ("ab" * 6, ["pca", "--qc", "state=QC"], "picks no sample"),
        ("ab" * 6, ["pca", "--order", "state"], "'a' is not a number"),
        ("ab" * 6, ["pca", "--reference", "c"], "is not a class"),
        ("ab" * 6, ["plsda", "--components", "50"], "Ask for fewer"),
        ("ab" * 6, ["pls"], "Use metaid stats plsda"),
        ("abc" * 4, ["opls"], "Use metaid stats plsda"),
        ("abcd" * 3, ["ga"], "Too few samples"),
        ("a" * 12, ["svm"], "nothing to compare"),
        ("abAb" * 3, ["svm"], "both 'a' and 'A'"),
        ("12345678912x", ["pls"], "'x' is not a number"),
    ],
)
def test_mistakes_get_a_message(metaid, small, labels, arguments, message):
    assert message in metaid("stats", *arguments, *small(labels), status=1).output


def test_structures_come_from_ranks_of_the_same_run(metaid, small, tmp_path, monkeypatch):
    hit = {"source": "run.mgf", "feature_id": "2", "precursor_mz": 100.251, "rt_s": 61.0, "confidence": 0.9}
    hit |= {"adduct": "[M+H]+", "name": "ethanol", "inchikey": "LFQSCWFLJHTTHZ", "smiles": "CCO"}
    hit |= {"formula": "CH2O2", "hit_formula": "C2H6O"}
    monkeypatch.setattr("metaid.results.tables.best_hits", lambda path: [hit])
    (tmp_path / "ranks").touch()
    arguments = ["stats", "pca", *small(), "--ranks", tmp_path / "ranks", "--force"]
    metaid(*arguments)
    assert [(r["feature_id"], r["name"]) for r in rows(tmp_path / "out/importance.tsv") if r["name"]] == [
        ("2", "ethanol")
    ]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert 'alt="CCO"' in page
    assert "C2H6O [M+H]+" in page
    hit["precursor_mz"] = 300.0
    assert "not from the same run" in metaid(*arguments, status=1).output


def test_structure_drawings_are_compact():
    assert len(etree.fromstring(structure_svg("CC(=O)Nc1ccc(O)cc1"))) == 5  # bonds in three colours, letters in two
    assert structure_svg("not a structure") == ""


def test_identification_never_imports_statistics():
    package = ROOT / "metaid"
    outside = [path for path in package.rglob("*.py") if path.parent != package / "stats"]
    importing = {path.stem for path in outside if re.search(r"(from|import) metaid\.stats", path.read_text("utf-8"))}
    of_inputs = {"study", "study_design", "normalisers", "sample_sheet", "sample_roles", "response"}
    assert {name for name in importing if not name.startswith("stats")} == of_inputs
    check = "import sys, metaid.stages.identify; sys.exit('metaid.stats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


def test_help_loads_no_numpy():
    check = "import sys, metaid.cli.stats; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0
