"""Time, memory and disk at many times the usual size, and on one core against two. Run it on an idle Linux machine.

python -m tests.benchmarks.scale features | library | database | cores  WORK
"""

import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from metaid import data
from metaid.core.columns import texts
from metaid.core.parallel import map_processes
from metaid.fingerprints.structures import Structures, merge_isomers
from metaid.stages.parse import parse_spectra
from metaid.store import hdf5
from metaid.store.database import look_up, read_pages, write_structures
from metaid.store.outputs import create_stage
from metaid.store.recipe import read_recipe
from metaid.store.stage import open_stage
from metaid.store.trees import read_references
from tests.benchmarks import formulas_setup as setup
from tests.benchmarks import models
from tests.benchmarks.resources import measure, train_in_five_steps

COPIES = 36  # of nine in ten of the bundled structures
work_argument = click.argument("work", type=click.Path(path_type=Path))


def write_copies(features, count, path, fields):
    """MGF of `count` spectra that go round the features. Copies lose a tenth of their peaks, and get noise."""
    rng = np.random.default_rng(0)
    with path.open("w") as stream:
        for number in range(count):
            copy, row = divmod(number, len(features))
            mz, height = features.mz[row], features.intensity[row]
            if copy:
                kept = (rng.random(len(mz)) > 0.1) | (height == height.max(initial=0))
                mz, height = (
                    mz[kept] * rng.normal(1, 1e-6, kept.sum()),
                    height[kept] * rng.lognormal(0, 0.4, kept.sum()),
                )
            stream.write(f"BEGIN IONS\nFEATURE_ID={number}\nPEPMASS={features.precursor_mz[row]:.5f}\n")
            stream.write(f"CHARGE=1{'-' if features.polarity[row] < 0 else '+'}\n{fields(row, copy)}\n")
            stream.write(
                "".join(map("{:.5f} {:.4g}\n".format, mz.tolist(), height.tolist(), strict=True)) + "END IONS\n"
            )
    return path


def write_study(work, count):
    """The mushroom study again and again in one run, each copy a few seconds after the last."""
    parse_spectra([setup.data() / "studies/mushroom/spectra.mgf.gz"], work / "mushroom.h5")
    study = setup.read_features(work / "mushroom.h5")
    return write_copies(
        study, count, work / f"{count}.mgf", lambda row, copy: f"RTINSECONDS={study.rt_s[row] + 7 * copy}"
    )


@click.group()
def main():
    pass


@main.command()
@work_argument
def features(work):
    """`identify`, with its report."""
    rates = []
    for count in (2000, 50_000):
        rates.append(
            measure(f"{count} features", "identify", write_study(work, count), "-o", work / str(count), "--force")[0]
            / count
        )
    print(f"time for each feature: {rates[1] / rates[0]:.2f} times that of the small run")


@main.command()
@work_argument
def library(work):
    """Training on the merged spectra of the open library, each repeated as if from other instruments."""
    models.train(work, "unseen")
    spectra = read_references(work / "unseen/trees.h5").features

    def fields(row, copy):
        instrument = f"{spectra.instrument[row] or 'unknown'} {copy}"
        return f"SMILES={spectra.smiles[row]}\nADDUCT={spectra.adduct[row]}\nINSTRUMENT_TYPE={instrument}"

    (work / "augmented").mkdir(exist_ok=True)
    train_in_five_steps([write_copies(spectra, 153_000, work / "augmented/library.mgf", fields)], work / "augmented")


def multiply(page):
    """Copies differ in their keys alone, and stand for isomers. A tenth of the masses get none."""
    page = page.described()
    copied = page.take(~has_no_copies(page.mass))
    keys = (texts(f"{copy:02}{key[2:]}" for key in copied.inchikey) for copy in range(1, COPIES))
    return Structures.concatenate([page, *(replace(copied, inchikey=own) for own in keys)]), page


def has_no_copies(masses):
    return np.rint(masses * 1e5) % 10 == 0


@main.command()
@work_argument
def database(work):
    """Look-ups in the bundled database and in one of 5 million, both with fingerprints; and `rank` on the latter."""
    large, small, recipe = work / "large.h5", work / "small.h5", read_recipe(data.STRUCTURES)
    if not large.exists():
        recipes = (replace(recipe, parameters={"copies": copies}) for copies in (COPIES, 1))
        with (
            open_stage(data.STRUCTURES) as file,
            create_stage(large, next(recipes)) as many,
            create_stage(small, next(recipes)) as few,
        ):
            pages = []

            def copies():
                for copied, page in map_processes(multiply, read_pages(file), None):
                    pages.append(page)
                    yield merge_isomers(copied)

            write_structures(many, copies())
            write_structures(few, pages)
    with open_stage(small) as file:
        masses = np.random.default_rng(0).permutation(np.unique(hdf5.read_column(file, "structures/mass")))
    for label, wanted in (
        ("without copies", masses[has_no_copies(masses)]),
        ("with copies", masses[~has_no_copies(masses)]),
    ):
        for path in (small, large):
            start = time.process_time()
            found = sum(len(look_up([path], some)) for some in wanted[:400].reshape(20, -1))
            with open_stage(path) as file:
                size = f"{hdf5.count_rows(file, 'structures'):,} structures, {path.stat().st_size / 1e9:.2f} GB"
            print(f"400 masses {label}, in {size}: {found:,} found in {time.process_time() - start:.2f} s")
    spectra = [setup.truth_path(name).with_name("spectra.mgf") for name in setup.SETS]
    measure("the three contests", "-q", "identify", *spectra, "-o", work / "contests", "--no-report")
    measure("rank", "rank", work / "contests/predictions.h5", "--db", large, "-o", work / "large_ranks.h5", "--force")
    with open_stage(work / "large_ranks.h5") as file:
        print(f"{len(file['outcomes/key/values']):,} candidates of {hdf5.count_rows(file, 'features')} features")


@main.command()
@work_argument
def cores(work):
    """The stages of prediction, and indexing. For those of training, see `resources train --jobs`."""
    parse_spectra([write_study(work, 4000)], work / "spectra.h5")
    names = ("spectra", "trees", "kernels", "predictions", "ranks", "index")
    spectra, trees, kernels, predictions, ranks, index = (work / f"{name}.h5" for name in names)
    steps = [
        ("fragtree", spectra, "-o", trees),
        ("kernel", trees, "-o", kernels),
        ("predict", kernels, "-o", predictions),
        ("rank", predictions, "-o", ranks),
        ("report", ranks, "-o", work / "report.html"),
        ("fingerprint", setup.data() / "structures/other/marine_natural_products.tsv.gz", "-o", index),
    ]
    for step in steps:
        one, two = (measure(f"{step[0]}, --jobs {jobs}", "-q", *step, "--jobs", jobs, "--force")[0] for jobs in (1, 2))
        print(f"{step[0]}: {one / two:.2f} times as fast")


if __name__ == "__main__":
    main()
