from types import SimpleNamespace

import numpy as np
import pytest

from metaid.chem.formula import ELEMENTS, format_formula, formula_vector
from metaid.core.columns import Ragged, texts
from metaid.fragtree.trees.hypotheses import Hypotheses, Trees
from metaid.kernels.profiles import Profiles


def redraw(molecule, adduct, chain):
    """The neutral formulas and parents of a tree that is one chain of ions."""
    ions = chain.split()
    ones = Ragged.of([np.ones(len(ions))], np.float32)
    formulas = Ragged.of([[formula_vector(ion) for ion in ions]], np.int16, len(ELEMENTS))
    tree = Trees(formulas, Ragged.of([np.arange(len(ions)) - 1], np.int16), ones, ones)
    zero = np.zeros(1, int)
    hypotheses = Hypotheses(zero, formula_vector(molecule)[None], texts([adduct]), zero, zero, zero, zero, tree)
    peaks = SimpleNamespace(precursor_mz=np.array([200.0]), mz=ones, intensity=ones)
    profile = Profiles.of(SimpleNamespace(take=lambda _: peaks), hypotheses)
    return [format_formula(formula) for formula in profile.formula[0]], profile.parent[0].tolist()


@pytest.mark.parametrize(
    ("adduct", "chain"),
    [
        ("[M+H]+", "C6H13O6 C6H11O5 C3H5O2"),
        ("[M-H]-", "C6H11O6 C6H9O5 C3H3O2"),
        ("[M+Na]+", "C6H12O6Na C6H10O5Na C3H4O2Na Na"),
        ("[M+NH4]+", "C6H16NO6 C6H14NO5 C6H11O5 C3H5O2"),
        ("[M+H-H2O]+", "C6H11O5 C3H5O2"),
        ("[M+HCOO]-", "C7H13O8 C6H11O6 C6H9O5 C3H3O2"),
        ("[M+Cl]-", "C6H12O6Cl C6H9O5 C3H3O2"),
        ("[2M+H]+", "C12H25O12 C12H23O11 C6H13O6 C6H11O5 C3H5O2"),
    ],
)
def test_every_adduct_of_a_hexose_gives_the_same_tree(adduct, chain):
    formulas, parents = redraw("C6H12O6", adduct, chain)
    assert (formulas[:3], parents[:3]) == (["C6H12O6", "C6H10O5", "C3H4O2"], [-1, 0, 1])


def test_a_permanent_cation_is_drawn_as_a_protonated_molecule():
    assert redraw("C5H14NO", "[M]+", "C5H14NO C3H10N") == redraw("C5H13NO", "[M+H]+", "C5H14NO C3H10N")
