"""A database's column of counts, such as how often each compound is cited, as a trait of the prior."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import Array
from metaid.fingerprints.structures import SEPARATOR
from metaid.formats.common.delimited import parse_number
from metaid.formats.common.text import normalise_key


@dataclass(frozen=True)
class CountColumn:
    names: tuple[str, ...]  # as the databases spell it
    unit: float = 1.0  # less for shares and probabilities, which then weigh as counts do

    @classmethod
    def find(cls, name: str, extras: Array) -> Self:
        """In a sample of `Structures.extra`. Raises ValueError, with the rest of a sentence about the name."""
        known = list(dict.fromkeys(column for cell in extras if cell for column in json.loads(cell)))
        wanted = {normalise_key(name), normalise_key(name.removeprefix("db_"))}
        if not (names := tuple(column for column in known if normalise_key(column) in wanted)):
            others = f"Their columns are {', '.join(known)}." if known else "They have only structures, names and ids."
            raise ValueError(f"is no column of the structures that are searched. {others}")
        values = cls(names)._values(extras)
        if (values < 0).any() or not (values > 0).any():
            raise ValueError("must hold counts or weights: numbers of 0 or more, higher for likelier compounds.")
        return cls(names, min(1.0, float(np.percentile(values[values > 0], 5))))

    def trait(self, extras: Array) -> Array:
        return np.log1p(np.maximum(self._values(extras), 0) / self.unit)

    def _values(self, extras: Array) -> Array:
        """Of the isomers that a row stands for, the highest; 0 without a number."""
        rows = (json.loads(cell or "{}") for cell in extras)
        return np.array([max(_numbers(row.get(name, "") for name in self.names), default=0.0) for row in rows])


def _numbers(cells: Iterable[str]) -> Iterable[float]:
    for text in (text for cell in cells for text in cell.split(SEPARATOR)):
        with suppress(ValueError):
            if not math.isnan(number := parse_number(text, decimal_comma=False)):
                yield number
