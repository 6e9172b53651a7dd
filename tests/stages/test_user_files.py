"""No command loses a user's file, mixes two runs, or leaves a mess on a full disk."""

import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest

from metaid.core.errors import InputError
from metaid.store.ownership import claim_folder

ROOT = Path(__file__).parents[2]
QUERIES, LIBRARY = ROOT / "sample_data/queries.mgf", ROOT / "sample_data/library.msp"
STUDY = ROOT / "sample_data/study_quant.csv", "-m", ROOT / "sample_data/study_samples.csv"
FAST = "--no-report", "--jobs", 1


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def refused(metaid):
    """Run a command that must fail and leave every file of the working folder as it was. Gives its message."""

    def run(*arguments):
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        message = metaid(*arguments, status=1).stderr
        assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
        return message

    return run


def command_line(*arguments):
    return [sys.executable, "-m", "metaid", *map(str, arguments)]


@pytest.fixture
def source_tree(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_a_stage_replaces_no_file_of_another_kind(metaid, refused, trained, identified, samples):
    shutil.copy(trained / "model.h5", "model.h5")
    with h5py.File("foreign.h5", "w") as file:
        file["precious"] = [1, 2, 3]
    Path("damaged.h5").write_bytes(Path("model.h5").read_bytes()[:5000])
    commands = [
        ("parse", QUERIES),
        ("fragtree", identified / "spectra.h5"),
        ("kernel", identified / "trees.h5"),
        ("fingerprint", samples / "truth.tsv"),
        ("rank", identified / "predictions.h5"),
        ("merge", identified / "ranks.h5"),
    ]
    for command in commands:
        assert "holds a model" in refused(*command, "-o", "model.h5")
        assert all("--force" in refused(*command, "-o", name) for name in ("foreign.h5", "damaged.h5"))
    metaid("parse", QUERIES, "-o", "foreign.h5", "--force")
    metaid("parse", LIBRARY, "-o", "foreign.h5")  # now its own kind


def test_reference_trees_are_moved_aside_for_those_of_queries(metaid, trained, identified):
    shutil.copy(trained / "trees.h5", "trees.h5")
    assert "trees.reference_trees.h5" in metaid("fragtree", identified / "spectra.h5", "-o", "trees.h5").stderr
    assert Path("trees.reference_trees.h5").read_bytes() == (trained / "trees.h5").read_bytes()


def test_an_export_never_replaces_the_source_of_its_stage_file(metaid, refused):
    Path("first.csv").write_text("smiles,name\nCCO,ethanol\n")
    metaid("fingerprint", "first.csv", "-o", "first.h5")
    metaid("export", "first.h5", "-o", "db.csv")
    metaid("fingerprint", "db.csv", "-o", "db.h5")
    assert "was made from" in refused("export", "first.h5", "-o", "first.csv", "--force")
    assert "was made from" in refused("export", "db.h5", "-o", "db.csv")  # although it looks like an export


@pytest.mark.parametrize("suffix", ["tsv", "csv", "txt", "mztab", "sdf", "mgf", "msp", "json", "svg", "graphml"])
def test_an_export_replaces_only_an_earlier_export(metaid, refused, identified, samples, suffix):
    export = "export", identified / "ranks.h5", "-o", f"out.{suffix}"
    own = {"mgf": QUERIES, "msp": LIBRARY, "csv": STUDY[0]}.get(suffix, samples / "truth.tsv")
    shutil.copy(own, f"out.{suffix}")
    assert "not an earlier output" in refused(*export)
    metaid(*export, "--force")
    metaid(*export)


def test_every_table_is_known_as_an_export_until_a_column_is_added(metaid, refused, identified, trained, samples):
    metaid("fingerprint", samples / "truth.tsv", "-o", "db.h5")
    tables = {
        identified / "spectra.h5": "features",
        identified / "ranks.h5": "candidates substructures classes edges formulas features",
        "db.h5": "structures refused",
        trained / "fingerprints.h5": "bits structures",
        trained / "model.h5": "bits structures classes",
    }
    for stage, names in tables.items():
        for name in names.split():
            metaid("export", stage, "--table", name, "-o", "out.csv")
    metaid("export", identified / "ranks.h5", "--table", "features", "-o", "out.csv")
    Path("out.csv").write_text(Path("out.csv").read_text().replace("\n", ",my notes\n", 1))
    refused("export", identified / "ranks.h5", "--table", "features", "-o", "out.csv")


@pytest.mark.parametrize("name", ["features.tsv", "candidates.tsv", "report.html", "ranks.h5"])
def test_identify_keeps_a_users_file_of_the_same_name(refused, name):
    Path(name).write_text("feature_id\tnote\n1\tmine\n")
    assert name in refused("identify", QUERIES, "-o", ".")


def test_identify_keeps_a_table_that_was_edited(metaid, refused, identified):
    shutil.copytree(identified, "out")
    Path("out/features.tsv").write_text(Path("out/features.tsv").read_text().replace("caffeine", "checked"))
    assert "has been changed" in refused("identify", QUERIES, "-o", "out")
    metaid("identify", QUERIES, "-o", "out", "--force", *FAST)
    metaid("identify", QUERIES, "-o", "out", "--top", 3, *FAST)


@pytest.mark.parametrize("name", ["summary.tsv", "scores.tsv", "importance.tsv", "report.html"])
def test_stats_keeps_a_users_file_of_the_same_name(refused, name):
    Path(name).write_text("sample\tscore\nA\t1\n")
    assert name in refused("stats", "pca", *STUDY, "-o", ".")


def test_the_reports_of_stats_and_identify_do_not_pass_for_each_other(metaid, refused, identified):
    stats = "stats", "pca", *STUDY, "-o", "."
    metaid(*stats)
    assert "report.html" in refused("identify", QUERIES, "-o", ".")
    assert "report.html" in refused("report", identified / "ranks.h5", "-o", "report.html")
    assert "up to date" in metaid(*stats).stderr
    metaid("report", identified / "ranks.h5", "-o", "report.html", "--force")
    assert "report.html" in refused(*stats)


def test_a_shard_replaces_neither_another_shard_nor_a_whole_run(metaid, refused, identified):
    metaid("identify", QUERIES, "--shard", "1/2", "-o", "out", *FAST)
    assert "holds shard 1/2" in refused("identify", QUERIES, "--shard", "2/2", "-o", "out")
    assert "holds shard 1/2" in refused("fragtree", "out/spectra.h5", "--shard", "2/2", "-o", "out/trees.h5")
    shutil.copytree(identified, "whole")
    assert "holds a whole run" in refused("identify", QUERIES, "--shard", "1/2", "-o", "whole")


@pytest.mark.usefixtures("source_tree", "identified")
def test_two_runs_cannot_fill_one_folder_at_once(metaid):
    with subprocess.Popen(command_line("identify", QUERIES, "-o", "out"), stderr=subprocess.PIPE, text=True) as first:
        assert "Read 20 features" in first.stderr.readline()
        assert "Another job is filling" in metaid("identify", LIBRARY, "-o", "out", status=1).stderr
        assert "20 of 20 features" in first.communicate()[1]
    assert first.returncode == 0
    assert LIBRARY.name not in Path("out/features.tsv").read_text()


@pytest.mark.usefixtures("source_tree")
def test_equal_jobs_share_a_folder_and_a_killed_job_leaves_it_free():
    killed = "from metaid.store.ownership import *\nwith claim_folder(Path('out'), 'a'): __import__('os')._exit(9)"
    assert subprocess.run([sys.executable, "-c", killed], check=False).returncode == 9
    with claim_folder(Path("out"), "b"), claim_folder(Path("out"), "b"), pytest.raises(InputError, match="Another"):
        claim_folder(Path("out"), "c").__enter__()
    assert not list(Path("out").iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs ulimit")
@pytest.mark.usefixtures("source_tree", "identified")
@pytest.mark.parametrize("kilobytes", [4, 100, 250, 600])
def test_a_full_disk_gives_one_line_and_leaves_nothing_partial(metaid, kilobytes):
    limited = ["bash", "-c", f'ulimit -f {kilobytes}; exec "$@"', "-"]
    command = command_line("-q", "identify", QUERIES, "-o", "out")
    result = subprocess.run([*limited, *command], capture_output=True, text=True, check=False)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: out/") and ".h5 cannot be written" in line and ".pieces" not in line
    for left in Path().glob("out/*"):
        metaid("info", left)


def test_damage_is_blamed_on_the_damaged_file(metaid, identified):
    with h5py.File(identified / "predictions.h5") as file:
        start = file["features/precursor_mz"].id.get_chunk_info(0).byte_offset
        places = [
            file[name].id.get_chunk_info(0).byte_offset for name in ("predictions/packed/values", "tolerance_ppm")
        ]
    for place in (start, *places):
        data = bytearray((identified / "predictions.h5").read_bytes())
        data[place + 4 : place + 12] = b"damaged!"
        Path("predictions.h5").write_bytes(data)
        assert "Error: predictions.h5 is damaged" in metaid("rank", "predictions.h5", "-o", "r.h5", status=1).stderr


def test_a_renamed_model_serves_when_it_is_named(metaid, trained):
    shutil.copy(trained / "model.h5", "model.h5")
    for shard in (1, 2):
        metaid("identify", QUERIES, "--model", "model.h5", "--shard", f"{shard}/2", "-o", f"part{shard}", *FAST)
    metaid("identify", QUERIES, "--model", "model.h5", "-o", "out", *FAST)
    Path("model.h5").rename("renamed.h5")
    metaid("identify", QUERIES, "--model", "renamed.h5", "--top", 3, "-o", "out")
    metaid("merge", "part1", "part2", "--model", "renamed.h5", "-o", "merged")
    assert Path("out/report.html").exists() and Path("merged/report.html").exists()
