"""The last pass of `rank` again and again on one first pass, with times shuffled or candidates taken away."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from metaid import data
from metaid.core.columns import offsets_of
from metaid.evaluation.metrics import top_hits
from metaid.inputs.truth import find_truths
from metaid.rank.candidates import Candidates, Outcomes, Pools, short_keys
from metaid.rank.scores.prior import SUSPECT
from metaid.rank.settings import Evidence
from metaid.stages.fingerprint import compute_fingerprints
from metaid.stages.fragtree import compute_trees
from metaid.stages.merge import merge_shards
from metaid.stages.parse import parse_spectra
from metaid.stages.predict import predict_from_trees
from metaid.stages.rank import rank_candidates
from metaid.store import hdf5
from metaid.store.stage import open_stage
from tests.benchmarks import formulas_setup as setup


def other_structures(work):
    if not (work / "other.h5").exists():
        compute_fingerprints(sorted((setup.data() / "structures/other").iterdir()), work / "other.h5", compact=True)
    return work / "other.h5"


def where_to_search(name, work):
    if name != "casmi2016":
        return {"databases": [data.DEFAULT, other_structures(work), setup.truth_path(name)]}
    if not (work / "lists.h5").exists():
        compute_fingerprints([setup.truth_path(name).with_name("candidates.tsv.gz")], work / "lists.h5")
    return {"candidates": work / "lists.h5"}


@dataclass(frozen=True)
class FirstPass:
    shards: list[Path]
    truths: list[np.ndarray]  # each feature's right keys

    @classmethod
    def of(cls, spectra, truth, model, folder, trust_input=True, evidence=None, **where):
        parse_spectra([spectra], folder / "spectra.h5")
        compute_trees(folder / "spectra.h5", folder / "trees.h5", model=model, trust_input=trust_input)
        predict_from_trees(folder / "trees.h5", folder / "predictions.h5", model=model, jobs=None, force=False)
        shards = [folder / f"first.{number}.h5" for number in (1, 2)]
        for number, shard in enumerate(shards, 1):
            rank_candidates(folder / "predictions.h5", shard, evidence=evidence, shard=(number, 2), **where)
        return cls(shards, [short_keys(one.skeletons) for one in find_truths(folder / "trees.h5", truth)])

    @classmethod
    def of_contest(cls, name, model, work):
        """With all the structures as suspects, which adds no candidate, so that `finish` can use or drop them."""
        suspects = [data.DEFAULT, other_structures(work)]
        spectra, folder = setup.truth_path(name).with_name("spectra.mgf"), model.parent / name
        where = where_to_search(name, work) | {"top": 0}
        return cls.of(spectra, setup.truth_path(name), model, folder, evidence=Evidence(suspects=suspects), **where)

    def finish(self, *, rt_s=None, removed=None, suspects="none", **switches):
        """The ranks. `removed` masks features whose truth is no candidate; `suspects` is none, all or "but truths"."""
        start, edited = 0, [shutil.copy(shard, shard.with_suffix(".edited.h5")) for shard in self.shards]
        for path in edited:
            with h5py.File(path, "r+") as file:
                rows = slice(start, start := start + hdf5.count_rows(file, "features"))
                file.attrs["parameters"] = json.dumps(json.loads(file.attrs["parameters"]) | switches)
                if rt_s is not None:
                    file["features/rt_s"][:] = rt_s[rows]
                self._edit(file, rows, removed, suspects)
        merge_shards(edited, ranks := self.shards[0].with_name("replayed.h5"), force=True)
        return ranks

    def _edit(self, file, rows, removed, suspects):
        pools, candidates = hdf5.read(file, "pools", Pools), hdf5.read(file, "candidates", Candidates)
        is_truth = np.concatenate([np.isin(*pair) for pair in zip(pools.key, self.truths[rows], strict=True)])
        on_list = {"none": False, "all": True, "but truths": ~np.isin(pools.key.values, np.concatenate(self.truths))}
        pools.traits.values[:, SUSPECT] *= on_list[suspects]
        if removed is not None:
            kept = ~(is_truth & removed[rows][pools.key.owners])
            first, before = pools.key.offsets[candidates.feature], offsets_of(kept)
            members = first + candidates.member
            candidates.pending["member"] = before[members] - before[first]
            candidates = candidates.take(kept[members])
            pools = Pools(**{name: column.where(kept) for name, column in pools.columns().items()})
            del file["candidates"]
            hdf5.write(file, "candidates", candidates, level=0)
        del file["pools"]
        hdf5.write(file, "pools", pools, level=0)

    def column(self, name):
        parts = []
        for shard in self.shards:
            with open_stage(shard) as file:
                parts.append(hdf5.read_column(file, name))
        return [cell for part in parts for cell in part]

    def tops(self, ranks):
        """(features, TOPS)."""
        with open_stage(ranks) as file:
            outcomes = hdf5.read(file, "outcomes", Outcomes)
        lists = zip(outcomes.score, outcomes.key, self.truths, strict=True)
        return np.array([top_hits(scores, np.isin(keys, truth)) for scores, keys, truth in lists])

    def best_hits(self, seed, listed=2 / 3, **options):
        """The confidence of each best hit, and whether it is right, when only a share of the truths is listed."""
        removed = np.random.default_rng(seed).permutation(len(self.truths)) < len(self.truths) * (1 - listed)
        with open_stage(self.finish(removed=removed, **options)) as file:
            hits = hdf5.read(file, "candidates", Candidates)
        hits = hits.take(hits.ranks == 1)
        keys = zip(short_keys(hits.structure.skeletons), hits.feature, strict=True)
        return list(zip(hits.confidence, [key in self.truths[feature] for key, feature in keys], strict=True))
