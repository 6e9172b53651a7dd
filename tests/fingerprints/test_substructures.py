import numpy as np
import pytest
from rdkit import Chem

from metaid.fingerprints.substructures import describe
from metaid.fingerprints.vocabulary import choose_bits, list_substructures, to_matrix

HEADS = ["CC(=O)N", "OC(=O)C", "C[N+](C)(C)C", "CSC", "C[Si](C)(C)O", "N#C", "OP(O)(=O)O"]
CORES = ["c1ccc(O)cc1", "c1ccc2[nH]ccc2c1", "C1OC(CO)C(O)C(O)C1O", "C=CCCCl", "c1nc(N)nc(Br)n1"]
SMILES = [Chem.CanonSmiles(head + core) for head in HEADS for core in CORES]


@pytest.fixture(scope="module")
def fingerprints():
    return describe(SMILES)[1]


@pytest.fixture(scope="module")
def vocabulary(fingerprints):
    return list_substructures(fingerprints, SMILES)


def test_bits_equal_an_obvious_lookup(fingerprints, vocabulary):
    matrix = to_matrix(vocabulary.bits_of(fingerprints), len(vocabulary))
    for row, (keys, counts) in enumerate(zip(fingerprints.key, fingerprints.count, strict=True)):
        have = dict(zip(keys, counts, strict=True))
        expected = [
            have.get(key, 0) >= least for key, least in zip(vocabulary.key, vocabulary.least_count, strict=True)
        ]
        assert matrix[row].tolist() == expected


def test_each_smarts_matches_the_structures_that_have_its_bit(fingerprints, vocabulary):
    mols = [Chem.MolFromSmiles(smiles) for smiles in SMILES]
    matrix = to_matrix(vocabulary.bits_of(fingerprints), len(vocabulary))
    assert len(vocabulary) > 500
    for bit, smarts in enumerate(vocabulary.smarts):
        pattern = Chem.MolFromSmarts(smarts)
        assert all(mols[row].HasSubstructMatch(pattern) for row in np.flatnonzero(matrix[:, bit])), smarts


def test_chosen_bits_are_distinct_and_vary(fingerprints, vocabulary):
    chosen = choose_bits(vocabulary, fingerprints)
    matrix = to_matrix(chosen.bits_of(fingerprints), len(chosen))
    assert np.unique(matrix, axis=1).shape[1] == len(chosen) > 50
    assert matrix.sum(axis=0).min() >= 3
    assert (~matrix).sum(axis=0).min() >= 3
    assert len(choose_bits(vocabulary, fingerprints, max_bits=20)) <= 20


def test_atom_order_does_not_matter():
    first, second = describe(["OC(=O)Cc1ccc2[nH]ccc2c1", "c1c[nH]c2c1cc(CC(O)=O)cc2"])[1].key
    assert sorted(first) == sorted(second)
