"""The one way in which inner loops are compiled.

numba's own cache fails at import where nothing is writable, and goes stale when a callee in another file changes. So
the cache lives in the user's cache folder, under a name that depends on every source file with compiled code.
numba numbers its files without a lock, so each kind of CPU has a folder of its own: two that filled one at once could
swap their code.
"""

import hashlib
import os
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import binding as llvm
from numba.core.codegen import get_host_cpu_features

from metaid.core.cache import cache_folder

_ROOT = Path(__file__).parents[1]
# Lets sums be reordered, and so vectorised, but keeps the meaning of NaN and infinity.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


@cache
def _cache_folder(package: Path) -> str:
    """The folder for a package's compiled code, named by a digest of the sources that the code may call.

    Those are the package itself, `chem` and `core`. Compiled code must call into no other package.
    """
    sources = sorted({path for folder in (package, _ROOT / "chem", _ROOT / "core") for path in folder.rglob("*.py")})
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or cache_folder("compiled"))
    return str(root / _name_processor() / f"{package.name}-{digest}")


def _name_processor() -> str:
    """The kind of CPU that numba compiles for, with a digest of its instruction sets."""
    settings: Any = numba.config
    name = settings.CPU_NAME or llvm.get_host_cpu_name()
    features = get_host_cpu_features() if settings.CPU_FEATURES is None else settings.CPU_FEATURES
    return f"{name}-{zlib.crc32(features.encode()):08x}"


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    settings: Any = numba.config
    package = _ROOT / function.__module__.split(".")[1]
    before, settings.CACHE_DIR = settings.CACHE_DIR, _cache_folder(package)
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))
    finally:
        settings.CACHE_DIR = before


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, with a cache, to run without the GIL."""
    return _compile(function)


def jit_vectorised[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile like `jit`, but let floating-point sums be reordered so that they can be vectorised."""
    return _compile(function, fastmath=_REORDER)
