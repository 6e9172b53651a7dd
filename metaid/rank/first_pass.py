"""The first pass of ranking: each feature's candidates by its own spectrum, with what the last pass will need."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged, best_of_each
from metaid.core.named_columns import NamedColumns
from metaid.fingerprints.structures import Structures
from metaid.rank.candidates import Candidates, Pools, short_keys
from metaid.rank.evidence.base import Contenders, PropertyPredictors
from metaid.rank.evidence.kinds import FURTHER, active_kinds
from metaid.rank.evidence.library import Matches
from metaid.rank.ranker import Ranker
from metaid.rank.scores.fusion import PRIOR_TRAITS, terms_of
from metaid.rank.scores.prior import contenders
from metaid.rank.scores.spectrum import Queries, ScoredPairs, SpectrumScorer
from metaid.rank.settings import Evidence
from metaid.spectra.features import Features

SHORTLIST = 50  # run-wide evidence reorders so many of a feature's best candidates


@dataclass(frozen=True)
class FirstPassSettings:
    top: int  # 0 keeps all candidates
    own_lists: bool  # whether a feature is scored only against the structures whose `lists` name it
    evidence: Evidence
    tabled: frozenset[str]  # the columns of the features that a feature table may yet fill in


@dataclass(frozen=True)
class Context:
    """What the user knows of the structures."""

    suspect: BoolArray
    count: FloatArray  # the logarithm of one more than the structure's value in the column for the prior
    matches: Matches  # of the features with the user's library


@dataclass(frozen=True)
class FirstPass:
    spectrum_scorer: SpectrumScorer
    ranker: Ranker
    models: PropertyPredictors

    def score(
        self, queries: Queries, structures: Structures, context: Context, settings: FirstPassSettings
    ) -> tuple[Candidates, Pools]:
        """The candidates that may end among the top or on the shortlist, and the scores of all."""
        pairs, scores = self._score_spectra(queries, structures, settings.own_lists)
        feature, skeletons = scores.owners, structures.skeletons[pairs.structure]
        match = context.matches.rows_of(feature, skeletons)
        direct = np.append(context.matches.log_ratios, 0)[match].astype(np.float16)
        of_context = context.suspect[pairs.structure], context.count[pairs.structure], match >= 0
        traits = np.column_stack([terms_of(pairs.evidence, PRIOR_TRAITS), *of_context]).astype(np.float16)
        place = (pairs.hypothesis - queries.hypotheses.feature.searchsorted(feature)).astype(np.int16)
        pools = Pools(scores, *map(scores.with_values, (short_keys(skeletons), place, traits, direct)))

        rows = _find_contenders(pools, settings.top and max(settings.top, SHORTLIST))
        pairs, feature, own_scores = pairs.take(rows), feature[rows], scores.values[rows]
        kept = Contenders(
            feature=feature,
            structure=pairs.structure,
            adduct=pairs.adduct,
            sketch=pairs.sketch,
            match=match[rows],
            features=queries.features,
            structures=structures,
            matches=context.matches,
            tabled=settings.tabled,
            models=self.models,
        )
        pending = NamedColumns(member=rows - scores.offsets[feature])
        for kind in active_kinds(settings.evidence):
            pending.update(kind.prepare(kept))
        candidates = Candidates(
            feature=feature,
            hypothesis=pairs.hypothesis,
            adduct=pairs.adduct,
            score=own_scores,
            spectrum_score=own_scores,
            confidence=np.zeros_like(own_scores),
            evidence=pairs.evidence,
            further=np.full((len(rows), len(FURTHER)), np.nan, np.float32),
            structure=replace(structures, graph=None, fingerprint=None).take(pairs.structure),
            pending=pending,
        )
        return candidates, pools

    def _score_spectra(self, queries: Queries, structures: Structures, own_lists: bool) -> tuple[ScoredPairs, Ragged]:
        """The pairs and their scores, by feature. A structure that fits two hypotheses keeps the better one."""
        lists, scores = [ScoredPairs.empty()], []
        allowed = _on_own_list(queries.features, structures) if own_lists else None
        for pairs in self.spectrum_scorer.weigh(queries, structures, allowed):
            own = self.ranker.scorer.spectrum_scores(pairs.evidence)
            best = best_of_each(own, pairs.structure)
            lists.append(pairs.take(best))
            scores.append(own[best])
        return ScoredPairs.concatenate(lists), Ragged.of(scores, np.float32)


def _find_contenders(pools: Pools, top: int) -> IntArray:
    """The rows, among all the pools' candidates, that may be among their feature's `top` under any prior."""
    scores = pools.spectrum_score.with_values(pools.spectrum_score.values + pools.direct.values)
    masks = (contenders(own, traits.astype(np.float32), top) for own, traits in zip(scores, pools.traits, strict=True))
    return np.flatnonzero(np.concatenate([[], *masks]))


def _on_own_list(features: Features, structures: Structures) -> Callable[[int, IntArray], BoolArray]:
    """A function that tells which of some structures are on a feature's own list of candidates."""
    lists = [{tuple(pair) for pair in json.loads(cell or "[]")} for cell in structures.lists]

    def allowed(feature: int, rows: IntArray) -> BoolArray:
        keys = {(source, features.feature_id[feature]) for source in ("", features.source[feature])}
        return np.array([not keys.isdisjoint(lists[row]) for row in rows], bool)

    return allowed
