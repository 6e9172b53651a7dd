"""Formulas packed into one integer each, so that a loss is a subtraction and a subformula test three instructions."""

import numpy as np

from metaid.chem.formula import MASSES, VALENCES
from metaid.core.columns import BoolArray, FloatArray, IntArray
from metaid.core.hashing import ABSENT, KeyIndex, find_slot
from metaid.core.jit import jit

# The width of each element's count, in the order of ELEMENTS. Saved models hold keys, so this never changes.
_BITS = np.array([7, 8, 6, 7, 4, 4, 6, 4, 4, 3, 4, 2, 2])
_SHIFTS = np.cumsum(_BITS) - _BITS
MAX_COUNTS = (1 << _BITS) - 1
UNITS = 1 << _SHIFTS  # the key of one atom of each element
_BORDERS = int(UNITS[1:].sum()) | 1 << int(_BITS.sum())  # the bit just above each count

_SLOTS, _KEYS, _VALUES = range(3)  # the rows of a lookup table
_FIXED_POINT = 1024


def can_pack(formulas: IntArray) -> BoolArray:
    """Whether every count of each formula (..., elements) fits in its bits of a key."""
    return ((formulas >= 0) & (formulas <= MAX_COUNTS)).all(axis=-1)


def pack(formulas: IntArray) -> IntArray:
    """The key of each formula (..., elements).

    Keys add and subtract as their formulas do, so a change with negative counts can be packed too.
    """
    return formulas @ UNITS


def unpack(keys: IntArray) -> IntArray:
    """The formula of each key: int16 (..., elements)."""
    return ((keys[..., None] >> _SHIFTS) & MAX_COUNTS).astype(np.int16)


@jit
def count_of(key: int, element: int) -> int:
    """The number of atoms of one element in a packed formula."""
    return (key >> _SHIFTS[element]) & MAX_COUNTS[element]


@jit
def contains(whole: int, part: int) -> bool:
    """Whether one packed formula is a subformula of another: if so, no count borrows from the next in subtracting."""
    return (whole ^ part ^ (whole - part)) & _BORDERS == 0


@jit
def mass_of(key: int) -> float:
    """The monoisotopic mass of a packed formula."""
    mass = 0.0
    for element in range(len(MASSES)):
        mass += count_of(key, element) * MASSES[element]
    return mass


@jit
def masses_of(keys: IntArray) -> FloatArray:
    """The monoisotopic mass of each packed formula."""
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


def build_lookup(keys: IntArray, values: FloatArray) -> IntArray:
    """A table for `look_up` that maps distinct keys to values, which are rounded to multiples of 1/1024.

    It is a single array, so that compiled code passes it cheaply: its rows are the hash slots, the keys and the values.
    """
    slots = KeyIndex(keys).slots
    table = np.zeros((3, len(slots)), np.int64)
    table[_SLOTS] = slots
    table[_KEYS, : len(keys)] = keys
    table[_VALUES, : len(keys)] = np.rint(values * _FIXED_POINT)
    return table


@jit
def look_up(table: IntArray, key: int) -> float:
    """A key's value in a table from `build_lookup`, or 0 if the key is absent."""
    place = table[_SLOTS, find_slot(table[_SLOTS], table[_KEYS], key, 0)]
    return 0.0 if place == ABSENT else table[_VALUES, place] / _FIXED_POINT
