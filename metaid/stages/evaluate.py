"""The evaluate stage: how often a run ranks the right answer first, beside baselines or beside another run."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metaid.core.errors import InputError
from metaid.evaluation.accuracy import RunAccuracy, ScoredFormulas, evaluate_formulas, evaluate_structures
from metaid.evaluation.tables import are_comparable, tabulate_difference, tabulate_run
from metaid.inputs.truth import find_truths
from metaid.rank.candidates import Outcomes
from metaid.store import hdf5
from metaid.store.stage import open_stage

log = logging.getLogger(__name__)


def evaluate(stages: Sequence[Path], truth: Path | None = None) -> list[dict[str, Any]]:
    """Return rows of accuracy in percent: for one file of ranks or trees, or for two and their difference.

    `truth` is a table of right answers. Without it, they are the structures that the spectra state.
    """
    runs = [_evaluate_file(stage, truth) for stage in stages]
    if len(runs) == 2:
        if not are_comparable(*runs):
            raise InputError(f"{stages[0]} and {stages[1]} must be of one kind, and answer the same queries.")
        log.info("A is %s, and B is %s. Intervals resample whole compounds.", *stages)
        return tabulate_difference(*runs)
    (run,) = runs
    return tabulate_run(run)


def _evaluate_file(stage: Path, table: Path | None) -> RunAccuracy:
    """Evaluate the structures in a file of ranks, or the formulas in a file of trees."""
    with open_stage(stage, "ranks", "trees") as file:
        truths = find_truths(stage, table)
        is_ranks = file.attrs["kind"] == "ranks"
        if lacking := [truth for truth in truths if not (truth.skeletons if is_ranks else truth.formula)]:
            wanted = "smiles or inchikey" if is_ranks else "smiles or formula"
            raise InputError(f"{table or stage} gives no {wanted} for feature {lacking[0].key[1]}. Add it.")
        if not is_ranks:
            return evaluate_formulas(truths, hdf5.read(file, "hypotheses", ScoredFormulas))
        return evaluate_structures(
            truths,
            hdf5.read(file, "outcomes", Outcomes),
            owners=hdf5.read_column(file, "candidates/feature"),
            confidences=hdf5.read_column(file, "candidates/confidence"),
            training_keys=hdf5.read_column(file, "training/inchikey"),
        )
