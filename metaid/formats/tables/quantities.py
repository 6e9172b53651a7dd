"""The numbers in a quantification table, read with one decimal mark throughout."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from metaid.core.columns import FloatArray
from metaid.core.errors import InputError
from metaid.formats.common.delimited import parse_number
from metaid.formats.common.text import is_blank

_CELLS_SAMPLED = 15
_NOT_DETECTED = re.compile(
    r"<.*|n\.?[adfq]\.?|n/[df]|b[dlq]l|blq|b?l?lo[dq]|not (found|detected)|missing|\\n|-{1,3}|[.\u2013\u2014]"
)
# Numbers that prove a decimal mark: they use it unambiguously, or group thousands with the opposite mark.
_DECIMAL_COMMA = re.compile(r",(?!\d{3}(?:[\t,.]|$))|,(?<=\t0,)|,(?<=\d{4},)|\.\d{3}[.,]")
_DECIMAL_POINT = re.compile(r"\.(?!\d{3}(?:[\t,.]|$))|\.(?<=\t0\.)|\.(?<=\d{4}\.)|,\d{3}[.,]")
_GROUPED_BY_POINTS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or says that nothing was detected, as "n.d." and "<LOD" do."""
    return is_blank(cell) or bool(_NOT_DETECTED.fullmatch(cell.lower()))


def is_number(cell: str) -> bool:
    """Whether a cell holds a finite number, with either decimal mark."""
    try:
        return not np.isnan(parse_number(cell))
    except ValueError:
        return False


def is_text(cells: Iterable[str]) -> bool:
    """Whether a row or column holds words rather than measurements, going by its first values."""
    numbers = [is_number(cell) for cell in islice((cell for cell in cells if not is_missing(cell)), _CELLS_SAMPLED)]
    return 2 * sum(numbers) < len(numbers)


def read_numbers(cells: Iterable[str]) -> FloatArray:
    """Cells as numbers, with NaN for any that holds none. A lone comma is a decimal mark."""
    return np.array([parse_number(cell) if is_number(cell) else np.nan for cell in cells], float)


def parse_quantities(rows: Sequence[Sequence[str]], place: Callable[[int, int], str]) -> FloatArray:
    """Parse cells into a matrix, with NaN for what is missing or below a detection limit.

    `place(row, column)` describes where a cell is, for error messages.
    """
    lines = ["\t" + "\t".join(row) for row in rows]
    decimal_comma = _uses_decimal_comma(lines, place)
    values = np.empty((len(rows), len(rows[0])))
    for index, (row, line) in enumerate(zip(rows, lines, strict=True)):
        # The fast path, for rows of plain numbers. Python's float() would also accept "1_000" and "inf".
        if not decimal_comma and "_" not in line:
            with suppress(ValueError):
                values[index] = [float(cell or "nan") for cell in row]
                if not np.isinf(values[index]).any():
                    continue
        for column, cell in enumerate(row):
            plain = cell.replace(".", "") if decimal_comma and _GROUPED_BY_POINTS.fullmatch(cell) else cell
            try:
                values[index, column] = np.nan if is_missing(cell) else parse_number(plain, decimal_comma)
            except ValueError:
                raise InputError(
                    f"{place(index, column)}: '{cell}' is not a number. Correct it, or leave the cell empty."
                ) from None
    return values


def _uses_decimal_comma(lines: list[str], place: Callable[[int, int], str]) -> bool:
    """Whether a table's decimal mark is the comma. Its other numbers decide how `1,234` and `1.234` are read."""
    text = "".join(lines)
    if "," not in text and not re.search(r"\.\d{3}\.", text):
        return False
    text = re.sub(r"\t[^\t]*[^-+\d\s.,eE][^\t]*", "", text)  # drops cells of text, such as "n.d."
    comma, point = _DECIMAL_COMMA.search(text), _DECIMAL_POINT.search(text)
    if bool(comma) == bool(point):
        for index, line in enumerate(lines):
            if ambiguous := re.search(r"\t(-?[1-9]\d{0,2},\d{3})(?=\t|$)", line):
                column = line.count("\t", 0, ambiguous.start())
                raise InputError(
                    f"{place(index, column)}: the comma in '{ambiguous[1]}' may mark decimals or thousands. "
                    "Save the table with decimal points and no thousands separators."
                )
    return bool(comma) and not point
