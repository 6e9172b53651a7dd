"""What becomes of spectra whose precursor or polarity is stated wrongly, and what the check costs sound spectra.

    python -m tests.benchmarks.precursors [--model TREES.h5] [--library LIBRARY.h5]

The three benchmarks are pooled, with their adducts left out. A fault is given to whole files, and to one spectrum in
ten. A formula is right if the molecule's is; a feature that is set aside is a miss. `--library` takes the spectra from
a parsed library instead, for tuning.
"""

import logging
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import formula_mass, formula_vector
from metaid.chem.isotopes import CARBON_13_SHIFT_DA
from metaid.core.columns import Ragged, texts
from metaid.fragtree.precursor.check import CORRECTED
from metaid.fragtree.training.records import screen_records
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.spectra.features import OK, Features
from metaid.spectra.peaks import merge_peaks
from metaid.stages.fragtree import compute_trees
from metaid.store import hdf5
from metaid.store.outputs import create_stage
from metaid.store.recipe import Recipe
from metaid.store.stage import open_stage
from tests.benchmarks import formulas_setup as setup

PROTON_DA = parse_adduct("[M+H]+").shift_da
LIBRARY_SPECTRA, LIBRARY_SD_PPM = 500, 2.0


def move_to_carbon_13(features):
    return replace(features, precursor_mz=features.precursor_mz + CARBON_13_SHIFT_DA)


def isolate_carbon_13(features):
    """As if the 13C peak alone were isolated: each fragment is split by its share of the precursor's mass."""
    masses, heights = [], []
    for mz, intensity, precursor_mz in zip(features.mz, features.intensity, features.precursor_mz, strict=True):
        heavy = np.minimum(mz / precursor_mz, 1)
        is_seen = 1 - heavy > 0.01
        masses += [mz[is_seen], mz + CARBON_13_SHIFT_DA]
        heights += [(intensity * (1 - heavy))[is_seen], intensity * heavy]
    mz, intensity = merge_peaks(Ragged.of(masses, float), Ragged.of(heights, np.float32), np.full(len(features), 2))
    return replace(move_to_carbon_13(features), mz=mz, intensity=intensity)


def flip_polarity(features):
    return replace(features, polarity=-features.polarity)


def state_neutral_mass(features):
    return replace(features, precursor_mz=features.precursor_mz - features.polarity * PROTON_DA)


FAULTS = {
    "13C precursor": move_to_carbon_13,
    "13C precursor and fragments": isolate_carbon_13,
    "wrong polarity": flip_polarity,
    "neutral mass": state_neutral_mass,
}


def read_benchmarks(folder):
    """The spectra, with their true formulas in the column `formula`."""
    parts = []
    for name in setup.SETS:
        features = setup.read_features(setup.parse_set(name, folder))
        truth = {row["feature_id"]: row["formula"].rstrip("+-") for row in setup.read_table(setup.truth_path(name))}
        parts.append(replace(features, formula=texts(truth[key] for key in features.feature_id)))
    return Features.concatenate(parts)


def read_library(path):
    """Accurate records, one for each structure and polarity, with precursors as an instrument would measure them."""
    rng = np.random.default_rng(0)
    records = screen_records(setup.read_features(path))
    is_accurate = (records.mz.values * 100 % 1 > 0.01) & (records.mz.values * 100 % 1 < 0.99)
    records = records.take((records.status == OK) & (records.mz.where(is_accurate).lengths >= 3))
    rows = {(records.inchikey[row], records.polarity[row]): row for row in rng.permutation(len(records))}
    records = records.take(rng.permutation(list(rows.values()))[:LIBRARY_SPECTRA])
    pairs = zip(records.adduct, records.formula, strict=True)
    mz = np.array([parse_adduct(adduct).ion_mz(formula_mass(formula_vector(formula))) for adduct, formula in pairs])
    return replace(records, precursor_mz=mz * rng.normal(1, LIBRARY_SD_PPM * 1e-6, len(mz)), source=records.contributor)


def search(features, folder, model, **settings):
    """For each feature, whether its formula is right, wrong at 0.9, corrected, and set aside; and the CPU seconds."""
    blank = texts([""] * len(features))
    with create_stage(folder / "spectra.h5", Recipe("spectra", {}, [])) as file:
        hdf5.write(file, "features", replace(features, formula=blank, adduct=blank))
    start = time.process_time()
    compute_trees(folder / "spectra.h5", folder / "trees.h5", model=model, jobs=1, force=True, **settings)
    seconds = time.process_time() - start
    with open_stage(folder / "trees.h5") as file:
        found, hypotheses = hdf5.read(file, "features", Features), hdf5.read(file, "hypotheses", Hypotheses)
    best = hypotheses.take(np.diff(hypotheses.feature, prepend=-1) > 0)
    is_right = (best.formula == [formula_vector(text) for text in features.formula[best.feature]]).all(axis=1)
    outcomes = np.zeros((len(features), 4), bool)
    outcomes[best.feature, :2] = np.column_stack([is_right, ~is_right & (best.score >= np.log(0.9))])
    outcomes[:, 2:] = np.column_stack([[CORRECTED in reason for reason in found.reason], found.status != OK])
    return outcomes, seconds


def show(label, outcomes):
    right, wrong, corrected, aside = outcomes.mean(axis=0)
    figures = f"right {right:.1%}, wrong at 0.9 {wrong:.1%}, corrected {corrected:.1%}, set aside {aside:.1%}"
    print(f"{label} ({len(outcomes)}): {figures}")


@click.command()
@setup.model_option
@click.option("--library", type=click.Path(exists=True, path_type=Path), help="A parsed library to take spectra from.")
@click.option("--rounds", default=10, show_default=True, help="How many of the ten tenths get a fault in turn.")
def main(model, library, rounds):
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = model or setup.fit_model(folder)
        sound = read_library(library) if library else read_benchmarks(folder)
        search(sound.take(slice(20)), folder, model)  # loads the compiled code
        for label, trust_input in (("unchecked", True), ("checked", False)):
            outcomes, seconds = search(sound, folder, model, trust_input=trust_input)
            show(f"sound, {label}, {seconds:.1f} s", outcomes)
        for label, spoil in FAULTS.items():
            show(f"{label}, whole files", search(spoil(sound), folder, model)[0])
        for label in ("13C precursor", "wrong polarity"):
            both = Features.concatenate([sound, FAULTS[label](sound)])
            show(f"{label}, unchecked", search(FAULTS[label](sound), folder, model, trust_input=True)[0])
            rows, spoilt, others = np.arange(len(sound)), [], []
            for tenth in range(rounds):
                is_spoilt = rows % 10 == tenth
                outcomes, _ = search(both.take(rows + len(sound) * is_spoilt), folder, model)
                spoilt.append(outcomes[is_spoilt])
                others.append(outcomes[~is_spoilt])
            show(f"{label}, one in ten", np.concatenate(spoilt))
            show("  the sound ones among them", np.concatenate(others))


if __name__ == "__main__":
    main()
