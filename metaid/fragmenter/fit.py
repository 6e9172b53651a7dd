"""Fitting the fragment model to spectra of known structures."""

import math
from dataclasses import dataclass, replace

import numpy as np

from metaid.chem.graph import Graphs
from metaid.core.columns import IntArray, Ragged, blocks
from metaid.core.parallel import map_threads, progress
from metaid.fragmenter.autodiff import Tape
from metaid.fragmenter.ions import CommonFormulas, ion_formulas
from metaid.fragmenter.keys import NANODALTONS
from metaid.fragmenter.layout import lay_out
from metaid.fragmenter.likelihood import loss_and_gradient
from metaid.fragmenter.model import DescriptorIndex, FragmentModel
from metaid.fragmenter.network import KINDS, Weights, initial_weights, predict
from metaid.fragmenter.optimiser import Optimiser
from metaid.fragmenter.peaks import PeakTable, Spectra, clean

_BATCH = 16
_LARGE = 20_000  # spectra; a larger library gets fewer epochs, and so about as many steps as one of this size
_MIN_WARM_UP_STEPS = 100
_MOST_DESCRIPTORS = 24_000  # of each kind
_MOST_IONS, _MOST_LOSSES = 2560, 1024
_MIN_COUNT = 3
_MIN_CLOSENESS = 0.5  # a match must be closer than this for its ion to count as seen


@dataclass(frozen=True)
class _Schedule:
    """A schedule of learning rates: a linear rise over the share `warm_up` of the steps, and a linear fall to 0."""

    epochs: int
    rate: float
    warm_up: float

    def rate_at(self, step: int, n_steps: int) -> float:
        return self.rate * min((step + 1) / max(self.warm_up * n_steps, _MIN_WARM_UP_STEPS), 1 - step / n_steps)


_AFRESH = _Schedule(14, 5e-3, 0.03)
_CONTINUED = _Schedule(5, 2.5e-3, 0.3)  # the optimiser's state is not kept, and the long warm-up rebuilds it


def fit_fragment_model(
    graphs: Graphs,
    spectra: Spectra,
    *,
    start: FragmentModel | None = None,
    epochs: int | None = None,
    jobs: int | None = None,
) -> FragmentModel:
    """Fit the fragment model to spectra, where row i of `graphs` is the structure of spectrum i.

    With `start`, training continues from that model, and keeps its descriptors and common formulas.
    """
    peaks = clean(spectra)
    usable = peaks.count > 0
    if not usable.any():
        raise ValueError("no spectrum has a fragment peak")
    graphs, peaks = graphs.take(usable), peaks.take(usable)
    rng = np.random.default_rng(0)
    if start is None:
        schedule = _AFRESH
        index = _choose_descriptors(graphs, peaks, rng, jobs)
        weights = initial_weights(index.shapes, rng)
    else:
        schedule = _CONTINUED
        index = DescriptorIndex.of(start)
        weights = index.unpack(start)
    epochs = epochs or math.ceil(schedule.epochs * min(1, _LARGE / len(graphs)))
    _train(index, weights, graphs, peaks, replace(schedule, epochs=epochs), rng, jobs)
    return index.pack(weights)


def _shuffled_batches(count: int, rng: np.random.Generator) -> list[IntArray]:
    order = rng.permutation(count)
    return [order[rows] for rows in blocks(count, _BATCH)]


def _choose_descriptors(
    graphs: Graphs, peaks: PeakTable, rng: np.random.Generator, jobs: int | None
) -> DescriptorIndex:
    """Choose the descriptors that recur in most batches, and the ions and losses that explain most peaks."""
    batches = _shuffled_batches(len(graphs), rng)[: _LARGE // _BATCH]
    listed = map_threads(lambda rows: _list_descriptors(graphs.take(rows), peaks.take(rows)), batches, jobs)
    *keys, ions, losses = (np.concatenate(parts) for parts in zip(*listed, strict=True))
    descriptors = Ragged.of([kind[_most_frequent(kind, _MOST_DESCRIPTORS)] for kind in keys], np.int64)
    common_ions = ions[_most_frequent(ions @ NANODALTONS, _MOST_IONS)]
    common_losses = losses[_most_frequent(losses @ NANODALTONS, _MOST_LOSSES)]
    return DescriptorIndex(descriptors, common_ions, common_losses)


def _list_descriptors(graphs: Graphs, peaks: PeakTable) -> list[IntArray]:
    """List a batch's distinct descriptors of each kind, then the ions that explain its peaks, then their losses."""
    no_formulas = np.zeros((0, len(NANODALTONS)), np.int16)
    nothing = CommonFormulas.of(no_formulas, no_formulas)
    layout = lay_out(graphs, peaks, nothing)
    matched = layout.matches.ion[layout.matches.closeness > _MIN_CLOSENESS]
    ions = ion_formulas(layout.cores, layout.ions, nothing, layout.precursors, matched)
    matched_cores = layout.core_type[np.isin(layout.ions.of_core, matched).any(axis=1)]
    seen = layout.descriptors | {"core": layout.descriptors["core"][matched_cores]}
    return [*(np.unique(seen[kind]) for kind in KINDS), ions, layout.precursors[layout.ion_owner[matched]] - ions]


def _most_frequent(keys: IntArray, most: int) -> IntArray:
    """The first place of each of the most frequent keys. Rare keys count only if all are rare (a tiny library)."""
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return first[order[counts[order] >= min(_MIN_COUNT, int(counts.max(initial=0)))]]


def _train(
    index: DescriptorIndex,
    weights: Weights,
    graphs: Graphs,
    peaks: PeakTable,
    schedule: _Schedule,
    rng: np.random.Generator,
    jobs: int | None,
) -> None:
    """Improve the weights in place, by stochastic gradient descent.

    Other threads lay the batches out ahead. The steps themselves are serial, so the result does not depend on `jobs`.
    """
    batches = [batch for _ in range(schedule.epochs) for batch in _shuffled_batches(len(graphs), rng)]
    laid_out = map_threads(lambda rows: index.lay_out(graphs.take(rows), peaks.take(rows)), batches, jobs)
    optimiser = Optimiser(weights)
    for step, (layout, rows) in enumerate(progress(laid_out, "Fragment model", len(batches))):
        tape = Tape(rng)
        ions = predict(tape, weights, layout, rows).ions
        ions.receive(loss_and_gradient(layout, ions.value)[1])
        tape.backward()
        optimiser.step(schedule.rate_at(step, len(batches)), rows)
