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
