import h5py
import numpy as np
import pytest

from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.spectra.features import Features
from metaid.stages import fragtree
from metaid.store import hdf5
from metaid.store.outputs import create_stage
from metaid.store.recipe import Recipe, read_recipe
from metaid.store.stage import open_stage
from metaid.store.trees import read_references, read_tree_model
from tests.fragtree.builders import CAFFEINE, CITRATE, COMPOUNDS, features_of, named, record_of, row_of


@pytest.fixture
def spectra(tmp_path):
    def write(*rows):
        with create_stage(tmp_path / "spectra.h5", Recipe("spectra", {}, [])) as file:
            hdf5.write(file, "features", features_of(*rows))
        return tmp_path / "spectra.h5"

    return write


def read(path):
    with open_stage(path) as file:
        tables = hdf5.read(file, "features", Features), hdf5.read(file, "hypotheses", Hypotheses)
        return *tables, file["tolerance_ppm"][:]


def best(hypotheses):
    return named(hypotheses.take(np.diff(hypotheses.feature, prepend=-1) > 0))


def test_every_feature_is_carried_forward(metaid, spectra, tmp_path):
    path, output = spectra(row_of(CAFFEINE, adduct="[M+2H]2+"), *map(row_of, COMPOUNDS)), tmp_path / "trees.h5"
    assert "8 of 9 features; set aside: 1 multiply_charged" in metaid("fragtree", path, "-o", output).stderr
    features, hypotheses, tolerance_ppm = read(output)
    assert features.feature_id.tolist() == list("012345678")
    assert set(hypotheses.feature) == set(range(1, 9))
    assert best(hypotheses) == [compound[:2] for compound in COMPOUNDS]
    assert tolerance_ppm.tolist() == [10] * 9
    assert read_recipe(output, "trees").source("model")
    assert "up to date" in metaid("fragtree", path, "-o", output).stderr
    metaid("fragtree", path, "-o", output, "--ppm", 7)
    assert read(output)[2].tolist() == [7] * 9


def test_results_depend_on_neither_jobs_nor_blocks(spectra, tmp_path, monkeypatch):
    path = spectra(*(row_of(compound, source=source) for compound in COMPOUNDS * 2 for source in "ab"))
    fragtree.compute_trees(path, tmp_path / "one.h5", jobs=1)
    monkeypatch.setattr(fragtree, "_BLOCK", 1)
    fragtree.compute_trees(path, tmp_path / "many.h5", jobs=3)
    one, many = read(tmp_path / "one.h5")[1], read(tmp_path / "many.h5")[1]
    assert (one.feature.tolist(), one.score.tolist()) == (many.feature.tolist(), many.score.tolist())
    assert one.tree.parent.values.tolist() == many.tree.parent.values.tolist()


def test_only_the_ion_traps_file_is_refused(metaid, spectra, tmp_path):
    rough = [row_of(compound, source="trap.mgf", mz=row_of(compound)["mz"] + 0.1234) for compound in COMPOUNDS]
    result = metaid("fragtree", spectra(row_of(CAFFEINE), *rough), "-o", tmp_path / "trees.h5")
    assert "Warning: trap.mgf: The fragment masses in this file are not accurate" in result.stderr
    assert read(tmp_path / "trees.h5")[0].status.tolist() == ["ok"] + ["unit_resolution"] * 8


@pytest.mark.parametrize("rows", [[], [row_of(CAFFEINE, status="bad_record")]])
def test_a_file_without_usable_features_gives_no_hypotheses(metaid, spectra, tmp_path, rows):
    metaid("fragtree", spectra(*rows), "-o", tmp_path / "trees.h5")
    assert [len(table) for table in read(tmp_path / "trees.h5")] == [len(rows), 0, len(rows)]


def test_a_small_library_inherits_and_serves_as_a_model(metaid, spectra, tmp_path):
    unexplained = record_of(CITRATE, instrument="other", mz=[77.777], intensity=[1])
    path, trees = spectra(unexplained, *map(record_of, COMPOUNDS * 2)), tmp_path / "reference.h5"
    assert "come from the bundled model" in metaid("fragtree", path, "--reference", "-o", trees).stderr
    features, hypotheses, _ = read(trees)
    assert features.status.tolist() == ["ok"] * 8 + ["unexplained"]
    assert (features.n_spectra[0], features.mz.lengths[-1]) == (2, 0)
    assert named(hypotheses) == [compound[:2] for compound in COMPOUNDS]
    assert "ranker" in read_tree_model(trees).inherited
    assert len(read_references(trees).features) == 8
    metaid("fragtree", spectra(row_of(CITRATE)), "--model", trees, "-o", tmp_path / "trees.h5")
    assert best(read(tmp_path / "trees.h5")[1]) == [CITRATE[:2]]
    with h5py.File(trees, "r+") as file:
        file["tree_model"].attrs["scoring"] = '"a-later-one"'
    assert "Upgrade" in metaid("fragtree", path, "--model", trees, "-o", tmp_path / "trees.h5", status=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--reference"], "no record fit for training; set aside: 1 no_structure"),
        (["--reference", "--elements", "CHO"], "Leave out"),
        (["--model", "missing.h5"], "missing.h5 does not exist"),
        (["--ppm", "nan"], "--ppm is nan"),
    ],
)
def test_mistakes_are_explained(metaid, spectra, tmp_path, options, message):
    assert message in metaid("fragtree", spectra(row_of(CAFFEINE)), "-o", tmp_path / "t.h5", *options, status=1).stderr
    assert not (tmp_path / "t.h5").exists()
