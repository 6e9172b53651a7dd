"""The examples in docs/examples, and a cluster's conditions, run for real."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest

from metaid.core.cache import cache_folder
from metaid.core.parallel import count_jobs, map_processes

EXAMPLES = Path(__file__).parents[2] / "docs/examples"

# One node in a network namespace of its own, where it listens on nothing but that namespace's loopback.
SLURM = r"""
set -eu
ip link set lo up
ip address add 127.0.0.2/8 dev lo
dir=$(mktemp -d); chmod 755 "$dir"
export SLURM_CONF=$dir/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthInfo=socket=$dir/munge.sock
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
StateSaveLocation=$dir
SlurmdSpoolDir=$dir
SlurmctldPidFile=$dir/ctld.pid
SlurmdPidFile=$dir/d.pid
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES
CONF
mungekey -c -k "$dir/key"
munged -F -f --key-file="$dir/key" --socket="$dir/munge.sock" \
  --pid-file="$dir/pid" --seed-file="$dir/seed" &>/dev/null &
sleep 1
slurmctld -D &>/dev/null &
slurmd -D &>/dev/null &
trap 'kill $(jobs -p); rm -rf "$dir"' EXIT
sleep 3
finish() { timeout 600 sbatch --wait --dependency="afterany:$1" --output=/dev/null --wrap true; }
export CPUS=1
finish "$("$EXAMPLES/train.sh" 2 "our model" "$SAMPLES/library.msp")"
finish "$("$EXAMPLES/identify.sh" 3 results "$SAMPLES/queries.mgf" --model "our model/model.h5")"
"""


@pytest.fixture
def environment(tmp_path_factory):
    """One in which `metaid` is this source tree."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "metaid").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m metaid "$@"\n')
    (folder / "metaid").chmod(0o755)
    return os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(EXAMPLES.parents[1])}


