"""Sample metadata, and matching its names to those of a quantification table."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from metaid.core.columns import IntArray, TextArray, texts
from metaid.core.errors import InputError
from metaid.formats.common.delimited import read_rows
from metaid.formats.common.text import normalise_key
from metaid.formats.tables.grid import read_grid
from metaid.formats.tables.writers import metabolights, mwtab

# What follows a sample's name in the columns of MZmine and Compound Discoverer.
_EXTENSION = re.compile(
    r"(\.(mzml|mzxml|mzdata|raw|wiff2?|cdf|abf|lcd|d))?(\.gz)?([ ._]peak[ ._](area|height)| \(f\d+\))?$"
)
_POLARITY = re.compile(r"(?<![a-z])(pos|neg)(itive|ative)?(?![a-z])")


def read_sample_table(path: Path) -> dict[str, TextArray]:
    """Read sample metadata as columns of text, by name. Identical rows count once.

    The file is a table with a row for each sample, which may be an ISA-Tab sheet, or it is an mwTab file.
    """
    lines = list(read_rows(path))
    if mwtab.is_mwtab(lines):
        columns = mwtab.read_sample_columns(lines)
        if not all(columns.values()):
            raise InputError(f"{path} describes no samples: it has no line that starts with SUBJECT_SAMPLE_FACTORS.")
        return {name: texts(cells) for name, cells in columns.items()}
    cells = read_grid(path, lines, pad=True).cells
    if qualifiers := metabolights.find_qualifiers(cells[0]):
        # The samples' names come first, as they do in other tables. A source may have given several samples.
        kept = [column for column in range(len(cells[0])) if column not in qualifiers]
        kept.sort(key=lambda column: normalise_key(cells[0][column]) != "samplename")
        cells = [[row[column] for column in kept] for row in cells]
    header, rows = cells[0], list(dict.fromkeys(map(tuple, cells[1:])))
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
