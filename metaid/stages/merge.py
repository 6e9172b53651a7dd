"""Join shards into what one job would have written."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import h5py

from metaid.core.errors import InputError
from metaid.stages.fingerprint import join_fingerprints
from metaid.stages.identify import STAGE_FILES, check_results, write_results
from metaid.stages.index import join_databases
from metaid.stages.kernel import join_reference_kernels
from metaid.stages.rank_finish import finish_ranks
from metaid.stages.train import join_model
from metaid.store.atomic import refuse_overwrite
from metaid.store.ownership import claim_folder
from metaid.store.queries import join_rows
from metaid.store.stage import KINDS, WHOLE, Recipe, copy_stage, create_stage, is_current, read_recipe

log = logging.getLogger(__name__)

_JOINS: dict[str, Callable[[Sequence[Path], h5py.File], None]] = {
    **dict.fromkeys(("trees", "reference_trees", "kernels", "predictions"), join_rows),
    "ranks": finish_ranks,
    "reference_kernels": join_reference_kernels,
    "fingerprints": join_fingerprints,
    "database": join_databases,
}
_NAMED_AT_MOST = 20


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
    _, recipe = _check([shard / "ranks.h5" for shard in shards])
    spectra, *others = STAGE_FILES
    with claim_folder(output, recipe.digest):
        check_results(output, WHOLE, report=report, force=force)
        copy_stage(shards[0] / spectra, output / spectra, "spectra", force)
        for name in others:
            _merge_files([shard / name for shard in shards], output / name, jobs, force)
        write_results(output, report=report, model=model, jobs=jobs, force=force)


def _merge_files(shards: Sequence[Path], output: Path, jobs: int | None, force: bool) -> None:
    refuse_overwrite(output, shards)
    ordered, recipe = _check(shards)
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


def _check(shards: Sequence[Path]) -> tuple[list[Path], Recipe]:
    """The shards in order, and the recipe of the whole."""
    recipes = [read_recipe(shard) for shard in shards]
    runs = [(recipe.digest, recipe.shard[1]) for recipe in recipes]
    usual = runs.index(max(runs, key=runs.count))
    first, count = recipes[usual], recipes[usual].shard[1]
    found: dict[int, Path] = {}
    for shard, recipe, run in zip(shards, recipes, runs, strict=True):
        if recipe.kind != first.kind:
            raise InputError(f"{shard} holds {KINDS[recipe.kind][0]}, but {shards[usual]} {KINDS[first.kind][0]}.")
        if run != runs[usual]:
            cause = "other inputs or settings" if run[1] == count else f"one of {run[1]} shards, not of {count}"
            raise InputError(f"{shard} is from another run than {shards[usual]} ({cause}). Make it again.")
        if recipe.shard[0] in found:
            raise InputError(f"Shard {recipe.shard[0]}/{count} is repeated: {found[recipe.shard[0]]} and {shard}.")
        found[recipe.shard[0]] = shard
    if missing := [f"{number}/{count}" for number in range(1, count + 1) if number not in found]:
        more = f" and {len(missing) - _NAMED_AT_MOST} more" if len(missing) > _NAMED_AT_MOST else ""
        raise InputError(f"Missing shards: {', '.join(missing[:_NAMED_AT_MOST])}{more}. Run those jobs, then merge.")
    return [found[number] for number in sorted(found)], replace(first, shard=WHOLE)
