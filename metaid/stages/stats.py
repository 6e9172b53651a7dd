"""The stats stage: quantification tables in, a folder of results out."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import reduce
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from metaid.core.columns import Array, texts
from metaid.core.errors import InputError
from metaid.formats.common.delimited import write_rows
from metaid.formats.common.text import is_blank
from metaid.formats.export import signatures
from metaid.formats.tables.feature_table import FeatureTable, join_features
from metaid.inputs.study import load_study
from metaid.report.stats_page import render_report
from metaid.stats.findings import Findings, analyse
from metaid.stats.methods import METHODS
from metaid.stats.settings import Model, Preprocessing, Samples
from metaid.store import hdf5
from metaid.store.atomic import refuse_overwrite
from metaid.store.ownership import check_own, claim_folder, create_text
from metaid.store.stage import Recipe, Source, check_replaceable, create_stage, is_current

log = logging.getLogger(__name__)

RESULT = "stats.h5"
VIEWS = {
    "summary.tsv": signatures.STATS_SUMMARY,
    "scores.tsv": signatures.STATS_SCORES,
    "importance.tsv": signatures.STATS_IMPORTANCE,
    "report.html": signatures.STATS_PAGE,
}
HIT_COLUMNS = ("formula", "adduct", "name", "inchikey", "smiles")


def stats(
    method: str,
    tables: Sequence[Path],
    output: Path,
    *,
    metadata: Path | None = None,
    ranks: Sequence[Path] = (),
    samples: Samples = Samples(),  # noqa: B008 (frozen)
    preprocessing: Preprocessing = Preprocessing(),  # noqa: B008
    model: Model = Model(),  # noqa: B008
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Apply one of `METHODS` to tables of the same samples, and fill the folder `output`."""
    inputs = {"table": tables, "metadata": [metadata] if metadata else [], "ranks": ranks}
    sources = [Source.of(role, path) for role, paths in inputs.items() for path in paths]
    settings = {"method": method, "tables": [path.name for path in tables]}
    recipe = Recipe("stats", settings | asdict(samples) | asdict(preprocessing) | asdict(model), sources)
    with claim_folder(output, recipe.digest):
        for name, signature in VIEWS.items():
            refuse_overwrite(output / name, [Path(source.path) for source in sources])
            check_own(output / name, signature, force)
        check_replaceable(output / RESULT, recipe.kind, recipe.shard, force)
        if is_current(output / RESULT, recipe, force or not all((output / name).exists() for name in VIEWS)):
            return
        with _collect_warnings([*tables, *inputs["metadata"], *ranks]) as warnings, threadpool_limits(1):
            loaded = load_study(tables, metadata, samples, preprocessing, METHODS[method].response)
            labels = _label_features(loaded.tables, [block.name for block in loaded.study.blocks], ranks)
            findings = analyse(method, loaded.study, labels, loaded.steps, model, jobs)
        for block, steps in zip(loaded.study.blocks, findings.steps, strict=True):
            log.info("\n  ".join([f"{block.name}:", *steps]))
        _write(output, recipe, findings, warnings)
    log.info("%s\nSee %s", "\n".join(findings.summary), output / "report.html")


def _label_features(tables: list[FeatureTable], names: list[str], ranks: Sequence[Path]) -> dict[str, Array]:
    """What the tables and the identification say of each feature."""
    labels = {
        "source": texts(name for name, table in zip(names, tables, strict=True) for _ in table.feature_id),
        "feature_id": np.concatenate([table.feature_id for table in tables]),
        "mz": np.concatenate([table.mz for table in tables]),
        "rt_s": np.concatenate([table.rt_s for table in tables]),
        "table_name": texts("" if is_blank(name) else name for table in tables for name in table.name),
    }
    return labels | _join_hits(tables, ranks, labels["rt_s"]) if ranks else labels


def _join_hits(tables: list[FeatureTable], ranks: Sequence[Path], rt_s: Array) -> dict[str, Array]:
    """Each file of ranks must belong to a table, but a table (of proteins, say) need not have one."""
    from metaid.results.tables import best_hits

    found: list[list[dict]] = [[{}] * len(table.feature_id) for table in tables]
    for path in ranks:
        hits, refusals = best_hits(path), []
        keys = [texts(hit[key] for hit in hits) for key in ("source", "feature_id")]
        mz, times = (np.array([hit[key] for hit in hits], float) for key in ("precursor_mz", "rt_s"))
        for table, joined in zip(tables, found, strict=True):
            try:
                if len(tables) > 1 and np.isnan(table.mz).all():
                    raise InputError(f"{table.path} needs an m/z column to tell whether {path} belongs to it.")
                rows = join_features(table, keys[0], keys[1], mz, times, path)
            except InputError as refusal:
                refusals.append(refusal)
                continue
            joined[:] = [hits[row] if row >= 0 else before for row, before in zip(rows, joined, strict=True)]
        if len(refusals) == len(tables):
            raise refusals[0]
    hits = [hit for joined in found for hit in joined]
    # The best structure need not have the best formula, and must be shown with its own.
    columns = {key: texts(hit.get(f"hit_{key}") or hit.get(key) or "" for hit in hits) for key in HIT_COLUMNS}
    confidence, times = (np.array([hit.get(key) for hit in hits], float) for key in ("confidence", "rt_s"))
    return columns | {"confidence": confidence, "rt_s": np.where(np.isnan(rt_s), times, rt_s)}


def _write(output: Path, recipe: Recipe, findings: Findings, warnings: list[str]) -> None:
    """The stage file goes first and comes back last, so it never vouches for another run's tables."""
    page = render_report(findings, warnings)
    (output / RESULT).unlink(missing_ok=True)
    summary = {"figure": texts(findings.figures), "value": np.array(list(findings.figures.values()), float)}
    tables = {"summary": summary, "scores": findings.scores, "importance": findings.importance}
    for name, columns in tables.items():
        with create_text(output / f"{name}.tsv") as stream:
            write_rows(stream, list(columns), zip(*map(_cells, columns, columns.values(), strict=True), strict=True))
    with create_text(output / "report.html") as stream:
        stream.write(page)
    with create_stage(output / RESULT, recipe) as file:
        for name, columns in (tables | {"arrays": findings.arrays}).items():
            group = file.create_group(name, track_order=True)
            for column, cells in columns.items():
                hdf5.write(group, column, cells)
        for name, value in {"steps": findings.steps, "conclusion": findings.summary, "warnings": warnings}.items():
            hdf5.write(file, name, value)


def _cells(name: str, column: Array) -> list:
    """Six digits are more than any statistic here means; the stage file has them all."""
    if column.dtype.kind != "f":
        return column.tolist()
    digits = 10 if name in {"mz", "response"} else 6
    return [f"{value + 0.0:.{digits}g}" if value == value else "" for value in column.tolist()]


@contextmanager
def _collect_warnings(paths: Sequence[Path]) -> Iterator[list[str]]:
    """A report repeats what was said on the terminal, but without the user's folders, since it gets passed on."""
    warnings: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            warnings.append(reduce(lambda text, path: text.replace(str(path), path.name), paths, record.getMessage()))

    logger, collector = logging.getLogger("metaid"), Collector(logging.WARNING)
    logger.addHandler(collector)
    try:
        yield warnings
    finally:
        logger.removeHandler(collector)
