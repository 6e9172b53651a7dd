"""Reading a stage file as one `Result` for each feature."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import h5py
import numpy as np

from metaid.chem.formula import formula_mass
from metaid.core.columns import FloatArray, IntArray, Ragged, Table, TextArray
from metaid.rank.candidates import Candidates
from metaid.rank.evidence.library import Matches
from metaid.related.ions import Roles
from metaid.results.records import Hit, Result, Tree, formula_texts
from metaid.store import hdf5
from metaid.store.queries import Block, read_blocks

_BLOCK_FEATURES = 1024


@dataclass(frozen=True)
class BestHypotheses(Table):
    """The columns of `Outcomes` that describe each feature's most probable hypothesis.

    The other columns have a value for every candidate that was scored, and are slow to read.
    """

    hypothesis: IntArray
    probability: FloatArray
    level: IntArray
    likely_bit: Ragged
    likely_probability: Ragged


@dataclass(frozen=True)
class ClassNames:
    """The names of the compound classes. A model predicts them as further bits, after those of the substructures."""

    first_bit: int
    names: TextArray

    @classmethod
    def read(cls, file: h5py.File) -> ClassNames:
        """Read the names from a file of predictions or ranks."""
        return cls(hdf5.count_rows(file, "vocabulary"), hdf5.read_column(file, "classes/name"))

    def among(self, bits: IntArray, probabilities: FloatArray) -> dict[str, float]:
        """The classes among some predicted bits, each with its probability."""
        is_class = bits >= self.first_bit
        return dict(zip(self.names[bits[is_class] - self.first_bit], probabilities[is_class].tolist(), strict=True))


def read_results(file: h5py.File, top: int = 0, min_confidence: float = 0.0) -> Iterator[Result]:
    """Yield every feature of a file that has trees.

    From a file of ranks, each comes with its `top` hits (0 keeps all) that have at least `min_confidence`.
    """
    owners = hdf5.read_column(file, "candidates/feature") if "candidates" in file else None
    for block in read_blocks(file, _BLOCK_FEATURES):
        results = _unranked_results(block)
        if owners is None:
            yield from results
        else:
            candidates = read_candidates(file, owners, block.feature_rows)
            hits = _hits_of_features(candidates, block, evidence_kinds(file), top, min_confidence)
            yield from _add_ranking(file, block, results, hits)


def read_candidates(file: h5py.File, owners: IntArray, features: slice) -> Candidates:
    """Read the candidates of consecutive features. Their `feature` counts from the first of these.

    `owners` is the file's whole column `candidates/feature`.
    """
    start, stop = np.searchsorted(owners, [features.start, features.stop])
    candidates = hdf5.read(file, "candidates", Candidates, slice(start, stop))
    return replace(candidates, feature=candidates.feature - features.start)


def count_candidates(file: h5py.File, features: slice) -> IntArray:
    """How many candidates were scored for each of some features, whatever `--top` kept. 0 without a hypothesis."""
    counts = np.diff(file["outcomes/key/offsets"][features.start : features.stop + 1])
    return np.where(hdf5.read_column(file, "outcomes/hypothesis", features) >= 0, counts, 0)


def evidence_kinds(file: h5py.File) -> list[str]:
    """The keys of `Hit.evidence` in a file of ranks, in order."""
    return ["spectrum_score", *json.loads(file.attrs["further"]), *json.loads(file.attrs["evidence"])]


def _offsets(owners: IntArray, n_features: int) -> IntArray:
    """Where each feature's rows start in a table that is sorted by feature, and where the last one's end."""
    return np.searchsorted(owners, np.arange(n_features + 1))


def _first_hypotheses(block: Block) -> IntArray:
    """For each feature of a block, the row of its first hypothesis in the whole file."""
    return _offsets(block.hypotheses.feature, len(block.features)) + block.hypothesis_rows.start


def _unranked_results(block: Block) -> list[Result]:
    """The features of a block, with their spectra and trees."""
    features = block.features
    names = ("source", "feature_id", "status", "reason", "precursor_mz", "rt_s", "polarity", "charge", "ccs")
    columns = {name: getattr(features, name).tolist() for name in (*names, "n_spectra")}
    columns |= {"stated_name": features.name, "mz": features.mz, "intensity": features.intensity}
    columns["tolerance_ppm"] = block.tolerance_ppm.tolist()
    trees = _trees(block)
    return [
        Result(**{name: column[row] for name, column in columns.items()}, trees=trees[start:stop])
        for row, (start, stop) in enumerate(pairwise(_offsets(block.hypotheses.feature, len(features))))
    ]


def _trees(block: Block) -> list[Tree]:
    """A tree for each hypothesis of a block."""
    hypotheses = block.hypotheses
    columns = zip(
        formula_texts(hypotheses.formula),
        hypotheses.adduct,
        np.exp(hypotheses.score).tolist(),
        hypotheses.explained_intensity.tolist(),
        hypotheses.tree.formula,
        hypotheses.tree.parent,
        hypotheses.tree.mz,
        hypotheses.tree.intensity,
        strict=True,
    )
    return [Tree(*fields) for fields in columns]


def _hits_of_features(
    candidates: Candidates, block: Block, kinds: list[str], top: int, min_confidence: float
) -> list[list[Hit]]:
    """For each feature of a block, its `top` candidates that have at least `min_confidence`."""
    kept = (candidates.ranks <= (top or np.inf)) & (candidates.confidence >= min_confidence)
    ranks = candidates.ranks[kept]
    candidates = candidates.take(kept)
    trees = candidates.hypothesis - _first_hypotheses(block)[candidates.feature]
    structures = candidates.structure
    formulas = formula_texts(structures.formula)
    masses = formula_mass(structures.formula)
    evidence = np.column_stack([candidates.spectrum_score, candidates.further, candidates.evidence]).tolist()
    hits = [
        Hit(
            rank=int(ranks[row]),
            score=float(candidates.score[row]),
            confidence=float(candidates.confidence[row]),
            tree=int(trees[row]),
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
    return [hits[start:stop] for start, stop in pairwise(_offsets(candidates.feature, len(block.features)))]


def _add_ranking(file: h5py.File, block: Block, results: list[Result], hits: list[list[Hit]]) -> Iterator[Result]:
    """Complete the results of a block with their hits, and with all else that ranking found."""
    rows = block.feature_rows
    best = hdf5.read(file, "outcomes", BestHypotheses, rows)
    roles = hdf5.read(file, "roles", Roles, rows)
    matches = hdf5.read(file, "matches", Matches, rows)
    classes = ClassNames.read(file)
    n_candidates = count_candidates(file, rows)
    first_hypothesis = _first_hypotheses(block)
    for row, result in enumerate(results):
        bits, probabilities = best.likely_bit[row], best.likely_probability[row]
        is_substructure = bits < classes.first_bit
        match_name = matches.name[row] or matches.id[row]
        yield replace(
            result,
            trees=result.trees if best.hypothesis[row] >= 0 else (),  # a feature table may have ruled the feature out
            hits=hits[row],
            best_tree=max(0, int(best.hypothesis[row] - first_hypothesis[row])),
            n_candidates=int(n_candidates[row]),
            likely_bits=dict(zip(bits[is_substructure].tolist(), probabilities[is_substructure].tolist(), strict=True)),
            classes=classes.among(bits, probabilities),
            level=int(best.level[row]),
            relation="; ".join(filter(None, [roles.relation[row], roles.contaminant[row]])),
            given_ion=(roles.formula[row], roles.adduct[row]) if roles.formula[row] else None,
            library_match=(match_name, float(matches.cosine[row])) if match_name else None,
        )
