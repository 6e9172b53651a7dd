"""The last pass of ranking, which needs the whole run: the prior, further evidence, confidence, and the cut."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path

import h5py
import numpy as np
from threadpoolctl import threadpool_limits

from metaid.core.columns import Array
from metaid.core.shard import WHOLE
from metaid.fragtree.search.query import MULTIPLY_CHARGED
from metaid.inputs.evidence import Keys, join_tables, read_tables
from metaid.rank.candidates import Candidates, LikelyBits, Pools
from metaid.rank.evidence.library import Matches
from metaid.rank.last_pass import Case, Judge, cut
from metaid.rank.ranker import Ranker
from metaid.rank.scores.prior import COUNT, OF_MODEL, REFERENCED, SUSPECT, Prior
from metaid.rank.settings import RankSettings
from metaid.related.ions import Roles
from metaid.related.run import FeatureTableValues
from metaid.spectra.features import OK
from metaid.stages.rank_survey import Survey, survey_run
from metaid.store import hdf5, queries
from metaid.store.provenance import find_source
from metaid.store.queries import Block, append_rows, copy_shared, read_blocks, read_own
from metaid.store.recipe import Source
from metaid.store.stage import open_stage

log = logging.getLogger(__name__)

_MOST_FITTED = 2_000_000  # candidates; a larger run is sampled
_TRAITS = {0: "familiarity", 1: "in the model", SUSPECT: "suspect", COUNT: "log count", REFERENCED: "in your library"}


@threadpool_limits.wrap(limits=1)  # BLAS's sums then keep their order, whatever the number of cores
def finish_ranks(parts: Sequence[Path], target: h5py.File) -> None:
    """Join pieces or shards. A shard stays uncut, under the usual prior and without run-wide evidence, until merged."""
    is_whole, parameters = tuple(target.attrs["shard"]) == WHOLE, json.loads(target.attrs["parameters"])
    settings = RankSettings(**{field.name: parameters[field.name] for field in fields(RankSettings)})
    with open_stage(parts[0]) as file:
        copy_shared(file, target)
        ranker = hdf5.read(file, "ranker", Ranker)
    prior = ranker.scorer.prior
    weights, plain, line = _fit_prior(parts, prior) if is_whole else (prior.with_context().usual, prior.usual, "usual")
    judge = Judge(ranker, weights, plain, hdf5.count_rows(target, "vocabulary"), parameters["rt_tolerance_s"])
    table = _join_tables(parts, target) if is_whole else None
    survey = Survey()
    if is_whole and any(parameters[name] for name in ("retention", "ccs", "related")):
        survey = survey_run(((b, c) for b, c, _ in _read_cases(parts, table, survey, False)), judge, table, target)
    target.attrs["summary"] = json.dumps([("prior weights", line), *survey.summary])
    judge = replace(judge, witnesses=survey.witnesses)
    for block, case, matches in _read_cases(parts, table, survey, parameters["same_method"]):
        candidates, outcomes, _ = judge.conclude(case)
        own = slice(case.start, case.start + len(outcomes))
        roles = survey.roles.take(own) if survey.roles else Roles.none(len(outcomes))
        tables = block.tables() | {"outcomes": outcomes, "matches": matches, "roles": roles}
        if is_whole:
            append_rows(target, tables | {"candidates": cut(candidates, settings)})
        else:
            append_rows(target, tables | {"candidates": candidates, "likely": case.likely, "pools": case.pools})
    if survey.edges:
        hdf5.write(target, "edges", survey.edges)


def _read_cases(
    parts: Sequence[Path], table: FeatureTableValues | None, survey: Survey, same_method: bool
) -> Iterator[tuple[Block, Case, Matches]]:
    start, first_hypothesis = 0, 0
    for part in parts:
        with open_stage(part) as file:
            for block in read_blocks(file, queries.PIECE_FEATURES):
                count, hypotheses = (
                    len(block.features),
                    slice(first_hypothesis, first_hypothesis + len(block.hypotheses)),
                )
                rows = slice(start, start + count)
                elsewhere = survey.roles.elsewhere[rows] if survey.roles else np.zeros(count)
                support = np.zeros(len(block.hypotheses)) if survey.support is None else survey.support[hypotheses]
                is_skipped = _apply_table(block, table.take(rows)) if table else np.zeros(count, bool)
                candidates = read_own(file, "candidates", Candidates, block)
                case = Case(
                    start,
                    block.hypotheses,
                    hdf5.read(file, "likely", LikelyBits, block.hypothesis_rows),
                    candidates.take(~is_skipped[candidates.feature]) if is_skipped.any() else candidates,
                    hdf5.read(file, "pools", Pools, block.feature_rows),
                    support,
                    elsewhere,
                    block.features.rt_s if same_method else np.full(count, np.nan),
                    is_skipped,
                )
                yield block, case, read_own(file, "matches", Matches, block)
                start, first_hypothesis = rows.stop, hypotheses.stop


def _apply_table(block: Block, table: FeatureTableValues) -> Array:
    """Fill in the times and cross sections that the features lack. Returns a mask of those that it rules out."""
    features = block.features
    for own, stated in ((features.rt_s, table.rt_s), (features.ccs, table.ccs)):
        own[np.isnan(own)] = stated[np.isnan(own)]
    # A feature's own isotope pattern has had its say already.
    charged = (table.charge > 1) & (features.status == OK) & (features.ms1_mz.lengths == 0)
    features.status[charged], features.charge[charged] = MULTIPLY_CHARGED, np.minimum(table.charge[charged], 127)
    features.reason[charged] = "The feature table gives more than one charge; only singly charged ions are identified."
    return charged


def _join_tables(parts: Sequence[Path], target: h5py.File) -> FeatureTableValues | None:
    """The tables must still be where the shards found them, or beside the shards."""
    sources = [Source(**source) for source in json.loads(target.attrs["sources"])]
    if not (paths := [find_source(parts[0], source) for source in sources if source.role == "features"]):
        return None
    columns = []
    for part in parts:
        with open_stage(part) as file:
            columns.append([hdf5.read_column(file["features"], field.name) for field in fields(Keys)])
    return join_tables(
        read_tables(paths), Keys(*map(np.concatenate, zip(*columns, strict=True))), Path(sources[0].path)
    )


def _fit_prior(parts: Sequence[Path], prior: Prior) -> tuple[Array, Array, str]:
    """The weights of all traits; those of the model's alone, had there been no context; and a line on them."""
    total = 0
    for part in parts:
        with open_stage(part) as file:
            total += len(file["pools/key/values"])
    stride, done, sample = 1 + total // _MOST_FITTED, 0, []
    for part in parts:
        with open_stage(part) as file:
            for rows in hdf5.row_blocks(file, "pools", queries.PIECE_FEATURES):
                pools = hdf5.read(file, "pools", Pools, rows)
                sample.append(pools.take(slice(-done % stride, None, stride)))
                done += len(pools)
    pools = Pools.concatenate(sample)
    scores, traits = pools.spectrum_score, pools.traits.values.astype(np.float64)
    plain, weights = prior.fit_to_run(scores, traits[:, :OF_MODEL]), prior.with_context().usual
    weights[:OF_MODEL] = plain
    if traits[:, OF_MODEL:].any():
        weights = prior.with_context().fit_to_run(scores.with_values(scores.values + pools.direct.values), traits)
    used = [trait for trait in _TRAITS if trait < OF_MODEL or traits[:, trait].any()]
    return weights, plain, ", ".join(f"{_TRAITS[trait]} {weights[trait]:.1f}" for trait in used)
