"""Elution order from structure, learned from all of a library's reversed-phase methods together."""

from dataclasses import dataclass, replace

import numpy as np
from rdkit import Chem
from rdkit.Chem import Crippen

from metaid.core.columns import Array, Table, group_medians
from metaid.fingerprints.structures import Structures
from metaid.properties.regression import MOST_VALUES, Kernel, Regressor, sample

MIN_TIMES = 500
_KERNEL = Kernel(substructures=0.2, pairs=0.02, shape=0.25, size_power=0.0, linear=0.1, noise=0.03)
_OWN_VARIANCE = 0.2  # of what a method does differently, against what all share
_LEAST_COMPOUNDS, _LEAST_SPAN_S = 20, 60.0  # of a method that is learned from
_LEAST_CORRELATION = 0.4  # with logP: less is HILIC, flow injection, or times from several methods
_KEPT_METHODS = 8


@dataclass(frozen=True)
class Times(Table):
    """One row for each compound that a library has measured with a method."""

    inchikey: Array  # text: the first block
    chromatography: Array  # text
    rt_s: Array

    @classmethod
    def of(cls, inchikeys: Array, chromatography: Array, rt_s: Array) -> Times:
        """From records, of which many may repeat a compound and method."""
        blocks = inchikeys.astype("U14").astype(object)
        first, medians = group_medians(chromatography + blocks, rt_s)
        return cls(blocks[first], chromatography[first], medians)


def fit_retention(structures: Structures, times: Times) -> tuple[Regressor, str] | None:
    """With a line on its quality; None if the times are too few. `structures` are sorted by InChIKey.

    The first head is an index that all methods share. The others are how the largest methods depart from it, from
    which a new method's departures can be put together.
    """
    times = times.take(sample(len(times), MOST_VALUES))
    times = times.take(np.isin(times.inchikey.astype("S14"), structures.skeletons))
    used, rows = np.unique(structures.skeletons.searchsorted(times.inchikey.astype("S14")), return_inverse=True)
    structures = structures.take(used)
    guide = np.array([Crippen.MolLogP(Chem.MolFromSmiles(smiles)) for smiles in structures.smiles])[rows]
    _, method, sizes = np.unique(times.chromatography, return_inverse=True, return_counts=True)
    members = [np.flatnonzero(method == number) for number in np.argsort(-sizes, kind="stable")]
    members = [own for own in members if _is_reversed_phase(times.rt_s[own], guide[own])]
    if sum(map(len, members)) < MIN_TIMES:
        return None
    kept = np.concatenate(members)
    heads = np.repeat(np.arange(1, len(members) + 1), [len(own) for own in members])
    relatedness = 1 + _OWN_VARIANCE * np.eye(len(members) + 1)
    for _ in range(2):  # each method's times take on the scale of logP, and then of the first fit's index
        index = np.concatenate([np.sort(guide[own])[_places(times.rt_s[own])] for own in members])
        index = (index - index.mean()) / index.std()
        regressor, errors = Regressor.fit(structures, rows[kept], heads, index, relatedness, _KERNEL)
        guide[kept] = index - errors
    weights = regressor.weights[:, : 1 + _KEPT_METHODS].copy()
    weights[:, 1:] -= weights[:, :1]
    agreement = np.average(
        [_correlation(times.rt_s[own], guide[own]) for own in members], weights=np.bincount(heads)[1:]
    )
    quality = f"{len(kept):,} times of {len(members)} methods; cross-validated rank correlation {agreement:.2f}"
    return replace(regressor, weights=weights), quality


def _is_reversed_phase(rt_s: Array, log_p: Array) -> bool:
    return bool(
        len(rt_s) >= _LEAST_COMPOUNDS
        and np.ptp(np.percentile(rt_s, [5, 95])) >= _LEAST_SPAN_S
        and _correlation(rt_s, log_p) >= _LEAST_CORRELATION
    )


def _places(values: Array) -> Array:
    """Each value's place in ascending order. Equal ones share the middle of theirs."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right") - 1) // 2


def _correlation(first: Array, second: Array) -> float:
    return float(np.corrcoef(_places(first), _places(second))[0, 1])
