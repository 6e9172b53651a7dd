"""The figures that ropls publishes for its sacurine data (Thévenot et al. 2015)."""

import json

import numpy as np
import pytest

from metaid.inputs.study import load_study
from metaid.stats.methods import METHODS
from metaid.stats.pls import predict_pls
from metaid.stats.preprocess import prepare
from metaid.stats.settings import Model, Preprocessing, Samples


@pytest.fixture(scope="module")
def published(reference_data):
    return json.loads((reference_data / "studies/sacurine/expected.json").read_text())


@pytest.fixture(scope="module")
def fit(reference_data):
    def fit(method, response="gender", scaling="unit", **settings):
        table, metadata = (
            reference_data / f"studies/sacurine/sacurine_{n}.tsv" for n in ("dataMatrix", "sampleMetadata")
        )
        roles, kind = Samples(response=response), METHODS[method].response
        study = load_study([table], metadata, roles, Preprocessing(scaling=scaling), kind).study
        data = prepare(study)
        return METHODS[method].fit(study, data, Model(permutations=0, **settings), 1), data.x, study.response.values

    return fit


def close(value):
    return pytest.approx(value, abs=5e-4)


def test_pca(fit, published):
    result, expected = fit("pca")[0], published["pca"]
    assert result.figures == close({"components": expected["components"], "R2X": expected["R2X"]})
    assert result.explained.sum() == close(expected["R2X_cum_2"])
    assert abs(result.samples["t1"][0]) == close(abs(expected["score_HU_011_p1"]))


@pytest.mark.parametrize(
    ("key", "method", "settings"),
    [
        ("plsda_gender", "plsda", {}),
        ("oplsda_gender", "opls", {}),
        ("oplsda_gender_1_1", "opls", {"orthogonal": 1}),
        ("opls_age", "opls", {"response": "age"}),
        ("plsda_gender_pareto", "plsda", {"scaling": "pareto", "components": 2}),
    ],
)
def test_models(fit, published, key, method, settings):
    result, expected = fit(method, **settings)[0], published[key]
    for name in expected.keys() & {"R2X", "R2Y"}:
        assert result.figures[name] == close(expected[name])
    if "RMSEE" in expected:
        assert float(f"{result.figures['RMSEE']:.3g}") == expected["RMSEE"]
    for index, vip in (dict(enumerate(expected.get("vip_first6", []))) | expected.get("vip_by_index0", {})).items():
        assert result.features["vip"][int(index)] == close(vip)
    for index, vip in expected.get("ortho_vip_by_index0", {}).items():
        assert result.features["vip_ortho"][int(index)] == close(vip)
    for number, score in enumerate(expected.get("scores_HU_011", []), 1):
        assert abs(result.samples[f"t{number}"][0]) == close(abs(score))
    if "ortho_score_HU_011" in expected:
        assert abs(result.samples["t_ortho1"][0]) == close(expected["ortho_score_HU_011"])


def press_as_in_ropls(x, y, components):
    """Seven interleaved folds, of data that were centred and scaled once, on all samples."""
    press = 0
    for test in np.arange(len(y)) % 7 == np.arange(7)[:, None]:
        # With their mirror images the training samples have mean zero, which turns our centring off.
        x_train, y_train = np.vstack([x[~test], -x[~test]]), np.hstack([y[~test], -y[~test]])
        predicted = predict_pls(x_train, y_train[None, None], x[test], components, components)
        press += ((predicted.ravel() - y[test]) ** 2).sum()
    return press


def test_q2_of_opls_by_the_recipe_of_ropls(fit, published):
    _, x, y = fit("opls")
    y = y - y.mean()
    assert 1 - press_as_in_ropls(x, y, 3) / (y @ y) == close(published["oplsda_gender"]["Q2"])
    assert 1 - press_as_in_ropls(x, y, 2) / (y @ y) == close(published["oplsda_gender_1_1"]["Q2"])


def test_q2_of_pls_by_the_recipe_of_ropls(fit, published):
    """Each component is validated on what the earlier ones, fitted on all samples, leave."""
    result, x, y = fit("plsda")
    y, unexplained = y - y.mean(), 1
    for score in result.samples.values():
        unexplained *= press_as_in_ropls(x, y, 1) / (y @ y)
        unit = score / np.linalg.norm(score)
        x, y = x - np.outer(unit, unit @ x), y - unit * (unit @ y)
    assert 1 - unexplained == close(published["plsda_gender"]["Q2"])
