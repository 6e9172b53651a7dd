import itertools

import numpy as np
import pytest

from metaid.chem.formula import ELECTRON_MASS, format_formula, formula_mass, formula_vector
from metaid.fragtree.trees.accuracy import Accuracy, ppm_to_da
from metaid.fragtree.trees.forest import collect_trees, grow_forest
from metaid.fragtree.trees.graph import NO_EDGE
from metaid.fragtree.trees.keys import pack
from metaid.fragtree.trees.peaks import MAX_PEAKS, clean_peaks, is_low_resolution, is_unit_resolution
from metaid.fragtree.trees.tables import count_tables
from tests.fragtree.builders import TRYPTOPHAN, key, row_of
from tests.fragtree.exact import build_graph, optimum

ROOT = formula_vector("C20H30N3O6S")


def random_peaks(seed, count=25):
    """Subformulas of the root with errors of 2 ppm, and noise."""
    rng = np.random.default_rng(seed)
    fragments = rng.binomial(ROOT, rng.uniform(0.2, 0.9, (count, 1)))
    mz = np.append(formula_mass(fragments) * (1 + rng.normal(0, 2e-6, count)), rng.uniform(50, 400, count // 3))
    return clean_peaks(np.sort(mz), rng.lognormal(0, 1.5, len(mz)), formula_mass(ROOT), 1, Accuracy())


def tryptophan_tree(tables, **columns):
    row = row_of(TRYPTOPHAN) | columns
    peaks = clean_peaks(row["mz"], row["intensity"], row["precursor_mz"], 1, Accuracy())
    return collect_trees([grow_forest(np.array([key("C11H13N2O2")]), peaks, tables)], [peaks])


def test_the_integer_program_equals_brute_force(tree_model):
    weights, colours = build_graph(pack(ROOT), random_peaks(0, count=6), tree_model.tables)
    choices = [[0, *np.flatnonzero(colours == colour)] for colour in set(colours) - {0}]
    subsets = (sorted({0, *choice}) for choice in itertools.product(*choices))
    best = max(weights[np.ix_(subset[1:], subset)].max(axis=1, initial=NO_EDGE).sum() for subset in subsets)
    assert optimum(weights, colours) == pytest.approx(best)


def test_local_search_comes_close_to_the_optimum(tree_model):
    shares = []
    for peaks in map(random_peaks, range(25)):
        score = grow_forest(pack(ROOT[None]), peaks, tree_model.tables).score[0]
        shares.append(score / optimum(*build_graph(pack(ROOT), peaks, tree_model.tables)))
    assert max(shares) <= 1 + 1e-9
    assert np.mean(shares) > 0.99


def test_trees_are_colourful_subformula_trees(tree_model):
    spectra = [random_peaks(seed, count=70) for seed in range(10)]
    roots = np.array([pack(ROOT), key("C25H30NO4S")])
    trees = collect_trees([grow_forest(roots, peaks, tree_model.tables) for peaks in spectra], spectra)
    assert len(trees) == 20
    for formula, parent, mz in zip(trees.formula, trees.parent, trees.mz, strict=True):
        assert parent[0] == -1
        assert ((parent[1:] >= 0) & (parent[1:] < np.arange(1, len(parent)))).all()
        assert (formula[1:] <= formula[parent[1:]]).all()
        assert len(set(mz)) == len(set(pack(formula))) == len(mz) > 5
        assert (abs(formula_mass(formula) - ELECTRON_MASS - mz) <= ppm_to_da(20, mz))[1:].all()


def test_tryptophan_loses_ammonia_and_then_ketene(tree_model):
    tree = tryptophan_tree(tree_model.tables)
    names = [format_formula(formula) for formula in tree.formula[0]]
    parents = {name: names[parent] for name, parent in zip(names[1:], tree.parent[0][1:], strict=True)}
    assert set(parents) == set(TRYPTOPHAN[2].split())
    assert (parents["C11H10NO2"], parents["C9H8NO"]) == ("C11H13N2O2", "C11H10NO2")
    assert tree.intensity[0][0] == 0


def test_a_split_peak_gives_its_formula_once(tree_model):
    tree = tryptophan_tree(tree_model.tables, mz=np.array([188.0690, 188.0720]), intensity=np.array([5.0, 9.0]))
    assert tree.mz[0][1:].tolist() == [188.0720]


def test_tables_count_structures_not_spectra(tree_model):
    trees = tryptophan_tree(tree_model.tables).take([0] * 5)
    tables = count_tables(trees, np.ones(5), np.array([0, 0, 0, 1, 2]))
    assert tables.cations.counts.tolist() == [3] * 7
    assert tables.root_losses.counts_of(np.array([key("H3N"), key("H2O")])).tolist() == [3, 0]
    assert len(tables.anions.keys) == 0


def test_cleaning_drops_side_lobes_isotopes_and_what_lies_above_the_precursor():
    mz = np.array([100.0500, 100.0580, 101.0534, 101.0578, 150.0, 200.1001, 201.1, 250.0])
    peaks = clean_peaks(mz, np.array([1000, 10, 60, 50, 0.1, 2000, 300, 9000]), 200.1, 1, Accuracy())
    assert peaks.mz.tolist() == [200.1, 101.0578, 100.05]
    assert peaks.intensity.tolist() == [1, 0.025, 0.5]


def test_cleaning_keeps_the_strongest_peaks():
    mz = 50.3 + 2 * np.arange(200)
    assert clean_peaks(mz, mz, 500.0, 1, Accuracy()).mz[1:].tolist() == mz[::-1][:MAX_PEAKS].tolist()


def test_unit_resolution_is_known_by_its_masses_or_its_name():
    assert is_unit_resolution(np.array([91.1, 119.0, 447.3], np.float32).astype(float))
    assert not is_unit_resolution(np.array([91.1, 119.0491, 147.3]))
    assert all(map(is_low_resolution, ["LC-ESI-QQ", "LC-ESI-IT", "Ion Trap", "QTRAP 5500"]))
    assert not any(map(is_low_resolution, ["LC-ESI-ITFT", "Q-TOF", "Q Exactive", "TripleTOF", "maXis", ""]))
