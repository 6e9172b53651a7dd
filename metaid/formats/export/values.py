"""Formatting of text, numbers and peaks, shared by the writers of line-based formats."""

import math
import re

import numpy as np

from metaid.results.records import Hit, Result

NO_SPECTRUM = "no_spectrum"  # the status of a feature that only the user's feature table has
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]+")


def one_line(text: str) -> str:
    """Turn tabs, line ends and other controls into spaces, so that text cannot start another field or record."""
    return _CONTROLS.sub(" ", text).strip()


def decimal(value: float, places: int | None = None) -> str:
    """Format a number without an exponent, by default with all the digits that it needs. NaN gives no text."""
    return np.format_float_positional(value, places, trim="-") if math.isfinite(value) else ""


def known(fields: dict[str, str]) -> dict[str, str]:
    """Keep the fields that have a value, and put each value on one line."""
    return {name: line for name, value in fields.items() if (line := one_line(value))}


def hit_fields(hit: Hit | None) -> dict[str, str]:
    """The fields that describe a hit in MGF, MSP and SDF. There are none without a hit."""
    if hit is None:
        return {}
    scores = {"CONFIDENCE": decimal(hit.confidence, 4), "SCORE": decimal(hit.score, 4)}
    return {"SMILES": hit.smiles, "INCHIKEY": hit.inchikey, "DATABASE_IDS": hit.ids} | scores


def signed_charge(result: Result) -> str:
    """The charge as in `1+` or `2-`, or an empty string if the polarity is unknown."""
    return f"{result.charge or 1}{'+' if result.polarity > 0 else '-'}" if result.polarity else ""


def has_spectrum(result: Result) -> bool:
    """Whether a feature has the peaks and the precursor m/z that a record of a spectrum needs."""
    return len(result.mz) > 0 and math.isfinite(result.precursor_mz)


def peak_lines(result: Result) -> list[str]:
    """A line of m/z and intensity for each measured peak."""
    return [f"{decimal(mz)}\t{decimal(height)}" for mz, height in zip(result.mz, result.intensity, strict=True)]
