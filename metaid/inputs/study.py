"""Loading a study from quantification tables and sample metadata. Every sample that is left out is reported."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from metaid.core.columns import TextArray
from metaid.core.errors import InputError
from metaid.formats.tables.feature_table import FeatureTable, read_feature_table
from metaid.formats.tables.sample_table import read_sample_table
from metaid.inputs.normalisers import add_factors
from metaid.inputs.response import default_response, make_response
from metaid.inputs.sample_roles import (
    assign_roles,
    check_selectors,
    keep_shared_samples,
    warn_of_studied_blanks,
)
from metaid.inputs.sample_sheet import count_matches, describe_samples, list_names
from metaid.inputs.study_design import add_design
from metaid.stats.checks import require_enough_samples
from metaid.stats.quality import Injections, make_block
from metaid.stats.settings import Preprocessing, Samples
from metaid.stats.study import ResponseKind, Study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedStudy:
    """A study, with the tables that it was made from."""

    study: Study
    tables: list[FeatureTable]
    steps: list[list[str]]  # for each table, what has been done so far


def load_study(
    paths: Sequence[Path], metadata: Path | None, roles: Samples, settings: Preprocessing, response_kind: ResponseKind
) -> LoadedStudy:
    """Read tables of the same samples and their metadata, for a method that takes a response of `response_kind`."""
    if (settings.normalise != "auto") + bool(settings.normalise_by) + bool(settings.standard) > 1:
        raise InputError("Give only one of --normalise, --normalise-by and --standard.")
    columns = read_sample_table(metadata) if metadata else {}
    tables = [_read_table(path, columns, roles, settings) for path in paths]
    sheets = [describe_samples(table, metadata, columns, roles, across_polarities=len(tables) > 1) for table in tables]
    check_selectors(sheets, roles)
    if not roles.response:
        studied = sheets[0].take(assign_roles(sheets[0], roles, supervised=False).study)
        roles = replace(roles, response=default_response(studied, response_kind))
    supervised = response_kind != "optional"
    injections = keep_shared_samples(tables, [assign_roles(sheet, roles, supervised) for sheet in sheets])

    sheet = sheets[0].take(injections[0].study)
    require_enough_samples(len(sheet.names))
    response = make_response(sheet, roles.response, response_kind, roles.reference) if roles.response else None
    warn_of_studied_blanks(sheet, roles)

    blocks, steps = [], []
    for table, name, one in zip(tables, _short_names(paths), injections, strict=True):
        block, taken = make_block(name, table.values, one, settings)
        if (empty := np.isnan(block.levels).all(axis=1)).any():
            raise InputError(f"{table.path} has no values for {list_names(sheet.names[empty])}. Leave out with --drop.")
        blocks.append(block)
        steps.append([_summarise(table, one), *taken])
    blocks = add_factors(blocks, tables, sheet, settings)
    study = Study(sheet.names, np.arange(len(sheet.names)), tuple(blocks), settings, response)
    corrected_by_qcs = all(one.qc.any() for one in injections)
    return LoadedStudy(add_design(study, sheet, roles, corrected_by_qcs), tables, steps)


def _read_table(path: Path, metadata: dict[str, TextArray], roles: Samples, settings: Preprocessing) -> FeatureTable:
    """Read one table. The metadata and the settings help to tell its samples from its features."""

    def count_known(names: Sequence[str]) -> int:
        return max((count_matches(names, cells, True) for cells in metadata.values()), default=0)

    selected = [one.partition("=")[0] for one in (*roles.keep, *roles.drop, *roles.blank, *roles.qc) if "=" in one]
    columns = (roles.response, roles.group, roles.batch, roles.order, settings.normalise_by, *roles.adjusted)
    named = [name for name in columns if name]
    samples_in_rows = None if roles.layout == "auto" else roles.layout == "samples-in-rows"
    table = read_feature_table(path, samples_in_rows, count_known, [*metadata, *selected, *named])
    if not len(table.samples):
        raise InputError(f"{path} has no sample with numbers. Export the table with peak areas or heights.")
    if len(table.feature_id) < 2:
        raise InputError(f"{path} has one feature, and any method needs two. Check --layout.")
    if repeated := [name for name, count in Counter(table.feature_id).items() if count > 1]:
        log.warning(f"{path}: ids that occur more than once are separate features: {list_names(repeated)}.")
    return replace(table, rows=[])  # the text of a large table takes gigabytes


def _short_names(paths: Sequence[Path]) -> list[str]:
    """The tables' file names, or their whole paths if two names are equal."""
    if len(set(map(Path.resolve, paths))) < len(paths):
        raise InputError("The same table is given twice. Give each once.")
    names = [path.name for path in paths]
    return names if len(set(names)) == len(names) else list(map(str, paths))


def _summarise(table: FeatureTable, injections: Injections) -> str:
    """A sentence on how a table was read, so that the user can check it."""
    roles = {"studied": len(injections.study), "blank": injections.blank.sum(), "QC": injections.qc.sum()}
    counts = ", ".join(f"{count} {role}" for role, count in roles.items() if count)
    summary = f"{len(table.feature_id):,} features in {len(table.samples)} samples ({counts}); {table.dialect} layout"
    if table.dialect != "plain":
        return summary + "."
    summary += f", samples in {'rows' if table.samples_in_rows else 'columns'}."
    if others := [*list(table.about_features)[1:], *table.about_samples]:
        summary += f" Not measurements: {list_names(others)}."
    return summary
