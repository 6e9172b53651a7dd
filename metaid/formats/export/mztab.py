"""Results as mzTab-M 2.0 (Hoffmann et al. 2019): a summary row and a feature row for each feature, and its hits."""

import math
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TextIO
from urllib.parse import quote

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdinchi

from metaid import __version__
from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import formula_mass, parse_formula
from metaid.chem.identifiers import Database, recognise
from metaid.core.columns import FloatArray, IntArray
from metaid.fingerprints.structures import SEPARATOR
from metaid.formats.export.values import NO_SPECTRUM, decimal, one_line
from metaid.formats.tables.feature_table import FeatureTable
from metaid.results.records import Hit, Result

Cells = dict[str, str]  # a row, by the name of each column

_USER_DATABASE = Database("user's structures", "custom", "", "", "")
_SOFTWARE = f"[MS, MS:1001456, analysis software, metaid {__version__}]"
_CONFIDENCE = "[MS, MS:1002888, small molecule confidence measure, metaid confidence]"
_SCORE = "[MS, MS:1002888, small molecule confidence measure, metaid score]"
_ABUNDANCE = "[MS, MS:1001805, quantification datatype, as in the feature table]"
_POLARITIES = {1: "[MS, MS:1000130, positive scan, ]", -1: "[MS, MS:1000129, negative scan, ]"}
_HEADERS = {"SML": "SMH", "SMF": "SFH", "SME": "SEH"}  # the prefix of each section's rows, and of its header
_STRUCTURE_COLUMNS = ("database_identifier", "chemical_formula", "smiles", "inchi", "chemical_name", "uri")
_OTHER_ID_COLUMNS = ("opt_global_inchikey", "opt_global_database_ids")
_SPREADSHEET_FORMULA = re.compile(r'[-=+@"]')


@dataclass(frozen=True)
class MzTabMetadata:
    """The facts for the metadata section that do not follow from the rows."""

    id: str
    sources: Sequence[str]  # the files of spectra
    settings: Mapping[str, object]  # of the ranking
    samples: Sequence[str] = ()  # of a feature table

    @property
    def assays(self) -> Sequence[str]:
        """The names of the assays: the samples, or without any the files of spectra, which have no abundances."""
        return self.samples or self.sources


def write_mztab(stream: TextIO, metadata: MzTabMetadata, rows: Iterable[tuple[Result, FloatArray | None]]) -> None:
    """Write features, each with its abundance in every sample or with None.

    A feature without an m/z is left out, as the format demands.
    """
    polarities: dict[str, set[int]] = defaultdict(set)
    databases: dict[Database, None] = {}
    runs = {source: f"ms_run[{number}]" for number, source in enumerate(metadata.sources, 1)}
    n_hits = 0
    with ExitStack() as stack:
        # The metadata come first but depend on all the rows, so the sections wait in temporary files.
        sections = {
            prefix: stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", newline=""))
            for prefix in _HEADERS
        }
        with_mz = ((result, values) for result, values in rows if math.isfinite(result.precursor_mz))
        for number, (result, values) in enumerate(with_mz, 1):
            abundances = np.full(len(metadata.assays), np.nan) if values is None else values
            evidence_ids = range(n_hits + 1, n_hits + len(result.hits) + 1)
            _append_row(sections, "SML", _summary_row(number, result, abundances))
            _append_row(sections, "SMF", _feature_row(number, result, abundances, evidence_ids))
            for evidence_id, hit in zip(evidence_ids, result.hits, strict=True):
                _append_row(sections, "SME", _evidence_row(evidence_id, result, hit, runs[result.source]))
                databases[_main_id(hit)[0]] = None
            n_hits += len(result.hits)
            polarities[result.source] |= {result.polarity} - {0}
        for key, value in _metadata_lines(metadata, polarities, list(databases)):
            stream.write(f"MTD\t{key}\t{value}\n")
        for section in sections.values():
            section.seek(0)
            shutil.copyfileobj(section, stream)


def write_quantified_mztab(
    stream: TextIO, metadata: MzTabMetadata, results: Iterable[Result], table: FeatureTable, rows: IntArray
) -> None:
    """Write every feature of a feature table, with its abundances.

    `rows` gives for each feature of the table its index among the results, or -1 if it has no spectrum.
    """
    found = list(results)
    features = (
        found[row] if row >= 0 else Result("", table.feature_id[i], NO_SPECTRUM, table.mz[i], table.rt_s[i])
        for i, row in enumerate(rows.tolist())
    )
    abundances = list(table.values.T) if len(table.samples) else [None] * len(rows)
    write_mztab(stream, replace(metadata, samples=list(table.samples)), zip(features, abundances, strict=True))


