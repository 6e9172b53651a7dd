"""Fitting the fragment model to spectra of known structures."""

import math
from dataclasses import dataclass, replace

import numpy as np

from metaid.chem.graph import Graphs
from metaid.core.columns import Array, Ragged, blocks
from metaid.core.parallel import map_threads, progress
from metaid.fragmenter.autodiff import Tape
from metaid.fragmenter.ions import CommonFormulas, ion_formulas
from metaid.fragmenter.keys import NANODALTONS
from metaid.fragmenter.layout import lay_out
from metaid.fragmenter.likelihood import loss_and_gradient
from metaid.fragmenter.model import FragmentModel, Vocabulary
from metaid.fragmenter.network import KINDS, Weights, initial_weights, predict
from metaid.fragmenter.optimiser import Optimiser
from metaid.fragmenter.peaks import Peaks, Spectra, clean

_BATCH = 16
_LARGE = 20_000  # spectra; a larger library gets fewer passes, and so about as many steps
_MIN_WARM_UP_STEPS = 100
_MOST_DESCRIPTORS = 24_000  # of each kind
_MOST_IONS, _MOST_LOSSES = 2560, 1024
_MIN_COUNT = 3
_MIN_CLOSENESS = 0.5  # of a match that counts towards the vocabulary


@dataclass(frozen=True)
class _Schedule:
    """The learning rate rises linearly over the first share of the steps, and falls linearly to zero."""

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
    """Row i of `graphs` is the structure of spectrum i. With `start`, continue from that model, in its vocabulary."""
    peaks = clean(spectra)
    usable = peaks.count > 0
    if not usable.any():
        raise ValueError("no spectrum has a fragment peak")
    graphs, peaks = graphs.take(usable), peaks.take(usable)
    rng = np.random.default_rng(0)
    if start is None:
        vocabulary, schedule = _learn_vocabulary(graphs, peaks, rng, jobs), _AFRESH
        weights = initial_weights(vocabulary.shapes, rng)
    else:
        vocabulary, schedule = Vocabulary.of(start), _CONTINUED
        weights = vocabulary.unpack(start)
    epochs = epochs or math.ceil(schedule.epochs * min(1, _LARGE / len(graphs)))
    _descend(vocabulary, weights, graphs, peaks, replace(schedule, epochs=epochs), rng, jobs)
    return vocabulary.pack(weights)


def _shuffled_batches(count: int, rng: np.random.Generator) -> list[Array]:
    order = rng.permutation(count)
    return [order[rows] for rows in blocks(count, _BATCH)]


def _learn_vocabulary(graphs: Graphs, peaks: Peaks, rng: np.random.Generator, jobs: int | None) -> Vocabulary:
    """The descriptors that recur in most batches, and the ions and losses that explain most peaks."""
    batches = _shuffled_batches(len(graphs), rng)[: _LARGE // _BATCH]
    surveys = map_threads(lambda rows: _survey(graphs.take(rows), peaks.take(rows)), batches, jobs)
    *keys, ions, losses = (np.concatenate(parts) for parts in zip(*surveys, strict=True))
    descriptors = Ragged.of([kind[_most_frequent(kind, _MOST_DESCRIPTORS)] for kind in keys], np.int64)
    common_ions = ions[_most_frequent(ions @ NANODALTONS, _MOST_IONS)]
    return Vocabulary(descriptors, common_ions, losses[_most_frequent(losses @ NANODALTONS, _MOST_LOSSES)])


def _survey(graphs: Graphs, peaks: Peaks) -> list[Array]:
    """A batch's distinct descriptors of each kind, then the ions that explain its peaks, then their losses."""
    no_formulas = np.zeros((0, len(NANODALTONS)), np.int16)
    nothing = CommonFormulas(no_formulas, no_formulas)
    layout = lay_out(graphs, peaks, nothing)
    matched = layout.matches.ion[layout.matches.closeness > _MIN_CLOSENESS]
    ions = ion_formulas(layout.cores, layout.ions, nothing, layout.precursors, matched)
    fruitful = layout.core_type[np.isin(layout.ions.of_core, matched).any(axis=1)]
    seen = layout.descriptors | {"core": layout.descriptors["core"][fruitful]}
    return [*(np.unique(seen[kind]) for kind in KINDS), ions, layout.precursors[layout.ion_owner[matched]] - ions]


def _most_frequent(keys: Array, most: int) -> Array:
    """A place for each of the most frequent keys. Rare ones are kept only if all are rare, as in a tiny library."""
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return first[order[counts[order] >= min(_MIN_COUNT, int(counts.max(initial=0)))]]


def _descend(
    vocabulary: Vocabulary,
    weights: Weights,
    graphs: Graphs,
    peaks: Peaks,
    schedule: _Schedule,
    rng: np.random.Generator,
    jobs: int | None,
) -> None:
    """Batches are laid out ahead on other threads; the steps themselves are serial, so `jobs` changes nothing."""
    batches = [batch for _ in range(schedule.epochs) for batch in _shuffled_batches(len(graphs), rng)]
    laid_out = map_threads(lambda rows: vocabulary.lay_out(graphs.take(rows), peaks.take(rows)), batches, jobs)
    optimiser = Optimiser(weights)
    for step, (layout, rows) in enumerate(progress(laid_out, "Fragment model", len(batches))):
        tape = Tape(rng)
        ions = predict(tape, weights, layout, rows).ions
        ions.receive(loss_and_gradient(layout, ions.value)[1])
        tape.backward()
        optimiser.step(schedule.rate_at(step, len(batches)), rows)
