"""SVM training for each bit on one core, beside scikit-learn's SVC on the same kernel.

python -m tests.benchmarks.svm_speed FOLDER      # with kernels.h5, fingerprints.h5 and model.h5 of the open library
"""

import time
from pathlib import Path

import click
import numpy as np
from sklearn import config_context
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from metaid.kernels.matrix import mixed_matrix
from metaid.kernels.terms import Mixture
from metaid.store import hdf5
from metaid.store.stage import open_stage
from metaid.store.training import read_corpus, read_landmark_kernels
from metaid.svm.solver import fit_svms
from metaid.svm.validation import COST
from metaid.training.pieces import BITS_IN_BATCH

TRAINING = 10_000
COMPARED_EVERY = 8


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder):
    corpus = read_corpus(folder / "kernels.h5", folder / "fingerprints.h5")
    with open_stage(folder / "model.h5") as model:
        kernels = read_landmark_kernels(folder / "kernels.h5")
        matrix = mixed_matrix(kernels.read_strip, hdf5.read(model, "mixture", Mixture), None)
    training, held_out = np.flatnonzero(~corpus.folds.own[0])[:TRAINING], np.flatnonzero(corpus.folds.own[0])
    kernel, queries = matrix[np.ix_(training, training)], matrix[np.ix_(held_out, training)]
    labels = corpus.spectrum_labels(slice(None, None, len(corpus.vocabulary) // BITS_IN_BATCH))[:, training]
    costs, double = np.full(TRAINING, COST), kernel.astype(np.float64)
    fit_svms(kernel[:9, :9].copy(), labels[:, :9], costs[:9])  # loads the compiled code
    with threadpool_limits(1), config_context(assume_finite=True):  # spares SVC a pass over the kernel
        start = time.process_time()
        fitted = fit_svms(kernel, labels, costs)
        middle = time.process_time()
        oracles = [SVC(C=COST, kernel="precomputed").fit(double, bit) for bit in labels[::COMPARED_EVERY]]
        ours, theirs = (middle - start) / len(labels), (time.process_time() - middle) / len(oracles)
    expected = np.array([queries[:, svc.support_] @ svc.dual_coef_[0] + svc.intercept_ for svc in oracles])
    values = (fitted.steps[:, None] * fitted.levels @ queries.T + fitted.biases[:, None])[::COMPARED_EVERY]
    print(f"n = {TRAINING}: {1e3 * ours:.1f} ms a bit ({len(labels)} bits); SVC {1e3 * theirs:.0f} ms ({len(oracles)})")
    print(f"{theirs / ours:.0f} times as fast; {((values > 0) == (expected > 0)).mean():.2%} of held-out signs equal")


if __name__ == "__main__":
    main()
