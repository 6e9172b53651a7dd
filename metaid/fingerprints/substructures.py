"""Unfolded substructure counts from RDKit's fingerprint generators, and a SMARTS for each substructure."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator as generators

from metaid.chem.formula import ELEMENTS
from metaid.chem.graph import AROMATIC, CHARGE, ELEMENT, HYDROGENS, ORDER, Graphs
from metaid.core.columns import BoolArray, IntArray, Ragged, Table

# Saved in models and indexes. A change to the families needs a new name.
FINGERPRINTER = "rdkit-counts-1"
# RDKit does not promise stable hashes, so files record what these molecules gave.
_PROBES = ("CC(=O)Nc1ccc(O)cc1", "C[N+](C)(C)CCOP(=O)([O-])OCC1OC(O)C(Cl)C1S", "N#CC(F)=Cc1nc2ccccc2s1")

_IN_RING = Chem.MolFromSmarts("[R]")
_BOND_SYMBOLS = {1.0: "-", 1.5: ":", 2.0: "=", 3.0: "#"}
# What a family may tell atoms apart by, beside their element, and how many values each takes.
_TRAITS = {"aromatic": 2, "ring": 2, "hydrogens": 5, "degree": 7, "charge": 3}


@dataclass(frozen=True)
class _Family:
    """One kind of substructure: a generator's shape and size, and what it tells atoms and bonds apart by."""

    shape: str  # "circle" around an atom, "subgraph" of bonds, or "pair" of atoms
    size: int  # the largest radius, number of bonds, or distance
    traits: tuple[str, ...]
    bond_orders: bool = True


_FAMILIES = (
    _Family("circle", 2, ("aromatic", "ring", "hydrogens", "degree", "charge")),
    _Family("circle", 2, ("ring",), bond_orders=False),  # the same for all tautomers
    _Family("circle", 2, ("aromatic",)),
    _Family("subgraph", 3, ("aromatic",)),
    _Family("pair", 12, ("aromatic", "ring", "hydrogens")),
)
_FAMILY_BITS = 3
SKETCH_WORDS = 16


@dataclass(frozen=True)
class Fingerprints(Table):
    """The substructures of some structures, one row for each structure."""

    key: Ragged  # uint32: RDKit's hash of a substructure, with its family in the lowest bits
    count: Ragged  # uint8: how often it occurs

    @classmethod
    def of(cls, mols: Sequence[Chem.Mol], graphs: Graphs) -> Self:
        """Count the substructures of every family in some molecules, whose graphs are given."""
        hashes: list[int] = []
        counts: list[int] = []
        ends = [0]
        labels = [graphs.atoms.with_values(label) for label in _label_atoms(_trait_values(mols, graphs))]
        for row, mol in enumerate(mols):
            for family, label in zip(_FAMILIES, labels, strict=True):
                found = _count(mol, family, label[row])
                hashes += found
                counts += found.values()
                ends.append(len(hashes))
        family_of = np.repeat(np.arange(len(ends) - 1) % len(_FAMILIES), np.diff(ends))
        keys = Ragged(_key(np.array(hashes, np.int64), family_of).astype(np.uint32), np.array(ends[:: len(_FAMILIES)]))
        return cls(keys, keys.with_values(np.minimum(counts, 255).astype(np.uint8)))

    @property
    def is_pair(self) -> BoolArray:
        """For each key, whether it is a pair of atoms at some distance, rather than a connected substructure."""
        return np.array([family.shape == "pair" for family in _FAMILIES])[self.key.values % (1 << _FAMILY_BITS)]

    def sketches(self) -> IntArray:
        """The first family (ECFP4) folded into uint64 (structures, SKETCH_WORDS), for quick Tanimoto similarities."""
        circles = self.key.where(self.key.values % (1 << _FAMILY_BITS) == 0)
        bits = np.zeros((len(self), 64 * SKETCH_WORDS), bool)
        bits[circles.owners, (circles.values >> _FAMILY_BITS) % bits.shape[1]] = True
        return np.packbits(bits, axis=1).view("<u8")


def describe(smiles: Sequence[str]) -> tuple[Graphs, Fingerprints]:
    """The graphs and fingerprints of standardised SMILES, which are all that scoring needs of a structure."""
    mols = [Chem.MolFromSmiles(text) for text in smiles]
    graphs = Graphs.of(mols)
    return graphs, Fingerprints.of(mols, graphs)


@cache
def probe() -> str:
    """A digest of some fixed molecules' hashes. It is equal in two installations if their fingerprints compare."""
    fingerprints = describe(_PROBES)[1]
    return f"{FINGERPRINTER}:{zlib.crc32(np.sort(fingerprints.key.values).astype('<u4').tobytes()):08x}"


