"""What ranking hands on: the best candidates, and for each feature what became of all of them."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from metaid.columns import Array, Ragged, Table
from metaid.fingerprints.structures import Structures


@dataclass(frozen=True)
class Candidates(Table):
    """Sorted by feature, then best first."""

    feature: Array  # int64: a row of the features
    hypothesis: Array  # int64: a row of the hypotheses
    adduct: Array  # text: the hypothesis's, except that a permanent cation needs no proton
    score: Array  # float32: on one scale for all of a feature's candidates
    spectrum_score: Array  # float32: the score without the prior
    confidence: Array  # float32: the probability that this is the compound
    evidence: Array  # float32 (candidates, kinds of evidence), whose names the file gives
    structure: Structures  # without graphs and fingerprints

    @property
    def ranks(self) -> Array:
        return ranks_within(self.feature)


@dataclass(frozen=True)
class Pools(Table):
    """One row for each feature: what the last pass needs of all its candidates."""

    spectrum_score: Ragged  # float32
    key: Ragged  # uint32: see `short_keys`
    place: Ragged  # int16: of the hypothesis, among the feature's
    familiarity: Ragged  # float16
    in_library: Ragged  # bool


@dataclass(frozen=True)
class LikelyBits(Table):
    """One row for each hypothesis, as `Predictions.likely` gives them."""

    bit: Ragged  # int32
    probability: Ragged  # float16


@dataclass(frozen=True)
class Outcomes(Table):
    """One row for each feature. The last three columns cover all its candidates, whatever `--top` keeps."""

    hypothesis: Array  # int64: the most probable one now that structures have had their say, or -1
    best_formula_found: Array  # bool: whether the trees' best hypothesis had any candidate
    likely_bit: Ragged  # int32: that hypothesis's bits with a probability of a half or more, most probable first
    likely_probability: Ragged  # float16
    key: Ragged  # uint32: see `short_keys`
    score: Ragged  # float32
    familiarity: Ragged  # float16: greatest similarity to a training structure, which is the spectrum-blind baseline


def ranks_within(owners: Array) -> Array:
    """1, 2, 3... within each run of a sorted array."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners) + 1


def short_keys(skeletons: Iterable[bytes]) -> Array:
    """Checksums of first InChIKey blocks: enough to find one structure in one feature's list."""
    return np.fromiter(map(zlib.crc32, skeletons), np.uint32)
