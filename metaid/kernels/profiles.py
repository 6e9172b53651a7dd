"""Profiles, which are what kernels compare: a hypothesis's fragmentation tree and its spectrum's strongest peaks.

Every tree is redrawn as that of [M+H]+ or [M-H]-, because libraries hold mostly those two ions. An adduct's sodium,
ammonia or formic acid is taken off its fragments, and its lost water is put back on the root. A query of any adduct
can then be compared with the whole library.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import ELECTRON_MASS, ELEMENTS, MASSES, NA, H, K, formula_mass, unsaturation
from metaid.core.columns import FloatArray, IntArray, Ragged, Table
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
    """A row for each hypothesis, with its redrawn tree and its strongest peaks."""

    ion: IntArray  # int8: the kind of ion, times its polarity
    precursor_mz: FloatArray  # float64: of the protonated or deprotonated molecule
    formula: Ragged  # int16 (vertices, elements): neutral, root first and parents before children
    parent: Ragged  # int16
    weight: Ragged  # float16: the square root of a vertex's intensity
    peak_mz: Ragged  # float32
    peak_weight: Ragged  # float16

    @classmethod
    def of(cls, features: Features, hypotheses: Hypotheses) -> Self:
        """The profiles of hypotheses, whose `feature` column points into `features`."""
        adducts = [parse_adduct(text) for text in hypotheses.adduct]
        signs = np.array([adduct.polarity for adduct in adducts], np.int16)
        changes = np.array([adduct.vector for adduct in adducts], np.int16).reshape(-1, len(ELEMENTS))
        dimers = np.array([adduct.multiplier > 1 for adduct in adducts], bool)
        molecules = hypotheses.formula.copy()
        # A bare ion such as [M]+ is treated as a molecule with one hydrogen fewer, plus a proton.
        bare = ~changes.any(axis=1)
        permanently_charged = bare & (unsaturation(molecules) % 1 != 0)
        molecules[:, H] -= signs * bare
        changes[:, H] += signs * bare
        carried = _as_neutral(changes, signs)  # what the adduct adds beyond its charge, such as NH3
        kinds = np.select(
            [bare & ~permanently_charged, changes[:, NA:].any(axis=1), (carried > 0).any(axis=1) | dimers],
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


def _as_neutral(ions: IntArray, signs: IntArray) -> IntArray:
    """The neutral formulas of ions: hydrogen replaces sodium and potassium, and the charge's proton is undone."""
    neutral = ions.copy()
    neutral[:, H] += ions[:, NA] + ions[:, K] - signs
    neutral[:, NA:] = 0
    return neutral


def _strongest_peaks(features: Features) -> tuple[Ragged, Ragged]:
    """The m/z of each spectrum's strongest fragment peaks, and the square roots of their relative intensities."""
    below = features.mz.values < features.precursor_mz[features.mz.owners] - _BELOW_PRECURSOR_DA
    mz, intensity = features.mz.where(below), features.intensity.where(below)
    highest = intensity.largest().astype(intensity.values.dtype)
    relative = intensity.values / highest[mz.owners]
    keep = intensity.is_among_largest(_MAX_PEAKS) & (relative >= _MIN_INTENSITY)
    mz = mz.with_values(mz.values.astype(np.float32)).where(keep)
    return mz, mz.with_values(np.sqrt(relative[keep]).astype(np.float16))


@jit
def contains(formulas: IntArray, whole: int, part: int) -> bool:
    """Whether one row of `formulas` is a subformula of another."""
    for element in range(formulas.shape[1]):  # noqa: SIM110
        if formulas[part, element] > formulas[whole, element]:
            return False
    return True


@jit
def _redraw(
    formulas: IntArray,
    parents: IntArray,
    intensities: FloatArray,
    offsets: IntArray,
    molecules: IntArray,
    carried: IntArray,
) -> tuple[IntArray, IntArray, FloatArray, IntArray]:
    """Root each tree at its molecule, and take the adduct's `carried` atoms off the vertices that still have them.

    The first four arguments are ragged trees, and the result has the same form. `molecules` and `carried` are
    (trees, elements). Vertices that become equal are merged. A vertex is dropped if it fits in the molecule neither
    with the carried atoms nor without them.
    """
    room = len(formulas) + len(molecules)
    new = np.zeros((room, formulas.shape[1]), np.int16)
    new_parents = np.full(room, -1, np.int16)
    new_intensities = np.zeros(room, np.float32)
    new_offsets = np.zeros(len(offsets), np.int64)
    becomes = np.zeros(len(formulas), np.int64)  # each old vertex's new one, or its nearest ancestor's if it is dropped
    for tree in range(len(molecules)):
        root = new_offsets[tree]
        end = root + 1
        for element in range(new.shape[1]):
            new[root, element] = molecules[tree, element]
        for vertex in range(offsets[tree], offsets[tree + 1]):
            above = root if parents[vertex] < 0 else becomes[offsets[tree] + parents[vertex]]
            becomes[vertex] = above
            # Draft the new vertex in row `end`: as it is if that fits in the molecule, or else without `carried`.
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
            same = root  # the first equal vertex, which is the draft itself if its formula is new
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
