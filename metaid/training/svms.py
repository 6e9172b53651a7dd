"""Fitting a corpus's SVMs: the weights of the kernels, a solver on their sum, and batches of bits."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from metaid.core.columns import FloatArray
from metaid.kernels.matrix import ReadStrip, alignment_sums, mixed_matrix
from metaid.kernels.profiles import Profiles
from metaid.kernels.terms import KernelRows, Landmarks, Mixture
from metaid.svm.nystroem import NystroemSvms
from metaid.svm.solver import fit_svms
from metaid.svm.validation import FOLDS, FittedBits, Solver, fit_bits
from metaid.svm.weights import solve_weights, uniform_weights
from metaid.training.corpus import Corpus

log = logging.getLogger(__name__)

_ALIGNMENT_BITS = 1000  # at most so many bits, evenly spaced, are the targets that the kernels are aligned with


@dataclass(frozen=True)
class LandmarkKernels:
    """The kernels of a library's landmarks with each other. They need not fit in memory, so they come in strips."""

    landmarks: Landmarks
    means: FloatArray  # (landmarks, terms): each landmark's mean value with all of them
    read_strip: ReadStrip


def weigh_kernels(kernels: LandmarkKernels, corpus: Corpus, method: str, jobs: int | None) -> Mixture:
    """Learn how much each kernel counts in the sum, by one of `svm.weights.METHODS`."""
    landmarks = kernels.landmarks
    mixture = Mixture.of(uniform_weights(len(landmarks.terms)), kernels.means, landmarks.own_values)
    some_bits = slice(0, len(corpus.vocabulary), 1 + len(corpus.vocabulary) // _ALIGNMENT_BITS)
    targets = corpus.spectrum_labels(some_bits, slice(corpus.landmarks)).T
    weights = solve_weights(*alignment_sums(kernels.read_strip, mixture, targets, jobs), method)
    return replace(mixture, weights=weights.astype(np.float32))


def make_solver(kernels: LandmarkKernels, corpus: Corpus, mixture: Mixture, jobs: int | None) -> Solver:
    """A solver on the mixed kernel: the exact one if every spectrum is a landmark, or else its Nyström map.

    The other spectra's kernel rows are computed here, which is quicker than reading ten terms of each from disk.
    """
    square = mixed_matrix(kernels.read_strip, mixture, jobs)
    if corpus.landmarks == len(corpus):
        return partial(fit_svms, square)
    against_landmarks = KernelRows(kernels.landmarks)

    def kernel_rows(rows: slice) -> FloatArray:
        profiles = Profiles.of(corpus.references.features, corpus.references.hypotheses.take(rows))
        return against_landmarks.mixed(profiles, mixture)

    log.info("Mapping %s spectra onto %s landmarks.", f"{len(corpus):,}", f"{corpus.landmarks:,}")
    return NystroemSvms(square, kernel_rows, len(corpus), corpus.folds.hidden[0, : corpus.landmarks], jobs)


def fit_batch(solve: Solver, corpus: Corpus, bits: slice) -> FittedBits:
    """Fit and calibrate the SVMs of some columns of the labels.

    A fold's SVMs are kept only if queries can be simulated on it. The library's own fragment model is held out from
    the first fold alone, whereas an inherited one serves every fold.
    """
    kept_folds = 1 if corpus.fits_fragments else FOLDS
    return fit_bits(solve, corpus.spectrum_labels(bits), corpus.folds, kept_folds)
