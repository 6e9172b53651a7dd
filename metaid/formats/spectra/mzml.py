"""mzML and mzXML, through pyteomics. Their arrays are decoded apart, so that their size can be limited."""

import math
import re
import warnings
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from lxml import etree
from pyteomics.auxiliary import PyteomicsError

from metaid.core.columns import FloatArray
from metaid.core.errors import InputError
from metaid.formats.common.files import Member, open_seekable
from metaid.formats.spectra.binary_arrays import CODECS, DAMAGE, TooLargeError, decode_array
from metaid.formats.spectra.fields import read_ion
from metaid.formats.spectra.xml_files import damage_error
from metaid.spectra.isolation import NOT_ISOLATED
from metaid.spectra.scans import MAX_PEAKS, NO_PEAKS, RunScan

# Data-dependent scans isolate 0.4 to 4 m/z, or up to 15 on some Q-TOFs; SWATH takes 20 or more, and MSE everything.
MAX_ISOLATION_WIDTH = 16.0
_USUAL_HALF_WIDTH = 1.5
_MIDDLE_DA = 1e-3
_MAX_VALUE = 1e6  # of any m/z, time or cross section

_ARRAYS = ("m/z array", "intensity array")
_MOBILITY_ARRAYS = [
    f"{kind} {quantity} array"
    for kind in ("mean", "raw", "deconvoluted")
    for quantity in ("inverse reduced ion mobility", "ion mobility", "ion mobility drift time")
] + ["mean drift time array", "ion mobility array"]
_OTHER_SCAN_TYPES = {
    "precursor ion spectrum": "a precursor-ion scan",
    "constant neutral loss spectrum": "a neutral-loss scan",
    "constant neutral gain spectrum": "a neutral-gain scan",
    "SRM spectrum": "a list of monitored reactions (SRM)",
}
_SECONDS_IN = {"minute": 60.0, "UO:0000031": 60.0, "millisecond": 1e-3, "hour": 3600.0}
_SCAN_NUMBER = re.compile(r"(?:controllerType=0 controllerNumber=1 )?(?:scan|scanId|index|spectrum)=(\d+)")
# What pyteomics lets through from a file that is well-formed XML but breaks the schema.
_MALFORMED = (PyteomicsError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def read_run(member: Member, is_mzml: bool) -> Iterator[RunScan]:
    """Every mass spectrum of a run, survey scans too. The file must have passed `detect_xml_format`."""
    describe = _describe_mzml if is_mzml else _describe_mzxml
    with open_seekable(member) as file:  # pyteomics goes back to look up parameter groups
        for spectrum in _iterate(file, is_mzml, str(member)):
            if "wavelength array" in spectrum or "electromagnetic radiation spectrum" in spectrum:
                continue
            identifier = str(spectrum.get("id", ""))
            number = _SCAN_NUMBER.fullmatch(identifier)
            scan = RunScan(0, NO_PEAKS, number[1] if number else identifier)
            try:
                describe(spectrum, scan)
                scan.peaks = _decode_peaks(spectrum, str(member))
                _read_mobility_array(spectrum, scan, str(member))
            except TooLargeError:
                scan.skip("too_many_peaks", f"It has over {MAX_PEAKS:,} peaks, which is the limit.")
            except (*_MALFORMED, *DAMAGE):
                scan.skip("bad_record", "Its description or its binary data are damaged.")
            yield scan


def _iterate(file: IO[bytes], is_mzml: bool, label: str) -> Iterator[dict[str, Any]]:
    """The spectra as pyteomics gives them, with their arrays still encoded."""
    options = {"use_index": False, "decode_binary": False, "huge_tree": True, "read_schema": False}
    try:
        with warnings.catch_warnings(action="ignore"):
            if is_mzml:
                from pyteomics.mzml import MzML

                # Given no vocabulary, pyteomics fetches one from the network. It serves only to type values, and a
                # term newer than the copy at hand would end the file, so we read without.
                reader = MzML(file, cv=False, **options)
                reader.cv = None
                reader._determine_compression = _take_codecs  # its own keeps one term of several, and knows few
            else:
                from pyteomics.mzxml import MzXML

                reader = MzXML(file, **options)
        while True:
            with warnings.catch_warnings(action="ignore"):
                spectrum = next(reader, None)
            if spectrum is None:
                return
            yield spectrum
    except (etree.LxmlError, *_MALFORMED) as error:
        raise damage_error(label, error) from error


def _take_codecs(terms: dict[str, Any]) -> list[str]:
    """Remove the terms that say how an array is encoded from its description, and return them."""
    codecs = [name for name in terms if name.endswith((" compression", " encoding"))]
    for name in codecs:
        del terms[name]
    return codecs


def _describe_mzml(spectrum: dict[str, Any], scan: RunScan) -> None:
    precursors = spectrum.get("precursorList", {}).get("precursor", [])
    scan.level = min(int(spectrum.get("ms level", 2 if precursors else 1)), 9)
    scan.is_profile = "profile spectrum" in spectrum
    event = (spectrum.get("scanList", {}).get("scan") or [{}])[0]
    if (time := event.get("scan start time")) is not None:
        scan.rt_s = _valid_or_nan(float(time) * _SECONDS_IN.get(getattr(time, "unit_info", ""), 1.0))
    terms = spectrum.keys() | event.keys()
    mode = "positive" if "positive scan" in terms else "negative" if "negative scan" in terms else ""
    precursor = precursors[0] if precursors else {}
    ion = (precursor.get("selectedIonList", {}).get("selectedIon") or [{}])[0]
    _set_charge(scan, mode, ion.get("charge state", ""))
    scan.collision_energy = _format_number(precursor.get("activation", {}).get("collision energy", ""))
    scan.ccs = _number(ion, "collisional cross sectional area")
    for term, name in _OTHER_SCAN_TYPES.items():
        if term in terms:
            scan.skip("not_msms", f"It is {name}, not a spectrum of one precursor's fragments.")
    _describe_separation({**spectrum, **event, **ion}, scan)
    if len(precursors) > 1:
        _skip_multiplexed(scan, [target if target > 0 else ion for ion, target, *_ in map(_read_isolation, precursors)])
    if "no isolation" in precursor.get("isolationWindow", {}):
        scan.skip(NOT_ISOLATED, "It fragments all ions, without isolation.")
    _set_precursor(scan, *_read_isolation(precursor))


def _describe_separation(terms: dict[str, Any], scan: RunScan) -> None:
    """Set the mass range, the FAIMS voltage and the mobility, which writers put at different levels of a spectrum."""
    limits = (terms.get("scanWindowList", {}).get("scanWindow") or [{}])[0]
    if "scan window lower limit" in limits and "scan window upper limit" in limits:
        scan.mass_range = _number(limits, "scan window lower limit"), _number(limits, "scan window upper limit")
    scan.faims_voltage = str(terms.get("FAIMS compensation voltage", ""))
    name = "inverse reduced ion mobility" if "inverse reduced ion mobility" in terms else "ion mobility drift time"
    scan.mobility = _number(terms, name)


def _read_isolation(precursor: dict[str, Any]) -> tuple[float, float, float, float]:
    """The selected ion's m/z, and the isolation window's target and its reach below and above. NaN if not given."""
    ion = (precursor.get("selectedIonList", {}).get("selectedIon") or [{}])[0]
    window = precursor.get("isolationWindow", {})
    target, below, above = (
        _number(window, f"isolation window {name}") for name in ("target m/z", "lower offset", "upper offset")
    )
    return _number(ion, "selected ion m/z"), target, below, above


def _describe_mzxml(spectrum: dict[str, Any], scan: RunScan) -> None:
    scan.level = min(int(spectrum["msLevel"]), 9)
    scan.is_profile = spectrum.get("centroided") in (False, "0")
    scan.rt_s = _valid_or_nan(float(spectrum.get("retentionTime", math.nan)) * 60)  # pyteomics gives minutes
    precursors = [one if isinstance(one, dict) else {"precursorMz": one} for one in spectrum.get("precursorMz") or [{}]]
    precursor = precursors[0]
    scan.faims_voltage = str(spectrum.get("compensationVoltage", ""))
    _skip_multiplexed(scan, [_number(one, "precursorMz") for one in precursors])
    _set_charge(scan, spectrum.get("polarity", ""), precursor.get("precursorCharge", ""))
    scan.collision_energy = _format_number(spectrum.get("collisionEnergy", ""))
    mz = _number(precursor, "precursorMz")
    half_width = float(precursor.get("windowWideness", 0)) / 2
    _set_precursor(scan, mz, mz, half_width, half_width)


def _set_charge(scan: RunScan, mode: str, charge: Any) -> None:
    ion = read_ion("", mode, _format_number(charge))
    scan.polarity, scan.charge = ion.polarity, ion.charge


def _skip_multiplexed(scan: RunScan, precursors: list[float]) -> None:
    """Skip an MS/MS scan of several ions. One ion may be listed several times, once for each collision energy."""
    if scan.level == 2 and max(precursors) - min(precursors) > _USUAL_HALF_WIDTH:
        listed = ", ".join(f"{mz:.4f}" for mz in precursors[:10])
        scan.skip(NOT_ISOLATED, f"It is multiplexed: it mixes the fragments of several precursors ({listed}).")


def _set_precursor(scan: RunScan, selected: float, target: float, below: float, above: float) -> None:
    """Set the precursor from the selected ion and the isolation window, and skip a scan whose window is too wide."""
    if scan.level > 1 and below + above > MAX_ISOLATION_WIDTH:
        scan.skip(NOT_ISOLATED, f"It fragments a window of {below + above:.0f} m/z (DIA or MSE), not one ion.")
    low = target - (below if below > 0 else _USUAL_HALF_WIDTH)
    high = target + (above if above > 0 else _USUAL_HALF_WIDTH)
    if selected > 0 and target > 0 and not low <= selected <= high:
        scan.remark(f"The selected ion, {selected:.4f}, lies outside the isolation window, whose target is used.")
        selected = target
    scan.precursor_mz = selected if selected > 0 else target if target > 0 else math.nan
    if scan.precursor_mz > 0:
        scan.window = target if target > 0 else selected, below + above if below + above > 0 else 0.0
    # For all-ion scans, vendors state the middle of the mass range as the precursor.
    is_middle = scan.mass_range is not None and abs(sum(scan.mass_range) / 2 - scan.precursor_mz) < _MIDDLE_DA
    if scan.level > 1 and is_middle and not scan.window[1]:
        scan.skip(NOT_ISOLATED, "Its precursor is only the middle of its mass range: it fragments all ions (MSE).")


def _number(terms: dict[str, Any], name: str) -> float:
    value = terms.get(name, math.nan)
    return _valid_or_nan(float(value[0] if isinstance(value, list) else value))  # a list, if the term is repeated


def _valid_or_nan(number: float) -> float:
    return number if 0 <= number < _MAX_VALUE else math.nan


def _format_number(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _decode_peaks(spectrum: dict[str, Any], label: str) -> FloatArray:
    records = [spectrum[name] for name in _ARRAYS if name in spectrum]
    if not records:
        return NO_PEAKS
    mz, intensity = (_decode(record, label) for record in records)
    return np.column_stack([mz, intensity])


def _read_mobility_array(spectrum: dict[str, Any], scan: RunScan, label: str) -> None:
    """Note an array of mobilities. In a trapped-ion MS/MS scan, their mean is the precursor's mobility."""
    if name := next((name for name in _MOBILITY_ARRAYS if name in spectrum), None):
        scan.has_slices = True
        if scan.level == 2 and "inverse" in name and math.isnan(scan.mobility) and scan.peaks[:, 1].sum() > 0:
            scan.mobility = float(np.average(_decode(spectrum[name], label), weights=scan.peaks[:, 1]))


def _decode(record: Any, label: str) -> FloatArray:
    codecs = [record.compression] if isinstance(record.compression, str) else record.compression
    if unknown := [name for name in codecs if name not in CODECS]:
        raise InputError(f"{label} uses {unknown[0][:80]}, which cannot be read. Convert it again with zlib alone.")
    array = decode_array(record.data, codecs, record.dtype)
    with np.errstate(invalid="ignore"):
        return (array[record.key] if array.dtype.names else array).astype(np.float64)
