"""Keeping compounds out of a library: excluding their spectra, or holding them out as labelled queries.

Compounds are matched by skeleton, which is the first block of the InChIKey.
"""

import hashlib
from dataclasses import replace

import numpy as np

from metaid.chem.structure import skeleton
from metaid.core.columns import BoolArray, texts
from metaid.core.errors import InputError
from metaid.spectra.features import OK, Features

EXCLUDED = "excluded"


def choose_held_out(skeletons: set[str], share: float, seed: int) -> set[str]:
    """Choose a share of the skeletons, at least one. The choice depends on neither their order nor their files."""
    if len(skeletons) < 2:
        raise InputError(
            f"--hold-out needs a library of spectra with structures, and found {len(skeletons)} structure(s)."
        )
    shuffled = sorted(skeletons, key=lambda block: hashlib.sha256(f"{seed} {block}".encode()).digest())
    return set(shuffled[: max(1, round(share * len(shuffled)))])


def exclude_structures(features: Features, skeletons: set[str], reason: str) -> Features:
    """Mark the features of some compounds as excluded, and erase all that a model could be fitted to.

    The text columns of `features` are changed in place.
    """
    if not skeletons:
        return features
    rows = _has_skeleton(features, skeletons)
    if not rows.any():
        return features
    features.status[rows] = EXCLUDED
    features.reason[rows] = reason
    features.smiles[rows] = features.inchikey[rows] = features.formula[rows] = ""
    peaks = {name: getattr(features, name) for name in ("mz", "intensity", "ms1_mz", "ms1_intensity")}
    return replace(features, **{name: column.where(~rows[column.owners]) for name, column in peaks.items()})


def labelled_queries(features: Features, skeletons: set[str], structures: set[tuple[str, str]]) -> Features:
    """The usable features of some compounds, with the structure kept as the answer and no formula to hint at it.

    A feature is left out unless its SMILES and InChIKey agree, that is, are a pair in `structures`.
    """
    usable = np.flatnonzero(_has_skeleton(features, skeletons) & (features.status == OK)).tolist()
    queries = features.take([row for row in usable if (features.smiles[row], features.inchikey[row]) in structures])
    return replace(queries, formula=texts([""] * len(queries)))


def _has_skeleton(features: Features, skeletons: set[str]) -> BoolArray:
    return np.fromiter((skeleton(key) in skeletons for key in features.inchikey), bool, len(features))
