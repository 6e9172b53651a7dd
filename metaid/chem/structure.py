"""Standardising structures, so that a compound gets the same 2D structure from SMILES, InChI or a molblock."""

import re
from dataclasses import dataclass

from rdkit import Chem, RDLogger
from rdkit.Chem import rdinchi, rdMolDescriptors
from rdkit.Chem.MolStandardize import rdMolStandardize

from metaid.chem.pyrylium import MISPLACED, restore_pyrylium
from metaid.chem.tautomer import mobile_groups, settle_hydrogens

RDLogger.DisableLog("rdApp.*")

MAX_HEAVY_ATOMS = 255  # atoms are numbered in a byte; the heaviest ion that is searched has about 110
MAX_RINGS = 40  # cage compounds such as fullerenes take exponential time in path searches
_MAX_LINE_NOTATION = 10_000
_MAX_MOLBLOCK = 200_000

_SALT_BOND = Chem.MolFromSmarts("[Li,Na,K,Mg,Ca,Zn,Ag]-[O,N,S]")
_CHARGED = Chem.MolFromSmarts("[!+0]")
_CHARGED_OR_RADICAL = Chem.MolFromSmarts("[!+0,$([#6;v1,v2,v3]),$([#7;v1,v2]),$([#8;v1])]")
_LABELLED = Chem.MolFromSmarts("[!0*]")
_WILDCARD = Chem.MolFromSmarts("[#0]")
_ACID = Chem.MolFromSmarts("[OH;$(O[C,P,S]=O)]")
_CARBON = Chem.MolFromSmarts("[#6]")
# Whatever might hold a mobile hydrogen in more than one distinct way; carboxylic acids and the like cannot.
_TAUTOMERIC = Chem.MolFromSmarts("[$([#7]),$([#16X1]),$([#16H]),$([OH][#6]=,:[#6])]")
_CHARGE_SIGN = re.compile(r"[+-]\d*$")
_SMILES_ONLY = Chem.SmilesParserParams()
_SMILES_ONLY.parseName = False  # or `C O` would be methane, named O
_UNCHARGER = rdMolStandardize.Uncharger()
_METAL_DISCONNECTOR = rdMolStandardize.MetalDisconnector()


