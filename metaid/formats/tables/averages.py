"""Which samples belong to which group, in tables that give only each group's mean or median."""

from collections.abc import Mapping

import numpy as np

from metaid.core.columns import FloatArray, TextArray, texts

_MOST_FEATURES = 3000  # enough to tell apart the samples of any study
_ROUNDING = 0.51  # averages may be rounded to whole numbers
_RELATIVE_ROUNDING = 1e-3
_LEAST_AGREEMENT = 0.95  # the share of features whose stated average the group must reproduce


def find_groups(values: FloatArray, averages: Mapping[str, FloatArray]) -> TextArray | None:
    """Each sample's group, given `values` (samples, features) and each group's average of every feature.

    Regressing a group's averages on the samples gives weight to its members alone. None unless the members that are
    found in this way reproduce every group's averages, and no sample is in two groups.
    """
    stated = np.array(list(averages.values()))
    usable = np.flatnonzero(np.isfinite(values).all(axis=0) & np.isfinite(stated).all(axis=0) & values.any(axis=0))
    if len(usable) <= len(values):
        return None
    values, stated = values[:, usable[:_MOST_FEATURES]], stated[:, usable[:_MOST_FEATURES]]
    scale = np.abs(values).mean(axis=0)
    weights = np.linalg.lstsq((values / scale).T, (stated / scale).T)[0].T
    groups = texts([""] * len(values))
    for name, weight, average in zip(averages, weights, stated, strict=True):
        order = np.argsort(-weight)
        # The members are those above one of the few widest gaps between the weights.
        sizes = np.argsort(np.diff(weight[order], append=0))[:5] + 1
        members = next((order[:size] for size in sizes if _reproduces(values[order[:size]], average)), None)
        if members is None or any(groups[members]):
            return None
        groups[members] = name
    return groups


def _reproduces(members: FloatArray, stated: FloatArray) -> bool:
    """Whether the stated averages are the means or the medians of these samples."""
    rounding = _ROUNDING if (stated % 1 == 0).all() else _ROUNDING / 100
    return any(
        np.isclose(average(members, axis=0), stated, _RELATIVE_ROUNDING, rounding).mean() >= _LEAST_AGREEMENT
        for average in (np.mean, np.median)
    )
