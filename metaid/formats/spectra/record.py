"""A record of a text format while it is being read, and its conversion to a scan."""

import hashlib
import math
import re
from collections.abc import Iterable

import numpy as np

from metaid.core.columns import FloatArray
from metaid.formats.common.delimited import parse_number
from metaid.formats.common.text import is_blank
from metaid.formats.spectra import fields
from metaid.formats.spectra.fields import quote
from metaid.formats.spectra.peak_lines import parse_peaks
from metaid.formats.structures.records import INCHIKEY
from metaid.spectra.features import OK
from metaid.spectra.scans import MAX_PEAKS, NO_PEAKS, Scan, guess_time_unit_s

MAX_FIELD_LENGTH = 100_000
MAX_PEAK_LINE_LENGTH = 1_000_000  # some 50,000 peaks in one cell of a table
MONA_METHOD_ITEMS = {"author", "column", "flow gradient", "flow rate", "solvent a", "solvent b"}
_MAX_PARTS = 1000
_UNREAD_PEAK = np.zeros((1, 2))  # keeps the count for a record that is lost anyway
_MASSBANK_ACCESSION = re.compile(r"MSBNK-(\w+)-")


def settle_repository_time(scan: Scan, method: Iterable[str]) -> None:
    """Set the chromatography and the time unit of a record from a repository such as MassBank or MoNA.

    The other records in its file come from other laboratories, so both are decided from this record alone. `method`
    holds its statements on the column, gradient and solvents.
    """
    digest = hashlib.sha256("\n".join(sorted(method)).encode()).hexdigest()[:8]
    scan.chromatography = f"{scan.contributor}:{digest}"
    if scan.rt_unitless >= 0:
        unit_s = guess_time_unit_s(scan.rt_unitless)
        scan.rt_s = unit_s * scan.rt_unitless
        if unit_s == 1:
            scan.remark("Its retention time has no unit, and is taken as seconds.")
    scan.rt_unitless = math.nan


