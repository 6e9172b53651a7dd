"""Streams of text, in UTF-8, UTF-16 or Windows-1252, with any line ends."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from charset_normalizer import from_bytes

from metaid.core.errors import InputError
from metaid.formats.common.files import Member, open_single

# The longest real lines are rows of alignment tables that hold whole spectra: under a megabyte.
MAX_LINE_LENGTH = 16_000_000
_BLOCK_BYTES = 1 << 18
# Strictest first. Nearly any bytes are valid Windows-1252, and a lone µ is too little for statistical detection.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]

_NO_VALUE = frozenset(["", "n/a", "na", "#n/a", "nan", "none", "null", "unknown"])
_NOT_IN_KEY = re.compile(r"[\s_-]+")


def read_blocks(member: Member) -> Iterator[str]:
    """Decode a file into blocks of whole lines, each line ending in a line feed."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    rest = ""
    for text in decode_text(member):
        if "\0" in text:
            raise InputError(f"{member} is not text in UTF-8, UTF-16 or Windows-1252. Export it as text.")
        lines, end, more = newlines.decode(text).rpartition("\n")
        if end:
            yield rest + lines + end
        rest = more if end else rest + more
        if len(rest) > MAX_LINE_LENGTH:
            raise InputError(f"{member} has a line of over {MAX_LINE_LENGTH:,} characters. Is it the right file?")
    if rest:
        yield rest + "\n"


def split_lines(blocks: Iterator[str]) -> Iterator[str]:
    """The lines of `read_blocks`, without their ends."""
    for block in blocks:
        yield from block[:-1].split("\n")


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a plain or compressed file, without their ends."""
    for member in open_single(path):
        yield from split_lines(read_blocks(member))


@lru_cache(maxsize=4096)
def normalise_key(name: str) -> str:
    """A field or column name without case, spaces, underscores or hyphens."""
    return _NOT_IN_KEY.sub("", name).lower()


def is_blank(value: str) -> bool:
    """Whether a stripped value is one of the ways of writing "no value"."""
    return len(value) < 8 and value.lower() in _NO_VALUE


def decode_text(member: Member) -> Iterator[str]:
    """Decode a file piece by piece. The encoding is detected from the first block that is not plain ASCII."""
    decoder = None
    while block := member.stream.read(_BLOCK_BYTES):
        if decoder is None and not block.isascii():
            while block[-1] > 127 and len(block) < 2 * _BLOCK_BYTES and (more := member.stream.read(2)):
                block += more  # finish the last character
            matches = from_bytes(block, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
            if not matches:
                raise InputError(f"{member} is not text in UTF-8, UTF-16 or Windows-1252. Export it as text.")
            decoder = codecs.getincrementaldecoder(min((m.encoding for m in matches), key=_ENCODINGS.index))("replace")
        # Files that were joined with `cat` have byte-order marks inside.
        yield decoder.decode(block).replace("\ufeff", "") if decoder else block.decode()
