"""Further evidence, as users give it."""

import csv
import re
from xml.etree import ElementTree

import pytest

import metaid as api

PARACETAMOL, METACETAMOL = "CC(=O)Nc1ccc(O)cc1", "CC(=O)Nc1cccc(O)c1"
NOTHING = ("--no-retention", "--no-ccs", "--no-related", "--no-contaminants")
# Ions of the sample's tryptophan (feature 2, at 168 s), by id: m/z and peaks.
IONS = {
    "sodium": (227.0791, "181.0736 30\n210.0525 100\n227.0791 80"),
    "dimer": (409.1870, "146.0600 10\n188.0706 100\n205.0972 60"),
    "isotope": (206.1005, "118.0651 30\n119.0685 20\n146.0600 60\n147.0634 50\n189.0740 80"),
    "fragment": (146.0600, "91.0542 20\n117.0573 10\n118.0651 100\n146.0600 60"),
}


def rows_of(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def by_id(rows):
    return {row["feature_id"]: row for row in reversed(rows)}


def find(rows, feature, smiles):
    return next(row for row in rows if (row["feature_id"], row["smiles"]) == (feature, smiles))


@pytest.fixture
def rank(metaid, table, identified, tmp_path):
    """The candidates and the features by id."""

    def run(*options, predictions=identified / "predictions.h5"):
        metaid("rank", predictions, *options, "--jobs", 1, "-o", tmp_path / "ranks.h5")
        return table(tmp_path / "ranks.h5"), by_id(table(tmp_path / "ranks.h5", "--table", "features"))

    return run


@pytest.fixture
def write(tmp_path):
    def file(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return file


@pytest.fixture(scope="module")
def with_ions(metaid, samples, tmp_path_factory):
    """The sample with tryptophan's other ions, the same ones eluting elsewhere, and a table of them all."""
    folder = tmp_path_factory.mktemp("ions")
    text = (samples / "queries.mgf").read_text() + "".join(
        f"BEGIN IONS\nFEATURE_ID={name}{suffix}\nPEPMASS={mz}\nCHARGE=1+\nRTINSECONDS={rt_s}\n{peaks}\nEND IONS\n"
        for place, (name, (mz, peaks)) in enumerate(IONS.items())
        for suffix, rt_s in (("", 168.3), ("_far", 1000 + 100 * place))
    )
    (folder / "run.mgf").write_text(text)
    metaid("identify", folder / "run.mgf", "-o", folder, "--jobs", 1)
    return folder


def write_table(write, folder, header="", cells=lambda row: ""):
    lines = [
        f"{row['feature_id']},{row['precursor_mz']},{float(row['rt_s']) / 60},{cells(row)}"
        for row in rows_of(folder / "features.tsv")
    ]
    return write("quant.csv", "\n".join([f"row ID,row m/z,row retention time,{header}", *lines]))


def test_scores_add_up_and_the_spectrum_s_own_rank_stays_visible(rank, samples, write):
    suspects = write("suspects.smi", f"{METACETAMOL} metacetamol")
    rows, _ = rank("--suspects", suspects, "--library", samples / "library.msp")
    for row in rows:
        parts = [name for name in row if name.endswith("_score") and name != "formula_score"]
        assert sum(float(row[name] or 0) for name in parts) == pytest.approx(float(row["score"]), abs=0.01)
    plain = {(row["feature_id"], row["inchikey"]): row["rank"] for row in rank(*NOTHING, "--top", 0)[0]}
    kept = [row for row in rank("--suspects", suspects)[0] if (row["feature_id"], row["inchikey"]) in plain]
    assert sum(row["spectrum_rank"] == plain[row["feature_id"], row["inchikey"]] for row in kept) >= 0.98 * len(kept)
    assert any(row["spectrum_rank"] != row["rank"] for row in kept)


def test_evidence_changes_nothing_when_its_data_are_absent(metaid, table, rank, samples, write, tmp_path):
    caffeine_and_nicotine = (samples / "queries.mgf").read_text().split("BEGIN IONS")[1:7:5]
    spectra = write("two.mgf", re.sub("RTINSECONDS.*\n", "", "BEGIN IONS".join(["", *caffeine_and_nicotine])))
    metaid("identify", spectra, "-o", tmp_path, "--no-report")
    assert table(tmp_path / "ranks.h5") == rank(*NOTHING, predictions=tmp_path / "predictions.h5")[0]


def test_suspects_are_searched_and_favoured_but_a_clear_spectrum_overrules_them(rank, write):
    unlisted, poor = "O=C(C)NC1=CC=CC(=O)C1", "NNC(=O)c1ccc(C(=O)NN)cc1"
    before, _ = rank(*NOTHING, "--top", 0)
    rows, features = rank(*NOTHING, "--top", 0, "--suspects", write("s.smi", f"{METACETAMOL}\n{unlisted}\n{poor}\n"))
    assert sum(row["suspect"] == "1" for row in rows if row["feature_id"] == "7") == 2
    assert float(find(rows, "7", METACETAMOL)["confidence"]) > float(find(before, "7", METACETAMOL)["confidence"])
    assert features["1"]["name"].startswith("caffeine")


@pytest.mark.parametrize("values", [("90,000", "2", ""), ("0.9", "0.00002", "n/a")])
def test_a_column_of_counts_or_shares_is_a_prior(rank, write, values):
    isomers = (METACETAMOL, PARACETAMOL, "CC(=O)Nc1ccccc1O")
    database = write("db.tsv", "smiles\tPubMed_Count\n" + "".join(map("{}\t{}\n".format, isomers, values, strict=True)))
    rows, _ = rank("--db", database, "--prior", "pubmed count", *NOTHING)
    scores = [float(find(rows, "7", smiles)["context_score"] or 0) for smiles in isomers]
    assert scores[0] > 5 * scores[1] > scores[2] == 0


@pytest.mark.parametrize(
    "header, time", [("RT (min)", "2,2"), ("rt_s", "132"), ("retention time", "2.2 min"), ("RT", "\uff12\uff0e\uff12")]
)
def test_a_standard_s_time_picks_the_isomer(rank, write, header, time):
    standards = write("standards.csv", f"My standards\nSMILES;{header}\n{METACETAMOL};{time}\n{PARACETAMOL};9\n")
    rows, features = rank("--standards", standards)
    assert features["7"]["smiles"] == METACETAMOL
    assert find(rows, "7", METACETAMOL)["predicted_rt_s"] == "132.0"
    assert float(find(rows, "7", PARACETAMOL)["rt_score"]) < -3
    assert int(features["7"]["level"]) >= 3


def test_standards_of_another_method_are_set_aside(metaid, identified, samples, write, table, tmp_path):
    lines = [f"{row['smiles']},{2000 - 3 * float(row['rt_s'])}" for row in rows_of(samples / "compounds.tsv")]
    standards = write("standards.csv", "\n".join(["smiles,rt_s", *lines]))
    result = metaid("rank", identified / "predictions.h5", "--standards", standards, "-o", tmp_path / "ranks.h5")
    assert "far from their standards" in result.stderr
    assert table(tmp_path / "ranks.h5") == table(identified / "ranks.h5")


def test_only_a_library_match_is_better_than_level_3_and_level_1_needs_its_time(rank, samples, write):
    blocks = (samples / "queries.mgf").read_text().split("BEGIN IONS")[1:5]
    fields = [f"\nNAME=<b>{row['name']}\nSMILES={row['smiles']}" for row in rows_of(samples / "truth.tsv")]
    fields[2] = "\nNAME=no structure"
    blocks[1] = blocks[1].replace("RTINSECONDS=168", "RTINSECONDS=190")
    first, second = (
        write(f"{i}.mgf", "".join(f"BEGIN IONS{fields[n]}{blocks[n]}" for n in (i, i + 1))) for i in (0, 2)
    )

    def levels(*options):
        return [row["level"] for row in map(rank(*options)[1].get, "12345")]

    assert min(row["level"] for row in rank()[1].values()) == "3"
    # The fourth is tyrosine, whose spectrum does not rule out its listed ortho and meta isomers.
    assert levels("--library", first, second) == ["2", "2", "3", "3", "3"]
    assert levels("--library", first, second, "--same-method") == ["1", "3", "3", "3", "3"]
    assert levels("--library", first, "--same-method", "--rt-tolerance", 30) == ["1", "1", "3", "3", "3"]
    rows, features = rank("--library", first, "--library", second)
    assert [features[n]["library_name"] for n in "135"] == ["<b>caffeine", "no structure", ""]
    assert (rows[0]["library_cosine"], rows[0]["library_peaks"]) == ("1.0", "6")


def test_classes_are_given_without_any_candidate(rank, write, table, tmp_path):
    _, features = rank("--db", write("db.smi", "CCO"))
    assert (features["1"]["name"], features["1"]["level"]) == ("", "3")
    assert "xanthines (" in features["1"]["classes"]
    assert "nucleosides" in {
        row["class"] for row in table(tmp_path / "ranks.h5", "--table", "classes") if row["feature_id"] == "5"
    }


def test_ions_of_one_compound_are_grouped_and_settled(with_ions, rank):
    features = by_id(rows_of(with_ions / "features.tsv"))
    assert {features[name]["ion_group"] for name in ("2", *IONS)} == {"2"}
    assert {features[f"{name}_far"]["ion_group"] for name in IONS} == {""}
    ions = [(features[name]["formula"], features[name]["adduct"]) for name in ("2", "sodium", "dimer", "isotope")]
    assert ions == [("C11H12N2O2", adduct) for adduct in ("[M+H]+", "[M+Na]+", "[2M+H]+", "[M+H]+")]
    assert (features["fragment"]["formula"], features["fragment"]["adduct"]) == ("C11H12N2O2", "[M-C2H4NO]+")
    assert features["sodium"]["inchikey"] == features["2"]["inchikey"]
    assert features["isotope"]["relation"] == "isotope M+1 of 2"
    assert features["fragment"]["relation"] == "in-source fragment of 2"
    alone = rank("--no-related", predictions=with_ions / "predictions.h5")[1]
    assert float(features["fragment"]["confidence"]) < float(alone["fragment"]["confidence"]) / 2
    assert (alone["dimer"]["relation"], alone["dimer"]["adduct"]) == ("", "[M+H]+")


def test_the_network_is_graphml(metaid, with_ions, tmp_path):
    metaid("export", with_ions / "ranks.h5", "-o", tmp_path / "network.graphml")
    graph = ElementTree.parse(tmp_path / "network.graphml").getroot()[-1]
    values = [(element.attrib, {data.get("key"): data.text for data in element}) for element in graph]
    names = {own["id"]: data["node_name"] for own, data in values if "id" in own}
    edges = {(*sorted(map(names.get, own.values())), data["edge_kind"]) for own, data in values if "source" in own}
    assert len(names) == 28
    assert {("2", "sodium", "adduct"), ("2", "isotope", "isotope")} <= edges


def test_a_table_s_abundances_charges_and_ion_identities_count(rank, with_ions, write):
    def cells(row):
        abundances = [10**power for power in range(1, 9)][:: -1 if row["feature_id"] == "fragment" else 1]
        ion = "[M+NH4]+" if row["feature_id"] == "4" else ""
        return ",".join(map(str, [2 if row["feature_id"] == "3" else 1, ion, *abundances]))

    header = "charge,best ion," + ",".join(f"S{number} Peak area" for number in range(8))
    before, _ = rank("--top", 0, predictions=with_ions / "predictions.h5")
    options = "--top", 0, "--features", write_table(write, with_ions, header, cells)
    rows, features = rank(*options, predictions=with_ions / "predictions.h5")
    assert (features["sodium"]["ion_group"], features["fragment"]["ion_group"]) == ("2", "")
    assert [features["3"][name] for name in ("status", "formula", "name", "level")] == ["multiply_charged", "", "", ""]
    ammoniated = [
        next(r for r in some if (r["feature_id"], r["adduct"]) == ("4", "[M+NH4]+")) for some in (before, rows)
    ]
    assert float(ammoniated[1]["score"]) > float(ammoniated[0]["score"]) + 2


def test_a_fragment_or_isotope_peak_is_not_far_stronger_than_its_ion(rank, with_ions, write):
    table = write_table(write, with_ions, "S1 Peak area", lambda row: 1e7 if row["feature_id"] in IONS else 2e4)
    _, features = rank("--features", table, predictions=with_ions / "predictions.h5")
    assert features["isotope"]["relation"] != "isotope M+1 of 2"
    assert features["fragment"]["relation"] != "in-source fragment of 2"


def test_contaminants_are_named_and_summed_up(metaid, write, tmp_path):
    ladder = "89.0597 100\n133.0859 70\n177.1121 30"
    glycols = [f"PEPMASS={388.2541 + 44.0262 * n:.4f}\nRTINSECONDS={300 + 15 * n}\n{ladder}" for n in range(3)]
    spectra = write("run.mgf", "".join(f"BEGIN IONS\nCHARGE=1+\n{text}\nEND IONS\n" for text in glycols))
    result = metaid("identify", spectra, "-o", tmp_path / "results", "--no-related", "--jobs", 1)
    rows = rows_of(tmp_path / "results/features.tsv")
    assert {row["contaminant"] for row in rows} == {"polyethylene glycol (series of 3, 44.026 apart)"}
    assert [row["formula"] for row in rows] == ["C16H34O9", "C18H38O10", "C20H42O11"]
    assert "Contaminants: polyethylene glycol (3)" in result.stderr


def test_a_measured_cross_section_favours_the_structure_that_fits_it(rank, identified, write):
    table = write_table(write, identified, "row CCS", lambda row: "140.9" * (row["feature_id"] == "1"))
    rows, features = rank("--features", table, "--top", 0)
    own = sorted((row for row in rows if row["ccs_score"]), key=lambda row: abs(float(row["predicted_ccs"]) - 140.9))
    assert {row["feature_id"] for row in own} == {"1"}
    assert float(own[0]["ccs_score"]) > 0 > float(own[-1]["ccs_score"])
    assert features["1"]["ccs"] == "140.9"
    assert not any(row["ccs_score"] for row in rank("--features", table, "--no-ccs")[0])


def test_merged_shards_equal_one_job_with_everything_on(metaid, with_ions, samples, write, tmp_path):
    options = [
        *("--features", write_table(write, with_ions, "row CCS", lambda row: 9 * float(row["precursor_mz"]) ** 0.52)),
        *("--library", samples / "library.msp", "--suspects", samples / "candidates.tsv", "--no-report"),
        *("--standards", samples / "compounds.tsv"),
    ]
    for name, shard in {"whole": "1/1", "1": "1/3", "2": "2/3", "3": "3/3"}.items():
        metaid("identify", with_ions / "run.mgf", *options, "--shard", shard, "-o", tmp_path / name)
    metaid("merge", *(tmp_path / name for name in "312"), "-o", tmp_path / "merged")
    for name in ("features.tsv", "candidates.tsv"):
        assert (tmp_path / "merged" / name).read_text() == (tmp_path / "whole" / name).read_text()


def test_python_takes_evidence_as_text(identified, samples, tmp_path):
    evidence = api.Evidence(suspects=str(samples / "truth.tsv"), standards=str(samples / "compounds.tsv"))
    api.rank_candidates(identified / "predictions.h5", tmp_path / "ranks.h5", evidence=evidence)
    assert next(api.read_table(tmp_path / "ranks.h5"))["suspect"] == 1


def test_mistakes_name_their_cause(metaid, identified, samples, write, tmp_path):
    def error(*options, status=1):
        return metaid("rank", identified / "predictions.h5", *options, "-o", tmp_path / "r.h5", status=status).stderr

    assert "Name one with --library" in error("--same-method", status=2)
    assert "uses the spectrum alone" in error("--score", "platt", "--suspects", "default", status=2)
    assert "Their columns are adduct" in error("--db", samples / "truth.tsv", "--prior", "papers")
    assert "must hold counts" in error("--db", samples / "truth.tsv", "--prior", "adduct")
    assert "retention times (rt_min or rt_s)" in error("--standards", samples / "truth.tsv")
    assert "line 2" in error("--standards", write("s.csv", "smiles,rt\nCCO,1:2:3:4"))
    assert "not from the same run" in error("--features", samples / "study_quant.csv")
    assert "has both a structure and a retention time" in error("--library", samples / "library.msp", "--same-method")
    assert not (tmp_path / "r.h5").exists()
