"""The user's library: direct matches of features with their own reference spectra."""

from dataclasses import dataclass, replace
from typing import override

import numpy as np

from metaid.core.columns import (
    Array,
    BoolArray,
    BytesArray,
    FloatArray,
    IntArray,
    Table,
    TextArray,
    best_of_each,
    pairs_within,
    texts,
)
from metaid.rank.candidates import Candidates, Pools
from metaid.rank.evidence.base import Column, Contenders, EvidenceKind
from metaid.rank.run_prior import RunPrior
from metaid.spectra.cosine import Fragments, cosines
from metaid.spectra.features import Features

LEAST_COSINE, LEAST_PEAKS = 0.7, 2  # of a match
_PRECURSOR_DA, _PRECURSOR_PPM = 0.01, 20.0
# The log likelihood ratio of one compound against its isomers, counted on MassBank's spectra of different labs: by
# cosine, and then, where it is in favour, a factor by the number of paired peaks.
_COSINES, _LOG_RATIOS = (0.05, 0.2, 0.4, 0.6, 0.75, 0.85, 0.95), (-2.1, -1.9, -0.8, 0.1, 0.6, 1.3, 2.6)
_PEAKS, _FACTORS = (1, 2, 4, 8, 16), (0.4, 0.55, 0.9, 1.1, 1.35)
_OWN_LIBRARY = 1.5  # a user's library is measured more like the run than other labs' are


@dataclass(frozen=True)
class Matches(Table):
    """For each feature in turn, its best record of each library compound that has its precursor, however poor."""

    feature: IntArray
    inchikey: TextArray  # empty if the record gives no structure
    name: TextArray
    id: TextArray
    cosine: FloatArray
    peaks: IntArray  # that are paired
    rt_s: FloatArray  # of all that compound's records with this precursor, the time nearest to the feature's

    @classmethod
    def empty(cls, count: int) -> Matches:
        blank, unknown, none = texts([""] * count), np.full(count, np.nan), np.zeros(count, np.int64)
        return cls(none, blank, blank, blank, unknown.astype(np.float32), none, unknown)

    @property
    def log_ratios(self) -> FloatArray:
        """How much likelier each cosine is for the same compound than for an isomer, as a logarithm."""
        ratios = np.interp(self.cosine, _COSINES, _LOG_RATIOS)
        return _OWN_LIBRARY * np.where(ratios > 0, ratios * np.interp(self.peaks, _PEAKS, _FACTORS), ratios)

    def rows_of(self, features: IntArray, skeletons: BytesArray) -> IntArray:
        """The row for each pair of a feature and a structure, or -1."""
        if not len(self):
            return np.full(len(features), -1)
        rows = {key: row for row, key in enumerate(zip(self.feature, self.inchikey.astype("S14"), strict=True))}
        return np.array([rows.get(key, -1) for key in zip(features, skeletons, strict=True)], np.int64)

    def best(self, count: int) -> Matches:
        """A row for each of `count` features: its best that `is_match`, or an empty one."""
        found = self.take(is_match(self.cosine, self.peaks))
        found = found.take(best_of_each(found.cosine, found.feature))
        rows = np.full(count, -1)
        rows[found.feature] = np.arange(len(found))
        return replace(Matches.concatenate([found, Matches.empty(1)]).take(rows), feature=np.arange(count))


def is_match(cosine: FloatArray, peaks: IntArray | FloatArray) -> BoolArray:
    return (cosine >= LEAST_COSINE) & (peaks >= LEAST_PEAKS)


class Matcher:
    """Compares features with the usable records of a library."""

    def __init__(self, records: Features) -> None:
        self._records = records = records.take(np.argsort(records.precursor_mz, kind="stable"))
        self._spectra = Fragments.of(records)
        names = np.where(records.inchikey != "", records.inchikey.astype("U14").astype(object), " " + records.name)
        self._compound = np.unique(names, return_inverse=True)[1]

    def match(self, features: Features) -> Matches:
        records, spectra, mz = self._records, Fragments.of(features), features.precursor_mz
        window = np.maximum(_PRECURSOR_DA, mz * _PRECURSOR_PPM * 1e-6)
        rows, others = pairs_within(records.precursor_mz, mz - window, mz + window)
        # A spectrum with nothing but its precursor says nothing either way.
        kept = (spectra.mz.lengths[rows] > 0) & (self._spectra.mz.lengths[others] > 0)
        kept &= features.polarity[rows] * records.polarity[others] >= 0
        rows, others = rows[kept], others[kept]
        cosine, peaks = cosines(spectra, rows, self._spectra, others)
        apart_s = np.nan_to_num(np.abs(records.rt_s[others] - features.rt_s[rows]), nan=np.inf)
        best = best_of_each(cosine + is_match(cosine, peaks), rows, self._compound[others])
        nearest = others[
            best_of_each(np.isfinite(records.rt_s[others]) - np.minimum(apart_s, 1e6), rows, self._compound[others])
        ]
        inchikey, name, record = (
            column[others[best]] for column in (records.inchikey, records.name, records.feature_id)
        )
        return Matches(
            rows[best], inchikey, name, record, cosine[best].astype(np.float32), peaks[best], records.rt_s[nearest]
        )


class LibraryEvidence(EvidenceKind):
    """The first pass puts each match's log ratio in the pools, so that it acts on all candidates."""

    columns = (
        Column("library_score", "From your library's spectra", is_term=True),
        Column("library_cosine", "Cosine to your library's spectrum"),
        Column("library_peaks", "Peaks paired in that", is_whole=True),
    )

    @override
    @classmethod
    def prepare(cls, contenders: Contenders) -> dict[str, Array]:
        matches = contenders.matches
        columns = {"cosine": matches.cosine, "peaks": matches.peaks.astype(np.float32), "library_rt_s": matches.rt_s}
        return {name: np.append(column, np.float32(np.nan))[contenders.match] for name, column in columns.items()}

    @override
    @classmethod
    def annotate(cls, candidates: Candidates, pools: Pools, prior: RunPrior) -> dict[str, FloatArray]:
        cosine = candidates.pending["cosine"]
        return {
            "library_score": np.where(np.isnan(cosine), np.nan, pools.direct.values[pools.rows_of(candidates)]),
            "library_cosine": cosine,
            "library_peaks": candidates.pending["peaks"],
        }
