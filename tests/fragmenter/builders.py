import numpy as np
from rdkit import Chem
from rdkit.Chem.rdMolDescriptors import CalcMolFormula

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELECTRON_MASS, formula_mass, formula_vector
from metaid.chem.graph import Graphs
from metaid.core.columns import Ragged, texts
from metaid.fragmenter.peaks import Spectra

STRUCTURES = [
    "C",
    "CC(=O)Nc1ccc(O)cc1",
    "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
    "CC12CCC3C(CCC4=CC(=O)CCC34C)C1CCC2O",
    "O=c1c(OC2OC(CO)C(O)C(O)C2O)c(-c2ccc(O)c(O)c2)oc2cc(O)cc(O)c12",
    "C[N+](C)(C)CCOP(=O)([O-])OCC(COC(=O)" + "C" * 27 + ")OC(=O)" + "C" * 29,
    "NC12CC3CC(CC(C3)C1)C2",
    "FC(F)(F)c1ccc(Cl)c(S(N)(=O)=O)c1Br",
]


def graphs_of(*smiles):
    return Graphs.of([Chem.MolFromSmiles(text) for text in smiles])


def shuffled(smiles, seed):
    mol = Chem.MolFromSmiles(smiles)
    return Graphs.of([Chem.RenumberAtoms(mol, np.random.default_rng(seed).permutation(mol.GetNumAtoms()).tolist())])


def spectrum_of(smiles, ions, adduct="[M+H]+"):
    """`ions` maps formulas to intensities."""
    ion = parse_adduct(adduct)
    mass = formula_mass(formula_vector(CalcMolFormula(Chem.MolFromSmiles(smiles)).rstrip("+-")))
    peaks = sorted((formula_mass(formula_vector(f)) - ion.charge * ELECTRON_MASS, i) for f, i in ions.items())
    mz, intensity = np.reshape(peaks, (-1, 2)).T
    columns = Ragged.of([mz], np.float64), Ragged.of([intensity], np.float32)
    return Spectra(np.array([ion.ion_mz(mass)]), texts([adduct]), np.array([10.0]), *columns)


def amide(acyl, amine):
    return "C" * acyl + "C(=O)N" + "C" * amine


def amides(chains):
    """A toy chemistry, in which an amide gives its acylium ion and its protonated amine."""
    ions = [{f"C{a + 1}H{2 * a + 1}O": 100, f"C{b}H{2 * b + 4}N": 25} for a, b in chains]
    smiles = [amide(*pair) for pair in chains]
    return graphs_of(*smiles), Spectra.concatenate([spectrum_of(*both) for both in zip(smiles, ions, strict=True)])
