import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem import Crippen

from metaid import data
from metaid.core.columns import texts
from metaid.fingerprints.structures import Structures, tabulate
from metaid.properties.cross_section import CrossSections, MeasuredIons
from metaid.properties.regression import Observations, Regressor, StructureKernel
from metaid.properties.retention import Times, fit_retention
from metaid.properties.shape import _distances
from metaid.store import hdf5
from metaid.store.model import read_properties
from metaid.store.stage import open_stage


@pytest.fixture(scope="module")
def structures():
    with open_stage(data.STRUCTURES) as file:
        some = hdf5.read(file, "structures", Structures, slice(20_000, 80_000)).take(slice(None, None, 80))
    return some.take(np.argsort(some.skeletons)).described()


@pytest.fixture(scope="module")
def log_p(structures):
    return np.array([Crippen.MolLogP(Chem.MolFromSmiles(smiles)) for smiles in structures.smiles])


def test_distances_equal_rdkit_s(structures):
    for row in range(0, 700, 70):
        expected = Chem.GetDistanceMatrix(Chem.MolFromSmiles(structures.smiles[row]))
        np.testing.assert_array_equal(_distances(len(expected), structures.graphs.bonds[row]), expected)


def test_left_out_errors_match_those_of_new_structures_and_rows_stand_alone(structures, log_p):
    rows, kernel = np.repeat(np.arange(500), 2), StructureKernel(0.2, 0.02, 0.2, 0.0, 0.1, 0.03)
    heads = np.arange(1000) % 2
    model, errors = Regressor.fit(
        structures.take(rows[::2]), Observations(rows, heads, log_p[rows] / 2 + heads), np.eye(2) + 1, kernel
    )
    predicted = model.predict(structures)
    new_error = np.median(np.abs(predicted[500:, 0] - log_p[500:] / 2))
    assert new_error < 0.2 * np.std(log_p / 2)
    assert np.median(np.abs(errors)) == pytest.approx(new_error, rel=0.3)
    assert np.median(predicted[:, 1] - predicted[:, 0]) == pytest.approx(1, abs=0.05)
    np.testing.assert_array_equal(model.predict(structures.take([600, 3])), predicted[[600, 3]])


def test_retention_is_learned_from_reversed_phase_methods_alone(structures, log_p):
    methods = {"short": 40 * np.exp(log_p / 8), "long": 900 + 60 * log_p, "hilic": 900 - 60 * log_p}
    keys = np.tile(structures.inchikey[:300], 3)
    times = Times.of(keys, np.repeat(texts(methods), 300), np.concatenate([5 * t[:300] for t in methods.values()]))
    model, quality = fit_retention(structures, times)
    assert quality.startswith("600 times of 2 methods")
    assert np.corrcoef(model.predict(structures)[300:, 0], log_p[300:])[0, 1] > 0.9
    assert fit_retention(structures, times.take(times.chromatography != "long")) is None


def test_cross_sections_follow_mass_and_adduct_despite_outliers_and_labs(structures):
    rows, adducts = np.tile(np.arange(400), 2), texts(["[M+H]+"] * 400 + ["[M+Na]+"] * 400)
    ccs = 10 * structures.mass[rows] ** 0.5 * np.where(adducts == "[M+Na]+", 1.05, 1)
    heavy = (structures.mass[rows] > 330) ^ (rows % 5 == 0)  # what two labs with other calibrations measured
    ions = MeasuredIons(
        structures,
        rows,
        adducts,
        ccs * np.where(np.arange(800) % 41, 1, 1.3) * np.where(heavy, 1.02, 0.98),
        texts(map(str, heavy)),
    )
    model = CrossSections.fit(ions)
    new = structures.take(np.arange(400, 700))
    for adduct, factor in {"[M+H]+": 1, "[M+Na]+": 1.05, "[M+K]+": 1.025}.items():
        errors = model.predict(new, texts([adduct] * 300)) / (10 * new.mass**0.5 * factor) - 1
        assert np.median(np.abs(errors)) < 0.012
    assert np.isnan(model.predict(new.take([0]), texts(["[2M+H]+"]))).all()


def test_the_bundled_model_orders_alkanoic_acids():
    acids = tabulate(["C" * length + "(=O)O" for length in range(4, 20, 2)])[0].described()
    retention, cross_sections = read_properties(data.MODEL)
    assert (np.diff(retention.predict(acids)[:, 0]) > 0).all()
    ccs = cross_sections.predict(acids, texts(["[M-H]-"] * len(acids)))
    assert (np.diff(ccs) > 0).all()
    assert 160 < ccs[-2] < 175  # palmitate
