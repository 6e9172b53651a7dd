"""One conventional tautomer for each InChI.

An InChI says which atoms share mobile hydrogens, but not where those sit, and RDKit's reading is often odd (amides as
imidic acids). Here each hydrogen moves to the atom that most prefers it. The possible placements are the bases of a
matching matroid, so single moves reach the one best placement from any start. RDKit's own `TautomerEnumerator` takes
many times longer, and makes keto-enol moves, which change the InChIKey.
"""

import re

from rdkit import Chem

_MOBILE_GROUP = re.compile(r"\(H\d*-?\d*,([\d,]+)\)")
_SINGLE, _DOUBLE = Chem.BondType.SINGLE, Chem.BondType.DOUBLE
_CHALCOGENS = ("O", "S")


def mobile_groups(inchi: str) -> list[list[int]]:
    """The atoms of each group that shares hydrogens, counted from 0 in the InChI's order."""
    return [[int(atom) - 1 for atom in group.split(",")] for group in _MOBILE_GROUP.findall(inchi)]


def settle_hydrogens(mol: Chem.Mol, groups: list[list[int]]) -> None:
    """Move mobile hydrogens in place, in a molecule that was read from the InChI of `groups`."""
    Chem.Kekulize(mol, clearAromaticFlags=True)
    for group in groups:
        atoms = sorted((mol.GetAtomWithIdx(i) for i in group), key=_hydrogen_preference, reverse=True)
        atoms = [atom for atom in atoms if not atom.GetFormalCharge()]
        for place, acceptor in enumerate(atoms):
            for donor in reversed(atoms[place + 1 :]):
                if donor.GetTotalNumHs() and (path := _alternating_path(acceptor, donor.GetIdx(), {acceptor.GetIdx()})):
                    _move_hydrogen(donor, acceptor, path)
                    break
    Chem.SanitizeMol(mol)


def _hydrogen_preference(atom: Chem.Atom) -> tuple[int, ...]:
    """The sort key of atoms that may hold a mobile hydrogen, of which the highest gets it.

    Amino and amide nitrogen come first, then lactam, pyrrole and pyridine nitrogen, then sulfur, then oxygen.
    """
    if atom.GetSymbol() != "N":
        return (0, atom.GetAtomicNum())
    beyond = [far for near in atom.GetNeighbors() for far in near.GetNeighbors() if far.GetIdx() != atom.GetIdx()]
    acyls = sum(far.GetSymbol() in _CHALCOGENS and far.GetDegree() == 1 for far in beyond)
    amines = sum(far.GetSymbol() == "N" and not far.IsInRing() for far in beyond)
    rings = atom.GetOwningMol().GetRingInfo()
    fusions = sum(rings.NumAtomRings(near.GetIdx()) > 1 for near in atom.GetNeighbors())  # 1H-indazole, not 2H
    azoles = sum(near.GetSymbol() == "N" for near in atom.GetNeighbors())  # 1H-1,2,4-triazole, not 4H
    return (1, not atom.IsInRing(), acyls, atom.IsInRingSize(5), -atom.GetDegree(), -amines, fusions, azoles == 1)


def _alternating_path(atom: Chem.Atom, goal: int, seen: set[int], order: Chem.BondType = _DOUBLE) -> list[Chem.Bond]:
    """Bonds from an atom to the goal that start double, alternate, and end single; empty if there are none."""
    for bond in atom.GetBonds():
        other = bond.GetOtherAtom(atom)
        if bond.GetBondType() != order or other.GetIdx() in seen:
            continue
        if other.GetIdx() == goal and order == _SINGLE:
            return [bond]
        if rest := _alternating_path(other, goal, seen | {other.GetIdx()}, _SINGLE if order == _DOUBLE else _DOUBLE):
            return [bond, *rest]
    return []


def _move_hydrogen(donor: Chem.Atom, acceptor: Chem.Atom, path: list[Chem.Bond]) -> None:
    counts = donor.GetTotalNumHs() - 1, acceptor.GetTotalNumHs() + 1
    for bond in path:
        bond.SetBondType(_SINGLE if bond.GetBondType() == _DOUBLE else _DOUBLE)
    for atom, count in zip((donor, acceptor), counts, strict=True):
        atom.SetNoImplicit(True)
        atom.SetNumExplicitHs(count)
        atom.UpdatePropertyCache(strict=False)
