"""Tables of right answers, for `evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from metaid.core.errors import InputError
from metaid.formats.common.delimited import read_table

_SYNONYMS = {
    "feature_id": ["feature_id"],
    "source": ["source"],
    "formula": ["formula", "molecular_formula"],
    "adduct": ["adduct"],
    "inchikey": ["inchikey", "inchikey14"],
    "notation": ["smiles", "inchi"],
}


@dataclass(frozen=True)
class Answer:
    """The true identity of a feature, as it was written. All but the feature's id may be empty."""

    line: int
    feature_id: str
    source: str
    formula: str
    adduct: str
    inchikey: str
    notation: str


def read_answers(path: Path) -> list[Answer]:
    """Read a table of feature ids, each with a structure, an InChIKey or a formula."""
    header, rows = read_table(path, _SYNONYMS, ["feature_id"])
    if not {"formula", "inchikey", "notation"} & header.columns.keys():
        raise InputError(f"{path} has no column of answers. Add smiles, inchi, inchikey or formula.")
    return [Answer(line, **{name: header.cell(cells, name) for name in _SYNONYMS}) for line, cells in rows]
