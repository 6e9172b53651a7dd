"""Choosing landmarks: the library spectra with which all other spectra, and later the queries, are compared."""

import numpy as np

from metaid.core.columns import IntArray, ranks_within
from metaid.core.errors import InputError
from metaid.kernels.defaults import ALL_UP_TO, MAX_LANDMARKS, MIN_LANDMARKS, USUAL_LANDMARKS
from metaid.spectra.features import Features


def check_landmarks(wanted: int | None) -> None:
    """Refuse a number of landmarks that is out of range."""
    if wanted is not None and not MIN_LANDMARKS <= wanted <= MAX_LANDMARKS:
        raise InputError(f"--landmarks is {wanted:,}, but must be from {MIN_LANDMARKS} to {MAX_LANDMARKS:,}.")


def choose_landmarks(spectra: Features, wanted: int | None) -> tuple[IntArray, int]:
    """An order of the spectra that starts with the landmarks, and the number of landmarks.

    The order is random, which SVM training and every subsample rely on. But no compound gets a second landmark of one
    polarity until all compounds have a first.
    """
    order = np.random.default_rng(0).permutation(len(spectra))
    count = min(len(order), wanted or (ALL_UP_TO if len(order) <= ALL_UP_TO else USUAL_LANDMARKS))
    if count == len(order):
        return order, count
    compound = 2 * np.unique(spectra.inchikey[order].astype("S14"), return_inverse=True)[1]
    compound += spectra.polarity[order] > 0
    grouped = np.argsort(compound, kind="stable")
    turn = np.empty(len(order), np.int64)  # 1 for a compound's first spectrum, 2 for its second...
    turn[grouped] = ranks_within(compound[grouped])
    return order[np.argsort(turn, kind="stable")], count
