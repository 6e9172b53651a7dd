"""Kinds that are fitted to a whole run, from its best hits at first sight: time, cross section, and neighbours."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import Array, Ragged, Table, offsets_of, pair_numbers
from metaid.rank.candidates import Candidates, Clues, short_keys
from metaid.rank.evidence.agreement import Gradient, fit_bias, log_density
from metaid.rank.last_pass import Shortlist
from metaid.rank.scores.training_library import tanimoto
from metaid.related.links import ADDUCT, KINDS
from metaid.related.similar import Edges

_LEAST_ANCHOR = 0.15  # confidence
_STANDARD_ANCHOR = 0.98
_MOST_TERM = 5.0
_OFF_STANDARD = 0.03  # how often a compound misses its standard's time: a stereoisomer, or a mistake
_LEAST_CHECKS = 3  # sure hits that are standards, from which those can prove to be of another method
_KEPT_RIVALS = 12
_SIBLING_WEIGHT = 0.5  # two ions of one compound mislead in partly the same way
_NEIGHBOUR_WEIGHT = 10.0  # on a neighbour's confidence, times the likeness of its hit
_SAME_MASS_DA = 0.02  # a neighbour of equal mass repeats the feature's own spectrum, and its mistakes


@dataclass(frozen=True)
class Sightings(Table):
    """One row for each feature: its best hit at first sight. With no hit, the confidence is 0."""

    confidence: Array
    key: Array  # uint32: see `short_keys`
    clues: Clues
    rival_key: Ragged  # its best few candidates, the hit among them
    rival_score: Ragged  # their `spectrum_score`s

    @classmethod
    def of(cls, candidates: Candidates, count: int) -> Self:
        rivals = candidates.ranks <= _KEPT_RIVALS
        offsets = offsets_of(np.bincount(candidates.feature[rivals], minlength=count))
        keys = Ragged(short_keys(candidates.structure.skeletons[rivals]), offsets)
        rows = np.where(keys.lengths > 0, candidates.feature.searchsorted(np.arange(count)), -1)

        def of_best(column: Array) -> Array:
            return np.concatenate([column, np.zeros((1, *column.shape[1:]), column.dtype)])[rows]

        clues = Clues(**{name: of_best(column) for name, column in candidates.pending.columns().items()})
        key = np.append(keys.values, np.uint32(0))[offsets[:-1]]
        return cls(
            of_best(candidates.confidence), key, clues, keys, keys.with_values(candidates.spectrum_score[rivals])
        )

    def anchors(self, rows: Array) -> tuple[Array, Array]:
        """Those of `rows` with some confidence, and how much: features with the same hit share theirs."""
        rows = rows[self.confidence[rows] >= _LEAST_ANCHOR]
        _, number, repeats = np.unique(self.key[rows], return_inverse=True, return_counts=True)
        return rows, self.confidence[rows] / np.sqrt(repeats[number])


@dataclass(frozen=True)
class Standards(Table):
    key: Array  # uint32: see `short_keys`
    rt_s: Array
    retention: Array  # float32 (standards, heads of the retention model); NaN for those that are no anchors


class Retention:
    """Each method has its own mapping, or none."""

    def __init__(self, rt_s: Array, method: Array, seen: Sightings, standards: Standards, tolerance_s: float) -> None:
        self._rt_s, self._method, self._tolerance_s = rt_s, method, tolerance_s
        self._times: defaultdict[int, list[float]] = defaultdict(list)
        for key, time in zip(standards.key.tolist(), standards.rt_s.tolist(), strict=True):
            self._times[key].append(time)
        self.gradients: dict[int, Gradient] = {}
        self.spans_s: dict[int, float] = {}  # of the methods that the standards belong to
        self.foreign: list[int] = []  # the methods that they do not belong to
        anchored = standards.take(np.isfinite(standards.retention[:, 0]))
        for number, rows in _group(method, np.isfinite(rt_s)).items():
            anchors, confidence = seen.anchors(rows)
            misses = self._misses(seen.key[anchors[confidence >= 0.5]], rt_s[anchors[confidence >= 0.5]])
            is_foreign = np.isfinite(misses).sum() >= _LEAST_CHECKS and np.nanmedian(misses) > 2 * tolerance_s
            own = anchored.take(slice(0 if is_foreign else None))
            times = np.r_[rt_s[rows], own.rt_s]
            if is_foreign:
                self.foreign.append(number)
            elif len(standards):
                self.spans_s[number] = max(float(np.ptp(times)), 20 * tolerance_s)
            if gradient := Gradient.fit(
                np.concatenate([seen.clues.retention[anchors], own.retention]),
                np.r_[rt_s[anchors], own.rt_s],
                np.r_[confidence, np.full(len(own), _STANDARD_ANCHOR)],
                (times.min(), times.max()),
            ):
                self.gradients[number] = gradient

    def __call__(self, shortlist: Shortlist) -> dict[str, Array]:
        measured, method = self._rt_s[shortlist.feature], self._method[shortlist.feature]
        if np.isnan(measured) or not (method in self.gradients or method in self.spans_s):
            return {}
        predicted, score = np.full((2, len(shortlist.key)), np.nan)
        if gradient := self.gradients.get(method):
            predicted = gradient.predict(shortlist.clues.retention)
            score, null = gradient.line.log_ratios(
                measured - predicted, shortlist.chance, gradient.spread(shortlist.clues.retention)
            )
        if method in self.spans_s:
            null = null if gradient else log_density(np.zeros(1), self.spans_s[method] / 3)[0]
            known = self._nearest(shortlist.key, np.full(len(score), measured))
            ratio = np.exp(np.minimum(log_density(measured - known, self._tolerance_s / 2) - null, _MOST_TERM))
            score = np.where(np.isnan(known), score, np.log(ratio + _OFF_STANDARD))
            predicted = np.where(np.isnan(known), predicted, known)
        return {"predicted_rt_s": predicted, "rt_score": np.clip(score, -_MOST_TERM, _MOST_TERM)}

    def _nearest(self, keys: Array, rt_s: Array) -> Array:
        """Of each structure's standards, the time that is nearest; NaN without one."""
        times = (np.array(self._times.get(key, [np.nan])) for key in keys.tolist())
        return np.array([own[np.abs(own - time).argmin()] for own, time in zip(times, rt_s, strict=True)])

    def _misses(self, keys: Array, rt_s: Array) -> Array:
        return np.abs(self._nearest(keys, rt_s) - rt_s)


