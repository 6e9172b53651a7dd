"""The rank stage: candidate structures of all hypotheses, on one scale."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import lru_cache, partial
from pathlib import Path

import h5py
import numpy as np
from threadpoolctl import threadpool_limits

from metaid import data
from metaid.core.parallel import count_jobs, map_processes, progress
from metaid.core.shard import WHOLE, Shard
from metaid.fingerprints.structures import parent_mass
from metaid.inputs.candidate_lists import check_lists
from metaid.inputs.counts import CountColumn, find_counts
from metaid.inputs.library import gather_standards, read_library
from metaid.inputs.run_tables import join_tables, list_tabled, read_tables
from metaid.rank.candidates import Candidates, Pools
from metaid.rank.evidence.base import PropertyPredictors
from metaid.rank.evidence.library import Matcher, Matches
from metaid.rank.evidence.run import RunInputs, Standards
from metaid.rank.first_pass import Context, FirstPass, FirstPassSettings
from metaid.rank.last_pass import LastPass
from metaid.rank.run_prior import RunPrior
from metaid.rank.scores.admission import parent_formulas
from metaid.rank.settings import Evidence, RankSettings
from metaid.rank.tasks import Task, group_by_mass, join_tasks
from metaid.related.run import FeatureTableValues
from metaid.stages.index import ensure_database
from metaid.stages.library import ensure_library
from metaid.store import hdf5, ranks
from metaid.store.database import find_skeletons, look_up
from metaid.store.model import load_ranker, read_properties, read_ranker, read_spectrum_scorer
from metaid.store.outputs import is_current
from metaid.store.provenance import find_model, find_source
from metaid.store.queries import copy_shared, write_in_pieces
from metaid.store.recipe import Recipe, Source
from metaid.store.shards import settle_shard, share_of
from metaid.store.stage import open_stage

log = logging.getLogger(__name__)

_WARM_UP_FEATURES = 2


@dataclass(frozen=True)
class _Search:
    """All that a worker needs beside its task."""

    model: Source
    score: str
    databases: Sequence[Path]
    suspects: Sequence[Path]
    counts: CountColumn | None
    settings: FirstPassSettings


def rank_candidates(
    predictions: Path,
    output: Path,
    *,
    databases: Sequence[str | Path] = (),
    candidates: Path | None = None,
    top: int = RankSettings.top,
    score: str = RankSettings.score,
    min_confidence: float = RankSettings.min_confidence,
    evidence: Evidence | None = None,
    model: str | Path | None = None,
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Rank the structures of `databases` (the bundled one by default), or each feature's own list in `candidates`."""
    if databases and candidates:
        raise ValueError("give databases or candidates, not both")
    settings, evidence = RankSettings(top, score, min_confidence), evidence or Evidence()
    evidence.check(score)
    if score != "fused":
        evidence = Evidence.from_parameters({})
    source = find_model(predictions, "predictions", model)
    names = [candidates] if candidates else databases or [data.DEFAULT]
    searched = {name: ensure_database(name, jobs) for name in names}
    suspects = {name: ensure_database(name, jobs) for name in evidence.suspects}
    libraries = {path: ensure_library(path, jobs) for path in evidence.library}
    files: dict[str, Iterable[Path]] = {
        "candidates" if candidates else "database": searched.values(),
        "suspects": suspects.values(),
        "library": evidence.library,
        "features": evidence.features,
        "standards": filter(None, [evidence.standards]),
    }
    sources = [Source.of("predictions", predictions), source]
    sources += [Source.of(role, path) for role, paths in files.items() for path in paths]
    if not candidates:  # what the user expects is searched too
        searched |= suspects | {path: index for path, (_, index) in libraries.items() if index}
    labels = ["the bundled database" if str(name) == data.DEFAULT else Path(name).name for name in searched]
    parameters = asdict(settings) | {name: value for name, value in asdict(evidence).items() if name not in files}
    recipe = Recipe("ranks", parameters | {"searched": labels}, sources, settle_shard(predictions, shard))
    if is_current(output, recipe, force):
        return

    indexes = list(dict.fromkeys(searched.values()))
    if candidates:
        check_lists(predictions, indexes[0], candidates)
    counts = find_counts(evidence.prior, indexes) if evidence.prior else None
    tables = read_tables(evidence.features)
    table = join_tables(tables, [predictions], predictions) if recipe.shard == WHOLE else None
    library = read_library([parsed for parsed, _ in libraries.values()]) if libraries else None
    retention = _load(source, score).models.retention  # loaded before workers start, so that they inherit the model
    standards = gather_standards(evidence.standards, library if evidence.same_method else None, retention, jobs)
    first_settings = FirstPassSettings(top, bool(candidates), evidence, list_tabled(tables))
    search = _Search(source, score, indexes, list(suspects.values()), counts, first_settings)
    write = partial(_write, predictions, search, None if library is None else Matcher(library), standards, jobs)
    write_in_pieces(output, recipe, share_of(predictions, shard), write, force, partial(finish_ranks, table=table))
    log.info("Ranked the candidates of %s.", " and ".join(labels))


