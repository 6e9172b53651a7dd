"""Sample metadata, and matching its names to those of a quantification table."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from metaid.core.columns import IntArray, TextArray, texts
from metaid.core.errors import InputError
from metaid.formats.common.delimited import read_rows
from metaid.formats.tables.feature_table import read_grid

_EXTENSION = re.compile(r"(\.(mzml|mzxml|mzdata|raw|wiff2?|cdf|abf|lcd|d))?(\.gz)?([ ._]peak[ ._](area|height))?$")
_POLARITY = re.compile(r"(?<![a-z])(pos|neg)(itive|ative)?(?![a-z])")


def read_sample_table(path: Path) -> dict[str, TextArray]:
    """Read sample metadata as columns of text, by name. Identical rows count once."""
    _, _, (header, *rows) = read_grid(path, list(read_rows(path)), pad=True)
    rows = [list(row) for row in dict.fromkeys(map(tuple, rows))]
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path} has more than one column called '{repeated[0]}'. Rename one.")
    return {name or f"column {i + 1}": texts(row[i] for row in rows) for i, name in enumerate(header)}


def match_names(names: Sequence[str], known: Sequence[str], across_polarities: bool = False) -> IntArray:
    """For each name, its index among the known ones, or -1.

    Names match as written, or else without case, file extension and punctuation (and, if asked, "pos" or "neg"),
    but only where that leaves one on each side.
    """
    matched = np.full(len(names), -1)
    spellings: list[Callable[[str], str]] = [str, _simplify_name]
    if across_polarities:
        spellings.append(lambda name: _simplify_name(_POLARITY.sub("", _simplify_name(name))))
    for spell in spellings:
        taken = set(matched.tolist())
        left = {index: spell(names[index]) for index in np.flatnonzero(matched < 0).tolist()}
        right = {index: spell(name) for index, name in enumerate(known) if index not in taken}
        left_counts, right_counts = Counter(left.values()), Counter(right.values())
        index_of = {key: index for index, key in right.items()}
        for index, key in left.items():
            if key and left_counts[key] == right_counts[key] == 1:
                matched[index] = index_of[key]
    return matched


def _simplify_name(name: str) -> str:
    """Reduce a sample's name to what survives other programs, without case or file extension.

    R turns punctuation into points, and puts an X before a leading digit. Spreadsheets drop leading zeros.
    """
    words = re.findall(r"[^\W_]+|\+", _EXTENSION.sub("", name.casefold(), count=1))
    return re.sub(r"^x?0*(?=\d)", "", " ".join(words))
