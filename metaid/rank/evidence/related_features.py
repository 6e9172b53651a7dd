"""Related features: other ions of the compound lend their spectra, and features with similar spectra their hits."""

from dataclasses import replace
from typing import Self, override

import numpy as np

from metaid.core.columns import Array, FloatArray, Ragged, offsets_of, pair_numbers
from metaid.rank.evidence.base import Column, Contenders, EvidenceKind, Shortlist
from metaid.rank.evidence.run import LEAST_ANCHOR, Relations, Run
from metaid.rank.scores.training_library import tanimoto
from metaid.related.ions import settle_ions
from metaid.related.links import ADDUCT, KINDS
from metaid.related.run import RunFeatures
from metaid.related.similar import Edges, find_similar

_SIBLING_WEIGHT = 0.5  # two ions of one compound mislead in partly the same way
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
        linked = RunFeatures(features.feature_id, method, apex_s, features.spectra, run.hypotheses, table)
        relations = Relations(*settle_ions(linked), find_similar(features.spectra))
        best = replace(run.best, confidence=run.best.confidence * (1 - relations.roles.elsewhere))
        return replace(run, best=best, relations=relations)

    @override
    @classmethod
    def fit(cls, run: Run) -> Self | None:
        return cls(run, run.relations) if run.relations else None

    def __init__(self, run: Run, relations: Relations) -> None:
        self._best, ions, similar = run.best, relations.ions, relations.similar
        count, precursor_mz = len(run.best), run.features.spectra.precursor_mz
        self._siblings, self._beliefs = _adjacent(ions.take(ions.kind == KINDS[ADDUCT]), count)
        useful = np.abs(precursor_mz[similar.first] - precursor_mz[similar.second]) > _SAME_MASS_DA
        useful &= ~np.isin(pair_numbers(similar.first, similar.second), pair_numbers(ions.first, ions.second))
        neighbours, cosines = _adjacent(similar.take(useful), count)
        trusted = run.best.confidence[neighbours.values] >= LEAST_ANCHOR
        self._neighbours, self._cosines = neighbours.where(trusted), cosines.where(trusted)
        grouped = f"{np.count_nonzero(relations.roles.group):,} share their compound with another"
        self.summary = "related features", f"{grouped}, and {len(similar):,} pairs have similar spectra"

    @override
    def score(self, shortlist: Shortlist) -> dict[str, FloatArray]:
        columns: dict[str, FloatArray] = {}
        terms = self._sibling_terms(shortlist)
        if np.abs(shortlist.hypothesis_support).max() > _LEAST_SUPPORT:
            terms.append(shortlist.hypothesis_support[shortlist.place])
        if terms:
            columns["ion_score"] = np.sum(terms, axis=0)
        if len(neighbours := self._neighbours[shortlist.feature]):
            weights = self._best.confidence[neighbours] * self._cosines[shortlist.feature]
            likeness = tanimoto(shortlist.pending["sketch"], self._best.pending["sketch"][neighbours])
            term = _NEIGHBOUR_WEIGHT * (likeness * weights).sum(axis=1) / np.maximum(1, weights.sum())
            columns["network_score"] = _centred(term, shortlist.chance)
        return columns

    def _sibling_terms(self, shortlist: Shortlist) -> list[FloatArray]:
        """For each other adduct of the compound, what its spectrum says of the candidates that the two share."""
        terms: list[FloatArray] = []
        for sibling, belief in zip(self._siblings[shortlist.feature], self._beliefs[shortlist.feature], strict=True):
            same = shortlist.key[:, None] == self._best.rival_key[sibling]
            if same.any():
                scores = self._best.rival_score[sibling]
                by_sibling = np.where(same, scores, scores.min()).max(axis=1)
                same_formula = np.isin(shortlist.place, shortlist.place[same.any(axis=1)])
                term = np.zeros(len(same_formula))
                weighted = _SIBLING_WEIGHT * belief * by_sibling[same_formula]
                term[same_formula] = _centred(weighted, shortlist.chance[same_formula])
                terms.append(term)
        return terms


def _centred(term: FloatArray, chance: FloatArray) -> FloatArray:
    """A term of the score, shifted so that it leaves the candidates' total chance as it is."""
    return term - np.logaddexp.reduce(term + np.log((chance + 1e-300) / (chance + 1e-300).sum()))


def _adjacent(edges: Edges, count: int) -> tuple[Ragged, Ragged]:
    """For each feature, the other ends of its edges, and their strengths."""
    ends = np.r_[edges.first, edges.second]
    order, offsets = np.argsort(ends, kind="stable"), offsets_of(np.bincount(ends, minlength=count))
    return Ragged(np.r_[edges.second, edges.first][order], offsets), Ragged(np.tile(edges.strength, 2)[order], offsets)
