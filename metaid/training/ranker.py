"""Fitting a ranker to trials."""

from collections.abc import Iterator, Sequence

import numpy as np

from metaid.core.columns import Array
from metaid.rank.confidence.model import Confidence, describe_list
from metaid.rank.ranker import Ranker, Scorer
from metaid.rank.scores.fusion import OF_BEST, PRIOR_TRAITS, TERMS, fit_weights, terms_of
from metaid.rank.scores.prior import Prior
from metaid.training.simulated_queries import Trial

ABSENT_SHARE = 0.4  # confidence assumes that this share of compounds is in none of the databases searched
# How far the weight of each of PRIOR_TRAITS may follow the run. The other scores have no prior.
_SPREADS = {"fused": (3.0, 3.0), "without-svms": (0.0, 3.0)}


def fit_scorer(trials: Sequence[Trial], name: str) -> Scorer:
    """One of the scores in `TERMS`.

    In trials the truth is always like the training structures, and most decoys are not. Where PRIOR_TRAITS are among a
    score's terms they absorb that advantage, and what they would earn without any spectrum is then taken off again.
    """
    found = [trial for trial in trials if trial.is_truth.any()]
    weights = _fit(found, TERMS[name])
    traits = [place for place, term in enumerate(TERMS[name]) if term in PRIOR_TRAITS]
    if traits:
        weights[traits] -= _fit(found, [TERMS[name][place] for place in traits])
    spread, usual = np.array(_SPREADS.get(name, (0.0, 0.0))), np.zeros(len(PRIOR_TRAITS))
    if spread.any():
        real = [trial.keeping(~trial.is_generated) for trial in found]
        usual[spread > 0] = np.maximum(_fit(real, [PRIOR_TRAITS[place] for place in np.flatnonzero(spread)]), 0)
    return Scorer(TERMS[name], weights, Prior(usual, spread))


def fit_ranker(trials: Sequence[Trial], name: str) -> Ranker:
    scorer, of_best = fit_scorer(trials, name), OF_BEST[name]
    rows = []
    for run in _vary_runs(trials):
        for trial, (scores, priors) in zip(run, scorer.score_run([trial.evidence for trial in run]), strict=True):
            order = np.argsort(-scores, kind="stable")
            description = describe_list(scores[order], priors[order], terms_of(trial.evidence[order[:1]], of_best)[0])
            rows.append((description, trial.is_truth.any(), trial.is_truth[order[0]]))
    return Ranker(scorer, of_best, Confidence.fit(*map(np.array, zip(*rows, strict=True))))


def _fit(trials: Sequence[Trial], terms: Sequence[str]) -> Array:
    return fit_weights([terms_of(t.evidence, terms) for t in trials], [int(t.is_truth.argmax()) for t in trials])


def _vary_runs(trials: Sequence[Trial]) -> Iterator[list[Trial]]:
    """Runs of long and short lists, some without their truth; of known compounds, of new ones, and of both."""
    rng = np.random.default_rng(0)
    for kinds in ([{True, False}], [{True}, {False}]):
        for variant in range(4):
            varied = [thinned for trial in trials if len((thinned := _thin(trial, variant, rng)).is_truth)]
            yield from filter(None, ([trial for trial in varied if trial.seen in kind] for kind in kinds))


def _thin(trial: Trial, variant: int, rng: np.random.Generator) -> Trial:
    """All decoys, the real ones, a random share, or (as in a tiny database) just one to three candidates."""
    is_listed, draws = rng.random() >= ABSENT_SHARE, rng.random(len(trial.is_truth))
    if variant == 3:
        draws[trial.is_truth] = -1 if is_listed else 2
        kept = draws <= np.sort(draws)[: rng.choice([1, 1, 2, 3])].max(initial=0 if is_listed else -1)
    else:
        real, generated = ((1, 1), (1, 0), (rng.random(), rng.random() ** 2))[variant]
        kept = draws < np.where(trial.is_generated, generated, real)
    return trial.keeping(np.where(trial.is_truth, is_listed, kept))
