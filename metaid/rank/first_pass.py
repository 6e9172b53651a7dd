"""The first pass of ranking: each feature's candidates by its own spectrum, with what the last pass will need."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from metaid.core.columns import Array, Ragged, texts
from metaid.fingerprints.structures import Structures
from metaid.properties.cross_section import CrossSections
from metaid.properties.regression import Regressor
from metaid.rank.candidates import FURTHER, Candidates, Clues, Pools, short_keys
from metaid.rank.evidence.library import Matches
from metaid.rank.ranker import Scorer
from metaid.rank.scores.fusion import PRIOR_TRAITS, terms_of
from metaid.rank.scores.prior import contenders
from metaid.rank.scores.spectrum import SPECTRUM_EVIDENCE, Queries, ScoredPairs, SpectrumScorer
from metaid.spectra.features import Features

SHORTLIST = 50  # further evidence reorders so many of a feature's best candidates


@dataclass(frozen=True)
class Context:
    """What the user knows of some structures, and of some features."""

    suspect: Array  # bool, for each structure
    count: Array  # for each structure: the logarithm of one more than its value in the column for the prior
    matches: Matches
    is_timed: Array  # bool, for each feature: whether retention will be weighed
    has_ccs: Array  # likewise


@dataclass(frozen=True)
class FirstPass:
    witnesses: SpectrumScorer
    scorer: Scorer
    retention: Regressor
    cross_sections: CrossSections

    def score(
        self, queries: Queries, structures: Structures, context: Context, top: int, listed: bool
    ) -> tuple[Candidates, Pools]:
        """The candidates that may end among the `top` or on the shortlist, and the scores of all.

        With `listed`, a feature is scored only against the structures whose `lists` name it.
        """
        pairs, spectrum = self._weigh(queries, structures, listed)
        owners, skeletons = spectrum.owners, structures.skeletons[pairs.structure]
        match = _find_matches(context.matches, owners, skeletons)
        direct = np.append(context.matches.log_ratios, 0)[match].astype(np.float16)
        of_context = context.suspect[pairs.structure], context.count[pairs.structure], match >= 0
        traits = np.column_stack([terms_of(pairs.evidence, PRIOR_TRAITS), *of_context]).astype(np.float16)
        place = (pairs.hypothesis - queries.hypotheses.feature.searchsorted(owners)).astype(np.int16)
        pools = Pools(spectrum, *map(spectrum.with_values, (short_keys(skeletons), place, traits, direct)))
        needed = top and max(top, SHORTLIST)
        lists = zip(spectrum.with_values(spectrum.values + direct), pools.traits, strict=True)
        rows = np.flatnonzero(np.concatenate([[], *(contenders(s, t.astype(np.float32), needed) for s, t in lists)]))
        pairs, feature, own = pairs.take(rows), owners[rows], spectrum.values[rows]
        matched = (context.matches.cosine, context.matches.peaks.astype(np.float32), context.matches.rt_s)
        cosine, peaks, rt_s = (np.append(column, np.float32(np.nan))[match[rows]] for column in matched)
        heads, ccs = self._predict(structures, pairs, context.is_timed[feature], context.has_ccs[feature])
        sketch = structures.fingerprints.sketches()[pairs.structure]
        clues = Clues(rows - spectrum.offsets[feature], heads, ccs, cosine, peaks, rt_s, sketch)
        structure = replace(structures, graph=None, fingerprint=None).take(pairs.structure)
        further = np.full((len(rows), len(FURTHER)), np.nan, np.float32)
        scored = own, own, 0 * own, pairs.evidence, further
        return Candidates(feature, pairs.hypothesis, pairs.adduct, *scored, structure, clues), pools

    def _weigh(self, queries: Queries, structures: Structures, listed: bool) -> tuple[ScoredPairs, Ragged]:
        """Each structure once for a feature, under its better hypothesis."""
        none = np.zeros(0, np.int64)
        lists, scores = [ScoredPairs(none, none, texts([]), np.zeros((0, len(SPECTRUM_EVIDENCE)), np.float32))], []
        allowed = _own_lists(queries.features, structures) if listed else None
        for pairs in self.witnesses.weigh(queries, structures, allowed):
            own = self.scorer.spectrum_scores(pairs.evidence)
            order = np.argsort(-own, kind="stable")
            order = order[np.unique(pairs.structure[order], return_index=True)[1]]
            lists.append(pairs.take(order))
            scores.append(own[order])
        return ScoredPairs.concatenate(lists), Ragged.of(scores, np.float32)

    def _predict(
        self, structures: Structures, pairs: ScoredPairs, is_timed: Array, has_ccs: Array
    ) -> tuple[Array, Array]:
        heads = np.full((len(pairs), self.retention.weights.shape[1]), np.nan, np.float32)
        distinct, rows = np.unique(pairs.structure[is_timed], return_inverse=True)
        heads[is_timed] = self.retention.predict(structures.take(distinct))[rows]
        ccs = np.full(len(pairs), np.nan, np.float32)
        ccs[has_ccs] = self.cross_sections.predict(structures.take(pairs.structure[has_ccs]), pairs.adduct[has_ccs])
        return heads, ccs


def _find_matches(matches: Matches, features: Array, skeletons: Array) -> Array:
    """Each candidate's row of the matches, or -1."""
    rows = {key: row for row, key in enumerate(zip(matches.feature, matches.inchikey.astype("S14"), strict=True))}
    if not rows:
        return np.full(len(features), -1)
    return np.array([rows.get(key, -1) for key in zip(features, skeletons, strict=True)], np.int64)


def _own_lists(features: Features, structures: Structures) -> Callable[[int, Array], Array]:
    lists = [{tuple(pair) for pair in json.loads(cell or "[]")} for cell in structures.lists]

    def allowed(feature: int, rows: Array) -> Array:
        keys = {(source, features.feature_id[feature]) for source in ("", features.source[feature])}
        return np.array([not keys.isdisjoint(lists[row]) for row in rows], bool)

    return allowed
