"""Trees for a known formula: their CPU time beside SIRIUS's library, and their score against the exact optimum.

    python -m tests.benchmarks.trees [--model TREES.h5] [--sirius SCRIPT]

Both sides are timed on one core after a warm-up, from spectra in memory to trees in memory.
"""

import tempfile
import time
from pathlib import Path

import click
import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import formula_vector
from metaid.fragtree.search.formulas import find_hypotheses
from metaid.fragtree.search.settings import SearchSettings
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.forest import grow_forest
from metaid.fragtree.trees.keys import pack
from metaid.fragtree.trees.peaks import clean_peaks
from metaid.store.trees import read_tree_model
from tests.benchmarks import formulas_setup as setup
from tests.fragtree.exact import build_graph, optimum

EXACT_SPECTRA = 200


def with_formulas(name, folder):
    formulas = {row["feature_id"]: row["formula"] for row in setup.read_table(setup.truth_path(name))}

    def add_formula(line):
        return f"{line}FORMULA={formulas[line[6:].strip()]}\n" if line.startswith("TITLE=") else line

    return setup.read_features(setup.parse_set(name, folder, add_formula))


def time_known(features, model):
    """Mean seconds a spectrum, under SIRIUS's tolerance."""
    arguments = features, model, SearchSettings(trust_input=True), [Accuracy.stated(10)] * len(features)
    assert len(find_hypotheses(*arguments)[1]) == len(features)
    start, repeats = time.process_time(), 5
    for _ in range(repeats):
        find_hypotheses(*arguments)
    return (time.process_time() - start) / repeats / len(features)


def shares_of_optimum(features, tables):
    shares = []
    for row in np.linspace(0, len(features) - 1, EXACT_SPECTRA).astype(int):
        adduct = parse_adduct(features.adduct[row])
        spectrum = features.mz[row], features.intensity[row], features.precursor_mz[row]
        peaks = clean_peaks(*spectrum, adduct.polarity, Accuracy())
        root = pack(adduct.ion_formula(formula_vector(features.formula[row])))
        best = optimum(*build_graph(root, peaks, tables))
        shares.append(grow_forest(np.array([root]), peaks, tables).score[0] / best if best > 0 else 1.0)
    return np.array(shares)


@click.command()
@setup.model_option
@setup.sirius_option
def main(model, sirius):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tree_model = read_tree_model(model or setup.fit_model(folder))
        sets = {name: with_formulas(name, folder) for name in ("casmi2016", "casmi2022")}
        ours = time_known(sets["casmi2016"], tree_model)
        print(f"casmi2016, formula given: {ours * 1000:.3f} ms a tree")
        if sirius:
            theirs = np.mean([float(row["seconds"]) for row in setup.run_sirius(sirius, "known", "casmi2016", folder)])
            print(f"SIRIUS: {theirs * 1000:.2f} ms, {theirs / ours:.1f} times as long")
        for name, features in sets.items():
            shares = shares_of_optimum(features, tree_model.tables)
            print(
                f"{name}, {len(shares)} spectra: {shares.mean():.3%} of the optimum on average, "
                f"{shares.min():.1%} at worst, optimal for {np.mean(shares > 1 - 1e-6):.1%}"
            )


if __name__ == "__main__":
    main()
