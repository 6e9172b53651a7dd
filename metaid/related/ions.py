"""What follows for each feature from the compounds of a run: its formula, its adduct and its relation to the others.

A member of a compound is in one of two kinds of state. Either it is one of its own hypotheses, such as [M+Na]+ of the
compound's formula, which then gains support. Or it is an ion that the formula search does not try, such as an isotope
peak, a dimer or an in-source fragment. Its own hypotheses and hits are then wrong, and it takes the compound's formula.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.chem.formula import ELEMENTS, format_formula
from metaid.core.columns import FloatArray, IntArray, Table, TextArray, texts
from metaid.fragtree.search.settings import ADDUCT_SHARES
from metaid.related.compounds import Compound, find_compounds
from metaid.related.links import ADDUCT, FRAGMENT, KINDS, LABELS, Links
from metaid.related.odds import find_links
from metaid.related.run import IonHypotheses, RunFeatures
from metaid.related.similar import Edges
from metaid.spectra.cosine import TOLERANCE_DA

_LEAST_PROBABILITY = 1e-30  # keeps the logarithm of a probability finite
_MOST_CERTAIN = 0.9999  # that a feature is an ion of a compound
_TABLE_ADDUCT_ODDS = 50.0  # in favour of the adduct that a feature table names
_LOSSES = {
    "[M+H-NH3]+": "ammonia",
    "[M+H-NH3-H2O]+": "ammonia and water",
    "[M+H-H2O]+": "water",
    "[M+H-2H2O]+": "two waters",
    "[M-H-H2O]-": "water",
}


@dataclass(frozen=True)
class Roles(Table):
    """One row for each feature: what the rest of the run shows it to be. Text is empty where it shows nothing."""

    group: TextArray  # equal for the ions of one compound: the id of the one with the commonest adduct
    relation: TextArray  # such as "isotope M+1 of 17"
    formula: TextArray  # the compound's formula, if the feature is an ion that is not among its own hypotheses
    adduct: TextArray  # the adduct that goes with `formula`
    elsewhere: FloatArray  # float32: the probability that the feature is none of its own hypotheses
    contaminant: TextArray  # such as "ethoxylate (series of 7, 44.026 apart)"

    @classmethod
    def none(cls, count: int) -> Self:
        """The roles of `count` features that are all unrelated."""
        group, relation, formula, adduct, contaminant = (texts([""] * count) for _ in range(5))
        return cls(group, relation, formula, adduct, np.zeros(count, np.float32), contaminant)


@dataclass(frozen=True)
class SettledIons:
    """The ions of all the compounds of a run."""

    support: FloatArray  # for each hypothesis, the log of the factor by which other ions favour it
    roles: Roles
    edges: Edges  # from each main ion to its members, and from members to their isotope peaks
    # For each compound, the hypotheses that have its formula: the main ion's, and those of members that have one.
    shared: list[IntArray]


def settle_ions(run: RunFeatures) -> SettledIons:
    """Find the features that are ions of one compound."""
    own = run.hypotheses.probability
    named = _table_odds(run, run.hypotheses.feature, run.hypotheses.adduct)
    prior = (
        own
        * named
        / np.maximum(np.bincount(run.hypotheses.feature, own * named), _LEAST_PROBABILITY)[run.hypotheses.feature]
    )
    run = replace(run, hypotheses=replace(run.hypotheses, probability=prior))
    links, odds = find_links(run)
    odds *= np.where(links.is_listed, 1, _table_odds(run, links.child, LABELS[links.label]))
    compounds = list(find_compounds(run, links, odds))

    roles = Roles.none(len(run.feature_id))
    posterior, roles.elsewhere[:] = _update_hypotheses(run, links, compounds)
    for compound in compounds:
        _assign_roles(run, compound, links.take(compound.members.link), roles)
    support = np.log(named * np.maximum(posterior, _LEAST_PROBABILITY) / np.maximum(prior, _LEAST_PROBABILITY))
    members = [links.child_hypothesis[compound.members.link] for compound in compounds]
    shared = [np.r_[one.hypothesis, rows[rows >= 0]] for one, rows in zip(compounds, members, strict=True)]
    return SettledIons(support, roles, _edges(run, links, compounds), shared)


def _table_odds(run: RunFeatures, feature: IntArray, adduct: TextArray) -> FloatArray:
    """The factor by which the feature table favours each of some features' adducts."""
    if not run.table:
        return np.ones(len(feature))
    return np.where((adduct == run.table.adduct[feature]) & (adduct != ""), _TABLE_ADDUCT_ODDS, 1.0)


