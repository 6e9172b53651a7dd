"""Trees of reference spectra, whose formulas are known, and the scoring tables that are learned from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELEMENTS, formula_vector
from metaid.core.columns import BoolArray, IntArray, blocks
from metaid.core.parallel import map_threads
from metaid.fragtree.training.records import number_structures
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.forest import collect_trees, grow_forest
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.fragtree.trees.keys import pack
from metaid.fragtree.trees.peaks import clean_peaks
from metaid.fragtree.trees.tables import ScoringTables, count_tables
from metaid.spectra.features import Features

_BLOCK = 512
_UNCALIBRATED = Accuracy(tolerance_ppm=30.0)  # assumed until the trees show each instrument's accuracy
_MIN_EXPLAINED = 0.25  # below it, the structure is wrong, the masses are, or the spectrum is mostly noise


@dataclass(frozen=True)
class References:
    """A library's merged spectra, each with its mass accuracy and the tree of its known formula."""

    features: Features
    accuracies: Sequence[Accuracy]
    hypotheses: Hypotheses

    @cached_property
    def structure(self) -> IntArray:
        """The number of each spectrum's compound."""
        return number_structures(self.features)

    def formulas(self, rows: BoolArray | slice = slice(None)) -> IntArray:
        """The molecular formula of each distinct compound among these rows."""
        return self.hypotheses.formula[rows][np.unique(self.structure[rows], return_index=True)[1]]

    def count_tables(self, rows: BoolArray | slice = slice(None)) -> ScoringTables:
        """Count the fragments and losses in the trees of these rows."""
        return count_tables(self.hypotheses.tree.take(rows), self.features.polarity[rows], self.structure[rows])


def calibrate_references(spectra: Features, tables: ScoringTables, jobs: int | None) -> tuple[References, BoolArray]:
    """Grow trees under a wide tolerance, and estimate from them the accuracy of each contributor's instrument.

    Returns the spectra that their formula explains, and a mask of them among the given spectra.
    """
    hypotheses = grow_references(spectra, [_UNCALIBRATED] * len(spectra), tables, jobs).hypotheses
    is_explained = hypotheses.explained_intensity >= _MIN_EXPLAINED
    spectra, hypotheses = spectra.take(is_explained), hypotheses.take(is_explained)
    _, run = np.unique(spectra.contributor + "\t" + spectra.instrument, return_inverse=True)
    runs = [np.flatnonzero(run == number) for number in range(run.max(initial=-1) + 1)]
    fitted = [Accuracy().fitted_to_trees(hypotheses.tree.take(rows), spectra.polarity[rows]) for rows in runs]
    return References(spectra, [fitted[number] for number in run], hypotheses), is_explained


def learn_tables(references: References, jobs: int | None) -> ScoringTables:
    """Learn the scoring tables from references whose trees were grown without tables.

    The edges of such trees are arbitrary, but their losses from the precursor are real. So the trees are grown again,
    with those losses standing in for the losses along edges, and the new trees are counted.
    """
    tables = references.count_tables()
    tables = replace(tables, losses=tables.root_losses)
    return grow_references(references.features, references.accuracies, tables, jobs).count_tables()


def grow_references(
    spectra: Features, accuracies: Sequence[Accuracy], tables: ScoringTables, jobs: int | None
) -> References:
    """Compute each spectrum's tree under its known formula and adduct."""

    def grow(rows: slice) -> Hypotheses:
        return _grow_block(spectra.take(rows), accuracies[rows], tables)

    hypotheses = Hypotheses.concatenate(list(map_threads(grow, blocks(len(spectra), _BLOCK) or [slice(0)], jobs)))
    return References(spectra, accuracies, replace(hypotheses, feature=np.arange(len(spectra))))


def _grow_block(spectra: Features, accuracies: Sequence[Accuracy], tables: ScoringTables) -> Hypotheses:
    formulas = np.array([formula_vector(text) for text in spectra.formula], np.int16).reshape(-1, len(ELEMENTS))
    cleaned, forests = [], []
    for row, accuracy in enumerate(accuracies):
        adduct = parse_adduct(spectra.adduct[row])
        peaks = clean_peaks(
            spectra.mz[row], spectra.intensity[row], spectra.precursor_mz[row], adduct.polarity, accuracy
        )
        cleaned.append(peaks)
        forests.append(grow_forest(pack(adduct.ion_formula(formulas[row : row + 1])), peaks, tables))
    explained = [forest.explained_intensity(peaks)[0] for forest, peaks in zip(forests, cleaned, strict=True)]
    return Hypotheses(
        feature=np.arange(len(spectra)),
        formula=formulas,
        adduct=spectra.adduct,
        score=np.zeros(len(spectra), np.float32),
        known_bonus=np.zeros(len(spectra), np.float32),
        tree_score=np.array([forest.score[0] for forest in forests], np.float32),
        explained_intensity=np.array(explained, np.float32),
        tree=collect_trees(forests, cleaned),
    )
