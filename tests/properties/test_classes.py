"""The class definitions, against the names and categories of ChEBI and LIPID MAPS in the bundled database."""

import re

import numpy as np
import pytest

from metaid import data
from metaid.properties.classes import DEFINITIONS, classify
from metaid.store import hdf5
from metaid.store.stage import open_stage

# A compound's name, and all of its classes.
EXAMPLES = {
    "palmitic acid": "fatty acids",
    "ricinoleic acid": "fatty acids, hydroxy fatty acids",
    "PGE2": "prostaglandins",
    "oleamide": "fatty amides",
    "O-palmitoylcarnitine": "acylcarnitines",
    "acetyl-CoA": "acyl-CoAs, nucleotides, purines",
    "1-oleoylglycerol": "monoacylglycerols",
    "DG(16:0/16:0/0:0)": "diacylglycerols",
    "tripalmitin": "triacylglycerols",
    "PC(18:0/0:0)": "glycerophospholipids, lysophosphatidylcholines",
    "PE(16:0/0:0)": "glycerophospholipids, lysophosphatidylethanolamines",
    "PC(O-16:0/2:0)": "glycerophospholipids, phosphatidylcholines, ether phospholipids",
    "sphingosine": "sphingolipids, sphingoid bases",
    "glycocholic acid": "steroids, bile acids, conjugated bile acids, N-acyl amino acids",
    "cholesterol": "steroids, sterols",
    "estradiol": "steroids, estrogens",
    "testosterone": "steroids, 3-oxo-4-ene steroids",
    "cortisol": "steroids, 3-oxo-4-ene steroids, corticosteroids",
    "digoxigenin": "steroids, cardenolides and bufadienolides",
    "diosgenin": "steroids, spirostanes and furostanes",
    "oleanolic acid": "triterpenoids",
    "ginsenoside Rd": "triterpenoids, saponins, glycosides",
    "sclareol": "labdane-type diterpenoids",
    "costunolide": "sesquiterpene lactones",
    "loganin": "iridoids, glycosides",
    "lutein": "carotenoids",
    "T-2 toxin": "trichothecenes",
    "cannabidiol": "cannabinoids",
    "rutin": "flavonoids, flavonoid glycosides, flavonols, glycosides",
    "vitexin": "flavonoids, flavonoid glycosides, flavonoid C-glycosides, flavones, glycosides",
    "naringenin": "flavonoids, flavanones",
    "catechin": "flavonoids, flavan-3-ols",
    "cyanidin": "flavonoids, anthocyanidins",
    "genistein": "isoflavonoids",
    "butein": "chalcones",
    "resveratrol": "stilbenes",
    "psoralen": "coumarins, furanocoumarins",
    "chlorogenic acid": "hydroxycinnamic acids and derivatives",
    "N-feruloyltyramine": "hydroxycinnamic acids and derivatives, hydroxycinnamic acid amides",
    "(+)-pinoresinol": "lignans",
    "propyl gallate": "galloyl esters and tannins",
    "lecanoric acid": "depsides and depsidones",
    "norlichexanthone": "xanthones",
    "emodin": "anthraquinones",
    "zearalenone": "macrolides",
    "tetracycline": "tetracyclines",
    "sterigmatocystin": "xanthones, aflatoxins and relatives",
    "melatonin": "indoles, tryptamines",
    "harmine": "indoles, beta-carboline alkaloids",
    "ergometrine": "indoles, ergot alkaloids",
    "papaverine": "isoquinoline alkaloids, benzylisoquinoline alkaloids",
    "morphine": "morphinans",
    "cocaine": "tropane alkaloids",
    "retronecine": "pyrrolizidine alkaloids",
    "sparteine": "quinolizidine alkaloids",
    "caffeine": "xanthines, purines",
    "lysine": "alpha-amino acids",
    "glycylglycine": "peptides",
    "cyclosporin A": "peptides, cyclic peptides",
    "brevianamide F": "indoles, peptides, diketopiperazines",
    "spermidine": "polyamines",
    "dopamine": "phenethylamines",
    "sucrose": "glycosides, saccharides",
    "D-glucopyranose 6-phosphate": "sugar phosphates",
    "morphine-3-glucuronide": "morphinans, glycosides, glucuronides",
    "sinigrin": "glucosinolates",
    "cytidine": "nucleosides",
    "folic acid": "N-acyl amino acids, pterins and flavins",
    "p-cresol sulfate": "sulfate esters",
    "amoxicillin": "beta-lactams",
    "ciprofloxacin": "quinolone antibiotics",
    "sulfamethoxazole": "sulfanilamides",
    "tolbutamide": "sulfonylureas",
    "diazepam": "benzodiazepines",
    "chlorpromazine": "phenothiazines",
    "propranolol": "beta blockers",
    "losartan": "sartans",
    "carbendazim": "benzimidazoles, carbamates",
    "benzotriazole": "benzotriazoles",
    "riluzole": "benzothiazoles",
    "atrazine": "triazines",
    "tebuconazole": "conazoles",
    "diuron": "phenylureas",
    "metolachlor": "chloroacetanilides and their acids",
    "mecoprop": "phenoxy acids",
    "parathion": "organophosphate triesters, nitroaromatics",
    "permethrin": "pyrethroids",
    "perfluorooctanoic acid": "per- and polyfluoroalkyl substances",
    "diethyl phthalate": "phthalates",
    "bisphenol A": "bisphenols",
    "benzenesulfonic acid": "aryl sulfonic acids",
    "cetyltrimethylammonium ion": "quaternary ammonium surfactants",
    "pentaethylene glycol": "polyethylene glycols",
    "citric acid": "",
    "paracetamol": "",
}
# A class, the LIPID MAPS ids that should all be in it, and those outside which nothing should be.
CATEGORIES = {
    "fatty acids": ("FA0103", "FA"),
    "acylcarnitines": ("FA0707", "FA0707"),
    "triacylglycerols": ("GL0301", "GL03"),
    "diacylglycerols": ("GL0201", "GL02"),
    "glycosylglycerolipids": ("GL0501", "GL0[45]"),
    "glycerophospholipids": ("GP", "GP"),
    "phosphatidylcholines": ("GP0101", "GP(01|20)"),
    "phosphatidylethanolamines": ("GP0201", "GP(02|20)"),
    "phosphatidylserines": ("GP0301", "GP(03|20)"),
    "phosphatidylglycerols": ("GP0401", "GP(04|20)"),
    "phosphatidylinositols": ("GP0601", "GP(0[6-9]|15|20)"),
    "phosphatidic acids": ("GP1001", "GP(10|20)"),
    "ceramides": ("SP02", "SP"),
    "sphingomyelins": ("SP0301", "SP03"),
    "glycosphingolipids": ("SP05", "SP"),
    "bile acids": ("ST0401", "ST"),
    "flavanones": ("PK1214", "PK12"),
    "isoflavonoids": ("PK1205", "PK12"),
    "anthocyanidins": ("PK1201", "PK12"),
    "carotenoids": ("PR0107", "PR"),
}


