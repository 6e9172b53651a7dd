"""Contaminants: a feature that is a polymer or a salt cluster is not the metabolite or drug that has its mass."""

from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Self, override

import numpy as np
from rdkit import Chem

from metaid.core.columns import TextArray, texts
from metaid.rank.evidence.base import EvidenceKind
from metaid.rank.evidence.run import Relations, Run, join_some
from metaid.related.contaminants import FAMILIES, Contaminants, find_contaminants
from metaid.related.ions import Roles

_PROBABILITY = 0.99  # that a feature is the contaminant that it was recognised as


class ContaminantEvidence(EvidenceKind):
    """It adds nothing to scores. It names the contaminants, and takes the confidence from hits that are none."""

    columns = ()

    @override
    @classmethod
    def revise(cls, run: Run) -> Run:
        relations = run.relations or Relations.none(len(run.features), len(run.hypotheses))
        roles = relations.roles.take(np.arange(len(run.features)))  # a copy
        found = find_contaminants(run.features.signs, np.unique(run.features.method, return_inverse=True)[1])
        found = _add_other_ions(found, roles, run.features.method)
        hits = zip(run.best.smiles[found.feature], found.family, strict=True)
        hit_fits = np.array([_contains(smiles, FAMILIES[family].smarts) for smiles, family in hits], bool)

        # A lone compound whose hit explains its glycol chain, as that of a drug may, is just that compound.
        named = found.take(~hit_fits | (found.series != "") | (found.formula != ""))
        descriptions = zip(named.name, named.series, strict=True)
        roles.contaminant[named.feature] = texts(
            f"{name} ({series})" if series else name for name, series in descriptions
        )

        refuted = found.take(~hit_fits)
        roles.elsewhere[refuted.feature] = np.maximum(roles.elsewhere[refuted.feature], _PROBABILITY)
        plain = refuted.take((refuted.formula != "") & np.isin(refuted.feature, run.hypotheses.feature))
        roles.formula[plain.feature], roles.adduct[plain.feature] = plain.formula, plain.adduct
        confidence = run.best.confidence.copy()
        confidence[refuted.feature] *= 1 - _PROBABILITY
        return replace(run, best=replace(run.best, confidence=confidence), relations=replace(relations, roles=roles))

    @override
    @classmethod
    def fit(cls, run: Run) -> Self | None:
        return cls(run.relations.roles.contaminant) if run.relations and run.relations.roles.contaminant.any() else None

    def __init__(self, descriptions: TextArray) -> None:
        counts = Counter(text.partition(" (")[0] for text in descriptions if text)
        self.summary = "contaminants", join_some([f"{name} ({count:,})" for name, count in counts.most_common()])


def _add_other_ions(found: Contaminants, roles: Roles, method: TextArray) -> Contaminants:
    """With the other ions of each contaminant, such as a sodium adduct that gives no fragments.

    If one ion of a group is the plain polymer, the others take its name and formula, with an unknown adduct.
    """
    is_plain = found.formula != ""
    compounds = [(method[feature], roles.group[feature]) for feature in found.feature]
    row_of = {compounds[row]: row for row in np.argsort(is_plain, kind="stable")}
    grouped = np.setdiff1d(np.flatnonzero(roles.group != ""), found.feature[is_plain])
    rows = np.array([row_of.get((method[feature], roles.group[feature]), -1) for feature in grouped], np.int64)
    others = found.take(rows[rows >= 0])
    others = replace(others, feature=grouped[rows >= 0], adduct=texts([""] * len(others)))
    return Contaminants.concatenate([found.take(~np.isin(found.feature, others.feature)), others])


def _contains(smiles: str, smarts: str) -> bool:
    molecule = Chem.MolFromSmiles(smiles) if smiles and smarts else None
    return molecule is not None and molecule.HasSubstructMatch(_pattern(smarts))


@cache
def _pattern(smarts: str) -> Chem.Mol:
    return Chem.MolFromSmarts(smarts)
