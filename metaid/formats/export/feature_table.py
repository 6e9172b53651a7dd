"""A user's own feature table, with columns added."""

from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from metaid.formats.common.delimited import write_rows
from metaid.formats.tables.feature_table import FeatureTable, read_grid


def write_feature_table(
    stream: TextIO, table: FeatureTable, added: Mapping[str, Sequence[Any]], delimiter: str
) -> None:
    """`added` has a value for each feature. Columns of the same names, from an earlier export, give way."""
    start, _, (header, *_) = read_grid(table.path, table.rows)
    kept = [column for column, name in enumerate(header) if name not in added]
    ends = dict(zip(table.positions.tolist(), zip(*added.values(), strict=True), strict=True)) | {start: tuple(added)}

    def extend(index: int, cells: list[str]) -> list[Any]:
        padded = [*(header if index == start else cells), *[""] * len(header)]
        beyond = [cell for cell in cells[len(header) :] if cell]  # of a title or a remark
        return [*(padded[column] for column in kept), *ends.get(index, [""] * len(added)), *beyond]

    write_rows(stream, [], (extend(index, cells) for index, (_, cells) in enumerate(table.rows)), delimiter)
