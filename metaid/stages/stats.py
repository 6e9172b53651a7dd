"""The stats stage: quantification tables in, a folder of results out."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from threadpoolctl import threadpool_limits

from metaid.formats.export import signatures
from metaid.formats.export.stats_table import write_stats_table
from metaid.inputs.feature_labels import label_features
from metaid.inputs.study import load_study
from metaid.report.logged_warnings import collect_warnings
from metaid.report.stats_page import render_report
from metaid.stats.findings import Findings, analyse
from metaid.stats.methods import METHODS
from metaid.stats.settings import Model, Preprocessing, Samples
from metaid.store.atomic import refuse_overwrite
from metaid.store.outputs import check_replaceable, is_current
from metaid.store.ownership import check_own, claim_folder, create_text
from metaid.store.recipe import Recipe, Source
from metaid.store.stats import write_findings

log = logging.getLogger(__name__)

RESULT = "stats.h5"
TEXT_FILES = {
    "summary.tsv": signatures.STATS_SUMMARY,
    "scores.tsv": signatures.STATS_SCORES,
    "importance.tsv": signatures.STATS_IMPORTANCE,
    "report.html": signatures.STATS_PAGE,
}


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
        for name, signature in TEXT_FILES.items():
            refuse_overwrite(output / name, [Path(source.path) for source in sources])
            check_own(output / name, signature, force)
        check_replaceable(output / RESULT, recipe.kind, recipe.shard, force)
        if is_current(output / RESULT, recipe, force or not all((output / name).exists() for name in TEXT_FILES)):
            return
        with collect_warnings([*tables, *inputs["metadata"], *ranks]) as warnings, threadpool_limits(1):
            loaded = load_study(tables, metadata, samples, preprocessing, METHODS[method].response)
            labels = label_features(loaded, ranks)
            findings = analyse(method, loaded.study, labels, loaded.steps, model, jobs)
        for block, steps in zip(loaded.study.blocks, findings.steps, strict=True):
            log.info("\n  ".join([f"{block.name}:", *steps]))
        _write(output, recipe, findings, warnings)
    log.info("%s\nSee %s", "\n".join(findings.summary), output / "report.html")


def _write(output: Path, recipe: Recipe, findings: Findings, warnings: list[str]) -> None:
    """Write the results. The stage file is removed first and written last, so a partial folder never seems current."""
    page = render_report(findings, warnings)
    (output / RESULT).unlink(missing_ok=True)
    for name, columns in findings.tables.items():
        with create_text(output / f"{name}.tsv") as stream:
            write_stats_table(stream, columns)
    with create_text(output / "report.html") as stream:
        stream.write(page)
    write_findings(output / RESULT, recipe, findings, warnings)
