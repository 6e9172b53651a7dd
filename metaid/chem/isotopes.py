"""Isotope patterns of formulas, with one peak for each nominal mass.

A formula's pattern is a product of powers of its elements' polynomials. Its logarithm is linear in the element counts,
so the patterns of thousands of formulas take one matrix product and one short recurrence.
"""

import numpy as np

from metaid.chem.formula import ELEMENTS, ISOTOPES
from metaid.core.columns import FloatArray, IntArray

PATTERN_PEAKS = 5  # M to M+4
CARBON_13_SHIFT_DA = ISOTOPES["C"][13][0] - ISOTOPES["C"][12][0]


def _element_series(element: str) -> tuple[FloatArray, FloatArray]:
    """The power series of ln p and of m / p for an element.

    The coefficient k of the polynomial p is the abundance of the isotope at M+k, relative to the lightest. In m, each
    abundance is multiplied by the isotope's mass shift.
    """
    lightest_da = ISOTOPES[element][0][0]
    abundance, moment = np.zeros(PATTERN_PEAKS), np.zeros(PATTERN_PEAKS)
    for number, (mass, share) in ISOTOPES[element].items():
        if number and 0 <= (step := number - round(lightest_da)) < PATTERN_PEAKS:
            abundance[step], moment[step] = share, share * (mass - lightest_da)
    abundance, moment = abundance / abundance[0], moment / abundance[0]
    logarithm, quotient = np.zeros(PATTERN_PEAKS), np.zeros(PATTERN_PEAKS)
    for k in range(1, PATTERN_PEAKS):
        logarithm[k] = abundance[k] - sum(j * logarithm[j] * abundance[k - j] for j in range(k)) / k
        quotient[k] = moment[k] - sum(quotient[j] * abundance[k - j] for j in range(k))
    return logarithm, quotient


_LOGARITHMS, _QUOTIENTS = np.array([_element_series(element) for element in ELEMENTS]).transpose(1, 2, 0)


def isotope_patterns(formulas: IntArray) -> tuple[FloatArray, FloatArray]:
    """The isotope peaks of formulas: intensities relative to the monoisotopic peak, and mean shifts from it in Da.

    Formulas are (n, elements), and both results (n, PATTERN_PEAKS). A peak that cannot occur has no intensity.
    """
    counts = formulas.T.astype(np.float64)
    logarithm, quotient = _LOGARITHMS @ counts, _QUOTIENTS @ counts
    ratio, moment = np.zeros_like(logarithm), np.zeros_like(logarithm)
    ratio[0] = 1
    for k in range(1, PATTERN_PEAKS):
        for j in range(1, k + 1):
            ratio[k] += j / k * logarithm[j] * ratio[k - j]
            moment[k] += quotient[j] * ratio[k - j]
    return np.maximum(ratio, 0).T, (moment / np.maximum(ratio, 1e-12)).T
