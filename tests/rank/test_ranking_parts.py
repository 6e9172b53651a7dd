import numpy as np
import pytest
from rdkit import Chem, DataStructs

from metaid.chem.formula import formula_vector
from metaid.chem.structure import standardise
from metaid.core.columns import Ragged, texts
from metaid.fingerprints.structures import merge_isomers, tabulate
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.rank.scores.admission import admit
from metaid.rank.scores.training_library import Library, TrainingStructures
from metaid.rank.scores.whitening import WhitenedCosine, Whitening
from metaid.svm.platt import sigmoid
from metaid.svm.predictor import Predictor, Svms
from metaid.svm.solver import STEP, Solution
from metaid.training.decoys import generate_isomers

CHOLINE, BETAINE = "C[N+](C)(C)CCO", "C[N+](C)(C)CC(=O)[O-]"
AMINOPENTANOL, NITROPENTANE = "NCCCCCO", "CCCCC[N+](=O)[O-]"
STRUCTURES = merge_isomers(tabulate([CHOLINE, BETAINE, AMINOPENTANOL, NITROPENTANE])[0]).described()


@pytest.mark.parametrize(
    ("formula", "adduct", "expected"),
    [
        ("C5H13NO", "[M+H]+", {(AMINOPENTANOL, "[M+H]+"), (CHOLINE, "[M]+")}),
        ("C5H13NO", "[M+Na]+", {(AMINOPENTANOL, "[M+Na]+")}),
        ("C5H13NO", "[2M+H]+", {(AMINOPENTANOL, "[2M+H]+")}),
        ("C5H13NO", "[M]+", {(AMINOPENTANOL, "[M]+")}),
        ("C5H14NO", "[M]+", {(CHOLINE, "[M]+")}),
        ("C5H12NO2", "[M]+", {(BETAINE, "[M+H]+")}),
        ("C6H6", "[M+H]+", set()),
    ],
)
def test_which_structures_a_hypothesis_admits(formula, adduct, expected):
    one = np.zeros(1)
    hypothesis = Hypotheses(one, formula_vector(formula)[None], texts([adduct]), one, one, one, one, None)
    _, rows, adducts = admit(hypothesis, STRUCTURES)
    assert set(zip(STRUCTURES.smiles[rows], adducts, strict=True)) == expected


def test_the_predictor_equals_dense_arithmetic():
    rng = np.random.default_rng(0)
    coefficients = rng.integers(-40, 40, (30, 90)) * STEP * (rng.random((30, 90)) < 0.2) * (np.arange(30) != 4)[:, None]
    biases, slopes, intercepts = rng.normal(size=(3, 30)).astype(np.float32)
    kernel = rng.normal(0, 0.1, (70, 90)).astype(np.float16)
    usable = np.arange(90) % 2 == 0
    solution = Solution(np.rint(coefficients / STEP).astype(np.int8), np.full(30, STEP), biases, None)
    predicted = Predictor(Svms.of(solution, slopes, intercepts), usable).predict(kernel)
    expected = sigmoid(slopes * (kernel.astype(float) @ coefficients.T + biases) + intercepts)
    np.testing.assert_allclose([predicted.probabilities(row) for row in range(70)], expected, atol=0.016)
    np.testing.assert_array_equal(predicted.similarity, -np.sort(-kernel[:, usable], axis=1)[:, :32])
    assert usable[predicted.neighbour].all()


def test_the_whitened_cosine_equals_its_definition():
    rng = np.random.default_rng(0)
    labels = (rng.random((400, 8)) < 0.3).repeat(5, axis=1) ^ (rng.random((400, 40)) < 0.05)
    probabilities, mean = rng.random(40), labels.mean(axis=0)
    scale = (mean * (1 - mean) + 0.02) ** -0.5
    covariance = np.cov((labels - mean) * scale, rowvar=False, bias=True)
    metric = 0.99 * 1.5 * np.linalg.inv(covariance + 1.5 * np.eye(40)) + 0.01 * np.eye(40)
    y, p = (labels[:20] - mean) * scale, (probabilities - mean) * scale
    expected = y @ metric @ p / np.sqrt((y @ metric * y).sum(axis=1) * (p @ metric @ p))
    bits = Ragged.of([np.flatnonzero(row) for row in labels[:20]], np.int32)
    np.testing.assert_allclose(WhitenedCosine(Whitening.fit(labels)).score(probabilities, bits), expected, atol=0.02)


def test_the_library_knows_only_its_usable_spectra():
    known = STRUCTURES.take(np.argsort(STRUCTURES.skeletons))
    sketches = known.fingerprints.sketches()
    library = Library(TrainingStructures.of(known), np.arange(4), np.array([1, -1, 1, 1]), np.arange(4) < 3)
    vectors = [DataStructs.CreateFromBinaryText(sketch.tobytes()) for sketch in sketches]
    expected = [max(DataStructs.BulkTanimotoSimilarity(vector, vectors[:3])) for vector in vectors]
    np.testing.assert_allclose(library.familiarity(sketches), expected, atol=1e-3)
    evidence = library.weigh(known.skeletons, sketches, 1, np.array([0, 1]), np.array([0.8, 0.1]))
    np.testing.assert_allclose(evidence[:, :3], [[1, 1, 0.8], [1, 0, 0.1], [1, 1, 0.1], [0, 0, 0]])


@pytest.mark.parametrize("smiles", ["CC(=O)Nc1ccc(O)cc1", "NC(Cc1c[nH]c2ccccc12)C(=O)O", "C[N+](C)(C)CCCOc1ccco1"])
def test_generated_decoys_are_distinct_isomers(smiles):
    decoys = generate_isomers(smiles, 10)
    assert decoys == generate_isomers(smiles, 10)
    assert len(set(decoys) - {Chem.CanonSmiles(smiles)}) == 10
    assert {standardise(decoy).formula for decoy in decoys} == {standardise(smiles).formula}
