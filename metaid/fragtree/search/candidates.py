"""From a precursor's mass to a short list of formulas and adducts, under a budget of work that is counted, not timed.

Candidates come from three places: enumeration over the likeliest heteroatoms, the known formulas, and bottom-up sums
of a familiar fragment and a familiar loss. Plausibility cuts them to thousands, and familiar peaks to the few that get
a tree.
"""

import math
from dataclasses import dataclass

import numpy as np

from metaid.chem.adduct import Adduct
from metaid.chem.formula import ELECTRON_MASS, H, N
from metaid.core.columns import Array, Table
from metaid.core.jit import jit
from metaid.fragtree.search.prior import FormulaPrior, keep_molecules
from metaid.fragtree.search.query import Query
from metaid.fragtree.search.settings import OFTEN_ASSUMED, PROTONATED
from metaid.fragtree.trees.accuracy import SDS_IN_TOLERANCE
from metaid.fragtree.trees.decompose import decompose
from metaid.fragtree.trees.keys import UNITS, contains, half_bonds, masses_of, pack, unpack
from metaid.fragtree.trees.tables import FormulaCounts, ScoringTables

# The budget: formulas for each adduct; candidates held against the peaks; ions that get a tree; and the heteroatom
# parts of all those ions together, which is what decomposing the peaks costs.
_MAX_ENUMERATED, _MAX_SCREENED, _MAX_IONS, _MAX_TREE_PARTS = 40_000, 2500, 20, 100_000
_BOTTOM_UP_PEAKS, _BOTTOM_UP_PAIRS = 20, 2000

# Log odds. What an input states is wrong for about one feature in twenty (adducts) or in a few hundred (formulas).
_STATED_ADDUCT, _STATED_FORMULA, _UNUSUAL_ADDUCT = 3.0, 6.0, -3.0
_KNOWN, _PER_FAMILIARITY, _PER_EVIDENCE = 1.0, 0.5, 1.2
_STATED_WINDOWS = 4  # how much further from the precursor a stated formula may lie


@dataclass(frozen=True)
class Candidates(Table):
    molecule: Array  # keys
    adduct: Array  # a place in the query's adducts
    ion: Array  # keys
    error_da: Array  # of the precursor
    prior: Array  # (candidates, 4): see `FormulaPrior.assess`
    given: Array  # log odds from what the ranker does not see: the isotope pattern, and what the input states
    evidence: Array  # from familiar fragments and losses


@dataclass(frozen=True)
class _Matches:
    """For each peak, the stretch of a table that has its mass, or that of its loss."""

    table: FormulaCounts
    start: Array
    stop: Array

    @classmethod
    def of(cls, table: FormulaCounts, mass: Array, tolerance_da: Array) -> _Matches:
        return cls(
            table, table.masses.searchsorted(mass - tolerance_da), table.masses.searchsorted(mass + tolerance_da)
        )


def list_candidates(query: Query, tables: ScoringTables, prior: FormulaPrior, limits: tuple[int, ...]) -> Candidates:
    """The short list, best first."""
    if query.formula_binds:
        return _assess(query, [_stated_molecules(query, adduct) for adduct in query.adducts], prior)
    peaks = query.peaks
    fragments = _Matches.of(tables.fragments(peaks.polarity), peaks.mass, peaks.tolerance_da)
    losses = _Matches.of(tables.root_losses, peaks.mass[0] - peaks.mass, peaks.tolerance_da + query.window_da)
    ions = _bottom_up(query, fragments, losses)
    found = [_find_molecules(query, adduct, prior, limits, ions) for adduct in query.adducts]
    candidates = _assess(query, found, prior)
    odds = _prior_odds(query, candidates)
    if query.stated_formula:  # however odd it is, the ranker shall judge it
        odds[np.isin(candidates.molecule, (query.stated_formula, query.stated_formula - UNITS[H]))] += 1000
    kept = np.argsort(-odds, kind="stable")[:_MAX_SCREENED]
    candidates, odds = candidates.take(kept), odds[kept]
    ions, ion_of = np.unique(candidates.ion, return_inverse=True)
    candidates.evidence[:] = _weigh_evidence(query, ions, fragments, losses)[ion_of]
    order = np.argsort(-(odds + _PER_EVIDENCE * candidates.evidence), kind="stable")
    return candidates.take(_within_budget(candidates, order))