@pytest.fixture(scope="module")
def expected(metaid, trained, samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    metaid("identify", samples / "queries.mgf", "--model", trained / "model.h5", "-o", folder, "--no-report")
    return (folder / "candidates.tsv").read_text()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_the_makefile_trains_and_predicts(environment, expected, samples, tmp_path):
    for name in ("library.msp", "queries.mgf"):
        shutil.copy(samples / name, tmp_path)
    make = ["make", "-f", EXAMPLES / "Makefile", "SPECTRA=queries.mgf", "MODEL=model.h5"]
    subprocess.run([*make, "-j2"], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "candidates.tsv").read_text() == expected
    assert subprocess.run([*make, "--question"], cwd=tmp_path, env=environment, check=False).returncode == 0


@pytest.mark.skipif(not os.environ.get("METAID_TEST_SLURM"), reason="set METAID_TEST_SLURM=1, as root, with Slurm")
def test_the_slurm_scripts_train_and_predict(environment, expected, samples, tmp_path):
    environment |= {"EXAMPLES": str(EXAMPLES), "SAMPLES": str(samples)}
    subprocess.run(["unshare", "-n", "bash", "-c", SLURM], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "results/candidates.tsv").read_text() == expected


def test_threads_follow_the_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert (count_jobs(None), count_jobs(3)) == (1, 3)


def test_code_compiles_where_no_cache_can_be_written(environment, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("METAID_CACHE", str(tmp_path / "file/cache"))
    assert cache_folder("indexes").is_dir()
    script = "import numpy; from metaid.kernels.profiles import contains; print(contains(numpy.eye(2), 0, 1))"
    environment |= {"METAID_CACHE": os.environ["METAID_CACHE"]}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "False\n"
    assert not list(EXAMPLES.parents[1].glob("metaid/**/*.nbi"))


def test_help_imports_nothing_heavy():
    script = "import sys; from metaid.cli.main import cli; cli(['--help'], standalone_mode=False); print(*sys.modules)"
    assert not {"numpy", "rdkit", "h5py"} & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


# Forked after the imports, so that all start in the same instant.
CROWD = """
import multiprocessing, pathlib, sys, numpy
from metaid.kernels.profiles import contains
from metaid.stages.index import ensure_database, index_structures
from metaid.results.tables import read_table

def job(_):
    start.wait()
    index_structures([table], pathlib.Path("one_output.h5"), jobs=1)
    counts = [len(list(read_table(path))) for path in (ensure_database(table, 1), pathlib.Path("one_output.h5"))]
    return contains(numpy.eye(2), 0, 1), *counts

table, count, context = pathlib.Path(sys.argv[1]), int(sys.argv[2]), multiprocessing.get_context("fork")
start = context.Barrier(count)
print(*set(context.Pool(count).map(job, range(count), 1)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_jobs_that_start_at_once_share_an_empty_cache_and_one_output(environment, samples, tmp_path):
    command = [sys.executable, "-c", CROWD, samples / "truth.tsv", os.environ.get("METAID_TEST_CROWD", "12")]
    for _ in range(2):  # the second crowd reads what the first one left
        found = subprocess.check_output(command, env=environment | {"METAID_CACHE": "cache"}, cwd=tmp_path, text=True)
        assert found == "(False, 20, 20)\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "one_output.h5"]
    assert len(list(tmp_path.glob("cache/indexes/*"))) == 1


SPAWNING = """
import multiprocessing, sys
import metaid, metaid.stages.fragtree, metaid.inputs.structures

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    metaid.stages.fragtree._BLOCK = metaid.inputs.structures._BATCH_RECORDS = 8  # the sample then needs several workers
    library, queries, structures = sys.argv[1:]
    metaid.parse_spectra(library, "library.h5", jobs=2)
    metaid.compute_trees("library.h5", "trees.h5", reference=True, jobs=2)
    metaid.compute_kernels("trees.h5", "kernels.h5", jobs=2)
    metaid.compute_fingerprints("library.h5", "fingerprints.h5", jobs=2)
    metaid.train_model("kernels.h5", "fingerprints.h5", "model.h5", jobs=2)
    metaid.compute_fingerprints(structures, "db.h5", jobs=2)
    metaid.identify([queries, library], "spawned", model="model.h5", databases="db.h5", jobs=2)
else:
    open("a worker was spawned", "w").close()
"""


def test_spawned_workers_give_the_same_results(metaid, trained, samples, tmp_path):
    (tmp_path / "script.py").write_text(SPAWNING)
    library, queries, structures = (samples / name for name in ("library.msp", "queries.mgf", "candidates.tsv"))
    environment = os.environ | {"PYTHONPATH": str(EXAMPLES.parents[1])}
    subprocess.run(
        [sys.executable, "script.py", library, queries, structures], cwd=tmp_path, env=environment, check=True
    )
    assert (tmp_path / "a worker was spawned").exists()
    options = "--model", trained / "model.h5", "--db", structures, "--jobs", 1, "--no-report"
    metaid("identify", queries, library, *options, "-o", tmp_path / "alone")
    assert (tmp_path / "spawned/candidates.tsv").read_text() == (tmp_path / "alone/candidates.tsv").read_text()


def test_windows_gets_no_more_workers_than_it_allows(monkeypatch):
    asked = []
    monkeypatch.setattr("sys.platform", "win32")
    monkeypatch.setattr("metaid.core.parallel.threadpool_limits", nullcontext)
    monkeypatch.setattr(
        "metaid.core.parallel.ProcessPoolExecutor", lambda n, *_: asked.append(n) or ThreadPoolExecutor(1)
    )
    assert list(map_processes(abs, [-1, -2], jobs=128)) == [1, 2]
    assert asked == [61]


def test_tables_are_utf8_whatever_the_encoding_of_stdout(metaid, environment, tmp_path):
    name = "\N{GREEK SMALL LETTER ALPHA}-alanine"
    (tmp_path / "db.csv").write_text(f"smiles,name\nCC(N)C(=O)O,{name}\n", encoding="utf-8")
    metaid("fingerprint", tmp_path / "db.csv", "-o", tmp_path / "db.h5")
    command = ["metaid", "export", tmp_path / "db.h5", "-o", "-"]
    assert name.encode() in subprocess.check_output(command, env=environment | {"PYTHONIOENCODING": "cp1252"})


def test_each_kind_of_cpu_has_its_own_compiled_code(environment, tmp_path):
    script = "import numpy; from metaid.kernels.profiles import contains; contains(numpy.eye(2), 0, 1)"
    for processor in ({}, {"NUMBA_CPU_NAME": "generic"}):
        subprocess.check_call([sys.executable, "-c", script], env=environment | processor | {"METAID_CACHE": tmp_path})
    assert len({index.parent for index in tmp_path.rglob("*contains*.nbi")}) == 2


@pytest.mark.parametrize("script", ["identify.sh", "train.sh"])
def test_the_slurm_scripts_take_the_id_from_a_job_on_a_named_cluster(environment, tmp_path, script):
    sbatch = Path(environment["PATH"].split(os.pathsep)[0], "sbatch")
    sbatch.write_text('#!/bin/sh\necho "$@" >> submitted\necho "42;cluster"\n')
    sbatch.chmod(0o755)
    printed = subprocess.check_output([EXAMPLES / script, "2", "out", "in.mgf"], cwd=tmp_path, env=environment)
    assert printed == b"42\n"
    assert set(re.findall(r"afterok:(\S+)", (tmp_path / "submitted").read_text())) == {"42"}
