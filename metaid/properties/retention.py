"""Elution order from structure, learned from all of a library's reversed-phase methods together."""

from dataclasses import dataclass, replace

import numpy as np
from rdkit import Chem
from rdkit.Chem import Crippen

from metaid.core.columns import FloatArray, IntArray, Table, TextArray, group_medians
from metaid.fingerprints.structures import Structures
from metaid.properties.regression import MOST_VALUES, Observations, Regressor, StructureKernel, sample

MIN_TIMES = 500
_KERNEL = StructureKernel(substructures=0.2, pairs=0.02, shape=0.25, size_power=0.0, linear=0.1, noise=0.03)
_OWN_VARIANCE = 0.2  # of what a method does differently, against what all share
# What a method needs, to be learned from.
_LEAST_COMPOUNDS = 20
_LEAST_SPAN_S = 60.0
_LEAST_CORRELATION = 0.4  # with logP: less is HILIC, flow injection, or times from several methods
_KEPT_METHODS = 8  # the largest ones keep a head of their own


@dataclass(frozen=True)
class Times(Table):
    """A library's retention times: one row for each compound and chromatographic method."""

    inchikey: TextArray  # the first block
    chromatography: TextArray
    rt_s: FloatArray

    @classmethod
    def of(cls, inchikeys: TextArray, chromatography: TextArray, rt_s: FloatArray) -> Times:
        """Take the median time of the records that share a compound and a method."""
        blocks = inchikeys.astype("U14").astype(object)
        first, medians = group_medians(chromatography + blocks, rt_s)
        return cls(blocks[first], chromatography[first], medians)


def fit_retention(structures: Structures, times: Times) -> tuple[Regressor, str] | None:
    """Fit a model of retention, and describe its quality in a line. Returns None if the times are too few.

    `structures` must be sorted by InChIKey.

    The first head is an index that all methods share. The others are how the largest methods depart from it, from
    which a new method's departures can be put together.
    """
    times = times.take(sample(len(times), MOST_VALUES))
    times = times.take(np.isin(times.inchikey.astype("S14"), structures.skeletons))
    used, rows = np.unique(structures.skeletons.searchsorted(times.inchikey.astype("S14")), return_inverse=True)
    structures = structures.take(used)
    # For each time, an estimate of its compound's retention on a scale that all methods share.
    guide = np.array([Crippen.MolLogP(Chem.MolFromSmiles(smiles)) for smiles in structures.smiles])[rows]
    _, method, sizes = np.unique(times.chromatography, return_inverse=True, return_counts=True)
    # The rows of each method's times, largest method first.
    members = [np.flatnonzero(method == number) for number in np.argsort(-sizes, kind="stable")]
    members = [own for own in members if _is_reversed_phase(times.rt_s[own], guide[own])]
    if sum(map(len, members)) < MIN_TIMES:
        return None
    kept = np.concatenate(members)
    heads = np.repeat(np.arange(1, len(members) + 1), [len(own) for own in members])
    relatedness = 1 + _OWN_VARIANCE * np.eye(len(members) + 1)
    for _ in range(2):  # each method's times take on the scale of logP, and then of the first fit's index
        index = np.concatenate([np.sort(guide[own])[_ranks(times.rt_s[own])] for own in members])
        index = (index - index.mean()) / index.std()
        regressor, errors = Regressor.fit(structures, Observations(rows[kept], heads, index), relatedness, _KERNEL)
        guide[kept] = index - errors
    weights = regressor.weights[:, : 1 + _KEPT_METHODS].copy()
    weights[:, 1:] -= weights[:, :1]
    agreement = np.average(
        [_rank_correlation(times.rt_s[own], guide[own]) for own in members], weights=np.bincount(heads)[1:]
    )
    quality = f"{len(kept):,} times of {len(members)} methods; cross-validated rank correlation {agreement:.2f}"
    return replace(regressor, weights=weights), quality


def _is_reversed_phase(rt_s: FloatArray, log_p: FloatArray) -> bool:
    return bool(
        len(rt_s) >= _LEAST_COMPOUNDS
        and np.ptp(np.percentile(rt_s, [5, 95])) >= _LEAST_SPAN_S
        and _rank_correlation(rt_s, log_p) >= _LEAST_CORRELATION
    )


def _ranks(values: FloatArray) -> IntArray:
    """Each value's whole-numbered place in ascending order, from 0. Equal values share the middle of their places."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right") - 1) // 2


def _rank_correlation(first: FloatArray, second: FloatArray) -> float:
    return float(np.corrcoef(_ranks(first), _ranks(second))[0, 1])
