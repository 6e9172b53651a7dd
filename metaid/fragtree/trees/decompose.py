"""Mass decomposition: listing the formulas that have a given mass.

Once the heteroatoms are chosen, the rest of the mass is 12 C + 1.0078 H. Its remainder modulo 12 fixes H, so each
choice of heteroatoms costs one table look-up.
"""

import numpy as np

from metaid.chem.formula import MASSES, C, H, N
from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit
from metaid.fragtree.trees.keys import MAX_COUNTS, UNITS, count_of

_CARBON_DA, _HYDROGEN_DA = MASSES[C], MASSES[H]
_BINS_PER_DA = 512

# All hydrogen counts, sorted by their mass modulo 12. They are listed twice, so that a window may wrap around.
_remainders = np.arange(MAX_COUNTS[H] + 1) * _HYDROGEN_DA % _CARBON_DA
_HYDROGENS = np.tile(np.argsort(_remainders), 2)
_REMAINDERS = np.concatenate([np.sort(_remainders), np.sort(_remainders) + _CARBON_DA, [np.inf]])
_FIRST_IN_BIN = np.searchsorted(_REMAINDERS, np.arange(_CARBON_DA * _BINS_PER_DA + 1) / _BINS_PER_DA).astype(np.int16)


@jit
def heteroatom_parts(whole: int) -> tuple[IntArray, FloatArray]:
    """The keys and masses of all subformulas that have neither carbon nor hydrogen, the empty one included."""
    total = 1
    for element in range(N, len(MASSES)):
        total *= count_of(whole, element) + 1
    keys, masses = np.empty(total, np.int64), np.empty(total, np.float64)
    keys[0], masses[0] = 0, 0.0
    size = 1
    for element in range(N, len(MASSES)):
        added = size * count_of(whole, element)
        for part in range(added):
            keys[size + part] = keys[part] + UNITS[element]
            masses[size + part] = masses[part] + MASSES[element]
        size += added
    return keys, masses


@jit
def decompose(
    parts: IntArray, part_masses: FloatArray, low_da: float, high_da: float, limits: int, found: IntArray
) -> int:
    """Find the formulas in a mass window that consist of one heteroatom part plus carbon and hydrogen.

    The key `limits` gives the highest counts of C and H. Writes keys to `found`, in the order of the parts and until it
    is full, and returns their number.
    """
    max_carbons, max_hydrogens = count_of(limits, C), count_of(limits, H)
    heaviest_rest = max_carbons * _CARBON_DA + max_hydrogens * _HYDROGEN_DA
    size = 0
    for part in range(len(parts)):
        rest = low_da - part_masses[part]
        if part_masses[part] > high_da or rest > heaviest_rest:
            continue
        start = max(0.0, rest - _CARBON_DA * np.floor(rest * (1 / _CARBON_DA)))
        place = np.int64(_FIRST_IN_BIN[int(start * _BINS_PER_DA)])
        while _REMAINDERS[place] <= start + high_da - low_da:
            hydrogens = _HYDROGENS[place]
            if _REMAINDERS[place] >= start and hydrogens <= max_hydrogens:
                carbons = int(np.floor((rest - hydrogens * _HYDROGEN_DA) * (1 / _CARBON_DA) + 0.5))
                if 0 <= carbons <= max_carbons:
                    found[size] = parts[part] + carbons * UNITS[C] + hydrogens * UNITS[H]
                    size += 1
                    if size == len(found):
                        return size
            place += 1
    return size
