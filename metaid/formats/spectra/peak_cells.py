"""Whole peak lists in one value of a table or of JSON: as pairs, or as a list of m/z and a list of intensities."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from metaid.core.columns import FloatArray
from metaid.formats.common.text import is_blank, normalise_key
from metaid.formats.spectra.peak_lines import parse_peaks
from metaid.formats.spectra.record import MAX_PEAK_LINE_LENGTH, Record
from metaid.spectra.scans import NO_PEAKS

PEAK_FIELDS = {
    "pairs": ["peaks_json", "peaks", "peak_list", "peaks_list", "spectrum", "msms", "ms2", "ms2_spectrum"],
    "mz": ["mzs", "mz_array", "m/z array", "mz_list", "mz_values", "peaks_mz", "ms2_mzs", "fragment_mzs"],
    "intensity": [
        *("intensities", "intensity_array", "intensity_list", "intensity_values"),
        *("peaks_intensities", "ms2_intensities", "fragment_intensities"),
    ],
}
_ROLES = {normalise_key(name): role for role, names in PEAK_FIELDS.items() for name in names}
_DECIMAL_COMMAS = re.compile(r"\d+(?:,\d+)?(?:[;\s|]+\d+(?:,\d+)?)+")
_SEPARATORS = str.maketrans(",;|", "   ")


@lru_cache(maxsize=4096)
def peak_role(name: str) -> str:
    """The key in `PEAK_FIELDS` for the name of a column or field. Empty if it holds no peaks."""
    return _ROLES.get(normalise_key(name), "")


def add_peak_cells(record: Record, cells: Mapping[str, Any]) -> None:
    """Add the peaks in texts or lists, keyed by `peak_role`. The record is skipped if they cannot be read."""
    if any(isinstance(cell, str) and len(cell) > MAX_PEAK_LINE_LENGTH for cell in cells.values()):
        record.skip("too_many_peaks", f"It has over {MAX_PEAK_LINE_LENGTH:,} characters of peaks.")
        return
    try:
        if "mz" not in cells:
            record.add_peaks(_read_pairs(cells.get("pairs")))
        elif len(mz := _read_numbers(cells["mz"])) == len(intensity := _read_numbers(cells.get("intensity"))):
            record.add_peaks(np.column_stack([mz, intensity]))
        else:
            record.skip("bad_record", f"It has {len(mz)} m/z values, but {len(intensity)} intensities.")
    except ValueError, TypeError, LookupError, OverflowError, RecursionError:
        record.skip("bad_record", "Its peaks are not a list of m/z values and intensities.")


def _read_numbers(cell: Any) -> FloatArray:
    if isinstance(cell, str):
        text = cell.strip("[]() ")
        text = text.replace(",", ".") if _DECIMAL_COMMAS.fullmatch(text) else text
        cell = [] if is_blank(text) else text.translate(_SEPARATORS).split()
    return np.array(cell or [], np.float64).reshape(len(cell or []))


def _read_pairs(cell: Any) -> FloatArray:
    if isinstance(cell, str):
        text = cell.strip()
        if is_blank(text.strip("[]")):
            return NO_PEAKS
        # The two commonest spellings take a short cut, since libraries have millions of them.
        if text.startswith("[[") and "," in text:
            cell = json.loads(text)
        elif (
            "," not in text and ";" not in text and len(words := text.replace(":", " ").split()) == 2 * text.count(":")
        ):
            return np.array(words, np.float64).reshape(-1, 2)
        else:
            return parse_peaks(text, has_columns=False)
    return np.array([peak[:2] for peak in cell], np.float64).reshape(len(cell), 2) if cell else NO_PEAKS
