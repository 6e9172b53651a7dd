"""A study, ready for any method: measurements on the same samples, and what is known about those samples."""

from dataclasses import dataclass

import numpy as np

from metaid.core.columns import Array
from metaid.stats.settings import Preprocessing


@dataclass(frozen=True)
class Block:
    """One table's measurements of the study samples."""

    name: str
    levels: Array  # (samples, features): log10 of intensities, or the table's own values; NaN where missing
    is_log10: bool  # false for values that came transformed in an unknown way
    normalise: str  # "pqn", "total" or "none"
    steady: Array  # (features,) bool: passed the pooled-QC filter
    blank_mean: Array | None = None  # (features,): mean intensity in the blanks
    batches: Array | None = None  # (samples,) int: batches that remain to be centred


@dataclass(frozen=True)
class Response:
    """Numbers, or indices into `classes`, whose first is the reference."""

    name: str
    values: Array
    classes: tuple[str, ...] = ()

    def targets(self, values: Array | None = None) -> Array:
        """Values of shape (..., samples) as (..., columns, samples): one column, or with over two classes one each."""
        values = (self.values if values is None else values)[..., None, :]
        if len(self.classes) > 2:
            values = values == np.arange(len(self.classes))[:, None]
        return values.astype(float)


@dataclass(frozen=True)
class Study:
    samples: Array  # text
    subjects: Array  # int, from 0: samples of one subject share a number
    blocks: tuple[Block, ...]
    preprocessing: Preprocessing
    response: Response | None = None

    @property
    def outcome(self) -> Response:
        """The response, for the methods that cannot do without."""
        if self.response is None:
            raise ValueError("This method needs a study with a response.")
        return self.response

    @property
    def columns(self) -> list[slice]:
        """Where each block lies when they are put side by side."""
        ends = np.cumsum([block.levels.shape[1] for block in self.blocks])
        return [slice(end - block.levels.shape[1], end) for block, end in zip(self.blocks, ends, strict=True)]
