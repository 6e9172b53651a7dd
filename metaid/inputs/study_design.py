"""Reading a study's design from its samples' columns and names: subjects, batches, injection order and covariates.

None of these needs an option, since each can pose as the response's effect if it is ignored.
"""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from metaid.core.columns import FloatArray, IntArray, TextArray, texts
from metaid.core.errors import InputError
from metaid.formats.tables.quantities import is_number
from metaid.inputs.sample_sheet import SampleSheet, column_key
from metaid.stats import confounding
from metaid.stats.confounding import RunLayout, drift_terms, hides_response, indicators
from metaid.stats.design import combine_codes, is_nested
from metaid.stats.preprocess import prepare
from metaid.stats.replicates import Grouping, find_replicates
from metaid.stats.settings import NONE, Samples
from metaid.stats.study import Confounder, Response, Study

log = logging.getLogger(__name__)

# These match a column's name without case and punctuation.
_NUMBERED = "(id|no|nr|num|number|code|name)?"
_SUBJECT = re.compile(f"(subject|patient|donor|individual|animal|participant|volunteer|mouse|rat|pair){_NUMBERED}")
_MEASURING = "(ms|lcms|run|injection|inj|acquisition|analysis|analytical|measurement|extraction|prep|preparation)"
_BATCH = re.compile(f".*batch{_NUMBERED}|{_MEASURING}?plate{_NUMBERED}|{_MEASURING}(day|date|block|session)")
_ORDER = re.compile(f"(sample)?{_MEASURING}?(order|sequence|seq)|(injection|inj|run)(index|{_NUMBERED})")

