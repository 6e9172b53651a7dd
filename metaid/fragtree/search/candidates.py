"""From a precursor's mass to a short list of formulas and adducts.

Candidates come from three places: enumeration over the likeliest heteroatoms, the known formulas, and bottom-up sums of
a familiar fragment and a familiar loss. Their prior odds cut them to a few thousand, and their support by familiar
peaks to the few that get a tree. The limits count work, not time, so results do not depend on the machine.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaid.chem.adduct import Adduct
from metaid.chem.formula import ELECTRON_MASS, H, N
from metaid.core.columns import FloatArray, IntArray, Table
from metaid.core.jit import jit
from metaid.fragtree.search.prior import FAMILIARITY, FormulaPrior, keep_molecules
from metaid.fragtree.search.query import Query
from metaid.fragtree.search.settings import OFTEN_ASSUMED, PROTONATED
from metaid.fragtree.trees.accuracy import SDS_IN_TOLERANCE
from metaid.fragtree.trees.decompose import decompose
from metaid.fragtree.trees.keys import UNITS, contains, half_bonds, masses_of, pack, unpack
from metaid.fragtree.trees.tables import FormulaCounts, ScoringTables

_MAX_ENUMERATED = 40_000  # formulas for each adduct
_MAX_SCREENED = 2500  # candidates that are compared with the peaks
_MAX_IONS = 20  # ions that get a tree
_MAX_TREE_PARTS = 100_000  # heteroatom parts of all those ions together, which sets the cost of decomposing the peaks
_BOTTOM_UP_PEAKS, _BOTTOM_UP_PAIRS = 20, 2000

# Log odds. What an input states is wrong for about one feature in twenty (adducts) or in a few hundred (formulas).
_STATED_ADDUCT, _STATED_FORMULA, _UNUSUAL_ADDUCT = 3.0, 6.0, -3.0
_KNOWN, _PER_FAMILIARITY, _PER_PEAK_SUPPORT = 1.0, 0.5, 1.2
_STATED_WINDOWS = 4  # a stated formula may miss the precursor by this many search windows


@dataclass(frozen=True)
class FormulaCandidates(Table):
    """Pairs of a molecular formula and an adduct that fit one query's precursor."""

    molecule: IntArray  # keys
    adduct: IntArray  # an index into the query's adducts
    ion: IntArray  # keys
    error_da: FloatArray  # of the precursor
    prior: FloatArray  # (candidates, 4): see `FormulaPrior.assess`
    extra_odds: FloatArray  # log odds that the formula ranker does not see: isotopes, and what the input states
    peak_support: FloatArray  # how well familiar fragments and losses of the ion explain the peaks


class _TableRanges(NamedTuple):
    """The columns of a scoring table, and for each peak the rows `start:stop` that match its mass or its loss."""

    keys: IntArray
    masses: FloatArray
    familiarity: FloatArray
    start: IntArray
    stop: IntArray


def _match_table(table: FormulaCounts, mass: FloatArray, tolerance_da: FloatArray) -> _TableRanges:
    start = table.masses.searchsorted(mass - tolerance_da)
    stop = table.masses.searchsorted(mass + tolerance_da)
    return _TableRanges(table.keys, table.masses, table.familiarity, start, stop)


def list_candidates(
    query: Query, tables: ScoringTables, prior: FormulaPrior, limits: tuple[int, ...]
) -> FormulaCandidates:
    """List the candidates that get a tree, best first. `limits` are the highest counts of the elements."""
    if query.formula_is_trusted:
        return _tabulate(query, [_stated_molecules(query, adduct) for adduct in query.adducts], prior)
    peaks = query.peaks
    fragments = _match_table(tables.fragments(peaks.polarity), peaks.mass, peaks.tolerance_da)
    losses = _match_table(tables.root_losses, peaks.mass[0] - peaks.mass, peaks.tolerance_da + query.window_da)
    ions = _bottom_up(query, fragments, losses)
    found = [_find_molecules(query, adduct, prior, limits, ions) for adduct in query.adducts]
    candidates = _tabulate(query, found, prior)
    odds = _prior_odds(query, candidates)
    if query.stated_formula:  # it always reaches the formula ranker, however implausible it is
        odds[np.isin(candidates.molecule, (query.stated_formula, query.stated_formula - UNITS[H]))] += 1000
    kept = np.argsort(-odds, kind="stable")[:_MAX_SCREENED]
    candidates, odds = candidates.take(kept), odds[kept]
    ions, ion_of = np.unique(candidates.ion, return_inverse=True)
    candidates.peak_support[:] = _score_peak_support(query, ions, fragments, losses)[ion_of]
    order = np.argsort(-(odds + _PER_PEAK_SUPPORT * candidates.peak_support), kind="stable")
    return candidates.take(_within_budget(candidates, order))


