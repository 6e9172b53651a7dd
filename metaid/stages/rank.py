"""The rank stage: candidate structures of all hypotheses, on one scale."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from metaid import data
from metaid.core.columns import Array, blocks
from metaid.core.errors import InputError
from metaid.core.parallel import count_jobs, map_processes, progress
from metaid.core.shard import WHOLE, Shard
from metaid.fingerprints.structures import parent_mass
from metaid.formats.tables.feature_table import FeatureTable
from metaid.inputs.counts import CountColumn
from metaid.inputs.evidence import (
    Keys,
    ensure_library,
    find_counts,
    gather_standards,
    has_cross_sections,
    join_tables,
    read_library,
    read_tables,
)
from metaid.rank.candidates import FURTHER, Candidates, LikelyBits, Pools
from metaid.rank.evidence.library import Matcher, Matches
from metaid.rank.first_pass import Context, FirstPass
from metaid.rank.further import Standards
from metaid.rank.ranker import Ranker
from metaid.rank.scores.admission import parent_formulas
from metaid.rank.scores.spectrum import SPECTRUM_EVIDENCE, Queries
from metaid.rank.settings import Evidence, RankSettings
from metaid.spectra.features import OK
from metaid.stages.index import ensure_database
from metaid.stages.rank_finish import finish_ranks
from metaid.store import hdf5
from metaid.store.database import find_skeletons, look_up
from metaid.store.model import read_properties, read_ranker, read_spectrum_scorer
from metaid.store.outputs import is_current
from metaid.store.provenance import find_model
from metaid.store.queries import append_rows, read_block, write_in_pieces
from metaid.store.recipe import Recipe, Source, read_recipe
from metaid.store.shards import settle_shard, share_of
from metaid.store.stage import open_stage
from metaid.svm.predictor import Predictions

log = logging.getLogger(__name__)

# Features are sorted by mass into tasks, so that those of a task share candidates and database pages.
_TASK_FEATURES = 32
_WARM_UP_FEATURES = 2


@dataclass(frozen=True)
class _Search:
    model: Source
    databases: Sequence[Path]
    listed: bool
    settings: RankSettings
    suspects: Sequence[Path]
    counts: CountColumn | None


@dataclass(frozen=True)
class _Further:
    """What the main process needs for further evidence."""

    evidence: Evidence
    matcher: Matcher | None
    standards: Standards
    tables: Sequence[FeatureTable]


@dataclass(frozen=True)
class _Task:
    queries: Queries
    matches: Matches
    is_timed: Array
    has_ccs: Array
    feature_rows: Array  # in the block
    hypothesis_rows: Array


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
        evidence = Evidence(retention=False, ccs=False, related=False)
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
    indexes = list(dict.fromkeys(searched.values()))
    if is_current(output, recipe, force):
        return
    if candidates:
        _check_lists(predictions, indexes[0], candidates)
    counts = find_counts(evidence.prior, indexes) if evidence.prior else None
    search = _Search(source, indexes, bool(candidates), settings, list(suspects.values()), counts)
    further = _prepare(predictions, evidence, [parsed for parsed, _ in libraries.values()], search, jobs)
    write = partial(_write, predictions, search, further, jobs)
    write_in_pieces(output, recipe, share_of(predictions, shard), write, force, finish_ranks)
    log.info("Ranked the candidates of %s.", " and ".join(labels))


def _prepare(predictions: Path, evidence: Evidence, parsed: list[Path], search: _Search, jobs: int | None) -> _Further:
    first_pass = _load(search.model, search.settings.score)[0]  # before workers start, so that they inherit it
    library, tables = read_library(parsed) if parsed else None, read_tables(evidence.features)
    if tables and read_recipe(predictions).shard == WHOLE:  # so that a table of another run shows before the work
        with open_stage(predictions) as file:
            keys = Keys(*(hdf5.read_column(file["features"], field.name) for field in fields(Keys)))
        join_tables(tables, keys, predictions, quiet=True)
    standards = gather_standards(
        evidence.standards, library if evidence.same_method else None, first_pass.retention, jobs
    )
    return _Further(evidence, None if library is None else Matcher(library), standards, tables)


def _write(
    predictions: Path, search: _Search, further: _Further, jobs: int | None, rows: slice, target: h5py.File
) -> None:
    with open_stage(predictions) as file, open_stage(Path(search.model.path)) as model:
        block = read_block(file, rows)
        predicted = hdf5.read(file, "predictions", Predictions, block.hypothesis_rows)
        for name in ("vocabulary", "classes"):
            file.copy(name, target)
        model.copy("training/inchikey", target.create_group("training"))
    first_pass, ranker = _load(search.model, search.settings.score)
    matches = further.matcher.match(block.features) if further.matcher else Matches.empty(0)
    append_rows(target, block.tables() | {"matches": matches.best(len(block.features))})
    target.attrs.update(evidence=json.dumps(SPECTRUM_EVIDENCE), further=json.dumps(FURTHER))
    target.attrs["ccs_error"] = first_pass.cross_sections.error
    for name, part in {
        "ranker": ranker,
        "standards": further.standards,
        "likely": LikelyBits(*predicted.likely()),
    }.items():
        hdf5.write(target, name, part)
    by_mass = np.argsort(-block.features.precursor_mz, kind="stable")  # the quick tasks last
    size = min(_TASK_FEATURES, 1 + len(by_mass) // 32) if search.listed else _TASK_FEATURES  # lists are long
    groups = [np.sort(by_mass[some]) for some in blocks(len(by_mass), size) or [slice(0, 0)]]
    is_timed = (np.isfinite(block.features.rt_s) | bool(further.tables)) & further.evidence.retention
    has_ccs = (np.isfinite(block.features.ccs) | any(map(has_cross_sections, further.tables))) & further.evidence.ccs

    def make_task(rows: Array) -> _Task:
        (hypotheses, own), (own_matches, _) = (_of_features(table, rows) for table in (block.hypotheses, matches))
        queries = Queries(block.features.take(rows), block.tolerance_ppm[rows], hypotheses, predicted.take(own))
        return _Task(queries, own_matches, is_timed[rows], has_ccs[rows], rows, own)

    if len(groups) > 2 * count_jobs(jobs) > 2:  # so that workers inherit the compiled code, and need not each load it
        _run(search, make_task(groups[len(groups) // 2][:_WARM_UP_FEATURES]))
    results = map_processes(partial(_run, search), map(make_task, groups), jobs)
    ranked, pools = zip(*progress(results, "Ranking", len(groups)), strict=True)
    candidates = Candidates.concatenate(ranked)
    del ranked
    hdf5.write(target, "candidates", candidates.take(np.argsort(candidates.feature, kind="stable")))
    hdf5.write(target, "pools", Pools.concatenate(pools).take(np.argsort(np.concatenate(groups))))


def _of_features(table: Any, features: Array) -> tuple[Any, Array]:
    """The rows of a table that belong to some features, pointing into those; and the rows' numbers."""
    own = np.flatnonzero(np.isin(table.feature, features))
    return replace(table.take(own), feature=features.searchsorted(table.feature[own])), own


