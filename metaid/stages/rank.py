"""The rank stage: candidate structures of all hypotheses, on one scale."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import h5py
import numpy as np

from metaid import data
from metaid.columns import Array, blocks
from metaid.errors import InputError
from metaid.features import OK
from metaid.fingerprints.structures import parent_mass
from metaid.model.predictor import Predictions
from metaid.parallel import map_processes, progress
from metaid.rank.candidates import Candidates, LikelyBits, Pools
from metaid.rank.evidence import EVIDENCE, Queries, Witnesses
from metaid.rank.matching import parent_formulas
from metaid.rank.ranker import Ranker
from metaid.rank.ranking import score_spectra
from metaid.rank.settings import RankSettings
from metaid.shard import WHOLE, Shard
from metaid.stages.index import ensure_database
from metaid.stages.rank_finish import finish_ranks
from metaid.store import hdf5
from metaid.store.database import look_up
from metaid.store.model import read_ranker, read_witnesses
from metaid.store.provenance import find_model
from metaid.store.queries import Block, append_rows, read_block, settle_shard, share_of, write_in_pieces
from metaid.store.stage import Recipe, Source, is_current, open_stage, read_recipe

log = logging.getLogger(__name__)

# Features are sorted by mass into tasks, so that those of a task share candidates and database pages.
_TASK_FEATURES = 32


@dataclass(frozen=True)
class _Search:
    model: Source
    databases: Sequence[Path]
    listed: bool
    settings: RankSettings


@dataclass(frozen=True)
class _Task:
    queries: Queries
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
    model: str | Path | None = None,
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Rank the structures of `databases` (the bundled one by default), or each feature's own list in `candidates`."""
    if databases and candidates:
        raise ValueError("give databases or candidates, not both")
    source = find_model(predictions, "predictions", model)
    names = [candidates] if candidates else list(dict.fromkeys(databases)) or [data.DEFAULT]
    settings = RankSettings(top, score, min_confidence)
    search = _Search(source, [ensure_database(name, jobs) for name in names], bool(candidates), settings)
    searched = [Source.of("candidates" if candidates else "database", path) for path in search.databases]
    labels = ["the bundled database" if str(name) == data.DEFAULT else Path(name).name for name in names]
    parameters = asdict(settings) | {"searched": labels}
    sources = [Source.of("predictions", predictions), source, *searched]
    recipe = Recipe("ranks", parameters, sources, settle_shard(predictions, shard))
    if is_current(output, recipe, force):
        return
    if candidates:
        _check_lists(predictions, search.databases[0], candidates)
    _load(source, score)  # before workers start, so that they inherit it
    write = partial(_write, predictions, search, jobs)
    write_in_pieces(output, recipe, share_of(predictions, shard), write, force, finish_ranks)
    log.info("Ranked the candidates of %s.", " and ".join(labels))


def _write(predictions: Path, search: _Search, jobs: int | None, rows: slice, target: h5py.File) -> None:
    with open_stage(predictions) as file, open_stage(Path(search.model.path)) as model:
        block = read_block(file, rows)
        predicted = hdf5.read(file, "predictions", Predictions, block.hypothesis_rows)
        file.copy("vocabulary", target)
        model.copy("training/inchikey", target.create_group("training"))
    append_rows(target, block.tables())
    target.attrs["evidence"] = json.dumps(EVIDENCE)
    hdf5.write(target, "ranker", _load(search.model, search.settings.score)[1])
    hdf5.write(target, "likely", LikelyBits(*predicted.likely()))
    by_mass = np.argsort(block.features.precursor_mz, kind="stable")
    size = min(_TASK_FEATURES, 1 + len(by_mass) // 32) if search.listed else _TASK_FEATURES  # lists are long
    groups = [np.sort(by_mass[some]) for some in blocks(len(by_mass), size) or [slice(0, 0)]]
    tasks = (_make_task(block, predicted, group) for group in groups)
    ranked, pools = zip(
        *progress(map_processes(partial(_run, search), tasks, jobs), "Ranking", len(groups)), strict=True
    )
    candidates = Candidates.concatenate(ranked)
    hdf5.write(target, "candidates", candidates.take(np.argsort(candidates.feature, kind="stable")))
    hdf5.write(target, "pools", Pools.concatenate(pools).take(np.argsort(np.concatenate(groups))))


def _make_task(block: Block, predictions: Predictions, rows: Array) -> _Task:
    own = np.flatnonzero(np.isin(block.hypotheses.feature, rows))
    hypotheses = block.hypotheses.take(own)
    hypotheses = replace(hypotheses, feature=np.searchsorted(rows, hypotheses.feature))
    return _Task(
        Queries(block.features.take(rows), block.tolerance_ppm[rows], hypotheses, predictions.take(own)), rows, own
    )


@lru_cache(maxsize=1)
def _load(model: Source, score: str) -> tuple[Witnesses, Ranker]:
    return read_witnesses(Path(model.path)), read_ranker(Path(model.path), score)


def _run(search: _Search, task: _Task) -> tuple[Candidates, Pools]:
    structures = look_up(search.databases, parent_mass(parent_formulas(task.queries.hypotheses)))
    witnesses, ranker = _load(search.model, search.settings.score)
    found, pools = score_spectra(task.queries, structures, witnesses, ranker.scorer, search.settings.top, search.listed)
    return replace(
        found, feature=task.feature_rows[found.feature], hypothesis=task.hypothesis_rows[found.hypothesis]
    ), pools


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
