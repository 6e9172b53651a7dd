import itertools

import numpy as np
import pytest

from metaid.chem.formula import formula_mass, formula_vector, unsaturation
from metaid.fragtree.trees.decompose import decompose, heteroatom_parts
from metaid.fragtree.trees.keys import MAX_COUNTS, build_lookup, contains, half_bonds, look_up, masses_of, pack, unpack


@pytest.mark.parametrize("seed", range(3))
def test_keys_behave_like_vectors(seed):
    rng = np.random.default_rng(seed)
    wholes = rng.integers(0, MAX_COUNTS + 1, (300, len(MAX_COUNTS)))
    parts = np.clip(wholes - rng.choice([-1, 0, 1, 200], wholes.shape, p=[0.05, 0.4, 0.4, 0.15]), 0, MAX_COUNTS)
    assert (unpack(pack(wholes)) == wholes).all()
    assert list(map(contains, pack(wholes), pack(parts), strict=True)) == (parts <= wholes).all(axis=1).tolist()
    assert list(map(half_bonds, pack(wholes))) == (2 * unsaturation(wholes)).tolist()
    np.testing.assert_allclose(masses_of(pack(wholes)), formula_mass(wholes))


@pytest.mark.parametrize("size", [0, 1, 1000])
def test_lookup_behaves_like_a_dictionary(size):
    keys = np.random.default_rng(size).permutation(5000)[:size] << 15
    table, expected = build_lookup(keys, np.arange(size) / 4), {key: n / 4 for n, key in enumerate(keys)}
    assert all(look_up(table, key << 15) == expected.get(key << 15, 0) for key in range(5000))


@pytest.mark.parametrize("text", ["C12H20N3O4PS", "C9H8F3Cl2BrISiNaK", "C70H140O3", "H3O4P"])
def test_decomposition_equals_brute_force(text):
    whole = formula_vector(text)
    everything = np.array(list(itertools.product(*(range(count + 1) for count in whole))))
    masses, found = formula_mass(everything), np.empty(len(everything), np.int64)
    rng = np.random.default_rng(0)
    for centre in [*rng.choice(masses, 100), 0.0, 12.0, 120.0]:
        low, high = centre + np.array([-1, 1]) * 10 ** rng.uniform(-3.5, -0.3, 2)
        count = decompose(*heteroatom_parts(pack(whole)), low, high, pack(whole), found)
        assert sorted(found[:count]) == sorted(pack(everything[(masses >= low) & (masses <= high)]))


def test_decomposition_stops_at_its_budget():
    whole = pack(formula_vector("C30H60N10O20"))
    assert decompose(*heteroatom_parts(whole), 400.0, 401.0, whole, np.empty(5, np.int64)) == 5