def find_smarts(smiles: str, keys: set[int]) -> dict[int, str]:
    """A SMARTS for each of the given substructures of a molecule."""
    mol = Chem.MolFromSmiles(smiles)
    values = _trait_values([mol], Graphs.of([mol]))
    found = {}
    for number, (family, labels) in enumerate(zip(_FAMILIES, _label_atoms(values), strict=True)):
        if all(key % (1 << _FAMILY_BITS) != number for key in keys):
            continue
        places = generators.AdditionalOutput()
        places.AllocateBitInfoMap()
        places.AllocateBitPaths()
        _count(mol, family, labels, additionalOutput=places)
        atoms = [
            _atom_smarts({trait: int(column[atom]) for trait, column in values.items()}, family)
            for atom in range(len(labels))
        ]
        for hashed, (place, *_) in (places.GetBitPaths() or places.GetBitInfoMap()).items():
            if (key := _key(hashed, number)) in keys:
                found[key] = _smarts(mol, family, place, atoms)
    return found


@cache
def _generator(family: _Family) -> Any:
    if family.shape == "circle":
        return generators.GetMorganGenerator(radius=family.size, useBondTypes=family.bond_orders)
    if family.shape == "subgraph":
        return generators.GetRDKitFPGenerator(maxPath=family.size, numBitsPerFeature=1)
    return generators.GetAtomPairGenerator(minDistance=2, maxDistance=family.size)


def _count(mol: Chem.Mol, family: _Family, labels: IntArray, **options: Any) -> dict[int, int]:
    """How often each substructure of a family occurs in a molecule, by RDKit's hash."""
    generator = _generator(family)
    return generator.GetSparseCountFingerprint(
        mol, customAtomInvariants=labels.tolist(), **options
    ).GetNonzeroElements()


def _key(hashes: Any, families: Any) -> Any:
    """Join hashes and the numbers of their families into 32-bit keys. Takes integers or arrays."""
    return (hashes << _FAMILY_BITS | families) & 0xFFFFFFFF


def _trait_values(mols: Sequence[Chem.Mol], graphs: Graphs) -> dict[str, IntArray]:
    """The element and each of `_TRAITS`, for the atoms of all the molecules end to end."""
    atoms, starts = graphs.atoms.values.astype(np.int64), graphs.atoms.offsets
    ends = graphs.bonds.values[:, :ORDER] + starts[graphs.bonds.owners, None]
    ring = np.zeros(len(atoms), np.int64)
    for start, mol in zip(starts.tolist(), mols, strict=False):
        ring[[start + match[0] for match in mol.GetSubstructMatches(_IN_RING, uniquify=False)]] = 1
    aromatic = np.bincount(ends[graphs.bonds.values[:, ORDER] == AROMATIC].ravel(), minlength=len(atoms))
    return {
        "element": atoms[:, ELEMENT],
        "aromatic": np.minimum(aromatic, 1),
        "ring": ring,
        "hydrogens": atoms[:, HYDROGENS],
        "degree": np.bincount(ends.ravel(), minlength=len(atoms)),
        "charge": np.sign(atoms[:, CHARGE]) % 3,
    }


def _label_atoms(values: dict[str, IntArray]) -> list[IntArray]:
    """For each family, a number for each atom that stands for its element and the family's traits."""
    labels = []
    for family in _FAMILIES:
        label = values["element"]
        for trait in family.traits:
            label = label * _TRAITS[trait] + values[trait]
        labels.append(label + 1)
    return labels


def _atom_smarts(atom: dict[str, int], family: _Family) -> str:
    """SMARTS for an atom, stating only the traits that its family tells apart."""
    symbol = ELEMENTS[atom["element"]]
    if "aromatic" not in family.traits:
        symbol = f"#{Chem.GetPeriodicTable().GetAtomicNumber(symbol)}"
    elif atom["aromatic"]:
        symbol = symbol.lower()
    spelled = {
        "hydrogens": f"H{atom['hydrogens']}",
        "degree": f"D{atom['degree']}",
        "charge": ("", "+", "-")[atom["charge"]],
        "ring": "" if symbol[0].islower() else ";R" if atom["ring"] else ";!R",
    }
    text = symbol + "".join(part for trait, part in spelled.items() if trait in family.traits)
    return text if text.isalpha() and text != "Si" else f"[{text}]"


def _smarts(mol: Chem.Mol, family: _Family, place: tuple[int, ...], atoms: list[str]) -> str:
    """SMARTS for one occurrence of a substructure, given the SMARTS of each of the molecule's `atoms`.

    `place` is two atoms for a pair, an atom and a radius for a circle, and bonds for a subgraph.
    """
    if family.shape == "pair":
        between = int(Chem.GetDistanceMatrix(mol)[place]) - 1
        first, last = sorted(atoms[i] for i in place)
        return "~".join([first, *["*"] * between, last])
    if family.shape == "circle" and place[1] == 0:
        return atoms[place[0]]
    bonds = list(Chem.FindAtomEnvironmentOfRadiusN(mol, place[1], place[0]) if family.shape == "circle" else place)
    inside = [mol.GetBondWithIdx(bond) for bond in bonds]
    return Chem.MolFragmentToSmiles(
        mol,
        sorted({atom for bond in inside for atom in (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())}),
        bonds,
        atoms,
        [_BOND_SYMBOLS.get(b.GetBondTypeAsDouble(), "~") if family.bond_orders else "~" for b in mol.GetBonds()],
    )
