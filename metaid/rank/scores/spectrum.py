"""All that a feature's own spectrum says for and against each of its candidates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.core.columns import BoolArray, FloatArray, IntArray, Table, TextArray, texts
from metaid.fingerprints.structures import Structures
from metaid.fingerprints.substructures import SKETCH_WORDS
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.fragmenter.peaks import Spectra
from metaid.fragmenter.score import SCORE_NAMES, FragmentScorer
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.rank.scores.admission import admit
from metaid.rank.scores.fingerprints import SCORES, BitStatistics, score_fingerprints
from metaid.rank.scores.training_library import LIBRARY_EVIDENCE, Library
from metaid.rank.scores.whitening import WhitenedCosine
from metaid.spectra.features import Features
from metaid.svm.predictor import Predictions

_OF_HYPOTHESIS = ("formula_score", "known_formula", "explained_intensity", "fragment_count", "nearest_spectrum")
_OF_FINGERPRINT = (*SCORES, "platt_ratio", "fingerprint_cosine")
_OF_FRAGMENTS = tuple(f"fragment_{name}" for name in SCORE_NAMES)
SPECTRUM_EVIDENCE = (*_OF_HYPOTHESIS, *_OF_FINGERPRINT, *LIBRARY_EVIDENCE, *_OF_FRAGMENTS, "familiarity")


@dataclass(frozen=True)
class Queries:
    """Features with their hypotheses, and a prediction for each of those."""

    features: Features
    tolerance_ppm: FloatArray
    hypotheses: Hypotheses
    predictions: Predictions


@dataclass(frozen=True)
class ScoredPairs(Table):
    """Pairs of a hypothesis and a structure that fits it, with the evidence for each."""

    hypothesis: IntArray  # rows of the queries' hypotheses
    structure: IntArray  # rows of the structures
    adduct: TextArray
    evidence: FloatArray  # (pairs, SPECTRUM_EVIDENCE)
    sketch: IntArray  # the structure's folded fingerprint

    @classmethod
    def unscored(cls, hypothesis: IntArray, structure: IntArray, adduct: TextArray) -> Self:
        evidence = np.zeros((len(adduct), len(SPECTRUM_EVIDENCE)), np.float32)
        return cls(hypothesis, structure, adduct, evidence, np.zeros((len(adduct), SKETCH_WORDS), np.uint64))

    @classmethod
    def empty(cls) -> Self:
        return cls.unscored(np.zeros(0, np.int64), np.zeros(0, np.int64), texts([]))


@dataclass(frozen=True)
class SpectrumScorer:
    """The parts of a model that compare a structure with a spectrum."""

    vocabulary: Vocabulary
    statistics: BitStatistics
    cosine: WhitenedCosine
    library: Library
    fragments: FragmentScorer

    def weigh(
        self, queries: Queries, structures: Structures, allowed: Callable[[int, IntArray], BoolArray] | None = None
    ) -> Iterator[ScoredPairs]:
        """The scored pairs of each feature in turn. `allowed(feature, rows)` masks the structures that it may have."""
        pairs = ScoredPairs.unscored(*admit(queries.hypotheses, structures))
        ends = np.searchsorted(queries.hypotheses.feature[pairs.hypothesis], np.arange(len(queries.features) + 1))
        for feature in range(len(queries.features)):
            own = pairs.take(slice(ends[feature], ends[feature + 1]))
            own = own.take(allowed(feature, own.structure)) if allowed else own
            if len(own):
                candidates = structures.take(own.structure).described()
                own.sketch[:] = candidates.fingerprints.sketches()
                own.evidence[:] = self._evidence(queries, feature, own, candidates)
            yield own

    def _evidence(self, queries: Queries, feature: int, pairs: ScoredPairs, candidates: Structures) -> FloatArray:
        bits, sketches = self.vocabulary.bits_of(candidates.fingerprints), pairs.sketch
        frequency = self.statistics.frequency.astype(np.float64)
        # The Platt score that the bits' frequencies in the library would give, with no spectrum.
        blind = np.bincount(bits.owners, np.log(frequency / (1 - frequency))[bits.values], len(bits))
        blind += np.log1p(-frequency).sum()
        parts, predictions = [], queries.predictions
        for hypothesis in np.unique(pairs.hypothesis):
            rows = slice(*np.searchsorted(pairs.hypothesis, [hypothesis, hypothesis + 1]))
            some, probabilities = bits.take(rows), predictions.probabilities(hypothesis)[: len(frequency)]
            scores = score_fingerprints(probabilities, self.statistics, some)
            polarity = parse_adduct(pairs.adduct[rows.start]).polarity
            neighbours = predictions.neighbour[hypothesis], predictions.similarity[hypothesis]
            columns = [
                np.tile(_of_hypothesis(queries, hypothesis), (len(some), 1)),
                scores,
                scores[:, 0] - blind[rows],
                self.cosine.score(probabilities, some),
                self.library.weigh(candidates.skeletons[rows], sketches[rows], polarity, *neighbours),
            ]
            parts.append(np.column_stack(columns))
        spectra = spectra_of(queries.features, queries.tolerance_ppm, np.full(len(pairs), feature), pairs.adduct)
        fragments = self.fragments.score(candidates.graphs, spectra)
        return np.column_stack([np.concatenate(parts), fragments, self.library.familiarity(sketches)])


def spectra_of(features: Features, tolerance_ppm: FloatArray, rows: IntArray, adducts: TextArray) -> Spectra:
    """Some features as the fragment model reads them."""
    peaks = features.mz.take(rows), features.intensity.take(rows)
    return Spectra(features.precursor_mz[rows], adducts, tolerance_ppm[rows], *peaks)


def _of_hypothesis(queries: Queries, row: int) -> list[float]:
    hypotheses = queries.hypotheses
    return [
        hypotheses.score[row],
        hypotheses.known_bonus[row],
        hypotheses.explained_intensity[row],
        len(hypotheses.tree.parent[row]) - 1,
        queries.predictions.similarity[row, 0],
    ]
