"""mzTab-M 2, the standard for metabolomics results (Hoffmann et al. 2019)."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from metaid.core.errors import InputError
from metaid.formats.common.delimited import MAX_TITLE_ROWS, Row
from metaid.formats.common.text import is_blank
from metaid.formats.tables.grid import Grid, fit_row, whole_grid
from metaid.formats.tables.layouts import TableLayout

_Record = dict[str, str]  # a row's cells by their columns' names, and its line under "line"

_ABUNDANCE = re.compile(r"abundance_(assay\[\d+\])")
_STUDY_VARIABLE = re.compile(r"study_variable\[\d+\]")
_STUDY_VARIABLE_GROUP = re.compile(r"study_variable_group\[\d+\]")
_PARAMETER = re.compile(r'\[[^,]*,[^,]*, *("[^"]*"|[^,]*),([^\]]*)\]')  # [vocabulary, accession, name, value]
# The first columns of the flat table, and the columns of mzTab that they come from.
_DESCRIPTORS = {
    "feature_id": "id",
    "name": "chemical_name",
    "mz": "exp_mass_to_charge",
    "rt_s": "retention_time_in_seconds",
    "formula": "chemical_formula",
    "adduct": "adduct_ion",
    "charge": "charge",
}


def read_sections(path: Path, rows: list[Row]) -> tuple[Grid, TableLayout] | None:
    """One flat table of the features (SMF), or of the molecules (SML) if only those have abundances.

    None for a file of another format.
    """
    if not any(cells[0] == "MTD" and cells[1:] for _, cells in rows[: MAX_TITLE_ROWS * 10]):
        return None
    metadata = {cells[1]: cells[2] for _, cells in rows if cells[0] == "MTD" and cells[2:] and not is_blank(cells[2])}
    if (version := metadata.get("mzTab-version", "2")).startswith("1.0"):
        raise InputError(f"{path} is mzTab {version}, and only mzTab-M (version 2) is read. Export it as mzTab-M.")
    records = _read_records(path, rows)
    if not records:
        raise InputError(f"{path} has no rows of molecules (SML) or features (SMF). Was it cut short?")
    assays = [found[1] for key in records[0] if (found := _ABUNDANCE.fullmatch(key))]
    names = _name_assays(metadata, assays)
    blank = [""] * len(_DESCRIPTORS)
    about = {name: [name, *blank[1:], *cells] for name, cells in _describe_assays(metadata, assays).items()}
    keys = [*_DESCRIPTORS.values(), *(f"abundance_{assay}" for assay in assays)]
    flat = [(1, cells) for cells in ([*_DESCRIPTORS, *names], *about.values())]
    flat += [(int(record["line"]), [record.get(key, "") for key in keys]) for record in records]
    samples = dict(enumerate(names, len(_DESCRIPTORS)))
    columns = {"id": 0, "name": 1, "mz": 2, "rt": 3}
    return whole_grid(path, flat), TableLayout("mzTab-M", samples, columns, 1, about, frozenset(about))


def _read_records(path: Path, rows: Sequence[Row]) -> list[_Record]:
    """The quantified features or molecules, each with an "id", and completed from the other sections."""
    molecules, features = _read_section(path, rows, "SMH", "SML"), _read_section(path, rows, "SFH", "SMF")
    if molecules and (not features or (_has_abundances(molecules) and not _has_abundances(features))):
        feature_of = {feature.get("SMF_ID"): feature for feature in features}
        records = [feature_of.get(_references(one, "SMF_ID_REFS")[0], {}) | one for one in molecules]
        return [record | {"id": record.get("opt_global_feature_id") or record.get("SML_ID", "")} for record in records]
    molecule_of = {number: one for one in reversed(molecules) for number in _references(one, "SMF_ID_REFS")}
    evidence_of = {one.get("SME_ID"): one for one in _read_section(path, rows, "SEH", "SME")}
    for feature in features:
        feature["id"] = feature.get("opt_global_feature_id") or feature.get("SMF_ID", "")
        evidence = evidence_of.get(_references(feature, "SME_ID_REFS")[0], {})
        identified = molecule_of.get(feature.get("SMF_ID", ""), evidence)
        feature |= {key: identified.get(key, "") for key in ("chemical_name", "chemical_formula")}
    return features


def _read_section(path: Path, rows: Sequence[Row], header_prefix: str, prefix: str) -> list[_Record]:
    """The rows of one section, with `null` made empty."""
    header = next(([name for name in cells if name] for _, cells in rows if cells[0] == header_prefix), None)
    body = [row for row in rows if row[1][0] == prefix]
    if header is None:
        if body:
            raise InputError(f"{path}, line {body[0][0]}: the {prefix} rows have no header ({header_prefix}).")
        return []
    return [
        {name: "" if cell == "null" else cell for name, cell in zip(header, cells, strict=True)} | {"line": str(row[0])}
        for row in body
        for cells in [fit_row(path, row, len(header), pad=False)]
    ]


def _has_abundances(records: Sequence[_Record]) -> bool:
    keys = list(filter(_ABUNDANCE.fullmatch, records[0]))
    return any(not is_blank(record[key]) for record in records for key in keys)


def _references(record: Mapping[str, str], key: str) -> list[str]:
    """The items of a list such as `assay[1] | assay[2]`. There is always one, which may be empty."""
    return [item.strip() for item in re.split(r"[|,]", record.get(key, ""))]


def _name_assays(metadata: Mapping[str, str], assays: Sequence[str]) -> list[str]:
    """The assays' own names, or if those do not tell them apart, their files' names or else their numbers."""
    runs = [_references(metadata, f"{assay}-ms_run_ref")[0] for assay in assays]
    files = [PureWindowsPath(unquote(metadata.get(f"{run}-location", ""))).name for run in runs]
    for names in ([metadata.get(assay, "") for assay in assays], files):
        if all(names) and len(set(names)) == len(names):
            return names
    return list(assays)


def _describe_assays(metadata: Mapping[str, str], assays: Sequence[str]) -> dict[str, list[str]]:
    """The study's factors, each with a level for every assay, and the samples where several assays share one."""
    factors: dict[str, dict[str, str]] = {}
    for variable in filter(_STUDY_VARIABLE.fullmatch, metadata):
        members = _references(metadata, f"{variable}-assay_refs")
        level = _parameter_text(metadata[variable])
        if level != "undefined":
            # Without groups, an assay may have several study variables. Each goes to the first factor that is free.
            unnamed = (f"Class {n}".removesuffix(" 1") for n in range(1, len(factors) + 2))
            free = next(name for name in unnamed if factors.get(name, {}).keys().isdisjoint(members))
            factors.setdefault(_name_group(metadata, variable) or free, {}).update(dict.fromkeys(members, level))
        for name, value in _PARAMETER.findall(metadata.get(f"{variable}-factors", "")):
            if value.strip():
                factors.setdefault(name.strip('" '), {}).update(dict.fromkeys(members, value.strip()))
    samples = {assay: metadata.get(f"{assay}-sample_ref", assay) for assay in assays}
    if 1 < len(set(samples.values())) < len(assays):
        factors["Subject"] = {assay: metadata.get(sample, sample) for assay, sample in samples.items()}
    return {name: [levels.get(assay, "") for assay in assays] for name, levels in factors.items()}


def _name_group(metadata: Mapping[str, str], variable: str) -> str:
    """The name of the group that a study variable belongs to since version 2.1, or nothing."""
    for group in filter(_STUDY_VARIABLE_GROUP.fullmatch, metadata):
        listed = [one for end in ("ref", "refs") for one in _references(metadata, f"{group}-study_variable_{end}")]
        if variable in listed or metadata.get(f"{variable}-group_ref") == group:
            return _parameter_text(metadata[group])
    return ""


def _parameter_text(text: str) -> str:
    """The value of a parameter, or without one its name. Other text is returned as it is."""
    found = _PARAMETER.fullmatch(text)
    return found[2].strip() or found[1].strip('" ') if found else text
