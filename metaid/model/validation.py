"""Structure-disjoint folds, and SVMs that are calibrated on them."""

import zlib
from dataclasses import dataclass

import numpy as np

from metaid.columns import Array, blocks
from metaid.model.platt import fit_platt, sigmoid
from metaid.model.predictor import Svms
from metaid.model.svm import ROUGH, fit_svms

FOLDS = 4
COST = 3.0
# The share of the other folds' spectra that a fold also hides, to stand for compounds that a model has seen.
_REMEASURED_SHARE = 0.12


@dataclass(frozen=True)
class Folds:
    """Both are bool (FOLDS, spectra)."""

    own: Array  # all the spectra of a quarter of the structures
    hidden: Array  # those, and one spectrum each of some structures that stay in training

    @classmethod
    def of(cls, skeletons: Array) -> "Folds":
        """From each spectrum's first InChIKey block, with the spectra in random order."""
        distinct, first, structure, counts = np.unique(skeletons, True, True, True)
        fold = np.argsort(np.argsort([zlib.crc32(key) for key in distinct], kind="stable")) % FOLDS
        own = fold[structure] == np.arange(FOLDS)[:, None]
        hidden = own.copy()
        for number in range(FOLDS):
            remeasured = np.sort(first[(counts > 1) & (fold != number)])
            hidden[number, remeasured[: int(_REMEASURED_SHARE * (~own[number]).sum())]] = True
        return cls(own, hidden)


@dataclass(frozen=True)
class FittedBits:
    final: Svms
    by_fold: Svms  # fold after fold, for the first few: fitted without the fold's hidden spectra
    probabilities: Array  # float16 (bits, spectra), out of fold

    def of_folds(self) -> list[Svms]:
        return [self.by_fold.take(rows) for rows in blocks(len(self.by_fold), len(self.final))]


def fit_bits(kernel: Array, labels: Array, folds: Folds, kept_folds: int) -> FittedBits:
    """SVMs for the bool `labels` (bits, spectra)."""
    out_of_fold = np.empty(labels.shape, np.float32)
    fitted = []
    for own, hidden in zip(folds.own, folds.hidden, strict=True):
        coefficients, biases, values = fit_svms(kernel, labels, COST * ~hidden, ROUGH)
        out_of_fold[:, own] = values[:, own]
        fitted.append((coefficients, biases))
    slopes, intercepts = fit_platt(out_of_fold, labels)
    coefficients, biases, _ = fit_svms(kernel, labels, np.full(len(kernel), COST))
    return FittedBits(
        Svms.of(coefficients, biases, slopes, intercepts),
        Svms.concatenate([Svms.of(*solution, slopes, intercepts) for solution in fitted[:kept_folds]]),
        sigmoid(slopes[:, None] * out_of_fold + intercepts[:, None]).astype(np.float16),
    )
