"""What ranking hands on: the best candidates, and for each feature what became of all of them."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np

from metaid.core.columns import Array, Ragged, Table, ranks_within
from metaid.fingerprints.structures import Structures

# What the last pass adds to each candidate. The scores are the further terms of its `score`; NaN where there is none.
FURTHER_SCORES = ("context_score", "library_score", "rt_score", "ccs_score", "ion_score", "network_score")
FURTHER = (
    *("prior_score", *FURTHER_SCORES),
    *("spectrum_rank", "suspect", "library_cosine", "library_peaks", "predicted_rt_s", "predicted_ccs"),
)


@dataclass(frozen=True)
class Clues(Table):
    """What the last pass needs of a candidate to weigh further evidence. Numbers that were not needed are NaN."""

    member: Array  # int64: its place in its feature's pool
    retention: Array  # float32 (candidates, heads of the retention model)
    ccs: Array  # float32: predicted
    cosine: Array  # float32: with its best spectrum in the user's library
    peaks: Array  # float32: that are paired in that
    library_rt_s: Array
    sketch: Array  # uint64 (candidates, SKETCH_WORDS)


@dataclass(frozen=True)
class Candidates(Table):
    """Sorted by feature, then best first."""

    feature: Array  # int64: a row of the features
    hypothesis: Array  # int64: a row of the hypotheses
    adduct: Array  # text: the hypothesis's, except that a permanent cation needs no proton
    score: Array  # float32: on one scale for all of a feature's candidates
    spectrum_score: Array  # float32: the score without the prior and further evidence
    confidence: Array  # float32: the probability that this is the compound
    evidence: Array  # float32 (candidates, kinds of evidence), whose names the file gives
    further: Array  # float32 (candidates, FURTHER), likewise
    structure: Structures  # without graphs and fingerprints
    clues: Clues | None = None  # until the last pass

    @property
    def pending(self) -> Clues:
        return cast(Clues, self.clues)

    @property
    def ranks(self) -> Array:
        return ranks_within(self.feature)


@dataclass(frozen=True)
class Pools(Table):
    """One row for each feature: what the last pass needs of all its candidates."""

    spectrum_score: Ragged  # float32
    key: Ragged  # uint32: see `short_keys`
    place: Ragged  # int16: of the hypothesis, among the feature's
    traits: Ragged  # float16 (candidates, traits of the prior)
    direct: Ragged  # float16: the log likelihood ratio of a comparison with the user's library, or 0


@dataclass(frozen=True)
class LikelyBits(Table):
    """One row for each hypothesis, as `Predictions.likely` gives them."""

    bit: Ragged  # int32
    probability: Ragged  # float16


@dataclass(frozen=True)
class Outcomes(Table):
    """One row for each feature. The last three columns cover all its candidates, whatever `--top` keeps."""

    hypothesis: Array  # int64: the most probable one now that structures have had their say, or -1
    probability: Array  # float32: of that hypothesis
    level: Array  # int8: Schymanski's, or 0 for a feature that was not searched
    best_formula_found: Array  # bool: whether the trees' best hypothesis had any candidate
    likely_bit: Ragged  # int32: its bits and classes with a probability of a half or more, most probable first
    likely_probability: Ragged  # float16
    key: Ragged  # uint32: see `short_keys`
    score: Ragged  # float32
    familiarity: Ragged  # float16: greatest similarity to a training structure, which is the spectrum-blind baseline


def short_keys(skeletons: Iterable[bytes]) -> Array:
    """Checksums of first InChIKey blocks: enough to find one structure in one feature's list."""
    return np.fromiter(map(zlib.crc32, skeletons), np.uint32)
