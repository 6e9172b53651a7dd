"""The tables that ranking hands from its first pass to its last, and on to the results."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Ragged, Table, TextArray, ranks_within
from metaid.core.named_columns import NamedColumns
from metaid.fingerprints.structures import Structures


@dataclass(frozen=True)
class Candidates(Table):
    """Each feature's best candidate structures, sorted by feature, and after the last pass best first."""

    feature: IntArray  # a row of the features
    hypothesis: IntArray  # a row of the hypotheses
    adduct: TextArray  # the hypothesis's, except that a permanent cation needs no proton
    score: FloatArray  # on one scale for all of a feature's candidates
    spectrum_score: FloatArray  # the score without the prior and further evidence
    confidence: FloatArray  # the probability that this is the compound
    evidence: FloatArray  # (candidates, SPECTRUM_EVIDENCE); the file names these columns
    further: FloatArray  # (candidates, columns of further evidence), NaN where there is none; the file names them
    structure: Structures  # without graphs and fingerprints
    # Kept until the last pass: `member`, and whatever each kind of evidence has prepared.
    pending: NamedColumns = field(default_factory=NamedColumns)

    @property
    def member(self) -> IntArray:
        """Each candidate's place in its feature's pool."""
        return self.pending["member"]

    @property
    def ranks(self) -> IntArray:
        return ranks_within(self.feature)


@dataclass(frozen=True)
class Pools(Table):
    """One row for each feature: the few numbers that the last pass needs of all its candidates, however poor."""

    spectrum_score: Ragged  # float32
    key: Ragged  # uint32: see `short_keys`
    place: Ragged  # int16: of the candidate's hypothesis, among the feature's
    traits: Ragged  # float16 (candidates, traits of the prior)
    direct: Ragged  # float16: the log likelihood ratio of a comparison with the user's library, or 0

    def rows_of(self, candidates: Candidates) -> IntArray:
        """Where each candidate is among the values of these columns."""
        return self.key.offsets[candidates.feature] + candidates.member


@dataclass(frozen=True)
class LikelyBits(Table):
    """One row for each hypothesis: the bits and classes that `Predictions.likely` gives."""

    bit: Ragged  # int32
    probability: Ragged  # float16


@dataclass(frozen=True)
class Outcomes(Table):
    """One row for each feature. The last three columns cover all its candidates, whatever `--top` keeps."""

    hypothesis: IntArray  # the most probable one, given the trees and the candidates; or -1
    probability: FloatArray  # of that hypothesis
    level: IntArray  # Schymanski's, or 0 for a feature that was not searched
    best_formula_found: BoolArray  # whether the trees' best hypothesis had any candidate
    likely_bit: Ragged  # int32: its bits and classes with a probability of a half or more, most probable first
    likely_probability: Ragged  # float16
    key: Ragged  # uint32: see `short_keys`
    score: Ragged  # float32
    familiarity: Ragged  # float16: greatest similarity to a training structure, which is the spectrum-blind baseline


def short_keys(skeletons: Iterable[bytes]) -> IntArray:
    """Checksums of first InChIKey blocks: enough to find one structure in one feature's list."""
    return np.fromiter(map(zlib.crc32, skeletons), np.uint32)
