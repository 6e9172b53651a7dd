"""From quantification tables and sample metadata to a study, with an account of every sample that is left out."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab

from metaid.core.columns import Array, texts
from metaid.core.errors import InputError
from metaid.formats.tables.feature_table import FeatureTable, read_feature_table
from metaid.formats.tables.sample_table import match_names, read_sample_table
from metaid.stats.quality import Injections, make_block
from metaid.stats.samples import Sheet, list_names, make_response
from metaid.stats.settings import Preprocessing, Samples
from metaid.stats.study import Response, Study

log = logging.getLogger(__name__)

FEWEST_SAMPLES = 3
CONFOUNDED_P = 0.01
_NOT_A_SAMPLE = re.compile(r"(?<![a-z])(blanks?|qcs?|pool(ed)?)(?![a-z])", re.IGNORECASE)
_SUBJECT = re.compile(
    r"^(attribute_ ?)?(subject|patient|donor|individual|animal|participant)[ _.]?(id)?$", re.IGNORECASE
)


@dataclass(frozen=True)
class LoadedStudy:
    study: Study
    tables: list[FeatureTable]
    steps: list[list[str]]  # for each table, what has been done so far


def load_study(
    paths: Sequence[Path], metadata: Path | None, roles: Samples, settings: Preprocessing, response_kind: str
) -> LoadedStudy:
    """`response_kind` is that of `Method.response`."""
    if roles.order and not roles.qc:
        raise InputError("Drift is measured in pooled QCs, so --order needs --qc.")
    columns = read_sample_table(metadata) if metadata else {}
    tables = [_read_table(path, columns, roles) for path in paths]
    described = [_describe(table, metadata, columns, roles, len(tables) > 1) for table in tables]
    sheets = [sheet for sheet, _ in described]
    _check_selectors(sheets, roles)
    if not roles.response:
        studied = sheets[0].take(_assign(*described[0], roles, False).study)
        roles = replace(roles, response=_default_response(studied, response_kind))
    supervised = response_kind != "optional"
    injections = _align(tables, [_assign(sheet, listed, roles, supervised) for sheet, listed in described])
    sheet = sheets[0].take(injections[0].study)
    if len(sheet.names) < FEWEST_SAMPLES:
        raise InputError(f"Too few samples: {len(sheet.names)} are left, and any method needs {FEWEST_SAMPLES}.")
    response = make_response(sheet, roles.response, response_kind, roles.reference) if roles.response else None
    subjects = np.unique(_subjects(sheet, roles), return_inverse=True)[1]
    _warn_of_design(sheet, response, roles)

    blocks, steps = [], []
    for table, name, one in zip(tables, _short_names(paths), injections, strict=True):
        block, taken = make_block(name, table.values, one, settings)
        if (empty := np.isnan(block.levels).all(axis=1)).any():
            raise InputError(f"{table.path} has no values for {list_names(sheet.names[empty])}. Leave out with --drop.")
        blocks.append(block)
        steps.append([_summarise(table, one), *taken])
    return LoadedStudy(Study(sheet.names, subjects, tuple(blocks), settings, response), tables, steps)


def _read_table(path: Path, metadata: dict[str, Array], roles: Samples) -> FeatureTable:
    def count_known(names: Sequence[str]) -> int:
        return max((_count_matches(names, cells, True) for cells in metadata.values()), default=0)

    selected = [one.partition("=")[0] for one in (*roles.keep, *roles.drop, *roles.blank, *roles.qc) if "=" in one]
    named = [name for name in (roles.response, roles.group, roles.batch, roles.order) if name]
    samples_in_rows = None if roles.layout == "auto" else roles.layout == "samples-in-rows"
    table = read_feature_table(path, samples_in_rows, count_known, [*metadata, *selected, *named])
    if not len(table.samples):
        raise InputError(f"{path} has no sample with numbers. Export the table with peak areas or heights.")
    if len(table.feature_id) < 2:
        raise InputError(f"{path} has one feature, and any method needs two. Check --layout.")
    if repeated := [name for name, count in Counter(table.feature_id).items() if count > 1]:
        log.warning(f"{path}: ids that occur more than once are separate features: {list_names(repeated)}.")
    return table


def _count_matches(names: Sequence[str], known: Array, across_polarities: bool) -> int:
    return int((match_names(names, list(dict.fromkeys(known)), across_polarities) >= 0).sum())


def _describe(
    table: FeatureTable, path: Path | None, metadata: dict[str, Array], roles: Samples, several: bool
) -> tuple[Sheet, Array]:
    """What the table and the metadata say of each sample, and whether the metadata lists it."""
    names = table.samples.tolist()
    if path is None:
        return Sheet(str(table.path), table.samples, table.about_samples), np.ones(len(names), bool)
    counts = {name: _count_matches(names, cells, several) for name, cells in metadata.items()}
    # Where samples go by numbers, any column of numbers may match, and only the first can be trusted.
    key = next(iter(counts)) if all(map(str.isdigit, names)) else max(counts, key=counts.__getitem__)
    if not counts[key]:
        raise InputError(
            f"{path} names no sample of {table.path}: it has '{metadata[key][0]}', where the table has '{names[0]}'. "
            "Put the table's names in its first column."
        )
    if _count_matches(names, texts([key]), several):
        raise InputError(f"{path} starts with the sample {key}. Add a header row that names the columns.")
    if repeated := [name for name, count in Counter(metadata[key]).items() if name and count > 1]:
        raise InputError(f"{path} describes the sample '{repeated[0]}' in more than one way. Keep one row.")
    rows = match_names(names, metadata[key].tolist(), several)
    listed = rows >= 0
    columns = {name: np.where(listed, cells[rows], "") for name, cells in metadata.items() if name != key}
    sheet = Sheet(str(path), table.samples, table.about_samples | columns)
    named = sheet.select(*roles.blank, *roles.qc, *roles.drop)
    _name_left_out(f"In {table.path} but not in {path}", sheet.names[~listed & ~named])
    _name_left_out(f"In {path} but not in {table.path}", np.delete(metadata[key], rows[listed]))
    return sheet, listed


def _check_selectors(sheets: list[Sheet], roles: Samples) -> None:
    """One table may have no blanks, say, but a selector that picks nothing in any is a mistake."""
    for option in ("keep", "drop", "blank", "qc"):
        for selector in getattr(roles, option):
            if not any(sheet.select(selector).any() for sheet in sheets):
                choices = list_names(filter(None, np.unique(sheets[0].choices(selector)))) or "no values"
                raise InputError(f"--{option} {selector} picks no sample of {sheets[0].origin}, which has: {choices}.")


def _default_response(sheet: Sheet, kind: str) -> str | None:
    """The only column that describes the samples, or the one that MS-DIAL and MetaboAnalyst call the class."""
    names = list(sheet.columns)
    names = names if len(names) == 1 else [name for name in names if name.lower() in {"class", "label"}]
    if kind == "optional":  # never at the cost of a sample
        usable = len(names) == 1 and all(cells := sheet.column(names[0])) and len(set(cells)) > 1
        return names[0] if usable else None
    if len(names) != 1:
        cure = f"one of: {list_names(sheet.columns)}" if sheet.columns else "a column of --metadata"
        raise InputError(f"This method needs to know what to explain. Give --response with {cure}.")
    return names[0]


def _assign(sheet: Sheet, listed: Array, roles: Samples, supervised: bool) -> Injections:
    dropped = sheet.select(*roles.drop)
    blank, qc = sheet.select(*roles.blank) & ~dropped, sheet.select(*roles.qc) & ~dropped
    studied = listed & ~(blank | qc | dropped)
    if roles.keep:
        studied &= sheet.select(*roles.keep)
    elif supervised:  # an overview may well show them, but they are no class to learn
        declared = studied & np.array([any(map(_NOT_A_SAMPLE.fullmatch, row)) for row in _kinds(sheet, roles)])
        _name_left_out("Described as a blank or a QC, but not named with --blank or --qc", sheet.names[declared])
        studied &= ~declared
    if roles.response:
        unknown = studied & (sheet.column(roles.response) == "")
        _name_left_out(f"Without a value of '{roles.response}'", sheet.names[unknown])
        studied &= ~unknown
    return Injections(
        np.flatnonzero(studied),
        blank,
        qc,
        sheet.labels(roles.batch, studied | qc) if roles.batch else None,
        sheet.numbers(roles.order, studied | qc) if roles.order and qc.any() else None,
    )


def _align(tables: list[FeatureTable], injections: list[Injections]) -> list[Injections]:
    """Keep the samples that every table has, in the order of the first."""
    names = [table.samples[one.study].tolist() for table, one in zip(tables, injections, strict=True)]
    rows = np.array([match_names(names[0], others, across_polarities=True) for others in names])
    shared = rows[:, (rows >= 0).all(axis=0)]
    for table, all_names, kept in zip(tables, names, shared, strict=True):
        _name_left_out(f"In {table.path} but not in every table", np.delete(texts(all_names), kept))
    return [replace(one, study=one.study[kept]) for one, kept in zip(injections, shared, strict=True)]


def _name_left_out(cause: str, names: Array) -> None:
    if named := [name for name in names if name]:
        log.warning(f"{cause}, and so left out ({len(named)}): {', '.join(named)}.")


def _kinds(sheet: Sheet, roles: Samples) -> list[list[str]]:
    """For each sample, the cells that might call it a blank or a QC."""
    columns = [cells for name, cells in sheet.columns.items() if "type" in name.lower()]
    columns += [sheet.column(roles.response)] if roles.response else []
    return [[cells[row] for cells in columns] for row in range(len(sheet.names))]


def _subjects(sheet: Sheet, roles: Samples) -> Array:
    """Metadata that says which samples share a subject is believed, since ignoring it would leak between folds."""
    if roles.group:
        return sheet.names if roles.group == "none" else sheet.labels(roles.group)
    for name in filter(_SUBJECT.search, sheet.columns if roles.response else []):
        cells = [cell for cell in sheet.column(name) if cell]
        if len(set(cells)) < len(cells):
            log.warning(f"Samples that share a '{name}' count as one subject. If they are not, give --group none.")
            return sheet.labels(name)
    return sheet.names


def _warn_of_design(sheet: Sheet, response: Response | None, roles: Samples) -> None:
    described = zip(sheet.names, _kinds(sheet, roles), strict=True)
    if odd := [name for name, kinds in described if _NOT_A_SAMPLE.search(" ".join([name, *kinds]))]:
        log.warning(f"Studied, but named like blanks or QCs (see --blank, --qc and --drop): {list_names(odd)}.")
    if roles.batch and response and response.classes:
        counts = crosstab(sheet.labels(roles.batch), response.values).count
        if chi2_contingency(counts).pvalue < CONFOUNDED_P:
            log.warning(f"Classes are uneven over '{roles.batch}': a batch effect may pose as theirs, or hide it.")


def _short_names(paths: Sequence[Path]) -> list[str]:
    if len(set(map(Path.resolve, paths))) < len(paths):
        raise InputError("The same table is given twice. Give each once.")
    names = [path.name for path in paths]
    return names if len(set(names)) == len(names) else list(map(str, paths))


def _summarise(table: FeatureTable, injections: Injections) -> str:
    roles = {"studied": len(injections.study), "blank": injections.blank.sum(), "QC": injections.qc.sum()}
    counts = ", ".join(f"{count} {role}" for role, count in roles.items() if count)
    lie = f", samples in {'rows' if table.samples_in_rows else 'columns'}" * (table.dialect == "plain")
    summary = (
        f"{len(table.feature_id):,} features in {len(table.samples)} samples ({counts}); {table.dialect} layout{lie}."
    )
    others = [*list(table.about_features)[1:], *table.about_samples] if table.dialect == "plain" else []
    return summary + (f" Not measurements: {list_names(others)}." if others else "")
