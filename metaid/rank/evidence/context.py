"""The user's context: suspects, counts of citations, and being in their library. All are traits of the prior."""

from typing import override

import numpy as np

from metaid.core.columns import FloatArray
from metaid.rank.candidates import Candidates, Pools
from metaid.rank.evidence.base import Column, EvidenceKind
from metaid.rank.run_prior import RunPrior
from metaid.rank.scores.prior import OF_MODEL, SUSPECT, prior_scores


class ContextEvidence(EvidenceKind):
    columns = (
        Column("context_score", "From suspects, counts and being in your library", is_term=True),
        Column("suspect", "A suspect", is_whole=True),
    )

    @override
    @classmethod
    def annotate(cls, candidates: Candidates, pools: Pools, prior: RunPrior) -> dict[str, FloatArray]:
        traits = pools.traits.values[pools.rows_of(candidates)].astype(np.float64)
        score = prior_scores(traits, prior.weights) - prior_scores(traits, prior.weights[:OF_MODEL])
        return {
            "context_score": np.where(traits[:, OF_MODEL:].any(axis=1), score, np.nan),
            "suspect": np.where(traits[:, SUSPECT], 1, np.nan),
        }
