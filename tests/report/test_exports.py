"""Exports, as other programs read them."""

import csv
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matchms import importing
from pyteomics import mgf
from pyteomics.mztab import MzTab
from rdkit import Chem

from metaid import read_table
from metaid.chem.formula import parse_formula
from metaid.formats.tables.feature_table import read_feature_table
from metaid.store import hdf5
from metaid.store.stage import open_stage
from tests.report.support import ODD_ID, ODD_NAMES, ODD_SOURCE

ONE_LINE_NAMES = [re.sub(r"\s", " ", name) for name in ODD_NAMES.values()]


@pytest.fixture
def export(metaid, tmp_path):
    def run(folder, name, *options):
        metaid("export", folder / "ranks.h5", "-o", tmp_path / name, *options)
        return tmp_path / name

    return run


def features_of(folder):
    return list(read_table(folder / "ranks.h5", "features"))


def read_mztab(path):
    """pyteomics casts what it can, which spoils names that start with a bracket."""
    with path.open(encoding="utf-8") as stream:
        read = MzTab(stream, table_format="dict")
    tables = read.small_molecule_table, read.small_molecule_feature_table, read.small_molecule_evidence_table
    return read, *(table["rows"] for table in tables)


def test_pyteomics_reads_mztab(export, identified):
    path = export(identified, "a.mzTab", "--top", 0)
    read, molecules, features, evidence = read_mztab(path)
    assert (read.version, read.variant) == ("2.0.0-M", "M")
    for ours, molecule, feature in zip(features_of(identified), molecules, features, strict=True):
        assert (molecule["smiles"], molecule["chemical_formula"]) == (ours["smiles"], ours["hit_formula"])
        assert molecule["best_id_confidence_value"] == pytest.approx(ours["confidence"], abs=1e-4)
        assert Chem.InchiToInchiKey(molecule["inchi"])[:14] == ours["inchikey"][:14]
        assert (feature["exp_mass_to_charge"], feature["retention_time_in_seconds"]) == (
            ours["precursor_mz"],
            ours["rt_s"],
        )
        assert evidence[int(str(feature["SME_ID_REFS"]).split("|")[0]) - 1]["smiles"] == ours["smiles"]
    prefixes = {value for key, value in read.metadata.items() if key.endswith("-prefix")}
    for ours, theirs in zip(read_table(identified / "ranks.h5"), evidence, strict=True):
        assert theirs["id_confidence_measure[2]"] == pytest.approx(ours["score"], abs=2e-4)
        assert theirs["theoretical_mass_to_charge"] == pytest.approx(theirs["exp_mass_to_charge"], abs=0.01)
        assert theirs["database_identifier"].split(":")[0] in prefixes
    lines = [line.split("\t") for line in path.read_text("utf-8").splitlines() if line]
    assert list(dict.fromkeys(line[0] for line in lines)) == ["MTD", "SMH", "SML", "SFH", "SMF", "SEH", "SME"]
    assert all(all(line) for line in lines) and len({(line[0], len(line)) for line in lines}) == 7


def test_rdkit_reads_sdf(export, identified):
    expected = [row for row in read_table(identified / "ranks.h5") if row["rank"] <= 2]
    for ours, mol in zip(expected, Chem.SDMolSupplier(export(identified, "a.sdf", "--top", 2)), strict=True):
        assert Chem.MolToSmiles(mol) == Chem.CanonSmiles(ours["smiles"])  # with no geometry made up
        assert (mol.GetProp("FEATURE_ID"), mol.GetProp("NAME")) == (ours["feature_id"], ours["name"])
        assert float(mol.GetProp("CONFIDENCE")) == pytest.approx(ours["confidence"], abs=1e-4)
    sure = Chem.SDMolSupplier(export(identified, "b.sdf", "--min-confidence", 0.5))
    assert len(sure) == sum(row["confidence"] >= 0.5 for row in features_of(identified))


@pytest.mark.parametrize("name", ["a.mgf", "a.msp"])
def test_spectra_come_back_as_they_were(metaid, export, identified, tmp_path, name):
    metaid("parse", export(identified, name), "-o", tmp_path / "back.h5")
    keys = ("feature_id", "precursor_mz", "rt_s", "polarity", "n_peaks", "smiles")
    for ours, back in zip(features_of(identified), read_table(tmp_path / "back.h5"), strict=True):
        assert [back[key] for key in (*keys, "adduct")] == [ours[key] for key in (*keys, "hit_adduct")]


