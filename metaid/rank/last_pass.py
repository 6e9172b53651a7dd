"""The last pass of ranking: the run's prior, further evidence, confidence, each feature's formula, and its level."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metaid.core.columns import FloatArray, IntArray, Ragged
from metaid.core.named_columns import NamedColumns
from metaid.rank.batch import Batch
from metaid.rank.candidates import Candidates, LikelyBits, Outcomes, Pools
from metaid.rank.confidence.levels import assign_levels, has_likely_class
from metaid.rank.evidence.base import EvidenceKind, Shortlist
from metaid.rank.evidence.kinds import FURTHER, FURTHER_COLUMNS, active_kinds, run_wide_kinds
from metaid.rank.evidence.library import is_match
from metaid.rank.evidence.run import BestHits, Measured, Relations, Run, RunInputs, list_ions
from metaid.rank.first_pass import SHORTLIST
from metaid.rank.ranker import Ranker
from metaid.rank.run_prior import RunPrior
from metaid.rank.scores.prior import OF_MODEL, prior_scores
from metaid.rank.settings import Evidence, RankSettings
from metaid.related.ions import Roles
from metaid.related.run import IonHypotheses

_MOST_SUPPORT = 4.0  # that further evidence lends to, or takes from, the log odds that the compound is listed
_TERMS = {column.name for column in FURTHER_COLUMNS if column.is_term}


@dataclass(frozen=True)
class Conclusion:
    """What the last pass makes of a batch."""

    candidates: Candidates  # best first, with ties by InChIKey
    outcomes: Outcomes
    roles: Roles
    hypothesis_probability: FloatArray


@dataclass(frozen=True)
class _FeatureList:
    """One feature's candidates. `scores` is a view, to which further evidence is added."""

    feature: int  # a row of the batch
    rows: IntArray  # of the batch's candidates
    scores: FloatArray  # of the whole pool
    priors: FloatArray  # the part of each score that is the prior
    hypothesis_support: FloatArray


