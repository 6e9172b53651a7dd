"""Contaminants are recognised by their fragments, masses and series, and metabolites are left alone."""

from types import SimpleNamespace

import numpy as np
import pytest
from rdkit import Chem

from metaid.core.columns import Ragged
from metaid.related.contaminants import FAMILIES, Signs, find_contaminants
from metaid.stages.parse import parse_spectra
from tests.benchmarks.formulas_setup import read_features

ETHYLENE_OXIDE = 44.026215
GLYCOL_LADDER = {89.0597: 100, 133.0859: 70, 177.1121: 30}
CHOLINE = {86.0964: 30, 184.0733: 100}


def recognise(ions, polarity=1):
    """The name and series of each contaminant among ions, which are (m/z, time, peaks), by its row."""
    mz, rt_s, peaks = zip(*ions, strict=True)
    features = SimpleNamespace(
        precursor_mz=np.array(mz),
        polarity=np.full(len(ions), polarity),
        rt_s=np.array(rt_s, float),
        mz=Ragged.of([sorted(own) for own in peaks], np.float64),
        intensity=Ragged.of([[own[peak] for peak in sorted(own)] for own in peaks], np.float32),
    )
    found = find_contaminants(Signs.of(features), np.zeros(len(ions), np.int64))
    return dict(zip(found.feature.tolist(), zip(found.name, found.series, strict=True), strict=True))


@pytest.mark.parametrize(
    "name, first_mz, step_da, peaks, polarity",
    [
        ("polyethylene glycol", 388.2541, ETHYLENE_OXIDE, GLYCOL_LADDER, 1),
        ("polyethylene glycol", 393.2095, ETHYLENE_OXIDE, {}, 1),  # sodium adducts give no fragments
        ("polyethylene glycol", 379.2488, ETHYLENE_OXIDE / 2, GLYCOL_LADDER, 1),
        ("ethoxylate", 468.3895, ETHYLENE_OXIDE, {57.0699: 300, 89.0597: 60, 133.0859: 30}, 1),
        ("polypropylene glycol", 384.2956, 58.041865, {59.0491: 100, 117.0910: 40}, 1),
        ("cyclic siloxane", 445.1200, 74.018792, {73.0468: 100, 147.0656: 20, 341.0176: 50}, 1),
        ("sodium formate cluster", 226.9515, 67.987424, {90.9766: 100}, 1),
        ("sodium formate cluster", 180.9731, 67.987424, {44.9982: 30, 112.9856: 100}, -1),
    ],
)
def test_a_series_is_named_with_its_length_and_step(name, first_mz, step_da, peaks, polarity):
    series = [(first_mz + n * step_da, 300 + 12 * n, peaks) for n in range(4)]
    found = recognise([*series, (760.5851, 310, CHOLINE)], polarity)
    assert found == dict.fromkeys(range(4), (name, f"series of 4, {step_da:.3f} apart"))


def test_a_long_even_series_needs_no_fragments_but_scattered_masses_are_no_series():
    def laureth_sulfates(times):
        return recognise([(309.1741 + n * ETHYLENE_OXIDE, rt_s, {96.9601: 100}) for n, rt_s in enumerate(times)], -1)

    assert set(laureth_sulfates(range(600, 670, 10)).values()) == {("ethoxylate", "series of 7, 44.026 apart")}
    assert not laureth_sulfates([600, 660, 610, 700, 690, 620, 720])


def test_lipids_are_no_contaminants_though_they_form_series():
    chains = [(678.5068 + n * 28.0313, 600 + 30 * n, CHOLINE) for n in range(8)]
    oxidised = [(758.5694 + n * ETHYLENE_OXIDE, 700 - 10 * n, CHOLINE) for n in range(4)]
    assert not recognise(chains + oxidised)


def test_one_sign_alone_counts_only_if_it_is_beyond_doubt():
    with_background = {138.9945: 400, 140.9916: 130, **GLYCOL_LADDER}
    assert not recognise([(416.0895, 500, with_background), (283.1751, 100, {120.0808: 100})])
    assert recognise([(468.3895, 500, GLYCOL_LADDER)]) == {0: ("ethoxylate", "")}


@pytest.mark.parametrize(
    "smiles, family",
    [
        ("CCCCCCCCCCCCOCCOCCOCCO", "ethoxylate"),
        ("CC(O)COC(C)COC(C)CO", "propoxylate"),
        ("C[Si]1(C)O[Si](C)(C)O[Si](C)(C)O1", "siloxane"),
        ("OCC1OC(OC2C(O)C(O)C(O)OC2CO)C(O)C(O)C1O", None),
    ],
)
def test_a_family_s_pattern_finds_its_structures_only(smiles, family):
    molecule = Chem.MolFromSmiles(smiles)
    fitting = [one.name for one in FAMILIES if molecule.HasSubstructMatch(Chem.MolFromSmarts(one.smarts))]
    assert fitting == ([family] if family else [])


@pytest.mark.parametrize(
    "spectra", [*(f"benchmarks/casmi{year}/spectra.mgf" for year in (2016, 2017, 2022)), "studies/fermo/spectra.mgf.gz"]
)
def test_real_drugs_lipids_and_natural_products_are_no_contaminants(reference_data, tmp_path, spectra):
    parse_spectra([reference_data / spectra], tmp_path / "spectra.h5")
    features = read_features(tmp_path / "spectra.h5")
    assert not len(find_contaminants(Signs.of(features), np.zeros(len(features), np.int64)))
