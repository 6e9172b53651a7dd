from dataclasses import replace

import numpy as np
import pytest

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import CL, ELECTRON_MASS, N, formula_mass, formula_vector
from metaid.core.errors import InputError
from metaid.fragtree.search.calibration import estimate_accuracy, has_rough_masses
from metaid.fragtree.search.formulas import find_hypotheses
from metaid.fragtree.search.ms1 import read_charge, read_pattern
from metaid.fragtree.search.settings import SearchSettings
from metaid.fragtree.trees.accuracy import Accuracy
from tests.fragtree.builders import (
    ATRAZINE,
    CAFFEINE,
    CHOLINE,
    CITRATE,
    COMPOUNDS,
    RUTIN,
    SUCROSE,
    TRIOLEIN,
    TRYPTOPHAN,
    features_of,
    key,
    named,
    row_of,
    survey_of,
)


@pytest.fixture
def search(tree_model):
    """One feature's status and reason, and its hypotheses."""

    def run(row, model=tree_model, trust_input=False, adducts=None, elements=None):
        settings = SearchSettings.parse(trust_input, adducts, elements)
        features, hypotheses = find_hypotheses(features_of(row), model, settings)
        return features.status[0], features.reason[0], hypotheses

    return run


@pytest.mark.parametrize("compound", COMPOUNDS, ids=lambda compound: compound[0])
def test_formula_and_adduct_are_found_from_the_spectrum_alone(search, compound):
    status, reason, hypotheses = search(row_of(compound))
    assert (status, reason) == ("ok", "")
    assert named(hypotheses)[0] == compound[:2]
    assert np.exp(hypotheses.score).sum() == pytest.approx(1)
    assert (np.diff(hypotheses.score) <= 0).all()
    assert hypotheses.explained_intensity[0] > 0.95


@pytest.mark.parametrize("compound", COMPOUNDS, ids=lambda compound: compound[0])
def test_a_formula_that_no_database_holds_is_found(search, tree_model, compound):
    known = tree_model.prior.known
    prior = replace(tree_model.prior, known=known.with_counts(known.counts * (known.keys != key(compound[0]))))
    *_, hypotheses = search(row_of(compound, adduct=compound[1]), replace(tree_model, prior=prior), trust_input=True)
    assert named(hypotheses)[0] == compound[:2]
    assert hypotheses.known_bonus[0] == 0


def test_every_hypothesis_adds_up_to_its_root_and_fits_the_precursor(tree_model):
    rng = np.random.default_rng(0)
    rows = [row_of(c, precursor_mz=mz + 0.0006 * mz) for c in COMPOUNDS for mz in rng.integers(60, 1400, 6)]
    features, hypotheses = find_hypotheses(features_of(*rows, *map(row_of, COMPOUNDS)), tree_model)
    assert len(hypotheses) > 200
    for row, (name, molecule) in enumerate(zip(hypotheses.adduct, hypotheses.formula, strict=True)):
        adduct, root = parse_adduct(name), hypotheses.tree.formula[row][0]
        assert (adduct.ion_formula(molecule) == root).all()
        expected = pytest.approx(features.precursor_mz[hypotheses.feature[row]], rel=18e-6, abs=0.0036)
        assert formula_mass(root) - adduct.polarity * ELECTRON_MASS == expected


def test_known_bonus_is_what_a_formula_gains_by_being_known(search, tree_model):
    known = tree_model.prior.known
    prior = replace(tree_model.prior, known=known.with_counts(known.counts * (known.keys != key(TRIOLEIN[0]))))
    row = row_of(TRIOLEIN, adduct=TRIOLEIN[1])
    before, after = (search(row, model)[2] for model in (tree_model, replace(tree_model, prior=prior)))
    rival = named(after).index(named(before)[1])
    gain = (before.score[0] - before.score[1]) - (after.score[0] - after.score[rival])
    assert 0 < before.known_bonus[0] == pytest.approx(gain, abs=0.3)


def test_readings_of_one_ion_share_its_tree(search):
    *_, hypotheses = search(row_of(TRYPTOPHAN))
    first, second = map(named(hypotheses).index, [TRYPTOPHAN[:2], ("C11H9NO2", "[M+NH4]+")])
    assert (hypotheses.tree.formula[first] == hypotheses.tree.formula[second]).all()


def test_a_filled_in_adduct_is_overridden_unless_trusted(search):
    _, reason, hypotheses = search(row_of(SUCROSE, adduct="[M+H]+"))
    assert named(hypotheses)[0] == SUCROSE[:2]
    assert reason == "[M+Na]+ fits better than the stated adduct [M+H]+."
    assert set(search(row_of(SUCROSE, adduct="[M+H]+"), trust_input=True)[2].adduct) == {"[M+H]+"}


def test_other_stated_adducts_bind(search):
    assert set(search(row_of(TRYPTOPHAN, adduct="[M+NH4]+"))[2].adduct) == {"[M+NH4]+"}
    dimer = "C8H10N4O2", "[2M+H]+", CAFFEINE[2]
    assert named(search(row_of(dimer, adduct="[2M+H]+"))[2])[0] == dimer[:2]
    assert named(search(row_of(CITRATE, adduct="[M]-"))[2])[0] == CITRATE[:2]


