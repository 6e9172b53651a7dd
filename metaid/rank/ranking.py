"""Ranking candidates: first each feature's by its spectrum alone, and then all of them with the run's prior."""

import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from metaid.columns import Array, Ragged, texts
from metaid.features import Features
from metaid.fingerprints.structures import Structures
from metaid.fragtree.hypotheses import Hypotheses
from metaid.rank.candidates import Candidates, LikelyBits, Outcomes, Pools, short_keys
from metaid.rank.evidence import EVIDENCE, Queries, Weighed, Witnesses
from metaid.rank.fusion import PRIOR_TRAITS, terms_of
from metaid.rank.prior import contenders, prior_scores, traits_of
from metaid.rank.ranker import Ranker, Scorer
from metaid.rank.settings import RankSettings


def score_spectra(
    queries: Queries, structures: Structures, witnesses: Witnesses, scorer: Scorer, top: int, listed: bool
) -> tuple[Candidates, Pools]:
    """The candidates that may end among the `top`, and the scores of all.

    With `listed`, a feature is scored only against the structures whose `lists` name it.
    """
    allowed = _own_lists(queries.features, structures) if listed else None
    none = np.zeros(0, np.int64)
    lists, scores, kept = [Weighed(none, none, texts([]), np.zeros((0, len(EVIDENCE)), np.float32))], [], [none > 0]
    for pairs in witnesses.weigh(queries, structures, allowed):
        own = scorer.spectrum_scores(pairs.evidence)
        order = np.argsort(-own, kind="stable")
        order = order[np.unique(pairs.structure[order], return_index=True)[1]]  # each under its better hypothesis
        lists.append(pairs.take(order))
        scores.append(own[order])
        kept.append(contenders(own[order], terms_of(lists[-1].evidence, PRIOR_TRAITS), top))
    pairs, spectrum = Weighed.concatenate(lists), Ragged.of(scores, np.float32)
    familiarity, in_library = terms_of(pairs.evidence, ("familiarity", "in_library")).T
    place = pairs.hypothesis - np.searchsorted(queries.hypotheses.feature, spectrum.owners)
    keys = short_keys(structures.skeletons[pairs.structure])
    columns = keys, place.astype(np.int16), familiarity.astype(np.float16), in_library > 0
    rows = np.concatenate(kept)
    pairs, own = pairs.take(rows), spectrum.values[rows]
    structure = replace(structures, graph=None, fingerprint=None).take(pairs.structure)
    candidates = Candidates(
        spectrum.owners[rows], pairs.hypothesis, pairs.adduct, own, own, 0 * own, pairs.evidence, structure
    )
    return candidates, Pools(spectrum, *map(spectrum.with_values, columns))


def conclude(
    hypotheses: Hypotheses, likely: LikelyBits, candidates: Candidates, pools: Pools, ranker: Ranker, weights: Array
) -> tuple[Candidates, Outcomes]:
    """Add priors with the run's `weights`; sort, with ties by InChIKey; give confidences; and settle each formula."""
    priors = prior_scores(traits_of(pools.familiarity.values, pools.in_library.values), weights)
    scores = pools.spectrum_score.with_values((pools.spectrum_score.values + priors).astype(np.float32))
    own = candidates.spectrum_score + prior_scores(terms_of(candidates.evidence, PRIOR_TRAITS), weights)
    candidates = replace(candidates, score=own.astype(np.float32))
    candidates = candidates.take(np.lexsort((candidates.structure.skeletons, -candidates.score, candidates.feature)))
    ends, firsts = (np.searchsorted(t.feature, np.arange(len(pools) + 1)) for t in (candidates, hypotheses))
    best = np.full(len(pools), -1)
    for feature in np.flatnonzero(np.diff(firsts)).tolist():
        chances = np.exp(hypotheses.score[firsts[feature] : firsts[feature + 1]])
        if len(order := np.argsort(-scores[feature], kind="stable")):
            rows, ordered = slice(ends[feature], ends[feature + 1]), scores[feature][order].astype(np.float64)
            confidences = ranker.confidences(
                candidates.evidence[rows.start], ordered, priors[scores.offsets[feature] + order]
            )
            candidates.confidence[rows] = confidences[np.searchsorted(-ordered, -candidates.score[rows])]
            # Where the compound is no candidate, the trees alone say what its formula is.
            chances = chances * (1 - confidences.sum()) + np.bincount(
                pools.place[feature][order], confidences, len(chances)
            )
        best[feature] = firsts[feature] + chances.argmax()
    nothing = LikelyBits(Ragged.of([[]], np.int32), Ragged.of([[]], np.float16))
    bits = LikelyBits.concatenate([likely, nothing]).take(best)
    found = pools.place.where(pools.place.values == 0).lengths > 0
    return candidates, Outcomes(best, found, bits.bit, bits.probability, pools.key, scores, pools.familiarity)


def cut(candidates: Candidates, settings: RankSettings) -> Candidates:
    within = candidates.ranks <= (settings.top or len(candidates))
    return candidates.take(within & (candidates.confidence >= settings.min_confidence))


def _own_lists(features: Features, structures: Structures) -> Callable[[int, Array], Array]:
    lists = [{tuple(pair) for pair in json.loads(cell or "[]")} for cell in structures.lists]

    def allowed(feature: int, rows: Array) -> Array:
        keys = {(source, features.feature_id[feature]) for source in ("", features.source[feature])}
        return np.array([not keys.isdisjoint(lists[row]) for row in rows], bool)

    return allowed
