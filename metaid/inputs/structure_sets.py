"""The user's sets of structures, such as pathways, for the test of enrichment."""

import logging
import re
from collections import defaultdict
from pathlib import Path

from metaid.core.errors import InputError
from metaid.formats.common.delimited import read_rows
from metaid.formats.common.text import normalise_key

log = logging.getLogger(__name__)

_INCHIKEY = re.compile(r"(?<![A-Za-z])([A-Z]{14})(?:-[A-Z]{10}-[A-Z])?(?![A-Za-z])")
_NAME_HEADINGS = ("set", "setname", "pathway", "pathwayname", "class", "group", "term")


def read_structure_sets(path: Path) -> dict[str, frozenset[str]]:
    """Read rows of a set's name and any number of InChIKeys, as in a table of two columns or a GMT file.

    The name is in the column headed `set`, `pathway` or the like, or else in the row's first cell without a key.
    """
    sets: dict[str, set[str]] = defaultdict(set)
    column = None
    without_key = []
    for line, cells in read_rows(path):
        headings = [normalise_key(cell) for cell in cells]
        if not sets and (found := [headings.index(name) for name in _NAME_HEADINGS if name in headings]):
            column = found[0] if not any(map(_INCHIKEY.search, cells)) else column
        if column is None:
            place = next((index for index, cell in enumerate(cells) if cell and not _INCHIKEY.match(cell)), len(cells))
        else:
            place = column
        keys = _INCHIKEY.findall(" ".join(cells[:place] + cells[place + 1 :]))
        name = " ".join("".join(cells[place : place + 1]).split())
        if keys and not name:
            raise InputError(f"{path}, line {line} has an InChIKey but no set. Put the set's name beside it.")
        if keys:
            sets[name].update(keys)
        elif sets:
            without_key.append(line)
    if not sets:
        raise InputError(f"{path} holds no InChIKey. Give rows of a set's name and an InChIKey.")
    if without_key:
        log.warning(f"{path}: {len(without_key):,} rows have no InChIKey, and are left out; see line {without_key[0]}.")
    return {name: frozenset(keys) for name, keys in sets.items()}
