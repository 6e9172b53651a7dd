"""Ions of one compound settle each other's formula and adduct, and show which features are no compounds at all."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.chem.formula import format_formula
from metaid.core.columns import Array, Table, best_of_each, pair_numbers, texts
from metaid.related.links import ADDUCT, FRAGMENT, KINDS, LABELS, Links
from metaid.related.odds import find_links
from metaid.related.run import Run
from metaid.related.similar import Edges

_BELIEVED = 0.5
_MOST_SUPPORT = 200.0  # keeps its exponential finite
_TABLE_ODDS = 50.0  # for the adduct that a feature table names


@dataclass(frozen=True)
class Roles(Table):
    """One row for each feature."""

    group: Array  # text: for ions of one compound, the id of the first of them
    relation: Array  # text, such as "isotope M+1 of 17"
    formula: Array  # text: the compound's, where the feature is none of its own hypotheses
    adduct: Array  # text: likewise
    elsewhere: Array  # float32: the probability of that

    @classmethod
    def none(cls, count: int) -> Self:
        group, relation, formula, adduct = (texts([""] * count) for _ in range(4))
        return cls(group, relation, formula, adduct, np.zeros(count, np.float32))


def settle_ions(run: Run) -> tuple[Array, Roles, Edges]:
    """The log factor by which the other features support each reading; each feature's role; and the believed links."""
    readings, (links, odds) = run.readings, find_links(run)
    # A state is a reading, or an ion that only a link suggests.
    unlisted = np.flatnonzero(links.reading < 0)
    keys = np.column_stack([links.child, links.label, np.rint(links.mz * 1e5)])[unlisted]
    _, first, number = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    state = links.reading.copy()
    state[unlisted] = len(readings) + number
    feature = np.r_[readings.feature, links.child[unlisted[first]]]
    before = np.maximum(np.r_[readings.probability, links.probability[unlisted[first]]], 1e-30)
    parent_ion = len(LABELS) + np.unique(readings.adduct, return_inverse=True)[1][links.parent]
    to_child = _gather(state, np.where(links.kind == FRAGMENT, 0, parent_ion), links, odds, before, run)
    to_parent = _gather_back(links.take(unlisted), odds[unlisted], before)
    support = (to_child + to_parent).astype(np.float64)  # with no links, these count in whole numbers
    if run.table:
        adducts = np.r_[readings.adduct, LABELS[links.label[unlisted[first]]]]
        support += np.log(_TABLE_ODDS) * ((adducts == run.table.adduct[feature]) & (adducts != ""))
    # A suggested ion has no probability but what links give it.
    after = before * np.exp(np.minimum(support, _MOST_SUPPORT))
    after[len(readings) :] *= -np.expm1(-to_child[len(readings) :])
    after /= np.bincount(feature, after)[feature]
    belief = after[state] * odds / (before[state] + odds)
    roles, edges = _describe(run, links, state, after, belief)
    roles.elsewhere[:] = np.bincount(feature[len(readings) :], after[len(readings) :], len(roles))
    return support[: len(readings)], roles, edges


def _gather(state: Array, ion: Array, links: Links, odds: Array, before: Array, run: Run) -> Array:
    """Each state's log support from its parents. A feature's readings add up, and one ion picked twice counts once."""
    keys = np.column_stack([state, ion, run.readings.feature[links.parent]])
    keys, number = np.unique(keys, return_inverse=True, axis=0)
    sums = np.bincount(number, odds, len(keys))
    best = best_of_each(sums, keys[:, 0], keys[:, 1])
    return np.bincount(keys[best, 0], np.log1p(sums[best] / before[keys[best, 0]]), len(before))


def _gather_back(links: Links, odds: Array, before: Array) -> Array:
    """Each reading's log support from children that have no such reading of their own: the best of each label."""
    best = best_of_each(odds, links.parent, links.label)
    return np.bincount(links.parent[best], np.log1p(odds[best] / before[links.parent[best]]), len(before))


def _describe(run: Run, links: Links, state: Array, after: Array, belief: Array) -> tuple[Roles, Edges]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    readings, count = run.readings, len(run.rt_s)
    first = readings.feature[links.parent]
    # The parent must be believed too, though not in every atom: its other formulas may give the same link.
    pair = np.unique(np.column_stack([first, state]), return_inverse=True, axis=0)[1]
    belief = np.minimum(belief, np.bincount(pair, after[links.parent])[pair])
    pair = np.unique(np.column_stack([first, links.child, links.label]), return_inverse=True, axis=0)[1]
    distinct = best_of_each(belief, pair, state)
    total = np.minimum(np.bincount(pair[distinct], belief[distinct])[pair], 1)
    kept = best_of_each(after[links.parent] * belief, pair)
    kept = kept[total[kept] >= _BELIEVED]
    roles = Roles.none(count)
    component = connected_components(coo_array((kept + 1, (first[kept], links.child[kept])), (count, count)), False)[1]
    _, leader, sizes = np.unique(component, return_index=True, return_counts=True)
    roles.group[sizes[component] > 1] = run.feature_id[leader[component]][sizes[component] > 1]
    for link in kept[best_of_each(total[kept], links.child[kept])].tolist():
        child, parent, kind, label = links.child[link], links.parent[link], links.kind[link], LABELS[links.label[link]]
        name = run.feature_id[first[link]]
        if kind == ADDUCT:
            roles.relation[child] = f"same compound as {name}"
        else:
            roles.relation[child] = " ".join([KINDS[kind], *label.split()[:1], "of", name])
        if links.reading[link] < 0 and kind != FRAGMENT:
            roles.formula[child] = format_formula(readings.formula[parent])
            roles.adduct[child] = label if kind == ADDUCT else readings.adduct[parent]
    kept = kept[best_of_each(total[kept], pair_numbers(first, links.child)[kept])]
    kinds, strength = texts(KINDS)[links.kind[kept]], total[kept].astype(np.float32)
    return roles, Edges(first[kept], links.child[kept], kinds, LABELS[links.label[kept]], strength)
