import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from metaid import data
from metaid.store import hdf5
from metaid.store.database import look_up
from metaid.store.stage import open_stage

CASES = next(Path(__file__).parent.parent.rglob("cand_isotope_label.csv")).parent


@pytest.fixture
def index(metaid, table, tmp_path):
    def run(name):
        messages = metaid("fingerprint", CASES / name, "-o", tmp_path / "db.h5").stderr
        return table(tmp_path / "db.h5"), table(tmp_path / "db.h5", "--table", "refused"), messages

    return run


def test_salts_merge_and_a_permanent_cation_keeps_its_charge(index):
    rows, _, messages = index("cand_salts_cxsmiles.tsv")
    assert [(row["formula"], row["charge"]) for row in rows] == [("C5H14NO", "1"), ("C4H4O4", "0"), ("C11H12N2O2", "0")]
    assert len(rows[2]["name"].split("; ")) == 2
    assert "Read 4 records: 3 structures kept, 1 merged into them, 0 refused" in messages


def test_a_labelled_compound_does_not_replace_its_parent(index):
    (row,), (refused,), messages = index("cand_isotope_label.csv")
    assert float(row["mass"]) == pytest.approx(194.0804, abs=1e-4)
    assert (refused["status"], refused["line"]) == ("isotope_label", "3")
    assert "isotope_label" in messages


def test_a_row_with_shifted_columns_is_refused_by_line(index):
    (row,), (refused,), _ = index("cand_unquoted_inchi.csv")
    assert (row["inchikey"][:14], refused["line"]) == ("YAPQBXQYLJRXSA", "2")


@pytest.mark.parametrize("name", ["cand_excel_semicolon.csv", "cand_blank_titles.sdf"])
def test_isomers_are_kept_with_masses_from_their_structures(index, name):
    rows, _, _ = index(name)
    assert len(rows) == 2
    assert next(float(r["mass"]) for r in rows if r["inchikey"].startswith("YAPQ")) == pytest.approx(180.0647, abs=1e-4)


@pytest.mark.parametrize("text", ["id,smiles\n", "id,smiles\n1,C1CC\n2,[Fe]\n"])
def test_an_empty_database_is_an_error(metaid, tmp_path, text):
    (tmp_path / "in.csv").write_text(text)
    assert (
        "in.csv holds no usable"
        in metaid("fingerprint", tmp_path / "in.csv", "-o", tmp_path / "db.h5", status=1).stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("seed", range(3))
def test_looking_up_by_pages_equals_a_scan(seed):
    with open_stage(data.STRUCTURES) as file:
        masses, keys = (hdf5.read_column(file["structures"], name) for name in ("mass", "inchikey"))
        borders = file["page_mass"][:]
    rng = np.random.default_rng(seed)
    wanted = np.r_[rng.choice(masses, 3), rng.choice(borders, 3), masses[[0, -1]], 1.5, 250.123, 1e6]
    assert list(look_up([data.STRUCTURES], wanted).inchikey) == list(keys[np.isin(masses, wanted)])


def test_fingerprints_of_another_rdkit_are_computed_again(metaid, samples, tmp_path):
    metaid("fingerprint", samples / "truth.tsv", "-o", tmp_path / "db.h5")
    with h5py.File(shutil.copy(tmp_path / "db.h5", tmp_path / "other.h5"), "r+") as file:
        masses, file.attrs["probe"] = file["structures/mass"][:], "other"
        file["structures/fingerprint/key/values"][:] = 0
    own, other = (look_up([tmp_path / name], masses).fingerprints.key.values for name in ("db.h5", "other.h5"))
    np.testing.assert_array_equal(own, other)


def test_the_common_name_comes_first(metaid, table, tmp_path):
    names = ["citrate(3-)", "E330", "sodium citrate", "Citro", "citric acid", "citric acid monohydrate", "Citric Acid"]
    (tmp_path / "in.smi").write_text(
        "smiles\tname\n" + "".join(f"OC(=O)CC(O)(CC(O)=O)C(O)=O\t{name}\n" for name in names)
    )
    metaid("fingerprint", tmp_path / "in.smi", "-o", tmp_path / "db.h5")
    found = table(tmp_path / "db.h5")[0]["name"].split("; ")
    assert (found[0], set(found)) == ("citric acid", set(names[:-1]))