def test_a_permanent_cation_is_named_as_the_input_names_it(search):
    assert named(search(row_of(CHOLINE))[2])[0] == ("C5H13NO", "[M+H]+")
    for stated in ({"adduct": "[M]+"}, {"formula": "C5H14NO"}, {"adduct": "[M]+", "formula": "C5H14NO"}):
        for trust_input in (False, True):
            _, reason, hypotheses = search(row_of(CHOLINE, **stated), trust_input=trust_input)
            assert (named(hypotheses)[0], reason) == (CHOLINE[:2], "")


def test_a_stated_formula_is_a_prior_unless_trusted(search):
    _, reason, hypotheses = search(row_of(CAFFEINE, formula="C7H14O6"))
    assert named(hypotheses)[0] == CAFFEINE[:2]
    assert reason == "C8H10N4O2 fits better than the stated formula C7H14O6."
    assert named(search(row_of(CAFFEINE, formula="C7H14O6"), trust_input=True)[2]) == [("C7H14O6", "[M+H]+")]
    assert named(search(row_of(TRYPTOPHAN, formula="C11H14N2O3"))[2])[0] == ("C11H14N2O3", "[M+H-H2O]+")
    assert search(row_of(CAFFEINE, formula="C6H6"), trust_input=True)[0] == "formula_mismatch"
    assert search(row_of(CAFFEINE, formula="C5H11NO2Se"), trust_input=True)[0] == "unsupported_formula"


def test_a_guessed_charge_yields_to_the_isotopes_unless_trusted(search):
    row = row_of(CAFFEINE, charge=2, **survey_of(CAFFEINE))
    assert search(row)[:2] == ("ok", "The isotopes show one charge, not the stated 2.")
    assert search(row, trust_input=True)[0] == "multiply_charged"


@pytest.mark.parametrize(
    ("ms1_mz", "ms1_intensity", "status"),
    [
        ([180.1, 195.0877], [0.2, 100], "ok"),
        ([180.1, 195.0877], [20, 100], "multiply_charged"),  # the isotope peak could be below the noise
        ([180.1, 194.586, 195.0877], [0.2, 400, 100], "multiply_charged"),  # it is itself the isotope peak
        ([180.1, 201.2], [0.2, 100], "multiply_charged"),
    ],
)
def test_a_guessed_charge_yields_where_its_isotope_peak_is_plainly_absent(search, ms1_mz, ms1_intensity, status):
    assert search(row_of(CAFFEINE, charge=2, ms1_mz=ms1_mz, ms1_intensity=ms1_intensity))[0] == status


def test_a_cation_may_be_stated_with_its_zwitterions_formula(search):
    carnitine = "C7H16NO3", "[M]+", "C4H7O3 C3H10N C4H5O2"
    _, reason, hypotheses = search(row_of(carnitine, adduct="[M]+", formula="C7H15NO3"), trust_input=True)
    assert (named(hypotheses), reason) == ([carnitine[:2]], "")


def test_a_stated_structure_is_never_read(search):
    assert (search(row_of(RUTIN, smiles="CCO"))[2].score == search(row_of(RUTIN))[2].score).all()


@pytest.mark.parametrize(
    ("columns", "status"),
    [
        ({"precursor_mz": 1500.7123}, "too_heavy"),
        ({"precursor_mz": np.nan}, "no_precursor"),
        ({"precursor_mz": 60.4321}, "no_formula"),
        ({"precursor_mz": 0.4321}, "no_formula"),
        ({"charge": 2}, "multiply_charged"),
        ({"adduct": "[M+2H]2+"}, "multiply_charged"),
        ({"ms1_mz": [195.0877, 195.5893, 196.0910], "ms1_intensity": [100, 22, 3], "charge": 1}, "multiply_charged"),
        ({"adduct": "[M+Li]+"}, "unsupported_adduct"),
        ({"mz": [69.0, 110.1, 138.1], "intensity": [1, 2, 3]}, "unit_resolution"),
        ({"status": "bad_record", "reason": "It was cut short."}, "bad_record"),
    ],
)
def test_features_are_skipped_by_name(search, columns, status):
    found, reason, hypotheses = search(row_of(CAFFEINE, **columns))
    assert (found, len(hypotheses)) == (status, 0)
    assert reason.endswith(".")


@pytest.mark.parametrize("decimals", [0, 1, 2])
@pytest.mark.parametrize("compound", [CAFFEINE, TRYPTOPHAN])
def test_a_rounded_precursor_is_searched_as_widely_as_it_was_rounded(search, compound, decimals):
    row = row_of(compound, precursor_mz=round(row_of(compound)["precursor_mz"], decimals))
    assert named(search(row)[2])[0] == compound[:2]


def test_a_feature_without_fragments_or_polarity_still_gets_formulas(search):
    assert search(row_of(CAFFEINE, mz=[], intensity=[]))[1] == "No fragment supports the formula."
    assert named(search(row_of(CITRATE, polarity=0))[2])[0] == CITRATE[:2]


