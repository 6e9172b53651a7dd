"""A model carries what its predictions depend on."""

import json
import shutil

import h5py
import pytest

from metaid.fragtree.search.settings import ADDUCT_SHARES


def test_formulas_follow_the_models_adduct_shares_and_not_the_codes(
    metaid, table, trained, identified, tmp_path, monkeypatch
):
    def formulas(model):
        metaid("fragtree", identified / "spectra.h5", "--model", model, "-j", 1, "--force", "-o", tmp_path / "trees.h5")
        return table(tmp_path / "trees.h5")

    before = formulas(trained / "model.h5")
    for adduct in ADDUCT_SHARES:
        monkeypatch.setitem(ADDUCT_SHARES, adduct, 0.5)
    assert formulas(trained / "model.h5") == before
    with h5py.File(shutil.copy(trained / "model.h5", tmp_path), "r+") as file:
        shares = json.loads(file["tree_model"].attrs["adduct_shares"])
        file["tree_model"].attrs["adduct_shares"] = json.dumps(dict.fromkeys(shares, 0.5))
    assert formulas(tmp_path / "model.h5") != before


@pytest.mark.parametrize("option", ["--model", "--db"])
def test_a_file_from_another_standardiser_is_refused(metaid, trained, samples, tmp_path, option):
    metaid("fingerprint", samples / "truth.tsv", "-o", tmp_path / "db.h5")
    path = shutil.copy(trained / "model.h5", tmp_path) if option == "--model" else tmp_path / "db.h5"
    with h5py.File(path, "r+") as file:
        file.attrs["parameters"] = json.dumps(json.loads(file.attrs["parameters"]) | {"standardiser": "other-2"})
    result = metaid("identify", samples / "queries.mgf", option, path, "-o", tmp_path / "out", status=1)
    assert "standardiser other-2" in result.stderr
