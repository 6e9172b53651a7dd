"""What users may choose about ranking. No heavy import, as the command line's help reads this."""

from dataclasses import dataclass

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
