"""From fragments to ions.

Fragments of one formula share a *core*. A core gives an ion for each shift of hydrogens. The library's common ions and
losses are ions too, wherever the precursor has the atoms for them, since rearrangements need no matching fragment.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaid.chem.formula import ELEMENTS, NA, VALENCES, H
from metaid.core.columns import IntArray, Ragged
from metaid.core.hashing import empty_slots, find_slot
from metaid.core.jit import jit
from metaid.fragmenter.cleavage import NONE, Cleavages
from metaid.fragmenter.keys import NANODALTONS

N_SHIFTS = 12
_LOWEST_SHIFT = -7
_N_ELEMENTS = len(ELEMENTS)
_HYDROGEN = int(NANODALTONS[H])
_MIN_FREE_VALENCES = -2  # protonated and saturated is -1


@dataclass(frozen=True)
class Cores:
    """The distinct fragment formulas of each molecule, and the pieces that have them.

    A *piece* is a fragment that fits in the precursor, with or without the adduct's metal.
    """

    formula: Ragged  # for each molecule (cores, elements)
    key: IntArray  # (cores,)
    free_valences: IntArray  # (cores,)
    piece_groups: IntArray  # (pieces, 3): the groups that have left
    piece_core: IntArray  # (pieces, 1)


@dataclass(frozen=True)
class Ions:
    """The distinct ion formulas of each molecule."""

    key: Ragged
    free_valences: IntArray  # (ions,)
    common: IntArray  # (ions, 2): the ion's place among the common formulas, and its loss's; or NONE
    of_core: IntArray  # (cores, N_SHIFTS): the ion, or NONE


class CommonFormulas(NamedTuple):
    """The formulas of the library's common ions, followed by those of its common losses."""

    formula: IntArray  # int16 (formulas, elements)
    by_element: IntArray  # the transpose of `formula`
    key: IntArray
    free_valences: IntArray
    n_ions: int

    @classmethod
    def of(cls, ions: IntArray, losses: IntArray) -> CommonFormulas:
        """Lay out the formulas of ions and of losses, both (formulas, elements), for compiled code."""
        formula = np.concatenate([ions, losses]).astype(np.int16)
        return cls(formula, np.ascontiguousarray(formula.T), formula @ NANODALTONS, free_valences(formula), len(ions))


class _KeyedFormulas(NamedTuple):
    """Formulas (..., elements), and their keys."""

    formula: IntArray
    key: IntArray


class _CoreBuffers(NamedTuple):
    """Room for the columns of `Cores`, and a hash table of one molecule's keys."""

    slots: IntArray
    formula: IntArray
    key: IntArray
    offsets: IntArray
    piece_groups: IntArray
    piece_core: IntArray


class _CoreColumns(NamedTuple):
    """The columns of `Cores` that ions are derived from, as compiled code takes them."""

    formula: IntArray
    key: IntArray
    free_valences: IntArray
    offsets: IntArray


class _IonBuffers(NamedTuple):
    """Room for the columns of `Ions`, and a hash table of one molecule's keys."""

    slots: IntArray
    key: IntArray
    offsets: IntArray
    free_valences: IntArray
    common: IntArray
    of_core: IntArray


def free_valences(formula: IntArray) -> IntArray:
    """Twice the rings plus double bonds: odd for an even-electron ion."""
    return 2 + formula @ (VALENCES - 2)


@jit
def hydrogen_shift(core_free_valences: int, column: int) -> int:
    """The hydrogens that a core gains in one of the N_SHIFTS columns.

    Even columns give even-electron ions, whichever bonds were broken.
    """
    return _LOWEST_SHIFT + column + (core_free_valences & 1)


def _with_keys(formula: IntArray) -> _KeyedFormulas:
    return _KeyedFormulas(formula, formula @ NANODALTONS)


def find_cores(cleavages: Cleavages, molecules: IntArray, precursors: IntArray) -> Cores:
    """Group each molecule's fragments by formula. `molecules` and `precursors` are formulas (molecules, elements)."""
    fragments = cleavages.fragments
    most = 2 * len(fragments.values)
    out = _CoreBuffers(
        slots=empty_slots(2 * int(fragments.lengths.max())),
        formula=np.empty((most, _N_ELEMENTS), np.int16),
        key=np.empty(most, np.int64),
        offsets=np.zeros(len(fragments) + 1, np.int64),
        piece_groups=np.empty((most, 3), np.int32),
        piece_core=np.empty((most, 1), np.int32),
    )
    # NONE, which pads a fragment's groups, selects the last row: a group without atoms.
    groups = np.concatenate([cleavages.group_formula, np.zeros((1, _N_ELEMENTS), np.int16)])
    with_metal = np.concatenate([molecules[:, :NA], precursors[:, NA:]], axis=1)
    intact = np.stack([molecules, with_metal], axis=1)
    n_pieces = _fill_cores(fragments.values, fragments.offsets, _with_keys(groups), _with_keys(intact), precursors, out)
    n_cores = out.offsets[-1]
    formula = out.formula[:n_cores]
    return Cores(
        formula=Ragged(formula, out.offsets),
        key=out.key[:n_cores],
        free_valences=free_valences(formula),
        piece_groups=out.piece_groups[:n_pieces],
        piece_core=out.piece_core[:n_pieces],
    )


