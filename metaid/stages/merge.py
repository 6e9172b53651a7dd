"""The merge stage: join shards into what one job would have written."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import h5py

from metaid.core.errors import InputError
from metaid.core.shard import WHOLE
from metaid.stages.fingerprint import join_fingerprints
from metaid.stages.identify import STAGE_FILES, check_results, write_results
from metaid.stages.index import join_databases
from metaid.stages.rank import finish_ranks
from metaid.stages.train import join_model
from metaid.store.atomic import refuse_overwrite
from metaid.store.kernels import join_reference_kernels
from metaid.store.outputs import copy_stage, create_stage, is_current
from metaid.store.ownership import claim_folder
from metaid.store.queries import join_rows
from metaid.store.shards import order_shards

log = logging.getLogger(__name__)

# For each kind of stage file but a model, the function that joins its shards.
_JOINS: dict[str, Callable[[Sequence[Path], h5py.File], None]] = {
    **dict.fromkeys(("trees", "reference_trees", "kernels", "predictions"), join_rows),
    "ranks": finish_ranks,
    "reference_kernels": join_reference_kernels,
    "fingerprints": join_fingerprints,
    "database": join_databases,
}


def merge_shards(
    shards: Sequence[Path],
    output: Path,
    *,
    report: bool = True,
    model: str | Path | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> None:
    """Merge all the shards of one run, in any order: stage files into a file, or result folders into a folder."""
    refuse_overwrite(output, shards)
    if not any(shard.is_dir() for shard in shards):
        _merge_files(shards, output, jobs, force)
        return
    if unfinished := [shard for shard in shards if not (shard / "ranks.h5").is_file()]:
        raise InputError(f"{unfinished[0]} is not a finished results folder: it has no ranks.h5. Rerun its job.")
    _, recipe = order_shards([shard / "ranks.h5" for shard in shards])
    spectra, *others = STAGE_FILES
    with claim_folder(output, recipe.digest):
        check_results(output, WHOLE, report=report, force=force)
        copy_stage(shards[0] / spectra, output / spectra, "spectra", force)
        for name in others:
            _merge_files([shard / name for shard in shards], output / name, jobs, force)
        write_results(output, report=report, model=model, jobs=jobs, force=force)


def _merge_files(shards: Sequence[Path], output: Path, jobs: int | None, force: bool) -> None:
    refuse_overwrite(output, shards)
    ordered, recipe = order_shards(shards)
    if len(ordered) == 1:
        copy_stage(ordered[0], output, recipe.kind, force)
        return
    if is_current(output, recipe, force):
        return
    with create_stage(output, recipe) as target:
        if recipe.kind == "model":
            join_model(ordered, target, jobs)
        else:
            _JOINS[recipe.kind](ordered, target)
    log.info("Merged %d shards into %s.", len(shards), output)
