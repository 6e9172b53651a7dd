"""A table whose columns are not fixed by a dataclass."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from metaid.core.columns import Array, Rows


class NamedColumns(dict[str, Array]):
    """Equally long arrays by name. It can be a column of a `Table`, and is stored as a group."""

    def take(self, rows: Rows) -> Self:
        return type(self)({name: column[rows] for name, column in self.items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
