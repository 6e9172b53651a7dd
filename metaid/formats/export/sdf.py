"""Hits as a structure-data file, with 2D coordinates."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TextIO

from rdkit import Chem

from metaid.formats.export.values import decimal, hit_fields, known
from metaid.results.records import Result

_MARKUP = ("$$$$", ">", "M  END")


def write_sdf(stream: TextIO, results: Iterable[Result]) -> None:
    """The title line is the InChIKey: it holds only 80 characters, and readers are least tolerant there."""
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
    """The format has no escapes, but its markup counts only at the start of a line."""
    return " " + value if value.startswith(_MARKUP) else value


@lru_cache(maxsize=4096)
def _molblock(smiles: str) -> str:
    """RDKit marks double bonds of unknown geometry as such, so that the coordinates claim none."""
    return Chem.MolToMolBlock(Chem.MolFromSmiles(smiles))
