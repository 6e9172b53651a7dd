"""The report stage: one HTML page on which to review a run's hits."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

from metaid.core.columns import blocks
from metaid.core.errors import InputError
from metaid.core.parallel import map_processes, progress
from metaid.formats.export import signatures
from metaid.report.details import load_describer, table_row
from metaid.report.hits_page import BLOCK_FEATURES, pack, render_hits
from metaid.report.page import head_contains
from metaid.results.reader import evidence_kinds, read_results
from metaid.results.records import Result
from metaid.store import hdf5
from metaid.store.atomic import refuse_overwrite
from metaid.store.outputs import keep_current
from metaid.store.ownership import check_own, create_text
from metaid.store.provenance import find_model
from metaid.store.recipe import Recipe, Source, read_recipe
from metaid.store.stage import open_stage

log = logging.getLogger(__name__)


def write_report(
    ranks: Path,
    output: Path,
    *,
    top: int = 5,
    model: str | Path | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Write one offline HTML page, with the `top` candidates of each feature drawn and explained."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report is a web page. Give a name that ends in .html.")
    if top < 1:
        raise InputError(f"top is {top}, but a report shows at least 1 candidate for each feature.")
    parameters = read_recipe(ranks, "ranks").parameters
    refuse_overwrite(output, [ranks])
    check_own(output, signatures.HITS_PAGE, force)
    shown = Source.of("ranks", ranks)
    digests = f"{shown.digest} {Recipe('report', {'top': top}, [shown]).digest}"
    if not force and head_contains(output, digests):
        keep_current(output)
        return
    source = find_model(ranks, "ranks", model)
    load_describer(source)  # before workers start, so that they inherit it
    rows, details = [], []
    with open_stage(ranks) as file:
        tasks = batched(read_results(file, top), BLOCK_FEATURES, strict=False)
        described = map_processes(partial(_describe_block, source), tasks, jobs)
        n_blocks = len(blocks(hdf5.count_rows(file, "features"), BLOCK_FEATURES))
        for block_rows, block_details in progress(described, "Reporting", n_blocks):
            rows += block_rows
            details.append(block_details)
        statuses, reasons = (hdf5.read_column(file["features"], name) for name in ("status", "reason"))
        first_reasons = dict(zip(statuses[::-1], reasons[::-1], strict=True))
        evidence = evidence_kinds(file)
    page = render_hits(rows, details, first_reasons, evidence, parameters, digests)
    with create_text(output) as stream:
        stream.write(page)


def warn_if_outdated(ranks: Path, page: Path) -> None:
    """Warn if a report exists, and was made from other ranks than these."""
    if head_contains(page, "data-recipe=") and not head_contains(page, read_recipe(ranks).digest):
        log.warning("%s shows other results than %s. Remove it, or renew it with metaid report.", page, ranks)


def _describe_block(model: Source, results: Sequence[Result]) -> tuple[list[dict[str, Any]], str]:
    """Return some features' rows in the page's table, and their packed details."""
    return [table_row(result) for result in results], pack(load_describer(model).describe(results))
