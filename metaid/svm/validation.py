"""Structure-disjoint folds, and SVMs that are calibrated on them."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import BoolArray, BytesArray, FloatArray, blocks
from metaid.svm.platt import fit_platt, sigmoid
from metaid.svm.predictor import Svms
from metaid.svm.solver import FINE, ROUGH, Solution

FOLDS = 4
COST = 3.0
# The share of the other folds' spectra that a fold also hides, to stand for compounds that a model has seen.
_REMEASURED_SHARE = 0.12

# From labels, costs and tolerances to SVMs: `fit_svms` once it has its kernel, or `NystroemSvms`.
Solver = Callable[[BoolArray, FloatArray, tuple[float, ...]], Solution]


@dataclass(frozen=True)
class Folds:
    """The spectra that each fold of cross-validation keeps out of training, as masks (folds, spectra)."""

    own: BoolArray  # all the spectra of a quarter of the structures: compounds that are new to the fold's SVMs
    hidden: BoolArray  # the fold's own spectra, and one spectrum each of some structures that stay in training

    @classmethod
    def of(cls, skeletons: BytesArray, count: int = FOLDS) -> Folds:
        """The first `count` folds, from each spectrum's skeleton. A remeasured structure's last spectrum is hidden."""
        distinct, from_end, structure, counts = np.unique(
            skeletons[::-1], return_index=True, return_inverse=True, return_counts=True
        )
        last_spectrum = len(skeletons) - 1 - from_end
        fold = np.argsort(np.argsort([zlib.crc32(key) for key in distinct], kind="stable")) % FOLDS
        own = fold[structure[::-1]] == np.arange(count)[:, None]
        hidden = own.copy()
        for number in range(count):
            remeasured = np.random.default_rng(number).permutation(last_spectrum[(counts > 1) & (fold != number)])
            hidden[number, remeasured[: int(_REMEASURED_SHARE * (~own[number]).sum())]] = True
        return cls(own, hidden)

    @property
    def tested(self) -> BoolArray:
        """A mask of the spectra that have an out-of-fold prediction."""
        return self.own.sum(axis=0) > 0


@dataclass(frozen=True)
class FittedBits:
    """The SVMs of a batch of bits, with the results of their cross-validation."""

    final: Svms  # fitted to all spectra
    by_fold: Svms  # fold after fold, for the first few: fitted without the fold's hidden spectra
    probabilities: FloatArray  # float16 (bits, tested spectra), out of fold

    def of_folds(self) -> list[Svms]:
        """The SVMs of each fold that was kept."""
        return [self.by_fold.take(rows) for rows in blocks(len(self.by_fold), len(self.final))]


def fit_bits(solve: Solver, labels: BoolArray, folds: Folds, kept_folds: int) -> FittedBits:
    """Fit and calibrate an SVM for each row of `labels` (bits, spectra), and keep those of the first folds too."""
    out_of_fold = np.empty(labels.shape, np.float32)
    fitted = []
    for own, hidden in zip(folds.own, folds.hidden, strict=True):
        fitted.append(solve(labels, np.float32(COST) * ~hidden, ROUGH))
        out_of_fold[:, own] = fitted[-1].values[:, own]
    out_of_fold = out_of_fold.compress(folds.tested, axis=1)
    slopes, intercepts = fit_platt(out_of_fold, labels.compress(folds.tested, axis=1))
    return FittedBits(
        Svms.of(solve(labels, np.full(labels.shape[1], COST, np.float32), FINE), slopes, intercepts),
        Svms.concatenate([Svms.of(solution, slopes, intercepts) for solution in fitted[:kept_folds]]),
        sigmoid(slopes[:, None] * out_of_fold + intercepts[:, None]).astype(np.float16),
    )
