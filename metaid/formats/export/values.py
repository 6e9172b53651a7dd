"""Values as the line-based writers spell them."""

import math
import re

import numpy as np

from metaid.results.records import Hit, Result

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]+")


def one_line(text: str) -> str:
    """Text that cannot start another field or record: tabs, line ends and other controls become spaces."""
    return _CONTROLS.sub(" ", text).strip()


def decimal(value: float, places: int | None = None) -> str:
    """Without an exponent, and by default with as many digits as give the value back. Nothing if it is unknown."""
    return np.format_float_positional(value, places, trim="-") if math.isfinite(value) else ""


def known(fields: dict[str, str]) -> dict[str, str]:
    """The fields that have a value, each on one line."""
    return {name: line for name, value in fields.items() if (line := one_line(value))}


def hit_fields(hit: Hit | None) -> dict[str, str]:
    if hit is None:
        return {}
    scores = {"CONFIDENCE": decimal(hit.confidence, 4), "SCORE": decimal(hit.score, 4)}
    return {"SMILES": hit.smiles, "INCHIKEY": hit.inchikey, "DATABASE_IDS": hit.ids} | scores


def signed_charge(result: Result) -> str:
    return f"{result.charge or 1}{'+' if result.polarity > 0 else '-'}" if result.polarity else ""


def has_spectrum(result: Result) -> bool:
    return len(result.mz) > 0 and math.isfinite(result.precursor_mz)


def peak_lines(result: Result) -> list[str]:
    return [f"{decimal(mz)}\t{decimal(height)}" for mz, height in zip(result.mz, result.intensity, strict=True)]