def _find_molecules(
    query: Query, adduct: Adduct, prior: FormulaPrior, limits: tuple[int, ...], ions: IntArray
) -> IntArray:
    """The distinct keys of the molecules that fit the precursor under one adduct. `ions` are the bottom-up sums."""
    low, high = (adduct.molecule_mass(query.precursor_mz + sign * query.window_da) for sign in (-1, 1))
    if high <= 0:
        return ions[:0]
    ceiling = int(pack(np.array(limits)))
    found = np.empty(_MAX_ENUMERATED + len(ions), np.int64)
    count = decompose(*prior.likely_parts(high, limits), low, high, ceiling, found[:_MAX_ENUMERATED])
    if adduct.multiplier == 1:
        summed = ions - pack(adduct.vector)
        # If an ion lacks the adduct's atoms, the subtraction borrows from another count, and the mass is far off.
        summed = summed[np.abs(masses_of(summed) - low) < 2]
        found[count : count + len(summed)] = summed
        count += len(summed)
    known = prior.known.keys[slice(*prior.known.masses.searchsorted((low, high)))]
    known = known[(unpack(known) <= limits).all(axis=1)]
    count = keep_molecules(found, count, ceiling)
    keys = np.sort(np.concatenate((found[:count], known, _stated_molecules(query, adduct))))
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return keys[is_first]


def stated_keys(query: Query, adduct: Adduct) -> list[int]:
    """The keys under which the stated formula is searched with an adduct.

    A permanent cation is searched as [M+H]+ of the molecule with one hydrogen less.
    """
    key = query.stated_formula
    if not key:
        return []
    if half_bonds(key) % 2 == 0:
        return [key]
    if adduct == PROTONATED:
        neutral = key - int(UNITS[H])
        return [neutral] if query.names_cations else [neutral, key]
    return [key] if adduct.change or adduct.polarity < 0 else []


def _stated_molecules(query: Query, adduct: Adduct) -> IntArray:
    """The keys of the stated formula that fit the precursor under an adduct."""
    keys = np.array(stated_keys(query, adduct), np.int64)
    error_da = adduct.multiplier * (masses_of(keys) - adduct.molecule_mass(query.precursor_mz))
    return keys[np.abs(error_da) <= _STATED_WINDOWS * query.window_da]


def _tabulate(query: Query, found: list[IntArray], prior: FormulaPrior) -> FormulaCandidates:
    """Build the table of candidates, without their peak support. `found` holds the molecules of each adduct."""
    ions, extra_odds = [], []
    for adduct, keys in zip(query.adducts, found, strict=True):
        ions.append(adduct.multiplier * keys + pack(adduct.vector))
        odds = np.zeros(len(keys))
        if adduct == query.stated_adduct and adduct in OFTEN_ASSUMED:
            odds += _STATED_ADDUCT
        if adduct not in query.shares:
            odds += _UNUSUAL_ADDUCT
        for key in stated_keys(query, adduct):
            odds[keys == key] += _STATED_FORMULA
        extra_odds.append(odds)
    molecule, ion = np.concatenate(found), np.concatenate(ions)
    error_da = query.precursor_mz + query.peaks.polarity * ELECTRON_MASS - masses_of(ion)
    candidates = FormulaCandidates(
        molecule=molecule,
        adduct=np.repeat(np.arange(len(found)), [len(keys) for keys in found]),
        ion=ion,
        error_da=error_da,
        prior=prior.assess(molecule),
        extra_odds=np.concatenate(extra_odds),
        peak_support=np.zeros(len(ion)),
    )
    # If a count over- or underflows its bits, as when a molecule without oxygen loses water, the mass is far off.
    fits = np.abs(error_da) <= min(_STATED_WINDOWS * query.window_da, query.window_da + 0.4)
    if not fits.all():
        candidates = candidates.take(fits)
    if query.pattern:
        candidates.extra_odds[:] += query.pattern.score(unpack(candidates.ion))
    return candidates


