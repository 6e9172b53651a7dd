"""Every kernel against its definition, on random trees."""

import shutil
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import h5py
import numpy as np
import pytest

from metaid.chem.formula import ELEMENTS, H, formula_mass, formula_vector
from metaid.core.columns import Ragged
from metaid.core.errors import InputError
from metaid.data import MODEL
from metaid.kernels.peaks import SIGMA_DA
from metaid.kernels.profiles import Profiles
from metaid.kernels.radial import RadialKernel
from metaid.kernels.registry import KERNELS, parse_kernels
from metaid.kernels.terms import KernelRows, Landmarks, Mixture
from metaid.store.kernels import read_model_kernels

LOSSES = [formula_vector(text) for text in ("H2O", "CO", "NH3", "CH2")]


def random_profiles(seed, count):
    rng = np.random.default_rng(seed)
    formulas, parents, weights, peaks = [], [], [], []
    for tree in range(count):
        vertices, above = [formula_vector(rng.choice(["C14H30N9O12", "C18H32N9O12"]))], [-1]
        for _ in range(tree % 10):
            parent = rng.integers(len(vertices))
            vertex = vertices[parent] - LOSSES[rng.integers(len(LOSSES))]
            if not any((vertex == other).all() for other in vertices):
                vertices.append(vertex)
                above.append(parent)
        formulas.append(vertices)
        parents.append(above)
        weights.append(rng.uniform(0.1, 1, len(above)))
        peaks.append([formula_mass(vertex) + rng.normal(0, 0.002) for vertex in vertices[1:]])
    return Profiles(
        rng.choice([1, -1, 2], count).astype(np.int8),
        np.array([formula_mass(vertices[0]) for vertices in formulas]),
        Ragged.of(formulas, np.int16, len(ELEMENTS)),
        Ragged.of(parents, np.int16),
        Ragged.of(weights, np.float16),
        Ragged.of(peaks, np.float32),
        Ragged.of([row[1:] for row in weights], np.float16),
    )


def sparse_vector(name, one):
    formulas, parents, weights = one.formula[0], one.parent[0], one.weight[0].astype(float)
    heavy = np.delete(formulas, H, axis=1)
    found = []
    for v in range(1, len(parents)):
        line = [v]
        while line[-1]:
            line.append(parents[line[-1]])
        losses = [tuple(formulas[upper] - formulas[lower]) for lower, upper in pairwise(line)]
        weight = weights[v] if name.endswith("I") else 1
        keys = {
            "N": [tuple(formulas[v])],
            "L": losses[:1],
            "RL": [tuple(formulas[0] - formulas[v])],
            "HF": [tuple(heavy[v])],
            "HL": [tuple(heavy[0] - heavy[v])],
            "CP": [tuple(losses[:n]) for n in range(1, len(losses) + 1) if name == "CPC" or n == 2],
            "FL": [],
        }[name[:-1]]
        found += [(key, weight) for key in keys]
        if name == "FLI":
            above = [u for u in range(1, len(parents)) if u != v and (formulas[u] >= formulas[v]).all()]
            found += [(tuple(formulas[u] - formulas[v]), np.sqrt(weight * weights[u])) for u in above]
    if name in ("LC", "CP2", "CPC"):
        return Counter(key for key, _ in found)
    return Counter(dict(sorted(found, key=lambda pair: pair[1])))


def subtrees(one):
    """Every connected set of edges, as nested sets of losses."""
    formulas, parents = one.formula[0], one.parent[0]

    def rooted(vertex):
        shapes = [frozenset()]
        for child in np.flatnonzero(parents == vertex):
            loss = tuple(formulas[vertex] - formulas[child])
            shapes += [shape | {(loss, below)} for shape in shapes for below in rooted(child)]
        return shapes

    return Counter(shape for vertex in range(len(parents)) for shape in rooted(vertex) if shape)


def by_definition(name, a, b):
    if issubclass(KERNELS[name], RadialKernel):
        return (1 + ((KERNELS[name].points(a) - KERNELS[name].points(b)) ** 2).sum() / 4) ** -4
    if name == "PPK":
        gaps = np.subtract.outer(a.peak_mz[0].astype(float), b.peak_mz[0])
        overlap = sum(np.exp(-((gaps - s) ** 2) / (4 * SIGMA_DA**2)) for s in (0, a.precursor_mz - b.precursor_mz))
        return a.peak_weight[0].astype(float) @ overlap @ b.peak_weight[0]
    x, y = (subtrees(one) if name == "CSC" else sparse_vector(name, one) for one in (a, b))
    return sum(value * y[key] for key, value in x.items())


