"""The tables that stage files hold, as a header and lazy rows."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from metaid.chem.formula import format_formula, formula_mass
from metaid.core.columns import Array, Ragged, ranks_within, texts
from metaid.core.errors import InputError
from metaid.spectra.features import POLARITY_NAMES, Features
from metaid.fingerprints.structures import Structures
from metaid.fingerprints.vocabulary import Vocabulary
from metaid.svm.predictor import Predictions
from metaid.properties.classes import Classes
from metaid.rank.candidates import Candidates, Outcomes
from metaid.rank.evidence.library import Matches
from metaid.related.ions import Roles
from metaid.related.similar import Edges
from metaid.results.records import name_classes
from metaid.store import hdf5
from metaid.store.database import read_pages
from metaid.store.queries import read_blocks
from metaid.results.reader import ClassNames
from metaid.store.stage import KINDS, open_stage

Columns = dict[str, Sequence[Any] | Array]  # some consecutive rows of a table

_BLOCK_ROWS = 4096
_WHOLE = ("spectrum_rank", "suspect", "library_peaks")


def read_table(stage: Path, name: str | None = None) -> Iterator[dict[str, Any]]:
    """Rows of a stage file's main table, or of a named one. Unknown values are None."""
    for columns in read_columns(stage, name):
        for row in zip(*columns.values(), strict=True):
            yield {
                key: None if value == "" or value != value else value for key, value in zip(columns, row, strict=True)
            }


def read_columns(stage: Path, name: str | None = None) -> Iterator[Columns]:
    """As `read_table`, in blocks of columns, of which there is at least one."""
    with open_stage(stage) as file:
        tables = _TABLES.get(file.attrs["kind"], {})
        if not tables or (name and name not in tables):
            offer = f"Its tables are: {', '.join(tables)}." if tables else "See metaid info."
            raise InputError(f"{stage} holds {KINDS[file.attrs['kind']][0]}, with no {name or 'such'} table. {offer}")
        yield from tables[name or next(iter(tables))](file)


def best_hits(ranks: Path) -> list[dict[str, Any]]:
    """One row for each feature, with its best formula and best hit."""
    with open_stage(ranks, "ranks"):
        return list(read_table(ranks, "features"))


def _blocks(file: h5py.File, name: str) -> list[slice]:
    return hdf5.row_blocks(file, name, _BLOCK_ROWS)


def _rounded(values: Array, decimals: int) -> list[float]:
    return (values.astype(np.float64).round(decimals) + 0.0).tolist()  # adding zero turns -0.0 into 0.0


def _whole(values: Array) -> list[int | None]:
    return [None if value != value else int(value) for value in values.tolist()]


def _formulas(vectors: Array) -> list[str]:
    return [format_formula(vector) for vector in vectors]


def _keys(file: h5py.File) -> Callable[[Array], Columns]:
    """The key columns of any rows of the features."""
    columns = {name: hdf5.read_column(file, f"features/{name}") for name in ("source", "feature_id")}
    return lambda rows: {name: column[rows] for name, column in columns.items()}


def _measured(features: Features) -> Columns:
    return {
        "source": features.source,
        "feature_id": features.feature_id,
        "status": features.status,
        "reason": features.reason,
        "precursor_mz": features.precursor_mz.tolist(),
        "polarity": [POLARITY_NAMES[polarity] for polarity in features.polarity],
        "adduct": features.adduct,
        "rt_s": _rounded(features.rt_s, 6),
        "n_spectra": features.n_spectra.tolist(),
        "n_peaks": features.mz.lengths.tolist(),
        "ccs": features.ccs.tolist(),
        "line": [line or None for line in features.line.tolist()],
    }


def _features(file: h5py.File) -> Iterator[Columns]:
    for rows in _blocks(file, "features"):
        features = hdf5.read(file, "features", Features, rows)
        stated = ("name", "formula", "inchikey", "smiles", "instrument", "collision_energy")
        yield _measured(features) | {name: getattr(features, name) for name in stated}


