"""The tables of a statistical analysis, as tab-separated text."""

import io
import math
from collections.abc import Mapping
from typing import Any, TextIO

from metaid.core.columns import Array, FloatArray, TextArray
from metaid.formats.common.delimited import write_rows

DIGITS = 6  # more than any statistic here is accurate to; the stage file has full precision
MEASURED_DIGITS = 10  # for the columns that repeat the user's own values
_MEASURED_COLUMNS = {"mz", "response"}


def write_stats_table(stream: TextIO, columns: Mapping[str, Array]) -> None:
    """Write equally long columns of any type, with rounded numbers and with empty cells for NaN."""
    cells = [_format_column(name, column) for name, column in columns.items()]
    write_rows(stream, list(columns), zip(*cells, strict=True))


def write_matrix(stream: TextIO, labels: Mapping[str, Array], samples: TextArray, values: FloatArray) -> None:
    """Write a row for each feature: its labels, and its `values` (features, samples), which are all known."""
    write_rows(stream, [*labels, *samples], [])
    numbers = f"\t%.{DIGITS}g" * len(samples) + "\n"  # one format for a whole row is several times faster
    labelled = zip(*(_format_column(name, column) for name, column in labels.items()), strict=True)
    for cells, row in zip(labelled, values, strict=True):
        start = io.StringIO()
        write_rows(start, [], [cells])
        stream.write(start.getvalue().removesuffix("\n") + numbers % tuple(row.tolist()))


def _format_column(name: str, column: Array) -> list[Any]:
    if column.dtype.kind != "f":
        return column.tolist()
    digits = MEASURED_DIGITS if name in _MEASURED_COLUMNS else DIGITS
    # Adding zero turns -0.0 into 0.0.
    return ["" if math.isnan(value) else f"{value + 0.0:.{digits}g}" for value in column.tolist()]
