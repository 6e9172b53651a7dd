"""A batch of molecules and their spectra, laid out as the index tables and descriptors that the network reads.

A descriptor is a 64-bit hash of a discrete fact, such as an atom's surroundings or a fragment's formula.
"""

from dataclasses import dataclass

import numpy as np

from metaid.chem.formula import ELECTRON_MASS, ELEMENTS, NA, C, H, K, N, O
from metaid.chem.graph import CHARGE, ELEMENT, HYDROGENS, ORDER, Graphs
from metaid.core.columns import IntArray, Ragged
from metaid.core.hashing import distinct
from metaid.fragmenter.cleavage import NONE, Cleavages, cleave
from metaid.fragmenter.ions import CommonFormulas, Cores, Ions, find_cores, find_ions
from metaid.fragmenter.keys import NANODALTONS, mix
from metaid.fragmenter.peaks import PeakMatches, PeakTable, match

_VALENCE_CLASSES = 38
N_ION_CLASSES = _VALENCE_CLASSES + 2
_PRECURSOR_SHARES = np.array([1e-6, 0.03, 0.15, 0.4, 0.7, 0.9])  # bin edges
_LIGHT_ION_DA = 50  # many instruments start to scan here


@dataclass(frozen=True)
class Layout:
    """A batch of molecules and spectra, with everything that the network and the likelihood need.

    Tables of indices are int32, have a row for each thing that they describe, and are padded with NONE. An `owner`
    is the row of the molecule that an ion, atom or core belongs to.
    """

    peaks: PeakTable
    precursors: IntArray  # (molecules, elements)
    cleavages: Cleavages
    cores: Cores
    ions: Ions
    ion_mz: Ragged
    ion_owner: IntArray
    ion_class: IntArray  # below N_ION_CLASSES: by unsaturation, and by whether the scan may have started above the ion
    matches: PeakMatches
    atom_owner: IntArray
    arc_source: IntArray
    arc_target: IntArray
    core_owner: IntArray
    core_type: IntArray  # its row of descriptors, which the equal cores of isomers share
    descriptors: dict[str, IntArray]  # for each kind of thing, (things, descriptors)


def lay_out(graphs: Graphs, peaks: PeakTable, common: CommonFormulas) -> Layout:
    """Lay out a batch in which row i of the graphs is to explain spectrum i."""
    molecules = _formulas(graphs)
    precursors = peaks.multiplier[:, None] * molecules + peaks.adduct_formula
    cleavages = cleave(graphs)
    cores = find_cores(cleavages, molecules, precursors)
    ions = find_ions(cores, precursors, common)
    ion_owner, core_owner = ions.key.owners, cores.formula.owners
    ion_mz = ions.key.with_values(ions.key.values * 1e-9 - np.repeat(peaks.polarity * ELECTRON_MASS, ions.key.lengths))
    below_first_peak = ion_mz.values < np.repeat(peaks.mz[:, 0] - 0.5, ions.key.lengths)
    ion_class = np.minimum(ions.free_valences + 2, _VALENCE_CLASSES - 2 + (ions.free_valences & 1))
    ion_class[below_first_peak] = _VALENCE_CLASSES + (ion_mz.values[below_first_peak] < _LIGHT_ION_DA)
    ends = graphs.bonds.values[:, :ORDER] + graphs.atoms.offsets[graphs.bonds.owners, None]
    source, target = ends.ravel(), ends[:, ::-1].ravel()
    descriptors = _describe_graphs(graphs, cleavages, source, target, peaks.polarity)
    descriptors["core"], core_type = _describe_cores(cores, core_owner, molecules, peaks.polarity)
    descriptors["spectrum"] = _describe_spectra(peaks, precursors)
    return Layout(
        peaks=peaks,
        precursors=precursors,
        cleavages=cleavages,
        cores=cores,
        ions=ions,
        ion_mz=ion_mz,
        ion_owner=ion_owner,
        ion_class=ion_class,
        matches=match(ion_mz, peaks),
        atom_owner=_column(graphs.atoms.owners),
        arc_source=_column(source),
        arc_target=_column(target),
        core_owner=_column(core_owner),
        core_type=_column(core_type),
        descriptors=descriptors,
    )


def _column(index: IntArray) -> IntArray:
    """Indices as an int32 table of one column."""
    return index.astype(np.int32).reshape(-1, 1)


def _formulas(graphs: Graphs) -> IntArray:
    """The formula of each molecule: int16 (molecules, elements)."""
    atoms, owners = graphs.atoms.values, graphs.atoms.owners
    counts = np.bincount(owners * len(ELEMENTS) + atoms[:, ELEMENT], minlength=len(graphs) * len(ELEMENTS))
    formulas = counts.reshape(len(graphs), -1).astype(np.int16)
    formulas[:, H] += np.bincount(owners, atoms[:, HYDROGENS], len(graphs)).astype(np.int16)
    return formulas