@lru_cache(maxsize=1)
def _load(model: Source, score: str) -> tuple[FirstPass, Ranker]:
    path, ranker = Path(model.path), read_ranker(Path(model.path), score)
    return FirstPass(read_spectrum_scorer(path), ranker.scorer, *read_properties(path)), ranker


def _run(search: _Search, task: _Task) -> tuple[Candidates, Pools]:
    masses = parent_mass(parent_formulas(task.queries.hypotheses))
    structures = look_up(search.databases, masses)
    suspect = np.isin(structures.skeletons, find_skeletons(search.suspects, np.unique(masses)))
    count = search.counts.trait(structures.extra) if search.counts else np.zeros(len(structures))
    context = Context(suspect, count, task.matches, task.is_timed, task.has_ccs)
    first_pass = _load(search.model, search.settings.score)[0]
    found, pools = first_pass.score(task.queries, structures, context, search.settings.top, search.listed)
    feature, hypothesis = task.feature_rows[found.feature], task.hypothesis_rows[found.hypothesis]
    return replace(found, feature=feature, hypothesis=hypothesis), pools


def _check_lists(predictions: Path, database: Path, table: Path) -> None:
    """A list must name one feature, and a feature without a list is worth a word."""
    with open_stage(predictions) as file:
        sources, ids, statuses = (hdf5.read_column(file["features"], n) for n in ("source", "feature_id", "status"))
    with open_stage(database) as index:
        cells = set(hdf5.read_column(index, "structures/lists")) - {""}
    keys = {(source, feature_id) for cell in cells for source, feature_id in json.loads(cell)}
    if not keys:
        raise InputError(f"{table} has no feature_id column. Add one, or search it whole with --db.")
    if shared := [name for name, count in Counter(ids).items() if count > 1 and ("", name) in keys]:
        raise InputError(f"{table}: feature {shared[0]} is in more than one input file. Add a source column.")
    has_list = np.array(
        [("", name) in keys or (source, name) in keys for source, name in zip(sources, ids, strict=True)], bool
    )
    if not has_list.any() and read_recipe(predictions).shard == WHOLE:
        raise InputError(f"{table} names none of the features. Its feature_id must be theirs, such as {ids[0]!r}.")
    if len(lacking := ids[~has_list & (statuses == OK)]):
        log.warning("%s has no list for %d features, such as %s.", table, len(lacking), lacking[0])
