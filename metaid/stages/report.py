"""The report stage: one page from which to judge a run's hits."""

import logging
import os
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import batched
from pathlib import Path
from typing import Any

from metaid.core.columns import blocks
from metaid.core.errors import InputError
from metaid.core.parallel import map_processes, progress
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.formats.export import signatures
from metaid.fragmenter.explain import Explainer
from metaid.fragmenter.model import FragmentModel
from metaid.report.depiction import Substructures
from metaid.report.details import Detailer, table_row
from metaid.report.hits_page import BLOCK_FEATURES, pack, render_hits
from metaid.results.reader import evidence_kinds, read_results
from metaid.results.records import Result
from metaid.store import hdf5
from metaid.store.atomic import refuse_overwrite
from metaid.store.ownership import check_own, create_text
from metaid.store.provenance import find_model
from metaid.store.stage import Recipe, Source, open_stage, read_recipe

log = logging.getLogger(__name__)

_HEAD_BYTES = 1 << 16  # the page names its recipe within these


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
    if not force and _names(output, digests):
        log.info("%s is up to date (--force redoes it).", output)
        os.utime(output)  # or make would ask again on every run
        return
    source = find_model(ranks, "ranks", model)
    _load(source)  # before workers start, so that they inherit it
    rows, packed = [], []
    with open_stage(ranks) as file:
        tasks = batched(read_results(file, top), BLOCK_FEATURES, strict=False)
        total = len(blocks(hdf5.count_rows(file, "features"), BLOCK_FEATURES))
        for some, block in progress(map_processes(partial(_describe, source), tasks, jobs), "Reporting", total):
            rows += some
            packed.append(block)
        statuses, reasons = (hdf5.read_column(file["features"], name)[::-1] for name in ("status", "reason"))
        evidence = evidence_kinds(file)
    page = render_hits(rows, packed, dict(zip(statuses, reasons, strict=True)), evidence, parameters, digests)
    with create_text(output) as stream:
        stream.write(page)


def warn_if_outdated(ranks: Path, page: Path) -> None:
    if _names(page, "data-recipe=") and not _names(page, read_recipe(ranks).digest):
        log.warning("%s shows other results than %s. Remove it, or renew it with metaid report.", page, ranks)


def _names(page: Path, digest: str) -> bool:
    if not page.is_file():
        return False
    with page.open("rb") as stream:
        return digest.encode() in stream.read(_HEAD_BYTES)


@lru_cache(maxsize=1)
def _load(model: Source) -> Detailer:
    with open_stage(Path(model.path), "model") as file:
        vocabulary, frequency = (
            hdf5.read(file, "vocabulary", Vocabulary),
            hdf5.read_column(file, "statistics/frequency"),
        )
        return Detailer(Explainer(hdf5.read(file, "fragments", FragmentModel)), Substructures(vocabulary, frequency))


def _describe(model: Source, results: Sequence[Result]) -> tuple[list[dict[str, Any]], str]:
    return [table_row(result) for result in results], pack(_load(model).describe(results))
