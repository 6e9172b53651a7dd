"""Formulas packed into one integer each, so that a loss is a subtraction and a subformula test three instructions."""

import numpy as np

from metaid.chem.formula import MASSES, VALENCES
from metaid.core.columns import Array
from metaid.core.jit import jit

# The width of each element's count, in the order of ELEMENTS. Saved models hold keys, so this never changes.
_BITS = np.array([7, 8, 6, 7, 4, 4, 6, 4, 4, 3, 4, 2, 2])
_SHIFTS = np.cumsum(_BITS) - _BITS
MAX_COUNTS = (1 << _BITS) - 1
UNITS = 1 << _SHIFTS
_BORDERS = int(UNITS[1:].sum()) | 1 << int(_BITS.sum())

_EMPTY = -1
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - (1 << 64)  # Fibonacci hashing
_FIXED_POINT = 1024


def can_pack(formulas: Array) -> Array:
    return ((formulas >= 0) & (formulas <= MAX_COUNTS)).all(axis=-1)


def pack(formulas: Array) -> Array:
    """Keys add and subtract as their formulas do, so a change with negative counts can be packed too."""
    return formulas @ UNITS


def unpack(keys: Array) -> Array:
    return ((keys[..., None] >> _SHIFTS) & MAX_COUNTS).astype(np.int16)


@jit
def count_of(key: int, element: int) -> int:
    return (key >> _SHIFTS[element]) & MAX_COUNTS[element]


@jit
def contains(whole: int, part: int) -> bool:
    """Whether no count of the part exceeds the whole's: their difference then borrows across no border."""
    return (whole ^ part ^ (whole - part)) & _BORDERS == 0


@jit
def mass_of(key: int) -> float:
    mass = 0.0
    for element in range(len(MASSES)):
        mass += count_of(key, element) * MASSES[element]
    return mass


@jit
def masses_of(keys: Array) -> Array:
    masses = np.empty(len(keys), np.float64)
    for index in range(len(keys)):
        masses[index] = mass_of(keys[index])
    return masses


@jit
def half_bonds(key: int) -> int:
    """Twice the rings plus double bonds: even for a molecule or a radical ion, odd for an even-electron ion."""
    total = 2
    for element in range(len(VALENCES)):
        total += count_of(key, element) * (VALENCES[element] - 2)
    return total


def build_lookup(keys: Array, values: Array) -> Array:
    """A hash table of distinct keys for `look_up`: (slots, 2), a key beside its value in fixed point."""
    table = np.zeros((4 << len(keys).bit_length(), 2), np.int64)
    table[:, 0] = _EMPTY
    _insert(table, np.column_stack([keys, np.rint(values * _FIXED_POINT).astype(np.int64)]))
    return table


@jit
def _slot_of(table: Array, key: int) -> int:
    mask = len(table) - 1
    slot = (((key ^ key >> 29) * _GOLDEN_RATIO) >> 36) & mask
    while table[slot, 0] != key and table[slot, 0] != _EMPTY:
        slot = (slot + 1) & mask
    return slot


@jit
def _insert(table: Array, entries: Array) -> None:
    for entry in range(len(entries)):
        slot = _slot_of(table, entries[entry, 0])
        table[slot, 0], table[slot, 1] = entries[entry, 0], entries[entry, 1]


@jit
def look_up(table: Array, key: int) -> float:
    """The key's value, or 0."""
    return table[_slot_of(table, key), 1] / _FIXED_POINT
