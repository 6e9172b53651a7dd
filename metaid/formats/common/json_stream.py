"""JSON files of any size, read one record at a time.

The standard library parses each record. Unlike streaming parsers, it accepts the `NaN` that Python programs write.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from metaid.core.errors import InputError
from metaid.formats.common.files import Member
from metaid.formats.common.text import MAX_LINE_LENGTH, decode_text

_DECODER = json.JSONDecoder(strict=False)
_NOT_BLANK = re.compile(r"\S")
_LONGEST_NUMBER = 40  # a value that ends this near the end of the text at hand may be a number that goes on


class JsonStream:
    """A position in a JSON file. Its methods read on from there, and raise `InputError` on damage."""

    def __init__(self, member: Member) -> None:
        self._label = str(member)
        self._pieces = decode_text(member)
        self._text = ""
        self._position = 0
        self._lines_dropped = 0

    def peek(self) -> str:
        """The first character of what comes next, or an empty string at the end of the file."""
        while not (match := _NOT_BLANK.search(self._text, self._position)):
            self._position = len(self._text)
            if not self._read_more():
                return ""
        self._position = match.start()
        return match[0]

    def value(self) -> Any:
        """Read the next value whole."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except (ValueError, RecursionError) as error:
                if len(self._text) - self._position > MAX_LINE_LENGTH:
                    raise self._damage(f"no record ends within {MAX_LINE_LENGTH:,} characters") from error
                if not self._read_more():
                    raise self._damage("a record is not valid JSON") from error
            else:
                if end + _LONGEST_NUMBER < len(self._text) or not self._read_more():
                    self._position = end
                    return value

    def items(self) -> Iterator[Any]:
        """Read the values of the array that comes next, one by one."""
        for _ in self._entries("[", "]"):
            yield self.value()

    def keys(self) -> Iterator[str]:
        """Read the keys of the object that comes next. The caller must read each key's value."""
        for _ in self._entries("{", "}"):
            key = str(self.value())
            self._expect(":")
            yield key

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._expect(",")
        self._expect(closing)

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._damage(f"`{mark}` is missing")
        self._position += 1

    def _read_more(self) -> bool:
        """Drop what has been read, and at least double the rest, so that a long record costs linear time."""
        rest = self._text[self._position :]
        more = ""
        while len(more) <= len(rest) and (piece := next(self._pieces, None)) is not None:
            more += piece
        if more:
            self._lines_dropped += self._text.count("\n", 0, self._position)
            self._text, self._position = rest + more, 0
        return bool(more)

    def _damage(self, cause: str) -> InputError:
        line = 1 + self._lines_dropped + self._text.count("\n", 0, self._position)
        return InputError(f"{self._label} is damaged or cut short (line {line}: {cause}). Copy or download it again.")
