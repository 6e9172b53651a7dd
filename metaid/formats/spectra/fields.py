"""What spectrum files call their fields, and how they spell the values."""

import math
import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from metaid.formats.common.delimited import parse_number
from metaid.formats.common.text import normalise_key
from metaid.spectra.peaks import MAX_MZ

if TYPE_CHECKING:
    from metaid.chem.adduct import Adduct

# One table for every text format. Neutral masses are left out on purpose: they must never stand in for a precursor.
_SYNONYMS = {
    "precursor": "pepmass precursor_mz precursor_m/z precursor_mass precursor selected_ion_m/z average_mz",
    "adduct": "adduct ion ion_type adduct_type precursor_type adduct_ion_name adduct_ion precursor_adduct",
    "mode": "ion_mode polarity ionization_mode ionisation_mode scan_polarity",
    "charge": "charge precursor_charge charge_state",
    "rt_s": "rt_in_seconds rt(s) rt(sec) retention_time(s) retention_time(sec) rt_s",
    "rt_min": "rt_in_minutes rt(min) average_rt(min) retention_time(min) retention_time_mins rt_min",
    "rt": "retention_time rt",
    "ccs": "ccs average_ccs collision_cross_section ccs_sqa ccs_value",
    "level": "ms_level spectrum_type",
    "ms_type": "ms_type",
    "spectrum_kind": "spectype merge_type",
    "ionisation": "ionization ionisation ionization_type ion_source ms_ionisation",
    "feature_id": "feature_id",
    "accession": "accession spectrum_id db# alignment_id peak_id nistno",
    "scans": "scans scan_number",
    "title": "title",
    "name": "name compound_name",
    "other_name": "metabolite_name",
    "formula": "formula molecular_formula",
    "smiles": "smiles",
    "inchi": "inchi iupac",
    "inchikey": "inchikey inchi_aux inchikey_smiles",
    "instrument_type": "instrument_type",
    "instrument": "instrument source_instrument instrumentation",
    "collision_energy": "collision_energy ce",
    "licence": "license licence",
    "n_peaks": "num_peaks num_peak",
    "comment": "comments comment",
}
_MEANINGS = {normalise_key(key): meaning for meaning, keys in _SYNONYMS.items() for key in keys.split()}

_MAX_TIME = 1e6
_MAX_CHARGE = 100
_MAX_ADDUCT_LENGTH = 60
_SECONDS_IN = {"s": 1.0, "sec": 1.0, "second": 1.0, "m": 60.0, "min": 60.0, "minute": 60.0, "h": 3600.0}
_DECIMAL = r"(?:\d+(?:[.,]\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?"
_TIME = re.compile(rf"(?:PT|\[)?({_DECIMAL})(?:\s*-\s*({_DECIMAL}))?", re.IGNORECASE)
_TIME_UNIT = re.compile(r"(?<![a-z])(s|sec|second|m|min|minute|h)s?\b", re.IGNORECASE)
_CHARGE = re.compile(r"\[?([-+]?)\s*(\d{0,3})(?:\.0+)?\s*([-+]*)")
_ADDUCT_SIGN = re.compile(r"[\])]\s*\d?([-+])[-+*.\d]*$")
_ELECTRON_IONISATION = re.compile(r"(?<![a-z])(?:ei|electron[- ](?:impact|ioni[sz]ation))(?![a-z])", re.IGNORECASE)
_FORMULA = re.compile(r"\[?([A-Za-z0-9]{1,200})(?:\]\d?)?[-+]*\d?[*.]?")


class Ion(NamedTuple):
    """What a record's adduct, ion mode and charge say together."""

    adduct: str
    polarity: int
    charge: int
    remark: str


@lru_cache(maxsize=4096)
def meaning_of(key: str) -> str:
    """The key in `_SYNONYMS` for a file's field name, such as `precursor` for `PEPMASS`. Empty for an unused field."""
    return _MEANINGS.get(normalise_key(key.rpartition("|")[2]), "")  # mzVault: `MS:1000744|Selected Ion m/z`


@lru_cache(maxsize=4096)
def read_ion(adduct_text: str, mode: str, charge_text: str) -> Ion:
    """Read a record's adduct, ion mode and charge.

    For the polarity, the adduct outranks the ion mode, which outranks a signed charge.
    """
    charge, charge_sign = _read_charge(charge_text)
    name = remark = ""
    if adduct := _read_adduct(adduct_text):
        name, charge, adduct_sign = adduct.name, abs(adduct.charge), adduct.polarity
    else:
        sign = _ADDUCT_SIGN.search(adduct_text)
        adduct_sign = int(sign[1] + "1") if sign else 0
        if adduct_text and "?" not in adduct_text:
            remark = f"The adduct {quote(adduct_text)} cannot be read, and is taken as unknown."
    signs = {"adduct": adduct_sign, "ion mode": _read_mode(mode), "charge": charge_sign}
    stated = [(field, sign) for field, sign in signs.items() if sign]
    against = [field for field, sign in stated if sign != stated[0][1]]
    if against:
        remark = f"{remark} The polarity is that of the {stated[0][0]}, though the {against[0]} disagrees.".lstrip()
    return Ion(name, stated[0][1] if stated else 0, charge, remark)


