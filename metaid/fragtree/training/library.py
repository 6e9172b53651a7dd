"""`fragtree --reference`: merge a library's records, grow their trees, and learn from them how to score others."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from metaid.core.columns import Array
from metaid.core.errors import InputError
from metaid.core.shard import Shard
from metaid.data import MODEL, STRUCTURES, model_path
from metaid.fragtree.search.model import SCORING, TreeModel
from metaid.fragtree.search.prior import FormulaPrior
from metaid.fragtree.search.settings import ADDUCT_SHARES
from metaid.fragtree.training.ranker import fit_ranker
from metaid.fragtree.training.records import (
    group_records,
    merge_records,
    number_structures,
    screen_records,
    without_peaks,
)
from metaid.fragtree.training.reference import References, first_look, grow_references, learn_tables
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.fragtree.trees.tables import ScoringTables
from metaid.spectra.features import OK, Features
from metaid.store import hdf5
from metaid.store.stage import Recipe, Source, create_stage, is_current, open_stage, require_method

log = logging.getLogger(__name__)

# With fewer structures of a polarity, its fragments are inherited; with fewer in all, the losses and the ranker too.
MIN_STRUCTURES_OF_POLARITY, MIN_STRUCTURES = 500, 2000
_TABLES = {"cations": (1,), "anions": (-1,), "losses": (1, -1), "root_losses": (1, -1)}
_UNEXPLAINED = "unexplained", "The formula explains under a quarter of the fragments' intensity, or there are none."


def read_tree_model(path: Path) -> TreeModel:
    """From a model, or from reference trees."""
    with open_stage(path, "model", "reference_trees", "reference_kernels") as file:
        require_method(path, file["tree_model"], "scoring", SCORING)
        return hdf5.read(file, "tree_model", TreeModel)


def read_references(path: Path) -> References:
    """The merged spectra of reference trees, without the records that were set aside."""
    with open_stage(path, "reference_trees", "reference_kernels") as file:
        hypotheses = hdf5.read(file, "hypotheses", Hypotheses)
        rows = slice(len(hypotheses))
        accuracies = [Accuracy(tolerance_ppm) for tolerance_ppm in file["tolerance_ppm"][rows].tolist()]
        return References(hdf5.read(file, "features", Features, rows), accuracies, hypotheses)


def describe_skipped(statuses: Counter[str]) -> str:
    skipped = ", ".join(f"{count} {status}" for status, count in statuses.most_common() if status != OK)
    return skipped and f"; set aside: {skipped}"


def compute_reference_trees(
    library: Path, output: Path, model: str | Path, ppm: float | None, shard: Shard, jobs: int | None, force: bool
) -> None:
    """Learning needs the whole library, so every shard does it, and then keeps its share of the trees."""
    with open_stage(library, "spectra") as file:
        records = screen_records(hdf5.read(file, "features", Features))
    _require_usable(library, records)
    inherited = _list_inherited(records)
    sources = [Source.of("spectra", library), Source.of("structures", STRUCTURES)]
    # A library that can fit everything does not depend on the bundled model, which is itself made this way.
    parent = read_tree_model(model_path(model)) if inherited else None
    sources += [Source.of("model", model_path(model))] if parent else []
    recipe = Recipe("reference_trees", {"scoring": SCORING, "ppm": ppm}, sources, shard)
    if is_current(output, recipe, force):
        return
    group = group_records(records)
    start = parent.tables if parent and "losses" in inherited else ScoringTables.empty()
    references, sound = first_look(merge_records(records, group), start, jobs)
    unexplained = (group >= 0) & ~sound[group]
    records.status[unexplained], records.reason[unexplained] = _UNEXPLAINED
    _require_usable(library, records)
    if ppm:
        references = replace(references, accuracies=[Accuracy.stated(ppm)] * len(references.features))
    references, tree_model = _learn(references, parent, inherited, jobs)
    own = slice(*(len(references.features) * number // shard[1] for number in (shard[0] - 1, shard[0])))
    aside = without_peaks(records).take((records.status != OK) & (shard[0] == shard[1]))
    tolerance_ppm = [accuracy.tolerance_ppm for accuracy in references.accuracies[own]] + [np.nan] * len(aside)
    with create_stage(output, recipe) as file:
        hdf5.write(file, "features", Features.concatenate([references.features.take(own), aside]))
        hdf5.write(
            file, "hypotheses", replace(references.hypotheses.take(own), feature=np.arange(own.stop - own.start))
        )
        hdf5.write(file, "tolerance_ppm", np.array(tolerance_ppm, np.float32))
        hdf5.write(file, "tree_model", tree_model, level=6)
    statuses = Counter(records.status)
    counts = len(references.features), references.structure.max() + 1, statuses[OK]
    log.info("%d reference trees of %d structures, from %d records%s.", *counts, describe_skipped(statuses))
    if inherited:
        parent_name = "the bundled model" if model_path(model) == MODEL else model
        log.info("The library is too small to fit these, which come from %s: %s.", parent_name, ", ".join(inherited))


def _require_usable(library: Path, records: Features) -> None:
    if OK not in (statuses := Counter(records.status)):
        raise InputError(
            f"{library} has no record fit for training{describe_skipped(statuses)}.\n"
            "--reference needs accurate MS/MS spectra, each with its structure (SMILES or InChI)."
        )


def _list_inherited(records: Features) -> tuple[str, ...]:
    """The parts of a tree model that this library is too small to fit."""

    def count(polarities: tuple[int, ...]) -> int:
        usable = (records.status == OK) & np.isin(records.polarity, polarities)
        return len(np.unique(number_structures(records)[usable]))

    if count((1, -1)) < MIN_STRUCTURES:
        return (*_TABLES, "ranker")
    scarce = [name for name, polarities in _TABLES.items() if count(polarities) < MIN_STRUCTURES_OF_POLARITY]
    return (*scarce, "ranker") if scarce else ()  # a ranker that never saw one polarity would fail on it


def _learn(
    references: References, parent: TreeModel | None, inherited: tuple[str, ...], jobs: int | None
) -> tuple[References, TreeModel]:
    tables = parent.tables if parent and "losses" in inherited else learn_tables(references, jobs)
    if parent:
        tables = replace(tables, **{name: getattr(parent.tables, name) for name in _TABLES if name in inherited})
    references = grow_references(references.features, references.accuracies, tables, jobs)
    prior = FormulaPrior.fit(np.concatenate([_read_database_formulas(), references.formulas()]))
    ranker = parent.ranker if parent else fit_ranker(references, prior, jobs)
    shares = parent.adduct_shares if parent else {adduct.name: share for adduct, share in ADDUCT_SHARES.items()}
    return references, TreeModel(tables, prior, ranker, shares, inherited)


def _read_database_formulas() -> Array:
    with open_stage(STRUCTURES, "database") as file:
        return hdf5.read_column(file, "structures/formula")
