"""Write what a stage file holds in a format that other programs read."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from metaid.core.columns import Array
from metaid.core.environment import utf8_stdout
from metaid.core.errors import InputError
from metaid.formats.common.delimited import write_rows
from metaid.formats.export import signatures
from metaid.formats.export.feature_table import write_feature_table
from metaid.formats.export.graphml import write_graphml
from metaid.formats.export.mgf import write_mgf
from metaid.formats.export.msp import write_msp
from metaid.formats.export.mztab import Study, write_mztab
from metaid.formats.export.sdf import write_sdf
from metaid.formats.export.trees import write_trees
from metaid.formats.export.values import one_line
from metaid.formats.tables.feature_table import FeatureTable, join_features, read_feature_table
from metaid.report.trees import sheet_svg
from metaid.results.reader import read_results
from metaid.results.records import Result, Tree
from metaid.results.tables import best_hits, read_columns, read_table
from metaid.store import hdf5
from metaid.store.atomic import refuse_overwrite
from metaid.store.ownership import check_own, create_text
from metaid.store.stage import Source, open_stage, read_recipe

_WITH_TREES = ("trees", "predictions", "ranks")
_NO_SPECTRUM = "no_spectrum"
_OF_FEATURE = ("status", "formula", "adduct", "level", "classes", "relation")
_OF_HIT = ("name", "confidence", "inchikey", "smiles", "ids", "hit_formula", "hit_adduct")
_OF_NODES: dict[str, type] = {
    **dict.fromkeys(("name", "source", "status", "polarity", "formula", "adduct", "classes"), str),
    **dict.fromkeys(("hit_name", "inchikey", "smiles", "ion_group", "relation", "library_name"), str),
    **dict.fromkeys(("precursor_mz", "rt_s", "confidence"), float),
    "level": int,
}
_OF_EDGES: dict[str, type] = {"kind": str, "label": str, "strength": float, "mz_difference": float}


@dataclass(frozen=True)
class _Request:
    stage: Path
    table: str | None
    features: Path | None
    ids: Sequence[str]
    top: int | None
    min_confidence: float


@dataclass(frozen=True)
class _Format:
    write: Callable[[TextIO, _Request], None]
    options: tuple[str, ...]  # the fields of a request that it heeds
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
    request = _Request(stage, table, features, ids, top, min_confidence)
    suffix = ".tsv" if str(output) == "-" else output.suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(f"{output}: the suffix picks the format, and must be one of {', '.join(_FORMATS)}.")
    _check_options(request, suffix)
    if str(output) == "-":
        _FORMATS[suffix].write(utf8_stdout(), request)
        return
    refuse_overwrite(output, [stage, *([features] if features else [])])
    _spare_sources(stage, output)
    check_own(output, _FORMATS[suffix].signature, force)
    with create_text(output) as stream:
        _FORMATS[suffix].write(stream, request)


def _check_options(request: _Request, suffix: str) -> None:
    """An option that is silently ignored would pass for one that worked."""
    heeded = _FORMATS[suffix].options
    if "table" in heeded:
        heeded = ("features", "min_confidence") if request.features else ("table",)
    given = {"table": request.table, "features": request.features, "ids": request.ids, "top": request.top is not None}
    for name, value in (given | {"min_confidence": request.min_confidence}).items():
        if value and name not in heeded:
            flag = "--id" if name == "ids" else "--" + name.replace("_", "-")
            raise InputError(f"{flag} does not apply to this {suffix} export. See metaid export --help.")
    if (request.top or 0) < 0 or not 0 <= request.min_confidence <= 1:
        raise InputError("--top must be 0 or more, and --min-confidence between 0 and 1.")


def _spare_sources(stage: Path, output: Path) -> None:
    """An export never replaces a file that the stage file was made from, which holds more than a stage file keeps."""
    if not output.is_file():
        return
    is_source = Source.of("", output).digest in {source.digest for source in read_recipe(stage).sources}
    if output.suffix.lower() in (".mgf", ".msp"):  # later stages know their spectra by name alone
        with open_stage(stage, *_WITH_TREES) as file:
            is_source |= output.name in {Path(name).name for name in set(hdf5.read_column(file, "features/source"))}
    if is_source:
        raise InputError(f"{output} is a file that {stage} was made from, or has its name. Give another name with -o.")


def _read(request: _Request, kinds: Sequence[str], top: int) -> Iterator[Result]:
    wanted = set(request.ids)
    with open_stage(request.stage, *kinds) as file:
        if unknown := wanted.difference(hdf5.read_column(file, "features/feature_id")):
            raise InputError(f"{request.stage} has no feature {min(unknown)!r}. Its features table lists the ids.")
        for result in read_results(file, top if request.top is None else request.top, request.min_confidence):
            if not wanted or result.feature_id in wanted:
                yield result


def _join(request: _Request, path: Path) -> tuple[FeatureTable, Array]:
    """The table, and for each of its features a row of the ranks' features, or -1."""
    with open_stage(request.stage, "ranks") as file:
        keys = [hdf5.read_column(file["features"], name) for name in ("source", "feature_id", "precursor_mz", "rt_s")]
    table = read_feature_table(path, samples_in_rows=False)
    return table, join_features(table, keys[0], keys[1], keys[2], keys[3], request.stage)


