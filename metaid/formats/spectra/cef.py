"""Agilent's compound exchange format (CEF), as MassHunter and Profinder write it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lxml import etree

from metaid.formats.common.files import Member
from metaid.formats.spectra.peak_cells import add_peak_cells
from metaid.formats.spectra.record import Record
from metaid.formats.spectra.xml_files import SAFE_PARSING, damage_error
from metaid.spectra.grouping import SAME_PRECURSOR_DA
from metaid.spectra.scans import Scan

_PATTERN_TYPES = ("MFE", "FbF")  # spectra that hold the compound's own ions only
_ISOTOPE_LABEL = re.compile(r"\+\d+$")  # `M+H+1`
_NEUTRAL_LOSS = re.compile(r"\+\[(-\w+)\]")  # `M+H+[-H2O]`


def read_cef(member: Member) -> Iterator[Scan]:
    """Read the scans of each compound. Each of its precursors is a feature, with the compound's survey scans."""
    try:
        for number, (_, compound) in enumerate(etree.iterparse(member.stream, tag="{*}Compound", **SAFE_PARSING), 1):
            yield from _read_compound(compound, number)
            compound.clear()
            while compound.getprevious() is not None:
                del compound.getparent()[0]
    except etree.LxmlError as error:
        raise damage_error(str(member), error) from error


def _read_compound(compound: Any, number: int) -> Iterator[Scan]:
    spectra = compound.findall("{*}Spectrum")
    scans = [_read_spectrum(compound, spectrum) for spectrum in spectra] or [Record(compound.sourceline).to_scan()]
    for scan in scans:
        scan.feature_id = str(number)
    surveys = [scan for scan in scans if scan.level == 1]
    ions: list[list[Scan]] = []
    for scan in (scan for scan in scans if scan.level != 1):
        if ion := next(
            (ion for ion in ions if abs(ion[0].precursor_mz - scan.precursor_mz) <= SAME_PRECURSOR_DA), None
        ):
            ion.append(scan)
        else:
            ions.append([scan])
    for index, ion in enumerate(ions or [[]]):
        polarity = (ion or surveys)[0].polarity
        for scan in [*ion, *(survey for survey in surveys if survey.polarity * polarity >= 0)]:
            yield replace(scan, group=f"{number} {index}")


def _read_spectrum(compound: Any, spectrum: Any) -> Scan:
    record = Record(compound.sourceline)
    location, details = _attributes(compound, "Location"), _attributes(spectrum, "MSDetails")
    scan_type = details.get("scanType", "ProductIon" if "MS2" in spectrum.get("type", "") else "Scan")
    fields = {"rt_min": location.get("rt"), "ccs": location.get("ccs"), "mode": details.get("p")}
    fields |= {"ionisation": details.get("is"), "level": "1" if scan_type == "Scan" else "2"}
    if len(molecules := compound.findall("{*}Results/{*}Molecule")) == 1:
        fields |= {"name": molecules[0].get("name"), "formula": molecules[0].get("formula")}
    if scan_type == "ProductIon":
        precursor = spectrum.findtext("{*}MzOfInterest/{*}mz", "")
        fields |= {"precursor": precursor, "adduct": _find_adduct(compound, precursor, details.get("p", ""))}
        fields |= {"charge": _attributes(spectrum, "MzOfInterest").get("z"), "collision_energy": details.get("ce")}
    elif scan_type != "Scan":
        record.skip("not_msms", f"Its scan type is {scan_type[:40]}, not a scan of product ions.")
    for meaning, value in fields.items():
        record.set(meaning, value or "")
    peaks = spectrum.findall("{*}MSPeaks/{*}p")
    add_peak_cells(record, {"mz": [peak.get("x") for peak in peaks], "intensity": [peak.get("y") for peak in peaks]})
    scan = record.to_scan()
    scan.is_pattern = spectrum.get("type") in _PATTERN_TYPES
    return scan


def _attributes(parent: Any, tag: str) -> dict[str, str]:
    child = parent.find(f"{{*}}{tag}")
    return {} if child is None else dict(child.attrib)


def _find_adduct(compound: Any, precursor: str, sign: str) -> str:
    """The adduct with which the compound's survey peak at the precursor is labelled, or an empty string."""
    for peak in compound.iterfind("{*}Spectrum/{*}MSPeaks/{*}p[@s]"):
        try:
            is_precursor = abs(float(peak.get("x", "")) - float(precursor)) <= SAME_PRECURSOR_DA
        except ValueError:
            continue
        if is_precursor and not _ISOTOPE_LABEL.search(label := peak.get("s")):
            return f"[{_NEUTRAL_LOSS.sub(r'\1', label)}]{peak.get('z', '1').lstrip('+-')}{sign}" if sign else label
    return ""
