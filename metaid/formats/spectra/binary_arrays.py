"""The encoded arrays of mzML and mzXML: zlib, Zstandard and Numpress, with a limit on their size."""

import base64
import struct
import zlib
from collections.abc import Sequence
from compression import zstd
from typing import Any

import numpy as np
import pynumpress

from metaid.core.columns import Array, IntArray
from metaid.core.jit import jit
from metaid.spectra.scans import MAX_PEAKS

_NUMPRESS = {
    "MS-Numpress linear prediction compression": "linear",
    "MS-Numpress positive integer compression": "pic",
    "MS-Numpress short logged float compression": "slof",
}
# The steps that each term of the PSI-MS vocabulary stands for. Older writers give Numpress and zlib as two terms.
CODECS: dict[str, set[str]] = {
    "no compression": set(),
    "zlib compression": {"zlib"},
    "truncation and zlib compression": {"zlib"},
    "zstd compression": {"zstd"},
    "byte-shuffled zstd compression": {"zstd", "shuffle"},
    "dictionary-encoded zstd compression": {"zstd", "dictionary"},
    **{name: {step} for name, step in _NUMPRESS.items()},
    **{
        f"{name} followed by {packer} compression": {step, packer}
        for name, step in _NUMPRESS.items()
        for packer in ("zlib", "zstd")
    },
}
DAMAGE = (ValueError, IndexError, struct.error, zlib.error, zstd.ZstdError)

_MAX_BYTES_PER_VALUE = 16  # a pair of doubles in mzXML
_DICTIONARY_HEADER = struct.Struct("<QQ")  # where the indices start, and the number of distinct values
_LINEAR_START = struct.Struct(">d")  # the scale. The first two values follow, in four bytes each
_LINEAR_HEADER_BYTES = 16


class TooLargeError(ValueError):
    """An array of more than `MAX_PEAKS` values."""


def decode_array(text: str, codecs: Sequence[str], dtype: Any) -> Array:
    """Decode base64 text, given its terms in `CODECS`. Raises `TooLargeError`, or one of `DAMAGE`."""
    steps = {step for name in codecs for step in CODECS[name]}
    data = base64.b64decode(text) if text else b""
    if data and ("zlib" in steps or "zstd" in steps):
        data = _decompress(zlib.decompressobj() if "zlib" in steps else zstd.ZstdDecompressor(), data)
    if not data:
        return np.zeros(0, dtype)
    if numpress := steps.intersection(_NUMPRESS.values()):
        array = _decode_numpress(data, numpress.pop())
    elif dtype is None:
        raise ValueError("the array has no type")
    elif "dictionary" in steps:
        array = _look_up_values(data, dtype)
    else:
        array = _unshuffle(data, dtype) if "shuffle" in steps else np.frombuffer(data, dtype)
    if len(array) > MAX_PEAKS:
        raise TooLargeError
    return array


def _decompress(decompressor: Any, data: bytes) -> bytes:
    limit = MAX_PEAKS * _MAX_BYTES_PER_VALUE
    data = decompressor.decompress(data, limit + 1)
    if len(data) > limit:
        raise TooLargeError
    if not decompressor.eof:
        raise ValueError("the array is cut short")
    return data


def _unshuffle(data: bytes, dtype: Any) -> Array:
    """Values from bytes that hold the first byte of every value, then the second of every value, and so on."""
    return np.frombuffer(data, np.uint8).reshape(np.dtype(dtype).itemsize, -1).T.flatten().view(dtype)


def _look_up_values(data: bytes, dtype: Any) -> Array:
    """Values from a header, the shuffled distinct values, and shuffled indices of the least type that holds them."""
    start, count = _DICTIONARY_HEADER.unpack_from(data)
    distinct = _unshuffle(data[_DICTIONARY_HEADER.size : start], dtype)
    return distinct[_unshuffle(data[start:], np.min_scalar_type(count))]


def _decode_numpress(data: bytes, kind: str) -> Array:
    """Decode through pynumpress, which ends the whole process on data that are cut short: so they are checked first."""
    array = np.frombuffer(data, np.uint8)
    if kind == "linear" and len(data) < _LINEAR_HEADER_BYTES:  # none or one value, which pynumpress refuses
        [scale] = _LINEAR_START.unpack_from(data)
        with np.errstate(all="ignore"):
            return np.frombuffer(data, "<u4", offset=_LINEAR_START.size) / scale
    if kind == "slof":
        is_whole = len(data) % 2 == 0
    else:
        is_whole = _has_whole_integers(array[_LINEAR_HEADER_BYTES if kind == "linear" else 0 :])
    if not is_whole:
        raise ValueError("the array is cut short")
    return np.asarray(getattr(pynumpress, f"decode_{kind}")(array))


@jit
def _has_whole_integers(data: IntArray) -> bool:
    """Whether bytes (n,) end where one of Numpress's integers does.

    An integer is a half byte that tells how many of its eight half bytes are left out, and then the others.
    """
    position, end = 0, 2 * len(data)
    while position < end:
        byte = np.int64(data[position // 2])
        head = int(byte & 15 if position % 2 else byte >> 4)
        if position == end - 1 and head == 0:  # padding
            return True
        position += 9 - (head if head <= 8 else head - 8)
    return position == end
