"""Biomarker statistics on constructed studies: speed, chance performance and the recovery of planted markers.

python -m tests.benchmarks.stats speed|large|chance|recovery|traps [METHOD...]
"""

import logging
import resource
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import cross_val_predict

from metaid.stats.methods import METHODS
from metaid.stats.preprocess import prepare
from metaid.stats.settings import Model
from tests.stats.builders import DESIGNS, analyse_design, make_study, planted_levels, write_mzmine, write_table

SUPERVISED = [name for name, method in METHODS.items() if method.response != "optional"]


def speed(methods):
    """Whole commands at their defaults, on 200 samples by 5,000 features with a tenth missing."""
    classes, names = np.arange(200) % 2, [f"s{i}" for i in range(200)]
    levels = planted_levels(classes, 5000)
    x, start = prepare(make_study(classes, levels)).x, time.process_time()
    cross_val_predict(PLSRegression(3), x, classes, cv=7)
    peer_s = 1001 * (time.process_time() - start)
    print(f"scikit-learn's PLS, 7 folds, 3 components, untuned: {peer_s:.0f} CPU s for 1,000 permutations (from one)")
    levels[np.random.default_rng(0).random(levels.shape) < 0.1] = np.nan
    with tempfile.TemporaryDirectory() as name:
        table = write_mzmine(Path(name, "quant.csv"), names, levels)
        metadata = write_table(Path(name, "samples.csv"), ["sample", "class"], zip(names, classes, strict=True))
        for method in methods or METHODS:
            wall_s, cpu_s = _run(method, table, metadata, name)
            ratio = f", {peer_s / cpu_s:.0f} times scikit-learn's speed" * (method in {"pls", "plsda", "opls"})
            print(f"{method}: {wall_s:.1f} s, {cpu_s:.1f} CPU s{ratio}", flush=True)


def chance(methods, studies=40):
    """40 samples by 1,000 features with ten markers, but with the labels shuffled; 19 permutations each."""
    for method in methods or SUPERVISED:
        figures = []
        for seed in range(studies):
            classes = np.arange(40) % 2
            shuffled = np.random.default_rng(seed).permutation(classes)
            study = make_study(shuffled, planted_levels(classes, 1000, seed=seed), numeric=method == "pls")
            figures.append(_fit(method, study, Model(seed, permutations=19)).validation.figures)
        names = [name for name in ("Q2", "AUC", "balanced_accuracy", "p_value") if name in figures[0]]
        means = ", ".join(f"{name} {np.mean([one[name] for one in figures]):.2f}" for name in names)
        print(f"{method}: mean {means}; p <= 0.05 in {sum(one['p_value'] <= 0.05 for one in figures)} of {studies}")


def recovery(methods, studies=10):
    """Ten markers among 1,000 features: how many are among the ten most important?"""
    for method in methods or SUPERVISED[1:]:
        for samples, effect in ((60, 1.5), (100, 1.0)):
            found, areas = [], []
            for seed in range(studies):
                classes = np.arange(samples) % 2
                study = make_study(classes, planted_levels(classes, 1000, effect=effect, seed=seed))
                result = _fit(method, study, Model(seed, permutations=0))
                found.append((np.argsort(result.importance, kind="stable")[-10:] < 10).sum())
                areas.append(result.validation.figures["AUC"])
            outcome = f"mean {np.mean(found):.1f}, least {min(found)}, AUC {np.mean(areas):.2f}"
            print(f"{method}, {samples} samples, {effect} SD: {outcome}", flush=True)


def traps(methods, studies=40):
    """Studies with a trap in their design, from their files: without an effect, and with ten true markers."""
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        for method, design in product(methods or ["opls"], DESIGNS):
            significant = with_markers = found = 0
            for seed in range(studies):
                null = analyse_design(Path(name), design, seed, method=method, permutations=99)
                significant += null.figures["p_value"] <= 0.05
                with_markers += (null.importance["q_value"] < 0.05).any()
                table = analyse_design(Path(name), design, seed, markers=10, method="pca").importance
                found += (table["feature_id"][table["q_value"] < 0.05].astype(int) <= 10).sum()
            outcome = f"p <= 0.05 in {significant} and any marker in {with_markers} of {studies}"
            print(f"{method}, {design}: {outcome}; {found / studies:.1f} of 10 true markers found", flush=True)


def large(methods):
    """A whole command at its defaults, on 1,000 samples by 20,000 features with a fifth under the detection limit."""
    classes, names = np.arange(1000) % 2, [f"s{i}" for i in range(1000)]
    levels = planted_levels(classes, 20_000)
    levels[levels < 4.6] = np.nan
    with tempfile.TemporaryDirectory() as name:
        table = write_mzmine(Path(name, "quant.csv"), names, levels)
        metadata = write_table(Path(name, "samples.csv"), ["sample", "class"], zip(names, classes, strict=True))
        for method in methods or ["opls"]:
            wall_s, cpu_s = _run(method, table, metadata, name)
            peak_gb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
            print(f"{method}: {wall_s:.1f} s, {cpu_s:.1f} CPU s, {peak_gb:.2f} GB")


def _run(method, table, metadata, folder):
    """Run a command, and return its seconds on the clock and on the CPU."""
    command = [sys.executable, "-m", "metaid", "-q", "stats", method, table, "-m", metadata, "-o", folder]
    before, start = _children_cpu_s(), time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start, _children_cpu_s() - before


def _fit(method, study, model):
    return METHODS[method].fit(study, prepare(study), model, None)


def _children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    {"speed": speed, "large": large, "traps": traps, "chance": chance, "recovery": recovery}[sys.argv[1]](sys.argv[2:])
