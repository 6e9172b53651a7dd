"""64-bit keys for formulas and for descriptors. Saved models hold them, so they must never change."""

import numpy as np

from metaid.core.columns import BoolArray, IntArray

# Monoisotopic masses in nanodaltons, in the order of ELEMENTS. A formula's mass in these units is exact, additive and
# in practice unique, so it serves as its key. Saved models depend on these very numbers.
NANODALTONS = np.array(
    [
        *(12_000_000_000, 1_007_825_032, 14_003_074_004, 15_994_914_620, 30_973_761_998, 31_972_071_174),
        *(18_998_403_163, 34_968_852_682, 78_918_337_601, 126_904_471_903, 27_976_926_535),
        *(22_989_769_282, 38_963_706_486),
    ]
)
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)  # Knuth's multiplicative hash, as a signed number


def mix(kind: int, *parts: IntArray | BoolArray) -> IntArray:
    """Hash a descriptor's integer parts together, element by element. Each `kind` gives unrelated hashes."""
    key = np.full(1, kind * 1_000_003, np.int64)
    for part in parts:
        key = (key + part) * _GOLDEN
        key ^= key >> 29
        key *= _GOLDEN
    return key
