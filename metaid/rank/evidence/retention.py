"""Retention time: a candidate's predicted elution, mapped onto the run, or a standard's own time."""

import logging
from collections import defaultdict
from typing import Self, override

import numpy as np

from metaid.core.columns import Array, FloatArray, IntArray
from metaid.rank.evidence.agreement import Gradient, log_density
from metaid.rank.evidence.base import MOST_TERM, Column, Contenders, EvidenceKind, Shortlist
from metaid.rank.evidence.run import Run, group_rows, join_some

log = logging.getLogger(__name__)

_STANDARD_ANCHOR = 0.98  # a standard's weight, beside the confidence of a hit
_OFF_STANDARD = 0.03  # how often a compound misses its standard's time: a stereoisomer, or a mistake
_LEAST_CHECKS = 3  # so many likely hits must be standards, to show that the standards are from another method
_LIKELY = 0.5


class RetentionEvidence(EvidenceKind):
    """Each chromatographic method of the run has its own mapping from the model's index to times, or none."""

    columns = (
        Column("rt_score", "From the retention time", is_term=True),
        Column("predicted_rt_s", "Expected retention time, s", higher_is_better=False),
    )

    @override
    @classmethod
    def prepare(cls, contenders: Contenders) -> dict[str, Array]:
        model = contenders.models.retention
        is_timed = np.isfinite(contenders.features.rt_s[contenders.feature]) | ("rt_s" in contenders.tabled)
        heads = np.full((len(is_timed), model.weights.shape[1]), np.nan, np.float32)
        distinct, rows = np.unique(contenders.structure[is_timed], return_inverse=True)
        heads[is_timed] = model.predict(contenders.structures.take(distinct))[rows]
        return {"retention": heads}

    @override
    @classmethod
    def fit(cls, run: Run) -> Self | None:
        return cls(run) if np.isfinite(run.features.rt_s).any() else None

    def __init__(self, run: Run) -> None:
        self._rt_s, self._method = run.features.rt_s, run.features.method
        self._tolerance_s = run.inputs.rt_tolerance_s
        self._standard_times: defaultdict[int, list[float]] = defaultdict(list)
        for key, time in zip(run.inputs.standards.key.tolist(), run.inputs.standards.rt_s.tolist(), strict=True):
            self._standard_times[key].append(time)
        self._gradients: dict[str, Gradient] = {}
        self._spans_s: dict[str, float] = {}  # of the methods that the standards belong to
        for method, rows in group_rows(self._method, np.isfinite(self._rt_s)).items():
            self._fit_method(run, method, rows)
        fitted = [f"{method} within about {gradient.line.scale:.0f} s" for method, gradient in self._gradients.items()]
        line = f"predicted for {join_some(fitted)}" if fitted else "too few sure hits follow the predicted order"
        self.summary = "retention", line

    def _fit_method(self, run: Run, method: str, rows: IntArray) -> None:
        anchors, confidence = run.best.anchors(rows)
        standards = run.inputs.standards
        likely = anchors[confidence >= _LIKELY]
        misses_s = np.abs(self._nearest_standard(run.best.key[likely], self._rt_s[likely]) - self._rt_s[likely])
        is_foreign = np.isfinite(misses_s).sum() >= _LEAST_CHECKS and np.nanmedian(misses_s) > 2 * self._tolerance_s
        anchoring = standards.take(np.isfinite(standards.retention[:, 0]) & (not is_foreign))
        times = np.r_[self._rt_s[rows], anchoring.rt_s]
        if is_foreign:
            log.warning("%s: its sure hits elute far from their standards, so those are not used.", method)
        elif len(standards):
            self._spans_s[method] = max(float(np.ptp(times)), 20 * self._tolerance_s)
        gradient = Gradient.fit(
            np.concatenate([run.best.pending["retention"][anchors], anchoring.retention]),
            np.r_[self._rt_s[anchors], anchoring.rt_s],
            np.r_[confidence, np.full(len(anchoring), _STANDARD_ANCHOR)],
            (times.min(), times.max()),
        )
        if gradient:
            self._gradients[method] = gradient

    @override
    def score(self, shortlist: Shortlist) -> dict[str, FloatArray]:
        measured, method = self._rt_s[shortlist.feature], self._method[shortlist.feature]
        if np.isnan(measured) or not (method in self._gradients or method in self._spans_s):
            return {}
        predicted, score = np.full((2, len(shortlist.key)), np.nan)
        if gradient := self._gradients.get(method):
            heads = shortlist.pending["retention"]
            predicted = gradient.predict(heads)
            score, if_wrong = gradient.line.log_ratios(measured - predicted, shortlist.chance, gradient.spread(heads))
        else:  # a wrong structure may elute anywhere
            if_wrong = log_density(np.zeros(1), self._spans_s[method] / 3)[0]
        if method in self._spans_s:
            known = self._nearest_standard(shortlist.key, np.full(len(score), measured))
            ratio = np.exp(np.minimum(log_density(measured - known, self._tolerance_s / 2) - if_wrong, MOST_TERM))
            score = np.where(np.isnan(known), score, np.log(ratio + _OFF_STANDARD))
            predicted = np.where(np.isnan(known), predicted, known)
        return {"predicted_rt_s": predicted, "rt_score": np.clip(score, -MOST_TERM, MOST_TERM)}

    def _nearest_standard(self, keys: IntArray, rt_s: FloatArray) -> FloatArray:
        """For each structure, the time of its standard that is nearest to the given time; NaN if it has none."""
        times = (np.array(self._standard_times.get(key, [np.nan])) for key in keys.tolist())
        return np.array([own[np.abs(own - time).argmin()] for own, time in zip(times, rt_s, strict=True)])
