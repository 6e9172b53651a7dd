"""The commands of the tutorials, read from their Markdown and run as written, in order."""

import csv
import gzip
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]
OTHER_STEPS = "# ... the other four steps"


def read_sections(page):
    """Each heading's text. Comments in code blocks also start with #, so only second-level headings divide."""
    opening, *parts = re.split(r"^## (.+)\n", (ROOT / page).read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {"": opening} | dict(zip(parts[::2], parts[1::2], strict=True))


def code_blocks(text, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return [code for tag, code in blocks if tag == language]


def command_lines(text):
    return [line for code in code_blocks(text, "sh") for line in code.replace("\\\n", " ").splitlines() if line]


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text), delimiter="\t"))


def read_rows(path):
    return parse_rows(path.read_text(encoding="utf-8"))


def write_rows(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])


@dataclass(frozen=True)
class Step:
    """A command that has run. Later ones replace its files, so its tables of features are kept."""

    line: str
    stdout: str
    stderr: str
    features: list[dict[str, str]]


def run_line(metaid, line):
    program, *arguments = shlex.split(line)
    if program == "make":
        run_make(arguments)
        return Step(line, "", "", [])
    assert program == "metaid", f"These tests cannot run: {line}"
    result = metaid(*arguments)
    features = read_rows(Path(arguments[arguments.index("-o") + 1], "features.tsv")) if "identify" in arguments else []
    return Step(line, result.stdout, result.stderr, features)


