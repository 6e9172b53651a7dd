"""Checks of a study's design and data that apply to every method."""

import numpy as np
from scipy.stats import kruskal

from metaid.core.errors import InputError
from metaid.stats.preprocess import Prepared
from metaid.stats.study import Study

FEWEST_SAMPLES = 3
DILUTION_P = 0.01


def require_enough_samples(count: int) -> None:
    """Refuse a study that is too small for any method."""
    if count < FEWEST_SAMPLES:
        raise InputError(f"Too few samples: {count} are left, and any method needs {FEWEST_SAMPLES}.")


def require_two_dimensions(data: Prepared) -> None:
    """Refuse data that have fewer than the two independent directions that a score plot needs."""
    if np.linalg.matrix_rank(data.x @ data.x.T, rtol=1e-12, hermitian=True) < 2:
        raise InputError("The features that pass the filters all vary as one. Look for copied rows or columns.")


def note_uneven_dilution(study: Study, data: Prepared) -> list[str]:
    """A sentence for each table whose normalisation factors differ between classes, by the Kruskal-Wallis test.

    Normalisation treats a change in all features as dilution and removes it. Only the user can tell whether it was.
    """
    classes = study.outcome.classes
    if not classes or len(study.samples) <= len(classes):
        return []
    notes = []
    for block, factors in zip(study.blocks, data.dilution.T, strict=True):
        groups = [factors[study.outcome.values == code] for code in range(len(classes))]
        if block.factors is None and np.ptp(factors) and kruskal(*groups).pvalue < DILUTION_P:
            highest = classes[np.argmax([np.median(group) for group in groups])]
            notes.append(
                f"Before normalisation, {block.name} was higher overall in {highest}. "
                "If that is biology and not dilution, give --normalise none."
            )
    return notes