def _append_row(sections: Mapping[str, TextIO], prefix: str, cells: Cells) -> None:
    """Append a row to a section, after the section's header if it is the first."""
    if next(iter(cells.values())) == "1":  # the first column counts the rows
        sections[prefix].write("\n" + "\t".join([_HEADERS[prefix], *cells]) + "\n")
    sections[prefix].write("\t".join([prefix, *(cell or "null" for cell in cells.values())]) + "\n")


def _escape(text: str) -> str:
    """Make text safe in a cell.

    A bar separates a cell's values and has no escape, so it is replaced. These files are also opened in spreadsheets,
    so text that would run as a formula there gets an apostrophe.
    """
    text = one_line(text).replace("|", "\N{BROKEN BAR}")
    return "'" + text if _SPREADSHEET_FORMULA.match(text) else text


def _metadata_lines(
    metadata: MzTabMetadata, polarities: Mapping[str, set[int]], databases: list[Database]
) -> Iterator[tuple[str, str]]:
    """Yield the keys and values of the metadata section, in the order that the specification lays down."""
    yield from {"mzTab-version": "2.0.0-M", "mzTab-ID": metadata.id, "software[1]": _SOFTWARE}.items()
    settings = {name: value for name, value in metadata.settings.items() if value is not None}
    for number, (name, value) in enumerate(settings.items(), 1):
        text = ", ".join(value) if isinstance(value, list) else value
        yield f"software[1]-setting[{number}]", _escape(f"{name} = {text}")
    yield "quantification_method", "[MS, MS:1001834, LC-MS label-free quantitation analysis, ]"
    seen = set().union(*polarities.values()) or set(_POLARITIES)
    # The files of spectra are the first runs. A feature table adds a run of unknown location for each sample.
    runs = [(quote(source), polarities.get(source) or seen) for source in metadata.sources]
    for number, (location, signs) in enumerate(runs + [("null", seen)] * len(metadata.samples), 1):
        yield f"ms_run[{number}]-location", _escape(location)
        for place, sign in enumerate(sorted(signs, reverse=True), 1):
            yield f"ms_run[{number}]-scan_polarity[{place}]", _POLARITIES[sign]
    runs_before_assays = len(runs) if metadata.samples else 0
    for number, name in enumerate(metadata.assays, 1):
        yield f"assay[{number}]", _escape(name)
        yield f"assay[{number}]-ms_run_ref", f"ms_run[{runs_before_assays + number}]"
    yield from {
        "study_variable[1]": "undefined",
        "study_variable[1]-assay_refs": "|".join(f"assay[{n + 1}]" for n in range(len(metadata.assays))),
        "study_variable[1]-description": "All assays",
        "cv[1]-label": "MS",
        "cv[1]-full_name": "PSI-MS controlled vocabulary",
        "cv[1]-version": "4.1.258",
        "cv[1]-uri": "https://raw.githubusercontent.com/HUPO-PSI/psi-ms-CV/master/psi-ms.obo",
    }.items()
    described = [(f"[, , {database.name}, ]", database.prefix, database.home or "null") for database in databases]
    for number, (name, prefix, uri) in enumerate([*described, ('[, , "no database", null]', "null", "null")], 1):
        fields = {"": name, "-prefix": prefix, "-version": "Unknown", "-uri": uri}
        yield from ((f"database[{number}]{field}", value) for field, value in fields.items())
    yield from {
        "small_molecule-quantification_unit": _ABUNDANCE,
        "small_molecule_feature-quantification_unit": _ABUNDANCE,
        "small_molecule-identification_reliability": (
            "[MS, MS:1002955, hr-ms compound identification confidence level, ]"
        ),
        "id_confidence_measure[1]": _CONFIDENCE,
        "id_confidence_measure[2]": _SCORE,
    }.items()


