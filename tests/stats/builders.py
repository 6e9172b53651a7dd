"""Constructed studies."""

import numpy as np

from metaid.core.columns import texts
from metaid.formats.common.delimited import write_rows
from metaid.stats.settings import Preprocessing
from metaid.stats.study import Response, Study, TableBlock

NOISE = 0.2  # in log10 units


def planted_levels(classes, features, markers=10, effect=1.5, seed=0):
    """Log10 intensities with dilution and shared factors. The first features differ by `effect` deviations."""
    rng, n = np.random.default_rng(seed), len(classes)
    shared = rng.normal(size=(n, 5)) @ rng.normal(size=(5, features)) / np.sqrt(5)
    levels = np.sqrt(0.8) * rng.normal(size=(n, features)) + np.sqrt(0.2) * shared
    raised = classes[:, None] == np.arange(markers) % (classes.max() + 1)
    levels[:, :markers] += effect * raised
    return NOISE * levels + rng.uniform(4, 7, features) + rng.normal(0, 0.1, (n, 1))


def make_study(values, *levels, subjects=None, numeric=False, normalise="pqn", **settings):
    n = len(values)
    blocks = [
        TableBlock(f"table{i}", one, True, normalise, np.ones(one.shape[1], bool)) for i, one in enumerate(levels)
    ]
    classes = () if numeric else tuple("ABCDEFG"[: values.max() + 1])
    return Study(
        texts(f"s{i:03}" for i in range(n)),
        np.arange(n) if subjects is None else subjects,
        tuple(blocks),
        Preprocessing(**settings),
        Response("y", values, classes),
    )


def write_table(path, header, rows):
    with path.open("w", encoding="utf-8") as stream:
        write_rows(stream, header, rows, ",")
    return path


def write_mzmine(path, names, levels):
    header = ["row ID", "row m/z", "row retention time", *(f"{name}.mzML Peak area" for name in names)]
    areas = np.nan_to_num(10**levels.T).round(1).tolist()
    return write_table(path, header, ([i + 1, 100 + i / 4, 1 + i / 500, *row] for i, row in enumerate(areas)))
