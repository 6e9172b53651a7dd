"""A database's column of counts, such as how often each compound is cited, as a trait of the prior."""

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from metaid.core.columns import FloatArray, TextArray
from metaid.core.errors import InputError
from metaid.fingerprints.structures import SEPARATOR
from metaid.formats.common.delimited import parse_number
from metaid.formats.common.text import normalise_key
from metaid.store import hdf5
from metaid.store.database import PAGE_ROWS
from metaid.store.stage import open_stage

_SAMPLED_PAGES = 64


@dataclass(frozen=True)
class CountColumn:
    names: tuple[str, ...]  # as the databases spell it
    unit: float = 1.0  # less for shares and probabilities, which then weigh as counts do

    @classmethod
    def find(cls, name: str, extras: TextArray) -> Self:
        """Find a column in a sample of `Structures.extra`. A ValueError's text goes on from the option's name."""
        known = list(dict.fromkeys(column for cell in extras if cell for column in json.loads(cell)))
        wanted = {normalise_key(name), normalise_key(name.removeprefix("db_"))}
        if not (names := tuple(column for column in known if normalise_key(column) in wanted)):
            others = f"Their columns are {', '.join(known)}." if known else "They have only structures, names and ids."
            raise ValueError(f"is no column of the structures that are searched. {others}")
        values = cls(names)._values(extras)
        if (values < 0).any() or not (values > 0).any():
            raise ValueError("must hold counts or weights: numbers of 0 or more, higher for likelier compounds.")
        return cls(names, min(1.0, float(np.percentile(values[values > 0], 5))))

    def trait(self, extras: TextArray) -> FloatArray:
        return np.log1p(np.maximum(self._values(extras), 0) / self.unit)

    def _values(self, extras: TextArray) -> FloatArray:
        """Each structure's count: the highest of the isomers that it stands for, or 0 without a number."""
        rows = (json.loads(cell or "{}") for cell in extras)
        return np.array([max(_numbers(row.get(name, "") for name in self.names), default=0.0) for row in rows])


def _numbers(cells: Iterable[str]) -> Iterable[float]:
    for text in (text for cell in cells for text in cell.split(SEPARATOR)):
        with suppress(ValueError):
            if not math.isnan(number := parse_number(text, decimal_comma=False)):
                yield number


def find_counts(name: str, databases: Sequence[Path]) -> CountColumn:
    """The column that `--prior` names."""
    cells = []
    for path in databases:
        with open_stage(path) as file:
            pages = hdf5.row_blocks(file, "structures", PAGE_ROWS)
            sampled = pages[:: 1 + len(pages) // _SAMPLED_PAGES]
            cells += [hdf5.read_column(file, "structures/extra", rows) for rows in sampled]
    try:
        return CountColumn.find(name, np.concatenate(cells))
    except ValueError as error:
        raise InputError(f"--prior {name} {error}") from error
