import csv
import io
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from metaid.cli.main import cli


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real data. Tests that ask for it are skipped without it."""
    folder = os.environ.get("METAID_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("METAID_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def metaid():
    """Run a command line in this process, check its exit status, and return click's result."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parent.parent / "sample_data"


@pytest.fixture(scope="session")
def table(metaid):
    """The rows that `export` gives for a stage file."""

    def read(stage, *options):
        return list(csv.DictReader(io.StringIO(metaid("export", stage, "-o", "-", *options).stdout), delimiter="\t"))

    return read


@pytest.fixture(scope="session")
def identified(metaid, samples, tmp_path_factory):
    """The results folder of the sample queries. Tests must not change it."""
    folder = tmp_path_factory.mktemp("identified")
    metaid("identify", samples / "queries.mgf", "-o", folder, "--jobs", 1)
    return folder


@pytest.fixture(scope="session")
def trained(metaid, samples, tmp_path_factory):
    """A folder with the five stage files of training on the sample library."""
    folder = tmp_path_factory.mktemp("trained")
    metaid("parse", samples / "library.msp", "-o", folder / "library.h5")
    metaid("fragtree", folder / "library.h5", "--reference", "-o", folder / "trees.h5")
    metaid("kernel", folder / "trees.h5", "-o", folder / "kernels.h5")
    metaid("fingerprint", folder / "library.h5", "-o", folder / "fingerprints.h5")
    metaid("train", folder / "kernels.h5", folder / "fingerprints.h5", "-o", folder / "model.h5")
    return folder


@pytest.fixture(autouse=True)
def _own_indexes(tmp_path_factory, monkeypatch):
    """Structure indexes stay out of the user's cache."""
    for module in ("stages.index", "stages.library"):
        monkeypatch.setattr(f"metaid.{module}.cache_folder", lambda name: tmp_path_factory.getbasetemp())
