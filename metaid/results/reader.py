"""Reading a stage file feature by feature."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import h5py
import numpy as np

from metaid.chem.formula import formula_mass
from metaid.core.columns import Array
from metaid.rank.candidates import Candidates, Outcomes
from metaid.rank.evidence.library import Matches
from metaid.related.ions import Roles
from metaid.results.records import Hit, Result, Tree, formula_texts
from metaid.store import hdf5
from metaid.store.queries import Block, read_blocks

_BLOCK_FEATURES = 1024


@dataclass(frozen=True)
class ClassNames:
    """Among what is predicted, the classes come after the bits."""

    first: int
    names: Array

    @classmethod
    def read(cls, file: h5py.File) -> ClassNames:
        return cls(hdf5.count_rows(file, "vocabulary"), hdf5.read_column(file, "classes/name"))

    def of(self, likely: Array, probabilities: Array) -> dict[str, float]:
        own = likely >= self.first
        return dict(zip(self.names[likely[own] - self.first], probabilities[own].tolist(), strict=True))


def read_results(file: h5py.File, top: int = 0, min_confidence: float = 0.0) -> Iterator[Result]:
    """Every feature of a file with trees; from ranks, with its `top` hits (0 for all) of at least this confidence."""
    owners = hdf5.read_column(file, "candidates/feature") if "candidates" in file else None
    for block in read_blocks(file, _BLOCK_FEATURES):
        results = _measured(file, block)
        if owners is None:
            yield from results
            continue
        rows = block.feature_rows
        candidates = hdf5.read(file, "candidates", Candidates, slice(*np.searchsorted(owners, [rows.start, rows.stop])))
        ranks = candidates.ranks
        kept = (ranks <= (top or np.inf)) & (candidates.confidence >= min_confidence)
        first_tree = _starts(block.hypotheses.feature, len(results)) + block.hypothesis_rows.start
        candidates = replace(candidates, feature=candidates.feature - rows.start).take(kept)
        hits = _hits(candidates, ranks[kept], first_tree, evidence_kinds(file))
        outcomes, classes = hdf5.read(file, "outcomes", Outcomes, rows), ClassNames.read(file)
        roles, matches = hdf5.read(file, "roles", Roles, rows), hdf5.read(file, "matches", Matches, rows)
        for row, (start, stop) in enumerate(pairwise(_starts(candidates.feature, len(results)))):
            likely = outcomes.likely_bit[row], outcomes.likely_probability[row]
            bits = zip(*(column[likely[0] < classes.first].tolist() for column in likely), strict=True)
            matched = matches.name[row] or matches.id[row], float(matches.cosine[row])
            yield replace(
                results[row],
                trees=results[row].trees if outcomes.hypothesis[row] >= 0 else (),  # a table may have ruled it out
                hits=hits[start:stop],
                best_tree=max(0, int(outcomes.hypothesis[row] - first_tree[row])),
                n_candidates=len(outcomes.key[row]) * int(outcomes.hypothesis[row] >= 0),
                likely_bits=dict(bits),
                classes=classes.of(*likely),
                level=int(outcomes.level[row]),
                relation=roles.relation[row],
                given_ion=(roles.formula[row], roles.adduct[row]) if roles.formula[row] else None,
                library_match=matched if matched[0] else None,
            )


def evidence_kinds(file: h5py.File) -> list[str]:
    """The keys of a hit's evidence, in order."""
    return ["spectrum_score", *json.loads(file.attrs["further"]), *json.loads(file.attrs["evidence"])]


def _starts(owners: Array, count: int) -> Array:
    return np.searchsorted(owners, np.arange(count + 1))


def _measured(file: h5py.File, block: Block) -> list[Result]:
    features, trees = block.features, _trees(block)
    names = ("source", "feature_id", "status", "reason", "precursor_mz", "rt_s", "polarity", "charge", "ccs")
    columns = {name: getattr(features, name).tolist() for name in (*names, "n_spectra")}
    columns |= {"stated_name": features.name, "mz": features.mz, "intensity": features.intensity}
    if "tolerance_ppm" in file:
        columns["tolerance_ppm"] = hdf5.read_column(file, "tolerance_ppm", block.feature_rows).tolist()
    return [
        Result(**{name: column[row] for name, column in columns.items()}, trees=trees[start:stop])
        for row, (start, stop) in enumerate(pairwise(_starts(block.hypotheses.feature, len(features))))
    ]


def _trees(block: Block) -> list[Tree]:
    hypotheses, tree = block.hypotheses, block.hypotheses.tree
    shares = np.exp(hypotheses.score).tolist(), hypotheses.explained_intensity.tolist()
    vertices = tree.formula, tree.parent, tree.mz, tree.intensity
    return list(map(Tree, formula_texts(hypotheses.formula), hypotheses.adduct, *shares, *vertices, strict=True))


def _hits(candidates: Candidates, ranks: Array, first_tree: Array, kinds: list[str]) -> list[Hit]:
    structures = candidates.structure
    formulas, masses = formula_texts(structures.formula), formula_mass(structures.formula)
    evidence = np.column_stack([candidates.spectrum_score, candidates.further, candidates.evidence]).tolist()
    return [
        Hit(
            rank=int(ranks[row]),
            score=float(candidates.score[row]),
            confidence=float(candidates.confidence[row]),
            tree=int(candidates.hypothesis[row] - first_tree[candidates.feature[row]]),
            formula=formulas[row],
            adduct=candidates.adduct[row],
            mass=float(masses[row]),
            inchikey=structures.inchikey[row],
            smiles=structures.smiles[row],
            name=structures.name[row],
            ids=structures.ids[row],
            evidence=dict(zip(kinds, evidence[row], strict=True)),
            extra=json.loads(structures.extra[row] or "{}"),
        )
        for row in range(len(candidates))
    ]