def _identified_features(file: h5py.File) -> Iterator[Columns]:
    owners, classes = hdf5.read_column(file, "candidates/feature"), ClassNames.read(file)
    formulas, adducts = (hdf5.read_column(file, f"hypotheses/{name}") for name in ("formula", "adduct"))
    for rows in _blocks(file, "features"):
        features = hdf5.read(file, "features", Features, rows)
        candidates = hdf5.read(file, "candidates", Candidates, slice(*np.searchsorted(owners, [rows.start, rows.stop])))
        hits = candidates.take(candidates.ranks == 1)
        found = _structure_columns(hits.structure) | {"adduct": hits.adduct, "confidence": _rounded(hits.confidence, 4)}
        hit: dict[str, Array] = {name: np.full(len(features), None) for name in found}
        for name, values in found.items():
            hit[name][hits.feature - rows.start] = values
        best = hdf5.read_column(file, "outcomes/hypothesis", rows)
        formula, adduct = np.full(len(features), None), features.adduct.copy()
        formula[best >= 0], adduct[best >= 0] = _formulas(formulas[best[best >= 0]]), adducts[best[best >= 0]]
        agreeing = hits.feature[hits.hypothesis == best[hits.feature - rows.start]] - rows.start
        formula[agreeing], adduct[agreeing] = hit["formula"][agreeing], hit["adduct"][agreeing]
        outcomes, roles = hdf5.read(file, "outcomes", Outcomes, rows), hdf5.read(file, "roles", Roles, rows)
        matches = hdf5.read(file, "matches", Matches, rows)
        given = roles.formula != ""
        formula[given], adduct[given] = roles.formula[given], roles.adduct[given]
        yield _measured(features) | {
            "adduct": adduct,
            "formula": formula,
            "name": hit["name"],
            "confidence": hit["confidence"],
            "level": [level or None for level in outcomes.level.tolist()],
            "classes": [
                name_classes(classes.of(*own))
                for own in zip(outcomes.likely_bit, outcomes.likely_probability, strict=True)
            ],
            **{name: hit[name] for name in ("inchikey", "smiles", "ids")},
            "hit_formula": hit["formula"],
            "hit_adduct": hit["adduct"],
            "formula_probability": _rounded(np.where((best >= 0) & ~given, outcomes.probability, np.nan), 4),
            "n_candidates": np.where(best >= 0, outcomes.key.lengths, 0).tolist(),
            "ion_group": roles.group,
            "relation": roles.relation,
            "library_name": matches.name,
            "library_id": matches.id,
            "library_cosine": _rounded(matches.cosine, 4),
            "stated_name": features.name,
            "stated_adduct": features.adduct,
        }


def _hypotheses(file: h5py.File) -> Iterator[Columns]:
    for block in read_blocks(file, _BLOCK_ROWS):
        hypotheses = block.hypotheses
        yield {
            "source": block.features.source[hypotheses.feature],
            "feature_id": block.features.feature_id[hypotheses.feature],
            "rank": ranks_within(hypotheses.feature).tolist(),
            "formula": _formulas(hypotheses.formula),
            "adduct": hypotheses.adduct,
            "score": _rounded(hypotheses.score, 4),
            "explained_intensity": _rounded(hypotheses.explained_intensity, 4),
            "probability": _rounded(np.exp(hypotheses.score), 4),
            "tree_score": _rounded(hypotheses.tree_score, 3),
            "n_fragments": (hypotheses.tree.parent.lengths - 1).tolist(),
        }


def _likely_bits(file: h5py.File) -> Iterator[tuple[Array, Ragged, Ragged]]:
    """Rows of hypotheses, with their likely bits. Ranks keep those of each feature's most probable hypothesis."""
    if "predictions" in file:
        for rows in _blocks(file, "predictions"):
            yield np.arange(rows.start, rows.stop), *hdf5.read(file, "predictions", Predictions, rows).likely()
    else:
        for rows in _blocks(file, "outcomes"):
            outcomes = hdf5.read(file, "outcomes", Outcomes, rows)
            outcomes = outcomes.take(outcomes.hypothesis >= 0)
            yield outcomes.hypothesis, outcomes.likely_bit, outcomes.likely_probability


def _likely(file: h5py.File, first: int, stop: int) -> Iterator[tuple[Columns, Array, Columns]]:
    """The likely bits from `first` to `stop`, counted from `first`, between the columns that go around their names."""
    keys = _keys(file)
    feature, formula, adduct = (hdf5.read_column(file["hypotheses"], n) for n in ("feature", "formula", "adduct"))
    for rows, bits, probabilities in _likely_bits(file):
        wanted = (bits.values >= first) & (bits.values < stop)
        owners = bits.owners[wanted]
        ion = {"formula": texts(_formulas(formula[rows]))[owners], "adduct": adduct[rows][owners]}
        after: Columns = {"probability": _rounded(probabilities.values[wanted], 3)}
        yield {**keys(feature[rows][owners]), **ion}, bits.values[wanted] - first, after


def _substructures(file: h5py.File) -> Iterator[Columns]:
    vocabulary = hdf5.read(file, "vocabulary", Vocabulary)
    for before, bits, after in _likely(file, 0, len(vocabulary)):
        yield {
            **before,
            "substructure": vocabulary.smarts[bits],
            "least_count": vocabulary.least_count[bits].tolist(),
            **after,
        }


def _predicted_classes(file: h5py.File) -> Iterator[Columns]:
    classes = ClassNames.read(file)
    for before, numbers, after in _likely(file, classes.first, classes.first + len(classes.names)):
        yield {**before, "class": classes.names[numbers], **after}


def _structure_columns(structures: Structures) -> Columns:
    names = ("inchikey", "smiles", "name", "ids")
    return {"formula": _formulas(structures.formula)} | {name: getattr(structures, name) for name in names}


