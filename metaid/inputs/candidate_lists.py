"""Checking a table of each feature's own candidates against the run."""

import json
import logging
from collections import Counter
from pathlib import Path

import numpy as np

from metaid.core.errors import InputError
from metaid.core.shard import WHOLE
from metaid.spectra.features import OK
from metaid.store import hdf5
from metaid.store.recipe import read_recipe
from metaid.store.stage import open_stage

log = logging.getLogger(__name__)


def check_lists(predictions: Path, database: Path, table: Path) -> None:
    """Refuse lists that fit no feature, or more than one, and warn of features that have no list."""
    with open_stage(predictions) as file:
        sources, ids, statuses = (hdf5.read_column(file["features"], n) for n in ("source", "feature_id", "status"))
    with open_stage(database) as index:
        cells = set(hdf5.read_column(index, "structures/lists")) - {""}
    keys = {(source, feature_id) for cell in cells for source, feature_id in json.loads(cell)}
    if not keys:
        raise InputError(f"{table} has no feature_id column. Add one, or search it whole with --db.")
    if shared := [name for name, count in Counter(ids).items() if count > 1 and ("", name) in keys]:
        raise InputError(f"{table}: feature {shared[0]} is in more than one input file. Add a source column.")
    has_list = np.array(
        [("", name) in keys or (source, name) in keys for source, name in zip(sources, ids, strict=True)], bool
    )
    if not has_list.any() and read_recipe(predictions).shard == WHOLE:
        raise InputError(f"{table} names none of the features. Its feature_id must be theirs, such as {ids[0]!r}.")
    if len(lacking := ids[~has_list & (statuses == OK)]):
        log.warning("%s has no list for %d features, such as %s.", table, len(lacking), lacking[0])
