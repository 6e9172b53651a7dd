"""Fitting the fragment model to spectra of known structures."""

from collections.abc import Iterator

import numpy as np

from metaid.chem.graph import Graphs
from metaid.columns import Array, Ragged, blocks
from metaid.fragments.autodiff import Node, Tape
from metaid.fragments.cleavage import NONE
from metaid.fragments.ions import CommonFormulas, ion_formulas
from metaid.fragments.keys import NANODALTONS
from metaid.fragments.layout import lay_out
from metaid.fragments.likelihood import loss_and_gradient
from metaid.fragments.model import FragmentModel, Vocabulary
from metaid.fragments.network import KINDS, predict
from metaid.fragments.optimiser import Optimiser
from metaid.fragments.peaks import Peaks, Spectra, clean
from metaid.parallel import map_threads, progress

EPOCHS = 12
CONTINUED_EPOCHS = 4
_BATCH = 16
_RATE = 5e-3
_WARM_UP = 0.03  # of the steps
_MOST_DESCRIPTORS = 24_000  # of each kind
_MOST_IONS, _MOST_LOSSES = 2560, 1024
_MIN_COUNT = 3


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
    usable = peaks.weight.any(axis=1)
    if not usable.any():
        raise ValueError("no spectrum has a fragment peak")
    graphs, peaks = graphs.take(usable), peaks.take(usable)
    rng = np.random.default_rng(0)
    vocabulary = Vocabulary.of(start) if start else learn_vocabulary(graphs, peaks, jobs)
    weights = vocabulary.unpack(start) if start else initial_weights(vocabulary, rng)
    _descend(vocabulary, weights, graphs, peaks, epochs or (CONTINUED_EPOCHS if start else EPOCHS), rng, jobs)
    return vocabulary.pack(weights)


def learn_vocabulary(graphs: Graphs, peaks: Peaks, jobs: int | None) -> Vocabulary:
    """The descriptors, and the ions and losses that explain peaks, which recur most."""
    nothing = np.zeros((0, len(NANODALTONS)), np.int16)

    def survey(rows: Array) -> tuple[list[Array], Array, Array]:
        layout = lay_out(graphs.take(rows), peaks.take(rows), CommonFormulas(nothing, nothing))
        matched = layout.matches.ion[layout.matches.closeness > 0.5]
        ions = ion_formulas(layout.cores, layout.ions, CommonFormulas(nothing, nothing), layout.precursors, matched)
        descriptors = dict(layout.descriptors)
        descriptors["core"] = descriptors["core"][np.isin(layout.ions.of_core, matched).any(axis=1)]
        return (
            [np.unique(descriptors[kind]) for kind in KINDS],
            ions,
            layout.precursors[layout.ion_owner[matched]] - ions,
        )

    order = np.random.default_rng(0).permutation(len(graphs))
    keys, ions, losses = zip(
        *map_threads(survey, (order[rows] for rows in blocks(len(order), _BATCH)), jobs), strict=True
    )
    descriptors = [_most_frequent(np.concatenate(kind), _MOST_DESCRIPTORS) for kind in zip(*keys, strict=True)]
    return Vocabulary(
        Ragged.of(descriptors, np.int64),
        _most_frequent(np.concatenate(ions), _MOST_IONS),
        _most_frequent(np.concatenate(losses), _MOST_LOSSES),
    )


def _most_frequent(things: Array, most: int) -> Array:
    """Of keys or formulas."""
    _, first, counts = np.unique(things @ NANODALTONS if things.ndim == 2 else things, True, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return things[first[order[counts[order] >= _MIN_COUNT]]]


def initial_weights(vocabulary: Vocabulary, rng: np.random.Generator) -> dict[str, Node]:
    weights = {}
    for name, shape in vocabulary.shapes.items():
        deviation = 0.02 if name in KINDS else 0.0 if name.endswith("bias") else shape[0] ** -0.5
        if name.startswith(("update", "shift", "common", "classes")):
            deviation *= 0.2
        weights[name] = Node(rng.standard_normal(shape, np.float32) * np.float32(deviation))
    weights["class_bias"].value[:] = -7
    return weights


def _shuffled_batches(count: int, epochs: int, rng: np.random.Generator) -> Iterator[Array]:
    for _ in range(epochs):
        order = rng.permutation(count)
        yield from (order[rows] for rows in blocks(count, _BATCH))


def _descend(
    vocabulary: Vocabulary,
    weights: dict[str, Node],
    graphs: Graphs,
    peaks: Peaks,
    epochs: int,
    rng: np.random.Generator,
    jobs: int | None,
) -> None:
    """Batches are laid out ahead on other threads; the steps themselves are serial, so `jobs` changes nothing."""
    batches = list(_shuffled_batches(len(graphs), epochs, rng))
    laid_out = map_threads(lambda rows: vocabulary.lay_out(graphs.take(rows), peaks.take(rows)), batches, jobs)
    optimiser = Optimiser(weights, KINDS)
    for step, (layout, rows) in enumerate(progress(laid_out, "Fragment model", len(batches))):
        tape = Tape(rng)
        ions = predict(tape, weights, layout, rows).ions
        importance = ((layout.peaks.source != NONE).sum(axis=1) / 16) ** 0.5
        ions.receive(loss_and_gradient(layout, ions.value.ravel(), importance)[1])
        tape.backward()
        done = (step + 0.5) / len(batches)
        optimiser.step(_RATE * min(done / _WARM_UP, 1 - done), rows)