class StructureError(ValueError):
    """A structure that cannot be used. `status` is a short fixed word, and the message a sentence."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Structure:
    """A compound without counter-ions or stereochemistry, and neutral unless its charge is permanent."""

    mol: Chem.Mol
    smiles: str
    inchikey: str
    formula: str  # Hill order, without a charge sign
    charge: int


def skeleton(inchikey: str) -> str:
    """The first block of an InChIKey, by which 2D structures are told apart."""
    return inchikey[:14]


def standardise(notation: str) -> Structure:
    """Standardise SMILES, an InChI or a molblock. Raises `StructureError`."""
    mol = _parent(_read(notation))
    if mol.HasSubstructMatch(_WILDCARD):
        raise StructureError("generic_structure", "The structure has a wildcard atom or an R group.")
    if mol.HasSubstructMatch(_LABELLED):
        raise StructureError("isotope_label", "The structure is isotope-labelled, so its mass is not its compound's.")
    if mol.GetNumAtoms() > MAX_HEAVY_ATOMS or mol.GetNumBonds() - mol.GetNumAtoms() >= MAX_RINGS:
        raise StructureError("too_large", f"The structure has over {MAX_HEAVY_ATOMS} heavy atoms or {MAX_RINGS} rings.")
    Chem.RemoveStereochemistry(mol)
    inchi = rdinchi.MolToInchi(mol, "")[0]
    if not inchi:
        raise StructureError("bad_structure", "The structure has no InChI.")
    mol = _conventional_form(mol, inchi)
    formula = _CHARGE_SIGN.sub("", rdMolDescriptors.CalcMolFormula(mol))
    smiles = Chem.MolToSmiles(mol, isomericSmiles=False)
    return Structure(mol, smiles, rdinchi.InchiToInchiKey(inchi), formula, Chem.GetFormalCharge(mol))


def _read(notation: str) -> Chem.Mol:
    is_molblock = "M  END" in notation
    if len(notation) > (_MAX_MOLBLOCK if is_molblock else _MAX_LINE_NOTATION):
        raise StructureError("too_large", f"The structure's text is too long for {MAX_HEAVY_ATOMS} heavy atoms.")
    text = notation.strip()
    if is_molblock:
        mol = Chem.MolFromMolBlock(notation)
    elif not text or not text.isascii():
        mol = None
    elif text.startswith("InChI="):
        mol = _from_inchi(text)
    else:
        mol = Chem.MolFromSmiles(text.partition(" |")[0], _SMILES_ONLY)
    if mol is None or not mol.GetNumAtoms():
        raise StructureError("bad_structure", "The structure is not valid SMILES, InChI or a molblock.")
    return mol


def _from_inchi(inchi: str) -> Chem.Mol | None:
    try:
        mol = rdinchi.InchiToMol(inchi, True, True)[0]
        return mol and restore_pyrylium(mol)
    except ValueError, RuntimeError:
        return None


def _parent(mol: Chem.Mol) -> Chem.Mol:
    """The largest organic component, neutralised as far as protons can."""
    try:
        if mol.HasSubstructMatch(_SALT_BOND):
            mol = _METAL_DISCONNECTOR.Disconnect(mol)
        if len(Chem.GetMolFrags(mol)) > 1:
            mol = max(Chem.GetMolFrags(mol, asMols=True), key=_parent_priority)
        if mol.HasSubstructMatch(_CHARGED):
            mol = _neutralise(mol)
    except (ValueError, RuntimeError) as error:
        raise StructureError("bad_structure", "The structure is not valid without its counter-ions.") from error
    return mol


def _neutralise(mol: Chem.Mol) -> Chem.Mol:
    """Add or remove protons to cancel charges.

    A permanent cation with an acid group becomes the zwitterion, as carnitine and phosphatidylcholines are listed.
    """
    mol = _UNCHARGER.uncharge(mol)
    if (excess := Chem.GetFormalCharge(mol)) > 0:
        order = Chem.CanonicalRankAtoms(mol, includeChirality=False)
        for index in sorted((match[0] for match in mol.GetSubstructMatches(_ACID)), key=order.__getitem__)[:excess]:
            oxygen = mol.GetAtomWithIdx(index)
            oxygen.SetFormalCharge(-1)
            oxygen.SetNumExplicitHs(0)
    Chem.SanitizeMol(mol)
    return mol


def _parent_priority(part: Chem.Mol) -> tuple[bool, bool, int, float, str]:
    """The sort key of a salt's components, of which the highest is the compound.

    A permanent cation outranks its counter-ion even when smaller, as in choline bitartrate.
    """
    organic = part.HasSubstructMatch(_CARBON)
    cation = organic and Chem.GetFormalCharge(_UNCHARGER.uncharge(part)) > 0
    return organic, cation, part.GetNumHeavyAtoms(), rdMolDescriptors.CalcExactMolWt(part), Chem.MolToSmiles(part)


def _conventional_form(mol: Chem.Mol, inchi: str) -> Chem.Mol:
    """Redraw a molecule from its InChI, so that tautomers and charge placements with one InChI get one SMILES.

    The molecule stays as it is if there is only one drawing, or if the new one is worse.
    """
    groups = mobile_groups(inchi)
    if not mol.HasSubstructMatch(_CHARGED) and not (groups and mol.HasSubstructMatch(_TAUTOMERIC)):
        return mol
    redrawn = _from_inchi(inchi)
    if redrawn is None or rdMolDescriptors.CalcMolFormula(redrawn) != rdMolDescriptors.CalcMolFormula(mol):
        return mol
    if len(Chem.GetMolFrags(redrawn)) > 1 or _count_charges_and_radicals(redrawn) > _count_charges_and_radicals(mol):
        return mol
    try:
        settle_hydrogens(redrawn, groups)
    except ValueError, RuntimeError:
        return mol
    return redrawn


def _count_charges_and_radicals(mol: Chem.Mol) -> int:
    return sum(len(mol.GetSubstructMatches(pattern)) for pattern in (_CHARGED_OR_RADICAL, MISPLACED))
