"""From metadata to roles: which samples are studied, which are blanks or QCs, and what is to be explained."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from metaid.core.columns import Array, texts
from metaid.core.errors import InputError
from metaid.formats.common.text import normalise_key
from metaid.formats.tables.quantities import is_number, parse_quantities
from metaid.stats.study import Response

_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "-", "?"}  # not "none", which is a treatment
_CONTROL = re.compile(r"controls?|ctrl?|healthy|normal|wt|wildtype|mock|placebo|vehicle|untreated|baseline|pre|before")
_NAMES_SHOWN = 30


@dataclass(frozen=True)
class Sheet:
    """What is known about some samples."""

    origin: str  # the file or files, for messages
    names: Array  # text
    columns: dict[str, Array]  # text

    def take(self, rows: Array) -> Sheet:
        return Sheet(self.origin, self.names[rows], {name: cells[rows] for name, cells in self.columns.items()})

    def column(self, name: str) -> Array:
        """Case, spaces and GNPS's ATTRIBUTE_ prefix do not matter. Any spelling of "no value" is empty."""
        found = [name] if name in self.columns else [known for known in self.columns if _key(known) == _key(name)]
        if len(found) != 1:
            close = found or get_close_matches(name, self.columns, 1)
            cure = f"It has: {list_names(self.columns)}." if self.columns else "Give a table with it as --metadata."
            cure = f"Did you mean '{close[0]}'?" if close else cure
            raise InputError(f"{self.origin} has no column '{name}' that describes samples. {cure}")
        return texts("" if cell.lower() in _NO_VALUE else " ".join(cell.split()) for cell in self.columns[found[0]])

    def labels(self, name: str, needed: Array | None = None) -> Array:
        """A column with a value for every sample that needs one, and no two spellings of one value."""
        cells = self.column(name)
        if (empty := (cells == "") & (True if needed is None else needed)).any():
            raise InputError(f"{self.origin}: '{name}' is empty for {list_names(self.names[empty])}. Fill it in.")
        spellings: dict[str, str] = {}
        for cell in cells:
            if (other := spellings.setdefault(cell.casefold(), cell)) != cell:
                raise InputError(
                    f"{self.origin}: '{name}' has both '{other}' and '{cell}'. "
                    "Spell them alike, or if they differ, by more than case."
                )
        return cells

    def numbers(self, name: str, needed: Array | None = None) -> Array:
        cells = self.labels(name, needed)
        values = parse_quantities(cells[:, None].tolist(), lambda row, _: self._place(name, row))[:, 0]
        for row in np.flatnonzero(np.isnan(values) & (cells != "")).tolist():
            raise InputError(f"{self._place(name, row)}: '{cells[row]}' is not a number. Correct it.")
        return values

    def select(self, *selectors: str) -> Array:
        """The samples that any selector picks."""
        picked = np.zeros(len(self.names), bool)
        for selector in selectors:
            value = " ".join(selector.split("=", 1)[-1].split())
            pattern = re.compile(".*".join(map(re.escape, value.split("*"))), re.IGNORECASE)
            picked |= np.array([bool(pattern.fullmatch(cell)) for cell in self.choices(selector)])
        return picked

    def choices(self, selector: str) -> Array:
        """The cells that a selector is compared with."""
        name, equals, _ = selector.partition("=")
        return self.column(name.strip()) if equals else self.names

    def _place(self, name: str, row: int) -> str:
        return f"{self.origin}, sample {self.names[row]}, column '{name}'"


def make_response(sheet: Sheet, name: str, kind: str, reference: str | None) -> Response:
    """`kind` is that of `Method.response`. Where it allows either, numbers of over two values are taken as numbers."""
    cells = sheet.labels(name)
    classes = sorted(set(cells), key=_natural)
    if len(classes) < 2:
        raise InputError(f"{sheet.origin}: '{name}' is {classes[0]} for every sample, so there is nothing to compare.")
    numeric = 2 * sum(map(is_number, cells)) > len(cells)
    if (kind == "numbers" and not numeric) or (kind == "single" and not numeric and len(classes) > 2):
        raise InputError(
            f"'{name}' holds {len(classes)} classes ({list_names(classes)}), but this method takes numbers"
            f"{' or two classes' * (kind == 'single')}. Use metaid stats plsda{', or --keep two' * (kind == 'single')}."
        )
    if kind == "numbers" or (kind != "classes" and numeric and len(classes) > 2):
        return Response(name, sheet.numbers(name))
    if reference is None:
        reference = next((one for one in classes if _CONTROL.fullmatch(normalise_key(one))), classes[0])
    if reference.casefold() not in [one.casefold() for one in classes]:
        raise InputError(f"--reference {reference} is not a class of '{name}'. There are: {list_names(classes)}.")
    classes.sort(key=lambda one: one.casefold() != reference.casefold())
    return Response(name, np.array([classes.index(cell) for cell in cells]), tuple(classes))


def list_names(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def _key(name: str) -> str:
    return normalise_key(name).removeprefix("attribute")


def _natural(text: str) -> list[str | int]:
    """Sorts "day 2" before "day 10"."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text.casefold()))]
