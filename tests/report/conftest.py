import pytest

from tests.report.support import make_odd_run


@pytest.fixture(scope="session")
def odd_run(metaid, samples, tmp_path_factory):
    """A results folder whose ids and names hold markup, with a feature that has no hit and one that is skipped."""
    return make_odd_run(metaid, samples, tmp_path_factory.mktemp("odd"))