@pytest.mark.parametrize("name", ["a.mgf", "a.msp"])
def test_matchms_reads_spectra(export, identified, odd_run, name):
    for folder in (identified, odd_run):
        with open_stage(folder / "ranks.h5") as file:
            mz, intensity = (hdf5.read_column(file["features"], column) for column in ("mz", "intensity"))
        rows = [row for row in features_of(folder) if row["precursor_mz"]]
        spectra = importing.load_spectra(str(export(folder, name)))
        for row, (ours, spectrum) in enumerate(zip(rows, spectra, strict=True)):
            assert np.array_equal(spectrum.peaks.mz, mz[row])
            assert np.array_equal(spectrum.peaks.intensities.astype(np.float32), intensity[row])
            keys = ("feature_id", "precursor_mz", "retention_time", "ionmode", "smiles", "inchikey")
            assert [spectrum.get(key) for key in keys] == [
                ours[key] for key in ("feature_id", "precursor_mz", "rt_s", "polarity", "smiles", "inchikey")
            ]
            if ours["name"]:
                assert spectrum.get("compound_name") == re.sub(r"\s", " ", ours["name"])
                assert (spectrum.get("formula"), spectrum.get("adduct")) == (ours["hit_formula"], ours["hit_adduct"])


def test_trees_as_json_and_svg(export, identified):
    trees = json.loads(export(identified, "a.json", "--top", 0).read_text("utf-8"))
    for ours, tree in zip(read_table(identified / "ranks.h5", "formulas"), trees, strict=True):
        assert all(tree[key] == ours[key] for key in ("feature_id", "rank", "formula", "adduct"))
        assert len(tree["fragments"]) == ours["n_fragments"] + 1
        for fragment in tree["fragments"][1:]:
            if "-" not in fragment["loss"]:
                parent = tree["fragments"][fragment["parent"]]
                assert parse_formula(fragment["formula"] + fragment["loss"]) == parse_formula(parent["formula"])
    [caffeine] = json.loads(export(identified, "b.json", "--id", 1).read_text("utf-8"))
    texts = list(ElementTree.parse(export(identified, "a.svg", "--id", 1)).getroot().itertext())
    assert all(f"{fragment['mz']:.2f}"[:-1] in " ".join(texts) for fragment in caffeine["fragments"])
    assert "C₈H₁₁N₄O₂⁺" in texts


def test_markup_stays_text_in_every_format(metaid, export, odd_run, tmp_path):
    mols = list(Chem.SDMolSupplier(export(odd_run, "a.sdf")))
    assert [mol.GetProp("NAME").strip() for mol in mols] == ONE_LINE_NAMES
    assert mols[0].GetProp("FEATURE_ID") == ODD_ID
    with mgf.MGF(str(export(odd_run, "a.mgf")), encoding="utf-8") as spectra:
        fields = [spectrum["params"] for spectrum in spectra]
    assert [one.get("name") for one in fields] == [*ONE_LINE_NAMES, None] and fields[0]["feature_id"] == ODD_ID
    metaid("parse", export(odd_run, "a.msp"), "-o", tmp_path / "back.h5")
    assert [row["name"] for row in read_table(tmp_path / "back.h5")][:4] == ONE_LINE_NAMES
    molecules = read_mztab(export(odd_run, "a.mztab"))[1]
    assert [row["chemical_name"] for row in molecules] == [ONE_LINE_NAMES[0], "'=1+1", "$$$$", "a¦b c END IONS", None]
    assert (molecules[0]["opt_global_feature_id"], molecules[0]["opt_global_source"]) == (ODD_ID, ODD_SOURCE)
    assert json.loads(export(odd_run, "a.json").read_text("utf-8"))[0]["feature_id"] == ODD_ID
    assert f"{ODD_ID} ({ODD_SOURCE})" in "".join(ElementTree.parse(export(odd_run, "a.svg")).getroot().itertext())
    with export(odd_run, "a.csv", "--table", "features").open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["name"] for row in rows[:3]] == [ONE_LINE_NAMES[0], "'=1+1", "$$$$"] and rows[0]["feature_id"] == ODD_ID


