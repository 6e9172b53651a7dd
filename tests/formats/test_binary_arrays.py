import base64
import struct
import zlib
from compression import zstd

import numpy as np
import pynumpress
import pytest

from metaid.formats.spectra.binary_arrays import DAMAGE, decode_array
from tests.formats.support import mzml, mzml_scan, save, scans_of

LINEAR = "MS-Numpress linear prediction compression"
PIC = "MS-Numpress positive integer compression"
SLOF = "MS-Numpress short logged float compression"


def shuffle(values):
    return bytes(
        values.tobytes()[n * values.itemsize + byte] for byte in range(values.itemsize) for n in range(len(values))
    )


def dictionary(values):
    distinct, indices = np.unique(values, return_inverse=True)
    header = struct.pack("<QQ", 16 + distinct.nbytes, len(distinct))
    return header + shuffle(distinct) + shuffle(indices.astype("<u1" if len(distinct) < 256 else "<u2"))


NUMPRESS = {
    LINEAR: lambda values: bytes(pynumpress.encode_linear(values, 1e5)),
    PIC: lambda values: bytes(pynumpress.encode_pic(values)),
    SLOF: lambda values: bytes(pynumpress.encode_slof(values, 9000)),
}
PACKERS = {
    **NUMPRESS,
    "zstd compression": lambda values: zstd.compress(values.tobytes()),
    "byte-shuffled zstd compression": lambda values: zstd.compress(shuffle(values)),
    "dictionary-encoded zstd compression": lambda values: zstd.compress(dictionary(values)),
    f"{LINEAR} followed by zlib compression": lambda values: zlib.compress(NUMPRESS[LINEAR](values)),
    f"{SLOF} followed by zstd compression": lambda values: zstd.compress(NUMPRESS[SLOF](values)),
    f"zlib compression + {PIC}": lambda values: zlib.compress(NUMPRESS[PIC](values)),
}


@pytest.mark.parametrize("codec", PACKERS)
def test_codecs(codec, tmp_path):
    lists = [np.array([(50 + n, 1 + n * 37 % 101) for n in range(size)], float) for size in (1, 2, 3, 300)]
    text = mzml([mzml_scan(1, peaks, 400, codec=codec, pack=PACKERS[codec]) for peaks in lists])
    for scan, peaks in zip(scans_of(save(tmp_path / "a", text)), lists, strict=True):
        assert scan.peaks == pytest.approx(peaks, rel=2e-4)


@pytest.mark.parametrize("codec", NUMPRESS)
def test_numpress_that_is_cut_short_never_gives_wrong_values_or_ends_the_process(codec):
    values = np.array([50, 51, 700, 701, 1200, 1201.0])
    data = NUMPRESS[codec](values)
    n_refused = 0
    for length in range(1, len(data)):
        try:
            found = decode_array(base64.b64encode(data[:length]).decode(), [codec], np.float64)
        except DAMAGE:
            n_refused += 1
        else:
            assert found == pytest.approx(values[: len(found)], rel=2e-4)
    assert n_refused