@dataclass(frozen=True)
class LastPass:
    ranker: Ranker
    prior: RunPrior
    bits: int  # of the model; the classes come after them
    evidence: Evidence
    fitted: Sequence[EvidenceKind] = ()
    relations: Relations | None = None

    @property
    def summary(self) -> list[tuple[str, str]]:
        return [("prior weights", self.prior.summary), *(kind.summary for kind in self.fitted)]

    def fit_to_run(self, batches: Iterable[Batch], inputs: RunInputs) -> Self:
        """Rank the whole run provisionally, and fit the run-wide evidence to its best hits."""
        if not (kinds := run_wide_kinds(self.evidence)):
            return self
        measured, ions, best = [], [], []
        for batch in batches:
            first = self.conclude(batch)
            measured.append(Measured.of(batch.features))
            ions.append(
                list_ions(
                    batch.features,
                    batch.hypotheses,
                    batch.pools,
                    first.hypothesis_probability,
                    batch.feature_rows.start,
                )
            )
            best.append(BestHits.of(first.candidates, len(batch.features)))
        run = Run(Measured.concatenate(measured), IonHypotheses.concatenate(ions), BestHits.concatenate(best), inputs)
        for kind in kinds:
            run = kind.revise(run)
        return replace(self, fitted=[fitted for kind in kinds if (fitted := kind.fit(run))], relations=run.relations)

    def conclude(self, batch: Batch) -> Conclusion:
        """Final scores and confidences for a batch's candidates, and each feature's formula and level."""
        pools, hypotheses, count = batch.pools, batch.hypotheses, len(batch.features)
        roles = self.relations.roles.take(batch.feature_rows) if self.relations else Roles.none(count)
        support = self.relations.support[batch.hypothesis_rows] if self.relations else np.zeros(len(hypotheses))
        is_shared = self.relations.is_shared[batch.hypothesis_rows] if self.relations else np.zeros(len(hypotheses))
        priors = pools.key.with_values(prior_scores(pools.traits.values.astype(np.float64), self.prior.weights))
        scores = priors.with_values(pools.spectrum_score.values + priors.values + pools.direct.values)
        candidates = replace(batch.candidates, further=self._annotate(batch.candidates, pools))
        candidate_starts = candidates.feature.searchsorted(np.arange(count + 1))
        hypothesis_starts = hypotheses.feature.searchsorted(np.arange(count + 1))
        chances, best, listed = np.zeros(len(hypotheses)), np.full(count, -1), np.zeros(count)
        for feature in np.flatnonzero(batch.is_searched).tolist():
            own = slice(*hypothesis_starts[feature : feature + 2])
            log_odds = hypotheses.score[own] + support[own]
            total = np.logaddexp.reduce(log_odds)
            chances[own] = np.exp(log_odds - total)
            if len(rows := np.arange(*candidate_starts[feature : feature + 2])):
                shift = total - np.logaddexp.reduce(hypotheses.score[own].astype(np.float64))
                own_list = _FeatureList(feature, rows, scores[feature], priors[feature], support[own] - shift)
                confidences = self._weigh(batch, candidates, own_list)
                # Where the compound is no candidate, the trees alone say what its formula is.
                chances[own] *= 1 - confidences.sum()
                chances[own] += np.bincount(pools.place[feature], confidences, own.stop - own.start)
                confidences *= 1 - roles.elsewhere[feature]
                candidates.confidence[rows] = confidences[candidates.member[rows]]
                listed[feature] = confidences.sum()
            best[feature] = own.start + (chances[own] + is_shared[own]).argmax()  # a group of ions has one formula
        scores = scores.with_values(scores.values.astype(np.float32))
        candidates.score[:] = scores.values[pools.rows_of(candidates)]
        candidates = candidates.take(
            np.lexsort((candidates.structure.skeletons, -candidates.score, candidates.feature))
        )
        probability = (np.append(chances, 0)[best] * (1 - roles.elsewhere)).astype(np.float32)
        return Conclusion(
            candidates, self._sum_up(batch, candidates, scores, best, probability, listed), roles, chances
        )

    def _annotate(self, candidates: Candidates, pools: Pools) -> FloatArray:
        """(candidates, FURTHER), with the columns that need no other feature."""
        traits, rows = pools.traits.values.astype(np.float64), pools.rows_of(candidates)
        plain = (pools.spectrum_score.values + prior_scores(traits, self.prior.plain_weights)).astype(np.float32)
        # Complex numbers sort by their real parts first: here by feature, and then best first.
        place = np.sort(pools.key.owners - 1j * plain).searchsorted(candidates.feature - 1j * plain[rows])
        columns = {
            "prior_score": prior_scores(traits[rows], self.prior.weights[:OF_MODEL]),
            "spectrum_rank": place - pools.key.offsets[candidates.feature] + 1.0,
        }
        for kind in active_kinds(self.evidence):
            columns |= kind.annotate(candidates, pools, self.prior)
        unknown = np.full(len(candidates), np.nan)
        return np.column_stack([columns.get(name, unknown) for name in FURTHER]).astype(np.float32)

    def _weigh(self, batch: Batch, candidates: Candidates, own: _FeatureList) -> FloatArray:
        """Add run-wide evidence to one feature's scores, and return the confidence of each member of its pool."""
        scores, member = own.scores, candidates.member
        before = scores - batch.pools.direct[own.feature]
        order, best = np.argsort(-before, kind="stable"), own.rows[before[member[own.rows]].argmax()]
        # Further evidence sharpens a list whether or not the compound is in it, so that is estimated first.
        listed = self.ranker.listed_log_odds(candidates.evidence[best], before[order], own.priors[order])
        short = own.rows[np.argsort(-scores[member[own.rows]], kind="stable")[:SHORTLIST]]
        added = self._score_shortlist(batch, candidates, own, short)
        scores += added.min()  # so that no other candidate overtakes one on the shortlist
        scores[member[short]] += added - added.min()
        scores[:] = scores.astype(np.float32)
        listed += np.clip(np.logaddexp.reduce(scores) - np.logaddexp.reduce(before), -_MOST_SUPPORT, _MOST_SUPPORT)
        order, best = np.argsort(-scores, kind="stable"), short[scores[member[short]].argmax()]
        is_matched = bool(is_match(candidates.pending["cosine"][best], candidates.pending["peaks"][best]))
        confidences = np.empty(len(scores))
        confidences[order] = self.ranker.confidences(
            candidates.evidence[best], scores[order], own.priors[order], listed, is_matched
        )
        return confidences

    def _score_shortlist(self, batch: Batch, candidates: Candidates, own: _FeatureList, rows: IntArray) -> FloatArray:
        """Fill in the run-wide columns of some rows of the candidates, and return the sum of their terms."""
        members = candidates.member[rows]
        shortlist = Shortlist(
            feature=batch.feature_rows.start + own.feature,
            pending=candidates.pending.take(rows),
            key=batch.pools.key[own.feature][members],
            place=batch.pools.place[own.feature][members],
            chance=np.exp(own.scores[members] - np.logaddexp.reduce(own.scores[members])),
            hypothesis_support=own.hypothesis_support,
        )
        added = np.zeros(len(rows))
        for kind in self.fitted:
            for name, column in kind.score(shortlist).items():
                candidates.further[rows, FURTHER.index(name)] = column
                if name in _TERMS:
                    added += np.nan_to_num(column)
        return added

    def _sum_up(
        self,
        batch: Batch,
        candidates: Candidates,
        scores: Ragged,
        best: IntArray,
        probability: FloatArray,
        listed: FloatArray,
    ) -> Outcomes:
        """`best` is each feature's most probable hypothesis, or -1, and `listed` the sum of its confidences."""
        pools = batch.pools
        nothing = LikelyBits(Ragged.of([[]], np.int32), Ragged.of([[]], np.float16))
        likely = LikelyBits.concatenate([batch.likely, nothing]).take(best)
        rt_s = batch.features.rt_s if self.evidence.same_method else np.full(len(best), np.nan)
        has_class = has_likely_class(likely, self.bits)
        level = assign_levels(candidates, listed, probability, has_class, rt_s, self.evidence.rt_tolerance_s)
        return Outcomes(
            hypothesis=best,
            probability=probability,
            level=np.where(best >= 0, level, 0).astype(np.int8),
            best_formula_found=pools.place.where(pools.place.values == 0).lengths > 0,
            likely_bit=likely.bit,
            likely_probability=likely.probability,
            key=pools.key,
            score=scores,
            familiarity=scores.with_values(pools.traits.values[:, :OF_MODEL].max(axis=1)),
        )


def cut(candidates: Candidates, settings: RankSettings) -> Candidates:
    """The candidates that the user asked to keep, without what only the last pass needed."""
    within = candidates.ranks <= (settings.top or len(candidates))
    return replace(candidates, pending=NamedColumns()).take(within & (candidates.confidence >= settings.min_confidence))
