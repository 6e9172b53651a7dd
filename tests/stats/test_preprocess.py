from dataclasses import replace

import numpy as np
import pytest

from metaid.core.errors import InputError
from metaid.stats.preprocess import CONSTANT, KEPT, RARE, prepare
from metaid.stats.quality import Injections, guess_scale, make_block, trend_in_qcs
from metaid.stats.settings import Preprocessing
from tests.stats.builders import make_study, planted_levels

CLASSES = np.arange(20) % 2


def test_steps_equal_the_obvious_ones():
    levels = planted_levels(CLASSES, 41)
    levels[np.random.default_rng(0).random(levels.shape) < 0.1] = np.nan
    levels[1:, 0], levels[:, 1] = np.nan, 5
    train = np.arange(20) < 15
    data = prepare(make_study(CLASSES, levels, scaling="pareto", impute="half-minimum"), train)
    assert data.status[:3].tolist() == [RARE, CONSTANT, KEPT]
    x = levels[:, 2:]
    x = x - np.nanmedian(x - np.nanmedian(x[train], axis=0), axis=1, keepdims=True)
    x = np.where(np.isnan(x), np.log10(np.nanmin(10 ** x[train], axis=0) / 2), x)
    np.testing.assert_allclose(data.x[:, 2:], (x - x[train].mean(axis=0)) / x[train].std(axis=0, ddof=1) ** 0.5)
    assert not data.x[:, :2].any()


@pytest.mark.parametrize("normalise", ["pqn", "total"])
def test_dilution_is_undone(normalise):
    levels = planted_levels(CLASSES, 40)
    diluted = np.vstack([levels[:-1], levels[0] - 1])
    x = prepare(make_study(CLASSES, diluted, normalise=normalise, log=False)).x
    np.testing.assert_allclose(x[-1], x[0], atol=1e-9)


def test_batches_are_centred_on_training_samples():
    batches, train = np.arange(20) // 10, np.arange(20) % 5 > 0
    study = make_study(CLASSES, planted_levels(CLASSES, 12) + batches[:, None], normalise="none")
    x = prepare(replace(study, covariates={"batch": batches[:, None] * 1.0}, regressed_out=("batch",)), train).x
    np.testing.assert_allclose(x[train & (batches == 0)].mean(axis=0), 0, atol=1e-9)


def test_qcs_remove_drift_and_batch_offsets():
    rng, order = np.random.default_rng(0), np.arange(82.0)
    qc, batch = order % 41 % 4 == 0, order // 41
    drift = np.outer(np.sin(order / 12), rng.normal(0, 0.2, 50)) + np.outer(batch, rng.normal(0, 0.3, 50))
    levels = 5 + drift + rng.normal(0, 0.01, drift.shape)
    levels[4, :10] = levels[qc, 0] = np.nan
    corrected = levels - trend_in_qcs(levels, Injections(np.flatnonzero(~qc), qc & False, qc, batch, order))
    assert corrected[~qc, 1:].std(axis=0).max() < 0.04
    assert corrected[~qc, 0].tolist() == levels[~qc, 0].tolist()


def test_logged_values_are_recognised(caplog):
    levels = planted_levels(CLASSES, 40)
    assert guess_scale("t", 10**levels) == "linear"
    assert not caplog.text
    for values in (levels, levels * np.log2(10), levels - levels.mean(axis=0)):
        assert guess_scale("t", values) == "transformed"
    assert caplog.text.count("not logged again") == 3
    assert guess_scale("t", 10 ** (levels - 8)) == "linear"
    with pytest.raises(InputError, match="never negative"):
        guess_scale("t", 10**levels - 1e5)


def test_a_stated_logarithm_gives_the_levels_of_the_intensities():
    levels, none = planted_levels(CLASSES, 40), np.zeros(20, bool)
    block, _ = make_block("t", levels * np.log2(10), Injections(np.arange(20), none, none), Preprocessing("log2"))
    np.testing.assert_allclose(block.levels, levels)
