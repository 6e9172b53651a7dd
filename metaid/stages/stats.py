"""The stats stage: quantification tables in, a folder of results out."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from threadpoolctl import threadpool_limits

from metaid.core.errors import InputError
from metaid.formats.export import signatures
from metaid.formats.export.stats_table import write_matrix, write_stats_table
from metaid.inputs.feature_labels import label_features
from metaid.inputs.structure_sets import read_structure_sets
from metaid.inputs.study import load_study
from metaid.report.logged_warnings import collect_warnings
from metaid.report.stats_methods import describe_methods
from metaid.report.stats_page import render_report
from metaid.stats.enrichment import FEWEST_MEMBERS
from metaid.stats.findings import Findings, analyse
from metaid.stats.methods import METHODS
from metaid.stats.settings import Model, Preprocessing, Samples
from metaid.store.atomic import refuse_overwrite
from metaid.store.outputs import check_replaceable, is_current
from metaid.store.ownership import check_own, claim_folder, create_text
from metaid.store.recipe import Recipe, Source, follows
from metaid.store.stats import list_files, write_findings

log = logging.getLogger(__name__)

RESULT = "stats.h5"
FIGURES = "figures"
TEXT_FILES = {
    "summary.tsv": signatures.STATS_SUMMARY,
    "scores.tsv": signatures.STATS_SCORES,
    "importance.tsv": signatures.STATS_IMPORTANCE,
    "report.html": signatures.STATS_PAGE,
    "matrix.tsv": signatures.STATS_MATRIX,
    "methods.txt": signatures.STATS_METHODS,
}
WITH_RANKS = {"markers.tsv": signatures.STATS_MARKERS, "enrichment.tsv": signatures.STATS_ENRICHMENT}


def stats(
    method: str,
    tables: Sequence[Path],
    output: Path,
    *,
    metadata: Path | None = None,
    ranks: Sequence[Path] = (),
    sets: Path | None = None,
    samples: Samples = Samples(),  # noqa: B008 (frozen)
    preprocessing: Preprocessing = Preprocessing(),  # noqa: B008
    model: Model = Model(),  # noqa: B008
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Apply one of `METHODS` to tables of the same samples, and fill the folder `output`."""
    inputs = {
        "table": tables,
        "metadata": [metadata] if metadata else [],
        "ranks": ranks,
        "sets": [sets] if sets else [],
    }
    sources = [Source.of(role, path) for role, paths in inputs.items() for path in paths]
    settings = {"method": method, "tables": [path.name for path in tables]}
    recipe = Recipe("stats", settings | asdict(samples) | asdict(preprocessing) | asdict(model), sources)
    with claim_folder(output, recipe.digest):
        for name, signature in (TEXT_FILES | (WITH_RANKS if ranks else {})).items():
            refuse_overwrite(output / name, [Path(source.path) for source in sources])
            check_own(output / name, signature, force)
        if (output / FIGURES).is_file():
            raise InputError(f"{output / FIGURES} is a file, where the figures' folder belongs. Move it away.")
        check_replaceable(output / RESULT, recipe.kind, recipe.shard, force)
        is_whole = follows(output / RESULT, recipe) and all(
            (output / name).exists() for name in list_files(output / RESULT)
        )
        if is_current(output / RESULT, recipe, force or not is_whole):
            return
        with collect_warnings([path for paths in inputs.values() for path in paths]) as warnings:
            findings = find(method, tables, metadata, ranks, sets, samples, preprocessing, model, jobs)
        for block, steps in zip(findings.study.blocks, findings.steps, strict=True):
            log.info("\n  ".join([f"{block.name}:", *steps]))
        with claim_folder(output / FIGURES, recipe.digest):
            _write(output, recipe, findings, warnings, force)
    log.info("%s\nSee %s", "\n".join(findings.summary), output / "report.html")


def find(
    method: str,
    tables: Sequence[Path],
    metadata: Path | None,
    ranks: Sequence[Path],
    sets: Path | None,
    samples: Samples,
    preprocessing: Preprocessing,
    model: Model,
    jobs: int | None,
) -> Findings:
    """Read the inputs of `stats` and analyse them, without writing anything."""
    if method not in METHODS:
        raise InputError(f"There is no method '{method}'. There are: {', '.join(METHODS)}.")
    if sets and not ranks:
        raise InputError("--sets are matched with the features' structures, so they need --ranks.")
    structure_sets = read_structure_sets(sets) if sets else {}
    with threadpool_limits(1):
        loaded = load_study(tables, metadata, samples, preprocessing, METHODS[method].response)
        if sets and not loaded.study.response:
            raise InputError("--sets are tested among the markers of a response. Give --response.")
        findings = analyse(
            method, loaded.study, label_features(loaded, ranks), loaded.steps, model, jobs, structure_sets
        )
    if sets and findings.enrichment and "given" not in findings.enrichment["kind"]:
        log.warning(
            f"No set of {sets} is tested. That takes markers, and {FEWEST_MEMBERS} credible structures in a set."
        )
    return findings


def _write(output: Path, recipe: Recipe, findings: Findings, warnings: list[str], force: bool) -> None:
    """Write the results. The stage file is removed first and written last, so a partial folder never seems current."""
    page, figures = render_report(findings, warnings)
    texts = {f"{FIGURES}/{name}": svg for name, svg in figures.items()}
    for name in texts:
        check_own(output / name, signatures.STATS_FIGURE, force)
    texts |= {"report.html": page, "methods.txt": describe_methods(findings) + "\n"}
    tables = {f"{name}.tsv": columns for name, columns in findings.tables.items()}
    names = [*texts, *tables, "matrix.tsv"]
    _remove_outdated(output, [name for name in list_files(output / RESULT) if name not in names])
    (output / RESULT).unlink(missing_ok=True)
    for name, columns in tables.items():
        with create_text(output / name) as stream:
            write_stats_table(stream, columns)
    with create_text(output / "matrix.tsv") as stream:
        labels, values = findings.matrix
        write_matrix(stream, labels, findings.study.samples, values)
    for name, text in texts.items():
        with create_text(output / name) as stream:
            stream.write(text)
    write_findings(output / RESULT, recipe, findings, warnings, names)


def _remove_outdated(output: Path, names: list[str]) -> None:
    """Remove the named tables and figures of an earlier analysis, unless the user has changed them."""
    own = {output / name: signature for name, signature in WITH_RANKS.items()}
    own |= dict.fromkeys((output / FIGURES).glob("*.svg"), signatures.STATS_FIGURE)
    for path in own.keys() & {output / name for name in names}:
        with suppress(InputError):
            check_own(path, own[path], force=False)
            path.unlink(missing_ok=True)