def split_adduct(name: str) -> tuple[str, str]:
    """A name without the adduct that GNPS appends to it, and that adduct."""
    rest, _, last = name.rpartition(" ")
    return (rest.strip(), last) if rest and "M" in last and _read_adduct(last) else (name, "")


def read_precursor(text: str) -> float:
    """Read a precursor m/z, which is NaN if given as 0 or -1. Raises ValueError.

    An intensity may follow it. Of a chain of stages, such as `300/200`, the last is read.
    """
    word = text.rpartition("/")[2].split()
    mz = parse_number(word[0].rstrip(",;") if word else "")
    if mz >= MAX_MZ or (mz < 0 and mz != -1):
        raise ValueError(f"{text!r} is out of range")
    return mz if mz > 0 else math.nan


def read_time(text: str) -> tuple[float, float | None]:
    """A time, or the middle of a range, and the seconds in its unit if it has one. Raises ValueError."""
    try:
        value, unit = parse_number(text), None
    except ValueError:
        match, unit = _TIME.match(text), _TIME_UNIT.search(text)
        if match is None or text[match.end() :].startswith(":"):
            if any(map(str.isdigit, text)):
                raise
            return math.nan, None
        value = (parse_number(match[1]) + parse_number(match[2] or match[1])) / 2
    if value > _MAX_TIME or (value < 0 and value != -1):
        raise ValueError(f"{text!r} is out of range")
    unit_s = _SECONDS_IN[unit[1].lower()] if unit else None
    return (value if value >= 0 else math.nan), unit_s


@lru_cache(maxsize=256)
def read_level(text: str) -> int:
    """Read an MS level such as `2`, `MS2`, `MS/MS`, `MS` or `MSn`. Other text, like MS-DIAL's `Centroid`, is 0."""
    key = normalise_key(text)
    digit = re.fullmatch(r"(?:ms)?([1-9])(?:\.0)?", key)
    return int(digit[1]) if digit else {"ms": 1, "ms/ms": 2, "msms": 2, "msn": 3}.get(key, 0)


@lru_cache(maxsize=4096)
def names_electron_ionisation(text: str) -> bool:
    """Whether the description of an ion source or an instrument, such as `EI+` or `GC-EI-TOF`, names it."""
    return _ELECTRON_IONISATION.search(text) is not None


@lru_cache(maxsize=4096)
def read_formula(text: str) -> str:
    """Rewrite a formula in Hill order and without a charge sign. Empty if the text is not one formula."""
    from metaid.chem.formula import format_formula, parse_formula

    match = _FORMULA.fullmatch(text.replace(" ", ""))
    try:
        return format_formula(parse_formula(match[1])) if match else ""
    except ValueError:
        return ""


def split_first_word(text: str) -> tuple[str, str]:
    """The first word of a text, and the rest. Either may be empty."""
    words = text.split(None, 1)
    return (words[0] if words else ""), (words[1] if len(words) > 1 else "")


def quote(text: str) -> str:
    """A value, short and printable enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


@lru_cache(maxsize=4096)
def _read_adduct(text: str) -> Adduct | None:
    if not 0 < len(text) <= _MAX_ADDUCT_LENGTH:
        return None
    from metaid.chem.adduct import parse_adduct  # the table of elements is slow to import, and many files need none

    try:
        adduct = parse_adduct(text)
    except ValueError:
        return None
    return adduct if abs(adduct.charge) <= _MAX_CHARGE else None


def _read_mode(text: str) -> int:
    key = text.lower().removeprefix("esi").strip(" ()")
    if key.startswith("pos") or key in ("p", "+"):
        return 1
    return -1 if key.startswith("neg") or key in ("n", "-") else 0


def _read_charge(text: str) -> tuple[int, int]:
    """The number of charges and their sign, each 0 if not given. A list of charges gives the sign alone."""
    match = _CHARGE.match(text)
    if match is None:
        return 0, 0
    signs = match[1] + match[3]
    is_list = any(map(str.isdigit, text[match.end() :]))
    count = 0 if is_list else int(match[2] or 0)
    if text == "-0":  # Agilent's singly charged anion
        count = 1
    sign = -1 if "-" in signs else 1 if signs else 0
    return (count if count <= _MAX_CHARGE else 0), sign
