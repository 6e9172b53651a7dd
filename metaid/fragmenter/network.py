"""The network: from a laid-out batch to an intensity for every ion.

Work is done at the coarsest level that allows it: once an atom, then once a broken bond, then once a leaving group. A
fragment costs only a sum of four vectors and one small product.
"""

from dataclasses import dataclass

import numpy as np

from metaid.core.columns import FloatArray, IntArray
from metaid.fragmenter.autodiff import GatheredRows, Node, Tape
from metaid.fragmenter.cleavage import NONE
from metaid.fragmenter.intensity import ion_intensities
from metaid.fragmenter.ions import N_SHIFTS
from metaid.fragmenter.layout import N_ION_CLASSES, Layout

Weights = dict[str, Node]

KINDS = ("spectrum", "atom", "bond", "cut", "group", "core")  # of descriptor; each has a table of embeddings
BIASES = ("class_bias", "factor_bias", "term_bias")  # with a row for each polarity
WIDTH = 64
_ROUNDS = 3  # of message passing
HIDDEN = (  # the square matrices
    *(f"{part}{i}" for i in range(_ROUNDS) for part in ("self", "neighbours", "update")),
    *("member", "molecule", "stays", "leaves", "to_cut", "cut_out", "group_out", "to_core"),
)
_DROPOUT = 0.1
_DESCRIPTOR_DROPOUT = 0.2
_ALWAYS_KEPT = ("spectrum", "atom", "bond", "cut")  # kinds whose first descriptor is too basic to drop
_POOLING = 0.25  # keeps sums over atoms near the scale of one atom
_TYPICAL_ATOMS = 25
_INITIAL_LOG_INTENSITY = -7.0  # so that a molecule's total starts near 1
_INITIAL_LOG_TERM = -5.0  # low, or memorised ions would explain the peaks before cleavages are learnt


@dataclass(frozen=True)
class IonIntensities:
    """What the network predicts: square roots of intensities, up to a factor for each molecule."""

    ions: Node  # (ions,)
    pieces: FloatArray  # (pieces, N_SHIFTS): what each contributes to its core's ions


def shapes(n_descriptors: list[int], n_common: int) -> dict[str, tuple[int, int]]:
    """The shape of every weight matrix, in the order in which a model stores them."""
    return {
        **{kind: (count, WIDTH) for kind, count in zip(KINDS, n_descriptors, strict=True)},
        **dict.fromkeys(HIDDEN, (WIDTH, WIDTH)),
        "shifts": (WIDTH, N_SHIFTS),
        "classes": (WIDTH, N_ION_CLASSES),
        "terms": (WIDTH, n_common),
        "class_bias": (2, N_ION_CLASSES),
        "factor_bias": (2, n_common),
        "term_bias": (2, n_common),
    }


def initial_weights(matrices: dict[str, tuple[int, int]], rng: np.random.Generator) -> Weights:
    """Random starting weights.

    Embeddings, residual updates and outputs start small, so that a weight that is seldom trained does no harm.
    """
    weights = {}
    for name, shape in matrices.items():
        small = name in KINDS or name.startswith(("update", "shifts", "classes", "terms"))
        deviation = 0.02 if small else WIDTH**-0.5
        if name in BIASES:
            deviation = 0.0
        weights[name] = Node(rng.standard_normal(shape, np.float32) * np.float32(deviation))
    weights["class_bias"].value[:] = _INITIAL_LOG_INTENSITY
    weights["term_bias"].value[:] = _INITIAL_LOG_TERM
    return weights


def predict(tape: Tape, w: Weights, layout: Layout, rows: dict[str, IntArray]) -> IonIntensities:
    """Run the network with weights `w` on a batch. `rows` holds each descriptor's row in its table of embeddings."""
    embedded = {kind: (w[kind], _drop_descriptors(tape, kind, rows[kind])) for kind in KINDS}
    spectrum = tape.add(embedded["spectrum"])
    atoms = _pass_messages(tape, w, layout, tape.add(embedded["atom"], (spectrum, layout.atom_owner)), embedded["bond"])
    members = tape.scale(tape.add(tape.dot(atoms, w["member"]), relu=True), _POOLING)
    shrinkage = np.sqrt(_TYPICAL_ATOMS / np.bincount(layout.atom_owner.ravel()), dtype=np.float32)[:, None]
    pooled = tape.scale(tape.pool(members, layout.atom_owner, len(shrinkage)), shrinkage)
    molecule = tape.dropout(tape.add(tape.dot(pooled, w["molecule"]), spectrum, relu=True), _DROPOUT)

    stays = tape.add(tape.dot(atoms, w["stays"]), (tape.dot(molecule, w["to_cut"]), layout.atom_owner))
    ends = (stays, layout.arc_source), (tape.dot(atoms, w["leaves"]), layout.arc_target)
    cuts = tape.dot(tape.dropout(tape.add(*ends, embedded["cut"], relu=True), _DROPOUT), w["cut_out"])
    parts = (cuts, layout.cleavages.group_arcs), (members, layout.cleavages.group_atoms)
    groups = tape.dot(tape.add(*parts, embedded["group"], relu=True), w["group_out"])
    formulas = tape.add(embedded["core"]), layout.core_type
    cores = tape.add(formulas, (tape.dot(molecule, w["to_core"]), layout.core_owner))
    pieces = tape.add((groups, layout.cores.piece_groups), (cores, layout.cores.piece_core), relu=True)
    pieces = tape.exp(tape.dot(pieces, w["shifts"]))
    return IonIntensities(_to_ions(tape, w, layout, pieces, molecule), pieces.value)


def _drop_descriptors(tape: Tape, kind: str, index: IntArray) -> IntArray:
    """In training, hide descriptors at random, so that the network copes with the unknown ones of new chemistry."""
    if tape.rng is None:
        return index
    dropped = tape.rng.random(index.shape, np.float32) < _DESCRIPTOR_DROPOUT
    dropped[:, 0] &= kind not in _ALWAYS_KEPT
    return index | dropped * np.int32(NONE)  # NONE has every bit set


def _pass_messages(tape: Tape, w: Weights, layout: Layout, atoms: Node, bonds: GatheredRows) -> Node:
    """Update each atom's vector from those of its neighbours and bonds, in several residual rounds."""
    for i in range(_ROUNDS):
        messages = tape.add((atoms, layout.arc_source), bonds, relu=True)
        received = tape.pool(messages, layout.arc_target, len(layout.atom_owner))
        hidden = tape.add(tape.dot(atoms, w[f"self{i}"]), tape.dot(received, w[f"neighbours{i}"]), relu=True)
        atoms = tape.add(atoms, tape.dot(tape.dropout(hidden, _DROPOUT), w[f"update{i}"]))
    return atoms


def _to_ions(tape: Tape, w: Weights, layout: Layout, pieces: Node, molecule: Node) -> Node:
    """Sum the pieces' intensities by ion, and apply the molecule's factors and terms."""
    polarity = (layout.peaks.polarity < 0).astype(np.int32).reshape(-1, 1)
    cores = tape.pool(pieces, layout.cores.piece_core, len(layout.core_owner))
    classes = tape.exp(tape.add(tape.dot(molecule, w["classes"]), (w["class_bias"], polarity)))
    factors = tape.add((tape.exp(w["factor_bias"]), polarity))
    terms = tape.exp(tape.add(tape.dot(molecule, w["terms"]), (w["term_bias"], polarity)))
    return ion_intensities(tape, layout, cores, classes, factors, terms)
