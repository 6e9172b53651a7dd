"""How often the right structure comes first, what each kind of evidence adds, and whether confidence is calibrated.

    python -m tests.benchmarks.structures WORK [--model other_labs] [--plot docs/images/reliability.png]

WORK keeps models and indexes, so a second run is quick. The scores are compared with no further evidence.
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from metaid.evaluation.metrics import TOPS, area_under_curve, calibration_error, reliability, top_hits
from metaid.rank.candidates import Candidates, short_keys
from metaid.rank.scores.prior import Prior
from metaid.rank.settings import SCORES, SURE
from metaid.stages.evaluate import evaluate
from metaid.store import hdf5
from metaid.store.model import read_ranker
from metaid.store.stage import open_stage
from tests.benchmarks import formulas_setup as setup
from tests.benchmarks import models
from tests.benchmarks.replay import FirstPass

REMOVALS = 5  # random thirds of the true structures


def read_lists(run):
    """For each query: its candidates' evidence, and which of them is right."""
    with open_stage(run.finish(retention=False, related=False)) as file:
        candidates = hdf5.read(file, "candidates", Candidates)
    keys, ends = short_keys(candidates.structure.skeletons), candidates.feature.searchsorted(range(len(run.truths) + 1))
    own = zip(map(slice, ends[:-1], ends[1:], strict=True), run.truths, strict=True)
    return [(candidates.evidence[rows], np.isin(keys[rows], truth)) for rows, truth in own]


def top_shares(lists, ranker):
    """(queries, TOPS), as `rank` would give them: the lists are one run."""
    scored = ranker.scorer.score_run([evidence for evidence, *_ in lists])
    return np.array([top_hits(scores, right) for (scores, _), (_, right) in zip(scored, lists, strict=True)])


def describe(shares):
    return "  ".join(f"top {k} {share:5.1%}" for k, share in zip(TOPS, shares.mean(axis=0), strict=True))


def report_confidence(label, draws):
    """Each measure is taken on one removal at a time, and then averaged."""
    draws = [tuple(map(np.array, zip(*hits, strict=True))) for hits in draws]
    auc, error = (np.mean([measure(*hits) for hits in draws]) for measure in (area_under_curve, calibration_error))
    line = f"{label:10} AUC {auc:.3f}  ECE {error:.3f}"
    for least in (0.8, SURE):
        sure = np.concatenate([right[confidence >= least] for confidence, right in draws])
        line += f"  {len(sure) / len(draws):.1f} hits from {least}, {sure.sum() / len(draws):.1f} right"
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
@click.option("--model", "kind", type=click.Choice(["unseen", "landmarks", "other_labs"]), default="unseen")
@click.option("--plot", type=click.Path())
def main(work, kind, plot):
    model = models.train(work, kind)
    fused, draws = read_ranker(model, "fused"), {}
    for name in setup.SETS[:1] if kind == "other_labs" else setup.SETS:
        run = FirstPass.of_contest(name, model, work)
        lists = read_lists(run)
        print(f"\n{name}: median {np.median([len(right) for _, right in lists]):.0f} candidates")
        for score in SCORES:
            print(f"{score:16}{describe(top_shares(lists, read_ranker(model, score)))}")
        fixed = replace(fused.scorer, prior=Prior(fused.scorer.prior.usual, np.zeros(2)))
        print(f"{'usual prior':16}{describe(top_shares(lists, replace(fused, scorer=fixed)))}")
        print("With the default evidence:")
        for row in evaluate([ranks := run.finish()], setup.truth_path(name)):
            print(*row.values(), sep="\t")
        shares, adducts = run.tops(ranks), np.array([row["adduct"] for row in setup.read_table(setup.truth_path(name))])
        for adduct in np.unique(adducts):
            print(f"{adduct:11}{(adducts == adduct).sum():4} {describe(shares[adducts == adduct])}")
        draws[name] = [run.best_hits(seed) for seed in range(REMOVALS)]
    print()
    if len(draws) > 1:
        draws["pooled"] = [[hit for hits in removal for hit in hits] for removal in zip(*draws.values(), strict=True)]
    for name, removals in draws.items():
        report_confidence(name, removals)
    if plot:
        draw(draws, plot)


if __name__ == "__main__":
    main()
