"""Related features: other ions of the compound lend their spectra, and features with similar spectra their hits."""

from dataclasses import replace
from typing import Self, override

import numpy as np

from metaid.core.columns import Array, FloatArray, IntArray, Ragged, best_of_each, offsets_of
from metaid.rank.evidence.base import Column, Contenders, EvidenceKind, Shortlist
from metaid.rank.evidence.run import LEAST_ANCHOR, Relations, Run
from metaid.rank.scores.training_library import tanimoto
from metaid.related.ions import settle_ions
from metaid.related.run import RunFeatures
from metaid.related.similar import Edges, find_similar

_SIBLING_WEIGHT = 0.5  # of each further spectrum: two ions of one compound mislead in partly the same way
_NEIGHBOUR_WEIGHT = 10.0  # on a neighbour's confidence, times the likeness of its hit
_SAME_MASS_DA = 0.02  # a neighbour of equal mass repeats the feature's own spectrum, and its mistakes
_LEAST_SUPPORT = 1e-3  # less is not worth a cell in the table


class RelatedEvidence(EvidenceKind):
    """Both terms only reorder a feature's candidates: they leave its total chance as it is."""

    columns = (
        Column("ion_score", "From other ions of the compound", is_term=True),
        Column("network_score", "From features with similar spectra", is_term=True),
    )

    @override
    @classmethod
    def prepare(cls, contenders: Contenders) -> dict[str, Array]:
        return {"sketch": contenders.sketch}

    @override
    @classmethod
    def revise(cls, run: Run) -> Run:
        """Link the features. The hit of one that proves to be an isotope or a fragment loses its confidence."""
        features, table = run.features, run.inputs.table
        method = np.unique(features.method, return_inverse=True)[1]
        apex_s = np.where(np.isnan(features.rt_s), np.nan, table.rt_s) if table else features.rt_s
        intensities = features.intensities.comparable(np.unique(features.source, return_inverse=True)[1])
        ions = settle_ions(
            RunFeatures(features.feature_id, method, apex_s, features.spectra, intensities, run.hypotheses, table)
        )
        relations = Relations(ions.support, ions.roles, ions.edges, find_similar(features.spectra), ions.shared)
        best = replace(run.best, confidence=run.best.confidence * (1 - relations.roles.elsewhere))
        rt_s = features.rt_s.copy()
        for rows in ions.shared:  # a compound has one time, so that retention favours one structure for all its ions
            rt_s[run.hypotheses.feature[rows]] = rt_s[run.hypotheses.feature[rows[0]]]
        return replace(run, features=replace(features, rt_s=rt_s), best=best, relations=relations)

    @override
    @classmethod
    def fit(cls, run: Run) -> Self | None:
        return cls(run, run.relations) if run.relations else None

    def __init__(self, run: Run, relations: Relations) -> None:
        self._best, self._hypotheses, similar = run.best, run.hypotheses, relations.similar
        count, precursor_mz = len(run.best), run.features.spectra.precursor_mz
        self._shared = {feature: rows for rows in relations.shared for feature in run.hypotheses.feature[rows].tolist()}

        # The ions of a compound must reach one answer, so they pool their neighbours under the first of them.
        self._compound = np.arange(count)
        for feature, rows in self._shared.items():
            self._compound[feature] = run.hypotheses.feature[rows[0]]
        group = relations.roles.group
        useful = np.abs(precursor_mz[similar.first] - precursor_mz[similar.second]) > _SAME_MASS_DA
        useful &= (group[similar.first] != group[similar.second]) | (group[similar.first] == "")
        neighbours, cosines = _adjacent(similar.take(useful), self._compound)
        trusted = run.best.confidence[neighbours.values] >= LEAST_ANCHOR
        self._neighbours, self._cosines = neighbours.where(trusted), cosines.where(trusted)
        grouped = f"{np.count_nonzero(group):,} share their compound with another"
        self.summary = "related features", f"{grouped}, and {len(similar):,} pairs have similar spectra"

    @override
    def score(self, shortlist: Shortlist) -> dict[str, FloatArray]:
        columns: dict[str, FloatArray] = {}
        terms = self._pool_spectra(shortlist)
        if np.abs(shortlist.hypothesis_support).max() > _LEAST_SUPPORT:
            terms.append(shortlist.hypothesis_support[shortlist.place])
        if terms:
            columns["ion_score"] = np.sum(terms, axis=0)
        compound = self._compound[shortlist.feature]
        if len(neighbours := self._neighbours[compound]):
            weights = self._best.confidence[neighbours] * self._cosines[compound]
            likeness = tanimoto(shortlist.pending["sketch"], self._best.pending["sketch"][neighbours])
            term = _NEIGHBOUR_WEIGHT * (likeness * weights).sum(axis=1) / np.maximum(1, weights.sum())
            columns["network_score"] = _centred(term, shortlist.chance)
        return columns

    def _pool_spectra(self, shortlist: Shortlist) -> list[FloatArray]:
        """The term, if any, that turns the feature's own scores into the joint scores of its compound's ions."""
        hypotheses, shared = self._hypotheses, self._shared.get(shortlist.feature, ())
        scored = [row for row in shared if len(hypotheses.structure_key[row])]
        own = [row for row in scored if hypotheses.feature[row] == shortlist.feature]
        if not own or len(scored) == 1:
            return []
        is_of_formula = shortlist.place == own[0] - hypotheses.feature.searchsorted(shortlist.feature)
        if not is_of_formula.any():
            return []
        scores = {row: self._look_up(row, shortlist.key[is_of_formula]) for row in scored}
        joint = np.mean(list(scores.values()), axis=0) * (1 + _SIBLING_WEIGHT * (len(scored) - 1))
        term = np.zeros(len(is_of_formula))
        term[is_of_formula] = _centred(joint - scores[own[0]], shortlist.chance[is_of_formula])
        return [term]

    def _look_up(self, hypothesis: int, keys: IntArray) -> FloatArray:
        """The scores of some structures under a hypothesis. One that is not among its best gets the lowest of those."""
        scores = self._hypotheses.structure_score[hypothesis].astype(np.float64)
        return np.where(keys[:, None] == self._hypotheses.structure_key[hypothesis], scores, scores.min()).max(axis=1)


def _centred(term: FloatArray, chance: FloatArray) -> FloatArray:
    """A term of the score, shifted so that it leaves the candidates' total chance as it is."""
    return term - np.logaddexp.reduce(term + np.log((chance + 1e-300) / (chance + 1e-300).sum()))


def _adjacent(edges: Edges, owner: IntArray) -> tuple[Ragged, Ragged]:
    """For each feature, the other ends of the edges of all the features that it owns, and their strengths."""
    ends, others = owner[np.r_[edges.first, edges.second]], np.r_[edges.second, edges.first]
    strengths = np.tile(edges.strength, 2)
    best = best_of_each(strengths, ends, others)
    offsets = offsets_of(np.bincount(ends[best], minlength=len(owner)))
    return Ragged(others[best], offsets), Ragged(strengths[best], offsets)
