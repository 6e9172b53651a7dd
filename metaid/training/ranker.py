"""Fitting a ranker, which is a score's weights and its confidence model, to the candidates of simulated queries."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

import numpy as np

from metaid.core.columns import FloatArray
from metaid.evaluation.metrics import top_hits
from metaid.rank.confidence.classifier import Classifier
from metaid.rank.confidence.model import Confidence, describe_list
from metaid.rank.ranker import Ranker, Scorer
from metaid.rank.scores.fusion import OF_BEST, PRIOR_TRAITS, TERMS, terms_of
from metaid.rank.scores.prior import Prior
from metaid.training.candidate_lists import CandidateList, Examples
from metaid.training.fusion_weights import fit_weights

ABSENT_SHARE = 0.4  # confidence assumes that this share of compounds is in none of the databases searched
_SUPPORT_PENALTY, _SUPPORT_EPOCHS = 0.5, 83  # about 3,000 steps on a large library's examples
# How far the weight of each of PRIOR_TRAITS may follow the run. The other scores have no prior.
_SPREADS = {"fused": (3.0, 3.0), "without-svms": (0.0, 3.0)}


class _Thinning(Enum):
    """The ways in which a list is shortened, to stand for databases of different sizes."""

    ALL_DECOYS = auto()
    DATABASE_DECOYS = auto()
    RANDOM_SHARE = auto()
    ONE_TO_THREE = auto()  # candidates, as in a tiny database


def fit_scorer(lists: Sequence[CandidateList], name: str) -> Scorer:
    """Fit the weights and the prior of one of the scores in `TERMS`.

    The truth of a simulated query is always like the training structures, and most decoys are not. Where PRIOR_TRAITS
    are among a score's terms they absorb that advantage, and what they would earn without any spectrum is then taken
    off again.
    """
    with_truth = [candidates for candidates in lists if candidates.is_truth.any()]
    weights = _fit_terms(with_truth, TERMS[name])
    traits = [place for place, term in enumerate(TERMS[name]) if term in PRIOR_TRAITS]
    if traits:
        weights[traits] -= _fit_terms(with_truth, [TERMS[name][place] for place in traits])
    spread = np.array(_SPREADS.get(name, (0.0, 0.0)))
    usual = np.zeros(len(PRIOR_TRAITS))
    if spread.any():
        real = [candidates.keeping(~candidates.is_generated) for candidates in with_truth]
        usual[spread > 0] = np.maximum(_fit_terms(real, [PRIOR_TRAITS[place] for place in np.flatnonzero(spread)]), 0)
    return Scorer(TERMS[name], weights, Prior(usual, spread))


def fit_rankers(examples: Examples) -> dict[str, Ranker]:
    """Fit each of the scores in `TERMS`, with its confidence. They share the classifier of junk."""
    support = Classifier.fit(examples.support, examples.is_supported, _SUPPORT_PENALTY, _SUPPORT_EPOCHS)
    return {name: _fit_ranker(examples.lists, name, support) for name in TERMS}


def _fit_ranker(lists: Sequence[CandidateList], name: str, support: Classifier) -> Ranker:
    """Fit one of the scores in `TERMS`, and then its confidence on runs of many kinds."""
    scorer = fit_scorer(lists, name)
    descriptions, is_listed, is_first = [], [], []
    for run in _simulate_runs(lists):
        scored = scorer.score_run([candidates.evidence for candidates in run])
        for candidates, (scores, priors) in zip(run, scored, strict=True):
            order = np.argsort(-scores, kind="stable")
            of_best = terms_of(candidates.evidence[order[:1]], OF_BEST[name])[0]
            descriptions.append(describe_list(scores[order], priors[order], of_best))
            is_listed.append(candidates.is_truth.any())
            is_first.append(candidates.is_truth[order[0]])
    confidence = Confidence.fit(np.array(descriptions), np.array(is_listed), np.array(is_first))
    return Ranker(scorer, OF_BEST[name], confidence, support)


def cross_validate_top1(lists: Sequence[CandidateList], name: str) -> FloatArray:
    """For each list, whether a score ranks its truth first, by weights fitted to the other half of the structures."""
    hits = np.zeros(len(lists))
    for half in (0, 1):
        scorer = fit_scorer([candidates for candidates in lists if candidates.half != half], name)
        rows = [row for row, candidates in enumerate(lists) if candidates.half == half]
        for row, (scores, _) in zip(rows, scorer.score_run([lists[row].evidence for row in rows]), strict=True):
            hits[row] = top_hits(scores, lists[row].is_truth)[0]
    return hits


def _fit_terms(lists: Sequence[CandidateList], terms: Sequence[str]) -> FloatArray:
    truths = [int(candidates.is_truth.argmax()) for candidates in lists]
    return fit_weights([terms_of(candidates.evidence, terms) for candidates in lists], truths)


def _simulate_runs(lists: Sequence[CandidateList]) -> Iterator[list[CandidateList]]:
    """Runs of long and of short lists, some without their truth: first mixed, then of known and new compounds apart."""
    rng = np.random.default_rng(0)
    for is_mixed in (True, False):
        for thinning in _Thinning:
            thinned = [_thin(candidates, thinning, rng) for candidates in lists]
            mixed = [candidates for candidates in thinned if len(candidates.is_truth)]
            known = [candidates for candidates in mixed if candidates.is_known]
            new = [candidates for candidates in mixed if not candidates.is_known]
            for run in [mixed] if is_mixed else [known, new]:
                if run:
                    yield run


def _thin(candidates: CandidateList, thinning: _Thinning, rng: np.random.Generator) -> CandidateList:
    """Drop some of a list's decoys, and with a chance of `ABSENT_SHARE` its truth."""
    is_listed = rng.random() >= ABSENT_SHARE
    draws = rng.random(len(candidates.is_truth))  # the candidates with the lowest are kept
    if thinning is _Thinning.ONE_TO_THREE:
        draws[candidates.is_truth] = -1 if is_listed else 2
        lowest = np.sort(draws)[: rng.choice([1, 1, 2, 3])]
        kept = draws <= lowest.max(initial=0 if is_listed else -1)
    else:
        shares = {  # of the database's decoys, and of the generated ones
            _Thinning.ALL_DECOYS: (1.0, 1.0),
            _Thinning.DATABASE_DECOYS: (1.0, 0.0),
            _Thinning.RANDOM_SHARE: (rng.random(), rng.random() ** 2),
        }
        of_database, of_generated = shares[thinning]
        kept = draws < np.where(candidates.is_generated, of_generated, of_database)
    return candidates.keeping(np.where(candidates.is_truth, is_listed, kept))
