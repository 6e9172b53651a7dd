"""What each kind of further evidence adds, with models that have seen no test structure.

python -m tests.benchmarks.evidence retention | ccs | context | related | confidence  WORK
"""

import re
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np

from metaid import data
from metaid.chem.adduct import parse_adduct
from metaid.core.columns import texts
from metaid.evaluation.accuracy import equivalent_ions
from metaid.evaluation.metrics import area_under_curve, calibration_error, top_hits
from metaid.formats.structures.measurements import Measurement
from metaid.inputs.measured import identify_measured
from metaid.rank.scores.prior import SUSPECT
from metaid.rank.settings import SURE
from metaid.results.tables import best_hits
from metaid.spectra.features import Features
from metaid.store import hdf5
from metaid.store.model import read_properties
from metaid.store.stage import open_stage
from tests.benchmarks import assembled, models
from tests.benchmarks import formulas_setup as setup
from tests.benchmarks.replay import FirstPass, where_to_search
from tests.benchmarks.structures import describe

SHUFFLES = DRAWS = 5
work_argument = click.argument("work", type=click.Path(path_type=Path))


@click.group()
def main():
    pass


@main.command()
@work_argument
def retention(work):
    """Each contest as one run, with its times as measured and shuffled."""
    model = models.train(work, "unseen")
    for name in setup.SETS:
        run = FirstPass.of_contest(name, model, work)
        rt_s, rng = np.array(run.column("features/rt_s")), np.random.default_rng(0)
        print(f"{name} spectrum alone   {describe(run.tops(run.finish(retention=False, related=False)))}")
        print(f"{name} with times       {describe(run.tops(run.finish(related=False)))}")
        shuffled = [run.tops(run.finish(rt_s=rng.permutation(rt_s), related=False)) for _ in range(SHUFFLES)]
        print(f"{name} times shuffled   {describe(np.concatenate(shuffled))}")
        print(f"{name} related features {describe(run.tops(run.finish(retention=False)))}")
        print(f"{name} both (default)   {describe(run.tops(run.finish()))}")


@main.command()
@work_argument
def ccs(work):
    """The error on an external set; and the contests, with each cross section that the table has for them."""
    model, (_, rows) = models.train(work, "unseen"), models.read_ccs()
    external = [
        Measurement(0, row[0], float(row[3]), parse_adduct(row[2]).name) for row in rows if row[-1] == models.EXTERNAL
    ]
    structures, own, usable = identify_measured(Path(models.EXTERNAL), external, None)
    predicted = read_properties(model)[1].predict(structures.take(own).described(), texts(one.adduct for one in usable))
    errors = np.abs(predicted / [one.value for one in usable] - 1)
    print(f"{len(errors)} of {len(external)} values: median error {np.median(errors):.2%}, mean {errors.mean():.2%}")
    gains = []
    for name in setup.SETS:
        run = with_cross_sections(name, model, work)
        measured = np.isfinite(run.column("features/ccs"))
        gains.append([run.tops(run.finish(ccs=weighed))[measured] for weighed in (False, True)])
        print(
            f"{name}, {measured.sum()} measured\n  without {describe(gains[-1][0])}\n  with    {describe(gains[-1][1])}"
        )
    print(
        "pooled\n  without {}\n  with    {}".format(
            *(describe(np.concatenate(tops)) for tops in zip(*gains, strict=True))
        )
    )


def with_cross_sections(name, model, work):
    values = defaultdict(list)
    for _, key, adduct, value, *_ in models.read_ccs()[1]:
        values[key, adduct].append(value)
    ions = {
        row["feature_id"]: (row["inchikey"][:14], row["adduct"]) for row in setup.read_table(setup.truth_path(name))
    }

    def add_value(title):
        return title[0] + "".join(f"\nCCS={value}" for value in values[ions[title[1]]][:1])

    (folder := model.parent / f"{name}_ccs").mkdir(exist_ok=True)
    text = setup.truth_path(name).with_name("spectra.mgf").read_text()
    (folder / "spectra.mgf").write_text(re.sub("TITLE=(.*)", add_value, text))
    return FirstPass.of(folder / "spectra.mgf", setup.truth_path(name), model, folder, **where_to_search(name, work))


@main.command()
@work_argument
def context(work):
    """CASMI 2016, with all the structures as suspects, and with no other further evidence."""
    run, alone = (
        FirstPass.of_contest("casmi2016", models.train(work, "unseen"), work),
        {"retention": False, "related": False},
    )
    lists = zip(run.column("pools/traits"), run.column("pools/key"), run.truths, strict=True)
    print(
        f"{'prior alone':20}{describe(np.array([top_hits(t[:, SUSPECT], np.isin(k, truth)) for t, k, truth in lists]))}"
    )
    for suspects in ("none", "all", "but truths"):
        print(f"suspects {suspects:11}{describe(run.tops(run.finish(suspects=suspects, **alone)))}")


