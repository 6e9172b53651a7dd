"""Dividing a run into shards, and checking that a set of shards makes up one whole run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from metaid.core.errors import InputError
from metaid.core.shard import WHOLE, Shard
from metaid.store import hdf5
from metaid.store.recipe import Recipe, read_recipe
from metaid.store.stage import KINDS, open_stage

_NAMED_AT_MOST = 20  # missing shards in a message
_TYPICAL_MZ = 400.0  # a feature's work grows about as the square of its mass


def settle_shard(source: Path, shard: Shard) -> Shard:
    """The shard that an output is: the source's own if the source is a shard, and else the one that was asked for."""
    own = read_recipe(source).shard
    if WHOLE not in (own, shard) and own != shard:
        raise InputError(f"{source} is shard {own[0]}/{own[1]}, not {shard[0]}/{shard[1]}. Leave out --shard.")
    return shard if own == WHOLE else own


def share_of(source: Path, shard: Shard) -> slice:
    """The consecutive features of a file that a shard takes. All shards get about the same amount of work."""
    with open_stage(source) as file:
        mz = hdf5.read_column(file, "features/precursor_mz")
    if shard == WHOLE or read_recipe(source).shard != WHOLE:
        return slice(0, len(mz))
    # Every stage must draw the same borders, so they depend on nothing that a stage changes.
    work = 1 + np.nan_to_num(np.minimum(mz / _TYPICAL_MZ, 4)) ** 2
    middles = (np.cumsum(work) - work / 2) / work.sum()
    return slice(*np.searchsorted(middles, [(shard[0] - 1) / shard[1], shard[0] / shard[1]]).tolist())


def order_shards(shards: Sequence[Path]) -> tuple[list[Path], Recipe]:
    """Return the shards in order, and the recipe of the whole. Raises `InputError` unless they are all of one run."""
    recipes = [read_recipe(shard) for shard in shards]
    runs = [(recipe.digest, recipe.shard[1]) for recipe in recipes]
    usual = runs.index(max(runs, key=runs.count))  # a shard of the run that most are from, so that the odd one is named
    expected = recipes[usual]
    count = expected.shard[1]
    found: dict[int, Path] = {}
    for shard, recipe, run in zip(shards, recipes, runs, strict=True):
        number, own_count = recipe.shard
        if recipe.kind != expected.kind:
            holds, should_hold = KINDS[recipe.kind].holds, KINDS[expected.kind].holds
            raise InputError(f"{shard} holds {holds}, but {shards[usual]} {should_hold}.")
        if run != runs[usual]:
            cause = "other inputs or settings" if own_count == count else f"one of {own_count} shards, not of {count}"
            raise InputError(f"{shard} is from another run than {shards[usual]} ({cause}). Make it again.")
        if number in found:
            raise InputError(f"Shard {number}/{count} is repeated: {found[number]} and {shard}.")
        found[number] = shard
    if missing := [f"{number}/{count}" for number in range(1, count + 1) if number not in found]:
        more = f" and {len(missing) - _NAMED_AT_MOST} more" if len(missing) > _NAMED_AT_MOST else ""
        raise InputError(f"Missing shards: {', '.join(missing[:_NAMED_AT_MOST])}{more}. Run those jobs, then merge.")
    return [found[number] for number in sorted(found)], replace(expected, shard=WHOLE)