def _prior_odds(query: Query, candidates: FormulaCandidates) -> FloatArray:
    """Each candidate's log odds from everything but the fragment peaks."""
    shares = np.log([query.shares.get(adduct, 1.0) for adduct in query.adducts])
    known = _KNOWN * (candidates.prior[:, FAMILIARITY] > 0)
    misfit = 2.5 * np.log1p((candidates.error_da / query.precursor_sd_da) ** 2 / 4)  # as `graph.misfit`
    plausibility = candidates.prior @ (1, 1, 1, _PER_FAMILIARITY)
    return plausibility + known + candidates.extra_odds + shares[candidates.adduct] - misfit


def _within_budget(candidates: FormulaCandidates, order: IntArray) -> list[int]:
    """The rows of the best ions, as many as the limits on trees allow. `order` is best first.

    Other formulas and adducts that give the same ion share its tree, so they are kept too.
    """
    order = order[: 10 * _MAX_IONS]
    ions = candidates.ion[order]
    parts = (unpack(ions)[:, N:] + 1.0).prod(axis=1)
    taken: set[int] = set()
    rows = []
    work = 0.0
    for row, ion, cost in zip(order.tolist(), ions.tolist(), parts.tolist(), strict=True):
        if ion not in taken and len(taken) < _MAX_IONS and work < _MAX_TREE_PARTS:
            taken.add(ion)
            work += cost
        if ion in taken:
            rows.append(row)
    return rows


def _bottom_up(query: Query, fragments: _TableRanges, losses: _TableRanges) -> IntArray:
    """Ions that are the sum of a familiar fragment and a familiar loss, for one of the strongest peaks."""
    strongest = 1 + np.argsort(-query.peaks.intensity[1:], kind="stable")[:_BOTTOM_UP_PEAKS]
    ions = np.empty(_BOTTOM_UP_PAIRS, np.int64)
    ions = ions[: _add_pairs(strongest, fragments, losses, ions)]
    return ions[np.abs(masses_of(ions) - query.peaks.mass[0]) <= query.window_da]


@jit
def _add_pairs(peaks: IntArray, fragments: _TableRanges, losses: _TableRanges, sums: IntArray) -> int:
    """Write each peak's sums of a matching fragment and loss to `sums`, until it is full, and return their number."""
    size = 0
    for peak in peaks:
        first_loss = losses.start[peak]
        for fragment in range(fragments.start[peak], fragments.stop[peak]):
            for loss in range(first_loss, min(losses.stop[peak], first_loss + len(sums) - size)):
                sums[size] = fragments.keys[fragment] + losses.keys[loss]
                size += 1
    return size


def _score_peak_support(query: Query, ions: IntArray, fragments: _TableRanges, losses: _TableRanges) -> FloatArray:
    """Score each ion by how well the familiar fragments and losses among its subformulas explain the peaks."""
    peaks = query.peaks
    weight = np.sqrt(peaks.fragment_scaled_intensity)
    weight[0] = 0
    weight /= math.sqrt(weight.sum() or 1.0)
    precision = SDS_IN_TOLERANCE / peaks.tolerance_da
    support = np.zeros(len(ions))
    # A fragment should weigh as much as the peak, and a loss as much as the ion less the peak.
    _add_peak_support(ions, np.zeros(len(ions)), -peaks.mass, precision, weight, fragments, support)
    _add_peak_support(ions, masses_of(ions), peaks.mass, precision, weight, losses, support)
    return support


@jit
def _add_peak_support(
    ions: IntArray,
    origin: FloatArray,
    mass: FloatArray,
    precision: FloatArray,
    weight: FloatArray,
    ranges: _TableRanges,
    support: FloatArray,
) -> None:
    """Add to each ion's `support` the weighted score of each peak's best table entry that the ion contains.

    An entry's mass should be `origin[ion] - mass[peak]`. `precision` (1 / sd) and `weight` are per peak.
    """
    keys, key_masses, familiarity, start, stop = ranges
    best = np.empty(len(ions), np.float64)
    for peak in range(1, len(mass)):
        for ion in range(len(ions)):
            best[ion] = 0.0
        for entry in range(start[peak], stop[peak]):
            key = keys[entry]
            odds = 2 + 0.5 * familiarity[entry]
            total = mass[peak] + key_masses[entry]
            scale = precision[peak]
            for ion in range(len(ions)):  # without branches, so that it is vectorised
                error = (origin[ion] - total) * scale
                score = (odds - 0.3 * error * error) * contains(ions[ion], key)
                best[ion] = score if score > best[ion] else best[ion]
        for ion in range(len(ions)):
            support[ion] += weight[peak] * best[ion]
