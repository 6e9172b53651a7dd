"""The check of precursors, on the files in faults/ and on constructed spectra."""

from pathlib import Path

import numpy as np
import pytest

from metaid.chem.formula import ISOTOPES, format_formula
from metaid.chem.isotopes import CARBON_13_SHIFT_DA
from metaid.fragtree.precursor.check import PrecursorCheck
from metaid.fragtree.precursor.readings import USUAL_ODDS, Fault
from metaid.fragtree.precursor.run import RunProfile, estimate_odds, search_features
from metaid.fragtree.search.formulas import find_hypotheses
from metaid.fragtree.search.settings import SearchSettings
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.inputs.spectra import load_markers
from tests.fragtree.builders import (
    ATRAZINE,
    CAFFEINE,
    CITRATE,
    COMPOUNDS,
    RUTIN,
    TRYPTOPHAN,
    features_of,
    named,
    row_of,
    survey_of,
)
from tests.fragtree.test_command import best, read

FAULTS = Path(__file__).with_name("faults")
SAMPLE_FORMULAS = (
    "C8H10N4O2 C11H12N2O2 C9H11NO2 C9H11NO3 C10H13N5O4 C10H14N2 C8H9NO2 C8H14ClN5 C15H12N2O C10H11N3O3S C9H17NO4 "
    "C5H13NO C19H28O2 C15H12O5"
)
CHLORINE_37_DA = ISOTOPES["Cl"][37][0] - ISOTOPES["Cl"][35][0]


@pytest.fixture
def fragtree(metaid, tmp_path):
    """The messages, features and hypotheses of a file in faults/."""

    def run(name, *options):
        metaid("parse", FAULTS / f"{name}.mgf", "-o", tmp_path / "spectra.h5")
        result = metaid("fragtree", tmp_path / "spectra.h5", "-o", tmp_path / "trees.h5", "--jobs", 1, *options)
        return result.stderr, *read(tmp_path / "trees.h5")[:2]

    return run


@pytest.fixture
def search(tree_model):
    """One feature and its hypotheses, in a run that has the usual faults unless `odds` says otherwise."""

    def run(row, odds=None, trust_input=False, elements=None):
        check = PrecursorCheck(tree_model, SearchSettings.parse(trust_input, None, elements), load_markers())
        return search_features(features_of(row), [RunProfile(Accuracy(), USUAL_ODDS | (odds or {}))], check)[:2]

    return run


def shifted(compound, shift_da, **columns):
    return row_of(compound, precursor_mz=row_of(compound)["precursor_mz"] + shift_da, **columns)


@pytest.mark.parametrize(
    ("name", "formulas", "remark", "warning"),
    [
        ("wrong_polarity", SAMPLE_FORMULAS, "the ion is positive, not negative", "the wrong polarity"),
        ("isotope_precursor", SAMPLE_FORMULAS, "is the 13C isotope peak", "a 13C peak as precursor"),
        ("wrong_isotopologue", "C9H13BrN2O2 C14H20Br2N2 C12H7Cl3O2 C33H40N2O9", "isotope peak of the survey", None),
        ("neutral_pepmass", "C9H11NO2 C8H10N4O2 C15H10O7", "is the neutral mass", None),
    ],
)
def test_a_faulty_file_is_corrected(fragtree, name, formulas, remark, warning):
    messages, features, hypotheses = fragtree(name)
    assert [formula for formula, _ in best(hypotheses)] == formulas.split()
    assert all(reason.startswith("Corrected") and remark in reason for reason in features.reason)
    assert f"Corrected the precursor of {len(features)}" in messages
    assert warning is None or f"Warning: {name}.mgf: most spectra have {warning}" in messages
    first = hypotheses.take(np.diff(hypotheses.feature, prepend=-1) > 0)
    assert [mz[0] for mz in first.tree.mz] == pytest.approx(features.precursor_mz)
    assert [adduct[-1] for adduct in first.adduct] == ["+" if sign > 0 else "-" for sign in features.polarity]
    assert first.explained_intensity.min() > 0.9


@pytest.mark.parametrize("name", ["wrong_polarity", "isotope_precursor", "wrong_isotopologue", "neutral_pepmass"])
def test_trusted_values_bind(fragtree, name):
    messages, features, _ = fragtree(name, "--trust-input")
    assert "orrected" not in messages + "".join(features.reason)


