"""Links: pairs of features whose masses fit two ions of one compound.

An ion hypothesis is a molecular formula and an adduct of one feature. It predicts the other ions of that molecule:
other adducts, isotope peaks and in-source fragments. A link joins the hypothesis (its parent) to a feature that has the
m/z of one of these ions (its child). Many links are coincidences, and `odds` estimates which.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import BR, CL, NA, C, H, K, N, S, formula_mass
from metaid.core.columns import BoolArray, FloatArray, IntArray, Table, best_of_each, pairs_within, texts
from metaid.fragtree.search.settings import ADDUCT_SHARES, CATION
from metaid.fragtree.trees.accuracy import ppm_to_da
from metaid.related.run import RunFeatures
from metaid.spectra.cosine import TOLERANCE_DA, Fragments, cosines

# The kind of a link says what the child is to the parent.
KINDS = ("adduct", "isotope", "in-source fragment")
ADDUCT, ISOTOPE, FRAGMENT = range(len(KINDS))

# Adducts that the formula search does not try. Each has its odds against [M+H]+ or [M-H]- with the same ion formula.
_RARE_ADDUCT_ODDS = {
    "[M+H-NH3]+": 0.1,
    "[M+H-NH3-H2O]+": 0.03,
    "[M+H-2H2O]+": 0.03,
    "[M+2Na-H]+": 0.02,
    "[M+H+CH3CN]+": 0.01,
    "[2M+H]+": 0.05,
    "[2M+Na]+": 0.05,
    "[2M+NH4]+": 0.01,
    "[2M+K]+": 0.005,
    "[M-H-H2O]-": 0.01,
    "[M+Na-2H]-": 0.02,
    "[2M-H]-": 0.05,
    "[2M+HCOO]-": 0.01,
    "[2M+Na-2H]-": 0.01,
}
ADDUCTS = (*(adduct.name for adduct in ADDUCT_SHARES if adduct != CATION), *_RARE_ADDUCT_ODDS)
# Each isotope peak has its shift in Da, and the elements of which a molecule needs one for the peak to be strong.
_ISOTOPES = {"M+1": (1.003355, (C,)), "M+2": (2.00671, (C,)), "M+2 (Cl, Br or S)": (1.9969, (CL, BR, S))}

# The label of a link names the child's ion. All in-source fragments share the last label, which is empty.
LABELS = texts([*ADDUCTS, *_ISOTOPES, ""])
_DIMERS = [label for label, name in enumerate(ADDUCTS) if parse_adduct(name).multiplier > 1]
_AMMONIA_LOSSES = [label for label, name in enumerate(ADDUCTS) if "-NH3" in name]
_FRAGMENT_LABEL = len(LABELS) - 1
_KIND_OF_LABEL = np.repeat([ADDUCT, ISOTOPE, FRAGMENT], [len(ADDUCTS), len(_ISOTOPES), 1])

# The family of a link groups links that are about equally likely by chance: unrelated compounds often differ by water,
# but never by sodium. A link between two adducts belongs to the earlier of their two families.
FAMILIES = range(6)
_OPPOSITE_POLARITY, _SALT, _CLUSTER, _LOSS, _ISOTOPE_FAMILY, _FRAGMENT_FAMILY = FAMILIES

MOST_APART_S = 60.0  # features that elute further apart are not linked
TOLERANCE_PPM = 10.0  # between a measured m/z and a computed one
_SAME_ION_DA = 1e-5  # two computed m/z that are closer than this have the same ion formula
_OTHER_ION_DA = 0.5  # a child's m/z differs from its parent's by more than this
_MZ_SPAN = 1e4  # more than any m/z
_FRAGMENT_DECIMALS = 4  # computed fragments are the same ion if their m/z agree to so many decimals

_LEAST_FOR_FRAGMENTS = 0.02  # the probability that a hypothesis needs for its fragments to be looked for
_UNLISTED_PROBABILITY = 1e-3  # of an ion formula that none of a feature's hypotheses has
_COMMON_SHARE = 0.002  # a fragment that is in this share of the run's spectra counts half
_LEAST_COSINE = 0.3  # ions of one compound and polarity fragment at least so similarly, unless one is a salt
_DISSIMILAR_FACTOR = 0.02  # on the probability of a link whose two spectra should be similar and are not
_ISOTOPES_DA = 3.5  # above an ion: a wide isolation window lets its isotope peaks into a spectrum
_MOST_SHARE_BETWEEN = 0.1  # of a dimer's fragment intensity, that lies above the monomer
_HALF_FACTOR = 0.001  # on the probability that an exact half of an ion is a fragment of it
_SPLIT_DIMER_PROBABILITY = 0.5  # of an ion that has a dimer's mass and falls into its monomer
_SHOWN_LOSS_FACTOR = 10.0  # on the probability of a loss of ammonia that the parent's spectrum shows
_SCORE_PER_LOG_ODDS = 2.0  # scores of different spectra compare only loosely
_LEAST_STRUCTURE_FACTOR = 0.002  # the parent may just be in no database


@dataclass(frozen=True)
class Links(Table):
    """One row for each link: a hypothesis of one feature, and another feature that could be an ion of its molecule."""

    parent: IntArray  # a row of the hypotheses
    child: IntArray  # a row of the features
    label: IntArray  # a row of LABELS
    mz: FloatArray  # computed for the child's ion
    family: IntArray  # one of FAMILIES
    child_hypothesis: IntArray  # the row of the child's own hypothesis that is this very ion, or -1
    probability: FloatArray  # that the child is this ion, from its spectrum and mass; its time is not yet considered

    @property
    def kind(self) -> IntArray:
        """ADDUCT, ISOTOPE or FRAGMENT."""
        return _KIND_OF_LABEL[self.label]

    @property
    def is_listed(self) -> BoolArray:
        """Whether the child has the linked ion among its own hypotheses."""
        return self.child_hypothesis >= 0


@dataclass(frozen=True)
class _ExpectedIons(Table):
    """One row for each ion that a hypothesis predicts, whether or not the run has a feature there."""

    parent: IntArray  # a row of the hypotheses
    label: IntArray  # a row of LABELS
    mz: FloatArray
    polarity: IntArray


@dataclass(frozen=True)
class _AdductTable(Table):
    """The properties of some adducts, as columns."""

    multiplier: IntArray  # the number of molecules in the ion
    shift_da: FloatArray
    polarity: IntArray
    change: IntArray  # (adducts, elements): the atoms that are added, or lost if negative
    family: IntArray  # one of FAMILIES
    label: IntArray  # a row of LABELS, or -1

    def mz(self, mass: FloatArray) -> FloatArray:
        """The m/z of each adduct, given the mass of its molecule."""
        return self.multiplier * mass + self.shift_da


@cache
def _tabulate_adducts(names: tuple[str, ...]) -> _AdductTable:
    adducts = [parse_adduct(name) for name in names]
    return _AdductTable(
        multiplier=np.array([adduct.multiplier for adduct in adducts], int),
        shift_da=np.array([adduct.shift_da for adduct in adducts], float),
        polarity=np.array([adduct.polarity for adduct in adducts], int),
        change=np.array([adduct.vector for adduct in adducts]),
        family=np.array([_adduct_family(name) for name in names], int),
        label=np.array([ADDUCTS.index(name) if name in ADDUCTS else -1 for name in names], int),
    )


def _adduct_family(name: str) -> int:
    """The family of an adduct. [M+H]+ and [M-H]- get the last one, so the other adduct of their link decides."""
    adduct = parse_adduct(name)
    beyond_proton = adduct.vector.copy()
    beyond_proton[H] -= adduct.polarity
    if beyond_proton[[NA, K, CL]].any():
        return _SALT
    # A loss of ammonia competes with the ammonium adduct for the same pairs, so the two must share their strength.
    if adduct.multiplier > 1 or (beyond_proton > 0).any() or beyond_proton[N]:
        return _CLUSTER
    return _LOSS


class LinkFinder:
    """An index of a run's features by m/z, which finds the links of any of the run's hypotheses."""

    def __init__(self, run: RunFeatures) -> None:
        self._run = run
        hypotheses = run.hypotheses

        # These four have one row for each hypothesis.
        names, name_row = np.unique(hypotheses.adduct, return_inverse=True)
        self._adduct = _tabulate_adducts(tuple(names)).take(name_row)
        self._mass = formula_mass(hypotheses.formula)
        self._mz = self._adduct.mz(self._mass)
        self._polarity = run.spectra.polarity[hypotheses.feature]

        # A score under 0 is that of a structure that does not explain the spectrum.
        self._structure_score = hypotheses.structure_score.largest()
        self._best_score = np.zeros(len(run.feature_id))
        np.maximum.at(self._best_score, hypotheses.feature, self._structure_score)

        # The features that have a retention time, in the order of their search keys.
        timed = np.flatnonzero(np.isfinite(run.rt_s))
        keys = search_keys(run.method[timed], run.spectra.polarity[timed], run.spectra.precursor_mz[timed])
        order = np.argsort(keys, kind="stable")
        self._features, self._keys = timed[order], keys[order]

        # The distinct fragments, and for each the share of the run's spectra that hold it, apart from the parent's.
        fragments = hypotheses.fragment_mz
        self._fragment_mz, fragment_row = np.unique(fragments.values.round(_FRAGMENT_DECIMALS), return_inverse=True)
        spectrum_counts = np.bincount(fragment_row, hypotheses.probability[fragments.owners])
        self._fragment_share = np.maximum(spectrum_counts - 1, 0) / max(len(timed), 1 / _COMMON_SHARE)

    def find(self, parents: IntArray) -> Links:
        """All the links of the hypotheses in rows `parents`."""
        expected = [self._other_adducts(parents), self._isotope_peaks(parents), self._in_source_fragments(parents)]
        ions, child = self._match_features(_ExpectedIons.concatenate(expected))
        error_da = self._run.spectra.precursor_mz[child] - ions.mz
        # A Gaussian whose standard deviation is half the tolerance, and whose peak is 1.
        mass_fit = np.exp(-2 * (error_da / ppm_to_da(TOLERANCE_PPM, ions.mz)) ** 2)
        own_hypothesis, probability = self._assess_children(ions, child, mass_fit)
        links = Links(ions.parent, child, ions.label, ions.mz, self._families(ions), own_hypothesis, probability)
        probability = self._weigh_spectra(links, mass_fit) * self._weigh_structures(links)
        return replace(links, probability=probability)

    def _other_adducts(self, parents: IntArray) -> _ExpectedIons:
        """Each of ADDUCTS that a parent's molecule has the atoms to form. A permanent cation forms none."""
        hypotheses = self._run.hypotheses
        adducts = _tabulate_adducts(ADDUCTS)
        has_atoms = (hypotheses.formula[parents][:, None] + adducts.change >= 0).all(axis=2)
        is_neutral = hypotheses.adduct[parents] != CATION.name
        rows, label = np.nonzero(has_atoms & is_neutral[:, None])
        parent, formed = parents[rows], adducts.take(label)
        return _ExpectedIons(parent, label, formed.mz(self._mass[parent]), formed.polarity)

    def _isotope_peaks(self, parents: IntArray) -> _ExpectedIons:
        """The strong isotope peaks of each parent's ion."""
        formulas = self._run.hypotheses.formula[parents]
        parts = []
        for label, (shift_da, elements) in enumerate(_ISOTOPES.values(), start=len(ADDUCTS)):
            parent = parents[formulas[:, elements].any(axis=1)]
            labels = np.full(len(parent), label)
            parts.append(_ExpectedIons(parent, labels, self._mz[parent] + shift_da, self._polarity[parent]))
        return _ExpectedIons.concatenate(parts)

    def _in_source_fragments(self, parents: IntArray) -> _ExpectedIons:
        """The strong fragments in the trees of the more probable parents."""
        hypotheses = self._run.hypotheses
        probable = parents[hypotheses.probability[parents] >= _LEAST_FOR_FRAGMENTS]
        fragments = hypotheses.fragment_mz.take(probable)
        parent = probable[fragments.owners]
        return _ExpectedIons(parent, np.full(len(parent), _FRAGMENT_LABEL), fragments.values, self._polarity[parent])

    def _match_features(self, ions: _ExpectedIons) -> tuple[_ExpectedIons, IntArray]:
        """Pair expected ions with the features that have their m/z. Returns each pair's ion and its feature."""
        run = self._run
        parent_feature = run.hypotheses.feature[ions.parent]
        keys = search_keys(run.method[parent_feature], ions.polarity, ions.mz)
        tolerance_da = ppm_to_da(TOLERANCE_PPM, ions.mz)
        rows, found = pairs_within(self._keys, keys - tolerance_da, keys + tolerance_da)
        child = self._features[found]

        is_other_ion = np.abs(ions.mz - self._mz[ions.parent]) > _OTHER_ION_DA
        is_near_in_time = np.abs(run.rt_s[child] - run.rt_s[parent_feature[rows]]) <= MOST_APART_S
        kept = is_other_ion[rows] & is_near_in_time
        rows, child = rows[kept], child[kept]

        # A parent and a child keep only their earliest label, so a loss of water is an adduct rather than a fragment.
        earliest = best_of_each(-ions.label[rows], ions.parent[rows], child)
        return ions.take(rows[earliest]), child[earliest]

    def _families(self, ions: _ExpectedIons) -> IntArray:
        """The family of the link between each ion and its parent."""
        kind = _KIND_OF_LABEL[ions.label]
        family = np.where(kind == ISOTOPE, _ISOTOPE_FAMILY, _FRAGMENT_FAMILY)
        is_adduct = kind == ADDUCT
        child_family = _tabulate_adducts(ADDUCTS).family[ions.label[is_adduct]]
        family[is_adduct] = np.minimum(child_family, self._adduct.family[ions.parent[is_adduct]])
        family[ions.polarity != self._polarity[ions.parent]] = _OPPOSITE_POLARITY
        return family

    def _assess_children(
        self, ions: _ExpectedIons, child: IntArray, mass_fit: FloatArray
    ) -> tuple[IntArray, FloatArray]:
        """For each ion and its child: the child's own hypothesis of that ion or -1, and the probability of the ion."""
        hypotheses = self._run.hypotheses
        # Pair each link with those of its child's hypotheses that have the expected ion formula, under any adduct.
        link, own = pairs_within(hypotheses.feature, child, child)
        same_formula = np.abs(self._mz[own] - ions.mz[link]) < _SAME_ION_DA
        link, own = link[same_formula], own[same_formula]
        listed_probability = np.bincount(link, hypotheses.probability[own], len(ions))
        probability = self._estimate_probability(ions, listed_probability, mass_fit)

        # If such a hypothesis has the expected adduct too, its own probability replaces the estimate.
        same_adduct = self._adduct.label[own] == ions.label[link]
        link, own = link[same_adduct], own[same_adduct]
        probability[link] = hypotheses.probability[own]
        own_hypothesis = np.full(len(ions), -1)
        own_hypothesis[link] = own
        return own_hypothesis, probability

    def _estimate_probability(
        self, ions: _ExpectedIons, listed_probability: FloatArray, mass_fit: FloatArray
    ) -> FloatArray:
        """The probability that a child is an ion that is not among its hypotheses.

        `listed_probability` is the total of the child's hypotheses that have the same ion formula.
        """
        kind = _KIND_OF_LABEL[ions.label]
        unlisted_probability = _UNLISTED_PROBABILITY * mass_fit
        formula_probability = listed_probability + unlisted_probability

        # A usual adduct is improbable here, since the formula search tried it and did not keep it.
        probability = unlisted_probability * np.minimum(formula_probability, 1) ** 0.5

        rare_odds = np.array([_RARE_ADDUCT_ODDS.get(name, 0.0) for name in LABELS])[ions.label]
        is_rare = rare_odds > 0
        probability[is_rare] = rare_odds[is_rare] * formula_probability[is_rare]

        # No hypothesis describes an isotope peak, so only its mass counts.
        is_isotope = kind == ISOTOPE
        probability[is_isotope] = mass_fit[is_isotope]

        # A fragment that many spectra hold says less about any one of them.
        is_fragment = kind == FRAGMENT
        fragment_row = self._fragment_mz.searchsorted(ions.mz[is_fragment].round(_FRAGMENT_DECIMALS))
        commonness = self._fragment_share[fragment_row] / _COMMON_SHARE
        probability[is_fragment] = formula_probability[is_fragment] / (1 + commonness)
        return probability

    def _weigh_spectra(self, links: Links, mass_fit: FloatArray) -> FloatArray:
        """Each link's probability, once the spectra of its two features have been compared."""
        spectra, parent = self._run.spectra, self._run.hypotheses.feature[links.parent]
        pairs, pair_row = np.unique(np.column_stack([parent, links.child]), return_inverse=True, axis=0)
        compared = _Comparisons.of(spectra, pairs).take(pair_row)
        is_adduct, is_fragment = links.kind == ADDUCT, links.kind == FRAGMENT
        probability = links.probability.copy()

        # A cluster may just fall apart into the other adduct, and then share no fragment with it.
        may_differ = np.isin(links.family, (_OPPOSITE_POLARITY, _SALT)) | (compared.yields_lighter & is_adduct)
        probability[compared.is_dissimilar & ~may_differ] *= _DISSIMILAR_FACTOR

        # An ion that falls into exact halves, with nothing in between, is a dimer, whatever formula fits it too.
        parent_mz, child_mz = spectra.precursor_mz[parent], spectra.precursor_mz[links.child]
        is_split = compared.yields_lighter & ~compared.has_fragments_between
        probability[is_fragment & is_split & _is_dimer(parent_mz, child_mz, self._polarity[links.parent])] *= (
            _HALF_FACTOR
        )
        is_dimer = np.isin(links.label, _DIMERS) & is_split & (links.family != _OPPOSITE_POLARITY)
        probability[is_dimer] = _SPLIT_DIMER_PROBABILITY * mass_fit[is_dimer]

        # An ion loses ammonia in the source only if it does so easily in the collision cell.
        is_ammonia_loss = np.isin(links.label, _AMMONIA_LOSSES) & (child_mz < parent_mz)
        probability[is_ammonia_loss & compared.yields_lighter] *= _SHOWN_LOSS_FACTOR
        return probability

    def _weigh_structures(self, links: Links) -> FloatArray:
        """The factor on each link's probability from the candidate structures.

        A link that makes its child a piece of the parent is doubtful if a structure explains the child's spectrum much
        better than any of the parent's formula explains the parent's.
        """
        is_piece = (links.kind == FRAGMENT) | np.isin(links.label, _AMMONIA_LOSSES)
        lead = self._best_score[links.child] - self._structure_score[links.parent]
        return np.where(is_piece, np.exp(np.clip(-lead / _SCORE_PER_LOG_ODDS, np.log(_LEAST_STRUCTURE_FACTOR), 0)), 1)


