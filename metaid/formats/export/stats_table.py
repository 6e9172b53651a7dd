"""The tables of a statistical analysis, as tab-separated text."""

import math
from collections.abc import Mapping
from typing import Any, TextIO

from metaid.core.columns import Array
from metaid.formats.common.delimited import write_rows

DIGITS = 6  # more than any statistic here is accurate to; the stage file has full precision
MEASURED_DIGITS = 10  # for the columns that repeat the user's own values
_MEASURED_COLUMNS = {"mz", "response"}


def write_stats_table(stream: TextIO, columns: Mapping[str, Array]) -> None:
    """Write equally long columns of any type, with rounded numbers and with empty cells for NaN."""
    cells = [_format_column(name, column) for name, column in columns.items()]
    write_rows(stream, list(columns), zip(*cells, strict=True))


def _format_column(name: str, column: Array) -> list[Any]:
    if column.dtype.kind != "f":
        return column.tolist()
    digits = MEASURED_DIGITS if name in _MEASURED_COLUMNS else DIGITS
    # Adding zero turns -0.0 into 0.0.
    return ["" if math.isnan(value) else f"{value + 0.0:.{digits}g}" for value in column.tolist()]