def _extra_names(file: h5py.File, table: str) -> list[str]:
    cells = (cell for rows in _blocks(file, table) for cell in hdf5.read_column(file[table], "extra", rows) if cell)
    return list(dict.fromkeys(name for cell in cells for name in json.loads(cell)))


def _with_extra(columns: Columns, structures: Structures, names: list[str]) -> Columns:
    """The database's own columns come last, and give way where their names clash with ours."""
    rows: list[dict[str, str]] = [json.loads(cell) if cell else {} for cell in structures.extra]
    return columns | {f"db_{n}" if n.lower() in columns else n: [row.get(n) for row in rows] for n in names}


def _candidates(file: h5py.File) -> Iterator[Columns]:
    keys, ranks = _keys(file), ranks_within(hdf5.read_column(file, "candidates/feature"))
    kinds, extra = json.loads(file.attrs["evidence"]), _extra_names(file, "candidates/structure")
    for rows in _blocks(file, "candidates"):
        candidates = hdf5.read(file, "candidates", Candidates, rows)
        structure = _structure_columns(candidates.structure)
        columns: Columns = keys(candidates.feature) | {
            "rank": ranks[rows].tolist(),
            "score": _rounded(candidates.score, 4),
            "confidence": _rounded(candidates.confidence, 4),
            "formula": structure["formula"],
            "adduct": candidates.adduct,
        }
        evidence: Columns = {
            kind: _rounded(values, 4) for kind, values in zip(kinds, candidates.evidence.T, strict=True)
        }
        further = dict(zip(json.loads(file.attrs["further"]), candidates.further.T, strict=True))
        columns |= structure | {"spectrum_rank": [], "spectrum_score": _rounded(candidates.spectrum_score, 4)}
        columns |= {name: _whole(values) if name in _WHOLE else _rounded(values, 4) for name, values in further.items()}
        yield _with_extra(columns | evidence, candidates.structure, extra)


def _structures(file: h5py.File) -> Iterator[Columns]:
    extra = _extra_names(file, "structures")
    for page in read_pages(file):
        measures: Columns = {"mass": _rounded(formula_mass(page.formula), 6), "charge": page.charge}
        yield _with_extra(_structure_columns(page) | measures, page, extra)


def _refused(file: h5py.File) -> Iterator[Columns]:
    yield {name: hdf5.read_column(file["refused"], name) for name in ("source", "line", "id", "status", "reason")}


def _bits(file: h5py.File) -> Iterator[Columns]:
    vocabulary = hdf5.read(file, "vocabulary", Vocabulary)
    columns: Columns = {"substructure": vocabulary.smarts, "least_count": vocabulary.least_count.tolist()}
    if "statistics" in file:
        names = ("frequency", "sensitivity", "specificity", "f1")
        yield columns | {name: _rounded(hdf5.read_column(file["statistics"], name), 4) for name in names}
    else:
        yield columns | {"n_structures": np.bincount(file["bits/values"][:], minlength=len(vocabulary)).tolist()}


def _classes(file: h5py.File) -> Iterator[Columns]:
    classes = hdf5.read(file, "classes", Classes)
    counts = {"n_structures": classes.structures.tolist(), "f1": _rounded(classes.f1, 4)}
    yield {"class": classes.name, **counts, "definition": classes.definition}


def _edges(file: h5py.File) -> Iterator[Columns]:
    none = np.zeros(0, np.int64)
    edges = hdf5.read(file, "edges", Edges) if "edges" in file else Edges(none, none, texts([]), texts([]), none)
    keys, mz = _keys(file), hdf5.read_column(file, "features/precursor_mz")
    yield {
        **keys(edges.first),
        **{f"other_{name}": column for name, column in keys(edges.second).items()},
        "kind": edges.kind,
        "label": edges.label,
        "strength": _rounded(edges.strength, 4),
        "mz_difference": _rounded(mz[edges.second] - mz[edges.first], 4),
    }


def _training_structures(file: h5py.File) -> Iterator[Columns]:
    yield {name: hdf5.read_column(file["training"], name) for name in ("inchikey", "smiles")}


# The first of each kind is its main table.
_TABLES: dict[str, dict[str, Callable[[h5py.File], Iterator[Columns]]]] = {
    "spectra": {"features": _features},
    "trees": {"formulas": _hypotheses, "features": _features},
    "reference_trees": {"formulas": _hypotheses, "features": _features},
    "fingerprints": {"bits": _bits, "structures": _structures},
    "database": {"structures": _structures, "refused": _refused},
    "model": {"bits": _bits, "structures": _training_structures, "classes": _classes},
    "predictions": {
        "substructures": _substructures,
        "classes": _predicted_classes,
        "formulas": _hypotheses,
        "features": _features,
    },
    "ranks": {
        "candidates": _candidates,
        "features": _identified_features,
        "formulas": _hypotheses,
        "substructures": _substructures,
        "classes": _predicted_classes,
        "edges": _edges,
    },
}
