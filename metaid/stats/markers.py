"""Markers as compounds: the adducts, isotopes and fragments of one compound count once."""

import numpy as np

from metaid.core.columns import Array, BoolArray, IntArray, texts
from metaid.stats.design import combine_codes
from metaid.stats.univariate import q_values

CREDIBLE = 0.8  # the least confidence of a structure that is drawn or counted


def find_main_ions(labels: dict[str, Array], kept: BoolArray) -> IntArray:
    """For each feature, the index of the ion that stands for its compound.

    That is the most confidently identified of those that passed the filters. The response has no say in it, so the
    ion's test needs no correction for the choice.
    """
    features = np.arange(len(kept))
    if "ion_group" not in labels:
        return features
    groups = labels["ion_group"].astype(str)
    compounds = combine_codes(labels["source"].astype(str), groups, np.where(groups == "", features, -1))
    order = np.lexsort([labels["relation"] != "", -np.nan_to_num(labels["confidence"]), ~kept])
    return order[np.unique(compounds[order], return_index=True)[1]][compounds]


def tabulate_markers(importance: dict[str, Array], main_rows: IntArray) -> dict[str, Array]:
    """A row for each compound: its main ion's row of the importance table, with a q-value among compounds.

    `main_rows` gives for each row of that table the row of its main ion.
    """
    ions: dict[int, list[str]] = {}
    for row, feature_id in zip(main_rows.tolist(), importance["feature_id"], strict=True):
        ions.setdefault(row, []).append(feature_id)
    rows = np.array([row for row in sorted(ions) if importance["status"][row] == "ok"])
    table = {name: column[rows] for name, column in importance.items() if name not in {"status", "main_ion"}}
    if "p_value" in table:
        table["q_value"] = q_values(table["p_value"])
    counts = np.array([len(ions[row]) for row in rows])
    return table | {"n_ions": counts, "feature_ids": texts(";".join(ions[row]) for row in rows)}
