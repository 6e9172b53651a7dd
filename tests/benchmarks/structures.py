"""How often the right structure comes first, and what each part of the score adds.

    python -m tests.benchmarks.structures WORK [--model other_labs]

WORK keeps models and indexes, so a second run is quick. The scores are compared with no further evidence.
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from metaid.evaluation.metrics import TOPS, top_hits
from metaid.rank.candidates import Candidates, short_keys
from metaid.rank.scores.prior import Prior
from metaid.rank.settings import SCORES
from metaid.stages.evaluate import evaluate
from metaid.store import hdf5
from metaid.store.model import read_ranker
from metaid.store.stage import open_stage
from tests.benchmarks import formulas_setup as setup
from tests.benchmarks import models
from tests.benchmarks.replay import FirstPass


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


@click.command()
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--model", "kind", type=click.Choice(["unseen", "landmarks", "other_labs"]), default="unseen")
def main(work, kind):
    model = models.train(work, kind)
    fused = read_ranker(model, "fused")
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


if __name__ == "__main__":
    main()
