"""Wall time, CPU time, memory and disk of the commands, as users run them. Run it on an idle Linux machine.

python -m tests.benchmarks.resources start | identify | train WORK

Memory is the peak of the proportional set sizes of a command and its workers together.
"""

import os
import resource
import subprocess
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


def measure(label, *arguments, **environment):
    """Prints a row, and returns the wall and CPU seconds."""
    before, start, peak_kb = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter(), 0
    process = subprocess.Popen(
        ["metaid", *map(str, arguments)], stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    while process.poll() is None:
        peak_kb = max(peak_kb, memory_kb(process.pid))
        time.sleep(min(0.5, 0.005 + (time.perf_counter() - start) / 100))
    wall, cpu = time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    assert process.returncode == 0
    output = Path(arguments[arguments.index("-o") + 1]) if "-o" in arguments else None
    disk = sum(file.stat().st_size for file in [output, *output.glob("*")] if file.is_file()) if output else 0
    print(f"{label:34}{wall:8.2f} s {cpu:7.1f} s CPU {peak_kb / 1e6:6.2f} GB {disk / 1e6:8.1f} MB written", flush=True)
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
    """The mushroom study, and CASMI 2022 on one core."""
    with tempfile.TemporaryDirectory() as folder:
        study, contest = (
            setup.data() / "studies/mushroom/spectra.mgf.gz",
            setup.data() / "benchmarks/casmi2022/spectra.mgf",
        )
        measure("mushroom", "identify", study, "-o", Path(folder, "mushroom"))
        measure("casmi2022, one core", "-q", "identify", contest, "-o", Path(folder, "casmi2022"), "--jobs", 1)


@main.command()
@click.argument("work", type=click.Path(path_type=Path))
def train(work):
    """The five steps on the open library, which leave WORK/model.h5."""
    library, trees, kernels, bits = (work / f"{name}.h5" for name in ("library", "trees", "kernels", "fingerprints"))
    steps = [
        ("parse", *sorted((setup.data() / "library/open").iterdir()), "-o", library),
        ("fragtree", library, "--reference", "-o", trees),
        ("kernel", trees, "-o", kernels),
        ("fingerprint", library, "-o", bits),
        ("train", kernels, bits, "-o", work / "model.h5"),
    ]
    print(f"all five: {sum(measure(step[0], *step, '--force')[0] for step in steps) / 60:.1f} minutes")


if __name__ == "__main__":
    main()
