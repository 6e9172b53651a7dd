"""What kernels compare: a hypothesis's tree and strongest peaks, redrawn as those of [M+H]+ or [M-H]-.

Libraries hold mostly those two ions. Once an adduct's sodium, ammonia or formic acid is taken off its fragments, or
its lost water put back on the root, it can learn from them all.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELECTRON_MASS, ELEMENTS, MASSES, NA, H, K, formula_mass, unsaturation
from metaid.core.columns import Array, Ragged, Table
from metaid.core.jit import jit
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.spectra.features import Features

_MAX_PEAKS = 40
_MIN_INTENSITY = 0.002
_BELOW_PRECURSOR_DA = 2.5  # the precursor and its neighbours in the isolation window say nothing of structure
_PROTON_DA = MASSES[H] - ELECTRON_MASS
PROTON, METAL, CLUSTER, RADICAL = range(1, 5)  # kinds of ion


@dataclass(frozen=True)
class Profiles(Table):
    ion: Array  # int8: the kind of ion, times its polarity
    precursor_mz: Array  # float64: of the protonated or deprotonated molecule
    formula: Ragged  # int16 (vertices, elements): neutral, root first and parents before children
    parent: Ragged  # int16
    weight: Ragged  # float16: the square root of a vertex's intensity
    peak_mz: Ragged  # float32
    peak_weight: Ragged  # float16

    @classmethod
    def of(cls, features: Features, hypotheses: Hypotheses) -> Self:
        adducts = [parse_adduct(text) for text in hypotheses.adduct]
        signs = np.array([adduct.polarity for adduct in adducts], np.int16)
        changes = np.array([adduct.vector for adduct in adducts], np.int16).reshape(-1, len(ELEMENTS))
        dimers = np.array([adduct.multiplier > 1 for adduct in adducts], bool)
        molecules = hypotheses.formula.copy()
        bare = ~changes.any(axis=1)
        cations = bare & (unsaturation(molecules) % 1 != 0)
        molecules[:, H] -= signs * bare
        changes[:, H] += signs * bare
        carried = _as_neutral(changes, signs)
        kinds = np.select(
            [bare & ~cations, changes[:, NA:].any(axis=1), (carried > 0).any(axis=1) | dimers],
            [RADICAL, METAL, CLUSTER],
            PROTON,
        )
        tree = hypotheses.tree
        vertices = _as_neutral(tree.formula.values, signs[tree.formula.owners])
        formula, parent, intensity, offsets = _redraw(
            vertices, tree.parent.values, tree.intensity.values, tree.parent.offsets, molecules, np.maximum(carried, 0)
        )
        precursor_mz = formula_mass(molecules) + signs * _PROTON_DA
        peak_mz, peak_weight = _strongest_peaks(features.take(hypotheses.feature))
        return cls(
            (kinds * signs).astype(np.int8),
            precursor_mz,
            Ragged(formula, offsets),
            Ragged(parent, offsets),
            Ragged(np.sqrt(intensity).astype(np.float16), offsets),
            peak_mz,
            peak_weight,
        )


def _as_neutral(ions: Array, signs: Array) -> Array:
    """With protons in place of sodium and potassium, and without the charge's proton."""
    neutral = ions.copy()
    neutral[:, H] += ions[:, NA] + ions[:, K] - signs
    neutral[:, NA:] = 0
    return neutral


def _strongest_peaks(features: Features) -> tuple[Ragged, Ragged]:
    below = features.mz.values < features.precursor_mz[features.mz.owners] - _BELOW_PRECURSOR_DA
    mz, intensity = features.mz.where(below), features.intensity.where(below)
    owners = mz.owners
    order = np.lexsort((-intensity.values, owners))
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order)) - mz.offsets[owners]
    relative = intensity.values / intensity.values[order][mz.offsets[owners]]
    keep = (places < _MAX_PEAKS) & (relative >= _MIN_INTENSITY)
    mz = mz.with_values(mz.values.astype(np.float32)).where(keep)
    return mz, mz.with_values(np.sqrt(relative[keep]).astype(np.float16))


@jit
def contains(formulas: Array, whole: int, part: int) -> bool:
    """Whether one row of `formulas` is a subformula of another."""
    for element in range(formulas.shape[1]):  # noqa: SIM110
        if formulas[part, element] > formulas[whole, element]:
            return False
    return True


@jit
def _redraw(
    formulas: Array, parents: Array, intensities: Array, offsets: Array, molecules: Array, carried: Array
) -> tuple[Array, Array, Array, Array]:
    """Root each ragged tree at its molecule (trees, elements), and take `carried` off the vertices that keep it.

    Vertices that become equal are merged, and those that fit the molecule neither way are dropped.
    """
    room = len(formulas) + len(molecules)
    new = np.zeros((room, formulas.shape[1]), np.int16)
    new_parents = np.full(room, -1, np.int16)
    new_intensities = np.zeros(room, np.float32)
    new_offsets = np.zeros(len(offsets), np.int64)
    becomes = np.zeros(len(formulas), np.int64)
    for tree in range(len(molecules)):
        root = new_offsets[tree]
        end = root + 1
        for element in range(new.shape[1]):
            new[root, element] = molecules[tree, element]
        for vertex in range(offsets[tree], offsets[tree + 1]):
            above = root if parents[vertex] < 0 else becomes[offsets[tree] + parents[vertex]]
            becomes[vertex] = above
            fits = False
            for times in range(2):
                if not fits:
                    for element in range(new.shape[1]):
                        new[end, element] = formulas[vertex, element] - times * carried[tree, element]
                    fits = contains(new, root, end)
                    for element in range(new.shape[1]):
                        fits &= new[end, element] >= (-1 if element == H else 0)
            if not fits:
                continue
            same = root
            while not (contains(new, same, end) and contains(new, end, same)):
                same += 1
            if same == end:
                while not contains(new, above, end):
                    above = root + new_parents[above]
                new_parents[end] = above - root
                end += 1
            becomes[vertex] = same
            new_intensities[same] = max(new_intensities[same], intensities[vertex])
        new_offsets[tree + 1] = end
    used = new_offsets[-1]
    return new[:used], new_parents[:used], new_intensities[:used], new_offsets
