"""Confidence in runs with junk, and levels."""

from pathlib import Path

import pytest

FAULTS = Path(__file__).with_name("faults")


@pytest.fixture
def identify(metaid, table, tmp_path):
    def run(spectra, *options):
        metaid("identify", spectra, *options, "--no-report", "--jobs", 1, "-o", tmp_path)
        return {row["feature_id"]: row for row in table(tmp_path / "ranks.h5", "--table", "features")}

    return run


def assert_nothing_is_claimed(row):
    assert (row["level"], row["classes"]) == ("5", "")
    assert float(row["confidence"] or 0) < 0.05


def test_noise_gets_no_claim_and_costs_the_real_spectra_nothing(identify, table, identified):
    rows = identify(FAULTS / "noise.mgf")
    alone = {row["feature_id"]: row for row in table(identified / "ranks.h5", "--table", "features")}
    for name in ("noise_1", "noise_2", "noise_3"):
        assert_nothing_is_claimed(rows.pop(name))
    assert len(rows) == 14
    assert all(row["inchikey"] == alone[name]["inchikey"] for name, row in rows.items())
    assert sum(row["level"] == "3" for row in rows.values()) >= 13


def test_a_bare_precursor_gets_no_claim(identify):
    for row in identify(FAULTS / "precursor_only.mgf").values():
        assert_nothing_is_claimed(row)


def test_a_level_needs_all_that_the_next_lower_one_does(identify, reference_data):
    rows = identify(reference_data / "studies/fermo/spectra.mgf.gz").values()
    for row in rows:
        if row["formula_probability"]:
            assert (int(row["level"]) <= 4) == (float(row["formula_probability"]) >= 0.9)
    assert {"3", "5"} <= {row["level"] for row in rows}


def test_a_match_with_an_isomer_of_the_compound_is_not_level_2(identify, samples, tmp_path):
    """The library has the query's own spectrum of paracetamol, but says that it is the meta isomer's."""
    block = (samples / "queries.mgf").read_text().split("BEGIN IONS")[7]
    (tmp_path / "library.mgf").write_text(f"BEGIN IONS\nNAME=metacetamol\nSMILES=CC(=O)Nc1cccc(O)c1{block}")
    row = identify(samples / "queries.mgf", "--library", tmp_path / "library.mgf", "--same-method")["7"]
    assert (row["library_name"], row["level"]) == ("metacetamol", "3")
