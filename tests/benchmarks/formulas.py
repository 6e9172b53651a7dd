"""How often the formula and the adduct are right, and the CPU time beside SIRIUS's library.

    python -m tests.benchmarks.formulas [--model TREES.h5] [--sirius SCRIPT]

Our time is that of the whole stage on one core, compiled code being cached: reading the model, estimating the mass
accuracy, searching and writing. SIRIUS takes a quarter of an hour.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import formula_vector
from metaid.fragtree.search.formulas import find_hypotheses
from metaid.fragtree.search.prior import FormulaPrior, known_keys
from metaid.fragtree.search.settings import SearchSettings
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.fragtree.trees.keys import unpack
from metaid.stages.fragtree import compute_trees
from metaid.stages.parse import parse_spectra
from metaid.store import hdf5
from metaid.store.outputs import create_stage
from metaid.store.recipe import Recipe
from metaid.store.stage import open_stage
from metaid.store.trees import read_tree_model
from tests.benchmarks import formulas_setup as setup


def search(spectra, model, **settings):
    """Each feature's hypotheses by its id, and the CPU seconds a feature."""
    output = spectra.with_name("trees.h5")
    start = time.process_time()
    compute_trees(spectra, output, model=model, jobs=1, force=True, **settings)
    seconds = time.process_time() - start
    with open_stage(output) as file:
        hypotheses, ids = hdf5.read(file, "hypotheses", Hypotheses), hdf5.read_column(file, "features/feature_id")
    return {name: hypotheses.take(hypotheses.feature == row) for row, name in enumerate(ids)}, seconds / len(ids)


def describe_ranks(found, name):
    """A feature that was skipped is a miss."""
    ranks, sureness = [], []
    for truth in setup.read_table(setup.truth_path(name)):
        own = found[truth["feature_id"]]
        formula, adduct = formula_vector(truth["formula"].rstrip("+-")), parse_adduct(truth["adduct"]).name
        right = (own.formula == formula).all(axis=1) & (own.adduct == adduct)
        ranks.append(right.argmax() + 1 if right.any() else np.inf)
        sureness.append(np.exp(own.score).max(initial=0))
    ranks = np.array(ranks)
    return f"first {np.mean(ranks == 1):.1%} (expected {np.mean(sureness):.1%}), in five {np.mean(ranks <= 5):.1%}"


def slowest_feature(spectra, model):
    """Seconds, under the default accuracy, whose windows are wider than either set's."""
    features, seconds = setup.read_features(spectra), []
    for row in range(len(features)):
        start = time.process_time()
        find_hypotheses(features.take([row]), model, SearchSettings(trust_input=True), [Accuracy()])
        seconds.append(time.process_time() - start)
    return max(seconds)


def without_true_formulas(model, output):
    """A model whose prior is fitted anew, as if no structure had any benchmark's formula."""
    rows = [row for name in setup.SETS for row in setup.read_table(setup.truth_path(name))]
    true = known_keys(np.array([formula_vector(row["formula"].rstrip("+-")) for row in rows]))
    known = model.prior.known
    print(f"{np.isin(true, known.keys).mean():.1%} of the true formulas are known")
    prior = FormulaPrior.fit(unpack(np.repeat(known.keys, known.counts * ~np.isin(known.keys, true))))
    with create_stage(output, Recipe("model", {}, [])) as file:
        hdf5.write(file, "tree_model", replace(model, prior=prior))
    return output


def compare_plant_extract(model, folder):
    study = setup.data() / "studies/plant_extract"
    parse_spectra([study / "features.mgf.gz"], folder / "plant.h5", jobs=1)
    found, _ = search(folder / "plant.h5", model)
    first, listed, molecule, ammonium = [], [], [], 0
    for row in setup.read_table(study / "sirius_best_formulas.tsv"):
        if float(row["isotope_score"] or 0) > 0 and float(row["explained_intensity"] or 0) > 0.5:
            own, formula = found[row["feature_id"]], formula_vector(row["formula"])
            same = [(tree[0] == parse_adduct(row["adduct"]).ion_formula(formula)).all() for tree in own.tree.formula]
            first.append(any(same[:1]))
            listed.append(any(same))
            molecule.append(first[-1] and (own.formula[0] == formula).all())
            ammonium += not first[-1] and "[M+NH4]+" in own.adduct[:1]
    print(
        f"plant_extract, {len(first)} of SIRIUS's answers: its ion is our first for {np.mean(first):.1%}, "
        f"with the same molecule for {np.mean(molecule):.1%}, and listed for {np.mean(listed):.1%}; "
        f"of the {len(first) - sum(first)} others, {ammonium} are [M+NH4]+ to us"
    )


@click.command()
@setup.model_option
@setup.sirius_option
def main(model, sirius):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = model or setup.fit_model(folder)
        tree_model = read_tree_model(model)
        blind = without_true_formulas(tree_model, folder / "blind.h5")
        for name in setup.SETS:
            spectra = setup.parse_set(name, folder)
            print(
                f"{name}, adduct given, formulas unknown:",
                describe_ranks(search(spectra, blind, trust_input=True)[0], name),
            )
            found, ours = search(spectra, model, trust_input=True)
            print(f"{name}, adduct given: {describe_ranks(found, name)}")
            print(f"  {ours * 1000:.1f} ms a feature, at most {slowest_feature(spectra, tree_model) * 1000:.0f} ms")
            if sirius and name != "casmi2017":
                rows = setup.run_sirius(sirius, "denovo", name, folder)
                theirs, right = np.mean([(float(row["seconds"]), row["rank"] == "1") for row in rows], axis=0)
                print(f"  SIRIUS: first {right:.1%}, {theirs * 1000:.0f} ms, {theirs / ours:.0f} times as long")
        spectra = setup.parse_set("casmi2022", folder, lambda line: "" if line.startswith("ADDUCT=") else line)
        for label, path in (("", model), (", formulas unknown", blind)):
            found, ours = search(spectra, path)
            print(f"casmi2022, no adduct{label}: {describe_ranks(found, 'casmi2022')}; {ours * 1000:.1f} ms a feature")
        compare_plant_extract(model, folder)


if __name__ == "__main__":
    main()