def _write_table(stream: TextIO, request: _Request, delimiter: str) -> None:
    if request.features is None:
        for number, columns in enumerate(read_columns(request.stage, request.table)):
            write_rows(stream, [] if number else list(columns), zip(*columns.values(), strict=True), delimiter)
        return
    table, joined = _join(request, request.features)
    rows = [
        row if (row["confidence"] or 0) >= request.min_confidence else {name: row[name] for name in _OF_FEATURE}
        for row in best_hits(request.stage)
    ]
    rows.append({"status": _NO_SPECTRUM})  # at -1
    added = {f"metaid_{name}": [rows[row].get(name) for row in joined] for name in (*_OF_FEATURE, *_OF_HIT)}
    write_feature_table(stream, table, added, delimiter)


def _write_mztab(stream: TextIO, request: _Request) -> None:
    recipe = read_recipe(request.stage, "ranks")
    with open_stage(request.stage) as file:
        sources = list(dict.fromkeys(hdf5.read_column(file, "features/source")))
    settings = {
        name: ", ".join(v) if isinstance(v, list) else v for name, v in recipe.parameters.items() if v is not None
    }
    study = Study(f"metaid-{recipe.digest[:12]}", sources, [], settings)
    results = _read(request, ["ranks"], top=5)
    if request.features is None:
        write_mztab(stream, study, ((result, None) for result in results))
        return
    table, joined = _join(request, request.features)
    found = list(results)
    rows = (
        found[row] if row >= 0 else Result("", table.feature_id[i], _NO_SPECTRUM, table.mz[i], table.rt_s[i])
        for i, row in enumerate(joined)
    )
    abundances = list(table.values.T) if len(table.samples) else [None] * len(joined)
    write_mztab(stream, replace(study, samples=list(table.samples)), zip(rows, abundances, strict=True))


def _ranked_trees(request: _Request) -> Iterator[tuple[Result, int, Tree]]:
    """Ranks are those of the formulas table. By default only one tree: the best hit's, or else the best."""
    for result in _read(replace(request, top=1), [*_WITH_TREES, "reference_trees"], top=1):
        for rank, tree in enumerate(result.trees[: request.top or None], 1):
            if request.top is not None or tree is result.tree:
                yield result, rank, tree


def _write_svg(stream: TextIO, request: _Request) -> None:
    titled = (
        (one_line(f"{result.feature_id} ({result.source}): {tree.formula} {tree.adduct}, rank {rank}"), tree)
        for result, rank, tree in _ranked_trees(request)
    )
    stream.write(sheet_svg(titled))


def _write_network(stream: TextIO, request: _Request) -> None:
    """Cytoscape labels a node by its `name`, so that is the feature's id."""
    if not read_recipe(request.stage, "ranks").parameters["related"]:
        raise InputError(f"{request.stage} was ranked without related features, so it has no network. Rank with them.")
    features = best_hits(request.stage)
    place = {(row["source"], row["feature_id"]): number for number, row in enumerate(features)}
    edges = (
        (place[row["source"], row["feature_id"]], place[row["other_source"], row["other_feature_id"]], row)
        for row in read_table(request.stage, "edges")
    )
    nodes = (row | {"name": row["feature_id"], "hit_name": row["name"]} for row in features)
    write_graphml(stream, _OF_NODES, _OF_EDGES, nodes, edges)


_TSV = _Format(lambda stream, request: _write_table(stream, request, "\t"), ("table",), signatures.TABLE)
_FORMATS = {
    ".tsv": _TSV,
    ".txt": _TSV,
    ".csv": _Format(lambda stream, request: _write_table(stream, request, ","), ("table",), signatures.TABLE),
    ".mztab": _Format(_write_mztab, ("features", "top", "min_confidence"), signatures.MZTAB),
    ".sdf": _Format(
        lambda out, request: write_sdf(out, _read(request, ["ranks"], 1)),
        ("ids", "top", "min_confidence"),
        signatures.SDF,
    ),
    ".mgf": _Format(
        lambda out, request: write_mgf(out, _read(request, _WITH_TREES, 1)), ("ids", "min_confidence"), signatures.MGF
    ),
    ".msp": _Format(
        lambda out, request: write_msp(out, _read(request, _WITH_TREES, 1)), ("ids", "min_confidence"), signatures.MSP
    ),
    ".json": _Format(
        lambda out, request: write_trees(out, _ranked_trees(request)), ("ids", "top"), signatures.TREES_JSON
    ),
    ".graphml": _Format(_write_network, (), signatures.GRAPHML),
    ".svg": _Format(_write_svg, ("ids", "top"), signatures.TREES_SVG),
}