class Record:
    """One spectrum's fields, keyed by `fields.meaning_of`, its peaks, and the first fault that was found in it."""

    __slots__ = ("fields", "line", "n_peaks", "parts", "reason", "status")

    def __init__(self, line: int) -> None:
        self.line = line
        self.fields: dict[str, str] = {}
        self.parts: list[FloatArray] = []
        self.n_peaks = 0
        self.status, self.reason = OK, ""

    def set(self, meaning: str, value: str) -> None:
        """Set a field, unless it already has a value. Blank values, and an empty `meaning`, are ignored."""
        value = value.strip()
        if '"' in value and value[0] == '"' == value[-1] and value.count('"') == 2:
            value = value[1:-1].strip()
        if len(value) > MAX_FIELD_LENGTH and meaning:
            self.skip("bad_record", f"A field has over {MAX_FIELD_LENGTH:,} characters, which is the limit.")
        elif meaning and meaning not in self.fields and not is_blank(value):
            self.fields[meaning] = value

    def skip(self, status: str, reason: str) -> None:
        """Mark the record as unusable. The first reason given is the one that is kept."""
        if self.status == OK:
            self.status, self.reason = status, reason

    def add_peaks(self, peaks: FloatArray) -> None:
        """Add an (n, 2) array of m/z and intensity."""
        self.n_peaks += len(peaks)
        if self.n_peaks > MAX_PEAKS:
            self.parts = []
            self.skip("too_many_peaks", f"It has over {MAX_PEAKS:,} peaks, which is the limit.")
        elif len(self.parts) < _MAX_PARTS:
            self.parts.append(peaks)
        else:
            self.parts = [np.concatenate([*self.parts, peaks])]

    def add_peak_line(self, number: int, text: str, has_columns: bool = True) -> None:
        """Add the peaks in the text of line `number`, or skip the record if it holds something else."""
        if len(text) > MAX_PEAK_LINE_LENGTH:
            self.skip("too_many_peaks", f"Line {number} has over {MAX_PEAK_LINE_LENGTH:,} characters of peaks.")
        try:
            self.add_peaks(parse_peaks(text, has_columns) if self.status == OK else _UNREAD_PEAK)
        except ValueError:
            self.skip("bad_record", f"Line {number} is not an m/z and an intensity: {quote(text)}.")

    def add_line(self, number: int, content: str | FloatArray, has_columns: bool = True) -> None:
        """Add the peaks of a `Line`, whether they are still text or already numbers."""
        if isinstance(content, str):
            self.add_peak_line(number, content, has_columns)
        else:
            self.add_peaks(content)

    def lacks_peaks(self) -> bool:
        """Whether the record has fewer peaks than it announced."""
        stated = self.fields.get("n_peaks", "")
        return stated.isdecimal() and len(stated) < 10 and self.n_peaks < int(stated)

    def to_scan(self) -> Scan:
        """Interpret the fields. One that cannot be read gives a remark or, for the precursor, a skipped scan."""
        get = self.fields.get
        parts = self.parts
        scan = Scan(self.line, parts[0] if len(parts) == 1 else np.concatenate([NO_PEAKS, *parts]))
        scan.status, scan.reason = self.status, self.reason
        scan.group = get("feature_id", "")
        scans = get("scans", "")
        scan.feature_id = scan.group or get("accession") or (scans != "-1" and scans) or get("title", "")
        scan.name = get("other_name") or get("name", "")
        scan.instrument = get("instrument_type") or get("instrument", "")
        scan.collision_energy = get("collision_energy", "")
        scan.licence = get("licence", "")
        if scan.feature_id.startswith("MSBNK-") and (accession := _MASSBANK_ACCESSION.match(scan.feature_id)):
            scan.contributor = accession[1]
        self._read_level(scan)
        self._read_ion(scan)
        self._read_separation(scan)
        self._read_structure(scan)
        return scan

    def _read_ion(self, scan: Scan) -> None:
        get = self.fields.get
        precursor, adduct, charge = get("precursor", ""), get("adduct", ""), get("charge", "")
        if "/[" in adduct:
            adduct = adduct.rpartition("/")[2]  # the last of a chain of stages
        try:
            scan.precursor_mz = fields.read_precursor(precursor)
        except ValueError:
            scan.skip("bad_record", f"The precursor {quote(precursor)} is not a possible m/z.")
        if not charge and len(words := precursor.split()) == 3:
            charge = words[2]
        if not adduct and scan.name:
            scan.name, adduct = fields.split_adduct(scan.name)
        ion = fields.read_ion(adduct, get("mode", ""), charge)
        scan.adduct, scan.polarity, scan.charge, remark = ion
        if remark:
            scan.remark(remark)

    def _read_level(self, scan: Scan) -> None:
        get = self.fields.get
        if kind := get("spectrum_kind"):
            scan.is_pattern = kind.upper().startswith("CORRELATED")
        level = get("ms_type") or get("level", "")
        scan.level = fields.read_level(level) or int(scan.is_pattern)
        if scan.level > 2 and level.lower() == "msn":
            self._read_merged_stages(scan)
        if (source := get("ionisation") or scan.instrument) and fields.names_electron_ionisation(source):
            scan.skip("not_msms", "It is an electron-ionisation spectrum, not MS/MS of an ion from a soft source.")

    def _read_merged_stages(self, scan: Scan) -> None:
        """Take an `MSn` record as MS/MS of its first precursor, unless it is a single later stage.

        Such a stage gives a chain of precursors, as in `300/200`, or a precursor without an adduct.
        """
        precursor, adduct = self.fields.get("precursor", ""), self.fields.get("adduct", "")
        is_merged = self.fields.get("spectrum_kind", "").upper() == "ALL_MSN_TO_PSEUDO_MS2"
        if is_merged or (adduct and "/" not in precursor + adduct):
            scan.level = 2
            kind = "a merged" if is_merged else "an MS/MS"
            scan.remark(f"It is marked MSn, and is read as {kind} spectrum of its first precursor.")
            self.fields |= {"precursor": precursor.partition("/")[0], "adduct": adduct.partition("/")[0]}

    def _read_separation(self, scan: Scan) -> None:
        get = self.fields.get
        text = get("rt_s") or get("rt_min") or get("rt")
        try:
            if text:
                time, unit = fields.read_time(text)
                unit = unit or (1.0 if "rt_s" in self.fields else 60.0 if "rt_min" in self.fields else None)
                if unit:
                    scan.rt_s = time * unit
                else:
                    scan.rt_unitless = time
        except ValueError:
            scan.remark(f"The retention time {quote(text or '')} cannot be read.")
        try:
            if (text := get("ccs")) and (ccs := parse_number(text.split()[0])) > 0:
                scan.ccs = ccs
        except ValueError:
            scan.remark(f"The cross section {quote(text or '')} cannot be read.")

    def _read_structure(self, scan: Scan) -> None:
        get = self.fields.get
        scan.smiles = get("smiles", "")
        if formula := get("formula"):
            scan.formula = fields.read_formula(formula)
        # The prefix `InChI=` may be missing, so the version marks the start.
        if (inchi := get("inchi")) and (start := max(inchi.find("1S/"), inchi.find("=1/") + 1 or -1)) >= 0:
            scan.inchi = "InChI=" + inchi[start:].strip('"')
        if (text := get("inchikey")) and (inchikey := INCHIKEY.search(text)):
            scan.inchikey = inchikey[0]
