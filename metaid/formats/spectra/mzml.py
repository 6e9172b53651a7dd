"""mzML and mzXML, through pyteomics. Arrays are decoded here, so that their size can be limited."""

import base64
import math
import re
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from lxml import etree
from pyteomics.auxiliary import PyteomicsError

from metaid.core.columns import FloatArray, IntArray
from metaid.core.errors import InputError
from metaid.formats.common.files import HEAD_BYTES, Member
from metaid.formats.spectra.fields import read_ion
from metaid.spectra.scans import MAX_PEAKS, NO_PEAKS, Scan

# Data-dependent scans isolate 0.4 to 4 m/z, or up to 15 on some Q-TOFs; SWATH takes 20 or more, and MSE everything.
MAX_ISOLATION_WIDTH = 16.0
_USUAL_HALF_WIDTH = 1.5
_MAX_VALUE = 1e6  # of any m/z, time or cross section

_ARRAYS = ("m/z array", "intensity array")
_SECONDS_IN = {"minute": 60.0, "UO:0000031": 60.0, "millisecond": 1e-3, "hour": 3600.0}
_SCAN_NUMBER = re.compile(r"(?:controllerType=0 controllerNumber=1 )?(?:scan|scanId|index|spectrum)=(\d+)")
# What pyteomics lets through from a file that is well-formed XML but breaks the schema.
_MALFORMED = (PyteomicsError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


class _TooLargeError(ValueError):
    pass


def read_xml(member: Member) -> Iterator[Scan]:
    """Every mass spectrum of a run, survey scans too."""
    is_mzml = _check_root(member) != "mzXML"
    describe = _describe_mzml if is_mzml else _describe_mzxml
    with _seekable(member) as file:
        for spectrum in _iterate(file, is_mzml, str(member)):
            if "wavelength array" in spectrum or "electromagnetic radiation spectrum" in spectrum:
                continue
            identifier = str(spectrum.get("id", ""))
            number = _SCAN_NUMBER.fullmatch(identifier)
            scan = Scan(0, NO_PEAKS, number[1] if number else identifier)
            try:
                describe(spectrum, scan)
                scan.peaks = _decode_peaks(spectrum, str(member))
            except _TooLargeError:
                scan.skip("too_many_peaks", f"It has over {MAX_PEAKS:,} peaks, which is the limit.")
            except (*_MALFORMED, zlib.error):
                scan.skip("bad_record", "Its description or its binary data are damaged.")
            yield scan


def _check_root(member: Member) -> str:
    """Return the name of the root element. Raises `InputError` unless the file is mzML or mzXML without a DOCTYPE.

    Entities can be declared only in a DOCTYPE, which neither format has, so refusing it keeps them all out.
    """
    parser = etree.XMLPullParser(["start"], resolve_entities=False, no_network=True, load_dtd=False, recover=True)
    parser.feed(member.stream.peek(HEAD_BYTES))
    root = next((element for _, element in parser.read_events()), None)
    name = "" if root is None else str(root.tag).rpartition("}")[2]
    if root is not None and root.getroottree().docinfo.doctype:
        raise InputError(
            f"{member} has a DOCTYPE, which mzML and mzXML never need. Remove it, or convert the run again."
        )
    if name not in ("mzML", "indexedmzML", "mzXML"):
        raise InputError(f"{member} is XML, but neither mzML nor mzXML. Convert it with msconvert.")
    return name


@contextmanager
def _seekable(member: Member) -> Iterator[IO[bytes]]:
    """The member as a file that can seek, since pyteomics goes back to look up parameter groups."""
    with member.path.open("rb") if member.is_plain else tempfile.TemporaryFile() as file:
        if not member.is_plain:
            shutil.copyfileobj(member.stream, file)
            file.seek(0)
        yield file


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
        cause = str(error).strip().partition("\n")[0][:120]
        raise InputError(f"{label} is damaged or cut short ({cause}). Copy or convert it again.") from error


def _describe_mzml(spectrum: dict[str, Any], scan: Scan) -> None:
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
    scan.ccs = _valid_or_nan(float(ion.get("collisional cross sectional area", math.nan)))
    window = precursor.get("isolationWindow", {})
    target, below, above = (
        _valid_or_nan(float(window.get(f"isolation window {name}", math.nan)))
        for name in ("target m/z", "lower offset", "upper offset")
    )
    _set_precursor(scan, _valid_or_nan(float(ion.get("selected ion m/z", math.nan))), target, below, above)


def _describe_mzxml(spectrum: dict[str, Any], scan: Scan) -> None:
    scan.level = min(int(spectrum["msLevel"]), 9)
    scan.is_profile = spectrum.get("centroided") in (False, "0")
    scan.rt_s = _valid_or_nan(float(spectrum.get("retentionTime", math.nan)) * 60)  # pyteomics gives minutes
    precursor = (spectrum.get("precursorMz") or [{}])[0]
    precursor = precursor if isinstance(precursor, dict) else {"precursorMz": precursor}
    _set_charge(scan, spectrum.get("polarity", ""), precursor.get("precursorCharge", ""))
    scan.collision_energy = _format_number(spectrum.get("collisionEnergy", ""))
    mz = _valid_or_nan(float(precursor.get("precursorMz", math.nan)))
    half_width = float(precursor.get("windowWideness", 0)) / 2
    _set_precursor(scan, mz, mz, half_width, half_width)


def _set_charge(scan: Scan, mode: str, charge: Any) -> None:
    ion = read_ion("", mode, _format_number(charge))
    scan.polarity, scan.charge = ion.polarity, ion.charge


def _set_precursor(scan: Scan, selected: float, target: float, below: float, above: float) -> None:
    """Set the precursor from the selected ion and the isolation window, and skip a scan whose window is too wide."""
    if scan.level > 1 and below + above > MAX_ISOLATION_WIDTH:
        scan.skip("not_isolated", f"It fragments a window of {below + above:.0f} m/z (DIA or MSE), not one ion.")
    low = target - (below if below > 0 else _USUAL_HALF_WIDTH)
    high = target + (above if above > 0 else _USUAL_HALF_WIDTH)
    if selected > 0 and target > 0 and not low <= selected <= high:
        scan.remark(f"The selected ion, {selected:.4f}, lies outside the isolation window, whose target is used.")
        selected = target
    scan.precursor_mz = selected if selected > 0 else target if target > 0 else math.nan


def _valid_or_nan(number: float) -> float:
    return number if 0 <= number < _MAX_VALUE else math.nan


def _format_number(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _decode_peaks(spectrum: dict[str, Any], label: str) -> FloatArray:
    records = [spectrum[name] for name in _ARRAYS if name in spectrum]
    codecs = {str(record.compression) for record in records} | {key for key in spectrum if "compression" in key}
    if unknown := sorted(codecs - {"no compression", "zlib compression", "None", "compressionType"}):
        raise InputError(f"{label} uses {unknown[0]}, which cannot be read. Convert it again with zlib alone.")
    if not records:
        return NO_PEAKS
    mz, intensity = map(_decode_array, records)
    with np.errstate(invalid="ignore"):
        return np.column_stack([mz.astype(np.float64), intensity.astype(np.float64)])


def _decode_array(record: Any) -> FloatArray | IntArray:
    if not record.data:
        return np.zeros(0)
    if record.dtype is None:
        raise ValueError("the array has no type")
    data = base64.b64decode(record.data)
    dtype = np.dtype(record.dtype)
    limit = MAX_PEAKS * dtype.itemsize
    if record.compression == "zlib compression":
        inflater = zlib.decompressobj()
        data = inflater.decompress(data, limit + 1)
        if len(data) <= limit and not inflater.eof:
            raise ValueError("the array is cut short")
    if len(data) > limit:
        raise _TooLargeError
    array = np.frombuffer(data, dtype)
    return array[record.key] if dtype.names else array