def _find_molecules(query: Query, adduct: Adduct, prior: FormulaPrior, limits: tuple[int, ...], ions: Array) -> Array:
    """Distinct keys."""
    low, high = (adduct.molecule_mass(query.precursor_mz + sign * query.window_da) for sign in (-1, 1))
    if high <= 0:
        return ions[:0]
    ceiling = int(pack(np.array(limits)))
    found = np.empty(_MAX_ENUMERATED + len(ions), np.int64)
    count = decompose(*prior.likely_parts(high, limits), low, high, ceiling, found[:_MAX_ENUMERATED])
    if adduct.multiplier == 1:
        summed = ions - pack(adduct.vector)
        summed = summed[np.abs(masses_of(summed) - low) < 2]  # an ion without the adduct's atoms leaves a wild mass
        found[count : count + len(summed)] = summed
        count += len(summed)
    known = prior.known.keys[slice(*prior.known.masses.searchsorted((low, high)))]
    known = known[(unpack(known) <= limits).all(axis=1)]
    keys = np.sort(
        np.concatenate((found[: keep_molecules(found, count, ceiling)], known, _stated_molecules(query, adduct)))
    )
    return keys[np.concatenate(([True], keys[1:] != keys[:-1]))[: len(keys)]]


def stated_keys(query: Query, adduct: Adduct) -> list[int]:
    """The stated formula; and for a permanent cation, the molecule under whose [M+H]+ it is searched."""
    key = query.stated_formula
    if not key:
        return []
    if half_bonds(key) % 2 == 0:
        return [key]
    if adduct == PROTONATED:
        return [key - int(UNITS[H])] + [key] * (not query.names_cations)
    return [key] * (bool(adduct.change) or adduct.polarity < 0)


def _stated_molecules(query: Query, adduct: Adduct) -> Array:
    keys = np.array(stated_keys(query, adduct), np.int64)
    error_da = adduct.multiplier * (masses_of(keys) - adduct.molecule_mass(query.precursor_mz))
    return keys[np.abs(error_da) <= _STATED_WINDOWS * query.window_da]


def _assess(query: Query, found: list[Array], prior: FormulaPrior) -> Candidates:
    """`found` holds the molecules of each adduct."""
    ions, given = [], []
    for adduct, keys in zip(query.adducts, found, strict=True):
        ions.append(adduct.multiplier * keys + pack(adduct.vector))
        odds = _STATED_ADDUCT * (adduct == query.stated_adduct and adduct in OFTEN_ASSUMED)
        given.append(np.full(len(keys), odds + _UNUSUAL_ADDUCT * (adduct not in query.shares)))
        for key in stated_keys(query, adduct):
            given[-1][keys == key] += _STATED_FORMULA
    molecule, ion = np.concatenate(found), np.concatenate(ions)
    error_da = query.precursor_mz + query.peaks.polarity * ELECTRON_MASS - masses_of(ion)
    terms = prior.assess(molecule)
    adduct_of = np.repeat(np.arange(len(found)), [len(keys) for keys in found])
    candidates = Candidates(molecule, adduct_of, ion, error_da, terms, np.concatenate(given), np.zeros(len(ion)))
    # A count that ran over or under its bits, as when a molecule without oxygen loses water, gives a wild mass.
    if not (fits := np.abs(error_da) <= min(_STATED_WINDOWS * query.window_da, query.window_da + 0.4)).all():
        candidates = candidates.take(fits)
    if query.pattern:
        candidates.given[:] += query.pattern.score(unpack(candidates.ion))
    return candidates