@main.command()
@work_argument
def related(work):
    """Errors in formula and adduct, with no label given. Lone ions count if the model has not seen them."""
    model, records, totals = models.train(work, "unseen"), assembled.read_massbank(work), np.zeros((2, 3), int)
    with open_stage(model) as file:
        trained = hdf5.read_column(file, "training/inchikey").astype("S14")
    for contributor in assembled.CONTRIBUTORS:
        ions = assembled.merge_ions(records, contributor)
        keys, has_sibling = ions.inchikey.astype("S14"), assembled.has_sibling(ions)
        single = np.unique(keys, return_index=True)[1]
        single = single[~np.isin(keys[single], np.r_[trained, keys[has_sibling]])]
        ions, is_related = (
            Features.concatenate([ions.take(has_sibling), ions.take(single)]),
            np.arange(has_sibling.sum() + len(single)) < has_sibling.sum(),
        )
        (folder := model.parent / contributor).mkdir(exist_ok=True)
        (folder / "truth.tsv").write_text(
            "feature_id\tsmiles\n" + "".join(f"{n}\t{s}\n" for n, s in enumerate(ions.smiles))
        )
        spectra = assembled.write_run(ions, folder / "spectra.mgf")
        run = FirstPass.of(spectra, folder / "truth.tsv", model, folder, trust_input=False, databases=[data.DEFAULT])
        wrong = [find_wrong_ions(run.finish(related=False), ions), find_wrong_ions(together := run.finish(), ions)]
        print_groups(best_hits(together))
        counts = np.array([[own.sum(), *(errors[own].sum() for errors in wrong)] for own in (is_related, ~is_related)])
        totals += counts
        print_errors(f"{contributor}, {len(set(keys[has_sibling]))} compounds", counts)
    print_errors("pooled", totals)
    for name in setup.SETS:
        (folder := model.parent / f"{name}_bare").mkdir(exist_ok=True)
        text = setup.truth_path(name).with_name("spectra.mgf").read_text()
        (folder / "spectra.mgf").write_text(re.sub("ADDUCT=.*\n", "", text))
        run = FirstPass.of(
            folder / "spectra.mgf", setup.truth_path(name), model, folder, False, databases=[data.DEFAULT]
        )
        truth = setup.read_table(setup.truth_path(name))
        ions = SimpleNamespace(**{column: [row[column] for row in truth] for column in ("formula", "adduct")})
        before, after = (find_wrong_ions(run.finish(related=weighed), ions).sum() for weighed in (False, True))
        print(f"{name}, adducts hidden: {before} errors become {after} among {len(truth)}")


def find_wrong_ions(ranks, ions):
    rows = zip(best_hits(ranks), ions.formula, ions.adduct, strict=True)
    return np.array([(row["formula"], row["adduct"]) not in equivalent_ions(*ion) for row, *ion in rows])


def print_groups(rows):
    formulas, answers = defaultdict(set), defaultdict(set)
    for row in rows:
        if group := row["ion_group"]:
            formulas[group].add(row["formula"])
            if (row["hit_formula"], row["hit_adduct"]) == (row["formula"], row["adduct"]):
                answers[group].add(row["inchikey"])
    split = [sum(len(own) > 1 for own in values.values()) for values in (formulas, answers)]
    print(f"{len(formulas)} groups, of which {split[0]} have several formulas and {split[1]} several structures")


def print_errors(label, counts):
    kinds = zip(("related", "unrelated"), counts, strict=True)
    print(
        f"{label}: "
        + "; ".join(f"{n} {kind} ions, {before} errors become {after}" for kind, (n, before, after) in kinds)
    )


def report_confidence(label, draws):
    """Each measure is taken on one removal at a time, and then averaged."""
    draws = [tuple(map(np.array, zip(*hits, strict=True))) for hits in draws]
    auc, error = (np.mean([measure(*hits) for hits in draws]) for measure in (area_under_curve, calibration_error))
    line = f"{label:10} AUC {auc:.3f}  ECE {error:.3f}"
    for least in (0.8, SURE):
        sure = np.concatenate([right[confidence >= least] for confidence, right in draws])
        line += f"  {len(sure) / len(draws):.1f} hits from {least}, {sure.sum() / len(draws):.1f} right"
    print(line)


@main.command()
@work_argument
def confidence(work):
    """With times, cross sections and related features; and on CASMI 2016, with suspects too."""
    model = models.train(work, "unseen")
    runs = [with_cross_sections(name, model, work) for name in setup.SETS]
    report_confidence("pooled", [[hit for run in runs for hit in run.best_hits(seed)] for seed in range(DRAWS)])
    run = FirstPass.of_contest("casmi2016", model, work)
    report_confidence("suspects", [run.best_hits(seed, suspects="all") for seed in range(DRAWS)])


if __name__ == "__main__":
    main()
