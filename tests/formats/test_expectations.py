"""Every row of the tables of expected values: the first block as read, and then what `parse` makes of the file."""

import numpy as np
import pytest

from metaid.chem.adduct import parse_adduct
from metaid.core.errors import InputError
from tests.formats.support import CASES, parse, read_expectations, scans_of

SPECTRUM_CASES = {name: row for name, row in read_expectations(CASES / "expected.tsv").items() if row["n_ms2"]}
SIGNS = {"positive": 1, "negative": -1, "": 0}
NOTHING_USABLE = {
    "fiora_annotated.mgf": "no_precursor",
    "massbank_ms3.txt": "not_msms",
    "charge_zero.mgf": "--polarity",
}


def number(text):
    return pytest.approx(float(text or "nan"), abs=1e-5, nan_ok=True)


def check(path, row, tmp_path):
    scans = scans_of(path)
    labelled = {scan.group for scan in scans if scan.group and scan.level == 2}
    blocks = [s for s in scans if len(s.peaks) and s.level != 1 and (s.level or s.group not in labelled)]
    peaks, first = np.concatenate([scan.peaks for scan in blocks]), blocks[0]
    assert (len(blocks), len(peaks)) == (int(row["n_ms2"]), int(row["ms2_peaks"]))
    if "ms2_peaks_nonzero" in row:
        assert (peaks[:, 1] > 0).sum() == int(row["ms2_peaks_nonzero"])
    assert first.precursor_mz == number(row["precursor_mz"])
    assert (first.polarity, first.adduct) == (SIGNS[row["polarity"]], row["adduct"])
    if path.name in NOTHING_USABLE:
        with pytest.raises(InputError, match=NOTHING_USABLE[path.name]):
            parse(tmp_path, path)
        assert (first.rt_s, first.inchikey[:14]) == (number(row["rt_s"]), row["inchikey14"])
        return
    features = parse(tmp_path, path)
    assert features.n_spectra[features.mz.lengths > 0].sum() == len(blocks)
    assert features.inchikey[0][:14] == row["inchikey14"]
    # A feature of a raw run takes the time of its strongest scan, which need not be its first.
    assert (features.rt_s[0] if first.line else first.rt_s) == number(row["rt_s"])


@pytest.mark.parametrize("name", SPECTRUM_CASES)
def test_case(name, tmp_path):
    check(CASES / name, SPECTRUM_CASES[name], tmp_path)


def test_public_files(reference_data, tmp_path, subtests):
    folder = reference_data / "formats/public"
    for name, row in read_expectations(folder / "expected.tsv").items():
        with subtests.test(name):
            check(folder / name, row, tmp_path)


@pytest.mark.parametrize(
    ("name", "column", "values"),
    [
        ("charge_sign_conflict.mgf", "polarity", [-1, -1]),
        ("no_or_duplicate_titles.mgf", "feature_id", ["record_1", "record_2", "record_3"]),
        ("doubly_charged.mgf", "charge", [2, 1]),
        ("adduct_unreadable.mgf", "adduct", ["", "[M+H]+"]),
        ("adduct_unreadable.mgf", "status", ["ok", "ok"]),
        ("permanent_cation.msp", "formula", ["C5H14NO"]),
        ("high_mass.ms", "precursor_mz", [1637.5315, 195.0877]),
        ("missing_precursor.msp", "status", ["no_precursor", "ok"]),
        ("latin1_name.msp", "name", ["Caféine 10 µM"]),
    ],
)
def test_outcome(name, column, values, tmp_path):
    assert getattr(parse(tmp_path, CASES / name), column).tolist() == values


@pytest.mark.parametrize("name", ["decimal_comma.mgf", "ms1_without_mslevel.mgf", "profile.mzML"])
def test_caffeine_has_its_three_peaks(name, tmp_path):
    [mz] = parse(tmp_path, CASES / name).mz
    assert mz == pytest.approx([110.0713, 138.0662, 195.0877], abs=2e-5)


@pytest.mark.parametrize(
    ("name", "mass"), [("adduct_spellings.mgf", 342.116), ("dimer.mgf", 204.090), ("doubly_charged.mgf", 612.152)]
)
def test_neutral_masses(name, mass, tmp_path):
    features = parse(tmp_path, CASES / name)
    pairs = zip(features.adduct, features.precursor_mz, strict=True)
    assert {round(parse_adduct(adduct).molecule_mass(mz), 3) for adduct, mz in pairs if adduct} == {mass}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("charge_sign_conflict.mgf", "line 1: The polarity is that of the adduct"),
        ("adduct_unreadable.mgf", "'[M+matrix]+' cannot be read"),
        ("selected_ion_outside_window.mzML", "outside the isolation window"),
    ],
)
def test_warnings(name, message, metaid, tmp_path):
    stderr = metaid("-q", "parse", CASES / name, "-o", tmp_path / "out.h5").stderr
    assert stderr.startswith("Warning:")
    assert message in stderr


def test_polarity_is_told_from_the_fragments_of_a_real_export(reference_data, metaid, tmp_path):
    path = reference_data / "formats/public/mzmine_sirius_merged.mgf"
    assert "taken as positive, from the fragments" in metaid("parse", path, "-o", tmp_path / "out.h5").stderr
    features = parse(tmp_path, path)
    assert (len(features), set(features.polarity), (features.ms1_mz.lengths > 0).all()) == (56, {1}, True)
