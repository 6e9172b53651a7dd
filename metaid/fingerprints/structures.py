"""Candidate structures: one row for each 2D structure, in order of mass."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from metaid.chem.formula import ELEMENTS, MASSES, MOLECULE_ELEMENTS, H, formula_mass, parse_formula, to_vector
from metaid.chem.graph import Graphs
from metaid.chem.structure import StructureError, standardise
from metaid.core.columns import BytesArray, FloatArray, IntArray, Table, TextArray, texts
from metaid.fingerprints.substructures import Fingerprints, describe

SEPARATOR = "; "  # between the names, ids and other values of the isomers that a row stands for
_MASS_DECIMALS = 8
_ODD_NAME = re.compile(
    r"\d{3}|\d[a-z]\d|[+-]\)$|^.{0,3}$"  # catalogue numbers, ions and abbreviations
    r"|hydrochlor|hydrobrom|hydrate|\bsalt\b|sodium|potassium|calcium|ammonium|zwitterion|\b(?:hcl|cation|anion)\b",
    re.IGNORECASE,
)
_STEREO_PREFIX = re.compile(r"\((?:[+±-]|(?:\d*[rsez],?)+)\)-|\b(?:dl|d|l|cis|trans)-")
_ODD_NAME_OF_ACID = re.compile(_ODD_NAME.pattern + "|ate$", re.IGNORECASE)

Refusal = tuple[str, str]  # why a notation gives no searchable structure: a status, and a sentence for the user


@dataclass(frozen=True)
class Structures(Table):
    """Standardised structures. Graphs and fingerprints are optional, and are computed when they are asked for."""

    mass: FloatArray  # float64: see `parent_mass`
    formula: IntArray  # int16 (structures, elements)
    charge: IntArray  # int8: 1 for a permanent cation
    inchikey: TextArray
    smiles: TextArray
    name: TextArray
    ids: TextArray
    extra: TextArray  # the source's other columns as a JSON object, or empty
    lists: TextArray  # the features whose candidate lists hold the structure, as JSON [source, id] pairs, or empty
    graph: Graphs | None = None
    fingerprint: Fingerprints | None = None

    def described(self) -> Self:
        """The same structures with their graphs and fingerprints."""
        if self.graph is not None and self.fingerprint is not None:
            return self
        graph, fingerprint = describe(list(self.smiles))
        return replace(self, graph=graph, fingerprint=fingerprint)

    @property
    def graphs(self) -> Graphs:
        return cast(Graphs, self.described().graph)

    @property
    def fingerprints(self) -> Fingerprints:
        return cast(Fingerprints, self.described().fingerprint)

    @property
    def skeletons(self) -> BytesArray:
        """The first InChIKey blocks, as bytes. Stereoisomers share one."""
        return self.inchikey.astype("S14")


def parent_mass(formulas: IntArray, charges: IntArray | int = 0) -> FloatArray:
    """The mass by which databases are sorted and searched.

    A permanent cation is filed under the molecule whose [M+H]+ has the same formula.
    """
    parents = formulas.copy()
    parents[..., H] -= charges
    return np.round(formula_mass(parents), _MASS_DECIMALS)


def tabulate(notations: Sequence[str]) -> tuple[Structures, list[Refusal | None]]:
    """Standardise SMILES, InChIs or molblocks.

    Returns the usable structures, not yet merged or named, and for each notation its refusal or None.
    """
    rows = []
    refusals: list[Refusal | None] = []
    for notation in notations:
        try:
            structure = standardise(notation)
            rows.append((_searchable_formula(structure.formula, structure.charge), structure))
            refusals.append(None)
        except StructureError as error:
            refusals.append((error.status, str(error)))
    formulas = np.array([formula for formula, _ in rows], np.int16).reshape(-1, len(ELEMENTS))
    charges = np.array([structure.charge for _, structure in rows], np.int8)
    inchikeys = texts(structure.inchikey for _, structure in rows)
    smiles = texts(structure.smiles for _, structure in rows)
    blank = texts([""] * len(rows))
    table = Structures(parent_mass(formulas, charges), formulas, charges, inchikeys, smiles, blank, blank, blank, blank)
    return table, refusals


def _searchable_formula(formula: str, charge: int) -> IntArray:
    """A formula as a vector. Raises `StructureError` if no query could be matched with it."""
    counts = parse_formula(formula)
    if others := [element for element in counts if element not in MOLECULE_ELEMENTS]:
        raise StructureError("unsupported_element", f"The structure contains {others[0]}, which is not searched for.")
    if charge not in (0, 1):
        raise StructureError("charged", f"The structure keeps a charge of {charge:+d}, which is not searched for.")
    if formula_mass(counts) < MASSES[0]:
        raise StructureError("bad_structure", "The structure has no heavy atom.")
    return to_vector(counts)


def merge_isomers(structures: Structures) -> Structures:
    """Sort by mass, and merge rows with the same first InChIKey block. The order of the rows does not matter."""
    keys = structures.skeletons
    order = np.lexsort((keys, structures.mass))
    starts = np.flatnonzero(np.r_[True, keys[order][1:] != keys[order][:-1]][: len(keys)])
    sizes = np.diff(starts, append=len(keys))
    # Only skeletons with several rows need merging: by their row in the result, those rows.
    groups = {int(g): order[starts[g] : starts[g] + sizes[g]] for g in np.flatnonzero(sizes > 1)}
    chosen = order[starts]
    for group, rows in groups.items():
        chosen[group] = min(rows, key=lambda row: (-structures.charge[row], structures.smiles[row]))
    merged = structures.take(chosen)
    for group, rows in groups.items():
        merged.name[group] = _join_names(structures.name[rows])
        merged.ids[group] = _join(structures.ids[rows])
        merged.extra[group] = _join_extra(structures.extra[rows])
        lists = sorted({tuple(pair) for text in structures.lists[rows] if text for pair in json.loads(text)})
        merged.lists[group] = json.dumps(lists) if lists else ""
    return merged


def _join(cells: Iterable[str]) -> str:
    """Join the distinct values of some cells, sorted. Of values that differ only in case, the lower case is kept."""
    distinct: dict[str, str] = {}
    for value in sorted((value for cell in cells if cell for value in cell.split(SEPARATOR)), reverse=True):
        distinct.setdefault(value.casefold(), value)
    return SEPARATOR.join(sorted(distinct.values()))


def _join_names(cells: Iterable[str]) -> str:
    """Join names, the common name first.

    That is one that is no catalogue number or ion, is part of the names of salts and stereoisomers, and is short.
    """
    names = _join(cells).split(SEPARATOR)
    everything = SEPARATOR.join(names).casefold()
    odd = _ODD_NAME_OF_ACID if "acid" in everything else _ODD_NAME
    plain = _STEREO_PREFIX.sub("", everything)

    def commonness(name: str) -> tuple[bool, int, bool, int]:
        bare, prefixes = _STEREO_PREFIX.subn("", name.casefold())
        return bool(odd.search(name)), -plain.count(bare), prefixes > 0, len(name)

    return SEPARATOR.join(sorted(names, key=commonness))


def _join_extra(cells: Iterable[str]) -> str:
    """Join JSON objects of further columns, column by column."""
    rows = [json.loads(cell) for cell in cells if cell]
    columns = {column: _join(row.get(column, "") for row in rows) for column in sorted(set().union(*rows))}
    return json.dumps(columns, ensure_ascii=False) if columns else ""
