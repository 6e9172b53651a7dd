"""How often the right structure comes first, what each kind of evidence adds, and whether confidence is calibrated.

    python -m tests.benchmarks.structures WORK [--other-labs] [--plot docs/images/reliability.png]

WORK keeps models and indexes, so a second run is quick. The first trains a model without any benchmark structure;
--other-labs trains one without the records of the contributor CASMI_2016 instead.
"""

import logging
import tarfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from metaid import data
from metaid.rank.candidates import Candidates
from metaid.rank.metrics import SURE, TOPS, area_under_curve, calibration_error, reliability, top_hits
from metaid.rank.prior import Prior
from metaid.rank.settings import SCORES
from metaid.stages.evaluate import evaluate
from metaid.stages.fingerprint import compute_fingerprints
from metaid.stages.fragtree import compute_trees
from metaid.stages.identify import identify
from metaid.stages.kernel import compute_kernels
from metaid.stages.parse import parse_spectra
from metaid.stages.train import train_model
from metaid.stages.truth import find_truths
from metaid.store import hdf5
from metaid.store.model import read_ranker
from metaid.store.stage import open_stage
from tests.benchmarks import formulas_setup as setup

REMOVALS = 10  # random thirds of the true structures


def train(folder, other_labs):
    if (folder / "model.h5").exists():
        return folder / "model.h5"
    inputs = sorted((setup.data() / "library/open").iterdir())
    exclude = [setup.truth_path(name) for name in setup.SETS]
    if other_labs:
        with tarfile.open(archive := setup.data() / "library/open/massbank.tar.xz") as records:
            kept = (member for member in records if "CASMI_2016" not in member.name)
            records.extractall(folder / "massbank", kept, filter="data")
        inputs, exclude = [folder / "massbank" if path == archive else path for path in inputs], []
    parse_spectra(inputs, folder / "library.h5", exclude=exclude)
    compute_trees(folder / "library.h5", folder / "trees.h5", reference=True)
    compute_kernels(folder / "trees.h5", folder / "kernels.h5")
    compute_fingerprints([folder / "library.h5"], folder / "fingerprints.h5")
    train_model(folder / "kernels.h5", folder / "fingerprints.h5", folder / "model.h5")
    return folder / "model.h5"


def search(name, model, work):
    """Ranks with every candidate kept."""
    folder = setup.truth_path(name).parent
    if name == "casmi2016":
        if not (work / "lists.h5").exists():
            compute_fingerprints([folder / "candidates.tsv.gz"], work / "lists.h5")
        where = {"candidates": work / "lists.h5"}
    else:
        if not (work / "other.h5").exists():
            compute_fingerprints(sorted((setup.data() / "structures/other").iterdir()), work / "other.h5", compact=True)
        where = {"databases": [data.DEFAULT, work / "other.h5", setup.truth_path(name)]}
    identify([folder / "spectra.mgf"], model.parent / name, model=model, trust_input=True, top=0, report=False, **where)
    return model.parent / name / "ranks.h5"


def read_lists(ranks, name):
    """For each query: its candidates' evidence, which of them is right, and its adduct."""
    with open_stage(ranks) as file:
        candidates = hdf5.read(file, "candidates", Candidates)
    skeletons, lists = candidates.structure.skeletons, []
    for truth in find_truths(ranks, setup.truth_path(name)):
        rows = slice(*np.searchsorted(candidates.feature, [truth.row, truth.row + 1]))
        lists.append((candidates.evidence[rows], np.isin(skeletons[rows], list(truth.skeletons)), truth.adduct))
    return lists


def top_shares(lists, ranker):
    """(queries, TOPS), as `rank` would give them: the lists are one run."""
    scored = ranker.scorer.score_run([evidence for evidence, *_ in lists])
    return np.array([top_hits(scores, right) for (scores, _), (_, right, _) in zip(scored, lists, strict=True)])


def describe(shares):
    return "  ".join(f"top {k} {share:5.1%}" for k, share in zip(TOPS, shares.mean(axis=0), strict=True))


def best_hits(lists, ranker, seed):
    """The confidence of each best hit, and whether it is right, once a third of the truths are no candidates."""
    removed = np.random.default_rng(seed).permutation(len(lists)) < len(lists) / 3
    run = [(e[~(right & gone)], right[~(right & gone)]) for (e, right, _), gone in zip(lists, removed, strict=True)]
    hits = []
    for (evidence, right), (scores, priors) in zip(run, ranker.scorer.score_run([e for e, _ in run]), strict=True):
        if len(order := np.argsort(-scores, kind="stable")):
            hits.append((ranker.confidences(evidence[order[0]], scores[order], priors[order])[0], right[order[0]]))
    return hits


def report_confidence(label, draws):
    """Each measure is taken on one removal at a time, and then averaged."""
    draws = [tuple(map(np.array, zip(*hits, strict=True))) for hits in draws]
    auc, error = (np.mean([measure(*hits) for hits in draws]) for measure in (area_under_curve, calibration_error))
    line = f"{label:10} AUC {auc:.3f}  ECE {error:.3f}"
    for least in (0.8, SURE):
        sure = np.concatenate([right[confidence >= least] for confidence, right in draws])
        line += f"  {len(sure) / len(draws):.0f} hits from {least}" + (
            f", {sure.mean():.0%} right" if len(sure) else ""
        )
    print(line)


def draw(draws, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(4.4, 4.4), layout="tight").subplots()
    axes.plot([0, 1], [0, 1], color="grey", linewidth=1, linestyle=":")
    for name, removals in draws.items():
        hits = (hit for hits in removals for hit in hits)
        axes.plot(*reliability(*map(np.array, zip(*hits, strict=True)))[1:], marker="o", markersize=4, label=name)
    axes.set(xlabel="confidence of the best hit", ylabel="share that is right", aspect="equal")
    axes.legend(frameon=False)
    axes.figure.savefig(path, dpi=110)


@click.command()
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--other-labs", is_flag=True)
@click.option("--plot", type=click.Path())
def main(work, other_labs, plot):
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    model = train(work / ("other_labs" if other_labs else "unseen"), other_labs)
    fused, draws = read_ranker(model, "fused"), {}
    for name in setup.SETS[:1] if other_labs else setup.SETS:
        ranks = search(name, model, work)
        lists = read_lists(ranks, name)
        print(f"\n{name}: median {np.median([len(right) for _, right, _ in lists]):.0f} candidates")
        for row in evaluate([ranks], setup.truth_path(name)):
            print(*row.values(), sep="\t")
        for score in SCORES:
            print(f"{score:16}{describe(top_shares(lists, read_ranker(model, score)))}")
        fixed = replace(fused.scorer, prior=Prior(fused.scorer.prior.usual, np.zeros(2)))
        print(f"{'usual prior':16}{describe(top_shares(lists, replace(fused, scorer=fixed)))}")
        shares, adducts = top_shares(lists, fused), np.array([adduct for *_, adduct in lists])
        for adduct in np.unique(adducts):
            print(f"{adduct:11}{(adducts == adduct).sum():4} {describe(shares[adducts == adduct])}")
        draws[name] = [best_hits(lists, fused, seed) for seed in range(REMOVALS)]
    print()
    if not other_labs:
        draws["pooled"] = [[hit for hits in removal for hit in hits] for removal in zip(*draws.values(), strict=True)]
    for name, removals in draws.items():
        report_confidence(name, removals)
    if plot:
        draw(draws, plot)


if __name__ == "__main__":
    main()
