"""Lines and peaks of the line-based spectrum formats.

Nine lines in ten are plain peaks, so compiled code turns those into numbers before Python sees the rest.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.core.jit import jit

# A line's number, and its stripped text or, for the first of a run of plain peaks, their (n, 2) array.
type Line = tuple[int, str | FloatArray]

_TAB, _NEWLINE, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _COLON, _SEMICOLON = b"\t\n +,-.09:;"
_UPPER_E, _LOWER_E = b"Ee"
_POWERS_OF_TEN = np.array([float(10**n) for n in range(41)])
_MAX_MANTISSA = 10**17  # further digits are below the precision of a double

_NUMBER = r"[-+]?(?:(?:\d+(?:{mark}\d*)?|{mark}\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_ANY_NUMBER, _POINT_NUMBER = _NUMBER.format(mark="[.,]"), _NUMBER.format(mark=r"\.")
_STARTS_AS_PEAK = re.compile(r"[(\[]?\s*(?:[-+]?[.,]?\d|[-+]?(?:nan|inf(?:inity)?)\s)", re.IGNORECASE)
_PAIRS = (
    re.compile(rf"({_ANY_NUMBER})(?:\s+|\s*[:;]\s*|,\s+)({_ANY_NUMBER}),?(?=\s|$)", re.IGNORECASE),
    re.compile(rf"(?=[^\s]*\.)({_POINT_NUMBER}),({_POINT_NUMBER})(?=[\s,]|$)", re.IGNORECASE),
)
_ONE_NUMBER = re.compile(_ANY_NUMBER, re.IGNORECASE)
_ANNOTATION = re.compile(r'"[^"]*"')
_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")


def scan_lines(blocks: Iterable[str]) -> Iterator[Line]:
    """Split the blocks of `text.read_blocks` into numbered lines, with each run of plain peaks as one array."""
    first_line = 1
    for block in blocks:
        data = np.frombuffer(block.encode(), np.uint8)
        text = np.empty(len(data), np.uint8)
        peaks = np.empty((len(data) // 4 + 1, 2))  # a peak takes at least four bytes
        items = np.empty((len(data) + 1, 2), np.int64)
        n_items, n_bytes = _extract_peaks(data, text, peaks, items)
        numbers, starts = items[: n_items + 1].T
        peaks = peaks[: starts[-1]].copy()
        lines: list[str | FloatArray] = list(map(str.strip, text[:n_bytes].tobytes().decode().split("\n")))
        runs = np.flatnonzero(np.diff(starts))
        for item, start, stop in zip(runs.tolist(), starts[runs].tolist(), starts[runs + 1].tolist(), strict=True):
            lines[item] = peaks[start:stop]
        yield from zip((numbers[:-1] + first_line).tolist(), lines, strict=False)
        first_line += int(numbers[-1])


def starts_as_peak(text: str) -> bool:
    """Whether a line begins with a number, and so is meant as a peak."""
    return _STARTS_AS_PEAK.match(text) is not None


def parse_peaks(text: str, has_columns: bool = True) -> FloatArray:
    """A line of one or several peaks, in any dialect, as an (n, 2) array. Raises ValueError for anything else.

    `has_columns` says whether four numbers in a row are one peak with further columns, or two peaks.
    """
    text = _ANNOTATION.sub(" ", text)
    words = [word.rstrip(",") for word in text.split()]
    if not has_columns and len(words) % 2 == 0 and all(map(_ONE_NUMBER.fullmatch, words)):
        text = ";".join(map(" ".join, zip(words[::2], words[1::2], strict=True)))
    parts = _BRACKETED.findall(text) if text.startswith(("(", "[")) else text.split(";")
    parts = [part.strip() for part in parts if part.strip()]
    pairs = [_split_pairs(part) for part in parts]
    if len(parts) > 1 and not pairs[0]:
        pairs = [_split_pairs(" ".join(parts[:2]))]  # the semicolon separates the columns of one peak
    elif not all(found or not starts_as_peak(part) for found, part in zip(pairs, parts, strict=True)):
        pairs = pairs[:1] if len(parts[0].split()) > 2 else []  # an annotation with a semicolon in it, or damage
    is_ambiguous = any("." in mz and "," in height for found in pairs for mz, height in found)  # `110.07 1,234`
    if not pairs or not pairs[0] or is_ambiguous:
        raise ValueError(f"{text!r} is not a peak")
    return np.array([[float(number.replace(",", ".")) for number in pair] for found in pairs for pair in found])


def _split_pairs(text: str) -> list[tuple[str, ...]]:
    """The (m/z, intensity) pairs in a text, still as text.

    There are several if each word has a colon or a comma in its middle. Otherwise further columns are ignored.
    """
    for pattern in _PAIRS:
        words = [pattern.fullmatch(word) for word in text.split()]
        if words and all(words):
            return [word.groups() for word in words if word]
    match = next(filter(None, (pattern.match(text) for pattern in _PAIRS)), None)
    return [match.groups()] if match else []


@jit
def _extract_peaks(data: IntArray, text: IntArray, peaks: FloatArray, items: IntArray) -> tuple[int, int]:
    """Split the bytes `data` into `peaks` (n, 2) and the bytes `text`, where a run of peaks becomes one empty line.

    `items` (n, 2) gets a row for each line of `text`: its line number in `data`, and the count of peaks before it. A
    closing row holds the totals. Returns the numbers of lines and of bytes in `text`.
    """
    n_items = n_bytes = n_peaks = line = position = 0
    in_run = False
    while position < len(data):
        for mark in (_POINT, _COMMA):
            mz, intensity, end = _read_plain_peak(data, int(position), mark)  # a literal 0 would compile twice
            if end >= 0:
                break
        if end < 0 or not in_run:
            items[n_items, 0], items[n_items, 1] = line, n_peaks
            n_items += 1
            while end < 0 and data[position] != _NEWLINE:
                text[n_bytes] = data[position]
                n_bytes += 1
                position += 1
            text[n_bytes] = _NEWLINE
            n_bytes += 1
        in_run = end >= 0
        if in_run:
            peaks[n_peaks, 0], peaks[n_peaks, 1] = mz, intensity
            n_peaks += 1
            position = end
        line += 1
        position += 1
    items[n_items, 0], items[n_items, 1] = line, n_peaks
    return n_items, n_bytes


@jit
def _read_plain_peak(data: IntArray, position: int, mark: int) -> tuple[float, float, int]:
    """Read a line of two numbers with the decimal `mark`, and at most one more word.

    Returns the m/z, the intensity and the position of the line's end, which is -1 for any other kind of line.
    """
    mz, position = _read_number(data, position, mark)
    if position < 0:
        return 0.0, 0.0, -1
    intensity, position = _read_number(data, position, mark)
    if position < 0:
        return 0.0, 0.0, -1
    while data[position] > _SPACE and data[position] != _SEMICOLON and data[position] != _COLON:
        position += 1
    while data[position] == _SPACE or data[position] == _TAB:
        position += 1
    return mz, intensity, position if data[position] == _NEWLINE else -1


@jit
def _read_number(data: IntArray, position: int, mark: int) -> tuple[float, int]:
    """Read an unsigned decimal number between blanks. Also returns where the next word starts, or -1 on failure."""
    while data[position] == _SPACE or data[position] == _TAB:
        position += 1
    if not _ZERO <= data[position] <= _NINE:
        return 0.0, -1
    mantissa = exponent = 0
    in_fraction = False
    while _ZERO <= data[position] <= _NINE or (data[position] == mark and not in_fraction):
        if data[position] == mark:
            in_fraction = True
        elif mantissa < _MAX_MANTISSA:
            mantissa = 10 * mantissa + int(data[position]) - _ZERO
            if in_fraction:
                exponent -= 1
        elif not in_fraction:
            exponent += 1
        position += 1
    if data[position] == _UPPER_E or data[position] == _LOWER_E:
        sign = -1 if data[position + 1] == _MINUS else 1
        position += 2 if data[position + 1] == _MINUS or data[position + 1] == _PLUS else 1
        stated = 0
        start = position
        while _ZERO <= data[position] <= _NINE and position < start + 3:
            stated = 10 * stated + int(data[position]) - _ZERO
            position += 1
        if position == start:
            return 0.0, -1
        exponent += sign * stated
    if data[position] > _SPACE or abs(exponent) >= len(_POWERS_OF_TEN):
        return 0.0, -1
    while data[position] == _SPACE or data[position] == _TAB:
        position += 1
    value = mantissa * _POWERS_OF_TEN[exponent] if exponent >= 0 else mantissa / _POWERS_OF_TEN[-exponent]
    return value, position
