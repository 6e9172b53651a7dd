"""How far a run bears out its links: how many more of them elute together than chance would give."""

import numpy as np

from metaid.core.columns import Array, blocks, pair_numbers
from metaid.related.links import FAMILIES, MOST_APART_S, Finder, Links
from metaid.related.run import Run

# Links are judged by how far apart they elute. Those in the last band are there by chance, which gives its rate.
_BANDS_S = np.array([1.0, 2.5, 6.0, 15.0, MOST_APART_S])
# Where a run cannot tell: the factor on a fit, by family and band; and the mean fit of any two features, by family.
_USUAL_STRENGTH = np.outer([30.0, 100.0, 50.0, 15.0, 10.0, 20.0], [1.0, 0.5, 0.15, 0.01])
_USUAL_CHANCE, _ITS_PAIRS = np.array([3e-4, 1e-4, 3e-4, 3e-4, 1e-4, 2e-4]), 2000
_CROWD_S = 15.0  # where many features elute, as in the void volume, each is less likely to be a given one's partner
_TEMPER = 0.7  # a compound's improbability counts once, however many ions it forms
_LEAST_PROBABILITY = 1e-3  # of a reading whose other ions are looked for
_PARENTS = 4096


def find_links(run: Run) -> tuple[Links, Array]:
    """The links between features that elute together, and the odds that each is real."""
    readings, finder, (pairs, crowding) = run.readings, Finder(run), _count_pairs(run)
    near, chance = list[Links](), np.zeros(len(FAMILIES))
    parents = np.flatnonzero((readings.probability >= _LEAST_PROBABILITY) & np.isfinite(run.rt_s[readings.feature]))
    for rows in blocks(len(parents), _PARENTS) or [slice(0, 0)]:
        links = finder.find(parents[rows])
        far = _bands(run, links) == len(_BANDS_S) - 1
        chance += np.bincount(links.family[far], (_fits(run, links, crowding) * _share(links))[far], len(chance))
        near.append(links.take(~far))
    links, rate = Links.concatenate(near), (chance + _USUAL_CHANCE * _ITS_PAIRS) / (pairs[-1] + _ITS_PAIRS)
    first = readings.feature[links.parent]
    fits = _fits(run, links, crowding) * (run.table.support(first, links.child) if run.table else 1)
    cell = links.family * (len(_BANDS_S) - 1) + _bands(run, links)
    pair = np.unique(pair_numbers(first, links.child), return_inverse=True)[1]
    return links, fits * _fit_strengths(fits * _share(links), cell, pair, np.outer(rate, pairs[:-1]).ravel())[cell]


def _fits(run: Run, links: Links, crowding: Array) -> Array:
    return (run.readings.probability[links.parent] * links.probability) ** _TEMPER / crowding[links.child]


def _share(links: Links) -> Array:
    """A link between two readings is found from both ends."""
    return np.where(links.reading >= 0, 0.5, 1.0)


def _bands(run: Run, links: Links) -> Array:
    return _BANDS_S.searchsorted(np.abs(run.rt_s[run.readings.feature[links.parent]] - run.rt_s[links.child]))


def _count_pairs(run: Run) -> tuple[Array, Array]:
    """Of features of one method, in each band; and how crowded each feature's time is, against the median."""
    times = run.rt_s + run.method * (np.nanmax(np.r_[0, run.rt_s]) + 2 * _BANDS_S[-1])
    ordered = np.sort(times[np.isfinite(times)])
    within = [(ordered.searchsorted(ordered + s, "right") - np.arange(1, len(ordered) + 1)).sum() for s in _BANDS_S]
    crowd = ordered.searchsorted(times + _CROWD_S) - ordered.searchsorted(times - _CROWD_S) + 3
    return np.diff(within, prepend=0), crowd / np.median(np.r_[3, crowd[np.isfinite(times)]])


def _fit_strengths(fits: Array, cell: Array, pair: Array, by_chance: Array) -> Array:
    """For each family and band, the factor on a fit under which the run's links are most likely, by EM."""
    strengths = usual = _USUAL_STRENGTH.ravel()
    for _ in range(30):
        odds = fits * strengths[cell]
        real = np.bincount(cell, odds / (1 + np.bincount(pair, odds)[pair]), len(usual))
        strengths = (real + 1) / (by_chance + 1 / usual)
    return strengths