def _is_dimer(heavier_mz: FloatArray, lighter_mz: FloatArray, polarity: IntArray) -> BoolArray:
    """Whether each heavier ion has the m/z of a dimer of the molecule of which the lighter ion is any adduct."""
    adducts = _tabulate_adducts(ADDUCTS)
    carriers = adducts.take(adducts.multiplier > 1)
    errors_da = np.abs(2 * lighter_mz[:, None] - carriers.shift_da - heavier_mz[:, None])
    fits = errors_da <= ppm_to_da(TOLERANCE_PPM, heavier_mz)[:, None]
    return (fits & (carriers.polarity == polarity[:, None])).any(axis=1)


def search_keys(method: IntArray, polarity: IntArray, mz: FloatArray) -> FloatArray:
    """The m/z, shifted so that each method and polarity has a range of its own. One sorted array then holds all."""
    return (2 * method + (polarity > 0)) * _MZ_SPAN + mz


@dataclass(frozen=True)
class _Comparisons(Table):
    """One row for each pair of features: how their spectra compare."""

    is_dissimilar: BoolArray  # both have fragments, and share few
    yields_lighter: BoolArray  # the heavier ion has the lighter one among its fragments
    has_fragments_between: BoolArray  # much of the heavier ion's spectrum lies above the lighter ion and its isotopes

    @classmethod
    def of(cls, spectra: Fragments, pairs: IntArray) -> Self:
        """Compare the features of each pair (pairs, 2)."""
        by_mass = spectra.precursor_mz[pairs].argsort(axis=1)
        lighter, heavier = np.take_along_axis(pairs, by_mass, axis=1).T.copy()
        cosine, _ = cosines(spectra, lighter, spectra, heavier, modified=True)
        both_have_fragments = (spectra.mz.lengths[pairs] > 0).all(axis=1)
        peaks = spectra.mz.take(heavier)
        above_da = peaks.values - spectra.precursor_mz[lighter][peaks.owners]
        shares = spectra.weight.take(heavier).values ** 2
        share_between = np.bincount(peaks.owners, shares * (above_da > _ISOTOPES_DA), len(pairs))
        return cls(
            is_dissimilar=(cosine < _LEAST_COSINE) & both_have_fragments,
            yields_lighter=peaks.where(np.abs(above_da) <= TOLERANCE_DA).lengths > 0,
            has_fragments_between=share_between > _MOST_SHARE_BETWEEN,
        )
