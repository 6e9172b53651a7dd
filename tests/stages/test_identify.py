import csv
import random
import shutil
import socket

import pytest

from metaid import data

REQUIRED = {
    "spectra": "source feature_id status reason precursor_mz polarity adduct rt_s n_spectra n_peaks inchikey",
    "trees": "source feature_id rank formula adduct score explained_intensity",
    "predictions": "source feature_id formula substructure probability",
    "ranks": "source feature_id rank score confidence formula adduct inchikey smiles name ids",
}


def read_tsv(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def by_feature(rows):
    groups = {}
    for row in rows:
        groups.setdefault(row["feature_id"], []).append(row)
    return groups


@pytest.fixture
def rank(metaid, table, identified, tmp_path):
    def run(*options):
        metaid("rank", identified / "predictions.h5", "-o", tmp_path / "ranks.h5", *options)
        return table(tmp_path / "ranks.h5")

    return run


def test_the_sample_compounds_are_named(identified, samples):
    pairs = list(zip(read_tsv(identified / "features.tsv"), read_tsv(samples / "truth.tsv"), strict=True))
    right = {truth["name"]: found for found, truth in pairs if found["inchikey"][:14] == truth["inchikey"][:14]}
    assert len(right) >= 16
    assert (right["caffeine"]["formula"], right["caffeine"]["adduct"]) == ("C8H10N4O2", "[M+H]+")
    assert (right["choline"]["formula"], right["choline"]["adduct"]) == ("C5H14NO", "[M]+")
    assert "CHEBI:27732" in right["caffeine"]["ids"].split("; ")


@pytest.mark.parametrize("stage", REQUIRED)
def test_tables_have_the_promised_columns(table, identified, stage):
    rows = table(identified / f"{stage}.h5")
    assert set(REQUIRED[stage].split()) <= rows[0].keys()
    assert len(by_feature(rows)) == 20


def test_ranks_follow_scores_and_confidences_add_up_to_at_most_one(rank):
    for rows in by_feature(rank("--top", 0)).values():
        scores, confidences = ([float(row[name]) for row in rows] for name in ("score", "confidence"))
        assert [int(row["rank"]) for row in rows] == list(range(1, len(rows) + 1))
        assert scores == sorted(scores, reverse=True)
        assert sum(confidences) <= 1.001
        assert len({row["inchikey"][:14] for row in rows}) == len(rows)


def test_stage_by_stage_on_two_cores_gives_what_identify_gives(metaid, identified, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("metaid.rank.tasks.TASK_FEATURES", 3)
    monkeypatch.setattr("metaid.stages.kernel.QUERY_ROWS", 7)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    metaid("parse", samples / "queries.mgf", "-o", "spectra.h5")
    metaid("fragtree", "spectra.h5", "-o", "trees.h5", "--jobs", 2)
    metaid("kernel", "trees.h5", "--model", "default", "-o", "kernels.h5", "--jobs", 2)
    metaid("predict", "kernels.h5", "-o", "predictions.h5", "--jobs", 2)
    metaid("rank", "predictions.h5", "-o", "ranks.h5", "--jobs", 2)
    metaid("export", "ranks.h5", "-o", "candidates.tsv")
    assert (tmp_path / "candidates.tsv").read_text() == (identified / "candidates.tsv").read_text()


def test_a_rerun_redoes_only_what_a_setting_changes(metaid, identified, samples, tmp_path):
    folder = shutil.copytree(identified, tmp_path / "results")
    messages = metaid("identify", samples / "queries.mgf", "-o", folder, "--top", 1).stderr
    assert [name for name in REQUIRED if f"{name}.h5 is up to date" in messages] == ["spectra", "trees", "predictions"]
    assert len(read_tsv(folder / "candidates.tsv")) == 20
    assert "the bundled database" in messages


@pytest.mark.parametrize("score", ["platt", "modified-platt", "bayes"])
def test_one_score_orders_the_isomers_of_a_hypothesis(rank, score):
    caffeine = [row for row in rank("--score", score, "--top", 0) if row["formula"] == "C8H10N4O2"]
    values = [float(row[score.replace("-", "_")]) for row in caffeine]
    assert len(values) > 3
    assert values == sorted(values, reverse=True)


def test_min_confidence_filters(rank):
    everything, sure = rank(), rank("--min-confidence", 0.5)
    assert sure == [row for row in everything if float(row["confidence"]) >= 0.5]
    assert 0 < len(sure) < len(everything)


def test_lists_bind_and_their_order_does_not_matter(rank, samples, tmp_path):
    header, *lines = (samples / "candidates.tsv").read_text().splitlines(keepends=True)
    lines = [line for line in lines if not line.startswith("3\t")]
    (tmp_path / "a.tsv").write_text(header + "".join(lines))
    random.Random(0).shuffle(lines)
    (tmp_path / "b.tsv").write_text(header + "".join(lines))
    rows = rank("--candidates", tmp_path / "a.tsv")
    assert rows == rank("--candidates", tmp_path / "b.tsv")
    listed = {(row["feature_id"], row["smiles"]) for row in read_tsv(tmp_path / "a.tsv")}
    assert {(row["feature_id"], row["smiles"]) for row in rows} <= listed
    assert by_feature(rows).keys() == {str(number) for number in range(1, 21)} - {"3"}


def test_a_lone_poor_candidate_is_not_confident(rank, tmp_path):
    (tmp_path / "db.smi").write_text("NNC(=O)c1ccc(cc1)C(=O)NN terephthalohydrazide\n")
    (row,) = rank("--db", tmp_path / "db.smi")
    assert (row["feature_id"], row["formula"]) == ("1", "C8H10N4O2")
    assert float(row["confidence"]) < 0.1


def test_databases_merge_and_keep_their_columns(rank, tmp_path):
    (tmp_path / "ours.csv").write_text("id,smiles,shelf,score\n=A1,CN1C=NC2=C1C(=O)N(C)C(=O)N2C.O,B7,high\n")
    caffeine = rank("--db", "default", "--db", tmp_path / "ours.csv")[0]
    assert caffeine["ids"].startswith("'=A1; CHEBI:")
    assert (caffeine["shelf"], caffeine["db_score"]) == ("B7", "high")


def test_features_without_a_hit_keep_their_row_and_formula(metaid, samples, tmp_path):
    first = (samples / "queries.mgf").read_text().split("END IONS")[0] + "END IONS\n"
    (tmp_path / "in.mgf").write_text(first + "BEGIN IONS\nTITLE=heavy\nPEPMASS=2000.5\nCHARGE=1+\n100.1 5\nEND IONS\n")
    (tmp_path / "db.smi").write_text("CCO ethanol\n")
    messages = metaid("identify", tmp_path / "in.mgf", "--db", tmp_path / "db.smi", "-o", tmp_path / "out").stderr
    caffeine, heavy = read_tsv(tmp_path / "out/features.tsv")
    assert (caffeine["status"], caffeine["formula"], caffeine["inchikey"]) == ("ok", "C8H10N4O2", "")
    assert heavy["status"] != "ok"
    assert "1 had no candidate for their best formula" in messages
    assert read_tsv(tmp_path / "out/candidates.tsv") == []


def test_a_run_with_nothing_to_search_fails_and_keeps_the_reasons(metaid, tmp_path):
    (tmp_path / "in.mgf").write_text("BEGIN IONS\nPEPMASS=2000.5123\nCHARGE=1+\n100.1234 5\nEND IONS\n")
    assert "No feature could be searched" in metaid("identify", tmp_path / "in.mgf", "-o", tmp_path, status=1).stderr
    assert [row["status"] for row in read_tsv(tmp_path / "features.tsv")] == ["too_heavy"]


def test_mistakes_name_their_cure(metaid, identified, trained, samples, tmp_path):
    def error(*arguments):
        return metaid(*arguments, "-o", tmp_path / "out.h5", status=1).stderr

    predictions = identified / "predictions.h5"
    assert "Run first: metaid kernel" in error("predict", identified / "trees.h5")
    assert "Run first: metaid parse" in error("fragtree", samples / "queries.mgf")
    assert "was made with the model" in error("rank", predictions, "--model", trained / "model.h5")
    assert "Run first: metaid fingerprint" in error("rank", predictions, "--db", data.MODEL)
    (tmp_path / "lists.tsv").write_text("feature_id\tsmiles\nother\tCCO\n")
    assert "names none of the features" in error("rank", predictions, "--candidates", tmp_path / "lists.tsv")
    assert not (tmp_path / "out.h5").exists()


def test_the_bundled_files_fit_their_limit_and_name_no_folder(metaid):
    assert data.MODEL.stat().st_size + data.STRUCTURES.stat().st_size <= 40e6
    for path in (data.MODEL, data.STRUCTURES):
        sources = [line for line in metaid("info", path).stdout.splitlines() if line.startswith("from ")]
        assert sources
        assert not any("/" in line for line in sources)
