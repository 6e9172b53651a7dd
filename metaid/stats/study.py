"""A study, ready for any method: measurements on the same samples, and what is known about those samples."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from metaid.core.columns import Array, BoolArray, FloatArray, IntArray, TextArray
from metaid.stats.settings import Preprocessing

# What a method can explain. "single" is numbers or two classes, and "optional" is anything or nothing.
ResponseKind = Literal["optional", "numbers", "classes", "single"]


@dataclass(frozen=True)
class TableBlock:
    """One table's measurements of the study samples."""

    name: str
    levels: FloatArray  # (samples, features): log10 of intensities, or the table's own values; NaN where missing
    is_log10: bool  # false for values that came transformed in an unknown way
    normalise: str  # "pqn", "total", "none", or "given" for `factors`
    steady: BoolArray  # (features,): passed the pooled-QC filter
    blank_mean: FloatArray | None = None  # (features,): mean intensity in the blanks
    qc_shift: FloatArray | None = None  # (samples, features): what the correction by QCs subtracted from `levels`
    factors: FloatArray | None = None  # (samples,): the levels of a column or of internal standards, to normalise by
    is_standard: BoolArray | None = None  # (features,)


@dataclass(frozen=True)
class Response:
    """What a supervised method explains: a number or a class for each sample."""

    name: str
    values: Array  # floats, or integer indices into `classes`
    classes: tuple[str, ...] = ()  # the reference class first; empty for numbers

    def targets(self, values: Array | None = None) -> FloatArray:
        """Encode the response, or other `values` (..., samples) of it, as floats (..., columns, samples).

        Numbers and two classes take one column. More classes take one indicator column each.
        """
        values = (self.values if values is None else values)[..., None, :]
        if len(self.classes) > 2:
            values = values == np.arange(len(self.classes))[:, None]
        return values.astype(float)


@dataclass(frozen=True)
class Confounder:
    """A batch or an injection order that cannot be told from the response."""

    cause: str  # a sentence
    cure: str  # the start of one
    is_batch: bool
    is_allowed: bool = False

    @property
    def stops_at_once(self) -> bool:
        """Whether no model is fitted. An order may be a mere numbering of rows, and stops only a significant result."""
        return self.is_batch and not self.is_allowed

    @property
    def refusal(self) -> str:
        """The message that names the cause and the ways on."""
        return f"{self.cause}\n{self.cure}, or accept that with --allow-confounding."


@dataclass(frozen=True)
class Study:
    """One or more tables of the same samples, with the samples' subjects and response."""

    samples: TextArray  # names
    subjects: IntArray  # from 0: samples of one subject share a number
    blocks: tuple[TableBlock, ...]
    preprocessing: Preprocessing
    response: Response | None = None
    covariates: dict[str, FloatArray] = field(default_factory=dict)  # the terms (samples, columns) of each, by name
    regressed_out: tuple[str, ...] = ()  # the covariates that the models' input is freed of: all that no QCs corrected
    strata: IntArray | None = None  # (samples,): only samples of one stratum, such as a batch, swap responses
    confounder: Confounder | None = None

    @property
    def outcome(self) -> Response:
        """The response, for the methods that need one."""
        if self.response is None:
            raise ValueError("This method needs a study with a response.")
        return self.response

    @property
    def is_log10(self) -> BoolArray:
        """For each feature of all blocks, whether its levels are the log10 of intensities."""
        return np.concatenate([np.full(block.levels.shape[1], block.is_log10) for block in self.blocks])

    @property
    def columns(self) -> list[slice]:
        """The columns that each block takes when all are put side by side, as in `Prepared`."""
        ends = np.cumsum([block.levels.shape[1] for block in self.blocks])
        return [slice(end - block.levels.shape[1], end) for block, end in zip(self.blocks, ends, strict=True)]