def test_an_element_that_is_not_searched_is_named(fragtree):
    _, features, hypotheses = fragtree("rare_elements")
    assert (set(features.status), len(hypotheses)) == ({"unsearched_element"}, 0)
    assert [reason.split()[4] for reason in features.reason] == ["Fe,", "Se,", "Fe,", "B,"]


def test_corrected_features_still_join_the_users_table(metaid, table, tmp_path):
    lines = (FAULTS / "isotope_precursor.mgf").read_text().splitlines()
    stated = [float(line.removeprefix("PEPMASS=")) for line in lines if line.startswith("PEPMASS=")]
    quant = tmp_path / "quant.csv"
    quant.write_text("row ID,row m/z,a.mzML Peak area\n" + "".join(f"{n},{mz},1\n" for n, mz in enumerate(stated, 1)))
    metaid("identify", FAULTS / "isotope_precursor.mgf", "-o", tmp_path / "results", "--jobs", 1, "--features", quant)
    (ranks,) = tmp_path.glob("results/**/ranks.h5")
    rows = table(ranks, "--table", "features")
    assert [float(row["precursor_mz"]) for row in rows] == stated
    assert [float(row["corrected_mz"]) + CARBON_13_SHIFT_DA for row in rows] == pytest.approx(stated)
    metaid("export", ranks, "-o", tmp_path / "joined.csv", "--features", quant)
    assert "caffeine" in (tmp_path / "joined.csv").read_text().splitlines()[1].lower()


def test_shards_correct_alike(fragtree, metaid, tmp_path):
    _, whole, hypotheses = fragtree("wrong_polarity")
    parts = []
    for number in (1, 2, 3):
        metaid("fragtree", tmp_path / "spectra.h5", "-o", tmp_path / f"{number}.h5", "--shard", f"{number}/3")
        parts.append(read(tmp_path / f"{number}.h5"))
    assert [reason for features, *_ in parts for reason in features.reason] == whole.reason.tolist()
    assert [score for _, found, _ in parts for score in found.score] == hypotheses.score.tolist()


@pytest.mark.parametrize("with_survey", [False, True])
@pytest.mark.parametrize("compound", COMPOUNDS, ids=lambda compound: compound[0])
def test_a_sound_feature_is_searched_as_stated(search, tree_model, compound, with_survey):
    row = row_of(compound, **survey_of(compound) if with_survey else {})
    features, hypotheses = search(row)
    assert (features.reason[0], features.precursor_mz[0]) == ("", row["precursor_mz"])
    assert hypotheses.score.tolist() == find_hypotheses(features_of(row), tree_model)[1].score.tolist()


def test_the_split_fragments_of_a_13c_peak_are_joined(search):
    row = row_of(TRYPTOPHAN)
    heavy = row["mz"] / row["precursor_mz"]
    mz = np.column_stack([row["mz"], row["mz"] + CARBON_13_SHIFT_DA]).ravel()
    intensity = np.column_stack([row["intensity"] * (1 - heavy), row["intensity"] * heavy]).ravel()
    features, hypotheses = search(shifted(TRYPTOPHAN, CARBON_13_SHIFT_DA, mz=mz, intensity=intensity))
    assert named(hypotheses)[0] == TRYPTOPHAN[:2]
    assert features.mz[0] == pytest.approx(row["mz"])
    assert features.intensity[0] == pytest.approx(row["intensity"])


def test_another_ions_13c_fragments_do_not_make_a_radical_of_a_sound_ion(search):
    mz = [67.0542, 81.0699, 95.0855, 599.5034, 600.5068, 603.5347, 604.5380, 903.7412]
    row = row_of(CAFFEINE, precursor_mz=903.7392, mz=mz, intensity=[1, 1, 1, 8, 15, 8, 15, 100])
    features, _ = search(row)
    assert (features.status[0], features.precursor_mz[0]) == ("ok", 903.7392)


def test_a_37cl_peak_is_known_by_its_fragments(search):
    row = row_of(ATRAZINE)
    has_chlorine = ~np.isin(row["mz"].round(), [96, 138])
    mz = row["mz"] + CHLORINE_37_DA * has_chlorine
    features, hypotheses = search(shifted(ATRAZINE, CHLORINE_37_DA, mz=mz))
    assert "37Cl" in features.reason[0]
    assert named(hypotheses)[0] == ATRAZINE[:2]
    assert features.mz[0] == pytest.approx(row["mz"])


