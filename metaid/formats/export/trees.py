"""Fragmentation trees as JSON."""

import json
import math
from collections.abc import Iterable
from typing import Any, TextIO

from metaid.results.records import Result, Tree, formula_texts


def write_trees(stream: TextIO, ranked: Iterable[tuple[Result, int, Tree]]) -> None:
    """Write a JSON array, with a line for each (feature, rank, tree)."""
    stream.write("[")
    for number, (result, rank, tree) in enumerate(ranked):
        record = {
            "source": result.source,
            "feature_id": result.feature_id,
            "precursor_mz": result.precursor_mz,
            "rt_s": round(result.rt_s, 6) if math.isfinite(result.rt_s) else None,
            "rank": rank,
            "formula": tree.formula,
            "adduct": tree.adduct,
            "probability": round(tree.probability, 4),
            "explained_intensity": round(tree.explained_intensity, 4),
            "fragments": _fragments(tree),
        }
        stream.write((",\n" if number else "\n") + json.dumps(record, ensure_ascii=False))
    stream.write("\n]\n")


def _fragments(tree: Tree) -> list[dict[str, Any]]:
    vertices = zip(
        formula_texts(tree.ions),
        tree.losses,
        tree.parent.tolist(),
        tree.mz.tolist(),
        tree.intensity.tolist(),
        tree.error_ppm.tolist(),
        strict=True,
    )
    return [
        {
            "formula": formula,
            "mz": round(mz, 6),
            "error_ppm": round(error, 2),
            "intensity": round(intensity, 5),
            "parent": parent if parent >= 0 else None,
            "loss": loss or None,
        }
        for formula, loss, parent, mz, intensity, error in vertices
    ]
