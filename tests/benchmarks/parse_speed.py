"""`parse` beside `pyteomics.mgf` merely iterating, on one core, and `parse`'s memory at ten times the size.

    python -m tests.benchmarks.parse_speed [--spectra 100000] [--no-tenfold]

The file repeats the spectra of a real study under new ids. Times are CPU times of whole processes, imports included,
and the best of three.
"""

import gzip
import itertools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import click

REPEATS = 3
ITERATE = "import sys; from pyteomics import mgf; sum(1 for _ in mgf.MGF(sys.argv[1]))"


def write_mgf(source, path, count):
    data = source.read_bytes()
    text = (gzip.decompress(data) if source.suffix == ".gz" else data).decode()
    blocks = [
        re.sub(r"(FEATURE_ID|SCANS|TITLE)=.*\n", "", b) for b in re.findall(r"BEGIN IONS\n(.*?END IONS)", text, re.S)
    ]
    with path.open("w") as stream:
        for number, block in zip(range(1, count + 1), itertools.cycle(blocks)):
            stream.write(f"BEGIN IONS\nFEATURE_ID={number}\nSCANS={number}\n{block}\n\n")


def measure(*arguments):
    """CPU seconds and peak megabytes."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


@click.command()
@click.option("--spectra", default=100_000)
@click.option("--source", default="studies/mushroom/spectra.mgf.gz", help="Within METAID_REFERENCE_DATA.")
@click.option("--tenfold/--no-tenfold", default=True)
def main(spectra, source, tenfold):
    source = Path(os.environ["METAID_REFERENCE_DATA"], source)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spectra.mgf")

        def parse():
            return measure("-m", "metaid", "-q", "parse", path, "-o", path.with_suffix(".h5"), "-j", 1, "--force")

        write_mgf(source, path, 10)
        parse()  # compiles
        write_mgf(source, path, spectra)
        runs = [(parse(), measure("-c", ITERATE, path)) for _ in range(REPEATS)]
        (seconds, megabytes), (peer, _) = map(min, zip(*runs, strict=True))
        print(f"{spectra:,} spectra, {path.stat().st_size / 1e6:.0f} MB")
        print(f"parse {seconds:.2f} s and {megabytes:.0f} MB; pyteomics {peer:.2f} s; ratio {peer / seconds:.2f}")
        if tenfold:
            write_mgf(source, path, 10 * spectra)
            seconds, megabytes = parse()
            print(f"{10 * spectra:,} spectra: parse {seconds:.1f} s and {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
