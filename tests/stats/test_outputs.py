"""Markers as compounds, enrichment, the further files of a folder, and the Python API."""

import numpy as np
import pandas as pd
import pytest
from lxml import etree
from scipy.stats import fisher_exact

import metaid
from metaid.inputs.structure_sets import read_structure_sets
from tests.released.conftest import released  # noqa: F401 (a fixture)
from tests.stats.builders import planted_levels, write_mzmine, write_table

NAMES, CLASSES = [f"s{i}" for i in range(16)], np.arange(16) % 2
LEVELS = planted_levels(CLASSES, 60, effect=0) + 2 * np.outer(CLASSES, np.arange(60) < 10)
QUICK = {"model": metaid.StatisticsModel(permutations=9), "jobs": 1}


def key(number):
    return "".join(chr(65 + int(digit)) for digit in f"{number:014}") + "-UHFFFAOYSA-N"


def hit(number):
    """Features 1 to 10 are markers. 1 to 3 are ions of one compound, and 4 has a doubtful structure."""
    return {
        **{"source": "run", "feature_id": str(number), "precursor_mz": 100 + (number - 1) / 4, "rt_s": None},
        **{"name": f"compound{number}x", "inchikey": key(number), "smiles": "C" * number, "formula": "C", "level": 3},
        "confidence": 0.2 if number in {1, 3, 4} else 0.9,
        "q_value": 0.01,
        "ion_group": "1" if number <= 3 else None,
        "relation": "isotope of 2" if number in {1, 3} else None,
        "classes": "sterol (3-keto) (0.95); lipid (0.55)" if number <= 11 else None,
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    table = write_mzmine(folder / "quant.csv", NAMES, LEVELS)
    metadata = write_table(folder / "samples.csv", ["name", "class"], zip(NAMES, CLASSES, strict=True))
    sets = write_table(folder / "sets.csv", ["InChIKey", "Pathway"], [(key(n), "=mine") for n in (2, 4, 5, 6, 30, 99)])
    (folder / "ranks").touch()

    def run(output, identified=True, method="opls"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("metaid.results.tables.best_hits", lambda path: [hit(number) for number in range(1, 51)])
            named = {"ranks": folder / "ranks", "sets": sets} if identified else {}
            metaid.compute_statistics(method, table, output, metadata=metadata, **named, **QUICK)
        return output

    return run


@pytest.fixture(scope="module")
def output(run, tmp_path_factory):
    return run(tmp_path_factory.mktemp("output"))


def test_the_ions_of_a_compound_are_one_marker(output):
    features = {row["feature_id"]: row for row in metaid.read_table(output / "stats.h5")}
    expected = {"level": "3", "relation": "isotope of 2", "main_ion": "2", "hit_q_value": 0.01}
    assert {name: features["1"][name] for name in expected} == expected
    markers = {row["feature_id"]: row for row in metaid.read_table(output / "stats.h5", "markers")}
    assert len(markers) == 58
    assert sorted(markers["2"]["feature_ids"].split(";")) == ["1", "2", "3"]
    page = (output / "report.html").read_text(encoding="utf-8")
    assert [number for number in range(1, 51) if f'alt="{"C" * number}"' in page] == [2, 5, 6, 7, 8, 9, 10]


def test_enrichment_counts_compounds_against_those_measured(output):
    rows = {row["set"]: row for row in metaid.read_table(output / "stats.h5", "enrichment")}
    counts = ("markers_in_set", "measured_in_set", "markers", "measured")
    assert {name: [row[count] for count in counts] for name, row in rows.items()} == {
        "sterol (3-keto)": [8, 9, 8, 48],
        "=mine": [3, 4, 7, 47],
    }
    assert rows["=mine"]["p_value"] == pytest.approx(fisher_exact([[3, 1], [4, 39]], alternative="greater").pvalue)
    assert "\n'=mine\t" in (output / "enrichment.tsv").read_text(encoding="utf-8")


def test_figures_are_vectors_and_the_methods_name_the_test(output):
    figures = {path.stem: etree.parse(path) for path in output.glob("figures/*.svg")}
    assert {"scores", "roc", "heatmap", "volcano_plot", "rank_1"} <= figures.keys()
    assert not [name for name, svg in figures.items() if svg.findall(".//{*}image")]
    assert len(figures["rank_1"].findall("{*}circle")) == 16
    assert "Welch's t-test" in (output / "methods.txt").read_text(encoding="utf-8")


def test_a_stage_file_exports_its_tables_again_and_again(output, tmp_path):
    for table in ("importance", "summary", "scores", "markers", "enrichment") * 2:
        metaid.export(output / "stats.h5", tmp_path / "table.csv", table=table)
        assert pd.read_csv(tmp_path / "table.csv").shape == pd.read_csv(output / f"{table}.tsv", sep="\t").shape


def test_the_stage_file_of_the_first_release_gives_its_tables(released):  # noqa: F811
    rows = pd.DataFrame(metaid.read_table(released / "markers/stats.h5"))
    np.testing.assert_allclose(rows["vip"], pd.read_csv(released / "markers/importance.tsv", sep="\t")["vip"], 1e-5)
    with pytest.raises(metaid.InputError, match="no markers table"):
        list(metaid.read_table(released / "markers/stats.h5", "markers"))


def test_outdated_files_go_and_edited_ones_stay(run, tmp_path):
    run(tmp_path)
    for name in ("figures/roc.svg", "figures/scores.svg"):
        with (tmp_path / name).open("a", encoding="utf-8") as stream:
            stream.write("<!-- mine -->")
    with pytest.raises(metaid.InputError, match=r"scores\.svg has been changed"):
        run(tmp_path, identified=False, method="pca")
    (tmp_path / "figures/scores.svg").unlink()
    run(tmp_path, identified=False, method="pca")
    left = [(tmp_path / name).exists() for name in ("figures/roc.svg", "figures/s_plot.svg", "markers.tsv")]
    assert left == [True, False, False]


@pytest.mark.parametrize("transposed", [False, True])
def test_a_data_frame_gives_the_results_of_its_file(output, transposed):
    frame = pd.DataFrame((10**LEVELS).round(1), NAMES, [f"f{number}" for number in range(60)])
    metadata = pd.DataFrame({"name": NAMES, "class": CLASSES})
    tables = metaid.analyse_frame("opls", frame.T if transposed else frame, metadata, **QUICK)
    np.testing.assert_allclose(
        tables["importance"]["vip"], [row["vip"] for row in metaid.read_table(output / "stats.h5")]
    )
    written = pd.read_csv(output / "matrix.tsv", sep="\t").iloc[:, 4:]
    np.testing.assert_allclose(tables["matrix"][NAMES], written, rtol=1e-5)
    assert np.ptp(np.log10(written.to_numpy()) - LEVELS.T, axis=0).max() < 1e-3  # one factor for each sample


def test_sets_are_read_from_gmt_and_refused_without_keys(tmp_path):
    (path := tmp_path / "sets.gmt").write_text(f"a\tsome text\t{key(1)}\t{key(2)[:14]}\nb\t\tInChIKey={key(1)}\n")
    assert read_structure_sets(path) == {"a": {key(1)[:14], key(2)[:14]}, "b": {key(1)[:14]}}
    path.write_text("set\tname\na\tglucose\n")
    with pytest.raises(metaid.InputError, match="holds no InChIKey"):
        read_structure_sets(path)
