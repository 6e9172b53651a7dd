"""Related ions and contaminants in real studies, cut down to what elutes near some well understood features."""

import gzip
import re
from collections import defaultdict

import pytest

# For each study: its feature table, and the seconds that are kept on either side of some features.
CUTS = {
    "mushroom": ("quant.csv.gz", {"2971": 4, "2102": 5, "658": 1, "9994": 8, "12270": 2}),
    "fermo": ("quant_full.csv.gz", {"155": 60}),
}


def cut(text, windows_s):
    """The spectra of an MGF text that elute near some of its features."""
    blocks = {re.search("FEATURE_ID=(.*)", block)[1]: block for block in text.split("BEGIN IONS")[1:]}
    rt_s = {name: float(re.search("(?:RTINSECONDS|RETENTION_TIME)=(.*)", block)[1]) for name, block in blocks.items()}
    kept = [name for name in blocks if any(abs(rt_s[name] - rt_s[near]) <= s for near, s in windows_s.items())]
    return "".join(f"BEGIN IONS{blocks[name]}" for name in kept)


@pytest.fixture(scope="module")
def studies(metaid, table, reference_data, tmp_path_factory):
    """The features by id, for each study, without and with its feature table."""
    features = {}
    for study, (quantities, windows_s) in CUTS.items():
        source, folder = reference_data / "studies" / study, tmp_path_factory.mktemp(study)
        (folder / "cut.mgf").write_text(
            cut(gzip.decompress((source / "spectra.mgf.gz").read_bytes()).decode(), windows_s)
        )
        metaid("identify", folder / "cut.mgf", "-o", folder, "--no-report", "--jobs", 1)
        metaid(
            "rank",
            folder / "predictions.h5",
            "--features",
            source / quantities,
            "-o",
            folder / "tabled.h5",
            "--jobs",
            1,
        )
        for ranks in ("ranks", "tabled"):
            rows = table(folder / f"{ranks}.h5", "--table", "features")
            features[study, ranks] = {row["feature_id"]: row for row in rows}
    return features


@pytest.fixture(params=["ranks", "tabled"])
def mushroom(studies, request):
    return studies["mushroom", request.param]


@pytest.fixture(params=["ranks", "tabled"])
def fermo(studies, request):
    return studies["fermo", request.param]


def ion(row):
    return row["formula"], row["adduct"], row["relation"]


def test_an_amine_that_loses_ammonia_is_no_ammonium_adduct(mushroom):
    assert "tryptophan" in mushroom["2971"]["name"]
    assert ion(mushroom["2971"]) == ("C11H12N2O2", "[M+H]+", "")
    assert ion(mushroom["2925"]) == ("C11H12N2O2", "[M+H-NH3]+", "loss of ammonia from 2971")


def test_a_strong_known_compound_is_no_fragment_of_a_weak_unknown(mushroom):
    assert "phenylalanine" in mushroom["2102"]["name"]
    assert ion(mushroom["2102"]) == ("C9H11NO2", "[M+H]+", "")


def test_an_isotope_peak_has_its_compound_s_formula(mushroom):
    assert ion(mushroom["661"]) == ("C9H15N3O2S", "[M+H]+", "isotope M+2 of 658")


def test_a_monomer_is_no_fragment_of_its_dimer(fermo):
    assert ion(fermo["155"]) == ("C26H50NO7P", "[M+H]+", "")
    assert ion(fermo["156"]) == ("C26H50NO7P", "[2M+H]+", "dimer of 155")


def test_a_group_has_one_formula_one_answer_and_no_chain(mushroom):
    groups = defaultdict(list)
    for row in mushroom.values():
        groups[row["ion_group"]].append(row)
    del groups[""]
    assert len(groups) >= 5
    for name, rows in groups.items():
        assert len({row["formula"] for row in rows}) == 1
        searched = [row for row in rows if (row["hit_formula"], row["hit_adduct"]) == (row["formula"], row["adduct"])]
        assert len({row["inchikey"] for row in searched}) <= 1
        assert [row["feature_id"] for row in rows if not row["relation"]] == [name]
        times = [float(row["rt_s"]) for row in rows]
        assert max(times) - min(times) <= 15
    assert len(groups.get(mushroom["9994"]["ion_group"], ())) <= 6


def test_an_ethoxylate_is_named_and_is_no_drug(mushroom):
    for name in ("12268", "12270"):
        assert mushroom[name]["contaminant"] == "ethoxylate (series of 2, 44.026 apart)"
        assert float(mushroom[name]["confidence"] or 0) < 0.02
    assert not any(mushroom[name]["contaminant"] for name in ("2971", "2102", "658", "9994"))
