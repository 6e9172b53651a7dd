"""From a library's screened records to its reference trees and a tree model.

A library that is too small to fit a part of the model inherits that part from a parent model.
"""

from dataclasses import replace

import numpy as np

from metaid.core.columns import IntArray
from metaid.fragtree.search.model import TreeModel
from metaid.fragtree.search.prior import FormulaPrior
from metaid.fragtree.search.settings import ADDUCT_SHARES
from metaid.fragtree.training.ranker import fit_formula_ranker
from metaid.fragtree.training.records import group_records, merge_records, number_structures
from metaid.fragtree.training.reference import References, calibrate_references, grow_references, learn_tables
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.tables import ScoringTables
from metaid.spectra.features import OK, Features

MIN_STRUCTURES = 2000  # with fewer, all scoring tables and the formula ranker are inherited
MIN_STRUCTURES_OF_POLARITY = 500  # with fewer, that polarity's fragments and the formula ranker are inherited
_TABLE_POLARITIES = {"cations": (1,), "anions": (-1,), "losses": (1, -1), "root_losses": (1, -1)}
_UNEXPLAINED = "unexplained", "The formula explains under a quarter of the fragments' intensity, or there are none."


def list_inherited(records: Features) -> tuple[str, ...]:
    """Name the parts of a tree model that these screened records are too few to fit."""

    def count(polarities: tuple[int, ...]) -> int:
        usable = (records.status == OK) & np.isin(records.polarity, polarities)
        return len(np.unique(number_structures(records)[usable]))

    if count((1, -1)) < MIN_STRUCTURES:
        return (*_TABLE_POLARITIES, "ranker")
    scarce = [name for name, polarities in _TABLE_POLARITIES.items() if count(polarities) < MIN_STRUCTURES_OF_POLARITY]
    return (*scarce, "ranker") if scarce else ()  # a formula ranker that never saw one polarity would fail on it


def select_references(
    records: Features, parent: TreeModel | None, inherited: tuple[str, ...], ppm: float | None, jobs: int | None
) -> tuple[Features, References]:
    """Merge screened records into spectra, and keep the spectra that their formula explains.

    Returns the records, with the unexplained ones marked, and the references with preliminary trees. `ppm`, if given,
    replaces the accuracy that is estimated for each instrument.
    """
    group = group_records(records)
    tables = parent.tables if parent and "losses" in inherited else ScoringTables.empty()
    references, is_explained = calibrate_references(merge_records(records, group), tables, jobs)
    if ppm:
        references = replace(references, accuracies=[Accuracy.stated(ppm)] * len(references.features))
    unexplained = (group >= 0) & ~is_explained[group]
    status, reason = records.status.copy(), records.reason.copy()
    status[unexplained], reason[unexplained] = _UNEXPLAINED
    return replace(records, status=status, reason=reason), references


def learn_tree_model(
    references: References,
    database_formulas: IntArray,
    parent: TreeModel | None,
    inherited: tuple[str, ...],
    jobs: int | None,
) -> tuple[References, TreeModel]:
    """Fit a tree model to the result of `select_references`, and grow the references' final trees with it.

    `database_formulas` (structures, elements) count as known formulas, beside the library's. `parent` supplies the
    `inherited` parts, and is None if there are none.
    """
    tables = parent.tables if parent and "losses" in inherited else learn_tables(references, jobs)
    if parent:
        parent_tables = {name: getattr(parent.tables, name) for name in _TABLE_POLARITIES if name in inherited}
        tables = replace(tables, **parent_tables)
    references = grow_references(references.features, references.accuracies, tables, jobs)
    prior = FormulaPrior.fit(np.concatenate([database_formulas, references.formulas()]))
    ranker = parent.ranker if parent else fit_formula_ranker(references, prior, jobs)
    shares = parent.adduct_shares if parent else {adduct.name: share for adduct, share in ADDUCT_SHARES.items()}
    return references, TreeModel(tables, prior, ranker, shares, inherited)
