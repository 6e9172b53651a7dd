"""Covariates in a plain table are never taken for metabolites in silence."""

import logging
from pathlib import Path

import numpy as np
import pytest

from metaid.formats.tables import feature_table
from metaid.formats.tables.feature_table import read_feature_table

COUNT = 24
NUMBERED = [f"m{number}" for number in range(12)]
NAMED = [
    "Alanine",
    "Citrate",
    "PC 34:1",
    "Glucose_mg_dl",
    "cAMP",
    "Phe",
    "Platelet-activating factor",
    "C18:1",
    "SAM",
    "Urea",
    "DHEA-S",
    "Taurine",
]
RANDOM = np.random.default_rng(0)
MEASURED = RANDOM.lognormal(11, 0.6, (len(NAMED), COUNT)).round(2)


@pytest.fixture(params=["samples in rows", "samples in columns"])
def read(request, tmp_path, monkeypatch):
    """Read a table that has one more column at `place`. Returns it, and the warnings."""

    def read(names, name, cells, place=0):
        columns = [[one, *values] for one, values in zip(names, MEASURED, strict=True)]
        columns.insert(place, [name, *cells])
        columns = [["Sample", *(f"s{n}" for n in range(COUNT))], ["group", *"ab" * (COUNT // 2)], *columns]
        rows = zip(*columns, strict=True) if request.param == "samples in rows" else columns
        (tmp_path / "t.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
        warnings = []
        monkeypatch.setattr(logging.getLogger(feature_table.__name__), "warning", warnings.append)
        return read_feature_table(tmp_path / "t.csv"), " ".join(warnings)

    return read


def test_dose_and_injection_are_no_metabolites():
    table = read_feature_table(Path(__file__).parent / "tables" / "covariate_columns.csv")
    assert table.feature_id.tolist() == [f"m{number}" for number in range(40)]
    assert list(table.about_samples) == ["group", "dose_mg", "Injection"]
    assert table.about_samples["dose_mg"][-1] == "100"


@pytest.mark.parametrize(
    "name", ["Dose (mg/kg)", "InjectionOrder", "body_weight_g", "pH", "OD600", "Age.years", "RunNo"]
)
def test_a_name_is_enough(read, name):
    table, warnings = read(NAMED, name, MEASURED[0] + 1, place=5)
    assert (table.feature_id.tolist(), list(table.about_samples), warnings) == (NAMED, ["group", name], "")


@pytest.mark.parametrize("names", [NUMBERED, NAMED])
@pytest.mark.parametrize(
    ("name", "cells", "place"),
    [
        ("acq", RANDOM.permutation(COUNT) + 101, 5),
        ("cisplatin", [0] * 12 + [0.5, 2.5] * 6, 5),
        ("arm", [0, 1] * 12, 5),
        ("MMSE", RANDOM.integers(5, 90, COUNT), 12),
        ("tumour_volume", MEASURED[0] + 1, 0),
    ],
)
def test_a_likely_covariate_is_set_aside_and_named(read, names, name, cells, place):
    table, warnings = read(names, name, cells, place)
    assert (table.feature_id.tolist(), table.values.T.tolist()) == (names, MEASURED.tolist())
    assert table.about_samples[name].astype(float).tolist() == list(cells)
    assert f"not as features: '{name}'" in warnings


def test_a_stray_among_numbered_features_is_judged_by_its_size(read):
    assert "CRP" in read(NUMBERED, "CRP", MEASURED[0] / 1e4)[0].about_samples
    table, warnings = read(NUMBERED, "CRP", MEASURED[0] + 1)
    assert table.feature_id[0] == "CRP"
    assert "may describe the samples: 'CRP'" in warnings


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Nicotine", [0] * 21 + [5234, 8120, 950]),
        ("Cotinine", [12.5] * 18 + [51.2, 81.3, 95.1, 33.3, 47.9, 60.2]),
        ("C10:2", [0.01, 0.02, 0.03] * 8),
        ("feature_dose", [0, 50] * 12),
    ],
)
def test_sparse_imputed_rounded_and_declared_features_stay(read, name, cells):
    table, warnings = read(NAMED, name, cells)
    assert (table.feature_id.tolist(), warnings) == ([name, *NAMED], "")