_FILE_SUFFIX = re.compile(r"\.(mzx?ml|raw|d|wiff2?|cdf|abf)\b.*", re.IGNORECASE)
_REPLICATE = re.compile(r"(?<![a-z])(tech|technical)?[\W_]?(rep|replicate|inj|injection|tr)[\W_]?\d+", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+|\d+")
_MOST_WORDS = 12


def add_design(study: Study, sheet: SampleSheet, roles: Samples, corrected_by_qcs: bool) -> Study:
    """The study with its covariates, the strata of its permutations, and its subjects."""
    if study.response is None:
        layout = RunLayout({name: _codes(sheet.labels(name))} if (name := roles.batch_column) else {})
    else:
        layout = _read_layout(sheet, roles)
        study, layout = _set_aside_confounders(study, layout, roles)
    batches = layout.batch_codes(len(sheet.names))
    covariates = {f"'{name}'": indicators(codes) for name, codes in layout.batches.items() if codes.any()}
    strata = batches
    if layout.order is not None and (drift := drift_terms(layout.order, batches)).size:
        covariates[f"'{layout.order_name}'"] = drift
        if confounding.is_uneven(study.outcome, drift):
            strata = confounding.stretches(layout.order, batches)
    corrected = {f"'{name}'" for name in (roles.batch, roles.order) if corrected_by_qcs}
    covariates |= {f"'{name}'": _read_covariate(sheet, name, study.response) for name in roles.adjusted}
    if study.response and covariates and hides_response(np.hstack([*covariates.values()]), study.response):
        raise InputError(
            f"Together, {', '.join(covariates)} cannot be told from '{study.response.name}'. "
            "Adjust for less: see --adjust, --batch none and --order none."
        )
    removed = tuple(name for name in covariates if name not in corrected)
    study = replace(study, covariates=covariates, regressed_out=removed, strata=strata)
    return _add_subjects(study, sheet, roles, {*layout.batches, layout.order_name})


def _codes(cells: TextArray) -> IntArray:
    return combine_codes(cells.astype(str))


def _read_layout(sheet: SampleSheet, roles: Samples) -> RunLayout:
    """The batches and the injection order that the options name, or else that columns are named like."""
    taken = {column_key(name) for name in (roles.response, roles.group, roles.order, *roles.adjusted) if name}
    free = [name for name in sheet.columns if column_key(name) not in taken]
    if roles.batch:
        batches = {} if roles.batch == NONE else {roles.batch: _codes(sheet.labels(roles.batch))}
    else:
        found = {name: _codes(sheet.column(name)) for name in free if _BATCH.fullmatch(column_key(name))}
        batches = {name: codes for name, codes in found.items() if 0 < codes.max() < len(codes) / 2}
    if roles.order:
        return (
            RunLayout(batches) if roles.order == NONE else RunLayout(batches, roles.order, sheet.numbers(roles.order))
        )
    for name in free:
        if _ORDER.fullmatch(column_key(name)) and all(map(is_number, sheet.column(name))):
            order = sheet.numbers(name)
            if combine_codes(order, *batches.values()).max() + 1 == len(order):  # not the 1, 2, 3 of replicates
                return RunLayout(batches, name, order)
    return RunLayout(batches)


def _set_aside_confounders(study: Study, layout: RunLayout, roles: Samples) -> tuple[Study, RunLayout]:
    """Take what cannot be told from the response out of the layout, and record it in the study."""
    response = study.outcome
    found = []
    for name, codes in layout.batches.items():
        if hides_response(indicators(codes), response):
            layout = replace(layout, batches={key: one for key, one in layout.batches.items() if key != name})
            cause = f"'{response.name}' cannot be told from '{name}': any difference may be one between batches."
            cure = "Measure mixed batches"
            if response.classes and codes.max() + 1 >= 2 * len(response.classes):
                cure += f", compare whole batches with --batch none --group '{name}'"
            found.append(Confounder(cause, cure, is_batch=True))
    if layout.order is not None and confounding.follows_order(
        response, layout.order, layout.batch_codes(len(layout.order))
    ):
        cause = f"'{response.name}' cannot be told from '{layout.order_name}': any difference may be drift in the run."
        cure = "Inject in random order, give --order none if that column is not the order of injection"
        found.append(Confounder(cause, cure, is_batch=False))
        layout = RunLayout(layout.batches)
    if found:
        study = replace(study, confounder=replace(found[0], is_allowed=roles.allow_confounding))
    return study, layout


def _read_covariate(sheet: SampleSheet, name: str, response: Response | None) -> FloatArray:
    """The terms (samples, columns) of a column: its standardised numbers, or indicators of its labels."""
    cells = sheet.labels(name)
    if len(set(cells)) == 1:
        raise InputError(f"{sheet.origin}: '{name}' is {cells[0]} for every sample. Leave it out of --adjust.")
    if 2 * sum(map(is_number, cells)) > len(cells) and not _BATCH.fullmatch(column_key(name)):
        values = sheet.numbers(name)
        terms: FloatArray = ((values - values.mean()) / (values.std() or 1.0))[:, None]
    else:
        terms = indicators(_codes(cells))
    if response and hides_response(terms, response):
        raise InputError(
            f"'{name}' cannot be told from '{response.name}', so nothing is left. Leave it out of --adjust."
        )
    return terms


def _add_subjects(study: Study, sheet: SampleSheet, roles: Samples, of_the_run: set[str]) -> Study:
    """The study with the subjects of `--group`, or else with those that its columns, names and values show."""
    if roles.group:
        return study if roles.group == NONE else replace(study, subjects=_codes(sheet.labels(roles.group)))
    if not (response := study.response) or (study.confounder and study.confounder.stops_at_once):
        return study
    columns = {name: sheet.column(name) for name in sheet.columns if name not in of_the_run}
    repeating = [name for name, cells in columns.items() if len(set(cells[cells != ""])) < (cells != "").sum()]
    named = [name for name in repeating if _SUBJECT.fullmatch(column_key(name)) and len(set(columns[name])) > 1]
    if named:
        subjects, reasons = _codes(sheet.labels(named[0])), [f"share a '{named[0]}'"]
    else:
        groupings = [
            Grouping(
                f"share a '{name}'", _codes(np.where(columns[name] == "", "\t" + sheet.names, columns[name])), True
            )
            for name in repeating
        ]
        values = combine_codes(response.values)
        groupings = [one for one in (*groupings, *_group_by_names(sheet.names, values)) if is_nested(one.codes, values)]
        factors = [_codes(cells) for cells in columns.values()]
        subjects, reasons = find_replicates(prepare(study).x, response, groupings, factors)
    if not reasons:
        return study
    example = ", ".join(sheet.names[subjects == np.bincount(subjects).argmax()][:3])
    log.warning(
        f"Samples that {' or '.join(reasons)} count as one subject, such as {example}. "
        "If that is wrong, give --group with the subjects' column, or --group none."
    )
    return replace(study, subjects=subjects)


def _group_by_names(names: TextArray, values: IntArray) -> Iterator[Grouping]:
    """The groupings that names suggest: without a mark such as rep2, by their first words, or by all words but one.

    Subjects may be numbered anew for each of the response's `values`.
    """
    stems = [_FILE_SUFFIX.sub("", name).casefold() for name in names]
    unmarked = texts(_REPLICATE.sub("", stem) for stem in stems)
    yield Grouping("are named as replicates", combine_codes(values, _codes(unmarked)), is_stated=True)
    words = [_WORD.findall(stem) for stem in stems]
    seen = set()
    for place in range(1, min(max(map(len, words)), _MOST_WORDS) + 1):
        for parts in (
            [one[:place] for one in words],
            [one[: place - 1] + one[place:] for one in words],
            [one[place - 1 : place + 1] for one in words],
        ):
            codes = _codes(texts(" ".join(part) or stem for part, stem in zip(parts, stems, strict=True)))
            if codes.max() + 1 < len(names) and codes.tobytes() not in seen:
                seen.add(codes.tobytes())
                yield Grouping("are alike in name and values", codes)
