import tarfile
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).parent.glob("*/files.tar.xz"))


@pytest.fixture(scope="session", params=ARCHIVES, ids=lambda archive: archive.parent.name)
def released(request, tmp_path_factory):
    """The files that a release wrote, in a folder named for its version. Tests must not change them."""
    folder = tmp_path_factory.mktemp("released") / request.param.parent.name
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder
