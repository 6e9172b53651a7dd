"""The last pass of ranking: the run's prior, further evidence, confidence, each feature's formula, and its level."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metaid.core.columns import Array, Ragged
from metaid.evaluation.metrics import SURE
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.rank.candidates import FURTHER, FURTHER_SCORES, Candidates, Clues, LikelyBits, Outcomes, Pools
from metaid.rank.evidence.library import is_match
from metaid.rank.first_pass import SHORTLIST
from metaid.rank.ranker import Ranker
from metaid.rank.scores.prior import OF_MODEL, SUSPECT, prior_scores
from metaid.rank.settings import RankSettings

_MOST_SUPPORT = 4.0  # that further evidence lends to, or takes from, the log odds that the compound is listed
_LIKELY, _LIKELY_CLASS = 0.5, 0.8


@dataclass(frozen=True)
class Shortlist:
    """One feature's best candidates before further evidence, best first."""

    feature: int  # a row of the whole run
    clues: Clues
    key: Array
    place: Array
    chance: Array  # adds up to one


Witness = Callable[[Shortlist], Mapping[str, Array]]  # gives some columns of FURTHER


@dataclass(frozen=True)
class Case:
    """Consecutive features after the first pass."""

    start: int  # the first one's row in the whole run
    hypotheses: Hypotheses
    likely: LikelyBits
    candidates: Candidates
    pools: Pools
    hypothesis_support: Array  # for each hypothesis, the log of the factor by which other features favour it
    elsewhere: Array  # for each feature, the probability that it is none of its hypotheses
    rt_s: Array  # for each feature; NaN unless the library's times are from the same method
    is_skipped: Array  # for each feature, whether it is ruled out in spite of its hypotheses


