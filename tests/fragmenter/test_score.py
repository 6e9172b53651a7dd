from dataclasses import replace

import numpy as np
import pytest

from metaid.chem.formula import ELECTRON_MASS, MASSES, format_formula, formula_mass
from metaid.core.columns import Ragged
from metaid.fragmenter.cleavage import NONE
from metaid.fragmenter.explain import Explainer
from metaid.fragmenter.ions import ion_formulas
from metaid.fragmenter.keys import NANODALTONS
from metaid.fragmenter.model import DescriptorIndex
from metaid.fragmenter.peaks import MAX_PEAKS, clean, match
from metaid.fragmenter.score import SCORE_NAMES
from tests.fragmenter.builders import STRUCTURES, amide, amides, graphs_of, shuffled, spectrum_of

PARACETAMOL = "CC(=O)Nc1ccc(O)cc1"
SMALL_IONS = {"C2H3O": 10, "C3H5": 4, "C6H8NO": 30, "C5H14N": 5, "CH4N": 2}


@pytest.fixture(scope="module")
def scorer(model):
    return Explainer(model)


@pytest.mark.parametrize("smiles", STRUCTURES)
def test_scores_do_not_depend_on_atom_numbering(scorer, smiles):
    spectrum = spectrum_of(smiles, SMALL_IONS)
    for seed in range(3):
        expected = scorer.score(graphs_of(smiles), spectrum)
        np.testing.assert_allclose(scorer.score(shuffled(smiles, seed), spectrum), expected, rtol=1e-4, atol=1e-6)


def test_scores_do_not_depend_on_the_other_candidates(scorer):
    graphs, spectrum = graphs_of(*STRUCTURES), spectrum_of(PARACETAMOL, SMALL_IONS)
    alone = np.concatenate([scorer.score(graphs.take([row]), spectrum) for row in range(len(graphs))])
    rows = np.random.default_rng(0).integers(len(graphs), size=70)
    np.testing.assert_allclose(scorer.score(graphs.take(rows), spectrum), alone[rows], rtol=1e-4, atol=1e-6)


def test_the_order_of_candidates_changes_no_digit(scorer):
    graphs, spectrum = amides([(a, b) for a in range(1, 8) for b in range(1, 8)])[0], amides([(4, 4)])[1]
    rows = np.random.default_rng(0).permutation(len(graphs))
    assert np.array_equal(scorer.score(graphs.take(rows), spectrum), scorer.score(graphs, spectrum)[rows])


@pytest.mark.parametrize(
    ("smiles", "adduct", "ion"),
    [
        (PARACETAMOL, "[M+H]+", "C6H8NO"),
        (PARACETAMOL, "[M-H]-", "C6H5NO"),
        (PARACETAMOL, "[M+Na]+", "C6H7NNaO"),
        (PARACETAMOL, "[M+Na]+", "C6H8NO"),
        (PARACETAMOL, "[M+K]+", "C6H7KNO"),
        (PARACETAMOL, "[M+2Na-H]+", "C6H6NNa2O"),
        (PARACETAMOL, "[M+NH4]+", "C8H10NO2"),
        (PARACETAMOL, "[M+H-H2O]+", "C6H6N"),
        (PARACETAMOL, "[M+HCOO]-", "C8H8NO2"),
        (PARACETAMOL, "[M+CH3COO]-", "C6H6NO"),
        (PARACETAMOL, "[M+Cl]-", "C8H8NO2"),
        (PARACETAMOL, "[M]+", "C6H7NO"),
        (PARACETAMOL, "[2M+H]+", "C8H10NO2"),
        (PARACETAMOL, "[2M+Na]+", "C8H9NNaO2"),
        ("C[N+](C)(C)CCO", "[M]+", "C3H10N"),
    ],
)
def test_each_adduct_gives_its_usual_ion(scorer, smiles, adduct, ion):
    explanation = scorer.explain(graphs_of(smiles), spectrum_of(smiles, {ion: 1}, adduct))
    assert [format_formula(formula) for formula in explanation.formula] == [ion]
    assert len(explanation.atoms[0])


