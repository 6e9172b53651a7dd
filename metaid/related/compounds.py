"""Compounds: groups of features that are the ions of one molecule.

A compound has a main ion, and each of its members is linked to that ion directly, so that links cannot chain. Each
hypothesis of the main ion is weighed by all its links together:

    weight = probability * product of (1 + gain)

A link's gain is its odds without the main ion's own probability, which thereby counts only once. The heaviest compound
is settled first, and its features are then not available to any other.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from metaid.core.columns import BoolArray, FloatArray, IntArray, Table, best_of_each, pair_numbers
from metaid.related.links import ADDUCT, FRAGMENT, ISOTOPE, LABELS, Links
from metaid.related.odds import FIT_EXPONENT, SAME_APEX_S
from metaid.related.run import RunFeatures

_LEAST_PROBABILITY = 0.5  # that a feature is an ion of a compound, for it to be a member
_LEAST_GAIN = 0.01  # a link with less changes no weight noticeably
_MOST_LOG_GAIN = 600.0  # keeps a product of gains finite


@dataclass(frozen=True)
class Members(Table):
    """One row for each ion of a compound other than its main ion."""

    link: IntArray  # a row of the links: what the member is, if the compound has its most probable formula
    probability: FloatArray  # that the feature is an ion of the compound


@dataclass(frozen=True)
class Compound:
    """A main ion and its members."""

    main: int  # a row of the features
    hypothesis: int  # a row of the hypotheses: the main ion's most probable one
    log_weight: float  # against all its features being unrelated
    members: Members
    # The states that the compound's features may be in, each with its probability: the main ion's hypotheses...
    hypotheses: IntArray
    posterior: FloatArray
    # ...and the links from those to the members.
    links: IntArray
    link_posterior: FloatArray


def find_compounds(run: RunFeatures, links: Links, odds: FloatArray) -> Iterator[Compound]:
    """The compounds with more than one ion, heaviest first. No two of them share a feature."""
    search = _Search(run, links, odds)
    queue = [(-compound.log_weight, main) for main in search.parents if (compound := search.propose(main))]
    heapq.heapify(queue)
    while queue:
        _, main = heapq.heappop(queue)
        # Heavier compounds may have taken some of its members since it was queued.
        if not (compound := search.propose(main)):
            continue
        if queue and compound.log_weight < -queue[0][0]:
            heapq.heappush(queue, (-compound.log_weight, main))
        else:
            yield search.settle(compound)


class _Search:
    """The links of a run by their features, and which features are still free."""

    def __init__(self, run: RunFeatures, links: Links, odds: FloatArray) -> None:
        self._run, self._links, self._odds = run, links, odds
        self._gain = odds / run.hypotheses.probability[links.parent] ** FIT_EXPONENT
        self._parent = run.hypotheses.feature[links.parent]
        self._kind = links.kind
        self._is_free = np.ones(len(run.feature_id), bool)

        useful = np.flatnonzero(self._gain >= _LEAST_GAIN)
        self._from = _rows_by_key(useful, self._parent)
        self._to = _rows_by_key(useful, links.child)
        self.parents = list(self._from)

        # For each link, the odds that its child is any ion of its parent feature.
        _, pair = np.unique(
            2 * pair_numbers(self._parent, links.child) + (self._parent < links.child), return_inverse=True
        )
        self._pair_odds = np.bincount(pair, odds)[pair]

    def propose(self, main: int) -> Compound | None:
        """The compound of a main ion among the free features, or None if it probably has no other ion."""
        if not self._is_free[main]:
            return None
        rows = self._from[main]
        rows = rows[self._is_free[self._links.child[rows]]]
        rows = rows[~self._has_better_parent(main, rows)]
        if not len(rows):
            return None
        hypotheses = np.arange(*self._run.hypotheses.feature.searchsorted([main, main + 1]))
        link, gain = self._tabulate(hypotheses, rows)

        prior = self._run.hypotheses.probability[hypotheses]
        weight = prior * np.exp(np.minimum(np.log1p(gain).sum(axis=1), _MOST_LOG_GAIN))
        posterior = weight / weight.sum()
        joint = posterior[:, None] * gain / (1 + gain)  # (hypotheses, children): of both the hypothesis and the link

        best = int(weight.argmax())
        probability = np.minimum(joint.sum(axis=0), 1)
        chosen = np.flatnonzero((probability >= _LEAST_PROBABILITY) & (gain[best] >= 1))
        chosen = chosen[self._share_apex(main, self._links.child[link[best, chosen]], probability[chosen])]
        if not len(chosen):
            return None
        is_state = gain[:, chosen] > 0
        return Compound(
            main=main,
            hypothesis=int(hypotheses[best]),
            log_weight=float(np.log(weight.sum())),
            members=Members(link[best, chosen], probability[chosen]),
            hypotheses=hypotheses,
            posterior=posterior,
            links=link[:, chosen][is_state],
            link_posterior=joint[:, chosen][is_state],
        )

    def settle(self, compound: Compound) -> Compound:
        """Take a compound's features out of the search, with the isotope peaks of its members, which it gains."""
        members = self._links.child[compound.members.link]
        self._is_free[compound.main] = self._is_free[members] = False
        peaks = self._isotope_peaks(members[self._kind[compound.members.link] != ISOTOPE])
        features = np.r_[members, self._links.child[peaks.link]]
        is_kept = self._share_apex(compound.main, features, np.r_[np.full(len(members), np.inf), peaks.probability])
        peaks = peaks.take(is_kept[len(members) :])
        self._is_free[self._links.child[peaks.link]] = False
        return replace(
            compound,
            members=Members.concatenate([compound.members, peaks]),
            links=np.r_[compound.links, peaks.link],
            link_posterior=np.r_[compound.link_posterior, peaks.probability],
        )

    def _has_better_parent(self, main: int, rows: IntArray) -> BoolArray:
        """For some links of a main ion: whether a free feature outside its compound has a better claim to the child."""
        children = self._links.child[rows]
        if not len(rows):
            return np.zeros(0, bool)
        claims = np.concatenate([self._to[child] for child in np.unique(children).tolist()])
        claimant = self._parent[claims]
        claims = claims[self._is_free[claimant] & ((claimant == main) | ~np.isin(claimant, children))]
        best = claims[best_of_each(self._pair_odds[claims], self._links.child[claims])]
        # Odds under 1 would not win the child for the other feature either.
        lost = best[(self._parent[best] != main) & (self._pair_odds[best] >= 1)]
        return np.isin(children, self._links.child[lost])

    def _tabulate(self, hypotheses: IntArray, rows: IntArray) -> tuple[IntArray, FloatArray]:
        """Two tables (hypotheses, children) from the links of one main ion: the link's row or -1, and its gain."""
        links = self._links
        # A compound has each ion once. Of two features that fit it, the other is an isomer or a second pick.
        ion = np.rint(links.mz[rows]) * len(LABELS) + links.label[rows]
        rows = rows[best_of_each(self._gain[rows], links.parent[rows], ion)]
        children, column = np.unique(links.child[rows], return_inverse=True)
        link = np.full((len(hypotheses), len(children)), -1)
        link[links.parent[rows] - hypotheses[0], column] = rows
        gain = np.where(link >= 0, self._gain[link], 0)

        # A fragment is a peak of the main ion's spectrum under any formula, so it favours none of them.
        is_fragment = self._kind[rows] == FRAGMENT
        fragments, column = rows[is_fragment], column[is_fragment]
        for row in best_of_each(self._odds[fragments], column):
            borrows = (link[:, column[row]] < 0) | (self._kind[link[:, column[row]]] != ADDUCT)
            link[borrows, column[row]] = fragments[row]
            gain[borrows, column[row]] = self._gain[fragments[row]]
        return link, gain

    def _share_apex(self, main: int, features: IntArray, probability: FloatArray) -> BoolArray:
        """Which features join a main ion, most probable first, while all of them stay within SAME_APEX_S."""
        rt_s = self._run.rt_s
        earliest = latest = rt_s[main]
        joins = np.zeros(len(features), bool)
        for row in np.argsort(-probability, kind="stable"):
            start, end = min(earliest, rt_s[features[row]]), max(latest, rt_s[features[row]])
            if end - start <= SAME_APEX_S:
                earliest, latest, joins[row] = start, end, True
        return joins

    def _isotope_peaks(self, features: IntArray) -> Members:
        """The free features that are probably isotope peaks of some features."""
        rows = np.concatenate([np.zeros(0, np.int64), *(self._from.get(row, ()) for row in features.tolist())])
        rows = rows.astype(np.int64)
        rows = rows[(self._kind[rows] == ISOTOPE) & self._is_free[self._links.child[rows]]]
        rows = rows[best_of_each(self._pair_odds[rows], self._links.child[rows])]
        peaks = Members(rows, self._pair_odds[rows] / (1 + self._pair_odds[rows]))
        return peaks.take(peaks.probability >= _LEAST_PROBABILITY)


def _rows_by_key(rows: IntArray, keys: IntArray) -> dict[int, IntArray]:
    """Some rows of a column of keys, grouped by their key."""
    rows = rows[np.argsort(keys[rows], kind="stable")]
    distinct, starts = np.unique(keys[rows], return_index=True)
    return dict(zip(distinct.tolist(), np.split(rows, starts[1:]), strict=False))
