import numpy as np
import pytest
from rdkit import Chem

from metaid import data
from metaid.chem.graph import Graphs
from metaid.chem.identifiers import url_of
from metaid.core.columns import Ragged, texts
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.fragmenter.explain import Explainer
from metaid.fragmenter.model import FragmentModel
from metaid.fragmenter.peaks import Spectra, clean
from metaid.report.depiction import SubstructurePicker, depict, pattern_of
from metaid.report.trees import lay_out
from metaid.results.reader import read_results
from metaid.store import hdf5
from metaid.store.stage import open_stage


def test_explaining_in_batches_equals_one_by_one(identified):
    with open_stage(identified / "ranks.h5") as file, open_stage(data.MODEL) as model:
        results, hits = zip(*((r, hit) for r in read_results(file, 3) for hit in r.hits), strict=True)
        explainer = Explainer(hdf5.read(model, "fragments", FragmentModel))
    graphs = Graphs.concatenate([depict(hit.smiles).graph for hit in hits])
    spectra = Spectra(
        np.array([result.precursor_mz for result in results]),
        texts(hit.adduct for hit in hits),
        np.full(len(hits), 10.0),
        Ragged.of([result.mz for result in results], float),
        Ragged.of([result.intensity for result in results], float),
    )
    for row, fast in zip(range(len(hits)), explainer.explain_all(graphs, clean(spectra)), strict=True):
        slow = explainer.explain(graphs.take([row]), spectra.take([row]))
        assert fast.predicted_intensity == pytest.approx(slow.predicted_intensity, rel=1e-3)
        assert np.array_equal(fast.peak, slow.peak) and np.array_equal(fast.formula, slow.formula)
        elements = graphs.atoms[row][:, 0]  # rounding may pick either of two symmetric fragments
        assert [sorted(elements[atoms]) for atoms in fast.atoms] == [sorted(elements[atoms]) for atoms in slow.atoms]


@pytest.mark.parametrize("seed", range(20))
def test_no_two_ions_share_a_place_and_no_edge_crosses_one(seed):
    rng = np.random.default_rng(seed)
    parents = [-1, *(int(rng.integers(vertex)) for vertex in range(1, 30))]
    columns, rows = lay_out(parents, rng.random(30).tolist())
    assert len(set(zip(columns, rows, strict=True))) == 30
    for vertex, parent in list(enumerate(parents))[1:]:
        assert columns[vertex] == columns[parent] + 1 and rows[vertex] >= rows[parent]
        between = [v for v in range(30) if columns[v] == columns[vertex] and rows[parent] <= rows[v] <= rows[vertex]]
        assert {parents[v] for v in between} == {parent}


def test_drawings_number_atoms_as_graphs_do():
    drawing = depict("C[n+]1ccccc1O").drawing
    assert drawing["atoms"][1] == ["N", 0, 1] and drawing["atoms"][-1] == ["O", 1, 0]
    assert sorted(order for *_, order in drawing["bonds"]) == [1] * 5 + [2] * 3


def test_patterns_tell_a_bond_from_a_charge():
    assert pattern_of("Cl-c:[nH1D2+]").drawing["atoms"] == [["Cl", 0, 0], ["C", 0, 0], ["N", 1, 1]]
    assert pattern_of("O-c").matches(Chem.MolFromSmiles("Oc1ccc(O)cc1")) == (2, [0, 1, 4, 5])


def test_only_informative_substructures_are_chosen():
    smarts = texts(["C~*~*~O", "[#6;R]", "C-C", "C-C=O", "C-C(=O)-N", "[OH1D1;!R]", "Cl", "[cH0D3]"])
    vocabulary = Vocabulary(np.arange(8), np.ones(8, np.uint8), smarts)
    substructures = SubstructurePicker(vocabulary, np.array([0.1, 0.1, 0.9, 0.3, 0.1, 0.1, 0.1, 0.1]))
    assert list(smarts[substructures.choose(dict.fromkeys(range(8), 0.9) | {5: 0.95})]) == ["[OH1D1;!R]", "C-C(=O)-N"]


def test_only_whole_known_ids_are_linked():
    assert url_of("CID2519") == "https://pubchem.ncbi.nlm.nih.gov/compound/2519"
    assert url_of("LMFA07010033").endswith("/lmsd/LMFA07010033")
    assert [url_of(text) for text in ("2519", 'CID1"x', "https://example.org", "")] == [""] * 4
