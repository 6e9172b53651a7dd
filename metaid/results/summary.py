"""The summary of a run that is printed at its end."""

import json
from collections import Counter
from pathlib import Path

from metaid.fingerprints.structures import SEPARATOR
from metaid.rank.settings import SURE
from metaid.results.tables import best_hits
from metaid.spectra.features import OK
from metaid.store import hdf5
from metaid.store.recipe import read_recipe
from metaid.store.stage import open_stage

_SHOWN_HITS = 5
_NAME_WIDTH = 60


def summarise(ranks: Path) -> str:
    """Summarise a file of ranks in a few lines: counts of features and hits, the evidence, and the surest hits."""
    rows = best_hits(ranks)
    parameters = read_recipe(ranks).parameters
    with open_stage(ranks) as file:
        evidence_lines = json.loads(file.attrs["summary"])[1:]
        n_with_candidates = int(hdf5.read_column(file, "outcomes/best_formula_found").sum())
    statuses = Counter(row["status"] for row in rows)
    levels = Counter(row["level"] for row in rows)
    hits = sorted((row for row in rows if row["inchikey"]), key=lambda row: -row["confidence"])
    sure = [hit for hit in hits if hit["confidence"] >= SURE]
    skipped = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common() if status != OK)
    filtered = f" at confidence {parameters['min_confidence']} or more" if parameters["min_confidence"] else ""
    lines = [
        f"Searched {' and '.join(parameters['searched'])} for {statuses[OK]:,} of {len(rows):,} features"
        + (f" (skipped: {skipped})." if skipped else "."),
        f"{len(hits):,} have a hit{filtered}; {_expected_wrong(hits)}.",
        f"{len(sure):,} have confidence {SURE} or more; {_expected_wrong(sure)}.",
        f"{statuses[OK] - n_with_candidates:,} had no candidate for their best formula.",
        "Levels: " + ", ".join(f"{levels[level]:,} at {level}" for level in range(1, 6) if levels[level]) + ".",
        *(_printable(f"{name.capitalize()}: {value}.") for name, value in evidence_lines),
    ]
    for hit in hits[:_SHOWN_HITS]:
        name = (hit["name"] or hit["ids"] or hit["smiles"]).split(SEPARATOR)[0]
        name = name if len(name) <= _NAME_WIDTH else name[:_NAME_WIDTH] + "..."
        line = f"{hit['confidence']:.2f}  {hit['feature_id']}: {name}, {hit['hit_formula']} {hit['hit_adduct']}"
        lines.append("  " + _printable(line))
    return "\n".join(lines)


def _printable(line: str) -> str:
    """Replace control characters, which a name from a user's file could otherwise send to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in line)


def _expected_wrong(hits: list[dict]) -> str:
    wrong = sum(1 - hit["confidence"] for hit in hits)
    decimals = 0 if wrong >= 10 else 1
    return f"expect {wrong:,.{decimals}f} of them to be wrong"