def _describe_graphs(
    graphs: Graphs, cleavages: Cleavages, source: IntArray, target: IntArray, polarity: IntArray
) -> dict[str, IntArray]:
    """The descriptors of atoms, of bonds and cuts (a row for each arc), and of leaving groups.

    `source` and `target` are the atoms of each arc. `radius_n` hashes an atom's surroundings up to n bonds away.
    """
    atoms = graphs.atoms.values.astype(np.int64)
    order, ring_size = np.repeat(graphs.bonds.values[:, ORDER], 2), np.repeat(cleavages.ring_size, 2)

    def sum_by_atom(arc_keys: IntArray) -> IntArray:
        total = np.zeros(len(atoms), np.int64)
        np.add.at(total, source, arc_keys)
        return total

    element = mix(1, atoms[:, ELEMENT], atoms[:, CHARGE])
    bond = mix(2, order, ring_size)
    radius_0 = mix(3, element, atoms[:, HYDROGENS], sum_by_atom(mix(4, order)))
    rings = mix(5, sum_by_atom(mix(6, ring_size) * (ring_size > 0)))
    radius_1 = mix(7, radius_0, sum_by_atom(mix(8, order, ring_size > 0, element[target])))
    radius_2 = mix(9, radius_1, sum_by_atom(mix(10, order, radius_1[target])))
    sign = np.repeat(polarity[graphs.bonds.owners], 2)
    broken = mix(11, order, ring_size > 0, sign)
    cut = [
        bond,
        mix(12, broken, radius_0[source], radius_0[target]),
        mix(13, broken, radius_1[source], element[target]),
        mix(14, broken, element[source], radius_1[target]),
        mix(15, broken, radius_1[source], radius_1[target]),
    ]
    lost = cleavages.group_formula @ NANODALTONS
    arcs = cleavages.group_arcs
    n_bonds = 1 + (arcs[:, 1] != NONE) + (arcs[:, 2] != NONE)
    cleavage = np.append(cut[1], 0)[arcs] @ np.ones(3, np.int64)
    group = [mix(16, lost, n_bonds), mix(17, cleavage), mix(18, cleavage, lost)]
    return {
        "atom": np.stack([element, radius_0, rings, radius_1, radius_2], axis=1),
        "bond": bond[:, None],
        "cut": np.stack(cut, axis=1),
        "group": np.stack(group, axis=1),
    }


def _describe_cores(
    cores: Cores, owner: IntArray, molecules: IntArray, polarity: IntArray
) -> tuple[IntArray, IntArray]:
    """The descriptors of the distinct cores, and each core's row of them."""
    chosen, rows = distinct(cores.key + mix(19, molecules @ NANODALTONS, polarity)[owner])
    formula = cores.formula.values[chosen].astype(np.int64)
    owner = owner[chosen]
    key, valences, sign = cores.key[chosen], cores.free_valences[chosen], polarity[owner]
    whole = (molecules @ NANODALTONS)[owner]
    hetero = key - formula[:, C] * NANODALTONS[C] - formula[:, H] * NANODALTONS[H]
    whole_hetero = (molecules[:, N:] @ NANODALTONS[N:])[owner]
    keys = [
        mix(20, key, sign),
        mix(21, whole - key, sign),
        mix(22, hetero, sign),
        mix(23, whole_hetero - hetero, sign),
        mix(24, formula[:, C], np.minimum(valences, 24)),
        mix(25, 12 * key // whole, np.minimum(formula[:, N], 2), np.minimum(formula[:, O], 2)),
        mix(26, formula[:, NA] + formula[:, K] > 0, valences & 1),
    ]
    return np.stack(keys, axis=1), rows


def _describe_spectra(peaks: PeakTable, precursors: IntArray) -> IntArray:
    """The descriptors of each spectrum: its adduct, and stand-ins for its collision energy.

    The stated energy is not used, because instruments give it on scales that do not compare.
    """
    metal = peaks.adduct_formula[:, NA] + peaks.adduct_formula[:, K] > 0
    mean_mz = (np.where(peaks.source != NONE, peaks.mz, 0) * peaks.weight).sum(axis=1)
    keys = [
        mix(30, peaks.polarity, metal),
        mix(31, peaks.polarity, peaks.adduct_formula @ NANODALTONS),
        mix(32, peaks.multiplier),
        mix(33, np.searchsorted(_PRECURSOR_SHARES, peaks.precursor_share)),
        mix(34, np.frexp(peaks.count)[1]),
        mix(35, (8e9 * mean_mz / (precursors @ NANODALTONS)).astype(np.int64)),
    ]
    return np.stack(keys, axis=1)
