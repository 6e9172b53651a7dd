"""RDKit reads the InChI of many anthocyanins with the charge on an ester or a sugar. This puts it back in the ring."""

from itertools import pairwise

from rdkit import Chem

MISPLACED = Chem.MolFromSmarts("[O+;!R;D2]")
_ESTER = Chem.MolFromSmarts("[O+;!R;D2]=C[OH]")
# From a quinone's oxygen to that of a pyran, along alternating bonds.
_PATHS = [Chem.MolFromSmarts("[O;!R]=[#6]" + "-[#6]=[#6]" * repeats + "-[#8;+0;r6]") for repeats in (1, 2, 3)]


def restore_pyrylium(mol: Chem.Mol) -> Chem.Mol:
    """The molecule itself where no such form has its InChI."""
    if not mol.HasSubstructMatch(MISPLACED):
        return mol
    start = Chem.RWMol(mol)
    Chem.Kekulize(start, clearAromaticFlags=True)
    for path in (path for pattern in _PATHS for path in start.GetSubstructMatches(pattern)):
        form = Chem.RWMol(start)
        if not form.GetAtomWithIdx(path[0]).GetFormalCharge():  # then the ester has its proton
            if not (ester := form.GetSubstructMatch(_ESTER)):
                continue
            _shift_charge(form, ester)
            for atom, hydrogens in ((ester[-1], 0), (path[0], 1)):
                form.GetAtomWithIdx(atom).SetNumExplicitHs(hydrogens)
                form.GetAtomWithIdx(atom).SetFormalCharge(0)
        _shift_charge(form, path)
        if not Chem.SanitizeMol(form, catchErrors=True) and Chem.MolToInchi(form, "-SNon") == Chem.MolToInchi(
            mol, "-SNon"
        ):
            return form.GetMol()
    return mol


def _shift_charge(mol: Chem.RWMol, path: tuple[int, ...]) -> None:
    """From the first atom to the last, which swaps the double and single bonds between them."""
    for number, ends in enumerate(pairwise(path)):
        mol.GetBondBetweenAtoms(*ends).SetBondType(Chem.BondType.DOUBLE if number % 2 else Chem.BondType.SINGLE)
    mol.GetAtomWithIdx(path[0]).SetFormalCharge(0)
    mol.GetAtomWithIdx(path[-1]).SetFormalCharge(1)
