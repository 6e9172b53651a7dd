import shutil

import numpy as np
import pytest

from metaid import data
from metaid.kernels.matrix import mixed_matrix
from metaid.kernels.terms import KernelRows, Landmarks, Mixture
from metaid.store import hdf5
from metaid.store.stage import open_stage
from metaid.svm.validation import Folds
from tests.stages.test_shards import contents


def top1(metaid, *arguments):
    return float(metaid("evaluate", *arguments).stdout.splitlines()[1].split("\t")[3])


def test_a_small_library_trains_and_says_what_it_inherits(metaid, trained, samples, tmp_path):
    info = metaid("info", trained / "model.h5").stdout
    assert all(words in info for words in ("kernel weights", "mean F1", "the fragment model", "leaves out the SVMs"))
    metaid("identify", samples / "queries.mgf", "--model", trained / "model.h5", "-o", tmp_path)
    assert top1(metaid, tmp_path / "ranks.h5", "--truth", samples / "truth.tsv") >= 70


def test_a_model_on_landmarks_with_its_own_cross_sections(metaid, table, trained, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("metaid.kernels.landmarks.ALL_UP_TO", 30)
    monkeypatch.setattr("metaid.kernels.landmarks.USUAL_LANDMARKS", 25)
    lines = [
        f"{row['smiles']};M+H;{300 + number},5"
        for number, row in enumerate(table(data.MODEL, "--table", "structures")[:150])
    ]
    (tmp_path / "ccs.csv").write_text("\n".join(["SMILES;Adduct;CCS", *lines]))
    assert "on 12 landmarks" in metaid("kernel", trained / "trees.h5", "--landmarks", 12, "-o", "kernels.h5").stderr
    assert "on 25 landmarks" in metaid("kernel", trained / "trees.h5", "-o", "kernels.h5").stderr
    inputs = "kernels.h5", trained / "fingerprints.h5", "--ccs", "ccs.csv"
    assert "Cross sections: 150 values" in metaid("train", *inputs, "--jobs", 1, "-o", "model.h5").stderr
    for number in (1, 2):
        metaid("train", *inputs, "--shard", f"{number}/2", "-o", f"{number}.h5")
    metaid("merge", "1.h5", "2.h5", "-o", "merged.h5")
    np.testing.assert_equal(contents("merged.h5"), contents("model.h5"))
    metaid("identify", samples / "queries.mgf", "--model", "model.h5", "--no-report", "-o", "out")
    assert top1(metaid, "out/ranks.h5", "--truth", samples / "truth.tsv") >= 70
    (tmp_path / "ccs.csv").write_text("smiles,adduct,ccs\nCCO,[M+H]+,1.05")
    assert "line 2: '1.05' is no cross section" in metaid("train", *inputs, "-o", "x.h5", status=1).stderr


def test_training_and_queries_use_the_same_kernel(trained):
    with open_stage(trained / "model.h5") as model, open_stage(trained / "kernels.h5") as file:
        landmarks, mixture = hdf5.read(model, "landmarks", Landmarks), hdf5.read(model, "mixture", Mixture)
        stored = mixed_matrix(lambda rows: file["kernels"][rows, :, : rows.stop], mixture, 1)
    np.testing.assert_allclose(stored, KernelRows(landmarks).mixed(landmarks.profiles, mixture), atol=3e-3)
    np.testing.assert_allclose(stored.diagonal(), 1, atol=5e-3)


def test_a_model_that_moved_is_found_beside_its_results(metaid, trained, identified, tmp_path):
    first = tmp_path / "first"
    first.mkdir()
    shutil.copy(trained / "model.h5", first)
    metaid("kernel", identified / "trees.h5", "--model", first / "model.h5", "-o", first / "kernels.h5")
    moved = first.rename(tmp_path / "moved")
    metaid("predict", moved / "kernels.h5", "-o", moved / "predictions.h5")
    (moved / "model.h5").unlink()
    assert "Name it with --model" in metaid("rank", moved / "predictions.h5", "-o", moved / "r.h5", status=1).stderr


def test_files_of_different_libraries_are_refused(metaid, trained, samples, tmp_path):
    metaid("parse", samples / "library.msp", "--exclude", samples / "truth.tsv", "-o", tmp_path / "less.h5")
    metaid("fingerprint", tmp_path / "less.h5", "-o", tmp_path / "bits.h5")
    result = metaid("train", trained / "kernels.h5", tmp_path / "bits.h5", "-o", tmp_path / "model.h5", status=1)
    assert "not made from the same library" in result.stderr


@pytest.mark.parametrize("seed", range(5))
def test_folds_never_split_a_structure_and_remeasured_ones_stay_in_training(seed):
    keys = np.random.default_rng(seed).integers(0, 200, 500).astype("S14")
    folds = Folds.of(keys)
    assert (folds.own.sum(axis=0) == 1).all()
    for own, hidden in zip(folds.own, folds.hidden, strict=True):
        assert not set(keys[own]) & set(keys[~own])
        assert set() < set(keys[hidden & ~own]) <= set(keys[~hidden])


def test_a_real_library_fits_its_own_ranker_and_is_compared_on_held_out_compounds(
    metaid, reference_data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("metaid.training.candidate_lists._MOST_QUERIES", 240)
    library = reference_data / "library/open/cbio.mgf.gz"
    metaid("parse", library, "--hold-out", 0.08, "--held-out", "queries.h5", "-o", "library.h5")
    metaid("fragtree", "library.h5", "--reference", "-o", "trees.h5")
    metaid("kernel", "trees.h5", "--kernels", "PPK + NI + CSC + RLI*CEC", "-o", "kernels.h5")
    metaid("fingerprint", "library.h5", "-o", "fingerprints.h5")
    messages = metaid("train", "kernels.h5", "fingerprints.h5", "--weights", "alignf", "-o", "model.h5").stderr
    assert "new compounds" in messages
    assert "leaves out the SVMs" not in messages
    for name, model in (("a", "default"), ("b", "model.h5")):
        metaid("identify", "queries.h5", "--model", model, "--db", "default", "-o", name, "--no-report")
    subsets = {line.split("\t")[0] for line in metaid("evaluate", "a/ranks.h5", "b/ranks.h5").stdout.splitlines()}
    assert "seen by A only" in subsets
    assert not subsets & {"seen by B only", "seen by both"}
