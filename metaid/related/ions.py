"""Ions of one compound settle each other's formula and adduct, and show which features are not compounds themselves.

Each feature is in exactly one state. A state is either one of the feature's own ion hypotheses (a formula and an
adduct), or an ion that only a link suggests, such as an isotope peak or a dimer of another feature's molecule. A link
multiplies the probability of its child's state by `1 + odds / prior`, which for a single link adds its odds to the
prior. The states of each feature are then scaled to add up to one. Links that are more likely real than not join their
features into groups.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.chem.formula import format_formula
from metaid.core.columns import FloatArray, IntArray, Table, TextArray, best_of_each, pair_numbers, texts
from metaid.related.links import ADDUCT, FRAGMENT, KINDS, LABELS, Links
from metaid.related.odds import find_links
from metaid.related.run import IonHypotheses, RunFeatures
from metaid.related.similar import Edges

_LEAST_LINK_PROBABILITY = 0.5  # for a link to be reported
_LEAST_PRIOR = 1e-30  # odds are divided by the prior
_MOST_SUPPORT = 200.0  # keeps the exponential of a log support finite
_TABLE_ADDUCT_ODDS = 50.0  # in favour of the adduct that a feature table names
_MZ_STEPS_PER_DA = 1e5  # suggested ions are the same if their computed m/z round to the same step


@dataclass(frozen=True)
class Roles(Table):
    """One row for each feature: how it relates to the other ions of its compound. Text is empty if it does not."""

    group: TextArray  # equal for the ions of one compound: the id of the first of them
    relation: TextArray  # such as "isotope M+1 of 17"
    formula: TextArray  # the compound's formula, if the feature is an ion that is not among its own hypotheses
    adduct: TextArray  # the adduct that goes with `formula`
    elsewhere: FloatArray  # float32: the probability that the feature is none of its own hypotheses

    @classmethod
    def none(cls, count: int) -> Self:
        """The roles of `count` features that are all unrelated."""
        group, relation, formula, adduct = (texts([""] * count) for _ in range(4))
        return cls(group, relation, formula, adduct, np.zeros(count, np.float32))


@dataclass(frozen=True)
class _States(Table):
    """One row for each state: first the run's hypotheses in their order, and then the ions that only links suggest."""

    feature: IntArray
    label: TextArray  # the adduct of a hypothesis, or the link's label for a suggested ion
    prior: FloatArray  # the probability before other features are considered


@dataclass(frozen=True)
class _WeighedLinks(Table):
    """Links with their odds, and with the feature and the state that each refers to."""

    links: Links
    odds: FloatArray
    parent_feature: IntArray  # a row of the features
    child_state: IntArray  # a row of the states


def settle_ions(run: RunFeatures) -> tuple[FloatArray, Roles, Edges]:
    """Find the features that are ions of one compound.

    Returns the logarithm of the factor by which other features support each hypothesis, the role of each feature, and
    an edge for each pair of features that is probably one compound.
    """
    hypotheses = run.hypotheses
    links, odds = find_links(run)
    states, child_state = _list_states(hypotheses, links)
    weighed = _WeighedLinks(links, odds, hypotheses.feature[links.parent], child_state)
    suggested = slice(len(hypotheses), None)

    from_parents = _support_from_parents(weighed, states, hypotheses)
    from_children = _support_from_children(weighed, states)
    support = (from_parents + from_children).astype(np.float64)  # np.bincount gives integers if there are no links
    if run.table:
        is_named = (states.label == run.table.adduct[states.feature]) & (states.label != "")
        support += np.log(_TABLE_ADDUCT_ODDS) * is_named

    posterior = states.prior * np.exp(np.minimum(support, _MOST_SUPPORT))
    # A suggested ion has only the probability that links give it, so the share of its prior is taken off again.
    posterior[suggested] *= -np.expm1(-from_parents[suggested])
    posterior /= np.bincount(states.feature, posterior)[states.feature]

    accepted, probability = _accept_links(weighed, states, posterior)
    roles = _assign_roles(run, accepted, probability)
    roles.elsewhere[:] = np.bincount(states.feature[suggested], posterior[suggested], len(roles))
    return support[: len(hypotheses)], roles, _edges(accepted, probability)


def _list_states(hypotheses: IonHypotheses, links: Links) -> tuple[_States, IntArray]:
    """The states of all features, and for each link the row of the state that it gives to its child."""
    unlisted = links.take(~links.is_listed)
    keys = np.column_stack([unlisted.child, unlisted.label, np.rint(unlisted.mz * _MZ_STEPS_PER_DA)])
    _, first_link, ion_number = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    suggested = unlisted.take(first_link)
    states = _States(
        feature=np.r_[hypotheses.feature, suggested.child],
        label=np.r_[hypotheses.adduct, LABELS[suggested.label]],
        prior=np.maximum(np.r_[hypotheses.probability, suggested.probability], _LEAST_PRIOR),
    )
    child_state = links.child_hypothesis.copy()
    child_state[~links.is_listed] = len(hypotheses) + ion_number
    return states, child_state


