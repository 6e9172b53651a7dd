"""The one way in which inner loops are compiled.

numba's own cache fails at import where nothing is writable, and goes stale when a callee in another file changes. So
the cache lives in the user's cache folder, under a name that depends on every source file with compiled code.
"""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from metaid.folders import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums be reordered, and so vectorised, but keeps the meaning of NaN and infinity.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


@cache
def _cache_folder(package: Path) -> str:
    """Compiled code may call into its own package and into `chem`, so those are what a cache depends on."""
    sources = sorted({*package.glob("*.py"), *Path(__file__).with_name("chem").glob("*.py")})
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or cache_folder("compiled"))
    return str(root / f"{package.name}-{digest}")


def _compile(function: Function, **options: Any) -> Function:
    settings: Any = numba.config
    before, settings.CACHE_DIR = settings.CACHE_DIR, _cache_folder(Path(function.__code__.co_filename).parent)
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))
    finally:
        settings.CACHE_DIR = before


def jit(function: Function) -> Function:
    """Compile on first use, with a cache, to run without the GIL."""
    return _compile(function)


def jit_vectorised(function: Function) -> Function:
    """As `jit`, for floating-point sums whose order does not matter."""
    return _compile(function, fastmath=_REORDER)