def test_a_lone_ion_trap_spectrum_is_not_passed_in_silence(search):
    row = row_of(TRYPTOPHAN)
    assert "noise, or inaccurate" in search(row | {"mz": row["mz"] + np.array([0, *[0.2345] * 6])})[1]


def test_adducts_and_elements_limit_the_search(search):
    assert set(search(row_of(RUTIN), adducts="M+Na, [M+K]+")[2].adduct) <= {"[M+Na]+", "[M+K]+"}
    assert search(row_of(CITRATE), adducts="[M+H]+")[0] == "no_adduct"
    formulas = search(row_of(ATRAZINE), elements="CHN[3]OPS")[2].formula
    assert formulas[:, N].max() <= 3
    assert not formulas[:, CL].any()


@pytest.mark.parametrize(
    ("adducts", "elements", "message"),
    [
        ("[M+?]+", None, "not an adduct"),
        ("[M+2H]2+", None, "multiply"),
        (None, "CHSe", "Choose from"),
        (None, "chno", "Choose"),
    ],
)
def test_bad_settings_name_their_cure(adducts, elements, message):
    with pytest.raises(InputError, match=message):
        SearchSettings.parse(False, adducts, elements)


@pytest.mark.parametrize("formula", ["C16H17ClN2O3", "C15H14BrNO2", "C14H16N2O3S2"])
def test_the_isotope_pattern_reveals_chlorine_bromine_and_sulfur(search, formula):
    compound = formula, "[M+H]+", "C7H7"
    odds = [
        hypotheses.score[(hypotheses.formula == formula_vector(formula)).all(axis=1)].max(initial=-np.inf)
        for *_, hypotheses in (search(row_of(compound)), search(row_of(compound, **survey_of(compound))))
    ]
    assert odds[1] > max(odds[0], np.log(0.2))


@pytest.mark.parametrize("shift_da", [1.0034, 1.0078, 1.9970, 2.0157, 3.01, 0.5])
@pytest.mark.parametrize("compound", [RUTIN, ATRAZINE])
def test_a_neighbouring_ion_does_not_sink_the_right_formula(search, compound, shift_da):
    survey = survey_of(compound)
    mz, intensity = np.append(survey["ms1_mz"], survey["ms1_mz"][0] + shift_da), np.append(survey["ms1_intensity"], 3)
    row = row_of(compound, ms1_mz=np.sort(mz), ms1_intensity=intensity[np.argsort(mz)])
    assert named(search(row)[2])[0] == compound[:2]


def test_survey_scans_without_a_pattern_say_nothing():
    mz = np.array([400.2, 400.7017, 401.2034, 422.18])
    assert read_pattern(mz[[0, 3]], np.ones(2), 400.2, 0.004) is None
    assert read_pattern(mz, np.ones(4), 390.2, 0.004) is None
    assert read_charge(mz, np.array([100, 45, 10, 5.0]), 400.2, 0.004) == 2
    assert read_charge(mz, np.array([100, 3, 22, 5.0]), 400.2, 0.004) == 0
    assert read_charge(mz, np.array([100, 1, 22, 5.0]), 400.2, 0.004) == 1


def measured_run(drift_ppm, sd_ppm, seed=0):
    rng = np.random.default_rng(seed)

    def measure(mz):
        return mz * (1 + drift_ppm * 1e-6) + rng.normal(0, sd_ppm * 1e-6, np.shape(mz)) * np.maximum(mz, 200)

    rows = [row_of(compound) for compound in COMPOUNDS[:6] * 6]
    return features_of(
        *(row | {"mz": measure(row["mz"]), "precursor_mz": measure(row["precursor_mz"])} for row in rows)
    )


@pytest.mark.parametrize(("drift_ppm", "sd_ppm"), [(0, 1), (-6, 1), (3, 5), (20, 2)])
def test_a_runs_accuracy_is_estimated_from_itself(tree_model, drift_ppm, sd_ppm):
    run = measured_run(drift_ppm, sd_ppm)
    accuracy = estimate_accuracy(run, tree_model, SearchSettings())
    assert accuracy.precursor_drift_ppm == pytest.approx(drift_ppm, abs=0.6 * sd_ppm)
    assert accuracy.precursor_sd_ppm == pytest.approx(sd_ppm, rel=0.4)
    assert accuracy.tolerance_ppm == pytest.approx(max(10, 4.5 * sd_ppm), rel=0.3)
    assert accuracy.correct(150 * (1 + drift_ppm * 1e-6)) == pytest.approx(150, abs=1e-4 * sd_ppm)
    assert not has_rough_masses(run, tree_model.tables)


def test_a_small_run_takes_the_defaults_and_an_ion_traps_is_refused(tree_model):
    assert estimate_accuracy(measured_run(0, 1).take(slice(3)), tree_model, SearchSettings()) == Accuracy()
    assert has_rough_masses(measured_run(0, 500), tree_model.tables)
