"""Trees of reference spectra, whose formulas are known, and the scoring tables that are learned from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELECTRON_MASS, ELEMENTS, formula_mass, formula_vector
from metaid.core.columns import Array, blocks
from metaid.core.parallel import map_threads
from metaid.fragtree.training.records import number_structures
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.forest import collect_trees, grow_forest
from metaid.fragtree.trees.hypotheses import Hypotheses, Trees
from metaid.fragtree.trees.keys import pack
from metaid.fragtree.trees.peaks import clean_peaks
from metaid.fragtree.trees.tables import ScoringTables, count_tables
from metaid.spectra.features import Features

_BLOCK = 512
_FIRST_LOOK = Accuracy(tolerance_ppm=30.0)
_MIN_EXPLAINED = 0.25  # below it, the structure is wrong, the masses are, or the spectrum is mostly noise
_STRONG = 0.03  # the relative intensity from which a peak tells of its run's accuracy


@dataclass(frozen=True)
class References:
    """Merged spectra, each with its accuracy and its one hypothesis."""

    features: Features
    accuracies: Sequence[Accuracy]
    hypotheses: Hypotheses

    @cached_property
    def structure(self) -> Array:
        return number_structures(self.features)

    def formulas(self, rows: Array | slice = slice(None)) -> Array:
        """One for each compound among these rows."""
        return self.hypotheses.formula[rows][np.unique(self.structure[rows], return_index=True)[1]]

    def count_tables(self, rows: Array | slice = slice(None)) -> ScoringTables:
        return count_tables(self.hypotheses.tree.take(rows), self.features.polarity[rows], self.structure[rows])


def first_look(spectra: Features, tables: ScoringTables, jobs: int | None) -> tuple[References, Array]:
    """Trees under a wide tolerance, for the spectra that their formula explains; and a mask of those spectra.

    The accuracies are those that the trees show, for each contributor's instrument.
    """
    hypotheses = grow_references(spectra, [_FIRST_LOOK] * len(spectra), tables, jobs).hypotheses
    sound = hypotheses.explained_intensity >= _MIN_EXPLAINED
    spectra, hypotheses = spectra.take(sound), hypotheses.take(sound)
    _, run = np.unique(spectra.contributor + "\t" + spectra.instrument, return_inverse=True)
    runs = [np.flatnonzero(run == number) for number in range(run.max(initial=-1) + 1)]
    fitted = [fit_fragments(Accuracy(), hypotheses.tree.take(rows), spectra.polarity[rows]) for rows in runs]
    return References(spectra, [fitted[number] for number in run], hypotheses), sound


def fit_fragments(accuracy: Accuracy, trees: Trees, polarity: Array) -> Accuracy:
    """The accuracy that the strong fragments of these trees show."""
    strong = (trees.parent.values >= 0) & (trees.intensity.values >= _STRONG)
    true_mz = formula_mass(trees.formula.values[strong]) - polarity[trees.parent.owners[strong]] * ELECTRON_MASS
    return accuracy.fitted_to_fragments(trees.mz.values[strong], true_mz)


def learn_tables(references: References, jobs: int | None) -> ScoringTables:
    """From trees that were grown without tables.

    Their edges are arbitrary, but what their precursors lose is real, so those losses stand in for a round.
    """
    tables = references.count_tables()
    tables = replace(tables, losses=tables.root_losses)
    return grow_references(references.features, references.accuracies, tables, jobs).count_tables()


def grow_references(
    spectra: Features, accuracies: Sequence[Accuracy], tables: ScoringTables, jobs: int | None
) -> References:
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
