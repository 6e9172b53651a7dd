"""A first look at a whole run, to which further evidence is fitted."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import h5py
import numpy as np

from metaid.chem.formula import ELECTRON_MASS, formula_mass
from metaid.core.columns import Array, Table
from metaid.rank.further import CrossSection, Neighbours, Retention, Sightings, Standards
from metaid.rank.last_pass import Case, Judge, Witness
from metaid.related.ions import Roles, settle_ions
from metaid.related.run import FeatureTableValues, IonHypotheses, RunFeatures
from metaid.related.similar import Edges, find_similar
from metaid.spectra.cosine import Fragments
from metaid.spectra.features import OK
from metaid.store import hdf5
from metaid.store.queries import Block

log = logging.getLogger(__name__)

_COMPARED_PEAKS = 30
_STRONG_FRAGMENT = 0.05  # of the base peak: only an easy loss happens in the source too
_LEAST_PROBABILITY = 0.01  # of a hypothesis whose fragments are kept
_NAMED_AT_MOST = 4


@dataclass(frozen=True)
class Survey:
    witnesses: Sequence[Witness] = ()
    summary: Sequence[tuple[str, str]] = field(default_factory=list)
    support: Array | None = None  # for each hypothesis
    roles: Roles | None = None
    edges: Edges | None = None


@dataclass(frozen=True)
class _Seen(Table):
    source: Array
    method: Array
    feature_id: Array
    rt_s: Array
    ccs: Array
    spectra: Fragments
    best: Sightings


def survey_run(
    cases: Iterable[tuple[Block, Case]], judge: Judge, table: FeatureTableValues | None, ranks: h5py.File
) -> Survey:
    """`ranks` is the output, with its parameters and what all pieces share."""
    parameters = json.loads(ranks.attrs["parameters"])
    parts, of_hypotheses = zip(*(_look(block, case, judge) for block, case in cases), strict=True)
    seen, witnesses, summary = _Seen.concatenate(parts), list[Witness](), []
    (methods, method), (sources, source) = (np.unique(c, return_inverse=True) for c in (seen.method, seen.source))
    survey, best = Survey(), seen.best
    if parameters["related"]:
        apex_s = np.where(np.isnan(seen.rt_s), np.nan, table.rt_s) if table else seen.rt_s
        run = RunFeatures(
            seen.feature_id, method, apex_s, seen.spectra, IonHypotheses.concatenate(of_hypotheses), table
        )
        (support, roles, ions), similar = settle_ions(run), find_similar(seen.spectra)
        best = replace(best, confidence=best.confidence * (1 - roles.elsewhere))
        survey = Survey(support=support, roles=roles, edges=Edges.concatenate([ions, similar]))
        witnesses.append(Neighbours(ions, similar, seen.spectra.precursor_mz, best))
        grouped = f"{np.count_nonzero(roles.group):,} share their compound with another"
        summary.append(("related features", f"{grouped}, and {len(similar):,} pairs have similar spectra"))
    if parameters["retention"] and np.isfinite(seen.rt_s).any():
        retention = Retention(seen.rt_s, method, best, hdf5.read(ranks, "standards", Standards), judge.rt_tolerance_s)
        witnesses.append(retention)
        for number in retention.foreign:
            log.warning("%s: its sure hits elute far from their standards, so those are not used.", methods[number])
        lines = [f"{methods[n]} within about {g.line.scale:.0f} s" for n, g in retention.gradients.items()]
        summary.append(("retention", _some(lines, "predicted for") or "too few sure hits follow the predicted order"))
    if parameters["ccs"] and np.isfinite(seen.ccs).any():
        ccs = CrossSection(seen.ccs, source, best, float(ranks.attrs["ccs_error"]))
        witnesses.append(ccs)
        lines = [
            f"{sources[n]} within {c.scale:.1%}, after a bias of {c.coefficients[0]:+.1%}" for n, c in ccs.lines.items()
        ]
        summary.append(("cross sections", _some(lines, "predicted for")))
    return replace(survey, witnesses=witnesses, summary=summary)


def _some(lines: list[str], opening: str) -> str:
    more = f" and {len(lines) - _NAMED_AT_MOST} more" * (len(lines) > _NAMED_AT_MOST)
    return f"{opening} {', '.join(lines[:_NAMED_AT_MOST])}{more}" if lines else ""


def _look(block: Block, case: Case, judge: Judge) -> tuple[_Seen, IonHypotheses]:
    features, hypotheses, tree = block.features, block.hypotheses, block.hypotheses.tree
    candidates, _, chances = judge.conclude(case)
    searched, owners = features.status == OK, tree.parent.owners
    strong = (tree.parent.values >= 0) & (tree.intensity.values >= _STRONG_FRAGMENT)
    fragments = tree.formula.where(strong & (chances >= _LEAST_PROBABILITY)[owners])
    charge = features.polarity[hypotheses.feature][fragments.owners]
    fragment_mz = fragments.with_values(formula_mass(fragments.values) - charge * ELECTRON_MASS)
    precursor_mz = np.where(searched, features.precursor_mz, 0)  # so that a skipped feature keeps no peak
    seen = _Seen(
        features.source,
        np.where(features.chromatography == "", features.source, features.chromatography),
        features.feature_id,
        np.where(searched & (features.rt_s > 0), features.rt_s, np.nan),
        np.where(searched, features.ccs, np.nan),
        Fragments.of(replace(features, precursor_mz=precursor_mz)).strongest(_COMPARED_PEAKS),
        Sightings.of(candidates, len(features)),
    )
    return seen, IonHypotheses(
        hypotheses.feature + case.start, hypotheses.formula, hypotheses.adduct, chances, fragment_mz
    )
