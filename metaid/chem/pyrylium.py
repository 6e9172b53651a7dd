"""Repair of anthocyanins that are read from InChI.

RDKit reads many of them with the charge on an ester or a sugar, rather than on the oxygen of the pyrylium ring.
"""

from itertools import pairwise

from rdkit import Chem

MISPLACED = Chem.MolFromSmarts("[O+;!R;D2]")
_ESTER = Chem.MolFromSmarts("[O+;!R;D2]=C[OH]")
# From a quinone's oxygen to that of a pyran, along alternating bonds.
_PATHS = [Chem.MolFromSmarts("[O;!R]=[#6]" + "-[#6]=[#6]" * repeats + "-[#8;+0;r6]") for repeats in (1, 2, 3)]


def restore_pyrylium(mol: Chem.Mol) -> Chem.Mol:
    """Move a misplaced charge back to a pyrylium ring. The molecule stays as it is if no such form has its InChI."""
    if not mol.HasSubstructMatch(MISPLACED):
        return mol
    start = Chem.RWMol(mol)
    Chem.Kekulize(start, clearAromaticFlags=True)
    for path in (path for pattern in _PATHS for path in start.GetSubstructMatches(pattern)):
        form = Chem.RWMol(start)
        if not form.GetAtomWithIdx(
            path[0]
        ).GetFormalCharge():  # the charge is on an ester, which has this oxygen's proton
            if not (ester := form.GetSubstructMatch(_ESTER)):
                continue
            _shift_charge(form, ester)
            for atom, hydrogens in ((ester[-1], 0), (path[0], 1)):
                form.GetAtomWithIdx(atom).SetNumExplicitHs(hydrogens)
                form.GetAtomWithIdx(atom).SetFormalCharge(0)
        _shift_charge(form, path)
        is_valid = not Chem.SanitizeMol(form, catchErrors=True)
        if is_valid and Chem.MolToInchi(form, "-SNon") == Chem.MolToInchi(mol, "-SNon"):
            return form.GetMol()
    return mol


def _shift_charge(mol: Chem.RWMol, path: tuple[int, ...]) -> None:
    """Move a positive charge from the first atom of a path to the last, and swap the double and single bonds on it."""
    for number, ends in enumerate(pairwise(path)):
        mol.GetBondBetweenAtoms(*ends).SetBondType(Chem.BondType.DOUBLE if number % 2 else Chem.BondType.SINGLE)
    mol.GetAtomWithIdx(path[0]).SetFormalCharge(0)
    mol.GetAtomWithIdx(path[-1]).SetFormalCharge(1)