@pytest.mark.parametrize("adduct", ["[M+H]+", "[M+H-2H2O]+", "[M+Na]+", "[M-H]-", "[2M+HCOO]-"])
def test_ions_are_distinct_parts_of_the_precursor(model, adduct):
    index, graphs = DescriptorIndex.of(model), graphs_of(*STRUCTURES[1:6])
    layout, _ = index.lay_out(graphs, clean(spectrum_of(PARACETAMOL, {}, adduct)).take([0] * len(graphs)))
    every = np.arange(len(layout.ion_owner))
    formulas = ion_formulas(layout.cores, layout.ions, index.common, layout.precursors, every)
    losses = layout.precursors[layout.ion_owner] - formulas
    assert (formulas >= 0).all() and (losses >= 0).all() and losses.any(axis=1).all()
    assert len(np.unique(np.column_stack([layout.ion_owner, formulas]), axis=0)) == len(formulas)
    masses = formula_mass(formulas) - layout.peaks.polarity[0] * ELECTRON_MASS
    np.testing.assert_allclose(layout.ion_mz.values, masses, atol=1e-5)


def test_an_explanation_names_substructures_and_predicts_intensities(scorer):
    spectrum = spectrum_of(amide(4, 2), {"C5H9O": 100, "C2H8N": 25, "CFS": 10, "C7H16NO": 50})
    explanation = scorer.explain(graphs_of(amide(4, 2)), spectrum)
    assert explanation.peak.tolist() == [0, 2]
    assert [atoms.tolist() for atoms in explanation.atoms] == [[6, 7, 8], [0, 1, 2, 3, 4, 5]]
    strongest = np.argsort(-explanation.predicted_intensity)[:2]
    np.testing.assert_allclose(explanation.predicted_mz[strongest], spectrum.mz[0][[2, 0]], atol=1e-5)
    assert explanation.predicted_intensity[strongest[1]] == pytest.approx(0.25, abs=0.15)


@pytest.mark.parametrize("ions", [{}, {"C8H10NO2": 1}, {"CFS": 1}])
def test_a_spectrum_that_says_nothing_scores_zero(scorer, ions):
    spectrum = spectrum_of(PARACETAMOL, ions)
    assert not scorer.score(graphs_of(PARACETAMOL, "C"), spectrum).any()
    assert not len(scorer.explain(graphs_of(PARACETAMOL), spectrum).peak)


def test_each_candidate_may_have_its_own_spectrum(scorer):
    graphs, spectra = amides([(2, 3), (2, 3), (3, 2), (2, 3)])
    alone = [scorer.score(graphs.take([row]), spectra.take([row]))[0] for row in range(len(graphs))]
    np.testing.assert_allclose(scorer.score(graphs, spectra), alone, rtol=1e-4)


def test_no_candidates_give_no_scores(scorer):
    assert scorer.score(graphs_of(), amides([(2, 2)])[1]).shape == (0, len(SCORE_NAMES))


def test_a_multiply_charged_ion_is_refused(scorer):
    with pytest.raises(ValueError, match="singly charged"):
        scorer.score(graphs_of(PARACETAMOL), spectrum_of(PARACETAMOL, {}, "[M+2H]2+"))


def test_cleaning_drops_the_precursor_isotopes_and_faint_noise():
    mz, intensity = [60.0, 110.06, 111.0634, 111.07, 152.07, 160.0], [0.01, 100, 6, 25, 125, 3]
    columns = {"mz": Ragged.of([mz], np.float64), "intensity": Ragged.of([intensity], np.float32)}
    peaks = clean(replace(spectrum_of(PARACETAMOL, {}), **columns))
    assert peaks.source[0, :3].tolist() == [1, 3, NONE]
    np.testing.assert_allclose(peaks.weight[0, :3], [2 / 3, 1 / 3, 0])
    assert peaks.precursor_share[0] == 0.5


@pytest.mark.parametrize("n_peaks", [1, 2, 33, MAX_PEAKS])
def test_ions_match_their_nearest_peak(n_peaks):
    rng = np.random.default_rng(n_peaks)
    mz, ions = np.sort(rng.uniform(100, 100.1, n_peaks)), rng.uniform(99.99, 100.11, 2000)
    columns = {"mz": Ragged.of([mz], np.float64), "intensity": Ragged.of([np.ones(n_peaks)], np.float32)}
    matches = match(Ragged.of([ions], np.float64), clean(replace(spectrum_of(PARACETAMOL, {}), **columns)))
    errors = np.abs(ions[:, None] - mz)
    assert matches.ion.tolist() == np.flatnonzero(errors.min(axis=1) <= 0.002).tolist()
    assert matches.peak.tolist() == errors.argmin(axis=1)[matches.ion].tolist()


def test_keys_are_masses():
    np.testing.assert_allclose(NANODALTONS * 1e-9, MASSES, atol=2e-6)
