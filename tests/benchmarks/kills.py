"""Kill `identify` at random moments, run it again, and compare the tables with those of an undisturbed run.

python -m tests.benchmarks.kills [--kills 50]
"""

import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from tests.benchmarks.resources import SAMPLE

# Small pieces, so that kills fall between them too.
SCRIPT = "import metaid.store.queries as q; q.PIECE_FEATURES = 6; from metaid.cli.main import main; main()"


def start(folder):
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT, "-q", "identify", SAMPLE, "-o", folder], stderr=subprocess.DEVNULL
    )


def finish(folder):
    assert start(folder).wait() == 0
    return {path.name: path.read_bytes() if path.suffix == ".tsv" else None for path in folder.iterdir()}


@click.command()
@click.option("--kills", default=50)
def main(kills):
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder, killed, same = Path(scratch, "results"), 0, 0
        finish(Path(scratch, "compiling"))
        began = time.perf_counter()
        expected, seconds = finish(folder), time.perf_counter() - began
        while killed < kills:
            shutil.rmtree(folder)
            process = start(folder)
            time.sleep(rng.uniform(0.2, 1) * seconds)  # the first fifth is imports
            process.send_signal(rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
            if process.wait():
                killed += 1
                found = finish(folder)
                same += found == expected
                for name in {name for name, _ in found.items() ^ expected.items()}:
                    print(f"after signal {-process.returncode}, {name} differs", flush=True)
    print(f"{same} of {killed} reruns gave the same files and tables")


if __name__ == "__main__":
    main()
