"""A molecular network: pairs of features whose spectra are similar by the modified cosine.

To compare all pairs would take quadratic time. So an index of the strongest fragments and losses first gives each
spectrum a shortlist, and only the pairs on those lists get a cosine.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.chem.formula import formula_mass, parse_formula
from metaid.core.columns import FloatArray, IntArray, Table, TextArray, offsets_of, ranks_within, texts
from metaid.core.jit import jit
from metaid.spectra.cosine import TOLERANCE_DA, Fragments, cosines

# These two thresholds are the usual ones in molecular networking.
_LEAST_COSINE = 0.7
_LEAST_MATCHED_PEAKS = 4
_LEAST_COSINE_IF_TRANSFORMED = 0.5  # where the precursors differ by a known biotransformation
_TRANSFORMATION_TOLERANCE_DA = 0.003
_MOST_NEIGHBOURS = 8

_INDEXED_PEAKS = 12  # the strongest of each spectrum
_SHORTLIST_LENGTH = 16
# Of the spectra that share a peak, only so many on either side in precursor mass are looked at, to keep time linear.
_REACH = 500

# Each biotransformation has the formula that is gained, and the formula that is lost.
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
    """One row for each pair of related features."""

    first: IntArray  # int64: a row of the features
    second: IntArray  # int64: a row of the features
    kind: TextArray
    label: TextArray  # how the second differs from the first, such as its adduct or a biotransformation; or empty
    strength: FloatArray  # float32: a cosine for similar spectra, and a probability for ions of one compound

    @classmethod
    def none(cls) -> Self:
        """A table without rows."""
        no_rows = np.zeros(0, np.int64)
        return cls(no_rows, no_rows, texts([]), texts([]), np.zeros(0, np.float32))


def find_similar(spectra: Fragments) -> Edges:
    """The pairs of similar spectra, each once and with the lighter precursor first."""
    order = np.lexsort((spectra.precursor_mz, spectra.polarity))
    ordered = spectra.take(order)
    lighter, heavier = _shortlist_pairs(ordered.strongest(_INDEXED_PEAKS))
    cosine, matched_peaks = cosines(ordered, lighter, ordered, heavier, modified=True)

    transformation = _name_transformations(ordered.precursor_mz[heavier] - ordered.precursor_mz[lighter])
    is_transformed = transformation != ""
    least_cosine = np.where(is_transformed, _LEAST_COSINE_IF_TRANSFORMED, _LEAST_COSINE)
    is_similar = (matched_peaks >= _LEAST_MATCHED_PEAKS) & (cosine >= least_cosine)

    kind = np.where(is_transformed, "biotransformation", "similar spectrum").astype(object)
    edges = Edges(order[lighter], order[heavier], kind, transformation, cosine.astype(np.float32))
    return _keep_nearest(edges.take(is_similar))


def _name_transformations(shift_da: FloatArray) -> TextArray:
    """The biotransformation that best explains each difference in mass, or empty text if none does."""
    error_da = np.abs(shift_da[:, None] - _SHIFTS_DA)
    nearest = texts(_TRANSFORMATIONS)[error_da.argmin(axis=1)]
    return np.where(error_da.min(axis=1) <= _TRANSFORMATION_TOLERANCE_DA, nearest, "")


def _keep_nearest(edges: Edges) -> Edges:
    """The edges that are among the strongest few of at least one of their two features."""
    feature = np.r_[edges.first, edges.second]
    edge = np.tile(np.arange(len(edges)), 2)
    order = np.lexsort((-edges.strength[edge], feature))
    is_near = ranks_within(feature[order]) <= _MOST_NEIGHBOURS
    return edges.take(np.unique(edge[order[is_near]]))


def _shortlist_pairs(spectra: Fragments) -> tuple[IntArray, IntArray]:
    """The earlier and the later row of each distinct pair in which one spectrum is on the other's shortlist."""
    shortlists = _shortlists(spectra)
    rows, columns = np.nonzero(shortlists >= 0)
    others = shortlists[rows, columns]
    count = max(len(spectra), 1)
    distinct_pairs = np.unique(np.minimum(rows, others) * count + np.maximum(rows, others))
    return np.divmod(distinct_pairs, count)


def _shortlists(spectra: Fragments) -> IntArray:
    """For each spectrum, the rows of the spectra that share most weight with it in binned fragments and losses.

    The spectra must be sorted by precursor m/z within each polarity. The result is padded with -1.
    """
    # Each peak makes two entries: its m/z, and its loss from the precursor as a negative mass.
    peak_owner = spectra.mz.owners
    masses = np.column_stack([spectra.mz.values, spectra.mz.values - spectra.precursor_mz[peak_owner]]).ravel()
    owner = np.repeat(peak_owner, 2)
    weight = np.repeat(spectra.weight.values, 2)
    # Positive ions get the odd bins, and negative ions the even ones.
    bins = 2 * np.rint(masses / TOLERANCE_DA).astype(np.int64) + (spectra.polarity[owner] > 0)

    # The index holds the same entries, sorted by bin. Each entry is compared with the nearby part of its own bin.
    order = np.argsort(bins, kind="stable")
    place_in_index = np.argsort(order)
    _, bin_number, bin_sizes = np.unique(bins, return_inverse=True, return_counts=True)
    bin_offsets = offsets_of(bin_sizes)
    starts = np.maximum(bin_offsets[bin_number], place_in_index - _REACH)
    stops = np.minimum(bin_offsets[bin_number + 1], place_in_index + _REACH)
    return _search_index(2 * spectra.mz.offsets, weight, starts, stops, owner[order], weight[order])


@jit
def _search_index(
    offsets: IntArray,
    weight: FloatArray,
    starts: IntArray,
    stops: IntArray,
    index_owner: IntArray,
    index_weight: FloatArray,
) -> IntArray:
    """(spectra, _SHORTLIST_LENGTH): the other spectra with the largest sums of products of weights, padded with -1.

    Spectrum i has the entries from `offsets[i]` to `offsets[i + 1]`. Entry j has `weight[j]`, and is multiplied with
    the index from `starts[j]` to `stops[j]`. All arrays but `offsets` have the shape (entries,).
    """
    count = len(offsets) - 1
    shortlists = np.full((count, _SHORTLIST_LENGTH), -1)
    shared = np.zeros(count)  # the weight that each spectrum shares with the current one
    touched = np.empty(count, np.int64)  # the spectra for which that is not zero
    for spectrum in range(count):
        touched_count = 0
        for entry in range(offsets[spectrum], offsets[spectrum + 1]):
            for place in range(starts[entry], stops[entry]):
                other = index_owner[place]
                if shared[other] == 0:
                    touched[touched_count] = other
                    touched_count += 1
                shared[other] += weight[entry] * index_weight[place]

        # Each better spectrum replaces the weakest on the shortlist. `shared` is cleared on the way.
        shortlist_shared = np.zeros(_SHORTLIST_LENGTH)
        weakest = 0
        for other in touched[:touched_count]:
            if other != spectrum and shared[other] > shortlist_shared[weakest]:
                shortlists[spectrum, weakest] = other
                shortlist_shared[weakest] = shared[other]
                weakest = int(shortlist_shared.argmin())
            shared[other] = 0
    return shortlists