def normalised(name, queries, landmarks):
    rows, columns = ([table.take([i]) for i in range(len(table))] for table in (queries, landmarks))
    values = np.array([[by_definition(name, a, b) for b in columns] for a in rows], float)
    norms = [np.sqrt([by_definition(name, one, one) or 1 for one in side]) for side in (rows, columns)]
    return values / np.outer(*norms)


def compute(terms, queries, landmarks):
    return np.concatenate([part.copy() for part, _ in KernelRows(Landmarks.of(terms, landmarks)).terms(queries)])


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_follows_its_definition(name):
    queries, landmarks = random_profiles(1, 10), random_profiles(2, 20)
    expected = normalised(name, queries, landmarks)
    assert expected.std() > 0.01
    together = compute(tuple(KERNELS), queries, landmarks)[:, list(KERNELS).index(name)]
    np.testing.assert_allclose(together, expected, atol=2e-3)
    np.testing.assert_allclose(compute((name,), queries, landmarks)[:, 0], together, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_kernels_are_symmetric_and_positive_semidefinite(seed):
    profiles = random_profiles(seed, 70)
    for kernel in compute(tuple(KERNELS), profiles, profiles).transpose(1, 0, 2):
        np.testing.assert_allclose(kernel, kernel.T, atol=1e-3)
        assert np.linalg.eigvalsh(kernel).min() > -0.01


def test_terms_multiply_and_the_mixture_is_centred_and_normalised():
    profiles = random_profiles(3, 40)
    terms = parse_kernels("ni * CEC + LI*LI")
    ni, cec, li = compute(("NI", "CEC", "LI"), profiles, profiles).transpose(1, 0, 2)
    values = compute(terms, profiles, profiles)
    np.testing.assert_allclose(values.transpose(1, 0, 2), [ni * cec, li * li], atol=1e-6)

    centring = np.eye(40) - 1 / 40
    centred = [centring @ term @ centring for term in (ni * cec, li * li)]
    unit = [term / np.sqrt(np.outer(term.diagonal(), term.diagonal())) for term in centred]
    landmarks = Landmarks.of(terms, profiles)
    mixture = Mixture.of(np.array([0.3, 0.7]), values.mean(axis=2), landmarks.own_values)
    total = 0.3 * unit[0] + 0.7 * unit[1]
    np.testing.assert_allclose(KernelRows(landmarks).mixed(profiles, mixture), (total + 2 * total**2) / 3, atol=2e-3)


def test_an_unknown_kernel_is_named():
    with pytest.raises(ValueError, match="'XY' is not a kernel"):
        parse_kernels("NI + XY")


def test_landmarks_with_an_unknown_kernel_are_refused():
    landmarks = Landmarks.of(("NI", "CEC"), random_profiles(0, 5))
    with pytest.raises(InputError, match="uses the kernel XY, which this release lacks"):
        KernelRows(replace(landmarks, terms=("NI", "CEC*XY")))


def test_a_model_with_an_unknown_kernel_is_named(tmp_path):
    model = shutil.copyfile(MODEL, tmp_path / "later.h5")
    with h5py.File(model, "r+") as file:
        file["landmarks"].attrs["terms"] = file["landmarks"].attrs["terms"].replace("PPK", "XY")
    with pytest.raises(InputError, match=r"later\.h5 uses the kernel XY, which this release lacks\. Upgrade metaid"):
        read_model_kernels(model)


def test_a_new_kernel_needs_only_a_line_in_the_table(monkeypatch):
    class SamePolarity:
        def __init__(self, landmarks, channels):
            self.positive, self.channel = landmarks.ion > 0, channels["POL"]

        def add_rows(self, queries, out):
            out[:, self.channel] = (queries.ion > 0)[:, None] == self.positive

    monkeypatch.setitem(KERNELS, "POL", SamePolarity)
    profiles = random_profiles(0, 12)
    ni, product = compute(parse_kernels("NI + NI*POL"), profiles, profiles).transpose(1, 0, 2)
    np.testing.assert_allclose(product, ni * np.equal.outer(profiles.ion > 0, profiles.ion > 0), atol=1e-6)
