"""Pairs of features whose masses would fit two ions of one compound."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import BR, CL, NA, C, H, K, S, formula_mass
from metaid.core.columns import Array, Table, best_of_each, pairs_within, texts
from metaid.fragtree.search.settings import ADDUCT_SHARES, CATION
from metaid.related.run import Run
from metaid.spectra.cosine import TOLERANCE_DA, cosines

KINDS = ("adduct", "isotope", "in-source fragment")
ADDUCT, ISOTOPE, FRAGMENT = range(len(KINDS))
# Ions that the search does not try, and their odds against [M+H]+ or [M-H]- of a molecule with the same ion formula.
_RARER_ADDUCTS = {
    **{"[M+H-NH3]+": 0.1, "[M+H-2H2O]+": 0.03, "[M+2Na-H]+": 0.02, "[M+H+CH3CN]+": 0.01},
    **{"[2M+H]+": 0.05, "[2M+Na]+": 0.05, "[2M+NH4]+": 0.01, "[2M+K]+": 0.005},
    **{"[M-H-H2O]-": 0.01, "[M+Na-2H]-": 0.02, "[2M-H]-": 0.05, "[2M+HCOO]-": 0.01, "[2M+Na-2H]-": 0.01},
}
ADDUCTS = {adduct.name: share for adduct, share in ADDUCT_SHARES.items() if adduct != CATION} | _RARER_ADDUCTS
# The shift of an isotope peak, and the elements of which a molecule needs one for it to be strong.
_ISOTOPES = {"M+1": (1.003355, ()), "M+2": (2.00671, ()), "M+2 (Cl, Br or S)": (1.9969, (CL, BR, S))}
LABELS = texts([*ADDUCTS, *_ISOTOPES, ""])

_TOLERANCE_PPM, _LEAST_TOLERANCE_DA = 10.0, 0.002  # of a measured m/z from the computed one
_LEAST_FOR_FRAGMENTS = 0.02  # the probability of a reading whose fragments are looked for
_UNLISTED = 1e-3  # the probability of an ion formula that a feature's hypotheses lack
_SHARED_COSINE, _IF_UNSHARED = 0.3, 0.02  # but for salts, ions of one compound and polarity break alike
_COMMON = 0.002  # an ion that a larger share of all spectra holds says less about any one of them
_SAME_ION_DA = 1e-5

# Unrelated compounds often differ by water but never by sodium, so links are judged by family.
_POLARITIES, _SALT, _CLUSTER, _LOSS, _OF_ISOTOPE, _OF_FRAGMENT = FAMILIES = range(6)
MOST_APART_S = 60.0


@dataclass(frozen=True)
class Links(Table):
    """A reading of one feature, and the other ion of its molecule that another feature could be."""

    parent: Array  # a row of the readings
    child: Array  # a row of the features
    label: Array  # a row of LABELS
    mz: Array  # computed, of the child's ion
    family: Array
    reading: Array  # the child's own reading as that ion, or -1
    probability: Array  # of that reading, or what stands in for it

    @property
    def kind(self) -> Array:
        return (self.label >= len(ADDUCTS)).astype(np.int64) + (self.label == len(LABELS) - 1)


@cache
def _family_of(name: str) -> int:
    """A link between two adducts is of the lower family of the two. A plain ion does not count."""
    adduct = parse_adduct(name)
    change = adduct.vector.copy()
    change[H] -= adduct.polarity
    if change[[NA, K, CL]].any():
        return _SALT
    return _CLUSTER if adduct.multiplier > 1 or (change > 0).any() else _LOSS


@cache
def _adduct_table() -> tuple[Array, Array, Array, Array]:
    """Multipliers, mass shifts, polarities and changes of formula."""
    rows = [(a.multiplier, a.shift_da, a.polarity, a.vector) for a in map(parse_adduct, ADDUCTS)]
    multiplier, shift_da, polarity, change = map(np.array, zip(*rows, strict=True))
    return multiplier, shift_da, polarity, change


class Finder:
    def __init__(self, run: Run) -> None:
        readings, timed = run.readings, np.flatnonzero(np.isfinite(run.rt_s))
        self._run, self._mass = run, formula_mass(readings.formula)
        names, number = np.unique(readings.adduct, return_inverse=True)
        adducts = np.array([(a.multiplier, a.shift_da) for a in map(parse_adduct, names)]).reshape(-1, 2)[number]
        self._mz = adducts[:, 0] * self._mass + adducts[:, 1]
        self._label = np.array([list(ADDUCTS).index(name) if name in ADDUCTS else -1 for name in names], int)[number]
        self._family = np.array([_family_of(name) for name in names], int)[number]
        fragments = readings.fragment_mz
        self._fragments, number = np.unique(fragments.values.round(4), return_inverse=True)
        holders = np.bincount(number, readings.probability[fragments.owners])
        self._holders = np.maximum(holders - 1, 0) / max(len(timed), 1 / _COMMON)
        places = self._place(timed, run.spectra.polarity[timed], run.spectra.precursor_mz[timed])
        self._features, self._places = timed[np.argsort(places, kind="stable")], np.sort(places)

    def _place(self, features: Array, polarity: Array, mz: Array) -> Array:
        """Keeps methods and polarities apart on one axis."""
        return (2 * self._run.method[features] + (polarity > 0)) * 1e4 + mz

    def find(self, parents: Array) -> Links:
        run, (parent, label, mz, polarity) = self._run, self._expect(parents)
        first = run.readings.feature[parent]
        place, window = self._place(first, polarity, mz), np.maximum(mz * _TOLERANCE_PPM * 1e-6, _LEAST_TOLERANCE_DA)
        rows, found = pairs_within(self._places, place - window, place + window)
        child = self._features[found]
        is_other_ion = np.abs(mz - self._mz[parent]) > 0.5
        kept = is_other_ion[rows] & (np.abs(run.rt_s[child] - run.rt_s[first[rows]]) <= MOST_APART_S)
        rows, child = rows[kept], child[kept]
        once = best_of_each(-label[rows], parent[rows], child)  # a loss of water is an adduct rather than a fragment
        rows, child = rows[once], child[once]
        closeness = np.exp(-2 * ((run.spectra.precursor_mz[child] - mz[rows]) / window[rows]) ** 2)
        of_label = np.array([*map(_family_of, ADDUCTS), *[_OF_ISOTOPE] * len(_ISOTOPES), _OF_FRAGMENT])[label[rows]]
        family = np.where(of_label < _OF_ISOTOPE, np.minimum(of_label, self._family[parent[rows]]), of_label)
        family[polarity[rows] != run.spectra.polarity[first[rows]]] = _POLARITIES
        return self._weigh(Links(parent[rows], child, label[rows], mz[rows], family, np.full(len(rows), -1), closeness))

    def _expect(self, parents: Array) -> tuple[Array, Array, Array, Array]:
        """The other ions of these readings: their parents, labels, m/z and polarities."""
        readings, (multiplier, shift_da, sign, change) = self._run.readings, _adduct_table()
        formulas, polarity = readings.formula[parents], self._run.spectra.polarity[readings.feature[parents]]
        fits = (formulas[:, None] + change >= 0).all(axis=2) & (readings.adduct[parents] != CATION.name)[:, None]
        rows, labels = np.nonzero(fits)
        parts = [(rows, labels, multiplier[labels] * self._mass[parents[rows]] + shift_da[labels], sign[labels])]
        for label, (shift, elements) in enumerate(_ISOTOPES.values(), len(ADDUCTS)):
            rows = np.flatnonzero(formulas[:, elements or (C,)].any(axis=1))
            parts.append((rows, np.full(len(rows), label), self._mz[parents[rows]] + shift, polarity[rows]))
        fragments = readings.fragment_mz.take(parents)
        fragments = fragments.where((readings.probability[parents] >= _LEAST_FOR_FRAGMENTS)[fragments.owners])
        rows = fragments.owners
        parts.append((rows, np.full(len(rows), len(LABELS) - 1), fragments.values, polarity[rows]))
        rows, labels, mz, signs = map(np.concatenate, zip(*parts, strict=True))
        return parents[rows], labels, mz, signs

    def _weigh(self, links: Links) -> Links:
        """Find the children's own readings. `links.probability` comes as how close the masses are."""
        readings = self._run.readings
        rows, own = pairs_within(readings.feature, links.child, links.child)
        same_ion = np.abs(self._mz[own] - links.mz[rows]) < _SAME_ION_DA
        rows, own = rows[same_ion], own[same_ion]
        of_ion = np.bincount(rows, readings.probability[own], len(links)) + _UNLISTED * links.probability
        odds = np.r_[[_RARER_ADDUCTS.get(name, 0.0) for name in ADDUCTS], np.ones(len(_ISOTOPES) + 1)][links.label]
        probability = np.where(odds > 0, odds * of_ion, _UNLISTED * links.probability * np.minimum(of_ion, 1) ** 0.5)
        probability[links.kind == ISOTOPE] = links.probability[links.kind == ISOTOPE]
        broken = links.kind == FRAGMENT
        probability[broken] /= 1 + self._holders[self._fragments.searchsorted(links.mz[broken].round(4))] / _COMMON
        listed = (self._label[own] == links.label[rows]) & (links.kind[rows] == ADDUCT)
        links.reading[rows[listed]], probability[rows[listed]] = own[listed], readings.probability[own[listed]]
        alike = np.flatnonzero(links.family > _SALT)
        unalike = self._break_unalike(readings.feature[links.parent[alike]], links.take(alike))
        probability[alike[unalike]] *= _IF_UNSHARED
        return replace(links, probability=probability)

    def _break_unalike(self, first: Array, links: Links) -> Array:
        """Whether both have fragments, and share few. A cluster may instead just fall apart into the other ion."""
        spectra = self._run.spectra
        pairs, number = np.unique(np.column_stack([first, links.child]), return_inverse=True, axis=0)
        lighter, heavier = np.take_along_axis(pairs, spectra.precursor_mz[pairs].argsort(axis=1), 1).T.copy()
        peaks = spectra.mz.take(heavier)
        is_lighter = np.abs(peaks.values - spectra.precursor_mz[lighter][peaks.owners]) <= TOLERANCE_DA
        holds = peaks.where(is_lighter).lengths > 0
        unalike = cosines(spectra, lighter, spectra, heavier, modified=True)[0] < _SHARED_COSINE
        unalike &= (spectra.mz.lengths[pairs] > 0).all(axis=1)
        return unalike[number] & ~(holds[number] & (links.kind == ADDUCT))
