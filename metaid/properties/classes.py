"""Compound classes that chemists use, each defined by SMARTS on the standardised structure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from rdkit import Chem

from metaid.core.columns import BoolArray, FloatArray, IntArray, Table, TextArray, texts

MIN_STRUCTURES_FOR_F1 = 25  # with fewer training structures, a class's F1 says little
_LEAST_STRUCTURES = 4  # in a class and outside it, for a model to learn it


def _chain(length: int) -> str:
    """SMARTS for a chain of carbon atoms outside rings."""
    return "~".join(["[C;!R]"] * length)


_ACID = "C(=O)[$([OH]),$([O-])]"
_ACYL = f"C(=O){_chain(7)}"
_ANOMERIC = "[$(C1OCC(O)C(O)C1),$(C1OCC(O)C1O)]"
_GLYCOSIDE = f"[$({_ANOMERIC}!@O[#6]),$({_ANOMERIC}c)]"
_GLYCERYL = f"[$([CH2](O)[CH](O)[CH2]O{_chain(8)}),$([CH2](O)[CH]([CH2]O)O{_chain(8)})]"
_PHOSPHATIDYL = f"P(=O)(O)O{_GLYCERYL}"
_CHOLINE, _ETHANOLAMINE = "C[N+](C)(C)CCO", "[NH2][CH2][CH2]O"
_LYSO = "[$([OH][CH]([CH2]OP)[CH2]O),$([OH][CH2][CH](O)[CH2]OP)]"
_SPHINGOID = f"[$([N;!R][CH]([CH2]O)[CH](O){_chain(9)})]"
_STEROID = "[#6]1~[#6]~[#6]~[#6]2~[#6](~[#6]~1)~[#6]~[#6]~[#6]1~[#6]2~[#6]~[#6]~[#6]2~[#6]~[#6]~[#6]~[#6]~1~2"
_C17 = "[$([#6]1~[#6]~[#6]~[#6]2~[#6]3~[#6]~[#6]~[#6]4~[#6]~[#6]~[#6]~[#6]~[#6]4~[#6]3~[#6]~[#6]~[#6]~1~2)]"
_CHOLANE = f"{_C17}C([CH3])~C~CC(=O)"
_TRITERPANE = "CC1(C)C~C~CC2(C)C1~C~C~C1(C)~C2~C~C~C~C1(C)~C~C~C"
_LABDANE = "CC1(C)C~C~CC2(C)C1~C~[#6]~[#6](~[#6])~[#6]2~[#6]~[#6]~[#6](~[#6])~[#6]"
_FLAVAN = "[$([#6]1(-c2ccccc2)~[#6]~[#6]~c2ccccc2~[#8]1);!$(*~[OX1])]"
_ISOFLAVAN = "[$([#6]1(-c2ccccc2)~[#6]~c2ccccc2~[#8]~[#6;!$(*=O)]1)]"
_FLAVONE = "O=c1c2ccccc2oc(-c2ccccc2)c1"
_CINNAMOYL = "Oc1ccc(cc1)[CH]=[CH]C(=O)"
_ALPHA = "[CX4;!H0]"
_PURINE, _PYRIMIDINONE = "n1cnc2cncnc12", "n1c(=O)nccc1"
_NUCLEOSIDE = f"C1(OC(C)CC1)[$({_PURINE}),$({_PYRIMIDINONE})]"
_INDOLE = "n1ccc2ccccc12"
_TRYPTOLINE = "[#7]1~[#6]~[#6]~[#6]2~c3ccccc3~[#7]~[#6]2~[#6]1"

# A structure is in a class if it satisfies any alternative (split by |): that is, if it matches all of the
# alternative's patterns (split by spaces), and none of those that start with a minus.
DEFINITIONS = {
    # Lipids
    "fatty acids": f"[$({_ACID})]{_chain(7)} -[R] -[#7,F,P]",
    "hydroxy fatty acids": f"[$({_ACID})]{_chain(7)} [CX4][OH] -[R] -[#7,F,P]",
    "prostaglandins": "OC(=O)C~C~C~C~C~CC1~C(~O)~C~C~C1~C~C~C~C~C~C~C~C",
    "fatty amides": f"N{_ACYL} -{_SPHINGOID} -[F,P] -[R]",
    "acylcarnitines": "C[N+](C)(C)CC(CC(=O)O)OC=O",
    "acyl-CoAs": "C(=O)SCCNC(=O)CCNC(=O)C(O)C(C)(C)COP",
    "monoacylglycerols": f"[OH]{_GLYCERYL} [OH]CC[OH] -P | [OH][CH2][CH]([CH2][OH])O{_ACYL}",
    "diacylglycerols": f"[OH][CH2][CH](O{_ACYL})[CH2]OC=O | [OH][CH]([CH2]O{_ACYL})[CH2]OC=O",
    "triacylglycerols": f"O=CO[CH2][CH](OC=O)[CH2]O{_ACYL}",
    "glycosylglycerolipids": f"{_ANOMERIC}O{_GLYCERYL} -P",
    "glycerophospholipids": _PHOSPHATIDYL,
    "phosphatidylcholines": f"{_CHOLINE}{_PHOSPHATIDYL} -{_LYSO}",
    "lysophosphatidylcholines": f"{_CHOLINE}{_PHOSPHATIDYL} {_LYSO}",
    "phosphatidylethanolamines": f"{_ETHANOLAMINE}{_PHOSPHATIDYL} -{_LYSO}",
    "lysophosphatidylethanolamines": f"{_ETHANOLAMINE}{_PHOSPHATIDYL} {_LYSO}",
    "phosphatidylserines": f"OC(=O)C(N)CO{_PHOSPHATIDYL}",
    "phosphatidylglycerols": f"[OH][CH2]C([OH])[CH2]O{_PHOSPHATIDYL}",
    "phosphatidylinositols": f"OC1C(O)C(O)C(O)C(O)C1O{_PHOSPHATIDYL}",
    "phosphatidic acids": f"[OH]P(=O)([OH])O{_GLYCERYL}",
    "ether phospholipids": f"PO[CH2][CH](O)[CH2]O[C;!H0]~{_chain(7)}",
    "sphingolipids": _SPHINGOID,
    "sphingoid bases": f"{_SPHINGOID} -NC=O",
    "ceramides": f"O=C{_SPHINGOID} -P -{_ANOMERIC}",
    "sphingomyelins": f"O=C{_SPHINGOID} {_CHOLINE}P",
    "glycosphingolipids": f"{_SPHINGOID} {_ANOMERIC}",
    # Steroids and terpenoids
    "steroids": f"{_STEROID} [#6;R2;X4]C -{_TRITERPANE} -c1ccc2ccccc2c1 -CC1(C)CCCC2(C)C1CCC1CCCCC21",
    "bile acids": f"{_CHOLANE}[O,N;!R]",
    "conjugated bile acids": f"{_CHOLANE}[NH]",
    "sterols": f"{_C17}C([CH3])~[C;!R]~[C;!R]~[C;!R]~C(~C)~C -{_TRITERPANE}",
    "estrogens": "Oc1ccc2c(c1)CC~C1~C2~CCC2(C)C~C~CC12",
    "3-oxo-4-ene steroids": "O=C1C~CC2~C(=C1)~C~CC1~C2~C~CC2(C)C~C~CC12",
    "corticosteroids": f"{_C17}C(=O)[CH2,SX2][O,Cl,F,C] O=C1C~CC2(C)C(=C1)~C~CC1C2C(~[O,Cl])CC2(C)CCCC12",
    "cardenolides and bufadienolides": f"{_C17}C1=CC(=O)OC1 | {_C17}c1coc(=O)cc1",
    "spirostanes and furostanes": "CC1C2C(OC1CCC(C)C)CC1C2(C)CCC2C1C~C~C1CCCCC21C",
    "triterpenoids": f"{_TRITERPANE} | {_C17}C([CH3])C CC1(C)C(~O)~C~C~C2~C1~C~C~C~C2",
    "saponins": f"{_GLYCOSIDE} {_TRITERPANE} | {_GLYCOSIDE} {_STEROID} {_C17}C([CH3])",
    "labdane-type diterpenoids": f"{_LABDANE} -{_TRITERPANE} -{_STEROID} -N",
    "sesquiterpene lactones": "O=C1O[C;R2][C;R2]C1~[CH2,CH3] [C;R]~[CH2,CH3;D1] -a -N",
    "iridoids": "OC1OC=CC2C~C~CC12 | OC1OC=C(C=O)C(~C~C)C1~C~C",
    "carotenoids": "C~C(C)=CC=CC(C)=CC=CC=C(C)C=CC=C(C)",
    "trichothecenes": "CC1=CC2OC3CCC(C)(C2CC1)C31CO1",
    "cannabinoids": "CCCc1cc(O)c(c(O)c1)C1~C~C(C)~C~C~C1C(~C)~C",
    # Phenylpropanoids and polyketides
    "flavonoids": _FLAVAN,
    "flavonoid glycosides": f"{_FLAVAN} {_GLYCOSIDE}",
    "flavonoid C-glycosides": f"{_FLAVAN} c{_ANOMERIC}",
    "flavones": f"{_FLAVONE} -{_FLAVONE}O",
    "flavonols": f"{_FLAVONE}O",
    "flavanones": "O=C1c2ccccc2OC(c2ccccc2)C1",
    "flavan-3-ols": "OC1[CX4]c2ccccc2OC1c1ccccc1",
    "anthocyanidins": "[o+]1c2ccccc2ccc1-c1ccccc1",
    "isoflavonoids": _ISOFLAVAN,
    "chalcones": "c1ccccc1C(=O)[C;!R;D2]~[C;!R;D2]c1ccccc1 cO",
    "stilbenes": "Oc1cccc(c1)[CH;!R]=[CH]c1ccccc1",
    "coumarins": "O=c1ccc2ccccc2o1",
    "furanocoumarins": "O=c1ccc2cc3~[#6]~[#6]~[#8]~c3cc2o1 | O=c1ccc2ccc3~[#8]~[#6]~[#6]~c3c2o1",
    "hydroxycinnamic acids and derivatives": f"{_CINNAMOYL}[O,N]",
    "hydroxycinnamic acid amides": f"{_CINNAMOYL}N",
    "lignans": "Oc1ccc(cc1)[#6]~[#6](~[#6])~[#6](~[#6])~[#6]c1ccc(O)cc1",
    "galloyl esters and tannins": "[OH]c1cc(cc([OH])c1[OH])C(=O)O[#6]",
    "depsides and depsidones": "Oc1cc(O)c(c([#6])c1)C(=O)Oc1ccccc1",
    "xanthones": "O=c1c2ccccc2oc2ccccc12",
    "anthraquinones": "O=C1c2ccccc2C(=O)c2ccccc12",
    "macrolides": "O=[C;R;!r3;!r4;!r5;!r6;!r7;!r8;!r9;!r10;!r11]@O -O=C@N",
    "tetracyclines": "NC(=O)C1~C(~O)~CC2CC3~Cc4ccccc4C(~O)~C3~C(~O)C2(O)C~1~O",
    "aflatoxins and relatives": "c1ccc2OC3OC~CC3c2c1",
    # Alkaloids
    "indoles": _INDOLE,
    "tryptamines": f"[NX3;!R][CH2][CH2]c1cnc2ccccc12 -{_ACID}",
    "beta-carboline alkaloids": _TRYPTOLINE,
    "ergot alkaloids": "C1~C~C2c3cccc4ncc(c34)CC2NC1",
    "isoquinoline alkaloids": "Oc1cc2~[#6]~[#6]~[#7]~[#6]~c2cc1O | Oc1ccc2~[#6]~[#6]~[#7]~[#6]~c2c1O",
    "benzylisoquinoline alkaloids": "Oc1ccc2~[#6](~[#6]~c3ccccc3)~[#7]~[#6]~[#6]~c2c1",
    "morphinans": "c1ccc2c(c1)CC1NCCC23~C~C~C~C~C13",
    "tropane alkaloids": "C1CC2CCC(C1)N2",
    "pyrrolizidine alkaloids": "OCC1~CC[#7]2CCCC12",
    "quinolizidine alkaloids": "C1NCC2CC1C[#7]1~[#6]~[#6]~[#6]~[#6]~[#6]12 | C1CC2CN3CCCCC3C3CCCN(C1)C23",
    "xanthines": "O=c1nc(=O)c2ncnc2n1",
    # Amino acids and peptides
    "alpha-amino acids": f"[NX3,NX4;!$(NC=O)]{_ALPHA}{_ACID} -NC(=O)[CX4]N -O=C1CCN1",
    "N-acyl amino acids": f"[#6]C(=O)[NH]{_ALPHA}{_ACID} -NC(=O)[CX4]N",
    "peptides": f"N{_ALPHA}C(=O)N{_ALPHA}C=O -O=C1CCN1",
    "cyclic peptides": f"O=C@N@{_ALPHA}@C(=O)@[N,O]@{_ALPHA}@C(=O)@[N,O] -O=C1CNC(=O)CN1",
    "diketopiperazines": "O=C1CNC(=O)CN1",
    "polyamines": "N[CH2;!R][CH2][CH2][N;!R][CH2][CH2][CH2][CH2]N",
    "phenethylamines": f"[NX3;!R;!$(N[C,S]=[O,N])][CX4;!R][CX4;!R]c1ccccc1 -N{_ALPHA}C(=O)[O,N]",
    # Carbohydrates and nucleosides
    "glycosides": _GLYCOSIDE,
    "saccharides": f"{_ANOMERIC} -a -[#6;!$(*~[O,N]);!D1] -[P,S]",
    "sugar phosphates": f"{_ANOMERIC} COP -[#7] -{_chain(8)} | O[C;!R]C(O)C(O)COP -[#7] -{_chain(8)}",
    "glucuronides": "[#6][O,N,n;!$(O=*)]!@C1OC(C(=O)[OH])C(O)C(O)C1O",
    "glucosinolates": "OS(=O)(=O)ON=CSC1OCCCC1",
    "nucleosides": f"{_NUCLEOSIDE} -P",
    "nucleotides": f"{_NUCLEOSIDE} OP",
    "purines": _PURINE,
    "pterins and flavins": "n1cnc2~[#7]~[#6]~[#6]~[#7]~c2c1",
    "sulfate esters": "[#6]OS(=O)(=O)[OH]",
    # Drugs, pesticides and industrial chemicals
    "beta-lactams": "O=C1CCN1",
    "quinolone antibiotics": "OC(=O)c1cnc2aaaac2c1=O",
    "sulfanilamides": "Nc1ccc(cc1)S(=O)(=O)[NH]a",
    "sulfonylureas": "S(=O)(=O)NC(=O)N",
    "benzodiazepines": "C1(c2ccccc2)=NC[#6]~[#7]c2ccccc12",
    "phenothiazines": "c1ccc2Sc3ccccc3Nc2c1",
    "beta blockers": "cO[CH2][CH]([OH])[CH2][NH]C",
    "sartans": "n1nnnc1-c1ccccc1-c1ccccc1",
    "benzimidazoles": "n1cnc2ccccc12",
    "benzotriazoles": "n1nnc2ccccc12",
    "benzothiazoles": "s1cnc2ccccc12",
    "triazines": "Nc1ncncn1",
    "conazoles": "[CX4]n1cncn1 c1ccccc1 | [CX4]n1[cH]n[cH][cH]1 c[Cl,F]",
    "phenylureas": "c1ccccc1[NH]C(=O)[NX3;!R;!$(NS)]",
    "carbamates": "[#6]N!@C(=O)O[#6,#7]",
    "chloroacetanilides and their acids": "cN([CX4])C(=O)[$([CH2]Cl),$([CH2]S(=O)=O),$(C(=O)[OH])]",
    "phenoxy acids": "c1ccccc1O[CX4;!R]C(=O)O",
    "organophosphate triesters": "[#6][O,S]P(=[O,S])([O,S][#6])[O,S][#6,#7]",
    "pyrethroids": "CC1(C)C(C(=O)OC)C1C",
    "per- and polyfluoroalkyl substances": "FC(F)C(F)(F)C(F)F",
    "phthalates": "[#6]OC(=O)c1[cH][cH][cH][cH]c1C(=O)O",
    "bisphenols": "Oc1ccc(cc1)[$([CX4;!R]),$(S(=O)=O)]c1ccc(O)cc1",
    "nitroaromatics": "c[N+](=O)[O-]",
    "aryl sulfonic acids": "cS(=O)(=O)[OH]",
    "quaternary ammonium surfactants": f"C[N+](C)(C){_chain(8)} -P | [n+]{_chain(8)}",
    "polyethylene glycols": "O[CH2][CH2]O[CH2][CH2]O[CH2][CH2]O",
}


@dataclass(frozen=True)
class Classes(Table):
    """The compound classes that a model predicts, with their cross-validated F1 scores."""

    name: TextArray
    definition: TextArray
    structures: IntArray  # int64: of the training structures, how many are in the class
    f1: FloatArray  # float32


def choose_classes(definitions: Mapping[str, str], in_class: BoolArray) -> tuple[Classes, BoolArray]:
    """The classes that enough training structures are in and outside, and their columns of `in_class`."""
    counts = in_class.sum(axis=0)
    kept = np.minimum(counts, len(in_class) - counts) >= _LEAST_STRUCTURES
    classes = Classes(texts(definitions), texts(definitions.values()), counts, np.zeros(len(counts), np.float32))
    return classes.take(kept), in_class[:, kept]


def classify(smiles: Sequence[str]) -> BoolArray:
    """Which classes each standardised SMILES is in, as (structures, DEFINITIONS)."""
    rows = [[_belongs(mol, text) for text in DEFINITIONS.values()] for mol in map(Chem.MolFromSmiles, smiles)]
    return np.array(rows, bool).reshape(-1, len(DEFINITIONS))


def _belongs(mol: Chem.Mol, definition: str) -> bool:
    return any(
        all(mol.HasSubstructMatch(pattern) == wanted for pattern, wanted in alternative)
        for alternative in _alternatives(definition)
    )


@cache
def _alternatives(definition: str) -> list[list[tuple[Chem.Mol, bool]]]:
    """Parse a definition: for each alternative, its patterns and whether each must match or must not."""
    return [
        [(Chem.MolFromSmarts(word.removeprefix("-")), not word.startswith("-")) for word in alternative.split()]
        for alternative in definition.split("|")
    ]
