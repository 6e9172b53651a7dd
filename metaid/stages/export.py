"""The export stage: write what a stage file holds in a format that other programs read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

from metaid.core.columns import IntArray
from metaid.core.environment import utf8_stdout
from metaid.core.errors import InputError
from metaid.formats.common.delimited import write_rows
from metaid.formats.export import mztab, signatures
from metaid.formats.export.feature_table import write_feature_table
from metaid.formats.export.graphml import write_graphml
from metaid.formats.export.mgf import write_mgf
from metaid.formats.export.msp import write_msp
from metaid.formats.export.sdf import write_sdf
from metaid.formats.export.trees import write_trees
from metaid.formats.tables.feature_table import FeatureTable, join_features, read_feature_table
from metaid.report.trees import sheet_svg
from metaid.results.selection import WITH_TREES, Selection
from metaid.results.tables import best_hits, read_columns, read_table
from metaid.store import hdf5
from metaid.store.atomic import refuse_overwrite
from metaid.store.ownership import check_own, create_text
from metaid.store.provenance import refuse_overwriting_source
from metaid.store.ranks import read_feature_columns
from metaid.store.recipe import read_recipe
from metaid.store.stage import open_stage


@dataclass(frozen=True)
class _Request(Selection):
    table: str | None
    features: Path | None


class _Format(NamedTuple):
    write: Callable[[TextIO, _Request], object]
    options: str  # the flags of the command that apply to it
    signature: re.Pattern[str]


def export(
    stage: Path,
    output: Path,
    *,
    table: str | None = None,
    features: Path | None = None,
    ids: Sequence[str] = (),
    top: int | None = None,
    min_confidence: float = 0.0,
    force: bool = False,
) -> None:
    """Write a stage file in the format that the output's suffix names; `-` is TSV on stdout.

    `table` picks another than the file's main one. `features` is a feature table to add the best hits to. `ids`
    selects features, `top` limits each one's hits or trees (0 keeps all), and `min_confidence` drops weaker hits.
    Without `force`, only an earlier export in this format is replaced.
    """
    request = _Request(stage, ids, top, min_confidence, table, features)
    suffix = ".tsv" if str(output) == "-" else output.suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(f"{output}: the suffix picks the format, and must be one of {', '.join(_FORMATS)}.")
    _check_options(request, suffix)
    if str(output) == "-":
        _FORMATS[suffix].write(utf8_stdout(), request)
        return
    refuse_overwrite(output, [stage, features] if features else [stage])
    refuse_overwriting_source(output, stage, WITH_TREES)
    check_own(output, _FORMATS[suffix].signature, force)
    with create_text(output) as stream:
        _FORMATS[suffix].write(stream, request)


def _check_options(request: _Request, suffix: str) -> None:
    """Refuse an option that does not apply to the format. If it were ignored, it would seem to have worked."""
    allowed = _FORMATS[suffix].options
    if allowed == "--table" and request.features:
        allowed = "--features --min-confidence"
    given = {"--table": request.table, "--features": request.features, "--id": request.ids}
    for flag, value in (given | {"--top": request.top is not None, "--min-confidence": request.min_confidence}).items():
        if value and flag not in allowed.split():
            raise InputError(f"{flag} does not apply to this {suffix} export. See metaid export --help.")
    if (request.top or 0) < 0 or not 0 <= request.min_confidence <= 1:
        raise InputError("--top must be 0 or more, and --min-confidence between 0 and 1.")


def _join_feature_table(path: Path, ranks: Path) -> tuple[FeatureTable, IntArray]:
    """Read a feature table, and find each of its features among those of the ranks: a row, or -1."""
    read_recipe(ranks, "ranks")
    source, feature_id, mz, rt_s = read_feature_columns([ranks], ("source", "feature_id", "stated_mz", "rt_s"))
    table = read_feature_table(path, samples_in_rows=False)
    return table, join_features(table, source, feature_id, mz, rt_s, ranks)


def _write_table(stream: TextIO, request: _Request, delimiter: str) -> None:
    if request.features:
        table, rows = _join_feature_table(request.features, request.stage)
        write_feature_table(stream, table, rows, best_hits(request.stage), request.min_confidence, delimiter)
    else:
        for number, columns in enumerate(read_columns(request.stage, request.table)):
            header = list(columns) if number == 0 else []
            write_rows(stream, header, zip(*columns.values(), strict=True), delimiter)


def _write_mztab(stream: TextIO, request: _Request) -> None:
    recipe = read_recipe(request.stage, "ranks")
    with open_stage(request.stage) as file:
        sources = list(dict.fromkeys(hdf5.read_column(file, "features/source")))
    metadata = mztab.MzTabMetadata(f"metaid-{recipe.digest[:12]}", sources, recipe.parameters)
    results = request.results(["ranks"], default_top=5)
    if request.features:
        mztab.write_quantified_mztab(stream, metadata, results, *_join_feature_table(request.features, request.stage))
    else:
        mztab.write_mztab(stream, metadata, ((result, None) for result in results))


def _write_network(stream: TextIO, request: _Request) -> None:
    if not read_recipe(request.stage, "ranks").parameters["related"]:
        raise InputError(f"{request.stage} was ranked without related features, so it has no network. Rank with them.")
    write_graphml(stream, best_hits(request.stage), read_table(request.stage, "edges"))


_FORMATS = {
    ".tsv": _Format(partial(_write_table, delimiter="\t"), "--table", signatures.TABLE),
    ".txt": _Format(partial(_write_table, delimiter="\t"), "--table", signatures.TABLE),
    ".csv": _Format(partial(_write_table, delimiter=","), "--table", signatures.TABLE),
    ".mztab": _Format(_write_mztab, "--features --top --min-confidence", signatures.MZTAB),
    ".sdf": _Format(
        lambda out, request: write_sdf(out, request.results(["ranks"])), "--id --top --min-confidence", signatures.SDF
    ),
    ".mgf": _Format(lambda out, request: write_mgf(out, request.results()), "--id --min-confidence", signatures.MGF),
    ".msp": _Format(lambda out, request: write_msp(out, request.results()), "--id --min-confidence", signatures.MSP),
    ".json": _Format(lambda out, request: write_trees(out, request.trees()), "--id --top", signatures.TREES_JSON),
    ".graphml": _Format(_write_network, "", signatures.GRAPHML),
    ".svg": _Format(lambda out, request: out.write(sheet_svg(request.trees())), "--id --top", signatures.TREES_SVG),
}
