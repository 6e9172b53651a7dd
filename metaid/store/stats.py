"""The stage file of a statistical analysis: its tables at full precision, and its sentences."""

import json
from pathlib import Path

from metaid.core.errors import InputError
from metaid.stats.findings import Findings
from metaid.store import hdf5
from metaid.store.outputs import create_stage
from metaid.store.recipe import Recipe
from metaid.store.stage import open_stage


def write_findings(output: Path, recipe: Recipe, findings: Findings, warnings: list[str], files: list[str]) -> None:
    """Write a group of columns for each table and one for the further arrays, and the sentences as attributes.

    `files` names what else the analysis wrote to its folder.
    """
    with create_stage(output, recipe) as file:
        for name, columns in (findings.tables | {"arrays": findings.arrays}).items():
            group = file.create_group(name, track_order=True)
            for column, cells in columns.items():
                hdf5.write(group, column, cells)
        hdf5.write(file, "steps", findings.steps)
        hdf5.write(file, "conclusion", findings.summary)
        hdf5.write(file, "warnings", warnings)
        hdf5.write(file, "files", files)


def list_files(path: Path) -> list[str]:
    """The other files of the analysis whose stage file this is, or none if it is not such a file."""
    try:
        with open_stage(path, "stats") as file:
            return json.loads(file.attrs.get("files", "[]"))
    except InputError:
        return []
