"""From fragments to ions.

Fragments of one formula share a *core*. A core gives an ion for each shift of hydrogens. The library's common ions and
losses are ions too, wherever the precursor has the atoms for them, since rearrangements need no matching fragment.
"""

from dataclasses import dataclass

import numpy as np

from metaid.chem.formula import ELEMENTS, NA, VALENCES, H
from metaid.core.columns import Array, Ragged
from metaid.core.jit import jit
from metaid.fragmenter.cleavage import NONE, Cleavages
from metaid.fragmenter.keys import NANODALTONS, empty_slots, find_slot

N_SHIFTS = 12
_LOWEST_SHIFT = -7
_N_ELEMENTS = len(ELEMENTS)
_HYDROGEN = int(NANODALTONS[H])
_MIN_FREE_VALENCES = -2  # protonated and saturated is -1


@dataclass(frozen=True)
class Cores:
    """A *piece* is a fragment that fits in the precursor, with or without the adduct's metal."""

    formula: Ragged  # for each molecule (cores, elements)
    key: Array  # (cores,)
    free_valences: Array  # (cores,)
    piece_groups: Array  # (pieces, 3): the groups that have left
    piece_core: Array  # (pieces, 1)


@dataclass(frozen=True)
class Ions:
    """The distinct ion formulas of each molecule."""

    key: Ragged
    free_valences: Array  # (ions,)
    common: Array  # (ions, 2): the ion's place among the common formulas, and its loss's; or NONE
    of_core: Array  # (cores, N_SHIFTS): the ion, or NONE


class CommonFormulas:
    """Ions, then losses, laid out for compiled code."""

    def __init__(self, ions: Array, losses: Array) -> None:
        self.formula = np.concatenate([ions, losses]).astype(np.int16)
        self.n_ions = len(ions)
        self.by_element = np.ascontiguousarray(self.formula.T)
        self.key = self.formula @ NANODALTONS
        self.free_valences = free_valences(self.formula)

    def __len__(self) -> int:
        return len(self.formula)


def free_valences(formula: Array) -> Array:
    """Twice the rings plus double bonds: odd for an even-electron ion."""
    return 2 + formula @ (VALENCES - 2)


@jit
def hydrogen_shift(core_free_valences: int, column: int) -> int:
    """The hydrogens gained in a column. Even columns are even-electron ions, whatever bonds were broken."""
    return _LOWEST_SHIFT + column + (core_free_valences & 1)


def find_cores(cleavages: Cleavages, molecules: Array, precursors: Array) -> Cores:
    """`molecules` and `precursors` are formulas, (molecules, elements)."""
    fragments = cleavages.fragments
    most = 2 * len(fragments.values)
    formula, key = np.empty((most, _N_ELEMENTS), np.int16), np.empty(most, np.int64)
    groups, core = np.empty((most, 3), np.int32), np.empty((most, 1), np.int32)
    offsets = np.zeros(len(fragments) + 1, np.int64)
    # A last row of zeros is what NONE takes away.
    lost = np.concatenate([cleavages.group_formula, np.zeros((1, _N_ELEMENTS), np.int16)])
    lost_key, slots = lost @ NANODALTONS, empty_slots(2 * int(fragments.lengths.max()))
    with_metal = np.concatenate([molecules[:, :NA], precursors[:, NA:]], axis=1)
    wholes = np.stack([molecules, with_metal], axis=1)
    n_pieces = _fill_cores(
        *(fragments.values, fragments.offsets, lost, lost_key, wholes, wholes @ NANODALTONS, precursors, slots),
        *(formula, key, offsets, groups, core),
    )
    formula, key = formula[: offsets[-1]], key[: offsets[-1]]
    return Cores(Ragged(formula, offsets), key, free_valences(formula), groups[:n_pieces], core[:n_pieces])


@jit
def _fill_cores(
    fragments: Array,
    fragment_offsets: Array,
    lost: Array,
    lost_key: Array,
    wholes: Array,
    whole_key: Array,
    precursors: Array,
    slots: Array,
    formula: Array,
    key: Array,
    offsets: Array,
    groups: Array,
    core: Array,
) -> int:
    n_cores = n_pieces = 0
    for row in range(len(precursors)):
        for metal in range(1 + (whole_key[row, 0] != whole_key[row, 1])):
            for fragment in range(fragment_offsets[row], fragment_offsets[row + 1]):
                a, b, c = fragments[fragment, 0], fragments[fragment, 1], fragments[fragment, 2]
                key[n_cores] = whole_key[row, metal] - lost_key[a] - lost_key[b] - lost_key[c]
                slot = find_slot(slots, key, key[n_cores], offsets[row])
                if slots[slot] < offsets[row]:
                    fits = True
                    for e in range(_N_ELEMENTS):
                        formula[n_cores, e] = wholes[row, metal, e] - lost[a, e] - lost[b, e] - lost[c, e]
                        fits &= e == H or formula[n_cores, e] <= precursors[row, e]
                    if not fits:
                        continue
                    slots[slot] = n_cores
                    n_cores += 1
                groups[n_pieces, 0], groups[n_pieces, 1], groups[n_pieces, 2], core[n_pieces, 0] = a, b, c, slots[slot]
                n_pieces += 1
        offsets[row + 1] = n_cores
    return n_pieces