def write_quant(path, rows, mz_shift=0.0, rt_shift=0.0):
    """As MZmine does, with a trailing comma; in reverse, and with a feature that has no spectrum."""
    lines = [f"{r['feature_id']},{r['precursor_mz'] + mz_shift},{r['rt_s'] / 60 + rt_shift},10,30," for r in rows[::-1]]
    header = "row ID,row m/z,row retention time,a.mzML Peak area,b.mzML Peak area,"
    path.write_text("\n".join([header, *lines, "999,500.10,1.50,1.0E7,0,"]))
    return path


def test_a_feature_table_keeps_its_rows_and_gains_the_hits(export, identified, tmp_path):
    rows = features_of(identified)
    quant = write_quant(tmp_path / "quant.csv", rows)
    named = export(identified, "named.csv", "--features", quant)
    lines = named.read_text("utf-8").splitlines()
    assert all(new.startswith(old) for new, old in zip(lines, quant.read_text().splitlines(), strict=True))
    added = list(csv.DictReader(lines))
    assert [row["metaid_inchikey"] for row in added] == [*(row["inchikey"] for row in rows[::-1]), ""]
    assert added[-1]["metaid_status"] == "no_spectrum"
    assert export(identified, "again.csv", "--features", named).read_bytes() == named.read_bytes()
    assert np.array_equal(read_feature_table(named).values, read_feature_table(quant).values)
    _, molecules, *_ = read_mztab(export(identified, "a.mztab", "--features", quant))
    assert [row["abundance_study_variable[1]"] for row in molecules] == [20] * len(rows) + [5e6]


def test_an_msdial_table_keeps_the_rows_above_its_header(export, identified, tmp_path):
    rows = features_of(identified)
    above = [f"\t\t\t\t{key}\t{a}\t{b}" for key, a, b in [("Class", "x", "y"), ("File type", "Sample", "Sample")]]
    header = "Alignment ID\tAverage Rt(min)\tAverage Mz\tMetabolite name\tMS/MS spectrum\ta\tb"
    body = [f"{row['feature_id']}\t{row['rt_s'] / 60}\t{row['precursor_mz']}\tUnknown\tnull\t1\t2" for row in rows]
    (tmp_path / "height.txt").write_text("\n".join([*above, header, *body]))
    named = export(identified, "named.txt", "--features", tmp_path / "height.txt")
    lines = named.read_text("utf-8").splitlines()
    assert all(new.startswith(old) for new, old in zip(lines, [*above, header, *body], strict=True))
    assert [row["metaid_smiles"] for row in csv.DictReader(lines[2:], delimiter="\t")] == [r["smiles"] for r in rows]
    assert list(read_feature_table(named).samples) == ["a", "b"]


@pytest.mark.parametrize("shift", [{"mz_shift": 1.0}, {"rt_shift": 2.0}])
def test_a_table_of_another_run_is_refused(metaid, identified, tmp_path, shift):
    quant = write_quant(tmp_path / "quant.csv", features_of(identified), **shift)
    result = metaid("export", identified / "ranks.h5", "--features", quant, "-o", tmp_path / "a.csv", status=1)
    assert "not from the same run" in result.stderr and not (tmp_path / "a.csv").exists()


@pytest.mark.parametrize(
    ("stage", "arguments", "message"),
    [
        ("ranks.h5", ["a.xlsx"], "must be one of"),
        ("ranks.h5", ["a.tsv", "--top", 1], "--top does not apply"),
        ("ranks.h5", ["a.sdf", "--id", "x", "--force"], "no feature 'x'"),
        ("trees.h5", ["a.sdf", "--force"], "metaid rank"),
        ("ranks.h5", ["queries.mgf"], "or has its name"),
    ],
)
def test_mistakes_are_named_and_cost_no_file(metaid, identified, tmp_path, stage, arguments, message):
    (output := tmp_path / arguments[0]).write_text("mine")
    assert message in metaid("export", identified / stage, "-o", output, *arguments[1:], status=1).stderr
    assert output.read_text() == "mine"
