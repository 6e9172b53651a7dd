"""The weights of the prior in one run."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.core.columns import FloatArray
from metaid.rank.candidates import Pools
from metaid.rank.scores.prior import COUNT, OF_MODEL, REFERENCED, SUSPECT, Prior

_TRAITS = {0: "familiarity", 1: "in the model", SUSPECT: "suspect", COUNT: "log count", REFERENCED: "in your library"}


@dataclass(frozen=True)
class RunPrior:
    weights: FloatArray  # of all traits
    plain_weights: FloatArray  # of the model's traits, as the run would have them without the user's context
    summary: str

    @classmethod
    def usual(cls, prior: Prior) -> Self:
        """For a shard, which cannot see the whole run."""
        return cls(prior.with_context().usual, prior.usual, "usual")

    @classmethod
    def fit(cls, prior: Prior, pools: Pools) -> Self:
        """The weights under which the run's spectra are most likely."""
        scores, traits = pools.spectrum_score, pools.traits.values.astype(np.float64)
        plain, weights = prior.fit_to_run(scores, traits[:, :OF_MODEL]), prior.with_context().usual
        weights[:OF_MODEL] = plain
        if traits[:, OF_MODEL:].any():
            weights = prior.with_context().fit_to_run(scores.with_values(scores.values + pools.direct.values), traits)
        used = [trait for trait in _TRAITS if trait < OF_MODEL or traits[:, trait].any()]
        return cls(weights, plain, ", ".join(f"{_TRAITS[trait]} {weights[trait]:.1f}" for trait in used))
