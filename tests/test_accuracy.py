"""A guard against a loss of accuracy, on the measured spectra of CASMI 2017 and 2022, with the bundled model.

It is a guard, and gives no benchmark figure: the candidates are only the bundled database's, which is easier than
the lists of docs/benchmarks.md. Each floor lies a few points under what release 0.1.0 reaches, which the comment
beside it gives. Raise the floors when the method improves. A larger bundled database makes the task harder, and is
the one reason to lower them.
"""

import csv
import io

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

CONTESTS = ("casmi2017", "casmi2022")


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text), delimiter="\t"))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture(scope="module")
def runs(metaid, reference_data, tmp_path_factory):
    """Each contest's results folder, with its answers in `truth.tsv`.

    Two thirds of the answers, in `listed.tsv`, join the database. Most of the others are in none, as in a real study,
    and confidence has to allow for that.
    """
    folders = []
    for name in CONTESTS:
        contest, folder = reference_data / "benchmarks" / name, tmp_path_factory.mktemp(name)
        truth = parse_rows((contest / "truth.tsv").read_text(encoding="utf-8"))
        withheld = sorted({row["inchikey"][:14] for row in truth})[::3]
        write_rows(folder / "truth.tsv", truth)
        write_rows(folder / "listed.tsv", [row for row in truth if row["inchikey"][:14] not in withheld])
        databases = "--db", "default", "--db", folder / "listed.tsv"
        metaid("identify", contest / "spectra.mgf", *databases, "--top", 1, "--no-report", "-o", folder)
        folders.append(folder)
    return folders


def pool(metaid, stages, truth, subset, method):
    """The number of queries and the percentages of one row of `evaluate`, over several runs."""
    tables = (parse_rows(metaid("evaluate", stage, "--truth", stage.with_name(truth)).stdout) for stage in stages)
    rows = [row for table in tables for row in table if (row["subset"], row["method"]) == (subset, method)]
    counts = [int(row["n"]) for row in rows]
    tops = {top: np.average([float(row[top]) for row in rows], weights=counts) for top in ("top1", "top3", "top10")}
    return tops | {"n": sum(counts)}


def test_structures_that_the_model_has_not_seen(metaid, table, runs):
    learned = {row["inchikey"][:14] for row in table("default", "--table", "structures")}
    for folder in runs:
        listed = parse_rows((folder / "listed.tsv").read_text(encoding="utf-8"))
        write_rows(folder / "unseen.tsv", [row for row in listed if row["inchikey"][:14] not in learned])
    found = pool(metaid, [folder / "ranks.h5" for folder in runs], "unseen.tsv", "all", "metaid")
    assert found["n"] >= 250, "The bundled model has learned these compounds, so the guard needs others."
    assert found["top1"] >= 60  # 63.7
    assert found["top10"] >= 91  # 93.8


def test_formulas_with_the_adduct_given(metaid, runs):
    found = pool(metaid, [folder / "trees.h5" for folder in runs], "truth.tsv", "all", "formula")
    assert found["n"] == 492
    assert found["top1"] >= 96  # 98.0


def test_formulas_and_adducts_of_raw_scans(metaid, reference_data, tmp_path):
    lines = (reference_data / "benchmarks/casmi2022/spectra.mgf").read_text(encoding="utf-8").splitlines()
    (tmp_path / "spectra.mgf").write_text("\n".join(line for line in lines if not line.startswith("ADDUCT=")))
    (tmp_path / "truth.tsv").write_bytes((reference_data / "benchmarks/casmi2022/truth.tsv").read_bytes())
    metaid("parse", tmp_path / "spectra.mgf", "-o", tmp_path / "spectra.h5")
    metaid("fragtree", tmp_path / "spectra.h5", "-o", tmp_path / "trees.h5")
    found = pool(metaid, [tmp_path / "trees.h5"], "truth.tsv", "all", "formula and adduct")
    assert found["top1"] >= 83  # 86.3
    assert found["top3"] >= 95  # 97.6


@pytest.fixture(scope="module")
def best_hits(table, runs):
    """The confidence of each best hit, and whether it is right."""
    hits = []
    for folder in runs:
        truth = parse_rows((folder / "truth.tsv").read_text(encoding="utf-8"))
        answers = {row["feature_id"]: row["inchikey"][:14] for row in truth}
        for row in table(folder / "ranks.h5"):
            hits.append((float(row["confidence"]), row["inchikey"][:14] == answers[row["feature_id"]]))
    return tuple(map(np.array, zip(*hits, strict=True)))


def test_confidence_tells_right_hits_from_wrong_ones(best_hits):
    confidence, right = best_hits
    assert roc_auc_score(right, confidence) >= 0.79  # 0.822
    assert (confidence >= 0.7).sum() >= 55  # 73
    assert right[confidence >= 0.7].mean() >= 0.85  # 0.93


def test_confidence_is_calibrated(best_hits):
    confidence, right = best_hits
    tenths = np.minimum(confidence * 10, 9).astype(int)
    calibration_error = np.abs(np.bincount(tenths, confidence - right)).sum() / len(right)
    assert calibration_error <= 0.15  # 0.122, nearly all from too little confidence
    assert confidence.mean() <= right.mean() + 0.03  # 0.378 and 0.494; too much confidence does more harm
