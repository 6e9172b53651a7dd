"""Hits as a structure-data file, with 2D coordinates."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TextIO

from rdkit import Chem

from metaid.formats.export.values import decimal, hit_fields, known
from metaid.results.records import Result

_MARKUP = ("$$$$", ">", "M  END")


def write_sdf(stream: TextIO, results: Iterable[Result]) -> None:
    """Write a record for each hit.

    The title line is the InChIKey, since that line holds only 80 characters and readers are least tolerant there.
    """
    for result in results:
        for hit in result.hits:
            fields = {
                "FEATURE_ID": result.feature_id,
                "SOURCE_FILE": result.source,
                "RANK": str(hit.rank),
                "NAME": hit.name,
                "FORMULA": hit.formula,
                "ADDUCT": hit.adduct,
                **hit_fields(hit),
                "PRECURSOR_MZ": decimal(result.precursor_mz),
                "RT_S": decimal(result.rt_s, 6),
            }
            items = "".join(f">  <{name}>\n{_as_data(value)}\n\n" for name, value in known(fields).items())
            stream.write(f"{hit.inchikey}{_molblock(hit.smiles)}{items}$$$$\n")


def _as_data(value: str) -> str:
    """Indent a value that looks like markup. The format has no escapes, but markup counts only at a line's start."""
    return " " + value if value.startswith(_MARKUP) else value


@lru_cache(maxsize=4096)
def _molblock(smiles: str) -> str:
    """The connection table. RDKit marks double bonds of unknown geometry, so that the coordinates imply none."""
    return Chem.MolToMolBlock(Chem.MolFromSmiles(smiles))