@pytest.fixture(scope="module")
def bundled():
    with open_stage(data.STRUCTURES) as file:
        return [hdf5.read_column(file["structures"], name) for name in ("smiles", "name", "ids")]


def test_named_compounds_are_in_their_classes_and_no_others(bundled):
    smiles = {name.lower(): text for text, names, _ in zip(*bundled, strict=True) for name in names.split("; ")}
    rows = classify([smiles.get(name.lower(), "[He]") for name in EXAMPLES])
    found = {name: set(np.array(list(DEFINITIONS))[row].tolist()) for name, row in zip(EXAMPLES, rows, strict=True)}
    assert found == {name: set(classes.split(", ")) - {""} for name, classes in EXAMPLES.items()}


def test_lipid_classes_follow_lipid_maps(bundled):
    lipids = [(smiles, ids) for smiles, _, ids in zip(*bundled, strict=True) if re.search(r"\bLM[A-Z]{2}\d", ids)][::6]
    in_class = dict(zip(DEFINITIONS, classify([smiles for smiles, _ in lipids]).T, strict=True))
    poor = {}
    for name, codes in CATEGORIES.items():
        inside, allowed = (np.array([bool(re.search(f"LM{code}", ids)) for _, ids in lipids]) for code in codes)
        recall, precision = in_class[name][inside].mean(), allowed[in_class[name]].mean()
        if not min(recall, precision) >= 0.85:
            poor[name] = round(recall, 2), round(precision, 2)
    assert not poor


def test_every_class_is_tested():
    assert {name for classes in EXAMPLES.values() for name in classes.split(", ")} | {*CATEGORIES} == {"", *DEFINITIONS}
