"""What users may choose about ranking, and the list of the kinds of evidence.

No heavy import, as the command line's help reads this.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

SCORES = ("fused", "spectrum", "platt", "modified-platt", "bayes", "fragments")
SURE = 0.9  # the confidence from which summaries call a hit sure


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


def _kind(location: str, description: str) -> Any:
    """The switch of a kind of evidence, which is on by default. `location` is its class, under `rank.evidence`."""
    return field(default=True, metadata={"kind": location, "help": description})


@dataclass(frozen=True)
class Evidence:
    """What the experiment knows beside each feature's own spectrum. Only the `fused` score weighs it."""

    # The kinds of run-wide evidence. From each line follow `--no-NAME`, columns, a summary line and rows of the report.
    retention: bool = _kind("retention.RetentionEvidence", "Weigh retention times.")
    ccs: bool = _kind("cross_section.CrossSectionEvidence", "Weigh collision cross sections.")
    related: bool = _kind("related_features.RelatedEvidence", "Let related features bear on each other.")
    contaminants: bool = _kind("contaminants.ContaminantEvidence", "Recognise polymers and salt clusters.")

    standards: Path | None = None  # structures with retention times
    suspects: Sequence[str | Path] = ()  # structures that are expected
    prior: str | None = None  # a column of the databases, with counts
    features: Sequence[Path] = ()  # feature tables of the run
    library: Sequence[Path] = ()  # reference spectra
    same_method: bool = False  # whether the library's retention times are from the run's method
    rt_tolerance_s: float = 12.0  # of a time from a standard's or the library's

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any]) -> Self:
        """The settings, without the files, that a ranks file records. A kind that it does not know is off."""
        recorded = {setting.name: parameters[setting.name] for setting in fields(cls) if setting.name in parameters}
        return cls(**{**dict.fromkeys(SWITCHES, False), **recorded})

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


SWITCHES = {setting.name: setting.metadata for setting in fields(Evidence) if "kind" in setting.metadata}
