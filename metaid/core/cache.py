"""Where compiled code and structure indexes are kept between runs."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path


@cache
def _private_folder() -> Path:
    """A temporary folder that is removed when this process exits."""
    folder = tempfile.mkdtemp(prefix="metaid-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def cache_folder(name: str) -> Path:
    """A writable folder under METAID_CACHE or the user's cache folder, or else a temporary one for this run."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
    folder = Path(os.environ.get("METAID_CACHE") or Path(user_cache, "metaid"), name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = _private_folder() / name
        folder.mkdir(exist_ok=True)
    return folder
