"""Tables separated by commas, tabs, semicolons or pipes, as programs and spreadsheets write them."""

import csv
import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, TextIO

from metaid.core.errors import InputError
from metaid.formats.common.text import MAX_LINE_LENGTH, is_blank, normalise_key, read_lines

Row = tuple[int, list[str]]  # the line on which it starts, and its cells

MAX_TITLE_ROWS = 30
_DELIMITERS = "\t;|,"  # rarest in ordinary text first, which settles ties
_SAMPLE_LINES = 100
_MAX_LINES_IN_ROW = 200

_QUOTED = re.compile(r'"[^"]*"')
_DECLARATION = re.compile(r'"?sep=([\t;|,])"?[\t;|,]*', re.IGNORECASE)
_FORMULA_START = re.compile(r"'*\s*[-=+@]")
_PLAIN_NUMBER = re.compile(r"-\d+(\.\d+)?([eE][-+]?\d+)?")
_NEEDS_QUOTES = re.compile(r'["\t\r\n]')
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{FULLWIDTH FULL STOP}", "-.", "'\N{RIGHT SINGLE QUOTATION MARK}")
_SPACE_IN_NUMBER = re.compile(r"(?<=\d)\s(?=\d{3}(?!\d))")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?") for mark, other in (",.", ".,")}

csv.field_size_limit(MAX_LINE_LENGTH)


def read_rows(path: Path) -> Iterator[Row]:
    """The rows of a table that are not empty. Cells are stripped, and spreadsheet escapes undone."""
    return split_rows(read_lines(path))


def split_rows(lines: Iterator[str]) -> Iterator[Row]:
    """Split lines, given without their ends, into rows as `read_rows` does. The delimiter is detected."""
    numbered = enumerate(lines, 1)
    ahead = deque(islice(dropwhile(lambda entry: not entry[1].strip(), numbered), _SAMPLE_LINES))
    declared = _DECLARATION.fullmatch(ahead[0][1]) if ahead else None
    if declared:
        ahead.popleft()
    delimiter = declared[1] if declared else _choose_delimiter([line for _, line in ahead])
    while entry := ahead.popleft() if ahead else next(numbered, None):
        number, line = entry
        cells = _split_quoted(line, delimiter, ahead, numbered) if '"' in line else line.split(delimiter)
        cells = [cell.strip() for cell in cells]
        if any(cells) and not line.startswith("```"):
            yield number, [_unescape(cell) for cell in cells] if "'" in line or '"' in line else cells


@dataclass(frozen=True)
class Header:
    """A table's header row, and where in it the wanted columns are."""

    line: int
    names: list[str]
    columns: dict[str, int]

    def cell(self, cells: Sequence[str], column: str) -> str:
        """A row's cell in a column. Empty if the table lacks the column, or the row stops short of it."""
        index = self.columns.get(column, len(cells))
        return cells[index] if index < len(cells) else ""