def test_one_features_polarity_is_corrected_with_its_assumed_adduct(search):
    row = row_of(TRYPTOPHAN, polarity=-1, adduct="[M-H]-")
    assert "the ion is positive" in search(row)[0].reason[0]
    features, hypotheses = search(row, {Fault.POLARITY: 0.05})
    assert (features.polarity[0], features.adduct[0], named(hypotheses)[0]) == (1, "[M+H]+", TRYPTOPHAN[:2])
    assert search(row_of(TRYPTOPHAN, polarity=-1, adduct="[M+Cl]-"))[0].polarity[0] == -1


def test_doubt_lowers_the_probabilities_and_then_withholds_them(search):
    row = row_of(CITRATE, mz=[], intensity=[])
    outcomes = [search(row, {Fault.POLARITY: odds}) for odds in np.geomspace(0.01, 1000, 16)]
    kinds = [features.reason[0].split()[0] for features, _ in outcomes]
    assert list(dict.fromkeys(kinds)) == ["No", "Possibly", "Probably", "Corrected:"]
    assert 0.5 <= np.exp(outcomes[kinds.index("Possibly")][1].score).sum() < 0.9
    features, hypotheses = outcomes[kinds.index("Probably")]
    assert (features.status[0], features.polarity[0], len(hypotheses)) == ("doubtful_precursor", -1, 0)


def test_the_survey_scan_corrects_a_value_that_misses_its_peak(search):
    features, hypotheses = search(shifted(TRYPTOPHAN, 0.011, **survey_of(TRYPTOPHAN)))
    assert features.precursor_mz[0] == pytest.approx(205.0972, abs=1e-4)
    assert named(hypotheses)[0] == TRYPTOPHAN[:2]


@pytest.mark.parametrize(("below_da", "ratio"), [(1.0078, 5), (2.0157, 1), (1.0034, 0.5), (1.9962, 0.065)])
def test_a_lighter_neighbour_in_the_survey_scan_changes_nothing(search, below_da, ratio):
    mz, intensity = survey_of(RUTIN).values()
    features, _ = search(row_of(RUTIN, ms1_mz=[mz[0] - below_da, *mz], ms1_intensity=[ratio, *intensity]))
    assert (features.status[0], features.reason[0]) == ("ok", "")


def test_the_pattern_of_an_element_that_the_user_left_out_is_named(search):
    features, _ = search(row_of(ATRAZINE, **survey_of(ATRAZINE)), elements="CHNOPS")
    assert features.reason[0] == "The isotope pattern shows Cl, an element that is not searched."


def test_the_fragments_overrule_a_stated_charge(search):
    features, hypotheses = search(row_of(TRYPTOPHAN, charge=2))
    assert (features.reason[0], features.charge[0]) == ("The fragments show one charge, not the stated 2.", 1)
    assert format_formula(hypotheses.formula[0]) == TRYPTOPHAN[0]
    assert search(row_of(TRYPTOPHAN, charge=2), trust_input=True)[0].status[0] == "multiply_charged"


@pytest.mark.parametrize("charge", [1, 2])
def test_fragments_above_the_precursor_show_more_charges(search, charge):
    mz = [70.0651, 110.0713, 138.0662, 263.1390, 400.1979, 513.2820]
    row = row_of(CAFFEINE, charge=charge, precursor_mz=190.1, mz=mz, intensity=[1, 100, 20, 60, 50, 40])
    assert search(row)[0].status[0] == "multiply_charged"


def test_a_runs_odds_follow_its_sample():
    sound, faulty = {Fault.CARBON_13: -9.0}, {Fault.CARBON_13: 9.0}
    assert estimate_odds([sound] * 40)[Fault.CARBON_13] == USUAL_ODDS[Fault.CARBON_13]
    assert estimate_odds([sound] * 30 + [faulty] * 10)[Fault.CARBON_13] == pytest.approx(1 / 3, rel=0.15)
    assert estimate_odds([{}] + [faulty] * 39)[Fault.CARBON_13] > 100
