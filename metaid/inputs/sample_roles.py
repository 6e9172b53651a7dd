"""The role of each sample in a study (studied, blank, pooled QC or left out)."""

import logging
import re
from dataclasses import replace

import numpy as np

from metaid.core.columns import texts
from metaid.core.errors import InputError
from metaid.formats.tables.feature_table import FeatureTable
from metaid.formats.tables.sample_table import match_names
from metaid.inputs.sample_sheet import SampleSheet, list_names, warn_left_out
from metaid.stats.quality import Injections
from metaid.stats.settings import Samples

log = logging.getLogger(__name__)

_BLANK_OR_QC = re.compile(r"(?<![a-z])(blanks?|qcs?|pool(ed)?)(?![a-z])", re.IGNORECASE)


def check_selectors(sheets: list[SampleSheet], roles: Samples) -> None:
    """Refuse a selector that picks no sample in any table. It may pick none in some: one may have no blanks, say."""
    for option in ("keep", "drop", "blank", "qc"):
        for selector in getattr(roles, option):
            if not any(sheet.select(selector).any() for sheet in sheets):
                choices = list_names(filter(None, np.unique(sheets[0].choices(selector)))) or "no values"
                raise InputError(f"--{option} {selector} picks no sample of {sheets[0].origin}, which has: {choices}.")


def assign_roles(sheet: SampleSheet, roles: Samples, supervised: bool) -> Injections:
    """Sort a table's samples into studied ones, blanks and QCs, and read their batches and injection order."""
    dropped = sheet.select(*roles.drop)
    blank = sheet.select(*roles.blank) & ~dropped
    qc = sheet.select(*roles.qc) & ~dropped
    studied = sheet.listed & ~(blank | qc | dropped)
    if roles.keep:
        studied &= sheet.select(*roles.keep)
    elif supervised:  # an overview may show blanks and QCs, but a model must not learn them as classes
        declared = studied & np.array([any(map(_BLANK_OR_QC.fullmatch, row)) for row in _sample_types(sheet, roles)])
        warn_left_out("Described as a blank or a QC, but not named with --blank or --qc", sheet.names[declared])
        studied &= ~declared
    if roles.response:
        unknown = studied & (sheet.column(roles.response) == "")
        warn_left_out(f"Without a value of '{roles.response}'", sheet.names[unknown])
        studied &= ~unknown
    return Injections(
        study=np.flatnonzero(studied),
        blank=blank,
        qc=qc,
        batch=sheet.labels(roles.batch_column, studied | qc) if roles.batch_column else None,
        order=sheet.numbers(roles.order_column, studied | qc) if roles.order_column and qc.any() else None,
    )


def keep_shared_samples(tables: list[FeatureTable], injections: list[Injections]) -> list[Injections]:
    """Study only the samples that every table has, in the order of the first table."""
    names = [table.samples[one.study].tolist() for table, one in zip(tables, injections, strict=True)]
    rows = np.array([match_names(names[0], others, across_polarities=True) for others in names])
    shared = rows[:, (rows >= 0).all(axis=0)]
    for table, all_names, kept in zip(tables, names, shared, strict=True):
        warn_left_out(f"In {table.path} but not in every table", np.delete(texts(all_names), kept))
    return [replace(one, study=one.study[kept]) for one, kept in zip(injections, shared, strict=True)]


def warn_of_studied_blanks(sheet: SampleSheet, roles: Samples) -> None:
    """Warn of studied samples whose name or type suggests a blank or a QC."""
    described = zip(sheet.names, _sample_types(sheet, roles), strict=True)
    if suspect := [name for name, types in described if _BLANK_OR_QC.search(" ".join([name, *types]))]:
        log.warning(f"Studied, but named like blanks or QCs (see --blank, --qc and --drop): {list_names(suspect)}.")


def _sample_types(sheet: SampleSheet, roles: Samples) -> list[list[str]]:
    """For each sample, the cells that might call it a blank or a QC."""
    columns = [cells for name, cells in sheet.columns.items() if "type" in name.lower()]
    if roles.response:
        columns.append(sheet.column(roles.response))
    return [[cells[row] for cells in columns] for row in range(len(sheet.names))]