def match_columns(names: Sequence[str], synonyms: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Find the position of each wanted column among a header's names. Earlier synonyms are preferred."""
    positions = {normalise_key(name.lstrip("#")): index for index, name in reversed(list(enumerate(names)))}
    found = {}
    for column, spellings in synonyms.items():
        if keys := [key for key in map(normalise_key, spellings) if key in positions]:
            found[column] = positions[keys[0]]
    return found


def find_header(
    rows: Iterator[Row], synonyms: Mapping[str, Sequence[str]], required: Iterable[Sequence[str]]
) -> tuple[Header | None, Iterator[Row]]:
    """Find the header, which is the first row with at least one column of each `required` group.

    Returns it and the rows below it, or else None and all the rows.
    """
    groups = list(required)
    top = list(islice(rows, MAX_TITLE_ROWS))
    for index, (line, cells) in enumerate(top):
        columns = match_columns(cells, synonyms)
        if all(any(column in columns for column in group) for group in groups):
            return Header(line, cells, columns), chain(top[index + 1 :], rows)
    return None, chain(top, rows)


def read_table(
    path: Path, synonyms: Mapping[str, Sequence[str]], required: Sequence[str]
) -> tuple[Header, Iterator[Row]]:
    """The header, which may lie below title rows, and the rows under it. Raises `InputError` without one."""
    header, rows = find_header(read_rows(path), synonyms, [[column] for column in required])
    if header is None:
        raise InputError(f"{path} has no header row with the columns {', '.join(required)}. Add or rename them.")
    return header, rows


def parse_number(text: str, decimal_comma: bool = True) -> float:
    """A finite number, or NaN for an empty cell, `NA` and the like. Raises ValueError for anything else.

    `decimal_comma` settles only what could be read either way: whether `1,234` is a fraction or over a thousand.
    """
    try:
        number = float(text)
    except ValueError:
        number = math.nan if is_blank(text.strip()) else float(_plain_number(text, decimal_comma))
    if math.isinf(number) or "_" in text:
        raise ValueError(f"{text!r} is not a finite number")
    return number


def write_rows(stream: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = "\t") -> None:
    """Write a table in which no text runs as a spreadsheet formula. An empty header writes none, for appending."""
    for row in chain([header] if header else [], rows):
        stream.write(delimiter.join([_format_cell(value, delimiter) for value in row]) + "\n")


def _format_cell(value: Any, delimiter: str) -> str:
    if not isinstance(value, str):
        return "" if value is None or value != value else str(value)
    if _FORMULA_START.match(value) and not _PLAIN_NUMBER.fullmatch(value):
        value = "'" + value
    return '"' + value.replace('"', '""') + '"' if delimiter in value or _NEEDS_QUOTES.search(value) else value


def _unescape(cell: str) -> str:
    """Undo a spreadsheet's ways of marking a cell as text: `'=x` and `="x"`."""
    if cell.startswith("'") and _FORMULA_START.match(cell):
        return cell[1:]
    return cell[2:-1] if cell.startswith("=") and _QUOTED.fullmatch(cell, 1) else cell


def _plain_number(text: str, decimal_comma: bool) -> str:
    """Rewrite a number without thousands separators, and with a decimal point."""
    text = _SPACE_IN_NUMBER.sub("", text.strip().translate(_TYPOGRAPHY))
    if _GROUPED[","].fullmatch(text) and (not decimal_comma or "." in text or text.count(",") > 1):
        return text.replace(",", "")
    return (text.replace(".", "") if _GROUPED["."].fullmatch(text) else text).replace(",", ".")


def _choose_delimiter(lines: list[str]) -> str:
    """The delimiter that most lines have, and have equally often. A table of one column counts as tab-separated."""
    bare = [line for line in _QUOTED.sub("_", "\n".join(lines)).split("\n") if line.strip() and line[0] != "#"]

    def regularity(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in bare if delimiter in line.strip())
        if delimiter == "\t" and 2 * counts.total() > len(bare):
            return 2 * len(bare)  # tabs do not occur in text by chance
        return counts.total() + max(counts.values(), default=0)

    return max(_DELIMITERS, key=regularity)


def _split_quoted(
    line: str, delimiter: str, ahead: deque[tuple[int, str]], source: Iterator[tuple[int, str]]
) -> list[str]:
    """Split a line that has quotes into cells.

    A quoted cell may go on for several lines, but a stray quote must not swallow the rows below it. So further lines
    are moved from `source` to the queue `ahead`, and leave the queue only if the row turns out to be valid.
    """

    def following() -> Iterator[str]:
        yield line + "\n"
        for index in range(_MAX_LINES_IN_ROW):
            if index == len(ahead):
                ahead.extend(islice(source, 1))
            if index < len(ahead):
                yield ahead[index][1] + "\n"

    reader = csv.reader(following(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        if line.count('"') % 2:
            return line.split(delimiter)
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    for _ in range(reader.line_num - 1):
        ahead.popleft()
    return cells
