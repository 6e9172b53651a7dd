"""Structure files: tables, SMILES lists and SDF. Notations are handed on as text, for workers to standardise."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from metaid.core.errors import InputError
from metaid.formats.common.delimited import MAX_TITLE_ROWS, Header, Row, find_header, match_columns, split_rows
from metaid.formats.common.files import open_members
from metaid.formats.common.text import is_blank, read_blocks, split_lines

MAX_SDF_RECORD_LINES = 100_000

# The header names of each column, with the preferred ones first.
_SPELLINGS = {
    "smiles": (
        "smiles isomeric_smiles canonical_smiles pubchem_smiles pubchem_openeye_iso_smiles pubchem_openeye_can_smiles "
        "iso_smiles absolute_smiles connectivity_smiles structure_smiles smiles_string cxsmiles smi ms_ready_smiles"
    ),
    "inchi": (
        "inchi standard_inchi std_inchi inchi_identifier pubchem_iupac_inchi structure_inchi inchi_string inchi_code"
    ),
    "structure": "structure molblock molfile",
    "inchikey": (
        "inchikey standard_inchi_key std_inchikey pubchem_iupac_inchikey structure_inchikey inchikey1 inchikey14 "
        "inchikey2d first_block"
    ),
    "id": (
        "id ids identifier database_id hmdb_id compound_id compound_cid pubchem_compound_cid coconut_id lm_id chebi_id "
        "accession cid pubchem_cid chembl_id drugbank_id dtxsid first_block"
    ),
    "name": (
        "name compound_name generic_name common_name chebi_name preferred_name cmpdname metabolite_name compound "
        "metabolite title pubchem_iupac_name iupac_name systematic_name"
    ),
    "feature_id": "feature_id",
    "source": "source",
}
_SYNONYMS = {column: names.split() for column, names in _SPELLINGS.items()}
_NOTATIONS = ("smiles", "inchi", "structure")
_KEPT_AS_EXTRA = ("feature_id", "source")

INCHIKEY = re.compile(r"[A-Z]{14}(?:-[A-Z]{8,10}(?:-[A-Z])?)?")
_SMILES = re.compile(r"(?=[A-Za-z[*])(?:Cl|Br|[BCNOPSFIbcnops*]|\[[^\]\s]+\]|[-=#$:/\\.()%\d])+(?: \|.*\|)?")
_WORDS = re.compile(r"\S+(?: \|[^|]*\|)?")  # an extended SMILES has a space in it
_COUNTS_LINE = re.compile(r"[ \d]{6,}.*V[23]000\s*|M  END\s*")
_SDF_TAG = re.compile(r">.*?<(.*)>")


@dataclass(frozen=True)
class StructureRecord:
    """A row of a structure file."""

    line: int
    id: str = ""
    name: str = ""
    notation: str = ""  # SMILES, an InChI or a molblock
    inchikey: str = ""  # as stated; a row may have this and no notation
    extra: dict[str, str] = field(default_factory=dict)  # the other columns
    problem: str = ""  # a sentence, if the row gives no structure


def read_structures(path: Path) -> Iterator[StructureRecord]:
    """Every row or record of a file, unusable ones too. Raises `InputError` if it is not a structure file."""
    for member in open_members(path):
        lines = split_lines(read_blocks(member))
        top = list(islice(lines, 2 * MAX_TITLE_ROWS))
        is_sdf = any(_COUNTS_LINE.fullmatch(line) for line in top) and not any('"' in line for line in top[:2])
        yield from (_read_sdf if is_sdf else _read_table)(chain(top, lines), str(member))


def _read_table(lines: Iterator[str], label: str) -> Iterator[StructureRecord]:
    top = list(islice(lines, 2 * MAX_TITLE_ROWS))
    lines = chain(top, lines)
    rows = _split_words(lines, top) if _is_space_separated(top) else split_rows(lines)
    header, rows = find_header(rows, _SYNONYMS, [(*_NOTATIONS, "inchikey")])
    if header is None:
        header, rows = _infer_header(rows, label)
    for line, cells in rows:
        if cells != header.names and not (cells[0].startswith("#") and not any(map(_is_structure, cells))):
            yield _read_row(line, cells, header)


def _is_structure(cell: str) -> bool:
    return bool(cell.startswith("InChI=") or _SMILES.fullmatch(cell) or INCHIKEY.fullmatch(cell))


def _is_space_separated(lines: list[str]) -> bool:
    """Whether this is a SMILES or InChI list, in which a space is all that follows the structure."""
    lines = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    if not lines or any("\t" in line for line in lines):
        return False
    names = re.split("[,;|]", lines[0].replace('"', ""))
    if len(names) > 1 and match_columns(names, _SYNONYMS):
        return False
    starts = [_WORDS.findall(line)[:2] for line in lines]
    fitting = sum(_is_structure(words[0]) or (_is_structure(words[-1]) and words[0].isalnum()) for words in starts)
    return 2 * fitting >= len(lines)


def _split_words(lines: Iterator[str], top: list[str]) -> Iterator[Row]:
    """Split the lines of a space-separated list into cells. The last cell may have spaces, as a name does.

    Without a header, the last cell is whatever follows the structure.
    """
    first = next(line for line in top if line.strip()).lstrip("# ").split()
    has_header = any(column in _NOTATIONS for column in match_columns(first, _SYNONYMS))
    if has_header:
        leading = len(first) - 1
    elif _is_structure(first[0]) or len(first) < 2:
        leading = 1
    else:
        leading = 2  # an id, and then the structure
    for number, line in enumerate(lines, 1):
        words = list(islice(_WORDS.finditer(line), leading))
        if line.strip() and not line.startswith("#"):
            yield number, [word[0] for word in words] + [line[words[-1].end() if words else 0 :].strip()]


def _infer_header(rows: Iterator[Row], label: str) -> tuple[Header, Iterator[Row]]:
    """Make up a header for a table that has none, and return it with all the rows.

    The column that looks most like structures is taken for them, and the first two others as the id and the name.
    """
    top = [row for row in islice(rows, MAX_TITLE_ROWS) if not row[1][0].startswith("#")]
    if not top:
        raise InputError(f"{label} is empty.")
    width = max(len(cells) for _, cells in top)
    columns = [[cells[index] for _, cells in top if index < len(cells)] for index in range(min(width, 50))]
    found = [[cell for cell in column if _is_structure(cell)] for column in columns]
    best = max(range(len(found)), key=lambda index: (len(found[index]), sum(map(len, found[index]))))
    if 2 * len(found[best]) < len(columns[best]):
        raise InputError(f"{label} has no column of structures. Name one `smiles` or `inchi`, or give an SDF file.")
    kind = "inchikey" if INCHIKEY.fullmatch(found[best][0]) and "-" in found[best][0] else "structure"
    others = [index for index in range(width) if index != best]
    positions = {kind: best, **dict(zip(("id", "name"), others, strict=False))}
    if len(others) == 1 and not all(re.search(r"\d$", cell) for cell in columns[others[0]] if cell):
        positions["name"] = others[0]
    return Header(0, [f"column_{index + 1}" for index in range(width)], positions), chain(top, rows)


def _read_row(line: int, cells: list[str], header: Header) -> StructureRecord:
    """Read a table's row. Surplus cells are a fault, unless they are the pieces of an unquoted InChI at its end."""
    width = len(header.names)
    if any(cells[width:]) and header.line:
        if not cells[width - 1].startswith("InChI="):
            problem = f"The row has {len(cells)} cells, but the header has {width}: put quotes around text with commas."
            return StructureRecord(line, problem=problem)
        cells = [*cells[: width - 1], ",".join(filter(None, cells[width - 1 :]))]
    return _make_record(line, header, cells)