@dataclass(frozen=True)
class Judge:
    ranker: Ranker
    weights: Array  # of all the prior's traits
    plain_weights: Array  # of the model's traits, as the run would have them without context
    bits: int  # the classes come after them
    rt_tolerance_s: float
    witnesses: Sequence[Witness] = ()

    def conclude(self, case: Case) -> tuple[Candidates, Outcomes, Array]:
        """Sorted candidates, with ties by InChIKey; the features' outcomes; and each hypothesis's probability."""
        pools, traits = case.pools, case.pools.traits.values.astype(np.float64)
        priors = pools.key.with_values(prior_scores(traits, self.weights))
        scores = priors.with_values(pools.spectrum_score.values + priors.values + pools.direct.values)
        candidates = replace(case.candidates, further=self._own_columns(case, traits))
        ends, firsts = (t.feature.searchsorted(np.arange(len(pools) + 1)) for t in (candidates, case.hypotheses))
        chances, best = np.zeros(len(case.hypotheses)), np.full(len(pools), -1)
        listed, level = np.zeros(len(pools)), np.zeros(len(pools), np.int8)
        for feature in np.flatnonzero((np.diff(firsts) > 0) & ~case.is_skipped).tolist():
            own, rows = slice(firsts[feature], firsts[feature + 1]), np.arange(ends[feature], ends[feature + 1])
            by_trees = case.hypotheses.score[own] + case.hypothesis_support[own]
            shift = np.logaddexp.reduce(by_trees) - np.logaddexp.reduce(case.hypotheses.score[own].astype(np.float64))
            chances[own] = np.exp(by_trees - np.logaddexp.reduce(by_trees))
            if len(rows):
                by_ions = case.hypothesis_support[own] - shift
                confidences = self._weigh(case, feature, candidates, rows, scores[feature], priors[feature], by_ions)
                # Where the compound is no candidate, the trees alone say what its formula is.
                chances[own] *= 1 - confidences.sum()
                chances[own] += np.bincount(pools.place[feature], confidences, own.stop - own.start)
                confidences *= 1 - case.elsewhere[feature]
                candidates.confidence[rows] = confidences[candidates.pending.member[rows]]
                listed[feature] = confidences.sum()
            best[feature] = own.start + chances[own].argmax()
        scores = scores.with_values(scores.values.astype(np.float32))
        candidates.score[:] = scores.values[scores.offsets[candidates.feature] + candidates.pending.member]
        order = np.lexsort((candidates.structure.skeletons, -candidates.score, candidates.feature))
        candidates = candidates.take(order)
        nothing = LikelyBits(Ragged.of([[]], np.int32), Ragged.of([[]], np.float16))
        bits = LikelyBits.concatenate([case.likely, nothing]).take(best)
        probability = (np.append(chances, 0)[best] * (1 - case.elsewhere)).astype(np.float32)
        level[best >= 0] = self._levels(case, candidates, listed, probability, bits)[best >= 0]
        found = pools.place.where(pools.place.values == 0).lengths > 0
        familiarity = scores.with_values(pools.traits.values[:, :OF_MODEL].max(axis=1))
        outcomes = Outcomes(best, probability, level, found, bits.bit, bits.probability, pools.key, scores, familiarity)
        return candidates, outcomes, chances

    def _own_columns(self, case: Case, traits: Array) -> Array:
        """The columns of FURTHER that need no other feature."""
        candidates, pools, clues = case.candidates, case.pools, case.candidates.pending
        members = pools.key.offsets[candidates.feature] + clues.member
        plain = pools.spectrum_score.values + prior_scores(traits, self.plain_weights)
        ordered = np.sort(pools.key.owners - 1j * plain.astype(np.float32))  # by feature, then best first
        place = ordered.searchsorted(candidates.feature - 1j * plain[members].astype(np.float32))
        own, of_model = traits[members], prior_scores(traits[members], self.weights[:OF_MODEL])
        of_context = prior_scores(own, self.weights) - of_model
        columns = {
            "prior_score": of_model,
            "context_score": np.where(own[:, OF_MODEL:].any(axis=1), of_context, np.nan),
            "library_score": np.where(np.isnan(clues.cosine), np.nan, pools.direct.values[members]),
            "spectrum_rank": place - pools.key.offsets[candidates.feature] + 1,
            "suspect": np.where(own[:, SUSPECT], 1, np.nan),
            "library_cosine": clues.cosine,
            "library_peaks": clues.peaks,
        }
        return np.column_stack([columns.get(name, np.nan * of_model) for name in FURTHER]).astype(np.float32)

    def _weigh(
        self,
        case: Case,
        feature: int,
        candidates: Candidates,
        rows: Array,
        scores: Array,
        priors: Array,
        by_ions: Array,
    ) -> Array:
        """Adds further evidence to a pool's `scores` and to its candidates' columns. Returns the pool's confidences."""
        clues, before = candidates.pending, scores - case.pools.direct[feature]
        order, best = np.argsort(-before, kind="stable"), rows[before[clues.member[rows]].argmax()]
        # Further evidence sharpens a list whether or not the compound is in it, so that is judged before.
        listed = self.ranker.listed_log_odds(candidates.evidence[best], before[order], priors[order])
        short = rows[np.argsort(-scores[clues.member[rows]], kind="stable")[:SHORTLIST]]
        members = clues.member[short]
        chance = np.exp(scores[members] - np.logaddexp.reduce(scores[members]))
        key, place = case.pools.key[feature][members], case.pools.place[feature][members]
        shortlist, added = Shortlist(case.start + feature, clues.take(short), key, place, chance), np.zeros(len(short))
        columns = {name: column for witness in self.witnesses for name, column in witness(shortlist).items()}
        if np.abs(by_ions).max() > 1e-3:
            columns["ion_score"] = columns.get("ion_score", 0) + by_ions[place]
        for name, column in columns.items():
            candidates.further[short, FURTHER.index(name)] = column
            added += np.nan_to_num(column) if name in FURTHER_SCORES else 0
        scores += added.min()  # so that no other candidate overtakes one on the shortlist
        scores[members] += added - added.min()
        scores[:] = scores.astype(np.float32)
        support = np.logaddexp.reduce(scores) - np.logaddexp.reduce(before)
        listed += np.clip(support, -_MOST_SUPPORT, _MOST_SUPPORT)
        order, best = np.argsort(-scores, kind="stable"), short[scores[members].argmax()]
        is_matched, confidences = bool(is_match(clues.cosine[best], clues.peaks[best])), np.empty(len(scores))
        confidences[order] = self.ranker.confidences(
            candidates.evidence[best], scores[order], priors[order], listed, is_matched
        )
        return confidences

    def _levels(self, case: Case, candidates: Candidates, listed: Array, probability: Array, bits: LikelyBits) -> Array:
        """Schymanski et al. 2014: a standard, a library spectrum, candidates or a class, a formula, a mass."""
        has_class = bits.bit.where((bits.bit.values >= self.bits) & (bits.probability.values >= _LIKELY_CLASS)).lengths
        is_tentative = (listed >= _LIKELY) | ((has_class > 0) & (probability >= _LIKELY))
        level = np.select([is_tentative, probability >= SURE], [3, 4], 5)
        clues = candidates.pending
        matched = (candidates.ranks == 1) & (candidates.confidence >= _LIKELY) & is_match(clues.cosine, clues.peaks)
        apart_s = np.abs(case.rt_s[candidates.feature[matched]] - clues.library_rt_s[matched])
        # With the method's own time far off, the match is more likely an isomer.
        level[candidates.feature[matched]] = np.select([np.isnan(apart_s), apart_s <= self.rt_tolerance_s], [2, 1], 3)
        return level


def cut(candidates: Candidates, settings: RankSettings) -> Candidates:
    within = candidates.ranks <= (settings.top or len(candidates))
    return replace(candidates, clues=None).take(within & (candidates.confidence >= settings.min_confidence))
