"""The network's last layer, which works on every ion and is therefore fused by hand.

    intensity = class factor * (cleaved * ion factor * loss factor + ion term + loss term)

`cleaved` is the sum over the fragments that give the ion. Factors and terms exist for common ions and losses only.
"""

from typing import NamedTuple

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit
from metaid.fragmenter.autodiff import Node, Tape
from metaid.fragmenter.cleavage import NONE
from metaid.fragmenter.layout import Layout


class _IonIndices(NamedTuple):
    """Where each ion finds its inputs."""

    of_core: IntArray  # (cores * shifts,): the ion that a core gives with a shift, or NONE
    offsets: IntArray  # molecule i has the ions `offsets[i]` to `offsets[i + 1]`
    common: IntArray  # (ions, 2): the places of the ion and of its loss among the common formulas, or NONE
    ion_class: IntArray  # (ions,)


class _LayerInputs(NamedTuple):
    """The values of the layer's inputs, or their gradients."""

    cores: FloatArray  # (cores * shifts,)
    classes: FloatArray  # (molecules, ion classes)
    factors: FloatArray  # (molecules, common formulas)
    terms: FloatArray  # (molecules, common formulas)


def ion_intensities(tape: Tape, layout: Layout, cores: Node, classes: Node, factors: Node, terms: Node) -> Node:
    """The intensity of every ion. `cores` is (cores, shifts), and `_LayerInputs` gives the other shapes."""
    ions = layout.ions
    indices = _IonIndices(ions.of_core.ravel(), ions.key.offsets, ions.common, layout.ion_class)
    inputs = _LayerInputs(cores.value.ravel(), classes.value, factors.value, terms.value)
    cleaved, intensity = np.zeros((2, len(ions.common) + 1), cores.value.dtype)
    _forward(indices, inputs, cleaved, intensity)

    def backward(gradient: FloatArray) -> None:
        slopes = _LayerInputs(cores.buffer().ravel(), classes.buffer(), factors.buffer(), terms.buffer())
        _backward(indices, inputs, cleaved, gradient, slopes)

    return tape.record(intensity[:-1], backward)


@jit
def _forward(indices: _IonIndices, inputs: _LayerInputs, cleaved: FloatArray, intensity: FloatArray) -> None:
    """Fill the zeroed `cleaved` and `intensity`, both (ions + 1,)."""
    of_core, offsets, common, ion_class = indices
    cores, classes, factors, terms = inputs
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
    indices: _IonIndices, inputs: _LayerInputs, cleaved: FloatArray, gradient: FloatArray, slopes: _LayerInputs
) -> None:
    """Add to `slopes` the gradients of the inputs, given the `gradient` of the intensities (ions,)."""
    of_core, offsets, common, ion_class = indices
    _, classes, factors, terms = inputs
    by_core, by_class, by_factor, by_term = slopes
    by_cleaved = np.zeros(len(cleaved), cleaved.dtype)
    for row in range(len(classes)):
        for ion in range(offsets[row], offsets[row + 1]):
            slope = gradient[ion] * classes[row, ion_class[ion]]
            product, term = np.float32(1), np.float32(0)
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
