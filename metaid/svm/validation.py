"""Structure-disjoint folds, and SVMs that are calibrated on them."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import Array, blocks
from metaid.svm.platt import fit_platt, sigmoid
from metaid.svm.predictor import Svms
from metaid.svm.solver import FINE, ROUGH, Solution

FOLDS = 4
COST = 3.0
# The share of the other folds' spectra that a fold also hides, to stand for compounds that a model has seen.
_REMEASURED_SHARE = 0.12

Solver = Callable[[Array, Array, tuple[float, ...]], Solution]  # as `fit_svms`, once it has its kernel


@dataclass(frozen=True)
class Folds:
    """Both are bool (folds, spectra)."""

    own: Array  # all the spectra of a quarter of the structures
    hidden: Array  # those, and one spectrum each of some structures that stay in training

    @classmethod
    def of(cls, skeletons: Array, count: int = FOLDS) -> Folds:
        """The first `count`, from each spectrum's skeleton. Of a remeasured structure, the last spectrum is hidden."""
        distinct, from_end, structure, counts = np.unique(skeletons[::-1], True, True, True)
        fold = np.argsort(np.argsort([zlib.crc32(key) for key in distinct], kind="stable")) % FOLDS
        own = fold[structure[::-1]] == np.arange(count)[:, None]
        hidden = own.copy()
        for number in range(count):
            remeasured = np.random.default_rng(number).permutation(from_end[(counts > 1) & (fold != number)])
            hidden[number, ~remeasured[: int(_REMEASURED_SHARE * (~own[number]).sum())]] = True
        return cls(own, hidden)

    @property
    def tested(self) -> Array:
        """The spectra that have an out-of-fold prediction."""
        return self.own.sum(axis=0) > 0


@dataclass(frozen=True)
class FittedBits:
    final: Svms
    by_fold: Svms  # fold after fold, for the first few: fitted without the fold's hidden spectra
    probabilities: Array  # float16 (bits, tested spectra), out of fold

    def of_folds(self) -> list[Svms]:
        return [self.by_fold.take(rows) for rows in blocks(len(self.by_fold), len(self.final))]


def fit_bits(solve: Solver, labels: Array, folds: Folds, kept_folds: int) -> FittedBits:
    """SVMs for the bool `labels` (bits, spectra)."""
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
