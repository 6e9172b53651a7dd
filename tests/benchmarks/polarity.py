"""How often fragment masses settle a file's polarity, and how often wrongly.

    python -m tests.benchmarks.polarity
    python -m tests.benchmarks.polarity --fit library.h5    # first rewrites metaid/data/polarity.tsv

Fit on a library that was parsed with the benchmarks' structures excluded.
"""

import itertools
import os
import tempfile
from collections import Counter
from pathlib import Path

import click
import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

import metaid.data
from metaid.chem.formula import ELECTRON_MASS, ELEMENTS, format_formula, formula_mass, unsaturation
from metaid.inputs.spectra import load_markers
from metaid.spectra.features import OK, Features
from metaid.spectra.polarity import MARKER_TOLERANCE_DA, Markers, PolarityVotes
from metaid.stages.parse import parse_spectra
from metaid.store import hdf5
from metaid.store.stage import open_stage

MAX_MASS = 260
CANDIDATES = 1500
TEST_FILES = [
    *(f"benchmarks/casmi{year}/spectra.mgf" for year in (2016, 2017, 2022)),
    "studies/mushroom/spectra.mgf.gz",
    "studies/fermo/spectra.mgf.gz",
    "studies/plant_extract/features.mgf.gz",
    "studies/runs/S30657.mzML.gz",
    "formats/public/msconvert_neg.mgf",
    "formats/public/openms_gnpsexport.mgf",
]


def usable_features(path):
    with open_stage(path, "spectra") as file:
        features = hdf5.read(file, "features", Features)
    return features.take(features.status == OK)


def small_formulas():
    """Ions and radicals of C, H, N and O, with at most one other atom."""
    backbones = np.array(list(itertools.product(range(19), range(37), range(6), range(10))))
    formulas = np.zeros((len(backbones), len(ELEMENTS)), int)
    formulas[:, :4] = backbones
    others = np.eye(len(ELEMENTS), dtype=int)[[ELEMENTS.index(e) for e in ("P", "S", "F", "Cl", "Br", "I")]]
    formulas = np.concatenate([formulas, *(formulas + other for other in others)])
    carbon, hetero, rings = formulas[:, 0], formulas[:, 2:].sum(axis=1), unsaturation(formulas)
    plausible = (rings >= -0.5) & (rings <= 0.75 * carbon + 2) & (hetero <= carbon + 5)
    return formulas[plausible & (formula_mass(formulas) < MAX_MASS)]


def common_formulas(library, weights):
    """The formulas that most fragments fit, no two of them within a marker's tolerance of each other."""
    formulas = small_formulas()
    masses = formula_mass(formulas)
    neutral = library.mz.values + ELECTRON_MASS * library.polarity[library.mz.owners]
    order = neutral.argsort()
    running = np.concatenate([[0], weights[library.mz.owners][order].cumsum()])
    counts = np.subtract(*(running[np.searchsorted(neutral[order], masses + edge)] for edge in (3e-4, -3e-4)))
    chosen = []
    for index in np.argsort(-counts * 0.5 ** formulas[:, 4:].sum(axis=1), kind="stable"):
        if len(chosen) < CANDIDATES and not (np.abs(masses[chosen] - masses[index]) < 2 * MARKER_TOLERANCE_DA).any():
            chosen.append(index)
    return formulas[sorted(chosen, key=masses.__getitem__)]


def fit(path):
    """Each structure counts once in each polarity, and both polarities count alike."""
    library = usable_features(path)
    keys = [(key[:14], polarity) for key, polarity in zip(library.inchikey, library.polarity, strict=True)]
    repeats = Counter(keys)
    weights = np.array([1 / repeats[key] for key in keys])
    for polarity in (1, -1):
        weights[library.polarity == polarity] *= len(repeats) / 2 / weights[library.polarity == polarity].sum()
    formulas = common_formulas(library, weights)
    rows, columns = Markers(formula_mass(formulas), np.zeros(len(formulas))).find(library.mz, library.intensity)
    present = csr_array((np.ones(len(rows)), (np.int32(rows), np.int32(columns))), (len(library), len(formulas)))
    model = LogisticRegression(alpha=2.0, fit_intercept=False, max_iter=1000).fit(present, library.polarity, weights)
    pairs = zip(formulas, model.coef_[0], strict=True)
    lines = [f"{format_formula(formula)}\t{weight:.2f}\n" for formula, weight in pairs if abs(weight) >= 0.1]
    Path(metaid.data.__file__).with_name("polarity.tsv").write_text("ion\tweight\n" + "".join(lines))


def verdict(log_odds):
    votes = PolarityVotes()
    votes.add(log_odds)
    return votes.polarity


@click.command()
@click.option("--fit", "library", type=click.Path(exists=True, path_type=Path))
def main(library):
    if library:
        fit(library)
    rng = np.random.default_rng(0)
    tallies = {size: Counter() for size in (1, 5, 20, "all")}
    for name in TEST_FILES:
        with tempfile.TemporaryDirectory() as folder:
            parse_spectra([Path(os.environ["METAID_REFERENCE_DATA"], name)], Path(folder, "spectra.h5"), jobs=1)
            features = usable_features(Path(folder, "spectra.h5"))
        log_odds = load_markers().log_odds(features.mz, features.intensity)
        for polarity in np.unique(features.polarity):
            own = log_odds[features.polarity == polarity] * polarity
            print(f"{name} ({polarity:+d}): {len(own)} spectra, {(own >= 2).sum()} for and {(own <= -2).sum()} against")
            tallies["all"][verdict(own)] += 1
            for size in (1, 5, 20):
                tallies[size].update(verdict(rng.choice(own, min(size, len(own)), replace=False)) for _ in range(1000))
    print("spectra in file\tright\tundecided\twrong")
    for size, tally in tallies.items():
        print(size, *(f"{tally[outcome] / tally.total():.2%}" for outcome in (1, 0, -1)), sep="\t")


if __name__ == "__main__":
    main()