def _support_from_parents(weighed: _WeighedLinks, states: _States, hypotheses: IonHypotheses) -> FloatArray:
    """The log support of each state from the links that lead to it.

    Each adduct among the parents is separate evidence. All the parents of an in-source fragment count as one adduct.
    """
    links = weighed.links
    _, adduct_number = np.unique(hypotheses.adduct, return_inverse=True)
    parent_adduct = np.where(links.kind == FRAGMENT, -1, adduct_number[links.parent])

    # The hypotheses of one parent feature are alternatives, so their odds add up.
    keys = np.column_stack([weighed.child_state, parent_adduct, weighed.parent_feature])
    distinct_keys, key_row = np.unique(keys, return_inverse=True, axis=0)
    odds = np.bincount(key_row, weighed.odds, len(distinct_keys))
    state, adduct, _ = distinct_keys.T

    # Two parent features with the same adduct are one ion that was picked twice, so only the better one counts.
    best = best_of_each(odds, state, adduct)
    return _log_support(states, state[best], odds[best])


def _support_from_children(weighed: _WeighedLinks, states: _States) -> FloatArray:
    """The log support of each state from the links of which it is the parent: the best link of each label.

    A link between two hypotheses is left out, since it is also found in the other direction.
    """
    unlisted = weighed.take(~weighed.links.is_listed)
    best = best_of_each(unlisted.odds, unlisted.links.parent, unlisted.links.label)
    return _log_support(states, unlisted.links.parent[best], unlisted.odds[best])


def _log_support(states: _States, rows: IntArray, odds: FloatArray) -> FloatArray:
    """For each state, the logarithm of the product of `1 + odds / prior` over its entries in `rows`."""
    return np.bincount(rows, np.log1p(odds / states.prior[rows]), len(states))


def _accept_links(weighed: _WeighedLinks, states: _States, posterior: FloatArray) -> tuple[_WeighedLinks, FloatArray]:
    """One link for each probable relation, and the probability of that relation.

    A relation is a parent feature, a child and a label. It has a link for each formula that explains it.
    """
    links, state, odds = weighed.links, weighed.child_state, weighed.odds
    parent_posterior = posterior[links.parent]

    # A link is real if its child is in that state, and is so because of the link rather than by its prior.
    link_probability = posterior[state] * odds / (states.prior[state] + odds)
    # The parent must be probable too, though not in every atom: its other formulas may lead to the same state.
    same_ends = _number_combinations(weighed.parent_feature, state)
    link_probability = np.minimum(link_probability, np.bincount(same_ends, parent_posterior)[same_ends])

    # The states of a child are alternatives, so a relation's probability is the sum of the best link to each.
    relation = _number_combinations(weighed.parent_feature, links.child, links.label)
    best_to_state = best_of_each(link_probability, relation, state)
    totals = np.bincount(relation[best_to_state], link_probability[best_to_state])
    relation_probability = np.minimum(totals[relation], 1)

    best = best_of_each(parent_posterior * link_probability, relation)
    accepted = best[relation_probability[best] >= _LEAST_LINK_PROBABILITY]
    return weighed.take(accepted), relation_probability[accepted]


def _number_combinations(*columns: IntArray) -> IntArray:
    """A number for each row, which is equal for rows that agree in all the columns."""
    return np.unique(np.column_stack(columns), return_inverse=True, axis=0)[1]


def _assign_roles(run: RunFeatures, accepted: _WeighedLinks, probability: FloatArray) -> Roles:
    """Group the linked features, and describe each child by its most probable link. `elsewhere` is left at zero."""
    hypotheses = run.hypotheses
    roles = Roles.none(len(run.feature_id))
    roles.group[:] = _group_ids(run.feature_id, accepted.parent_feature, accepted.links.child)
    links = accepted.links.take(best_of_each(probability, accepted.links.child))
    rows = zip(links.parent, links.child, links.kind, LABELS[links.label], links.is_listed, strict=True)
    for parent, child, kind, label, is_listed in rows:
        roles.relation[child] = _describe_relation(kind, label, run.feature_id[hypotheses.feature[parent]])
        if not is_listed and kind != FRAGMENT:
            roles.formula[child] = format_formula(hypotheses.formula[parent])
            roles.adduct[child] = label if kind == ADDUCT else hypotheses.adduct[parent]
    return roles


def _group_ids(feature_id: TextArray, first: IntArray, second: IntArray) -> TextArray:
    """For each feature, the id of the first feature that pairs connect it to; empty for a feature that is alone."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(feature_id)
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    _, component = connected_components(graph, directed=False)
    _, first_member, sizes = np.unique(component, return_index=True, return_counts=True)
    return np.where(sizes[component] > 1, feature_id[first_member[component]], "")


def _describe_relation(kind: int, label: str, parent_id: str) -> str:
    if kind == ADDUCT:
        return f"same compound as {parent_id}"
    if kind == FRAGMENT:
        return f"{KINDS[kind]} of {parent_id}"
    peak = label.split()[0]  # "M+2" without the elements that cause it
    return f"{KINDS[kind]} {peak} of {parent_id}"


def _edges(accepted: _WeighedLinks, probability: FloatArray) -> Edges:
    """One edge for each pair of linked features, from its most probable link in either direction."""
    best = best_of_each(probability, pair_numbers(accepted.parent_feature, accepted.links.child))
    links = accepted.links.take(best)
    return Edges(
        first=accepted.parent_feature[best],
        second=links.child,
        kind=texts(KINDS)[links.kind],
        label=LABELS[links.label],
        strength=probability[best].astype(np.float32),
    )