def find_ions(cores: Cores, precursors: Array, common: CommonFormulas) -> Ions:
    """Every ion lighter than its precursor, which says more about the collision energy than about the structure."""
    most = len(cores.key) * N_SHIFTS + len(precursors) * len(common) + 1
    key, valences, places = np.empty(most, np.int64), np.empty(most, np.int64), np.empty((most, 2), np.int32)
    of_core = np.full((len(cores.key), N_SHIFTS), NONE, np.int32)
    offsets = np.zeros(len(precursors) + 1, np.int64)
    slots = empty_slots((int(cores.formula.lengths.max()) * N_SHIFTS + len(common)) // 2)
    whole_key, whole_valences = (precursors @ NANODALTONS).tolist(), free_valences(precursors).tolist()
    written = key, valences, places
    for row, precursor in enumerate(precursors):
        first, own = offsets[row], slice(*cores.formula.offsets[row : row + 2].tolist())
        count = _add_common(
            common.by_element,
            common.key,
            common.free_valences,
            common.n_ions,
            precursor,
            whole_key[row],
            whole_valences[row],
            slots,
            first,
            *written,
        )
        own_cores = cores.formula.values[own], cores.key[own], cores.free_valences[own], of_core[own]
        arguments = *own_cores, precursor, whole_key[row], slots, first, count, *written
        offsets[row + 1] = _add_shifted(*arguments)
    found = slice(offsets[-1])
    return Ions(Ragged(key[found], offsets), valences[found], places[found], of_core)


@jit
def _add_common(
    by_element: Array,
    common_key: Array,
    common_valences: Array,
    n_common_ions: int,
    precursor: Array,
    precursor_key: int,
    precursor_valences: int,
    slots: Array,
    first: int,
    key: Array,
    valences: Array,
    places: Array,
) -> int:
    """Write one molecule's common ions from place `first` on, and return where they end."""
    excess = np.zeros(len(common_key), np.bool_)
    for element in range(_N_ELEMENTS):
        available = precursor[element]
        for entry in range(len(excess)):
            excess[entry] |= by_element[element, entry] > available
    count = first
    for entry in range(len(excess)):
        if excess[entry] or common_key[entry] == precursor_key:
            continue
        is_loss = entry >= n_common_ions
        key[count] = precursor_key - common_key[entry] if is_loss else common_key[entry]
        valences[count] = precursor_valences + 2 - common_valences[entry] if is_loss else common_valences[entry]
        if valences[count] < _MIN_FREE_VALENCES:
            continue
        slot = find_slot(slots, key, key[count], first)
        if slots[slot] < first:
            slots[slot], places[count, 0], places[count, 1] = count, NONE, NONE
            count += 1
        places[slots[slot], np.int64(is_loss)] = entry
    return count


@jit
def _add_shifted(
    core_formula: Array,
    core_key: Array,
    core_valences: Array,
    of_core: Array,
    precursor: Array,
    precursor_key: int,
    slots: Array,
    first: int,
    count: int,
    key: Array,
    valences: Array,
    places: Array,
) -> int:
    """Write the further ions of one molecule's cores from place `count` on, and return where they end."""
    for core in range(len(core_key)):
        for column in range(N_SHIFTS):
            shift = hydrogen_shift(core_valences[core], column)
            key[count], valences[count] = core_key[core] + shift * _HYDROGEN, core_valences[core] - shift
            possible = 0 <= core_formula[core, H] + shift <= precursor[H] and valences[count] >= _MIN_FREE_VALENCES
            if possible and key[count] != precursor_key:
                slot = find_slot(slots, key, key[count], first)
                if slots[slot] < first:
                    slots[slot], places[count, 0], places[count, 1] = count, NONE, NONE
                    count += 1
                of_core[core, column] = slots[slot]
    return count


def ion_formulas(cores: Cores, ions: Ions, common: CommonFormulas, precursors: Array, wanted: Array) -> Array:
    """The formulas of some ions, (wanted, elements)."""
    core_of_ion = np.full(len(ions.common) + 1, NONE)
    core_of_ion[ions.of_core] = np.arange(len(ions.of_core))[:, None]
    core, (as_ion, as_loss) = core_of_ion[wanted], ions.common[wanted].T
    formula = np.zeros((len(wanted), _N_ELEMENTS), np.int16)
    formula[core != NONE] = cores.formula.values[core[core != NONE]]
    formula[as_ion != NONE] = common.formula[as_ion[as_ion != NONE]]
    by_loss = as_loss != NONE
    formula[by_loss] = precursors[ions.key.owners[wanted[by_loss]]] - common.formula[as_loss[by_loss]]
    formula[:, H] += (ions.key.values[wanted] - formula @ NANODALTONS) // _HYDROGEN
    return formula
