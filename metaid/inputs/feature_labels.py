"""The columns that identify a study's features: what their tables say, and their best hits in ranks files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaid.core.columns import Array, texts
from metaid.core.errors import InputError
from metaid.formats.common.text import is_blank
from metaid.formats.tables.feature_table import FeatureTable, join_features
from metaid.inputs.study import LoadedStudy

HIT_COLUMNS = ("formula", "adduct", "name", "inchikey", "smiles")
# These say how the feature relates to its compound, and what is known of it short of a structure.
TEXT_COLUMNS = ("ion_group", "relation", "classes")
# The columns that not every file of ranks has, with their names here: `q_value` is that of the feature's test.
FURTHER_TEXTS = ("annotation", "annotation_kind")
FURTHER_NUMBERS = {"annotation_confidence": "annotation_confidence", "q_value": "hit_q_value"}


def label_features(loaded: LoadedStudy, ranks: Sequence[Path]) -> dict[str, Array]:
    """Columns with a cell for each feature of every table. The best hits are included if there are `ranks`."""
    tables = loaded.tables
    names = [block.name for block in loaded.study.blocks]
    labels: dict[str, Array] = {
        "source": texts(name for name, table in zip(names, tables, strict=True) for _ in table.feature_id),
        "feature_id": np.concatenate([table.feature_id for table in tables]),
        "mz": np.concatenate([table.mz for table in tables]),
        "rt_s": np.concatenate([table.rt_s for table in tables]),
        "table_name": texts("" if is_blank(name) else name for table in tables for name in table.name),
    }
    if not ranks:
        return labels
    hits = _join_hits(tables, ranks)
    for key in HIT_COLUMNS:
        # The best structure need not have the best formula, and must be shown with its own (`hit_formula`).
        labels[key] = texts(hit.get(f"hit_{key}") or hit.get(key) or "" for hit in hits)
    labels["confidence"] = np.array([hit.get("confidence") for hit in hits], float)
    labels["level"] = texts(str(hit.get("level") or "") for hit in hits)
    present = {key for hit in hits for key in hit}
    for key in (*TEXT_COLUMNS, *filter(present.__contains__, FURTHER_TEXTS)):
        labels[key] = texts(hit.get(key) or "" for hit in hits)
    for key in filter(present.__contains__, FURTHER_NUMBERS):
        labels[FURTHER_NUMBERS[key]] = np.array([hit.get(key) for hit in hits], float)
    hit_rt_s = np.array([hit.get("rt_s") for hit in hits], float)
    labels["rt_s"] = np.where(np.isnan(labels["rt_s"]), hit_rt_s, labels["rt_s"])
    return labels


def _join_hits(tables: list[FeatureTable], ranks: Sequence[Path]) -> list[dict[str, Any]]:
    """The best hit of each feature of every table, or an empty dict.

    Each ranks file must belong to a table, but a table (of proteins, say) need not have a ranks file.
    """
    from metaid.results.tables import best_hits  # slow to import, and most analyses have no ranks

    found: list[list[dict[str, Any]]] = [[{}] * len(table.feature_id) for table in tables]
    for path in ranks:
        hits = best_hits(path)
        source = texts(hit["source"] for hit in hits)
        feature_id = texts(hit["feature_id"] for hit in hits)
        mz = np.array([hit["precursor_mz"] for hit in hits], float)
        rt_s = np.array([hit["rt_s"] for hit in hits], float)
        refusals = []
        for table, joined in zip(tables, found, strict=True):
            try:
                if len(tables) > 1 and np.isnan(table.mz).all():
                    raise InputError(f"{table.path} needs an m/z column to tell whether {path} belongs to it.")
                rows = join_features(table, source, feature_id, mz, rt_s, path)
            except InputError as refusal:
                refusals.append(refusal)
                continue
            for feature in np.flatnonzero(rows >= 0).tolist():
                joined[feature] = hits[rows[feature]]
        if len(refusals) == len(tables):
            raise refusals[0]
    return [hit for joined in found for hit in joined]
