"""The stage file of a statistical analysis: its tables at full precision, and its sentences."""

from pathlib import Path

from metaid.stats.findings import Findings
from metaid.store import hdf5
from metaid.store.outputs import create_stage
from metaid.store.recipe import Recipe


def write_findings(output: Path, recipe: Recipe, findings: Findings, warnings: list[str]) -> None:
    """Write a group of columns for each table and one for the further arrays, and the sentences as attributes."""
    with create_stage(output, recipe) as file:
        for name, columns in (findings.tables | {"arrays": findings.arrays}).items():
            group = file.create_group(name, track_order=True)
            for column, cells in columns.items():
                hdf5.write(group, column, cells)
        hdf5.write(file, "steps", findings.steps)
        hdf5.write(file, "conclusion", findings.summary)
        hdf5.write(file, "warnings", warnings)
