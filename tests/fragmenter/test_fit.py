from dataclasses import replace
from itertools import count

import h5py
import numpy as np
import pytest

from metaid.core.errors import InputError
from metaid.fragmenter.autodiff import Node, Tape
from metaid.fragmenter.fit import fit_fragment_model
from metaid.fragmenter.likelihood import loss_and_gradient
from metaid.fragmenter.model import DescriptorIndex, FragmentModel
from metaid.fragmenter.network import predict
from metaid.fragmenter.optimiser import orthogonalise
from metaid.fragmenter.peaks import Spectra, clean
from metaid.fragmenter.score import SCORE_NAMES, FragmentScorer
from metaid.store import hdf5
from tests.fragmenter.builders import amide, amides, graphs_of, spectrum_of

UNSEEN = [(2, 6), (5, 3), (4, 4), (7, 1)]


def test_gradients_agree_with_finite_differences(model):
    index, rng = DescriptorIndex.of(model), np.random.default_rng(1)
    weights = {name: Node(rng.normal(0, 0.05, shape)) for name, shape in index.shapes.items()}
    smiles = [amide(3, 2), "CC(=O)Nc1ccc(O)cc1"]
    spectra = [
        spectrum_of(smiles[0], {"C4H7O": 9, "C2H8N": 4, "C6H": 1}),
        spectrum_of(smiles[1], {"C6H7NONa": 5, "C2H3O": 1}, "[M+Na]+"),
    ]
    layout, rows = index.lay_out(graphs_of(*smiles), clean(Spectra.concatenate(spectra)))

    def evaluate(weights):
        tape = Tape(np.random.default_rng(2))
        ions = predict(tape, weights, layout, rows).ions
        loss, gradient = loss_and_gradient(layout, ions.value)
        ions.receive(gradient)
        return loss, tape

    evaluate(weights)[1].backward()
    for name, node in weights.items():
        step = rng.normal(0, 1e-7, node.value.shape)
        up, down = (evaluate(weights | {name: Node(node.value + sign * step)})[0] for sign in (1, -1))
        assert (node.gradient * step).sum() == pytest.approx((up - down) / 2, rel=1e-3, abs=1e-14), name


@pytest.mark.parametrize(("acyl", "amine"), UNSEEN)
def test_an_unseen_compound_beats_its_isomers(model, acyl, amine):
    isomers = [amide(a, acyl + amine - a) for a in range(1, acyl + amine)]
    isomers.append("C" * (acyl - 1) + "C(=O)CN" + "C" * amine)
    scores = FragmentScorer(model).score(graphs_of(*isomers), amides([(acyl, amine)])[1])
    assert scores[:, 0].argmax() == acyl - 1


def test_orthogonalising_approaches_the_polar_factor():
    matrices = np.random.default_rng(0).normal(size=(3, 16, 16)) + 8 * np.eye(16)
    left, _, right = np.linalg.svd(matrices)
    in_singular_basis = left.transpose(0, 2, 1) @ orthogonalise(matrices) @ right.transpose(0, 2, 1)
    assert np.abs(in_singular_basis - np.eye(16)).max() < 0.35


def test_the_fit_does_not_depend_on_jobs():
    one, two = (fit_fragment_model(*amides(UNSEEN * 10), epochs=2, jobs=jobs) for jobs in (1, 2))
    assert np.array_equal(one.weights, two.weights)
    assert np.array_equal(one.scales, two.scales)


def test_a_continuation_learns_a_new_adduct_and_leaves_its_start_alone(model):
    graphs, spectrum = graphs_of(amide(3, 4)), spectrum_of(amide(3, 4), {"C4H8NO": 1}, "[M-H]-")
    before = FragmentScorer(model).score(graphs, spectrum)
    continued = fit_fragment_model(graphs, spectrum, start=model, epochs=20)
    assert FragmentScorer(continued).score(graphs, spectrum)[0, 1] > before[0, 1] + 1
    assert np.array_equal(FragmentScorer(model).score(graphs, spectrum), before)


@pytest.mark.parametrize("surge", [np.nan, np.inf, 1e15])
def test_one_wild_gradient_does_not_derail_the_fit(monkeypatch, surge):
    steps = count()

    def wild(layout, intensity):
        loss, gradient = loss_and_gradient(layout, intensity)
        return loss, gradient * surge if next(steps) == 30 else gradient

    monkeypatch.setattr("metaid.fragmenter.fit.loss_and_gradient", wild)
    graphs, spectra = amides(UNSEEN * 2)
    with np.errstate(all="ignore"):
        fitted = fit_fragment_model(graphs, spectra, epochs=80)
    assert FragmentScorer(fitted).score(graphs, spectra)[:, SCORE_NAMES.index("observed")].min() > 0.9


def test_a_library_of_one_spectrum_fits():
    graphs, spectra = amides([(2, 3)])
    scores = FragmentScorer(fit_fragment_model(graphs, spectra, epochs=80)).score(graphs, spectra)
    assert scores[0, SCORE_NAMES.index("observed")] > 0.9


def test_a_library_without_fragments_is_refused():
    with pytest.raises(ValueError, match="no spectrum has a fragment peak"):
        fit_fragment_model(graphs_of("CCO"), spectrum_of("CCO", {"C2H7O": 1}))


def test_a_stored_model_scores_the_same(model, tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        hdf5.write(file, "fragments", model)
        stored = hdf5.read(file, "fragments", FragmentModel)
    assert np.array_equal(FragmentScorer(stored).score(*amides(UNSEEN)), FragmentScorer(model).score(*amides(UNSEEN)))


def test_a_model_of_another_method_is_refused(model):
    with pytest.raises(InputError, match="cleavage-network-99"):
        FragmentScorer(replace(model, method="cleavage-network-99"))