class CrossSection:
    """Each file has its own bias and scatter."""

    def __init__(self, ccs: Array, source: Array, seen: Sightings, model_error: float) -> None:
        self._ccs, self._source, self.lines = ccs, source, {}
        for number, rows in _group(source, np.isfinite(ccs)).items():
            anchors, confidence = seen.anchors(rows[seen.clues.ccs[rows] > 0])
            self.lines[number] = fit_bias(np.log(ccs[anchors] / seen.clues.ccs[anchors]), confidence, model_error)

    def __call__(self, shortlist: Shortlist) -> dict[str, Array]:
        measured, predicted = self._ccs[shortlist.feature], shortlist.clues.ccs
        if np.isnan(measured) or np.isnan(predicted).any():
            return {}
        line = self.lines[self._source[shortlist.feature]]
        score, _ = line.log_ratios(np.log(measured / predicted) - line.coefficients[0], shortlist.chance)
        return {"predicted_ccs": predicted, "ccs_score": np.clip(score, -_MOST_TERM, _MOST_TERM)}


class Neighbours:
    """Other ions of the compound lend their spectra, and similar spectra their hits. Both only reorder candidates."""

    def __init__(self, ions: Edges, similar: Edges, precursor_mz: Array, seen: Sightings) -> None:
        self._seen, count = seen, len(seen)
        self._siblings = _adjacent(ions.take(ions.kind == KINDS[ADDUCT]), count)
        useful = np.abs(precursor_mz[similar.first] - precursor_mz[similar.second]) > _SAME_MASS_DA
        useful &= ~np.isin(pair_numbers(similar.first, similar.second), pair_numbers(ions.first, ions.second))
        others, cosine = _adjacent(similar.take(useful), count)
        trusted = seen.confidence[others.values] >= _LEAST_ANCHOR
        self._neighbours = others.where(trusted), cosine.where(trusted)

    def __call__(self, shortlist: Shortlist) -> dict[str, Array]:
        seen, columns = self._seen, dict[str, Array]()
        for other, belief in zip(*(column[shortlist.feature] for column in self._siblings), strict=True):
            same = shortlist.key[:, None] == seen.rival_key[other]
            if same.any():
                theirs = np.where(same, seen.rival_score[other], seen.rival_score[other].min()).max(axis=1)
                among = np.isin(shortlist.place, shortlist.place[same.any(axis=1)])
                term = np.zeros(len(among))
                term[among] = _centred(_SIBLING_WEIGHT * belief * theirs[among], shortlist.chance[among])
                columns["ion_score"] = columns.get("ion_score", 0) + term
        others, cosine = (column[shortlist.feature] for column in self._neighbours)
        if len(others):
            say = seen.confidence[others] * cosine
            likeness = tanimoto(shortlist.clues.sketch, seen.clues.sketch[others])
            term = _NEIGHBOUR_WEIGHT * (likeness * say).sum(axis=1) / max(1, say.sum())
            columns["network_score"] = _centred(term, shortlist.chance)
        return columns


def _centred(term: Array, chance: Array) -> Array:
    """So that it leaves the candidates' total chance as it is."""
    return term - np.logaddexp.reduce(term + np.log((chance + 1e-300) / (chance + 1e-300).sum()))


def _group(numbers: Array, wanted: Array) -> dict[int, Array]:
    rows = np.flatnonzero(wanted)
    rows = rows[np.argsort(numbers[rows], kind="stable")]
    distinct, starts = np.unique(numbers[rows], return_index=True)
    return dict(zip(distinct.tolist(), np.split(rows, starts[1:]), strict=False))


def _adjacent(edges: Edges, count: int) -> tuple[Ragged, Ragged]:
    """For each feature, the other ends of its edges, and their strengths."""
    ends = np.r_[edges.first, edges.second]
    order, offsets = np.argsort(ends, kind="stable"), offsets_of(np.bincount(ends, minlength=count))
    return Ragged(np.r_[edges.second, edges.first][order], offsets), Ragged(np.tile(edges.strength, 2)[order], offsets)