def _make_record(line: int, header: Header, cells: list[str], molblock: str = "") -> StructureRecord:
    values = {column: header.cell(cells, column) for column in header.columns}
    stated = {column: value for column, value in values.items() if not is_blank(value)}
    notation = molblock or next((stated[column] for column in _NOTATIONS if column in stated), "")
    if notation.startswith(("1S/", "1/")):
        notation = "InChI=" + notation
    used = header.columns.values()
    pairs = enumerate(zip(header.names, cells, strict=False))
    extra = {name: cell for index, (name, cell) in pairs if name and index not in used}
    extra |= {column: values[column] for column in _KEPT_AS_EXTRA if column in values}
    inchikey = stated.get("inchikey", "").removeprefix("InChIKey=")
    problem = "" if notation else "The row has no SMILES, InChI or molblock."
    return StructureRecord(line, stated.get("id", ""), stated.get("name", ""), notation, inchikey, extra, problem)


def _read_sdf(lines: Iterator[str], label: str) -> Iterator[StructureRecord]:
    record: list[str] = []
    start = 1
    for number, line in enumerate(lines, 1):
        if line.startswith("$$$$"):
            yield _read_sdf_record(start, record)
            record = []
            start = number + 1
        elif len(record) < MAX_SDF_RECORD_LINES:
            record.append(line)
        else:
            raise InputError(f"{label}, line {start}: the record has over {MAX_SDF_RECORD_LINES:,} lines and no $$$$.")
    if any(line.strip() for line in record):
        yield _read_sdf_record(start, record)


def _read_sdf_record(start: int, lines: list[str]) -> StructureRecord:
    end = next((index for index, line in enumerate(lines) if line.startswith("M  END")), None)
    if end is None:
        return StructureRecord(start, problem="The record has no `M  END` line: it is damaged or cut short.")
    # Editors add and drop blank lines around the three header lines, so the counts line is what anchors a molblock.
    counts = next((index for index, line in enumerate(lines[:end]) if _COUNTS_LINE.fullmatch(line)), min(3, end))
    title = lines[counts - 3].strip() if counts >= 3 else ""
    has_atoms = end > counts + 1
    molblock = "\n".join(["", "", "", *lines[counts : end + 1], ""]) if has_atoms else ""
    tags = _read_tags(lines[end + 1 :])
    names = [*tags, ""]
    columns = match_columns(names, _SYNONYMS)
    untagged = {column: len(tags) for column in ("id", "name") if column not in columns}
    return _make_record(start, Header(start, names, columns | untagged), [*tags.values(), title], molblock)


def _read_tags(lines: list[str]) -> dict[str, str]:
    """The data items that follow a molblock. The lines of a value are joined by semicolons."""
    tags: dict[str, list[str]] = {}
    values: list[str] = []
    for line in lines:
        if tag := _SDF_TAG.match(line):
            values = tags.setdefault(tag[1], [])
        elif line.strip():
            values.append(line.strip())
    return {name: "; ".join(values) for name, values in tags.items()}
