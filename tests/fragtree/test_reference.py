from dataclasses import replace

import numpy as np
import pytest

from metaid.chem.formula import format_formula
from metaid.fragtree.search.formulas import find_hypotheses
from metaid.fragtree.search.prior import FormulaPrior
from metaid.fragtree.training.curriculum import draw_spectra
from metaid.fragtree.training.ranker import fit_formula_ranker, leave_out
from metaid.fragtree.training.records import group_records, merge_records, screen_records
from metaid.fragtree.training.reference import calibrate_references, learn_tables
from metaid.fragtree.training.simulate import simulate_queries
from metaid.fragtree.trees.keys import unpack
from metaid.fragtree.trees.tables import ScoringTables
from tests.fragtree.builders import CAFFEINE, CHOLINE, SUCROSE, features_of, key, named, record_of, row_of


def glycoside(carbons, oxygens, polarity):
    """A hexoside that loses its sugar, and then water and carbon monoxide."""
    hydrogens = 2 * (carbons // 2) + 4

    def ion(c, h, o):
        return f"C{carbons + c}H{hydrogens + h + polarity}O{oxygens + o}"

    fragments = ion(0, 0, 0), ion(0, -2, -1), ion(-1, -2, -2), "C6H9O4" if polarity > 0 else "C6H9O5"
    formula = f"C{carbons + 6}H{hydrogens + 10}O{oxygens + 5}"
    return formula, "[M+H]+" if polarity > 0 else "[M-H]-", " ".join(fragments)


@pytest.fixture(scope="module")
def references():
    compounds = [glycoside(c, o, polarity) for c in range(8, 28) for o in range(3, 7) for polarity in (1, -1)]
    return calibrate_references(features_of(*map(record_of, compounds)), ScoringTables.empty(), jobs=1)[0]


@pytest.mark.parametrize(
    ("columns", "status"),
    [
        ({"instrument": "GC-EI-TOF"}, "electron_ionisation"),
        ({"instrument": "LC-ESI-QQ"}, "unit_resolution"),
        ({"mz": [69.0, 110.0, 138.0], "intensity": [1, 2, 3]}, "unit_resolution"),
        ({"formula": "C9H14N4O"}, "precursor_mismatch"),
        ({"adduct": "[M+Na]+"}, "precursor_mismatch"),
        ({"smiles": ""}, "no_structure"),
        ({"formula": "C5H11NO2Se"}, "unsupported_formula"),
        ({"adduct": "[M+2H]2+"}, "multiply_charged"),
        ({"status": "no_precursor", "precursor_mz": np.nan, "adduct": ""}, "no_precursor"),
        ({"status": "excluded"}, "excluded"),
    ],
)
def test_unfit_records_are_set_aside(columns, status):
    assert screen_records(features_of(record_of(CAFFEINE, **columns))).status.tolist() == [status]


def test_missing_adducts_and_precursors_are_worked_out():
    records = screen_records(
        features_of(
            record_of(SUCROSE, adduct="", polarity=0),
            record_of(CHOLINE, adduct="[M+H]+"),
            record_of(CAFFEINE, precursor_mz=195.1),
            record_of(CAFFEINE, precursor_mz=np.nan, status="no_precursor"),
        )
    )
    assert set(records.status) == {"ok"}
    assert records.adduct.tolist() == ["[M+Na]+", "[M]+", "[M+H]+", "[M+H]+"]
    np.testing.assert_allclose(records.precursor_mz, [365.1054, 104.1070, 195.0877, 195.0877], atol=1e-4)


def test_no_energy_drowns_another_in_a_merge():
    low = record_of(CAFFEINE, mz=[138.0662], intensity=[1e9], collision_energy="10", contributor="B", licence="CC0")
    high = record_of(CAFFEINE, mz=[69.0447], intensity=[1], collision_energy="90", contributor="A", rt_s=7.0)
    records = features_of(low, record_of(CAFFEINE, instrument="other"), low, low | {"status": "excluded"}, low, high)
    merged = merge_records(records, group_records(records))
    assert merged.feature_id.tolist() == ["0", "1"]
    np.testing.assert_allclose([merged.mz[0], merged.intensity[0]], [[69.0447, 138.0662], [1, 1]], rtol=1e-6)
    assert (merged.contributor[0], merged.licence[0], merged.n_spectra[0], merged.rt_s[0]) == ("A; B", "CC0", 4, 7)


def test_tables_are_learned_from_mass_errors_alone(references):
    tables = learn_tables(references, jobs=1)
    assert format_formula(unpack(tables.losses.keys[tables.losses.counts.argmax()])) == "C6H10O5"
    assert tables.anions.counts_of(np.array([key("C6H9O5"), key("C6H9O4")])).tolist() == [80, 0]


def test_simulated_queries_are_seeded_and_carry_no_answer(references):
    library = references.features
    queries, accuracies = simulate_queries(library, seed=1)
    assert {*queries.formula, *queries.smiles, *queries.inchikey} == {""}
    assert 0.3 < np.mean(queries.adduct == "") < 0.7
    assert 0.5 < np.std((queries.precursor_mz / library.precursor_mz - 1) * 1e6) < 5
    assert len(queries.mz.values) > 2 * len(library.mz.values)
    assert all((np.diff(mz) >= 0).all() for mz in queries.mz)
    again, same = simulate_queries(library, seed=1)
    assert (again.mz.values == queries.mz.values).all()
    assert same == accuracies


def test_scarce_adducts_are_recast_from_common_ones(references):
    spectra, rows, molecules = draw_spectra(references, 300, seed=0)
    assert {"[M+NH4]+", "[M+HCOO]-", "[M+Cl]-"} < set(spectra.adduct)
    assert (molecules == references.hypotheses.formula[rows]).all()
    np.testing.assert_allclose(screen_records(spectra).precursor_mz, spectra.precursor_mz)
    assert set(screen_records(spectra).status) == {"ok"}


def test_a_fold_is_left_out_of_the_tables_and_the_known_formulas(references):
    prior, fold = FormulaPrior.fit(references.formulas()), references.structure < 10
    tables, without = leave_out(references, prior, fold)
    assert set(without.known.keys) == set(FormulaPrior.fit(references.formulas(~fold)).known.keys)
    assert tables.anions.counts.max() == 70


def test_a_fitted_ranker_finds_a_compound_like_its_librarys(references, tree_model):
    prior = FormulaPrior.fit(references.formulas())
    model = replace(
        tree_model, tables=learn_tables(references, 1), prior=prior, ranker=fit_formula_ranker(references, prior, 2)
    )
    novel = glycoside(29, 7, -1)
    assert named(find_hypotheses(features_of(row_of(novel)), model)[1])[0] == novel[:2]