def _update_hypotheses(run: RunFeatures, links: Links, compounds: list[Compound]) -> tuple[FloatArray, FloatArray]:
    """The probability of each hypothesis among its feature's own, and for each feature that it is none of them."""
    hypotheses, count = run.hypotheses, len(run.feature_id)
    states = links.take(np.concatenate([np.zeros(0, np.int64), *(one.links for one in compounds)]))
    probability = _MOST_CERTAIN * np.concatenate([[], *(one.link_posterior for one in compounds)])
    is_listed = states.is_listed
    alone = np.maximum(1 - np.bincount(states.child, probability, count), 1 - _MOST_CERTAIN)
    elsewhere = np.minimum(np.bincount(states.child[~is_listed], probability[~is_listed], count), _MOST_CERTAIN)
    posterior = hypotheses.probability * alone[hypotheses.feature]
    posterior += np.bincount(states.child_hypothesis[is_listed], probability[is_listed], len(hypotheses))
    posterior /= 1 - elsewhere[hypotheses.feature]
    for compound in compounds:
        posterior[compound.hypotheses] = compound.posterior
    return posterior, elsewhere


def _assign_roles(run: RunFeatures, compound: Compound, members: Links, roles: Roles) -> None:
    """Fill in the roles of one compound's features, from the links to its members."""
    hypotheses, ids = run.hypotheses, run.feature_id
    adducts = {compound.main: hypotheses.adduct[compound.hypothesis]}
    adducts |= dict(
        zip(members.child[members.is_listed].tolist(), LABELS[members.label[members.is_listed]], strict=True)
    )
    # The compound goes by its commonest adduct, whichever ion led to it.
    named = max(adducts, key=lambda feature: ADDUCT_SHARES.get(parse_adduct(adducts[feature]), 0))
    roles.group[compound.main] = roles.group[members.child] = ids[named]
    roles.relation[compound.main] = f"{_describe_adduct(adducts[compound.main])} {ids[named]}"

    parents = hypotheses.feature[members.parent].tolist()
    for row, (parent, child) in enumerate(zip(parents, members.child.tolist(), strict=True)):
        kind, label = members.kind[row], LABELS[members.label[row]]
        if kind == ADDUCT:
            adducts[child], relation = label, f"{_describe_adduct(label)} {ids[named]}"
        elif kind == FRAGMENT:
            adducts[child] = _name_fragment(hypotheses, compound, members.mz[row])
            relation = f"{KINDS[kind]} of {ids[parent]}"
        else:  # its parent has an adduct by now, since the isotope peaks of members come after the members
            peak = label.split()[0]  # "M+2" without the elements that cause it
            adducts[child], relation = adducts[parent], f"{KINDS[kind]} {peak} of {ids[parent]}"
        roles.relation[child] = relation
        if not members.is_listed[row]:
            roles.formula[child] = format_formula(hypotheses.formula[compound.hypothesis])
            roles.adduct[child] = adducts[child]
    roles.relation[named] = ""


def _name_fragment(hypotheses: IonHypotheses, compound: Compound, mz: float) -> str:
    """An in-source fragment as an adduct, such as `[M-C2H4NO]+`; empty if the compound's own tree does not have it."""
    row = compound.hypothesis
    errors_da = np.abs(hypotheses.fragment_mz[row] - mz)
    if errors_da.min(initial=np.inf) > TOLERANCE_DA:
        return ""
    change = hypotheses.fragment_formula[row][errors_da.argmin()] - hypotheses.formula[row]
    counts = sorted((element, count) for element, count in zip(ELEMENTS, change.tolist(), strict=True) if count)
    return Adduct(1, tuple(counts), parse_adduct(hypotheses.adduct[row]).charge).name


def _describe_adduct(label: str) -> str:
    """The words that come before the id of an adduct's compound."""
    if label in _LOSSES:
        return f"loss of {_LOSSES[label]} from"
    return "dimer of" if parse_adduct(label).multiplier > 1 else "same compound as"


def _edges(run: RunFeatures, links: Links, compounds: list[Compound]) -> Edges:
    """One edge for each member of a compound."""
    members = links.take(np.concatenate([np.zeros(0, np.int64), *(one.members.link for one in compounds)]))
    return Edges(
        first=run.hypotheses.feature[members.parent],
        second=members.child,
        kind=texts(KINDS)[members.kind],
        label=LABELS[members.label],
        strength=np.concatenate([[], *(one.members.probability for one in compounds)]).astype(np.float32),
    )