def run_make(arguments):
    """With this source tree as `metaid`."""
    script = Path("bin/metaid").absolute()
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m metaid "$@"\n')
    script.chmod(0o755)
    environment = os.environ | {"PATH": f"{script.parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["make", *arguments], env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def find(steps, words):
    """The first step whose command has these words."""
    return next(step for step in steps if words in step.line)


def make_clone(folder):
    for name in ("sample_data", "docs/examples"):
        shutil.copytree(ROOT / name, folder / name)
    return folder


def count_right(features):
    truth = {row["feature_id"]: row["inchikey"][:14] for row in read_rows(ROOT / "sample_data/truth.tsv")}
    assert [row["feature_id"] for row in features] == list(truth)
    return sum(row["inchikey"][:14] == truth[row["feature_id"]] for row in features)


def massbank_record(accession, msp_record):
    fields = dict(re.findall(r"^(\w+): (.+)$", msp_record, re.MULTILINE))
    peaks = re.findall(r"^\d.+$", msp_record, re.MULTILINE)
    lines = [
        f"ACCESSION: {accession}",
        "LICENSE: CC0",
        f"CH$NAME: {fields['Name']}",
        f"CH$SMILES: {fields['SMILES']}",
        "AC$MASS_SPECTROMETRY: MS_TYPE MS2",
        f"MS$FOCUSED_ION: PRECURSOR_M/Z {fields['PrecursorMZ']}",
        f"MS$FOCUSED_ION: PRECURSOR_TYPE {fields['Precursor_type']}",
        f"PK$NUM_PEAK: {len(peaks)}",
        "PK$PEAK: m/z int. rel.int.",
        *(f"  {peak} 1" for peak in peaks),
    ]
    return "\n".join([*lines, "//\n"])


def write_stand_ins(folder):
    """The files that a reader brings or downloads, in their layouts, from the sample data."""
    samples = folder / "sample_data"
    shutil.copy(samples / "queries.mgf", folder / "study.mgf")
    compounds = read_rows(samples / "truth.tsv")
    coconut = [(f"CNP{number:07}.0", row["smiles"], row["name"]) for number, row in enumerate(compounds[:10])]
    write_rows(folder / "coconut.csv", ["identifier", "canonical_smiles", "name"], coconut)
    pubchem = [(number, row["smiles"], row["name"]) for number, row in enumerate(compounds[10:], 1)]
    write_rows(folder / "PubChemLite.csv", ["Identifier", "SMILES", "CompoundName"], pubchem)
    records = (samples / "library.msp").read_text(encoding="utf-8").strip().split("\n\n")
    (folder / "ours.msp").write_text("\n\n".join(records[:40]) + "\n", encoding="utf-8")
    (contributor := folder / "MassBank-data/Sample").mkdir(parents=True)
    for number, record in enumerate(records[20:]):  # half of ours are public too, so that --exclude has work to do
        accession = f"MSBNK-Sample-SA{number:06}"
        (contributor / f"{accession}.txt").write_text(massbank_record(accession, record), encoding="utf-8")


class TestTutorial:
    pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

    @pytest.fixture(scope="class")
    @staticmethod
    def folder(tmp_path_factory):
        folder = make_clone(tmp_path_factory.mktemp("tutorial"))
        write_stand_ins(folder)
        return folder

    @pytest.fixture(scope="class")
    @staticmethod
    def steps(metaid, folder):
        """All in one folder, as a reader runs them. Files that later sections replace are copied for the tests."""
        sections, steps = read_sections("docs/tutorial.md"), []
        training = command_lines(sections["Train on a library"])[1:5]
        assert [line.split()[1] for line in training] == ["fragtree", "kernel", "fingerprint", "train"]
        with chdir(folder):
            for heading, text in sections.items():
                for line in command_lines(text):
                    if line.startswith("git clone"):
                        assert Path(line.rpartition("/")[2]).is_dir(), "The download has no stand-in."
                        continue
                    steps += [run_line(metaid, own) for own in (training if line.startswith(OTHER_STEPS) else [line])]
                    if line.startswith("metaid export ranks.h5"):
                        shutil.copy("candidates.tsv", "by_stages.tsv")
                if "Go on with the other four steps" in text:
                    steps += [run_line(metaid, line) for line in training]
                    steps += [run_line(metaid, line) for line in re.findall(r"`(metaid [^`]+)`", text)]
                if heading == "Identify spectra":
                    shutil.copytree("results", "first_results")
                if heading == "Is your model better?":
                    shutil.copy("model.h5", "held_out_model.h5")
        return steps

    def test_identify_names_the_samples_and_writes_the_listed_files(self, steps, folder):
        assert count_right(steps[0].features) >= 17
        table = [line for line in read_sections("docs/tutorial.md")["Identify spectra"].splitlines() if "| `" in line]
        listed = {name for line in table for name in re.findall(r"`(.+?)`", line.split("|")[1])}
        assert listed == {path.name for path in (folder / "first_results").glob("[!.]*")}

    def test_other_databases_are_searched(self, steps):
        beside, alone = find(steps, "--db default --db coconut.csv").features, find(steps, "--db db.h5").features
        assert {"CNP0000000.0"} < set(beside[0]["ids"].split("; "))
        assert alone[0]["ids"] == "CNP0000000.0"
        assert count_right(alone) >= 19

    def test_lists_of_candidates_are_ranked_and_evaluated(self, steps):
        right = count_right(find(steps, "--candidates").features)
        overall = parse_rows(find(steps, "evaluate results/ranks.h5").stdout)[0]
        assert right >= 17
        assert (overall["n"], float(overall["top1"])) == ("20", 5 * right)

    def test_suspects_and_a_library_count_as_evidence(self, steps, folder):
        features = find(steps, "--suspects").features
        assert count_right(features) >= 19
        assert features[0]["library_name"] == "caffeine"
        assert len(ElementTree.parse(folder / "network.graphml").findall(".//{*}node")) == 20

    def test_training_gives_a_model_that_names_the_samples(self, steps):
        assert "inherited" in find(steps, "metaid train").stderr.lower()
        assert count_right(find(steps, "queries.mgf --model model.h5").features) >= 14

    def test_a_model_of_two_libraries_lists_its_licences_and_records(self, steps):
        assert "CC0" in find(steps, "metaid info model.h5").stdout
        records = parse_rows(find(steps, "export trees.h5").stdout)
        assert [row["status"] for row in records] == ["ok"] * 55  # a compound's records are merged
        assert {row["source"].split("/")[0] for row in records} == {"MassBank-data", "ours.msp"}

    def test_two_models_are_compared_on_compounds_that_ours_has_not_seen(self, steps, folder, table):
        held_out = {row["inchikey"][:14] for row in read_rows(folder / "held_out.tsv")}
        learned = {row["inchikey"][:14] for row in table(folder / "held_out_model.h5", "--table", "structures")}
        assert held_out
        assert len(learned) == 55 - len(held_out)
        assert not held_out & learned
        rows = parse_rows(find(steps, "evaluate bundled/ranks.h5").stdout)
        assert [row["method"] for row in rows[:5]] == ["A", "B", "B - A", "95% low", "95% high"]
        assert int(rows[0]["n"]) == len(held_out)
        assert min(float(row["top10"]) for row in rows[:2]) >= 50
        assert "seen by neither" in {row["subset"] for row in rows}

    def test_the_stages_give_the_same_answer_as_identify(self, steps, folder):
        assert read_rows(folder / "by_stages.tsv") == read_rows(folder / "first_results/candidates.tsv")

    def test_make_predicts_with_a_trained_model(self, metaid, steps, folder):
        assert (folder / "library_kernels.h5").is_file()
        assert "model.h5" in metaid("info", folder / "ranks.h5").stdout
        candidates = read_rows(folder / "candidates.tsv")
        assert candidates != read_rows(folder / "by_stages.tsv")
        assert count_right([row for row in candidates if row["rank"] == "1"]) >= 14

    def test_make_trains_on_the_library_that_it_is_given(self, table, steps, folder):
        assert len(table(folder / "model.h5", "--table", "structures")) == 55


def read_summary(folder):
    return {row["figure"]: row["value"] for row in read_rows(folder / "summary.tsv")}


class TestBiomarkerTutorial:
    TEXT = (ROOT / "docs/biomarker-tutorial.md").read_text(encoding="utf-8")

    @pytest.fixture(scope="class")
    @staticmethod
    def folder(reference_data, tmp_path_factory):
        folder = tmp_path_factory.mktemp("mushroom")
        for name in ("quant.csv", "metadata.tsv", "spectra.mgf"):
            packed = reference_data / "studies/mushroom" / f"{name}.gz"
            (folder / name).write_bytes(gzip.decompress(packed.read_bytes()))
        return folder

    @pytest.fixture(scope="class")
    @classmethod
    def steps(cls, metaid, folder):
        with chdir(folder):
            return [run_line(metaid, line) for line in command_lines(cls.TEXT)]

    def test_two_components_hold_the_stated_variance(self, steps, folder):
        assert "blank" in find(steps, "stats pca").stderr
        assert f"hold {float(read_summary(folder / 'overview')['R2X']):.0%} of the variance" in self.TEXT
        assert (folder / "overview/report.html").is_file()

    def test_the_comparison_prints_what_the_page_shows(self, steps):
        (shown,) = code_blocks(self.TEXT, "")
        assert shown in find(steps, "stats opls").stderr

    @pytest.fixture
    def markers(self, steps, folder):
        """Each row of the page's table of markers, with that feature's row of the importance table."""
        important = {row["feature_id"]: row for row in read_rows(folder / "species/importance.tsv")}
        cells = r"(?P<id>\d+) \| (?P<name>[^,|]+?)(,.*)? \| \*(?P<genus>\w+)\* \| (?P<factors>[\d.]+ \| [\d. to]+)"
        listed = list(re.finditer(rf"^\| {cells} \|$", self.TEXT, re.MULTILINE))
        assert len(listed) == len(re.findall(r"^\| \d", self.TEXT, re.MULTILINE)) > 0
        return [(shown, important[shown["id"]]) for shown in listed]

    def test_identify_names_compounds_of_the_study(self, steps):
        features = {row["feature_id"]: row for row in find(steps, "metaid identify").features}
        assert len(features) == 1975
        assert "phytosphingosine" in features["9545"]["name"]
        assert float(features["9545"]["confidence"]) >= 0.7

    def test_the_markers_are_those_in_the_table(self, markers):
        for shown, found in markers:
            assert shown["name"] in found["name"].lower()
            assert found["highest_in"] == f"FB_{shown['genus']}"
            assert float(found["q_value"]) < 0.05
            ratio, low, high = (float(found[f"fold_change{end}"]) for end in ("", "_low", "_high"))
            assert shown["factors"] == f"{ratio:.1f} | {low:.1f} to {high:.1f}"

    def test_the_late_feature_is_no_credible_ergothioneine(self, steps, folder):
        late = next(row for row in read_rows(folder / "species/importance.tsv") if row["feature_id"] == "12141")
        assert (late["highest_in"], float(late["rt_s"]) // 60) == ("FB_Hericium", 15)
        assert "ergothioneine" not in late["name"] or float(late["confidence"]) < 0.5

    def test_the_report_shows_the_credible_markers(self, steps, folder):
        best = next(row for row in read_rows(folder / "species/markers.tsv") if float(row["confidence"] or 0) >= 0.8)
        assert f"{best['formula']} {best['adduct']}" in (folder / "species/report.html").read_text(encoding="utf-8")

    def test_a_panel_classifies_every_sample(self, steps, folder):
        summary = read_summary(folder / "panel")
        assert float(summary["balanced_accuracy"]) == 1
        assert float(summary["p_value"]) <= 0.01
        assert float(read_rows(folder / "panel/importance.tsv")[0]["selection_frequency"]) > 0

    def test_a_number_is_predicted(self, steps, folder):
        summary = read_summary(folder / "waste")
        assert f"Q2 of {float(summary['Q2']):.2f} (p = {float(summary['p_value']):.3f})" in self.TEXT


def test_the_commands_of_the_sample_data_find_its_compounds_and_markers(metaid, tmp_path):
    with chdir(make_clone(tmp_path)):
        page = Path("sample_data/README.md").read_text(encoding="utf-8")
        steps = [run_line(metaid, line) for line in command_lines(page)]
    assert float(parse_rows(find(steps, "evaluate").stdout)[0]["top1"]) >= 85
    best = read_rows(tmp_path / "markers/importance.tsv")[:8]
    assert {int(row["feature_id"]) for row in best} == set(range(10, 81, 10))


def test_the_python_example_prints_and_exports_the_sure_hits(tmp_path, capsys):
    (code,) = code_blocks((ROOT / "docs/python-api.md").read_text(encoding="utf-8"), "python")
    with chdir(make_clone(tmp_path)):
        exec(code, {})
    printed = capsys.readouterr().out.splitlines()
    sure = [row for row in read_rows(tmp_path / "results/features.tsv") if float(row["confidence"]) >= 0.9]
    assert sure
    assert printed == [f"{row['feature_id']} {row['name']} {row['smiles']}" for row in sure]
    assert (tmp_path / "results/hits.sdf").read_text(encoding="utf-8").count("$$$$") == len(printed)
