"""Generated decoys: close isomers, such as large databases hold by the hundred and small ones lack."""

import zlib
from contextlib import suppress

import numpy as np
from rdkit import Chem

_BRANCH = Chem.MolFromSmarts("[+0;!D1]-!@[+0]")
_SITE = Chem.MolFromSmarts("[#6,#7,#8;!H0;+0]")
_HETEROATOM = Chem.MolFromSmarts("[$([#7;+0;!D4]),$([#8,#16;X2])]")
_PLAIN_CARBON = Chem.MolFromSmarts("[#6;!H0;+0]")
# Groups that few real compounds have. A decoy with more of them than its original would be too easy to reject.
_ODD = Chem.MolFromSmarts(
    "[$([#7,#8,#16X2]-[#8,#9,#17,#35,#53]),$([CX4]([OH,NH2])[#7,#8,#9,#17,#35,#53]),$([CX3](=C)[OH,NH2]),"
    "$([CX3](=O)[#9,#17,#35,#53]),$([CH]=O),$([CX3](=O)([OH])[#7,#8]),$([#7]-[#7]),$([CX2](=*)=*),$(C#C[!#6])]"
)
_MOST_EDITS = 3
_TRIES_PER_DECOY = 6


def generate_isomers(smiles: str, count: int) -> list[str]:
    """Up to `count` other structures of the same formula, each a few edits away. A SMILES always gives the same."""
    rng = np.random.default_rng(zlib.crc32(smiles.encode()))
    original = Chem.MolFromSmiles(smiles)
    oddities = len(original.GetSubstructMatches(_ODD))
    found = {Chem.MolToSmiles(original): (original, 0)}  # each with its number of edits
    for _ in range(count * _TRIES_PER_DECOY):
        starts = [start for start in found.values() if start[1] < _MOST_EDITS]
        start, edits = starts[rng.integers(len(starts))]
        mol = Chem.RWMol(start)
        Chem.Kekulize(mol, clearAromaticFlags=True)
        # RDKit refuses impossible valences and double bonds between the same atoms, and that ends the try.
        with suppress(ValueError, RuntimeError):
            edit = _EDITS[rng.integers(len(_EDITS))]
            edit(mol, rng)
            Chem.SanitizeMol(mol)
            if len(Chem.GetMolFrags(mol)) == 1 and len(mol.GetSubstructMatches(_ODD)) <= oddities:
                found.setdefault(Chem.MolToSmiles(mol), (mol, edits + 1))
        if len(found) > count:
            break
    return list(found)[1:]


def _pick(mol: Chem.RWMol, pattern: Chem.Mol, rng: np.random.Generator) -> tuple[int, ...]:
    """The atoms of a random match, whose hydrogens are freed to follow an edit. Raises ValueError if none matches."""
    matches = mol.GetSubstructMatches(pattern, uniquify=False)
    match = matches[rng.integers(len(matches))]
    for index in match:
        mol.GetAtomWithIdx(index).SetNoImplicit(False)
        mol.GetAtomWithIdx(index).SetNumExplicitHs(0)
    mol.UpdatePropertyCache()
    return match


def _move_branch(mol: Chem.RWMol, rng: np.random.Generator) -> None:
    stem, branch = _pick(mol, _BRANCH, rng)
    (site,) = _pick(mol, _SITE, rng)
    mol.RemoveBond(stem, branch)
    mol.AddBond(site, branch, Chem.BondType.SINGLE)


def _swap_branches(mol: Chem.RWMol, rng: np.random.Generator) -> None:
    first, second = _pick(mol, _BRANCH, rng), _pick(mol, _BRANCH, rng)
    mol.RemoveBond(*first)
    mol.RemoveBond(*second)
    mol.AddBond(first[0], second[1], Chem.BondType.SINGLE)
    mol.AddBond(second[0], first[1], Chem.BondType.SINGLE)


def _swap_elements(mol: Chem.RWMol, rng: np.random.Generator) -> None:
    hetero = mol.GetAtomWithIdx(_pick(mol, _HETEROATOM, rng)[0])
    carbon = mol.GetAtomWithIdx(_pick(mol, _PLAIN_CARBON, rng)[0])
    carbon.SetAtomicNum(hetero.GetAtomicNum())
    hetero.SetAtomicNum(6)


_EDITS = (_move_branch, _move_branch, _swap_branches, _swap_elements)  # a move is twice as likely as either swap
