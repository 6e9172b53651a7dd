"""Wall time, CPU time, memory and disk of the commands, as users run them. Run it on an idle Linux machine.

python -m tests.benchmarks.resources start | identify | peer --sirius SCRIPT | train WORK

Memory is the peak of the proportional set sizes of a command and its workers together.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click

from tests.benchmarks import formulas_setup as setup

SAMPLE = Path(__file__).parents[2] / "sample_data/queries.mgf"


def memory_kb(process):
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{process}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        return own + sum(map(memory_kb, Path(f"/proc/{process}/task/{process}/children").read_text().split()))
    return 0


def disk_bytes(output):
    """With the pieces and partial files that lie beside it or in it."""
    total = 0
    for top in (output, *output.parent.glob(f".{output.name}.*")):
        for path in (top, *top.rglob("*")):
            with suppress(OSError):
                total += path.stat().st_size
    return total


def measure(label, *arguments, **environment):
    """Prints a row, and returns the wall and CPU seconds."""
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    output = Path(arguments[arguments.index("-o") + 1] if "-o" in arguments else os.devnull)
    command, peak_kb, peak_bytes = [sys.executable, "-m", "metaid", *map(str, arguments)], 0, 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    while process.poll() is None:
        peak_kb, peak_bytes = max(peak_kb, memory_kb(process.pid)), max(peak_bytes, disk_bytes(output))
        with suppress(subprocess.TimeoutExpired):
            process.wait(min(1, 0.005 + (time.perf_counter() - start) / 20))
    wall, cpu = time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    assert process.returncode == 0
    written = f"{disk_bytes(output) / 1e6:8.1f} MB written (peak {max(peak_bytes, disk_bytes(output)) / 1e6:.0f})"
    print(f"{label:34}{wall:8.2f} s {cpu:7.1f} s CPU {peak_kb / 1e6:6.2f} GB {written}", flush=True)
    return wall, cpu


@click.group()
def main():
    pass


@main.command()
def start():
    """Help, and the sample's first and second run with an empty cache."""
    measure("--help", "--help")
    with tempfile.TemporaryDirectory() as folder:
        for run in ("first", "second"):
            measure(f"sample, {run} run", "-q", "identify", SAMPLE, "-o", Path(folder, run), METAID_CACHE=folder)


@main.command()
def identify():
    """The mushroom study: by default, with no further evidence, and with every kind that there are data for."""
    study = setup.data() / "studies/mushroom"
    everything = (
        "--features",
        study / "quant.csv.gz",
        "--suspects",
        "default",
        "--library",
        setup.data() / "library/open/cbio.mgf.gz",
    )
    options = {
        "default": (),
        "no further evidence": ("--no-retention", "--no-ccs", "--no-related", "--no-contaminants"),
        "all": everything,
    }
    with tempfile.TemporaryDirectory() as folder:
        for label, some in options.items():
            measure(f"mushroom, {label}", "-q", "identify", study / "spectra.mgf.gz", *some, "-o", Path(folder, label))


@main.command()
@setup.sirius_option
def peer(sirius):
    """All of `identify` on CASMI 2022 and one core, beside SIRIUS's formula step."""
    with tempfile.TemporaryDirectory() as folder:
        spectra = setup.truth_path("casmi2022").with_name("spectra.mgf")
        _, cpu = measure("casmi2022, one core", "-q", "identify", spectra, "-o", Path(folder, "ours"), "--jobs", 1)
        theirs = sum(float(row["seconds"]) for row in setup.run_sirius(sirius, "denovo", "casmi2022", Path(folder)))
    print(f"SIRIUS {theirs:.0f} s CPU, which is {theirs / cpu:.0f} times as much")


def train_in_five_steps(inputs, work, *options):
    library, trees, kernels, bits = (work / f"{name}.h5" for name in ("library", "trees", "kernels", "fingerprints"))
    steps = [
        ("parse", *inputs, "-o", library),
        ("fragtree", library, "--reference", "-o", trees),
        ("kernel", trees, "-o", kernels),
        ("fingerprint", library, "-o", bits),
        ("train", kernels, bits, "--ccs", setup.data() / "evidence/ccs.tsv.gz", "-o", work / "model.h5"),
    ]
    print(f"all five: {sum(measure(step[0], *step, *options, '--force')[0] for step in steps) / 60:.1f} minutes")


@main.command()
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--jobs", default=2)
def train(work, jobs):
    """The five steps on the open library, which leave WORK/model.h5."""
    train_in_five_steps(sorted((setup.data() / "library/open").iterdir()), work, "--jobs", jobs)


if __name__ == "__main__":
    main()
