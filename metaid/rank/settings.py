"""What users may choose about ranking. No heavy import, as the command line's help reads this."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SCORES = ("fused", "spectrum", "platt", "modified-platt", "bayes", "fragments")


@dataclass(frozen=True)
class RankSettings:
    top: int = 20  # 0 keeps all
    score: str = "fused"
    min_confidence: float = 0.0

    def __post_init__(self) -> None:
        if self.score not in SCORES:
            raise ValueError(f"score is {self.score!r}, but must be one of {', '.join(SCORES)}")
        if self.top < 0 or not 0 <= self.min_confidence <= 1:
            raise ValueError(f"top ({self.top}) must be 0 or more, and min_confidence ({self.min_confidence}) 0 to 1")


@dataclass(frozen=True)
class Evidence:
    """What the experiment knows beside each feature's own spectrum. Only the `fused` score weighs it."""

    retention: bool = True
    ccs: bool = True
    related: bool = True
    standards: Path | None = None  # structures with retention times
    suspects: Sequence[str | Path] = ()  # structures that are expected
    prior: str | None = None  # a column of the databases, with counts
    features: Sequence[Path] = ()  # feature tables of the run
    library: Sequence[Path] = ()  # reference spectra
    same_method: bool = False  # whether the library's retention times are from the run's method
    rt_tolerance_s: float = 12.0  # of a time from a standard's or the library's

    def check(self, score: str) -> None:
        """Raises ValueError for a choice that would be ignored."""
        if score != "fused" and (self.standards or self.suspects or self.prior or self.features or self.library):
            raise ValueError(f"--score {score} uses the spectrum alone. Leave it out, or the further evidence.")
        if self.same_method and not self.library:
            raise ValueError("--same-method speaks of a library's retention times. Name one with --library.")
        if self.standards and not self.retention:
            raise ValueError("--standards gives retention times, which --no-retention switches off. Leave out one.")
        if not self.rt_tolerance_s > 0:
            raise ValueError(f"--rt-tolerance is {self.rt_tolerance_s}, but must be above 0 seconds.")
