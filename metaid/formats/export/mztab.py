"""Results as mzTab-M 2.0 (Hoffmann et al. 2019): a summary row and a feature row for each feature, and its hits."""

import math
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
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
from metaid.core.columns import Array
from metaid.fingerprints.structures import SEPARATOR
from metaid.formats.export.values import decimal, one_line
from metaid.results.records import Hit, Result

Cells = dict[str, str]

_OWN = Database("user's structures", "custom", "", "", "")
_SOFTWARE = f"[MS, MS:1001456, analysis software, metaid {__version__}]"
_CONFIDENCE = "[MS, MS:1002888, small molecule confidence measure, metaid confidence]"
_SCORE = "[MS, MS:1002888, small molecule confidence measure, metaid score]"
_ABUNDANCE = "[MS, MS:1001805, quantification datatype, as in the feature table]"
_POLARITIES = {1: "[MS, MS:1000130, positive scan, ]", -1: "[MS, MS:1000129, negative scan, ]"}
_HEADERS = {"SML": "SMH", "SMF": "SFH", "SME": "SEH"}
_STRUCTURE = ("database_identifier", "chemical_formula", "smiles", "inchi", "chemical_name", "uri")
_OPTIONAL = ("opt_global_inchikey", "opt_global_database_ids")
_RUNS_IN_SPREADSHEET = re.compile(r'[-=+@"]')


@dataclass(frozen=True)
class Study:
    """What the metadata say beyond what the rows do."""

    id: str
    sources: Sequence[str]  # the files of spectra
    samples: Sequence[str]  # of a feature table; without any, each source is an assay with no abundances
    settings: Mapping[str, object]

    @property
    def assays(self) -> Sequence[str]:
        return self.samples or self.sources


def write_mztab(stream: TextIO, study: Study, rows: Iterable[tuple[Result, Array | None]]) -> None:
    """From features with their abundance in each sample. One without an m/z is left out, as the format demands."""
    polarities: dict[str, set[int]] = defaultdict(set)
    databases: dict[Database, None] = {}
    runs = {source: f"ms_run[{number}]" for number, source in enumerate(study.sources, 1)}
    n_hits = 0
    with ExitStack() as stack:  # the metadata come first, but depend on all the rows
        sections = {
            prefix: stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", newline=""))
            for prefix in _HEADERS
        }
        for number, (result, values) in enumerate((row for row in rows if math.isfinite(row[0].precursor_mz)), 1):
            abundances = np.full(len(study.assays), np.nan) if values is None else values
            evidence_ids = range(n_hits + 1, n_hits + len(result.hits) + 1)
            _append(sections, "SML", _summary(number, result, abundances))
            _append(sections, "SMF", _feature(number, result, abundances, evidence_ids))
            for evidence_id, hit in zip(evidence_ids, result.hits, strict=True):
                _append(sections, "SME", _evidence(evidence_id, result, hit, runs[result.source]))
                databases[_identify(hit)[0]] = None
            n_hits += len(result.hits)
            polarities[result.source] |= {result.polarity} - {0}
        for key, value in _metadata(study, polarities, list(databases)):
            stream.write(f"MTD\t{key}\t{value}\n")
        for section in sections.values():
            section.seek(0)
            shutil.copyfileobj(section, stream)


def _append(sections: Mapping[str, TextIO], prefix: str, cells: Cells) -> None:
    if next(iter(cells.values())) == "1":  # the first column counts the rows
        sections[prefix].write("\n" + "\t".join([_HEADERS[prefix], *cells]) + "\n")
    sections[prefix].write("\t".join([prefix, *(cell or "null" for cell in cells.values())]) + "\n")


def _text(text: str) -> str:
    """A bar separates a cell's values, and has no escape. These files are opened in spreadsheets too."""
    text = one_line(text).replace("|", "\N{BROKEN BAR}")
    return "'" + text if _RUNS_IN_SPREADSHEET.match(text) else text


def _metadata(study: Study, polarities: Mapping[str, set[int]], databases: list[Database]) -> Iterator[tuple[str, str]]:
    """In the order that the specification lays down."""
    yield from {"mzTab-version": "2.0.0-M", "mzTab-ID": study.id, "software[1]": _SOFTWARE}.items()
    for number, (name, value) in enumerate(study.settings.items(), 1):
        yield f"software[1]-setting[{number}]", _text(f"{name} = {value}")
    yield "quantification_method", "[MS, MS:1001834, LC-MS label-free quantitation analysis, ]"
    seen = set().union(*polarities.values()) or set(_POLARITIES)
    runs = [(quote(source), polarities.get(source) or seen) for source in study.sources]
    for number, (location, signs) in enumerate(runs + [("null", seen)] * len(study.samples), 1):
        yield f"ms_run[{number}]-location", _text(location)
        for place, sign in enumerate(sorted(signs, reverse=True), 1):
            yield f"ms_run[{number}]-scan_polarity[{place}]", _POLARITIES[sign]
    for number, name in enumerate(study.assays, 1):
        yield f"assay[{number}]", _text(name)
        yield f"assay[{number}]-ms_run_ref", f"ms_run[{number + (len(runs) if study.samples else 0)}]"
    yield from {
        "study_variable[1]": "undefined",
        "study_variable[1]-assay_refs": "|".join(f"assay[{n + 1}]" for n in range(len(study.assays))),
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


def _summary(number: int, result: Result, abundances: Array) -> Cells:
    hit, (formula, adduct) = result.hit, result.given_ion or (result.formula, result.adduct)
    hit = None if result.given_ion else hit
    measured = abundances[np.isfinite(abundances)]
    mean = measured.mean() if len(measured) else math.nan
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
            decimal(measured.std(ddof=1) / mean, 4) if len(measured) > 1 and mean else ""
        ),
        **_keys(result),
        **_other_ids(hit),
    }


def _feature(number: int, result: Result, abundances: Array, evidence_ids: range) -> Cells:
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


def _evidence(number: int, result: Result, hit: Hit, run: str) -> Cells:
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
        return dict.fromkeys(_STRUCTURE, "")
    database, accession = _identify(hit)
    uri = database.url(accession) if database.home else ""
    cells = _text(f"{database.prefix}:{accession}"), hit.formula, hit.smiles, _inchi(hit.smiles), _text(hit.name), uri
    return dict(zip(_STRUCTURE, cells, strict=True))


def _identify(hit: Hit) -> tuple[Database, str]:
    """The first id that belongs to a public database, or else the first."""
    ids = hit.ids.split(SEPARATOR)
    return next(filter(None, map(recognise, ids)), (_OWN, ids[0] or hit.inchikey))


def _other_ids(hit: Hit | None) -> Cells:
    return dict(zip(_OPTIONAL, (hit.inchikey, _text(hit.ids)) if hit else ("", ""), strict=True))


def _keys(result: Result) -> Cells:
    return {"opt_global_source": _text(result.source), "opt_global_feature_id": _text(result.feature_id)}


def _abundances(values: Array) -> Cells:
    return {f"abundance_assay[{number}]": decimal(value) for number, value in enumerate(values, 1)}


def _adduct(name: str) -> str:
    """The specification's examples spell out a single charge: `[M+H]1+`."""
    return re.sub(r"\](?=[+-]$)", "]1", name)


@lru_cache(maxsize=4096)
def _inchi(smiles: str) -> str:
    return rdinchi.MolToInchi(Chem.MolFromSmiles(smiles), "")[0]
