"""The network: from a laid-out batch to an intensity for every ion."""

from dataclasses import dataclass

import numpy as np

from metaid.columns import Array
from metaid.fragments.autodiff import Node, Rows, Tape
from metaid.fragments.cleavage import NONE
from metaid.fragments.intensity import ion_intensities
from metaid.fragments.ions import N_SHIFTS
from metaid.fragments.layout import N_ION_CLASSES, Layout

KINDS = ("spectrum", "atom", "bond", "cut", "group", "core")  # of descriptor; each has a table of embeddings
WIDTH = 64
_ROUNDS = 3
_DROPOUT = 0.1
_DESCRIPTOR_DROPOUT = 0.2
_POOLING = 0.25  # keeps sums over atoms near the scale of one atom


@dataclass(frozen=True)
class Prediction:
    """Intensities are on the scale of square roots of measured ones, up to a factor for each molecule."""

    ions: Node  # (ions, 1)
    pieces: Array  # (pieces, N_SHIFTS): what each contributes to its core's ions


def shapes(n_descriptors: list[int], n_common: int) -> dict[str, tuple[int, int]]:
    """Every matrix of weights, in the order in which a model stores them."""
    square = [f"{part}{i}" for i in range(_ROUNDS) for part in ("self", "neighbours", "update")]
    square += ["molecule", "stays", "leaves", "member", "cut_out", "group_out", "to_group", "to_core"]
    return {
        **{kind: (count, WIDTH) for kind, count in zip(KINDS, n_descriptors, strict=True)},
        **dict.fromkeys(square, (WIDTH, WIDTH)),
        "shift": (WIDTH, N_SHIFTS),
        "classes": (WIDTH, N_ION_CLASSES),
        "common": (WIDTH, n_common),
        "class_bias": (2, N_ION_CLASSES),
        "factor_bias": (2, n_common),
        "term_bias": (2, n_common),
    }


def predict(tape: Tape, w: dict[str, Node], layout: Layout, rows: dict[str, Array]) -> Prediction:
    """`rows` holds the place of each of the layout's descriptors in its table."""

    def embed(kind: str) -> Rows:
        index = rows[kind]
        if tape.rng is not None:
            dropped = tape.rng.random(index.shape, np.float32) < _DESCRIPTOR_DROPOUT
            dropped[:, 0] &= kind in ("group", "core")
            index = np.where(dropped, np.int32(NONE), index)
        return w[kind], index

    n_molecules, n_atoms = len(layout.peaks), len(layout.atom_owner)
    cleavages, cores = layout.cleavages, layout.cores
    spectrum = tape.add(embed("spectrum"))
    atoms = tape.add(embed("atom"), (spectrum, layout.atom_owner))
    for i in range(_ROUNDS):
        messages = tape.add((atoms, layout.arc_source), embed("bond"), relu=True)
        heard = tape.pool(messages, layout.arc_target, n_atoms)
        hidden = tape.add(tape.dot(atoms, w[f"self{i}"]), tape.dot(heard, w[f"neighbours{i}"]), relu=True)
        atoms = tape.add(atoms, tape.dot(tape.dropout(hidden, _DROPOUT), w[f"update{i}"]))
    members = tape.scale(tape.add(tape.dot(atoms, w["member"]), relu=True), _POOLING)
    molecule = tape.add(
        tape.dot(tape.pool(members, layout.atom_owner, n_molecules), w["molecule"]), spectrum, relu=True
    )
    molecule = tape.dropout(molecule, _DROPOUT)
    stays = tape.add(tape.dot(atoms, w["stays"]), (tape.dot(molecule, w["to_group"]), layout.atom_owner))
    cuts = tape.add(
        (stays, layout.arc_source), (tape.dot(atoms, w["leaves"]), layout.arc_target), embed("cut"), relu=True
    )
    cuts = tape.dot(tape.dropout(cuts, _DROPOUT), w["cut_out"])
    groups = tape.add((cuts, cleavages.group_arcs), (members, cleavages.group_atoms), embed("group"), relu=True)
    groups = tape.dot(groups, w["group_out"])
    formulas = tape.add(embed("core"), (tape.dot(molecule, w["to_core"]), layout.core_owner))
    pieces = tape.add((groups, cores.piece_groups), (formulas, cores.piece_core), relu=True)
    pieces = tape.exp(tape.dot(pieces, w["shift"]))
    return Prediction(_to_ions(tape, w, layout, pieces, molecule), pieces.value)


def _to_ions(tape: Tape, w: dict[str, Node], layout: Layout, pieces: Node, molecule: Node) -> Node:
    polarity = (layout.peaks.polarity < 0).astype(np.int32).reshape(-1, 1)
    cores = tape.pool(pieces, layout.cores.piece_core, len(layout.core_owner))
    classes = tape.exp(tape.add(tape.dot(molecule, w["classes"]), (w["class_bias"], polarity)))
    factors = tape.exp(tape.add((w["factor_bias"], polarity)))
    terms = tape.exp(tape.add(tape.dot(molecule, w["common"]), (w["term_bias"], polarity)))
    return ion_intensities(tape, layout, cores, classes, factors, terms)