def _summary_row(number: int, result: Result, abundances: FloatArray) -> Cells:
    """A row of the small molecule section (SML)."""
    formula, adduct = result.reported_ion
    hit = None if result.given_ion else result.hit
    measured = abundances[np.isfinite(abundances)]
    mean = float(measured.mean()) if len(measured) else math.nan
    return {
        "SML_ID": str(number),
        "SMF_ID_REFS": str(number),
        **_structure(hit),
        "chemical_formula": formula,
        "theoretical_neutral_mass": decimal(float(formula_mass(parse_formula(formula))), 6) if formula else "",
        "adduct_ions": _adduct(adduct),
        "reliability": str(result.level or 5),
        "best_id_confidence_measure": _CONFIDENCE if hit else "",
        "best_id_confidence_value": decimal(hit.confidence, 4) if hit else "",
        **_abundances(abundances),
        "abundance_study_variable[1]": decimal(mean),
        "abundance_variation_study_variable[1]": (
            decimal(float(measured.std(ddof=1)) / mean, 4) if len(measured) > 1 and mean else ""
        ),
        **_keys(result),
        **_other_ids(hit),
    }


def _feature_row(number: int, result: Result, abundances: FloatArray, evidence_ids: range) -> Cells:
    """A row of the feature section (SMF)."""
    return {
        "SMF_ID": str(number),
        "SME_ID_REFS": "|".join(map(str, evidence_ids)),
        "SME_ID_REF_ambiguity_code": "1" if len(evidence_ids) > 1 else "",
        "adduct_ion": _adduct(result.adduct),
        "isotopomer": "",
        "exp_mass_to_charge": decimal(result.precursor_mz),
        "charge": str(result.charge or 1),
        "retention_time_in_seconds": decimal(result.rt_s, 6),
        "retention_time_in_seconds_start": "",
        "retention_time_in_seconds_end": "",
        **_abundances(abundances),
        **_keys(result),
        "opt_global_status": result.status,
    }


def _evidence_row(number: int, result: Result, hit: Hit, run: str) -> Cells:
    """A row of the evidence section (SME)."""
    spectrum = f"{run}:feature_id={quote(result.feature_id, safe='')}"
    return {
        "SME_ID": str(number),
        "evidence_input_id": spectrum,
        **_structure(hit),
        "derivatized_form": "",
        "adduct_ion": _adduct(hit.adduct),
        "exp_mass_to_charge": decimal(result.precursor_mz),
        "charge": str(abs(parse_adduct(hit.adduct).charge)),
        "theoretical_mass_to_charge": decimal(hit.ion_mz, 6),
        "spectra_ref": spectrum,
        "identification_method": _SOFTWARE,
        "ms_level": "[MS, MS:1000511, ms level, 2]",
        "id_confidence_measure[1]": decimal(hit.confidence, 4),
        "id_confidence_measure[2]": decimal(hit.score, 4),
        "rank": str(next(other.rank for other in result.hits if other.score == hit.score)),  # ties share a rank
        **_other_ids(hit),
    }


def _structure(hit: Hit | None) -> Cells:
    if hit is None:
        return dict.fromkeys(_STRUCTURE_COLUMNS, "")
    database, accession = _main_id(hit)
    uri = database.url(accession) if database.home else ""
    identifier = _escape(f"{database.prefix}:{accession}")
    cells = identifier, hit.formula, hit.smiles, _inchi(hit.smiles), _escape(hit.name), uri
    return dict(zip(_STRUCTURE_COLUMNS, cells, strict=True))


def _main_id(hit: Hit) -> tuple[Database, str]:
    """The database and accession of a hit's first id that belongs to a public database, or else of its first id."""
    ids = hit.ids.split(SEPARATOR)
    return next(filter(None, map(recognise, ids)), (_USER_DATABASE, ids[0] or hit.inchikey))


def _other_ids(hit: Hit | None) -> Cells:
    return dict(zip(_OTHER_ID_COLUMNS, (hit.inchikey, _escape(hit.ids)) if hit else ("", ""), strict=True))


def _keys(result: Result) -> Cells:
    return {"opt_global_source": _escape(result.source), "opt_global_feature_id": _escape(result.feature_id)}


def _abundances(values: FloatArray) -> Cells:
    return {f"abundance_assay[{number}]": decimal(value) for number, value in enumerate(values, 1)}


def _adduct(name: str) -> str:
    """Spell out a single charge, as the specification's examples do: `[M+H]1+`."""
    return re.sub(r"\](?=[+-]$)", "]1", name)


@lru_cache(maxsize=4096)
def _inchi(smiles: str) -> str:
    return rdinchi.MolToInchi(Chem.MolFromSmiles(smiles), "")[0]
