"""What the benchmarks of trees and formulas share: their data, a model that has not seen it, and SIRIUS."""

import csv
import os
import subprocess
import tarfile
from pathlib import Path

import click

from metaid.spectra.features import Features
from metaid.stages.fragtree import compute_trees
from metaid.stages.parse import parse_spectra
from metaid.store import hdf5
from metaid.store.stage import open_stage

SETS = ("casmi2016", "casmi2017", "casmi2022")

model_option = click.option(
    "--model",
    type=click.Path(exists=True, path_type=Path),
    help="A model or reference trees fitted without the benchmarks' structures.  [default: fit them, in 3 minutes]",
)
sirius_option = click.option("--sirius", type=click.Path(exists=True), help="The script that runs SIRIUS's library.")


def data():
    return Path(os.environ["METAID_REFERENCE_DATA"])


def read_table(path):
    with path.open() as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def truth_path(name):
    return data() / "benchmarks" / name / "truth.tsv"


def read_features(path):
    with open_stage(path) as file:
        return hdf5.read(file, "features", Features)


def fit_model(folder):
    library = data() / "library/open"
    with tarfile.open(library / "massbank.tar.xz") as archive:
        archive.extractall(folder / "massbank", filter="data")
    inputs = [folder / "massbank", *sorted(library.glob("*.mgf.gz"))]
    parse_spectra(inputs, folder / "library.h5", exclude=[truth_path(name) for name in SETS])
    compute_trees(folder / "library.h5", folder / "reference.h5", reference=True)
    return folder / "reference.h5"


def parse_set(name, folder, edit=lambda line: line):
    """A benchmark's spectra, each line passed through `edit`."""
    lines = (data() / "benchmarks" / name / "spectra.mgf").read_text().splitlines(keepends=True)
    (folder / f"{name}.mgf").write_text("".join(map(edit, lines)))
    parse_spectra([folder / f"{name}.mgf"], folder / f"{name}.h5", jobs=1)
    return folder / f"{name}.h5"


def run_sirius(script, mode, name, folder):
    """Its table, with a row for each spectrum."""
    output = folder / f"sirius_{name}_{mode}.tsv"
    subprocess.run([script, mode, "orbitrap", truth_path(name).parent, output], check=True, capture_output=True)
    return read_table(output)