@jit
def _fill_cores(
    fragments: IntArray,
    fragment_offsets: IntArray,
    groups: _KeyedFormulas,
    intact: _KeyedFormulas,
    precursors: IntArray,
    out: _CoreBuffers,
) -> int:
    """Write the cores and pieces, and return the number of pieces.

    `intact` is (molecules, 2, elements): each molecule without and with the adduct's metal.
    """
    lost, lost_key = groups
    wholes, whole_key = intact
    slots, formula, key, offsets, piece_groups, piece_core = out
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
                piece_groups[n_pieces, 0], piece_groups[n_pieces, 1], piece_groups[n_pieces, 2] = a, b, c
                piece_core[n_pieces, 0] = slots[slot]
                n_pieces += 1
        offsets[row + 1] = n_cores
    return n_pieces


def find_ions(cores: Cores, precursors: IntArray, common: CommonFormulas) -> Ions:
    """List each molecule's distinct ions.

    The precursor itself is left out, as it says more about the collision energy than about the structure.
    """
    most = len(cores.key) * N_SHIFTS + len(precursors) * len(common.key) + 1
    most_each = int(cores.formula.lengths.max()) * N_SHIFTS + len(common.key)
    out = _IonBuffers(
        slots=empty_slots(most_each // 2),  # the bound is loose, and even at it the table would be only half full
        key=np.empty(most, np.int64),
        offsets=np.zeros(len(precursors) + 1, np.int64),
        free_valences=np.empty(most, np.int64),
        common=np.empty((most, 2), np.int32),
        of_core=np.full((len(cores.key), N_SHIFTS), NONE, np.int32),
    )
    columns = _CoreColumns(cores.formula.values, cores.key, cores.free_valences, cores.formula.offsets)
    _fill_ions(columns, _with_keys(precursors), free_valences(precursors), common, out)
    found = slice(out.offsets[-1])
    return Ions(Ragged(out.key[found], out.offsets), out.free_valences[found], out.common[found], out.of_core)


@jit
def _fill_ions(
    cores: _CoreColumns, precursors: _KeyedFormulas, valences: IntArray, common: CommonFormulas, out: _IonBuffers
) -> None:
    """Write the ions of every molecule. `valences` are the precursors' free valences."""
    for row in range(len(valences)):
        count = _add_common(common, precursors, valences[row], row, out)
        out.offsets[row + 1] = _add_shifted(cores, precursors, row, count, out)


@jit
def _add_common(
    common: CommonFormulas, precursors: _KeyedFormulas, precursor_valences: int, row: int, out: _IonBuffers
) -> int:
    """Write the common ions, and the ions of common losses, that fit in one precursor. Return where they end."""
    _, by_element, common_key, common_valences, n_common_ions = common
    slots, key, offsets, valences, places, _ = out
    precursor, precursor_key = precursors.formula[row], precursors.key[row]
    first = offsets[row]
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
def _add_shifted(cores: _CoreColumns, precursors: _KeyedFormulas, row: int, count: int, out: _IonBuffers) -> int:
    """Write the further ions that one molecule's cores give, from place `count` on. Return where they end."""
    core_formula, core_key, core_valences, core_offsets = cores
    slots, key, offsets, valences, places, of_core = out
    precursor, precursor_key = precursors.formula[row], precursors.key[row]
    first = offsets[row]
    for core in range(core_offsets[row], core_offsets[row + 1]):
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


def ion_formulas(cores: Cores, ions: Ions, common: CommonFormulas, precursors: IntArray, wanted: IntArray) -> IntArray:
    """The formulas of some ions, (wanted, elements)."""
    core_of_ion = np.full(len(ions.common) + 1, NONE)
    core_of_ion[ions.of_core] = np.arange(len(ions.of_core))[:, None]
    core = core_of_ion[wanted]
    as_ion, as_loss = ions.common[wanted].T
    formula = np.zeros((len(wanted), _N_ELEMENTS), np.int16)
    formula[core != NONE] = cores.formula.values[core[core != NONE]]
    formula[as_ion != NONE] = common.formula[as_ion[as_ion != NONE]]
    by_loss = as_loss != NONE
    formula[by_loss] = precursors[ions.key.owners[wanted[by_loss]]] - common.formula[as_loss[by_loss]]
    # A core's formula is the ion's but for the shift of hydrogens, which the key reveals.
    formula[:, H] += (ions.key.values[wanted] - formula @ NANODALTONS) // _HYDROGEN
    return formula
