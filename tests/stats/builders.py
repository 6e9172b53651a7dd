"""Constructed studies."""

import numpy as np

from metaid.core.columns import texts
from metaid.formats.common.delimited import write_rows
from metaid.inputs.feature_labels import label_features
from metaid.inputs.study import load_study
from metaid.stats.findings import analyse
from metaid.stats.methods import METHODS
from metaid.stats.settings import Model, Preprocessing, Samples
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


DESIGNS = ("plain", "dilution", "prenormalised", "replicates", "copies", "batch", "drift", "own limits")


def write_design(folder, design, seed, markers=0, features=300, effect=2.0):
    """A study with a trap, as a table and its metadata. 40 subjects, or 20 in triplicate.

    The first `markers` features differ between the groups: three are absent in one, and the rest differ by `effect`
    standard deviations. Values under a detection limit, a fifth of all, are missing.
    """
    rng = np.random.default_rng([seed, DESIGNS.index(design)])
    subjects = np.repeat(np.arange(20), 3) if design in {"replicates", "copies"} else np.arange(40)
    classes = np.arange(subjects.max() + 1) % 2
    levels = planted_levels(classes, features, markers, effect, seed)
    levels[:, :markers] += rng.uniform(5.2, 7, markers) - levels[:, :markers].mean(axis=0)
    for feature in range(min(markers, 3)):
        levels[classes != feature % 2, feature] = 0
    levels, classes = levels[subjects], classes[subjects]
    names, columns = [f"s{number}" for number in rng.permutation(len(subjects))], {}
    if design in {"replicates", "copies"}:
        levels += rng.normal(0, NOISE / 3, levels.shape)
        if design == "replicates":
            names = [f"M{subject}_rep{index % 3 + 1}" for index, subject in enumerate(subjects)]
    elif design in {"dilution", "prenormalised", "own limits"}:
        levels -= np.log10(2) * classes[:, None]
    elif design == "batch":  # three quarters of each group are in a batch of their own
        columns["batch"] = np.where(np.arange(40) < 10, 1 - classes, classes)
        levels += np.outer(columns["batch"], rng.normal(0, 1.5 * NOISE, features))
    elif design == "drift":  # the second group tends to come late
        columns["injection order"] = order = np.argsort(np.argsort(classes + rng.normal(0, 0.9, 40)))
        curves = np.column_stack([order / 20 - 1, np.exp(-order / 12)])
        levels += curves @ rng.normal(0, 1.5 * NOISE, (2, features))
    limits = np.full(features, 4.6)
    if design == "own limits":  # each feature lacks up to half of its values
        limits[markers:] = levels.mean(axis=0)[markers:] - rng.uniform(0, 3 * NOISE, features - markers)
    levels[levels < limits] = np.nan
    if design == "prenormalised":
        levels += np.log10(2) * classes[:, None]
    columns["group"] = np.array(["control", "case"])[classes]
    described = zip(names, *(cells.tolist() for cells in columns.values()), strict=True)
    metadata = write_table(folder / "samples.csv", ["sample", *columns], described)
    return write_mzmine(folder / "quant.csv", names, levels), metadata


def analyse_design(folder, design, seed, markers=0, method="opls", **model):
    """The findings at the default settings for a study of `write_design`."""
    table, metadata = write_design(folder, design, seed, markers)
    loaded = load_study([table], metadata, Samples("group"), Preprocessing(), METHODS[method].response)
    return analyse(method, loaded.study, label_features(loaded, []), loaded.steps, Model(seed, **model), 1)
