"""The network's last layer, which works on every ion and is therefore fused by hand.

    intensity = class factor * (cleaved * ion factor * loss factor + ion term + loss term)

`cleaved` is the sum over the fragments that give the ion. Factors and terms exist for common ions and losses only.
"""

import numpy as np

from metaid.core.columns import Array
from metaid.core.jit import jit
from metaid.fragmenter.autodiff import Node, Tape
from metaid.fragmenter.cleavage import NONE
from metaid.fragmenter.layout import Layout


def ion_intensities(tape: Tape, layout: Layout, cores: Node, classes: Node, factors: Node, terms: Node) -> Node:
    """`cores` is (cores, shifts), `classes` (molecules, ion classes), and the others (molecules, common formulas)."""
    ions = layout.ions
    index = ions.of_core.ravel(), ions.key.offsets, ions.common, layout.ion_class
    cleaved, intensity = np.zeros((2, len(ions.common) + 1), cores.value.dtype)
    tables = classes.value, factors.value, terms.value
    _forward(*index, *tables, cores.value.ravel(), cleaved, intensity)

    def backward(gradient: Array) -> None:
        slopes = classes.buffer(), factors.buffer(), terms.buffer(), cores.buffer().ravel()
        _backward(*index, *tables, cleaved, gradient, *slopes)

    return tape.record(intensity[:-1], backward)


@jit
def _forward(
    of_core: Array,
    offsets: Array,
    common: Array,
    ion_class: Array,
    classes: Array,
    factors: Array,
    terms: Array,
    cores: Array,
    cleaved: Array,
    intensity: Array,
) -> None:
    for i in range(len(of_core)):
        cleaved[of_core[i]] += cores[i]  # NONE goes to a spare last place
    for row in range(len(classes)):
        for ion in range(offsets[row], offsets[row + 1]):
            product, term = cleaved[ion], np.float32(0)
            for k in range(2):
                if common[ion, k] != NONE:
                    product *= factors[row, common[ion, k]]
                    term += terms[row, common[ion, k]]
            intensity[ion] = classes[row, ion_class[ion]] * (product + term)


@jit
def _backward(
    of_core: Array,
    offsets: Array,
    common: Array,
    ion_class: Array,
    classes: Array,
    factors: Array,
    terms: Array,
    cleaved: Array,
    gradient: Array,
    by_class: Array,
    by_factor: Array,
    by_term: Array,
    by_core: Array,
) -> None:
    by_cleaved = np.zeros(len(cleaved), cleaved.dtype)
    for row in range(len(classes)):
        for ion in range(offsets[row], offsets[row + 1]):
            slope, product, term = gradient[ion] * classes[row, ion_class[ion]], np.float32(1), np.float32(0)
            for k in range(2):
                if common[ion, k] != NONE:
                    product *= factors[row, common[ion, k]]
                    term += terms[row, common[ion, k]]
            by_class[row, ion_class[ion]] += gradient[ion] * (cleaved[ion] * product + term)
            by_cleaved[ion] = slope * product
            for k in range(2):
                if common[ion, k] != NONE:
                    by_factor[row, common[ion, k]] += by_cleaved[ion] * cleaved[ion] / factors[row, common[ion, k]]
                    by_term[row, common[ion, k]] += slope
    for i in range(len(of_core)):
        by_core[i] += by_cleaved[of_core[i]]
