"""Structure files with a measured value beside each structure: retention times of standards, or cross sections."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from metaid.chem.adduct import parse_adduct
from metaid.core.errors import InputError
from metaid.formats.common.delimited import match_columns, parse_number
from metaid.formats.common.text import is_blank
from metaid.formats.spectra import fields
from metaid.formats.structures.records import StructureRecord, read_structures
from metaid.formats.tables.layouts import FEATURE_COLUMNS, ION_COLUMNS
from metaid.spectra.scans import guess_time_unit_s

log = logging.getLogger(__name__)

_TIMES = {name: FEATURE_COLUMNS[name] for name in ("rt_s", "rt_min", "rt")}
_IONS = {name: ION_COLUMNS[name] for name in ("ccs", "adduct")} | {
    "source": ("source", "lab", "study", "src_tag", "ref")
}
_CCS_RANGE = 50.0, 1000.0  # in square ångströms; square nanometres and reduced mobilities lie far below


@dataclass(frozen=True)
class Measurement:
    """A structure, as it was written, with its measured retention time or cross section."""

    line: int
    notation: str
    value: float  # seconds, or square ångströms
    adduct: str = ""
    source: str = ""  # the lab or study


def read_standards(path: Path) -> list[Measurement]:
    """Read the retention times of standards, in seconds. A missing unit is guessed as in files of spectra."""
    found = []
    for record, cells in _read_complete_rows(path, _TIMES, [list(_TIMES)], "retention times (rt_min or rt_s)"):
        column = next(name for name in _TIMES if name in cells)
        try:
            time, unit = fields.read_time(cells[column])
        except ValueError as error:
            raise InputError(f"{path}, line {record.line}: {fields.quote(cells[column])} is no time.") from error
        if math.isnan(time):
            log.warning(
                "%s, line %d: %s is no time, so the row is left out.", path, record.line, fields.quote(cells[column])
            )
        else:
            found.append((record, time, unit or {"rt_s": 1.0, "rt_min": 60.0}.get(column)))
    unitless = [time for _, time, unit in found if not unit]
    guessed_s = guess_time_unit_s(max(unitless, default=0))
    if unitless:
        log.info("%s: its times have no unit, and are taken as %s.", path, "seconds" if guessed_s == 1 else "minutes")
    return [Measurement(record.line, record.notation, time * (unit or guessed_s)) for record, time, unit in found]


def read_cross_sections(path: Path) -> list[Measurement]:
    """Read collision cross sections with their adducts. An adduct that cannot be read is left empty."""
    found = []
    for record, cells in _read_complete_rows(path, _IONS, [["ccs"], ["adduct"]], "ccs and adduct"):
        try:
            ccs = parse_number(cells["ccs"])
        except ValueError:
            ccs = math.nan
        if not _CCS_RANGE[0] <= ccs <= _CCS_RANGE[1]:
            raise InputError(
                f"{path}, line {record.line}: {fields.quote(cells['ccs'])} is no cross section in square ångströms."
            )
        try:
            adduct = parse_adduct(cells["adduct"]).name
        except ValueError:
            adduct = ""
        found.append(Measurement(record.line, record.notation, ccs, adduct, cells.get("source", "")))
    return found


def _read_complete_rows(
    path: Path, synonyms: Mapping[str, Sequence[str]], required: Sequence[Sequence[str]], wanted: str
) -> Iterator[tuple[StructureRecord, dict[str, str]]]:
    """The records with a structure and a value for each `required` group of columns, and their wanted cells.

    Incomplete rows are counted in a warning. `wanted` names the columns in the error for a file with no complete row.
    """
    complete = 0
    lacking = []
    for record in read_structures(path):
        values = list(record.extra.values())
        cells = {name: values[place] for name, place in match_columns(list(record.extra), synonyms).items()}
        cells = {name: cell for name, cell in cells.items() if not is_blank(cell)}
        if record.notation and all(cells.keys() & group for group in required):
            complete += 1
            yield record, cells
        else:
            lacking.append(record.line)
    if not complete:
        raise InputError(f"{path} has no row with a structure and {wanted}. Add those columns, or rename them.")
    if lacking:
        log.warning("%s: %d rows lack a structure or a value, such as line %d.", path, len(lacking), lacking[0])
