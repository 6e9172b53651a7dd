"""The tables that only a file of ranks has: candidates, features with their best hits, and related features."""

import json
from collections.abc import Iterator

import h5py
import numpy as np

from metaid.core.columns import TextArray, ranks_within
from metaid.rank.candidates import Candidates
from metaid.rank.evidence.kinds import FURTHER_COLUMNS
from metaid.rank.evidence.library import Matches
from metaid.related.ions import Roles
from metaid.related.similar import Edges
from metaid.results.columns import (
    Columns,
    read_extra_names,
    read_feature_keys,
    rounded,
    row_blocks,
    structure_columns,
    whole_numbers,
    with_extra_columns,
)
from metaid.results.query_tables import measured_columns
from metaid.results.reader import BestHypotheses, ClassNames, count_candidates, read_candidates
from metaid.results.records import formula_texts, name_classes
from metaid.spectra.features import Features
from metaid.store import hdf5

_WHOLE = {column.name for column in FURTHER_COLUMNS if column.is_whole}


def candidates(file: h5py.File) -> Iterator[Columns]:
    """A row for each candidate, with its score, confidence, structure and evidence."""
    keys_of = read_feature_keys(file)
    ranks = ranks_within(hdf5.read_column(file, "candidates/feature"))
    further_names = json.loads(file.attrs["further"])
    evidence_names = json.loads(file.attrs["evidence"])
    extra_names = read_extra_names(file, "candidates/structure")
    for rows in row_blocks(file, "candidates"):
        block = hdf5.read(file, "candidates", Candidates, rows)
        structure = structure_columns(block.structure)
        columns: Columns = {
            **keys_of(block.feature),
            "rank": ranks[rows].tolist(),
            "score": rounded(block.score, 4),
            "confidence": rounded(block.confidence, 4),
            "formula": structure.pop("formula"),
            "adduct": block.adduct,
            **structure,
            "spectrum_rank": [],  # holds the column's place; its values are among the further evidence
            "spectrum_score": rounded(block.spectrum_score, 4),
        }
        for name, values in zip(further_names, block.further.T, strict=True):
            columns[name] = whole_numbers(values) if name in _WHOLE else rounded(values, 4)
        for name, values in zip(evidence_names, block.evidence.T, strict=True):
            columns[name] = rounded(values, 4)
        yield with_extra_columns(columns, block.structure, extra_names)


def features(file: h5py.File) -> Iterator[Columns]:
    """A row for each feature, with its most probable formula and adduct and its best hit."""
    classes = ClassNames.read(file)
    owners = hdf5.read_column(file, "candidates/feature")
    formulas = hdf5.read_column(file, "hypotheses/formula")
    adducts = hdf5.read_column(file, "hypotheses/adduct")
    for rows in row_blocks(file, "features"):
        block = hdf5.read(file, "features", Features, rows)
        best = hdf5.read(file, "outcomes", BestHypotheses, rows)
        roles = hdf5.read(file, "roles", Roles, rows)
        matches = hdf5.read(file, "matches", Matches, rows)
        ranked = read_candidates(file, owners, rows)
        hits = ranked.take(ranked.ranks == 1)
        hit = _spread_hits(hits, len(block))

        # A feature's formula and adduct are those of its most probable hypothesis...
        formula = np.full(len(block), None)
        adduct = block.adduct.copy()
        searched = best.hypothesis >= 0
        formula[searched] = formula_texts(formulas[best.hypothesis[searched]])
        adduct[searched] = adducts[best.hypothesis[searched]]
        # ...as its best hit spells them, if that is of this hypothesis (a permanent cation needs no proton)...
        agreeing = hits.feature[hits.hypothesis == best.hypothesis[hits.feature]]
        formula[agreeing] = hit["formula"][agreeing]
        adduct[agreeing] = hit["adduct"][agreeing]
        # ...unless a related feature gives them.
        given = roles.formula != ""
        formula[given] = roles.formula[given]
        adduct[given] = roles.adduct[given]

        likely = zip(best.likely_bit, best.likely_probability, strict=True)
        yield measured_columns(block) | {
            "adduct": adduct,
            "formula": formula,
            "name": hit["name"],
            "confidence": hit["confidence"],
            "level": [level or None for level in best.level.tolist()],
            "classes": [name_classes(classes.among(bits, probabilities)) for bits, probabilities in likely],
            **{name: hit[name] for name in ("inchikey", "smiles", "ids")},
            "hit_formula": hit["formula"],
            "hit_adduct": hit["adduct"],
            "formula_probability": rounded(np.where(searched & ~given, best.probability, np.nan), 4),
            "n_candidates": count_candidates(file, rows).tolist(),
            "ion_group": roles.group,
            "relation": roles.relation,
            "contaminant": roles.contaminant,
            "library_name": matches.name,
            "library_id": matches.id,
            "library_cosine": rounded(matches.cosine, 4),
            "stated_name": block.name,
            "stated_adduct": block.adduct,
        }


def _spread_hits(hits: Candidates, n_features: int) -> dict[str, TextArray]:
    """The columns of the best hits, with a row for every feature. A feature without a hit has None."""
    columns = structure_columns(hits.structure) | {"adduct": hits.adduct, "confidence": rounded(hits.confidence, 4)}
    spread = {name: np.full(n_features, None) for name in columns}
    for name, values in columns.items():
        spread[name][hits.feature] = values
    return spread


def edges(file: h5py.File) -> Iterator[Columns]:
    """A row for each pair of related features. There are none if ranking did not look for them."""
    pairs = hdf5.read(file, "edges", Edges) if "edges" in file else Edges.none()
    keys_of = read_feature_keys(file)
    mz = hdf5.read_column(file, "features/precursor_mz")
    yield {
        **keys_of(pairs.first),
        **{f"other_{name}": column for name, column in keys_of(pairs.second).items()},
        "kind": pairs.kind,
        "label": pairs.label,
        "strength": rounded(pairs.strength, 4),
        "mz_difference": rounded(mz[pairs.second] - mz[pairs.first], 4),
    }
