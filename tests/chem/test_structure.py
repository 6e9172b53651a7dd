import pytest
from rdkit import Chem

from metaid.chem.formula import format_formula, formula_mass, formula_vector, parse_formula, unsaturation
from metaid.chem.structure import StructureError, standardise

CONVENTIONAL = [
    "CC(=O)Nc1ccc(O)cc1",
    "CCNc1nc(Cl)nc(NC(C)C)n1",
    "O=c1cc[nH]c(=O)[nH]1",
    "NC(=O)N1c2ccccc2C=Cc2ccccc21",
    "Nc1nc2nc[nH]c2c(=O)[nH]1",
    "Nc1ccc(S(=O)(=O)Nc2ncccn2)cc1",
    "Cc1n[nH]c2ccccc12",
    "CS(C)=O",
    "O=[N+]([O-])c1ccccc1",
    "C[N+](C)(C)CC(O)CC(=O)[O-]",
    "C[N+](C)(C)CCO",
    "CC(C)CC(NC(=O)CNC(=O)C(N)CS)C(=O)O",
]


@pytest.mark.parametrize("smiles", CONVENTIONAL)
def test_every_notation_gives_the_conventional_form(smiles):
    mol = Chem.MolFromSmiles(smiles)
    inchi = Chem.MolToInchi(mol)
    odd_tautomer = Chem.MolToSmiles(Chem.MolFromInchi(inchi))
    for notation in (inchi, odd_tautomer, Chem.MolToMolBlock(mol), *Chem.MolToRandomSmilesVect(mol, 5, 1)):
        assert standardise(notation).smiles == Chem.CanonSmiles(smiles)


@pytest.mark.parametrize(
    ("notation", "formula", "charge"),
    [
        ("CC(=O)[O-].[Na+]", "C2H4O2", 0),
        ("CC(=O)O[Na]", "C2H4O2", 0),
        ("[Cl-].C[NH3+]", "CH5N", 0),
        ("C[N+](C)(C)CCO.OC(C(O)C(O)=O)C([O-])=O", "C5H14NO", 1),
        ("C[N+](C)(C)CC(=O)O.[Cl-]", "C5H11NO2", 0),
        ("OC(=O)/C=C/C(O)=O |t:3|", "C4H4O4", 0),
    ],
)
def test_salts_give_their_parent(notation, formula, charge):
    structure = standardise(notation)
    assert (structure.formula, structure.charge) == (formula, charge)


def test_stereoisomers_are_one_structure():
    assert standardise("C[C@H](N)C(=O)O").inchikey == standardise("C[C@@H](N)C(=O)O").inchikey


@pytest.mark.parametrize(
    ("notation", "status"),
    [
        ("", "bad_structure"),
        ("C O", "bad_structure"),
        ("InChI=1S/nonsense", "bad_structure"),
        ("CC*", "generic_structure"),
        ("[2H]C([2H])([2H])O", "isotope_label"),
        ("C" * 256, "too_large"),
        ("C" * 100_000, "too_large"),
    ],
    ids=lambda value: value[:20],
)
def test_unusable_structures_are_named(notation, status):
    with pytest.raises(StructureError) as raised:
        standardise(notation)
    assert raised.value.status == status


def test_formulas():
    assert format_formula(formula_vector("ClCH2COOH")) == "C2H3ClO2"
    assert format_formula(parse_formula("HCl")) == "ClH"
    assert formula_mass(formula_vector("C8H10N4O2")) == pytest.approx(194.080376, abs=1e-6)
    assert unsaturation(formula_vector("C6H5NO2")) == 5
    with pytest.raises(ValueError, match="not a molecular formula"):
        parse_formula("C6Xx2")


@pytest.mark.parametrize(
    "smiles",
    [
        "O=C(C=Cc1ccc(O)cc1)OCC1OC(Oc2cc3c(O)cc(O)cc3[o+]c2-c2ccc(O)cc2)C(O)C(O)C1O",
        "COc1cc(-c2[o+]c3cc(OC4OC(CO)C(O)C(O)C4O)cc(O)c3cc2OC2OC(CO)C(O)C(O)C2O)cc(OC)c1O",
    ],
)
def test_an_anthocyanin_keeps_its_charge_in_the_ring(smiles):
    inchi = Chem.MolToInchi(Chem.MolFromSmiles(smiles))
    assert standardise(inchi).smiles == standardise(smiles).smiles == Chem.CanonSmiles(smiles)
