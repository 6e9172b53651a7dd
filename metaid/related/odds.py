"""The odds that each link is real, learned from how many more linked features elute together than chance would give.

    odds = fit * strength

The fit of a link says how probable its two ions are by their spectra, masses and intensities. The strength is shared by
all the links of one family and one band of difference in retention time. Links in the last band are too far apart to be
one compound, so they measure how much fit arises by chance. A strength is the number of real links in a nearer band,
divided by the fit that chance alone would put there.
"""

import numpy as np

from metaid.core.columns import FloatArray, IntArray, blocks, pair_numbers
from metaid.related.intensities import intensity_factors
from metaid.related.links import FAMILIES, MOST_APART_S, LinkFinder, Links
from metaid.related.run import RunFeatures

SAME_APEX_S = 15.0  # all the ions of one compound elute within this time of each other
_BAND_ENDS_S = np.array([1.0, 2.5, 6.0, SAME_APEX_S, MOST_APART_S])
_CHANCE_BAND = len(_BAND_ENDS_S) - 1  # the last band; this is also the number of nearer bands

# Defaults, which decide where a run is too small to learn from.
_DEFAULT_STRENGTH = np.outer([30.0, 100.0, 50.0, 15.0, 10.0, 20.0], [1.0, 0.5, 0.15, 0.01])  # (families, nearer bands)
_DEFAULT_CHANCE_FIT = np.array([3e-4, 1e-4, 3e-4, 3e-4, 1e-4, 2e-4])  # by family: the mean fit of two random features
_DEFAULT_CHANCE_PAIRS = 2000  # that default counts as much as so many pairs of the run's features

_CROWDING_WINDOW_S = 15.0
_CROWDING_PSEUDOCOUNT = 3
FIT_EXPONENT = 0.7  # below 1, because a compound's improbability counts once, however many ions it forms
_LEAST_PARENT_PROBABILITY = 1e-3  # that a hypothesis needs for its other ions to be looked for
_PARENTS_PER_BLOCK = 4096  # bounds the memory
_EM_ROUNDS = 30


def find_links(run: RunFeatures) -> tuple[Links, FloatArray]:
    """The links between features that elute together, and the odds that each is real."""
    times = _times_on_one_axis(run)
    crowding = _crowding(times)
    links, chance_fit = _collect_links(run, crowding)

    pair_counts = _count_pairs_by_band(times)
    default_fit = _DEFAULT_CHANCE_FIT * _DEFAULT_CHANCE_PAIRS
    chance_fit_per_pair = (chance_fit + default_fit) / (pair_counts[_CHANCE_BAND] + _DEFAULT_CHANCE_PAIRS)
    expected_by_chance = np.outer(chance_fit_per_pair, pair_counts[:_CHANCE_BAND])

    parent_feature = run.hypotheses.feature[links.parent]
    fits = _fits(run, links, crowding)
    cell = links.family * _CHANCE_BAND + _bands(run, links)
    _, pair = np.unique(pair_numbers(parent_feature, links.child), return_inverse=True)
    strengths = _estimate_strengths(_counted_once(fits, links), cell, pair, expected_by_chance.ravel())
    return links, fits * strengths[cell]


def _collect_links(run: RunFeatures, crowding: FloatArray) -> tuple[Links, FloatArray]:
    """The links in the nearer bands; and for each family, the total fit of its links in the chance band."""
    hypotheses = run.hypotheses
    is_timed = np.isfinite(run.rt_s[hypotheses.feature])
    parents = np.flatnonzero((hypotheses.probability >= _LEAST_PARENT_PROBABILITY) & is_timed)
    finder = LinkFinder(run)
    near_links = []
    chance_fit = np.zeros(len(FAMILIES))
    # With no parents, one empty block still gives an empty table of links.
    for rows in blocks(len(parents), _PARENTS_PER_BLOCK) or [slice(0, 0)]:
        links = finder.find(parents[rows])
        is_chance = _bands(run, links) == _CHANCE_BAND
        fits = _counted_once(_fits(run, links, crowding), links)
        chance_fit += np.bincount(links.family[is_chance], fits[is_chance], len(FAMILIES))
        near_links.append(links.take(~is_chance))
    return Links.concatenate(near_links), chance_fit


def _fits(run: RunFeatures, links: Links, crowding: FloatArray) -> FloatArray:
    """The fit of each link: the tempered probability of both its ions, weighed by their intensities and the table.

    It is lower at a crowded time.
    """
    both_ions = run.hypotheses.probability[links.parent] * links.probability
    fits = both_ions**FIT_EXPONENT * intensity_factors(run, links) / crowding[links.child]
    return fits * run.table.support(run.hypotheses.feature[links.parent], links.child) if run.table else fits


def _counted_once(fits: FloatArray, links: Links) -> FloatArray:
    """Halve the fit of each link between two hypotheses, since such a link is found from both its ends."""
    return fits * np.where(links.is_listed, 0.5, 1.0)


def _bands(run: RunFeatures, links: Links) -> IntArray:
    """The band of each link's difference in retention time."""
    parent_feature = run.hypotheses.feature[links.parent]
    return _BAND_ENDS_S.searchsorted(np.abs(run.rt_s[parent_feature] - run.rt_s[links.child]))


def _times_on_one_axis(run: RunFeatures) -> FloatArray:
    """Retention times, shifted so that features of different methods are never within a band of each other."""
    latest_s = np.nanmax(np.r_[0, run.rt_s])
    return run.rt_s + run.method * (latest_s + 2 * MOST_APART_S)


def _count_pairs_by_band(times: FloatArray) -> IntArray:
    """The number of pairs of features, linked or not, whose difference in time is in each band."""
    ordered = np.sort(times[np.isfinite(times)])
    next_row = np.arange(1, len(ordered) + 1)
    pairs_up_to_end = [(ordered.searchsorted(ordered + end_s, "right") - next_row).sum() for end_s in _BAND_ENDS_S]
    return np.diff(pairs_up_to_end, prepend=0)


def _crowding(times: FloatArray) -> FloatArray:
    """For each feature, the number of features that elute near it, relative to the run's median.

    Where many features elute, as in the void volume, each is less likely to be the partner of a given one.
    """
    is_timed = np.isfinite(times)
    ordered = np.sort(times[is_timed])
    nearby = ordered.searchsorted(times + _CROWDING_WINDOW_S) - ordered.searchsorted(times - _CROWDING_WINDOW_S)
    nearby += _CROWDING_PSEUDOCOUNT
    return nearby / np.median(np.r_[_CROWDING_PSEUDOCOUNT, nearby[is_timed]])


def _estimate_strengths(fits: FloatArray, cell: IntArray, pair: IntArray, expected_by_chance: FloatArray) -> FloatArray:
    """The strength of each cell under which the run's links are most likely, by expectation maximisation.

    A cell is one family in one band, and `expected_by_chance` is the total fit that chance would give it. The other
    arguments have one entry for each link. `pair` numbers its two features, between which at most one link is real.
    """
    default = _DEFAULT_STRENGTH.ravel()
    strengths = default
    for _ in range(_EM_ROUNDS):
        odds = fits * strengths[cell]
        real_probability = odds / (1 + np.bincount(pair, odds)[pair])
        real_count = np.bincount(cell, real_probability, len(default))
        # The default counts as much as one real link.
        strengths = (real_count + 1) / (expected_by_chance + 1 / default)
    return strengths