def _prior_odds(query: Query, candidates: Candidates) -> Array:
    """All that is known of a candidate before its fragments are looked at."""
    shares = np.log([query.shares.get(adduct, 1.0) for adduct in query.adducts])
    known = _KNOWN * (candidates.prior[:, 3] > 0)
    misfit = 2.5 * np.log1p((candidates.error_da / query.precursor_sd_da) ** 2 / 4)
    return (
        candidates.prior @ (1, 1, 1, _PER_FAMILIARITY) + known + candidates.given + shares[candidates.adduct] - misfit
    )


def _within_budget(candidates: Candidates, order: Array) -> list[int]:
    """The rows of the best ions. An ion's further readings cost no tree, so they come along."""
    order = order[: 10 * _MAX_IONS]
    ions = candidates.ion[order]
    parts = (unpack(ions)[:, N:] + 1.0).prod(axis=1)
    taken: set[int] = set()
    rows, work = [], 0.0
    for row, ion, cost in zip(order.tolist(), ions.tolist(), parts.tolist(), strict=True):
        if ion not in taken and len(taken) < _MAX_IONS and work < _MAX_TREE_PARTS:
            taken.add(ion)
            work += cost
        if ion in taken:
            rows.append(row)
    return rows


def _bottom_up(query: Query, fragments: _Matches, losses: _Matches) -> Array:
    """Ions that are the sum of a familiar fragment and a familiar loss, for one of the strongest peaks."""
    strongest = 1 + np.argsort(-query.peaks.intensity[1:], kind="stable")[:_BOTTOM_UP_PEAKS]
    ions = np.empty(_BOTTOM_UP_PAIRS, np.int64)
    left, right = ((side.table.keys, side.start, side.stop) for side in (fragments, losses))
    ions = ions[: _add_pairs(strongest, *left, *right, ions)]
    return ions[np.abs(masses_of(ions) - query.peaks.mass[0]) <= query.window_da]


@jit
def _add_pairs(
    peaks: Array, left: Array, left_start: Array, left_stop: Array, right: Array, start: Array, stop: Array, sums: Array
) -> int:
    size = 0
    for peak in peaks:
        for first in range(left_start[peak], left_stop[peak]):
            for second in range(start[peak], min(stop[peak], start[peak] + len(sums) - size)):
                sums[size] = left[first] + right[second]
                size += 1
    return size


def _weigh_evidence(query: Query, ions: Array, fragments: _Matches, losses: _Matches) -> Array:
    """For each ion, how well familiar fragments, and familiar losses, that it contains explain the peaks."""
    peaks = query.peaks
    weight = np.sqrt(peaks.intensity / (peaks.intensity[1:].max(initial=0.0) or 1.0))
    weight[0] = 0
    weight /= math.sqrt(weight.sum() or 1.0)
    evidence = np.zeros(len(ions))
    precision = SDS_IN_TOLERANCE / peaks.tolerance_da
    for side, origin, mass in ((fragments, np.zeros(len(ions)), -peaks.mass), (losses, masses_of(ions), peaks.mass)):
        table = side.table.keys, side.table.masses, side.table.familiarity
        _add_evidence(ions, origin, mass, precision, weight, *table, side.start, side.stop, evidence)
    return evidence


@jit
def _add_evidence(
    ions: Array,
    origin: Array,
    mass: Array,
    precision: Array,
    weight: Array,
    keys: Array,
    key_masses: Array,
    familiarity: Array,
    start: Array,
    stop: Array,
    evidence: Array,
) -> None:
    """Add each peak's best match, whose mass should be the ion's `origin` less the peak's `mass`."""
    best = np.empty(len(ions), np.float64)
    for peak in range(1, len(mass)):
        for ion in range(len(ions)):
            best[ion] = 0.0
        for entry in range(start[peak], stop[peak]):
            key, odds, total = keys[entry], 2 + 0.5 * familiarity[entry], mass[peak] + key_masses[entry]
            scale = precision[peak]
            for ion in range(len(ions)):
                error = (origin[ion] - total) * scale
                score = (odds - 0.3 * error * error) * contains(ions[ion], key)
                best[ion] = score if score > best[ion] else best[ion]
        for ion in range(len(ions)):
            evidence[ion] += weight[peak] * best[ion]
