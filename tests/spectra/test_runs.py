import numpy as np
import pytest

from tests.formats.support import mzml, mzml_scan, parse, save

MZ = 181.072


def simulate(elutions, triggers, mode="positive"):
    """Survey scans each second, with flicker and one dropout, and an MS/MS scan at each (time, fragment)."""
    rng = np.random.default_rng(0)
    scans = []
    for second in range(100):
        height = sum(1e6 * np.exp(-0.5 * ((second - apex) / width) ** 2) for apex, width in elutions)
        height *= rng.uniform(0.85, 1.15) * (second != 41)
        scans.append(mzml_scan(second, [(MZ, height), (MZ + 1.0034, height / 10), (400, 1e4)], mode=mode))
        for fragment in [fragment for time, fragment in triggers if time == second]:
            scans.append(mzml_scan(second + 0.5, [(fragment, 100)], MZ + rng.normal(0, 3e-4), mode))
    return scans


def test_isomers_that_elute_apart_stay_apart(tmp_path):
    scans = simulate([(40, 2), (50, 2)], [(38, 124.05), (43, 124.0505), (46, 138.07), (50, 138.07)])
    features = parse(tmp_path, save(tmp_path / "run", mzml(scans)))
    assert features.n_spectra.tolist() == [2, 2]
    assert features.mz.values == pytest.approx([124.05025, 138.07])
    assert features.rt_s == pytest.approx([38.5, 50.5])
    assert features.ms1_mz[0] == pytest.approx([MZ, MZ + 1.0034])
    assert features.ms1_intensity[0][1] / features.ms1_intensity[0][0] == pytest.approx(0.1)


def test_a_broad_peak_is_one_feature(tmp_path):
    scans = simulate([(45, 15)], [(25, 124.05), (45, 124.05), (70, 124.05)])
    assert parse(tmp_path, save(tmp_path / "run", mzml(scans))).n_spectra.tolist() == [3]


def test_polarities_and_precursors_stay_apart_and_time_alone_serves_without_surveys(tmp_path):
    events = [(1, MZ, "positive"), (2, MZ, "negative"), (3, MZ + 0.03, "positive"), (9, MZ, "positive")]
    scans = [mzml_scan(time, [(50, 1)], mz, mode) for time, mz, mode in [*events, (60, MZ, "positive")]]
    features = parse(tmp_path, save(tmp_path / "run", mzml(scans)))
    assert features.feature_id.tolist() == ["1", "2", "3", "5"]
    assert (features.n_spectra.tolist(), features.polarity.tolist()) == ([2, 1, 1, 1], [1, -1, 1, 1])


@pytest.mark.parametrize(
    ("name", "n_scans", "polarities"), [("S30657", 112, {1, -1}), ("171103_PMA_TK_QC_04-4to5min", 381, {1})]
)
def test_real_runs(reference_data, tmp_path, name, n_scans, polarities):
    features = parse(tmp_path, reference_data / f"studies/runs/{name}.mzML.gz")
    assert (features.n_spectra.sum(), set(features.polarity), set(features.status)) == (n_scans, polarities, {"ok"})
    assert len(features) < n_scans
    assert (features.ms1_mz.lengths > 0).mean() > 0.95
