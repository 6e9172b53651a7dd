"""Settings of the process: BLAS threads and the encoding of output. Every command imports this, so keep it light."""

import io
import sys
from typing import TextIO

# All parallel work is our own. BLAS would otherwise start a thread for each of the node's cores, in every process.
ONE_BLAS_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")


def utf8_stdout() -> TextIO:
    """Standard output, set to UTF-8. On Windows a redirected one has the locale's encoding, which lacks Greek."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    return sys.stdout
