"""The info stage: what a stage file holds, and what made it."""

import json
from collections import Counter
from pathlib import Path

from metaid.core.shard import WHOLE
from metaid.store import hdf5
from metaid.store.recipe import read_recipe
from metaid.store.stage import KINDS, open_stage

# The stored tables and columns whose rows are counted, with the label of each count.
_COUNTED = {"features": "features", "hypotheses": "hypotheses", "structures/mass": "structures"}
_COUNTED |= {"refused": "refused records", "vocabulary": "bits", "candidates": "candidates"}


def describe_stage(stage: Path) -> list[tuple[str, str]]:
    """Describe a stage file in lines of (name, value): its kind, sources, settings, sizes and summary."""
    recipe = read_recipe(stage)
    with open_stage(stage) as file:
        lines = [
            ("kind", f"{recipe.kind} ({KINDS[recipe.kind].holds})"),
            ("format version", str(file.attrs["format_version"])),
            ("metaid version", recipe.metaid_version),
        ]
        if recipe.shard != WHOLE:
            lines.append(("shard", f"{recipe.shard[0]}/{recipe.shard[1]}"))
        lines.append(("digest", recipe.digest[:16]))
        lines += [(f"from {source.role}", f"{source.path} ({source.digest[:16]})") for source in recipe.sources]
        lines += [(name, json.dumps(value)) for name, value in recipe.parameters.items()]
        lines += [(label, f"{hdf5.count_rows(file, name):,}") for name, label in _COUNTED.items() if name in file]
        if "features/status" in file:
            statuses = Counter(hdf5.read_column(file, "features/status"))
            lines.append(("status", ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())))
        return lines + [(name, value) for name, value in json.loads(file.attrs.get("summary", "[]"))]
