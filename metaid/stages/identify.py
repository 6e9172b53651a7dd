"""The identify command: run all stages from spectra to named compounds, and fill a result folder."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from metaid import data
from metaid.core.errors import InputError
from metaid.core.shard import WHOLE, Shard
from metaid.formats.export import signatures
from metaid.rank.settings import Evidence, RankSettings
from metaid.results.summary import summarise
from metaid.stages.export import export
from metaid.stages.fragtree import compute_trees
from metaid.stages.index import ensure_database
from metaid.stages.parse import parse_spectra
from metaid.stages.predict import predict_from_trees
from metaid.stages.rank import rank_candidates
from metaid.stages.report import warn_if_outdated, write_report
from metaid.store import hdf5
from metaid.store.atomic import refuse_overwrite
from metaid.store.outputs import check_replaceable, copy_stage
from metaid.store.ownership import check_own, claim_folder
from metaid.store.provenance import model_source
from metaid.store.recipe import read_recipe
from metaid.store.stage import is_stage_file, open_stage

log = logging.getLogger(__name__)

# The files of a result folder: each stage file with its kind, and each table with its signature.
STAGE_FILES = {"spectra.h5": "spectra", "trees.h5": "trees", "predictions.h5": "predictions", "ranks.h5": "ranks"}
TABLES = {"features": signatures.FEATURES, "candidates": signatures.CANDIDATES}


def identify(
    inputs: Sequence[Path],
    output: Path,
    *,
    model: str | Path = data.DEFAULT,
    databases: Sequence[str | Path] = (),
    candidates: Path | None = None,
    top: int = RankSettings.top,
    score: str = RankSettings.score,
    min_confidence: float = RankSettings.min_confidence,
    evidence: Evidence | None = None,
    polarity: str | None = None,
    trust_input: bool = False,
    adducts: str | Iterable[str] | None = None,
    ppm: float | None = None,
    elements: str | None = None,
    report: bool = True,
    shard: Shard = WHOLE,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Fill the folder `output` with stage files and tables. A rerun does only what is missing or out of date."""
    evidence = evidence or Evidence()
    evidence.check(score)
    structure_files = [path for path in (*databases, candidates, *evidence.suspects) if path]
    evidence_files = [path for path in (*evidence.library, *evidence.features, evidence.standards) if path]
    spectra, trees, predictions, ranks = (output / name for name in STAGE_FILES)
    for path in (spectra, trees, predictions, ranks, *(output / f"{table}.tsv" for table in TABLES)):
        refuse_overwrite(path, [*inputs, *map(Path, structure_files), *evidence_files, Path(model)])
    for path in evidence_files:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    model_source(model)  # so that a wrong model is refused before any work
    report = report and shard == WHOLE
    search: dict[str, Any] = {"trust_input": trust_input, "adducts": adducts, "ppm": ppm, "elements": elements}
    ranking: dict[str, Any] = {"databases": databases, "candidates": candidates, "top": top, "score": score}
    ranking |= {"min_confidence": min_confidence, "evidence": evidence}
    common: dict[str, Any] = {"model": model, "jobs": jobs, "force": force}
    with claim_folder(output, [path.resolve() for path in inputs], str(model), polarity, search, ranking, shard):
        check_results(output, shard, report=report, force=force)
        if len(inputs) == 1 and is_stage_file(inputs[0]) and not polarity:
            copy_stage(inputs[0], spectra, "spectra", force)
        else:
            parse_spectra(inputs, spectra, polarity=polarity, jobs=jobs, force=force)
        for name in structure_files:
            ensure_database(name, jobs)  # so that a mistake in one shows before the long stages
        compute_trees(spectra, trees, shard=shard, **common | search)
        predict_from_trees(trees, predictions, **common)
        rank_candidates(predictions, ranks, **common | ranking)
        write_results(output, report=report, **common)


def check_results(folder: Path, shard: Shard, *, report: bool, force: bool) -> None:
    """Refuse a result folder in which a user's file would be replaced, before anything is written."""
    for name, kind in STAGE_FILES.items():
        check_replaceable(folder / name, kind, WHOLE if kind == "spectra" else shard, force)
    for table, signature in TABLES.items():
        check_own(folder / f"{table}.tsv", signature, force)
    if report:
        check_own(folder / "report.html", signatures.HITS_PAGE, force)


def write_results(folder: Path, *, report: bool, model: str | Path | None, jobs: int | None, force: bool) -> None:
    """Write the tables and the report of a folder that has its ranks, and log the summary."""
    ranks = folder / "ranks.h5"
    tables = {table: folder / f"{table}.tsv" for table in TABLES}
    for table, path in tables.items():
        export(ranks, path, table=table, force=force)
    page = folder / "report.html"
    if report:
        write_report(ranks, page, model=model, jobs=jobs, force=force)
    else:
        warn_if_outdated(ranks, page)
    written = [page, *tables.values()] if report else tables.values()
    log.info("\n%s\nResults: %s", summarise(ranks), ", ".join(map(str, written)))
    with open_stage(ranks) as file:
        searched = hdf5.count_rows(file, "hypotheses")
    if not searched and read_recipe(ranks).shard == WHOLE:
        raise InputError(f"No feature could be searched. {tables['features']} gives each one's reason.")
