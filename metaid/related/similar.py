"""Pairs of features whose spectra are alike, as they stand or with a modification on some of their fragments."""

from dataclasses import dataclass

import numpy as np

from metaid.chem.formula import formula_mass, parse_formula
from metaid.core.columns import Array, Table, offsets_of, ranks_within, texts
from metaid.core.jit import jit
from metaid.spectra.cosine import TOLERANCE_DA, Fragments, cosines

_LEAST_COSINE, _LEAST_PEAKS = 0.7, 4  # as is usual in molecular networking
_LEAST_COSINE_IF_TRANSFORMED = 0.5
_TRANSFORMATION_DA = 0.003
_INDEXED_PEAKS, _COMPARED, _MOST_NEIGHBOURS = 12, 16, 8
_REACH = 500  # of the features that share a peak, so many on either side in mass are looked at: time stays linear

# What is gained, and what is lost.
_TRANSFORMATIONS = {
    "hydrogenation": ("H2", ""),
    "methylation": ("CH2", ""),
    "hydroxylation": ("O", ""),
    "hydration": ("H2O", ""),
    "oxidation to a ketone": ("O", "H2"),
    "oxidation to an acid": ("O2", "H2"),
    "deamidation": ("O", "NH"),
    "chain elongation": ("C2H4", ""),
    "formylation": ("CO", ""),
    "methoxylation": ("CH2O", ""),
    "dihydroxylation": ("O2", ""),
    "chlorination": ("Cl", "H"),
    "acetylation": ("C2H2O", ""),
    "carboxylation": ("CO2", ""),
    "glycine conjugation": ("C2H3NO", ""),
    "prenylation": ("C5H8", ""),
    "sulfation": ("SO3", ""),
    "phosphorylation": ("HPO3", ""),
    "malonylation": ("C3H2O3", ""),
    "taurine conjugation": ("C2H5NO2S", ""),
    "pentosylation": ("C5H8O4", ""),
    "deoxyhexosylation": ("C6H10O4", ""),
    "hexosylation": ("C6H10O5", ""),
    "glucuronidation": ("C6H8O6", ""),
    "glutathione conjugation": ("C10H15N3O6S", ""),
}
_SHIFTS_DA = np.array(
    [
        formula_mass(parse_formula(gained)) - formula_mass(parse_formula(lost) if lost else {})
        for gained, lost in _TRANSFORMATIONS.values()
    ]
)


@dataclass(frozen=True)
class Edges(Table):
    """Between rows of the features."""

    first: Array  # int64
    second: Array  # int64
    kind: Array  # text
    label: Array  # text: what tells the second from the first, if that is known
    strength: Array  # float32: a cosine, or for ions of one compound a probability


def find_similar(spectra: Fragments) -> Edges:
    """Each pair once, lighter first. It is kept if either feature counts the other among its few most similar."""
    order = np.lexsort((spectra.precursor_mz, spectra.polarity))
    ordered = spectra.take(order)
    pairs = np.unique(np.sort(_shortlist(ordered.strongest(_INDEXED_PEAKS)), axis=1) @ [len(order), 1])
    first, second = np.divmod(pairs, max(len(order), 1))
    cosine, peaks = cosines(ordered, first, ordered, second, modified=True)
    misfit = np.abs((ordered.precursor_mz[second] - ordered.precursor_mz[first])[:, None] - _SHIFTS_DA)
    label = np.where(misfit.min(axis=1) <= _TRANSFORMATION_DA, texts(_TRANSFORMATIONS)[misfit.argmin(axis=1)], "")
    alike = (peaks >= _LEAST_PEAKS) & (cosine >= np.where(label != "", _LEAST_COSINE_IF_TRANSFORMED, _LEAST_COSINE))
    kinds = np.where(label != "", "biotransformation", "similar spectrum").astype(object)
    edges = Edges(order[first], order[second], kinds, label, cosine.astype(np.float32)).take(alike)
    ends = np.r_[edges.first, edges.second]
    by_end = np.lexsort((-np.tile(edges.strength, 2), ends))
    return edges.take(np.unique(by_end[ranks_within(ends[by_end]) <= _MOST_NEIGHBOURS] % max(len(edges), 1)))


def _shortlist(spectra: Fragments) -> Array:
    """(pairs, 2): for each spectrum, those that share most weight in its bins of fragments and of losses."""
    owners = spectra.mz.owners
    masses = np.column_stack([spectra.mz.values, spectra.mz.values - spectra.precursor_mz[owners]])
    bins = (2 * np.rint(masses / TOLERANCE_DA).astype(np.int64) + (spectra.polarity[owners, None] > 0)).ravel()
    order = np.argsort(bins, kind="stable")
    _, number, sizes = np.unique(bins, return_inverse=True, return_counts=True)
    place, borders = np.argsort(order), offsets_of(sizes)
    starts, stops = np.maximum(borders[number], place - _REACH), np.minimum(borders[number + 1], place + _REACH)
    weights = np.repeat(spectra.weight.values, 2)
    best = _accumulate(2 * spectra.mz.offsets, weights, starts, stops, np.repeat(owners, 2)[order], weights[order])
    rows, columns = np.nonzero(best >= 0)
    return np.column_stack([rows, best[rows, columns]])


@jit
def _accumulate(offsets: Array, weights: Array, starts: Array, stops: Array, others: Array, theirs: Array) -> Array:
    """(spectra, _COMPARED), padded with -1. Each ragged entry meets `others`, with `theirs`, from start to stop."""
    count = len(offsets) - 1
    best, sums, met = np.full((count, _COMPARED), -1), np.zeros(count), np.empty(count, np.int64)
    for row in range(count):
        used, kept = 0, np.zeros(_COMPARED)
        for entry in range(offsets[row], offsets[row + 1]):
            for place in range(starts[entry], stops[entry]):
                other = others[place]
                if sums[other] == 0:
                    met[used] = other
                    used += 1
                sums[other] += weights[entry] * theirs[place]
        weakest = 0
        for other in met[:used]:
            if other != row and sums[other] > kept[weakest]:
                best[row, weakest], kept[weakest] = other, sums[other]
                weakest = int(kept.argmin())
            sums[other] = 0
    return best
