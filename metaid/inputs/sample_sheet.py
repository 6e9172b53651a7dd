"""What a quantification table and its metadata say about each sample of a study."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, TextArray, texts
from metaid.core.errors import InputError
from metaid.formats.common.text import normalise_key
from metaid.formats.tables.feature_table import FeatureTable
from metaid.formats.tables.quantities import parse_quantities
from metaid.formats.tables.sample_table import match_names
from metaid.stats.settings import Samples

log = logging.getLogger(__name__)

_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "-", "?"}  # not "none", which is a treatment
_NAMES_SHOWN = 30


@dataclass(frozen=True)
class SampleSheet:
    """The names of a table's samples, and the columns of text that describe them."""

    origin: str  # the file or files, for messages
    names: TextArray
    columns: dict[str, TextArray]
    listed: BoolArray  # whether the metadata has a row for the sample; true for all if there is no metadata

    def take(self, rows: IntArray) -> SampleSheet:
        """The sheet of some of the samples."""
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return SampleSheet(self.origin, self.names[rows], columns, self.listed[rows])

    def column(self, name: str) -> TextArray:
        """A column's cells, with every spelling of "no value" made empty.

        Case, spaces and GNPS's ATTRIBUTE_ prefix do not matter in the column's name.
        """
        similar = [known for known in self.columns if column_key(known) == column_key(name)]
        found = [name] if name in self.columns else similar
        if len(found) != 1:
            if close := found or get_close_matches(name, self.columns, 1):
                cure = f"Did you mean '{close[0]}'?"
            elif self.columns:
                cure = f"It has: {list_names(self.columns)}."
            else:
                cure = "Give a table with it as --metadata."
            raise InputError(f"{self.origin} has no column '{name}' that describes samples. {cure}")
        return texts("" if cell.lower() in _NO_VALUE else " ".join(cell.split()) for cell in self.columns[found[0]])

    def labels(self, name: str, needed: BoolArray | None = None) -> TextArray:
        """A column of labels.

        Refuses labels that differ only in case, and empty cells among the samples `needed` (by default, all).
        """
        cells = self.column(name)
        empty = cells == ""
        if needed is not None:
            empty &= needed
        if empty.any():
            raise InputError(f"{self.origin}: '{name}' is empty for {list_names(self.names[empty])}. Fill it in.")
        spellings: dict[str, str] = {}
        for cell in cells:
            if (other := spellings.setdefault(cell.casefold(), cell)) != cell:
                raise InputError(
                    f"{self.origin}: '{name}' has both '{other}' and '{cell}'. "
                    "Spell them alike, or if they differ, by more than case."
                )
        return cells

    def numbers(self, name: str, needed: BoolArray | None = None) -> FloatArray:
        """A column of numbers. Refuses text, and empty cells where `needed` (by default, all)."""
        cells = self.labels(name, needed)
        values = parse_quantities(cells[:, None].tolist(), lambda row, _: self._place(name, row))[:, 0]
        if unreadable := np.flatnonzero(np.isnan(values) & (cells != "")).tolist():
            row = unreadable[0]
            raise InputError(f"{self._place(name, row)}: '{cells[row]}' is not a number. Correct it.")
        return values

    def select(self, *selectors: str) -> BoolArray:
        """A mask of the samples that any of the selectors picks. See `Samples` for their syntax."""
        picked = np.zeros(len(self.names), bool)
        for selector in selectors:
            value = " ".join(selector.split("=", 1)[-1].split())
            pattern = re.compile(".*".join(map(re.escape, value.split("*"))), re.IGNORECASE)
            picked |= np.array([bool(pattern.fullmatch(cell)) for cell in self.choices(selector)])
        return picked

    def choices(self, selector: str) -> TextArray:
        """The cells that a selector is compared with."""
        name, equals, _ = selector.partition("=")
        return self.column(name.strip()) if equals else self.names

    def _place(self, name: str, row: int) -> str:
        return f"{self.origin}, sample {self.names[row]}, column '{name}'"


def describe_samples(
    table: FeatureTable, path: Path | None, metadata: dict[str, TextArray], roles: Samples, across_polarities: bool
) -> SampleSheet:
    """Join the `metadata` that was read from `path` to a table's samples, and warn of samples that only one has."""
    names = table.samples.tolist()
    if path is None:
        return SampleSheet(str(table.path), table.samples, table.about_samples, np.ones(len(names), bool))
    counts = {name: count_matches(names, cells, across_polarities) for name, cells in metadata.items()}
    # The column of names is the one with the most matches. If the names are numbers, any numeric column may match
    # by chance, so the first column is used.
    key = next(iter(counts)) if all(map(str.isdigit, names)) else max(counts, key=counts.__getitem__)
    if not counts[key]:
        raise InputError(
            f"{path} names no sample of {table.path}: it has '{metadata[key][0]}', where the table has '{names[0]}'. "
            "Put the table's names in its first column."
        )
    if count_matches(names, texts([key]), across_polarities):
        raise InputError(f"{path} starts with the sample {key}. Add a header row that names the columns.")
    if repeated := [name for name, count in Counter(metadata[key]).items() if name and count > 1]:
        raise InputError(f"{path} describes the sample '{repeated[0]}' in more than one way. Keep one row.")
    rows = match_names(names, metadata[key].tolist(), across_polarities)
    listed = rows >= 0
    columns = {name: np.where(listed, cells[rows], "") for name, cells in metadata.items() if name != key}
    sheet = SampleSheet(str(path), table.samples, table.about_samples | columns, listed)
    named = sheet.select(*roles.blank, *roles.qc, *roles.drop)
    warn_left_out(f"In {table.path} but not in {path}", sheet.names[~listed & ~named])
    warn_left_out(f"In {path} but not in {table.path}", np.delete(metadata[key], rows[listed]))
    return sheet


def count_matches(names: Sequence[str], known: TextArray, across_polarities: bool) -> int:
    """How many of the `names` match a known sample name."""
    return int((match_names(names, list(dict.fromkeys(known)), across_polarities) >= 0).sum())


def warn_left_out(cause: str, names: TextArray) -> None:
    """Warn that samples are left out, naming every one."""
    if named := [name for name in names if name]:
        log.warning(f"{cause}, and so left out ({len(named)}): {', '.join(named)}.")


def list_names(names: Iterable[str]) -> str:
    """Names separated by commas for a message. A long list is cut short."""
    names = list(names)
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def column_key(name: str) -> str:
    """A column's name without case, punctuation and GNPS's prefix."""
    return normalise_key(name).removeprefix("attribute")
