"""Acquisition modes of raw runs: constructed files with known outcomes, and simulated runs of other designs."""

import numpy as np
import pytest

from metaid.core.errors import InputError
from metaid.spectra.runs import group_run
from tests.formats.support import CASES, PEAKS, mzml, mzml_scan, param, parse, save, scans_of

RUNS = CASES / "runs"
MZ = 195.0877
FRAGMENTS = PEAKS[:2]


def run(tmp_path, scans):
    return parse(tmp_path, save(tmp_path / "run", mzml(scans)))


def elute(second):
    return 1e6 * np.exp(-0.5 * ((second - 15) / 4) ** 2)


@pytest.mark.parametrize("name", ["dda", "faims", "segments", "pasef_combined"])
def test_one_compound_is_one_feature(name, tmp_path):
    features = parse(tmp_path, RUNS / f"{name}.mzML.gz")
    assert (features.status.tolist(), features.mz.lengths.tolist()) == (["ok"], [7])
    assert features.precursor_mz == pytest.approx([MZ], abs=1e-4)
    assert features.ms1_mz[0] == pytest.approx([MZ, 196.0906, 197.0925], abs=2e-3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dia10.mzML.gz", r"\(400 not_isolated\).*\n.*DIA"),
        ("noisolation.mzML.gz", r"\(40 not_isolated\).*\n.*without isolation"),
        ("all_ion_no_width.mzML", r"\(2 not_isolated\).*\n.*all ions"),
        ("msx.mzML.gz", r"\(1 not_isolated\).*\n.*multiplexed.*195.0877, 166.0863"),
        ("precursor_scan.mzML.gz", r"\(2 not_msms\).*\n.*precursor-ion scan"),
    ],
)
def test_scans_that_are_not_of_one_precursor(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        parse(tmp_path, RUNS / name)


def test_a_neutral_loss_scan_is_named():
    assert "neutral-loss scan" in scans_of(RUNS / "precursor_scan.mzML.gz")[1].reason


def test_isomers_with_two_cross_sections(tmp_path):
    assert parse(tmp_path, RUNS / "mobility_isomers.mzML.gz").ccs.tolist() == [138, 152]


def test_a_precursor_without_lock_mass_correction(tmp_path):
    features = parse(tmp_path, RUNS / "uncorrected_precursor.mzML")
    assert features.precursor_mz == pytest.approx([205.0972, 237.1022], abs=1e-4)
    assert features.reason[0] == "The precursor is the survey scan's: the stated 205.1156 is 90 ppm off."
    assert features.ms1_mz.lengths.tolist() == [3, 3]


@pytest.mark.parametrize("stated", [MZ * (1 + 25e-6), MZ * (1 - 200e-6), 195.1])
def test_wrong_and_typed_precursors_become_one_feature_despite_noise_at_the_stated_value(stated, tmp_path):
    scans = []
    for second in range(10, 20):
        scans += [mzml_scan(second, [(MZ, elute(second)), (stated, 500)]), mzml_scan(second + 0.5, FRAGMENTS, stated)]
    assert run(tmp_path, scans).precursor_mz == pytest.approx([MZ], abs=1e-4)


def test_a_weak_ion_beside_a_strong_one_keeps_its_precursor(tmp_path):
    plain = [150.05, 160.05, 170.06, 180.06]
    survey = [*((mz, 1e5) for mz in plain), (MZ, 1e3), (MZ + 0.03, 1e6), (250.13, 1e6), (300.13, 1e6)]
    scans = [mzml_scan(1, survey), *(mzml_scan(2, FRAGMENTS, mz) for mz in (*plain, MZ))]
    scans += [mzml_scan(2, [(250.1, 10)], 250.1), mzml_scan(2, FRAGMENTS, 300.1)]  # only the first survives
    assert run(tmp_path, scans).precursor_mz == pytest.approx([*plain, MZ, 250.1, 300.13])


@pytest.mark.parametrize(("n_settings", "is_stated"), [(2, True), (4, True), (3, False), (7, False)])
def test_interleaved_survey_scans(n_settings, is_stated, tmp_path):
    """Stated voltages must serve even where a background, common to all, makes the scans alike."""
    scans = []
    for second in range(30):
        for turn in range(n_settings):
            peaks = [(MZ, elute(second) / (1 + 50 * turn)), (400.1, 1e9) if is_stated else (300.1 + turn, 1e6)]
            event = param("FAIMS compensation voltage", -30 - 10 * turn) if is_stated else ""
            scans.append(mzml_scan(second + turn / 10, peaks, event=event))
        if 8 < second < 22:
            scans.append(mzml_scan(second + 0.9, FRAGMENTS, MZ))
    assert run(tmp_path, scans).n_spectra.tolist() == [13]


def cycles(windows):
    """Three cycles of a survey scan and the (centre, half width) windows, and then one true MS/MS scan."""
    scans = []
    for second in range(3):
        scans.append(mzml_scan(second, [(MZ, 1e6)]))
        scans += [mzml_scan(second + 0.5, FRAGMENTS, centre, half_width=half) for centre, half in windows]
    return [*scans, mzml_scan(3, FRAGMENTS, MZ)]


@pytest.mark.parametrize(
    "windows",
    [
        [(300.18 + 4.002 * step, 2.001) for step in range(10)],
        [(400 - 7 * step, 4) for step in range(6)],
        [(103, 3.5), (110, 4.5), (120, 6.5), (136, 10.5), (150, 4.5)],
        [(112.5 + 25 * step, 0) for step in range(5)],
        [(110, 0), (137.5, 0), (182, 0)],
        [(600, 0)],
    ],
    ids=["narrow", "overlapping", "variable", "no width", "variable without width", "all ions"],
)
def test_data_independent_windows(windows, tmp_path):
    assert run(tmp_path, cycles(windows)).status.tolist() == ["not_isolated"] * 3 * len(windows) + ["ok"]


@pytest.mark.parametrize(
    "windows",
    [
        [(778.5381 + 2.0157 * step, 1) for step in range(7)],
        [(239.1489 + 44.0262 * step, 0) for step in range(7)],
        [(195.1, 0)],
    ],
    ids=["lipids", "glycols", "typed"],
)
def test_lists_of_targets_are_not_data_independent(windows, tmp_path):
    assert run(tmp_path, cycles(windows)).status.tolist() == ["ok"] * (len(windows) + (windows[0][0] > 200))


def test_frames_with_a_scan_for_each_mobility_are_summed_and_isomers_stay_apart(tmp_path):
    rng = np.random.default_rng(0)
    scans = []
    for second in range(12, 18):
        for rt_s, peaks, precursor in ((second, [(MZ, 1e3), (196.09, 1e2)], None), (second + 0.5, PEAKS, MZ)):
            for mobility in [*np.linspace(0.70, 0.69, 6), *np.linspace(0.65, 0.64, 6)]:
                scattered = [(mz * (1 + rng.uniform(-2e-5, 2e-5)), height) for mz, height in peaks]
                event = param("inverse reduced ion mobility", mobility)
                scans.append(mzml_scan(rt_s, scattered, precursor, event=event))
    features = run(tmp_path, scans)
    assert (features.n_spectra.tolist(), features.mz.lengths.tolist()) == ([6, 6], [3, 3])
    assert features.intensity[0].tolist() == [36 * height for _, height in PEAKS]
    assert features.ms1_intensity[0].tolist() == [12e3, 12e2]


def test_arrays_of_mobilities_keep_isomers_apart(tmp_path):
    scans = [
        mzml_scan(1 + n, [(*peak, mobility) for peak in PEAKS], MZ) for n, mobility in enumerate([0.6, 0.7, 0.605])
    ]
    assert run(tmp_path, scans).n_spectra.tolist() == [2, 1]


@pytest.mark.parametrize("error_ppm", [0, 30, -200])
def test_precursors_of_a_real_run_are_recovered(error_ppm, reference_data):
    scans = scans_of(reference_data / "studies/runs/171103_PMA_TK_QC_04-4to5min.mzML.gz")
    fragments = [scan for scan in scans if scan.level == 2]
    true_mz = np.array([scan.precursor_mz for scan in fragments])
    for scan in fragments:
        scan.precursor_mz *= 1 + error_ppm * 1e-6
    list(group_run(scans))
    is_right = np.abs([scan.precursor_mz for scan in fragments] / true_mz - 1) < 1e-5
    assert is_right.mean() > 0.95
    assert any(scan.reason for scan in fragments) == bool(error_ppm)