@threadpool_limits.wrap(limits=1)  # BLAS's sums then keep their order, whatever the number of cores
def finish_ranks(parts: Sequence[Path], target: h5py.File, table: FeatureTableValues | None = None) -> None:
    """The last pass, on pieces or shards. A shard stays uncut, and without run-wide evidence, until it is merged.

    Feature tables that are not given joined must still be where the shards found them, or beside the shards.
    """
    is_whole, parameters = tuple(target.attrs["shard"]) == WHOLE, json.loads(target.attrs["parameters"])
    settings = RankSettings(**{field.name: parameters[field.name] for field in fields(RankSettings)})
    evidence = Evidence.from_parameters(parameters)
    with open_stage(parts[0]) as file:
        copy_shared(file, target)
        ranker, standards = load_ranker(file, "ranker"), hdf5.read(file, "standards", Standards)
        bits, ccs_error = hdf5.count_rows(file, "vocabulary"), float(file.attrs["ccs_error"])
    prior = ranker.scorer.prior
    last_pass = LastPass(ranker, RunPrior.usual(prior), bits, evidence)
    if is_whole:
        sources = [Source(**source) for source in json.loads(target.attrs["sources"])]
        paths = [find_source(parts[0], source) for source in sources if source.role == "features" and table is None]
        table = table or join_tables(read_tables(paths), parts, Path(sources[0].path))
        last_pass = LastPass(ranker, RunPrior.fit(prior, ranks.sample_pools(parts)), bits, evidence)
        last_pass = last_pass.fit_junk_share(batch.with_table(table) for batch in ranks.read_batches(parts))
        batches = (batch.with_table(table) for batch in ranks.read_batches(parts))
        last_pass = last_pass.fit_to_run(batches, RunInputs(table, standards, evidence.rt_tolerance_s, ccs_error))
    for batch in ranks.read_batches(parts):
        batch = batch.with_table(table)
        ranks.append_batch(target, batch, last_pass.conclude(batch), settings if is_whole else None)
    ranks.write_run_wide(target, last_pass)


def _write(
    predictions: Path,
    search: _Search,
    matcher: Matcher | None,
    standards: Standards,
    jobs: int | None,
    rows: slice,
    target: h5py.File,
) -> None:
    """The first pass on some of the features."""
    queries = ranks.start_piece(predictions, Path(search.model.path), rows, target)
    first_pass = _load(search.model, search.score)
    matches = matcher.match(queries.features) if matcher else Matches.empty(0)
    groups = group_by_mass(queries.features, search.settings.own_lists)
    if len(groups) > 2 * count_jobs(jobs) > 2:  # so that workers inherit the compiled code, and need not each load it
        _run(search, Task.of(queries, matches, groups[len(groups) // 2][:_WARM_UP_FEATURES]))
    results = map_processes(partial(_run, search), (Task.of(queries, matches, group) for group in groups), jobs)
    candidates, pools = join_tasks(groups, list(progress(results, "Ranking", len(groups))))
    parts = {"candidates": candidates, "pools": pools, "matches": matches.best(len(queries.features))}
    for name, part in (parts | {"ranker": first_pass.ranker, "standards": standards}).items():
        hdf5.write(target, name, part)
    target.attrs["ccs_error"] = first_pass.models.cross_sections.error


@lru_cache(maxsize=1)
def _load(model: Source, score: str) -> FirstPass:
    path = Path(model.path)
    return FirstPass(read_spectrum_scorer(path), read_ranker(path, score), PropertyPredictors(*read_properties(path)))


def _run(search: _Search, task: Task) -> tuple[Candidates, Pools]:
    """Look up one task's candidates, and score them."""
    masses = parent_mass(parent_formulas(task.queries.hypotheses))
    structures = look_up(search.databases, masses)
    suspect = np.isin(structures.skeletons, find_skeletons(search.suspects, np.unique(masses)))
    count = search.counts.trait(structures.extra) if search.counts else np.zeros(len(structures))
    context = Context(suspect, count, task.matches)
    candidates, pools = _load(search.model, search.score).score(task.queries, structures, context, search.settings)
    return task.among_all(candidates), pools
