"""Over-representation of compound classes, and of the user's sets of structures, among the markers.

Compounds are counted, not features, and the background is what was measured and could have been in a set.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from scipy.stats import hypergeom

from metaid.core.columns import Array, BoolArray, texts
from metaid.stats.markers import CREDIBLE
from metaid.stats.univariate import SIGNIFICANCE, q_values

# Sets of structures by name. A structure is the first block of its InChIKey, as a spectrum shows no stereochemistry.
StructureSets = Mapping[str, frozenset[str]]
SKELETON_LENGTH = 14

FEWEST_MEMBERS = 3  # measured compounds that a set needs to be tested
_CLASS = re.compile(r"(?:^|; )(.+?) \((\d\.\d+)\)(?=; |$)")  # as in "flavonoid (0.93); phenol (0.88)"
_TYPES: dict[str, type] = {
    "set": object,
    "kind": object,
    "direction": object,
    "markers_in_set": int,
    "measured_in_set": int,
    "markers": int,
    "measured": int,
    "fold_enrichment": float,
    "p_value": float,
    "feature_ids": object,
}


def enrich(markers: dict[str, Array], sets: StructureSets) -> dict[str, Array]:
    """Test each set against the markers of each direction by Fisher's one-sided test. The best come first."""
    if "highest_in" in markers:
        directions = "highest in " + markers["highest_in"]
    else:
        directions = np.where(markers["slope"] > 0, "rising", "falling").astype(object)
    is_marker = markers["q_value"] < SIGNIFICANCE
    rows = []
    for kind, name, background, members in (*_classes(markers), *_user_sets(markers, sets)):
        measured, in_set = background.sum(), members.sum()
        for direction in sorted(set(directions[is_marker & background])) if in_set >= FEWEST_MEMBERS else ():
            chosen = is_marker & background & (directions == direction)
            count, hits = chosen.sum(), (chosen & members).sum()
            ratio, p = hits * measured / (count * in_set), hypergeom.sf(hits - 1, measured, in_set, count)
            ids = ";".join(markers["feature_id"][chosen & members])
            rows.append((name, kind, direction, hits, in_set, count, measured, ratio, p, ids))
    rows.sort(key=lambda row: row[-2])
    table: dict[str, Array] = {
        name: np.array([row[index] for row in rows], kind) for index, (name, kind) in enumerate(_TYPES.items())
    }
    feature_ids = table.pop("feature_ids")
    return table | {"q_value": q_values(table["p_value"]), "feature_ids": feature_ids}


def _classes(markers: dict[str, Array]) -> Iterator[tuple[str, str, BoolArray, BoolArray]]:
    """Each predicted class as (kind, name, background, members). Any compound with a formula has predictions."""
    background = markers["formula"] != ""
    members: dict[str, BoolArray] = defaultdict(lambda: np.zeros(len(background), bool))
    for row, cell in enumerate(markers["classes"]):
        for name, probability in _CLASS.findall(cell):
            members[name][row] = float(probability) >= CREDIBLE
    for name, mask in members.items():
        yield "class", name, background, mask & background


def _user_sets(markers: dict[str, Array], sets: StructureSets) -> Iterator[tuple[str, str, BoolArray, BoolArray]]:
    """Each of the user's sets, likewise. A structure counts once, by the compound that is most confidently it."""
    skeletons = texts(key[:SKELETON_LENGTH] for key in markers["inchikey"])
    credible = np.flatnonzero((markers["confidence"] >= CREDIBLE) & (skeletons != ""))
    credible = credible[np.lexsort([markers["mz"][credible], -markers["confidence"][credible]])]
    row_of = {skeletons[row]: row for row in credible[::-1]}
    background = np.zeros(len(skeletons), bool)
    background[list(row_of.values())] = True
    for name, structures in sets.items():
        members = np.zeros(len(skeletons), bool)
        members[[row_of[key] for key in structures & row_of.keys()]] = True
        yield "given", name, background, members
