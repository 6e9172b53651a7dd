"""Collision cross section: the measured one against the one that is predicted for each candidate's ion."""

from typing import Self, override

import numpy as np

from metaid.core.columns import Array, FloatArray
from metaid.rank.evidence.agreement import Line, fit_bias
from metaid.rank.evidence.base import MOST_TERM, Column, Contenders, EvidenceKind, Shortlist
from metaid.rank.evidence.run import Run, group_rows, join_some


class CrossSectionEvidence(EvidenceKind):
    """Each input file has its own bias and scatter."""

    columns = (
        Column("ccs_score", "From the cross section", is_term=True),
        Column("predicted_ccs", "Expected cross section, Å²", higher_is_better=False),
    )

    @override
    @classmethod
    def prepare(cls, contenders: Contenders) -> dict[str, Array]:
        is_measured = np.isfinite(contenders.features.ccs[contenders.feature]) | ("ccs" in contenders.tabled)
        structures = contenders.structures.take(contenders.structure[is_measured])
        ccs = np.full(len(is_measured), np.nan, np.float32)
        ccs[is_measured] = contenders.models.cross_sections.predict(structures, contenders.adduct[is_measured])
        return {"ccs": ccs}

    @override
    @classmethod
    def fit(cls, run: Run) -> Self | None:
        return cls(run) if np.isfinite(run.features.ccs).any() else None

    def __init__(self, run: Run) -> None:
        self._ccs, self._source = run.features.ccs, run.features.source
        self._lines: dict[str, Line] = {}
        predicted = run.best.pending["ccs"]
        for source, rows in group_rows(self._source, np.isfinite(self._ccs)).items():
            anchors, confidence = run.best.anchors(rows[predicted[rows] > 0])
            log_ratios = np.log(self._ccs[anchors] / predicted[anchors])
            self._lines[source] = fit_bias(log_ratios, confidence, run.inputs.ccs_error)
        fitted = [
            f"{source} within {line.scale:.1%}, after a bias of {line.coefficients[0]:+.1%}"
            for source, line in self._lines.items()
        ]
        self.summary = "cross sections", f"predicted for {join_some(fitted)}"

    @override
    def score(self, shortlist: Shortlist) -> dict[str, FloatArray]:
        measured, predicted = self._ccs[shortlist.feature], shortlist.pending["ccs"]
        if np.isnan(measured) or np.isnan(predicted).any():
            return {}
        line = self._lines[self._source[shortlist.feature]]
        score, _ = line.log_ratios(np.log(measured / predicted) - line.coefficients[0], shortlist.chance)
        return {"predicted_ccs": predicted, "ccs_score": np.clip(score, -MOST_TERM, MOST_TERM)}
