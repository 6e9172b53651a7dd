import numpy as np
import pytest

from metaid.chem.formula import ELEMENTS, ISOTOPES, formula_vector
from metaid.chem.isotopes import PATTERN_PEAKS, isotope_patterns


def atom_by_atom(formula):
    """Abundance, and abundance times mass shift, for each nominal shift."""
    abundance, moment = np.eye(1, PATTERN_PEAKS)[0], np.zeros(PATTERN_PEAKS)
    for element, count in zip(ELEMENTS, formula, strict=True):
        one, shift = np.zeros(PATTERN_PEAKS), np.zeros(PATTERN_PEAKS)
        for number, (mass, share) in ISOTOPES[element].items():
            if number and share:
                step = number - round(ISOTOPES[element][0][0])
                one[step], shift[step] = share, mass - ISOTOPES[element][0][0]
        for _ in range(count):
            moment = (np.convolve(moment, one) + np.convolve(abundance, one * shift))[:PATTERN_PEAKS]
            abundance = np.convolve(abundance, one)[:PATTERN_PEAKS]
    return abundance / abundance[0], moment / abundance


@pytest.mark.parametrize("seed", range(10))
def test_patterns_equal_a_convolution_of_atoms(seed):
    formula = np.random.default_rng(seed).integers([5, 5] + [0] * 11, [60, 100, 8, 20] + [3] * 9)
    ratio, shift_da = isotope_patterns(formula[None])
    expected_ratio, expected_shift_da = atom_by_atom(formula)
    np.testing.assert_allclose(ratio[0], expected_ratio, rtol=1e-7)
    np.testing.assert_allclose(shift_da[0], expected_shift_da, atol=1e-7)


def test_halogens_and_sulfur_show_at_two_daltons():
    ratio, shift_da = isotope_patterns(np.array([formula_vector(text) for text in ("HCl", "HBr", "H2S", "HF")]))
    np.testing.assert_allclose(ratio[:, 2], [0.320, 0.973, 0.045, 0], atol=0.001)
    np.testing.assert_allclose(shift_da[:3, 2], [1.9970, 1.9980, 1.9958], atol=1e-4)
