"""Ranking the candidates of a few features."""

import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from metaid.columns import Array, Ragged, texts
from metaid.features import Features
from metaid.fingerprints.structures import Structures
from metaid.rank.candidates import Candidates, Outcomes, short_keys
from metaid.rank.evidence import EVIDENCE, Queries, Weighed, Witnesses
from metaid.rank.ranker import Ranker
from metaid.rank.settings import RankSettings


def rank_queries(
    queries: Queries, structures: Structures, witnesses: Witnesses, ranker: Ranker, settings: RankSettings, listed: bool
) -> tuple[Candidates, Outcomes]:
    """With `listed`, a feature is ranked only against the structures whose `lists` name it."""
    allowed = _own_lists(queries.features, structures) if listed else None
    skeletons, bare = structures.skeletons, replace(structures, graph=None, fingerprint=None)
    owners = queries.hypotheses.feature
    none, nothing = np.zeros(0, np.int64), np.zeros(0, np.float32)
    no_evidence = np.zeros((0, len(EVIDENCE)), np.float32)
    candidates = [Candidates(none, none, texts([]), nothing, nothing, no_evidence, bare.take(none))]
    ragged = (Ragged.of([], kind) for kind in (np.int32, np.float16, np.uint32, np.float32, np.float16))
    outcomes = [Outcomes(none, none > 0, *ragged)]
    for feature, pairs in enumerate(witnesses.weigh(queries, structures, allowed)):
        own = np.arange(*np.searchsorted(owners, [feature, feature + 1]))
        found = len(own) > 0 and own[0] in pairs.hypothesis
        pairs, scores = _best_first(pairs, ranker.score(pairs.evidence).astype(np.float32), skeletons)
        confidence = ranker.confidence(pairs.evidence, scores.astype(np.float64)) if len(pairs) else np.zeros(0)
        # Where the compound is no candidate, the trees alone say what its formula is.
        chances = np.exp(queries.hypotheses.score[own]) * (1 - confidence.sum())
        chances = chances + np.bincount(pairs.hypothesis - own[:1], confidence, len(own))
        best = own[np.argsort(-chances, kind="stable")[:1]]
        bits, probabilities = queries.predictions.take(best).likely()
        outcomes.append(
            Outcomes(
                np.r_[best, -1][:1],
                np.array([found]),
                Ragged.of([bits.values], np.int32),
                Ragged.of([probabilities.values], np.float16),
                Ragged.of([short_keys(skeletons[pairs.structure])], np.uint32),
                Ragged.of([scores], np.float32),
                Ragged.of([pairs.evidence[:, EVIDENCE.index("familiarity")]], np.float16),
            )
        )
        everyone = Candidates(
            np.full(len(pairs), feature),
            pairs.hypothesis,
            pairs.adduct,
            scores,
            confidence.astype(np.float32),
            pairs.evidence,
            bare.take(pairs.structure),
        )
        candidates.append(everyone.take(np.flatnonzero(confidence >= settings.min_confidence)[: settings.top or None]))
    return Candidates.concatenate(candidates), Outcomes.concatenate(outcomes)


def _best_first(pairs: Weighed, scores: Array, skeletons: Array) -> tuple[Weighed, Array]:
    """Ties go by InChIKey. A structure that fits two hypotheses keeps the better."""
    order = np.lexsort((skeletons[pairs.structure], -scores))
    order = order[np.sort(np.unique(pairs.structure[order], return_index=True)[1])]
    return pairs.take(order), scores[order]


def _own_lists(features: Features, structures: Structures) -> Callable[[int, Array], Array]:
    lists = [{tuple(pair) for pair in json.loads(cell or "[]")} for cell in structures.lists]

    def allowed(feature: int, rows: Array) -> Array:
        keys = {(source, features.feature_id[feature]) for source in ("", features.source[feature])}
        return np.array([not keys.isdisjoint(lists[row]) for row in rows], bool)

    return allowed
