import pytest
from rdkit import Chem

from metaid.chem.structure import StructureError, standardise
from metaid.core.errors import InputError
from metaid.formats.structures.records import read_structures
from tests.formats.support import CASES, read_expectations, save

ETHANOL = "InChI=1S/C2H6O/c1-2-3/h3H,2H2,1H3"
KEY = "LFQSCWFLJHTTHZ-UHFFFAOYSA-N"


def outcomes(name):
    def outcome(record):
        try:
            structure = standardise(record.notation)
        except StructureError as error:
            return f"line {record.line}" if record.problem else error.status
        return structure.formula + "+" * structure.charge, structure.inchikey[:14]

    return [outcome(record) for record in read_structures(CASES / name)]


THEOBROMINE, THEOPHYLLINE = ("C7H8N4O2", "YAPQBXQYLJRXSA"), ("C7H8N4O2", "ZFXYFBGIUFBOJW")
TRYPTOPHAN = ("C11H12N2O2", "QIVBCDIJIAJPQS")
OUTCOMES = {
    "cand_salts_cxsmiles.tsv": [("C5H14NO+", "OEYIOHPDSNJKLS"), TRYPTOPHAN, TRYPTOPHAN, ("C4H4O4", "VZCYOOQTPOCHFL")],
    "cand_isotope_label.csv": [("C8H10N4O2", "RYYVLZVUVIJVGH"), "isotope_label"],
    "cand_unquoted_inchi.csv": ["line 2", THEOBROMINE],
    "cand_excel_semicolon.csv": [THEOBROMINE, THEOPHYLLINE],
    "cand_blank_titles.sdf": [THEOBROMINE, THEOPHYLLINE],
}


@pytest.mark.parametrize("name", [name for name in read_expectations(CASES / "expected.tsv") if "cand_" in name])
def test_cases(name):
    assert outcomes(name) == OUTCOMES[name]


def test_public_tables(reference_data):
    folder = reference_data / "formats/public"
    for name, expected in read_expectations(folder / "expected_tables.tsv").items():
        notations = [record.notation for record in read_structures(folder / name)]
        mols = [(Chem.MolFromMolBlock if "\n" in text else Chem.MolFromSmiles)(text) for text in notations]
        keys = [Chem.MolToInchiKey(mol)[:14] for mol in mols]
        found = {
            "rows": len(notations),
            "rdkit_parsed": len(list(filter(None, mols))),
            "distinct_inchikey14": len(set(keys)),
            "multi_component": sum(len(Chem.GetMolFrags(mol)) > 1 for mol in mols),
            "net_charged": sum(Chem.GetFormalCharge(mol) != 0 for mol in mols),
            "first_inchikey14": keys[0],
        }
        assert {column: str(value) for column, value in found.items()} == {c: expected[c] for c in found}, name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CCO\n", ("", "", "CCO")),
        ("CCO E1\nCCN E2\n", ("E1", "", "CCO")),
        ("CCO ethyl alcohol, pure\nCCN amine\n", ("ethyl alcohol, pure", "ethyl alcohol, pure", "CCO")),
        ("E1 CCO\nE2 CCN\n", ("E1", "", "CCO")),
        ("E1\tCCO\tethanol\n", ("E1", "ethanol", "CCO")),
        ("# my list\nCC=CC |c:1,3| B1\n", ("B1", "", "CC=CC |c:1,3|")),
        ("SMILES Name\nCCO ethyl alcohol\n", ("", "ethyl alcohol", "CCO")),
        ("CCO,E1,ethanol\nCCN,E2,amine\n", ("E1", "ethanol", "CCO")),
        (f"{ETHANOL}\n", ("", "", ETHANOL)),
        (f"inchi\n{ETHANOL}\n", ("", "", ETHANOL)),
        (f"id,inchi\nE1,{ETHANOL}\n", ("E1", "", ETHANOL)),
        (f"smiles\tInChI\nN/A\t{ETHANOL}\n", ("", "", ETHANOL)),
        ("identifier,canonical_smiles,name\nCNP1.0,CCO,ethanol\n", ("CNP1.0", "ethanol", "CCO")),
        ("My compounds\n\nCompound_CID;Name;SMILES\n702;ethanol;CCO\n", ("702", "ethanol", "CCO")),
    ],
)
def test_dialects(tmp_path, text, expected):
    record = next(read_structures(save(tmp_path / "list", text)))
    assert (record.id, record.name, record.notation, record.problem) == (*expected, "")


def test_feature_id_and_source_are_extra_columns(tmp_path):
    [record] = read_structures(save(tmp_path / "a", "Feature ID,SOURCE,smiles,Score\n7,a.mgf,CCO,3\n"))
    assert (record.id, record.extra) == ("", {"feature_id": "7", "source": "a.mgf", "Score": "3"})


@pytest.mark.parametrize("header", ["", "InChIKey\n"])
def test_keys_alone(tmp_path, header):
    [record] = read_structures(save(tmp_path / "a", f"{header}{KEY}\n"))
    assert (record.inchikey, record.notation) == (KEY, "")


def test_a_cut_sdf_record_is_reported(tmp_path):
    text = (CASES / "cand_blank_titles.sdf").read_text()
    first, second = read_structures(save(tmp_path / "a", text[:-300]))
    assert (first.id, first.name, first.problem) == ("X1", "theobromine", "")
    assert "cut short" in second.problem


def test_a_table_without_structures_is_refused(tmp_path):
    with pytest.raises(InputError, match="no column of structures"):
        list(read_structures(save(tmp_path / "a", "name,mass\nethanol,46\n")))
