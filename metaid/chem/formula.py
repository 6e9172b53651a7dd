"""Elements and molecular formulas. In arrays, a formula is a vector of counts in the order of `ELEMENTS`."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
from pyteomics.mass import nist_mass as ISOTOPES

from metaid.core.columns import FloatArray, IntArray

# Sodium and potassium occur in adducts only.
ELEMENTS = ("C", "H", "N", "O", "P", "S", "F", "Cl", "Br", "I", "Si", "Na", "K")
C, H, N, O, P, S, F, CL, BR, I, SI, NA, K = range(len(ELEMENTS))  # noqa: E741
MOLECULE_ELEMENTS = ELEMENTS[:NA]
MASSES = np.array([ISOTOPES[element][0][0] for element in ELEMENTS])
VALENCES = np.array([4, 1, 3, 2, 3, 2, 1, 1, 1, 1, 4, 1, 1])
ELECTRON_MASS = 0.000548579909  # CODATA 2018

_TERM = re.compile(r"([A-Z][a-z]?)(\d{0,4})")
_FORMULA = re.compile(f"(?:{_TERM.pattern})+")


def parse_formula(text: str) -> Counter[str]:
    """Count the atoms of any elements in text such as `CH3COOH`. Raises ValueError if it is not a formula."""
    counts: Counter[str] = Counter()
    for element, count in _TERM.findall(text):
        counts[element] += int(count or 1)
    if not _FORMULA.fullmatch(text) or any(element not in ISOTOPES for element in counts):
        raise ValueError(f"{text!r} is not a molecular formula")
    return counts


def to_vector(counts: Mapping[str, int]) -> IntArray:
    """The formula vector of element counts. Raises ValueError for an element that is not in `ELEMENTS`."""
    if others := [element for element, count in counts.items() if count and element not in ELEMENTS]:
        raise ValueError(f"the element {others[0]} is not supported")
    return np.array([counts.get(element, 0) for element in ELEMENTS], np.int16)


def formula_vector(text: str) -> IntArray:
    """The formula vector of text such as `C6H12O6`. Raises ValueError if it has none."""
    return to_vector(parse_formula(text))


def format_formula(formula: Mapping[str, int] | IntArray) -> str:
    """Write a formula in Hill order: carbon, hydrogen, then the alphabet; without carbon, the alphabet alone."""
    counts = formula if isinstance(formula, Mapping) else dict(zip(ELEMENTS, formula.tolist(), strict=True))
    first = ("C", "H") if counts.get("C") else ()
    order = sorted((e for e in counts if counts[e]), key=lambda element: (element not in first, element))
    return "".join(element if counts[element] == 1 else f"{element}{counts[element]}" for element in order)


def formula_mass(formula: Mapping[str, int] | IntArray) -> FloatArray:
    """Monoisotopic mass, of one formula or of each row of an array, with no regard to electrons."""
    if isinstance(formula, Mapping):
        return np.asarray(sum(ISOTOPES[element][0][0] * count for element, count in formula.items()), np.float64)
    return (formula * MASSES).sum(axis=-1)


def unsaturation(formulas: IntArray | FloatArray) -> FloatArray:
    """Rings plus double bonds: whole for a neutral molecule or a radical ion, a half for an even-electron ion."""
    return 1 + (formulas * (VALENCES - 2)).sum(axis=-1) / 2
