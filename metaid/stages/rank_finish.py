"""The last pass of ranking, which needs the whole run: the prior's weights, confidences, and the cut."""

import json
import logging
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import h5py

from metaid.columns import Array
from metaid.rank.candidates import Candidates, LikelyBits, Pools
from metaid.rank.prior import Prior, traits_of
from metaid.rank.ranker import Ranker
from metaid.rank.ranking import conclude, cut
from metaid.rank.settings import RankSettings
from metaid.shard import WHOLE
from metaid.store import hdf5
from metaid.store.queries import PIECE_FEATURES, append_rows, copy_shared, read_blocks, read_own
from metaid.store.stage import open_stage

log = logging.getLogger(__name__)

_MOST_FITTED = 2_000_000  # candidates; a larger run is sampled


def finish_ranks(parts: Sequence[Path], target: h5py.File) -> None:
    """Join pieces or shards. A shard stays uncut and under the usual prior, until it is merged."""
    is_whole = tuple(target.attrs["shard"]) == WHOLE
    parameters = json.loads(target.attrs["parameters"])
    settings = RankSettings(**{field.name: parameters[field.name] for field in fields(RankSettings)})
    with open_stage(parts[0]) as file:
        copy_shared(file, target)
        ranker = hdf5.read(file, "ranker", Ranker)
    weights = _fit_prior(parts, ranker.scorer.prior) if is_whole else ranker.scorer.prior.usual
    target.attrs["summary"] = json.dumps([("prior weights", "familiarity {:.1f}, in library {:.1f}".format(*weights))])
    for part in parts:
        with open_stage(part) as file:
            for block in read_blocks(file, PIECE_FEATURES):
                likely = hdf5.read(file, "likely", LikelyBits, block.hypothesis_rows)
                pools = hdf5.read(file, "pools", Pools, block.feature_rows)
                candidates = read_own(file, "candidates", Candidates, block)
                candidates, outcomes = conclude(block.hypotheses, likely, candidates, pools, ranker, weights)
                tables = block.tables() | {"outcomes": outcomes}
                if is_whole:
                    append_rows(target, tables | {"candidates": cut(candidates, settings)})
                else:
                    append_rows(target, tables | {"candidates": candidates, "likely": likely, "pools": pools})


def _fit_prior(parts: Sequence[Path], prior: Prior) -> Array:
    total = 0
    for part in parts:
        with open_stage(part) as file:
            total += len(file["pools/key/values"])
    stride, done, sample = 1 + total // _MOST_FITTED, 0, []
    for part in parts:
        with open_stage(part) as file:
            for rows in hdf5.row_blocks(file, "pools", PIECE_FEATURES):
                pools = hdf5.read(file, "pools", Pools, rows)
                sample.append(pools.take(slice(-done % stride, None, stride)))
                done += len(pools)
    pools = Pools.concatenate(sample)
    return prior.fit_to_run(pools.spectrum_score, traits_of(pools.familiarity.values, pools.in_library.values))
