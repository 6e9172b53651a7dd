"""The page of an identification run. Its data are packed in blocks, which the browser unpacks on demand."""

import gzip
import hashlib
import json
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from metaid.chem.formula import ELECTRON_MASS, ELEMENTS, MASSES
from metaid.rank.evidence.kinds import FURTHER_COLUMNS
from metaid.rank.settings import SURE
from metaid.report.page import render
from metaid.spectra.features import OK

BLOCK_FEATURES = 32
_SCRIPTS = ("dom.js", "molecule.js", "spectrum.js", "feature.js", "table.js", "app.js")

# Kinds of evidence by group. One that is missing here is shown under its own name.
_EVIDENCE = {
    "Parts of the score": {
        "spectrum_score": "From the spectrum",
        **{column.name: column.label for column in FURTHER_COLUMNS if column.is_term},
    },
    "Further evidence": {column.name: column.label for column in FURTHER_COLUMNS if not column.is_term},
    "Formula": {
        "formula_score": "Log probability of formula and adduct",
        "known_formula": "Bonus for a known formula",
        "explained_intensity": "Intensity in the tree",
        "fragment_count": "Fragments in the tree",
    },
    "Fingerprint": {
        "fingerprint_cosine": "Cosine to the predicted fingerprint",
        "platt": "Platt score",
        "modified_platt": "Modified Platt score",
        "bayes": "Bayesian network score",
        "platt_ratio": "Platt score above chance",
    },
    "Fragments": {
        "fragment_cosine": "Cosine to the predicted spectrum",
        "fragment_explained": "Measured intensity that is predicted",
        "fragment_observed": "Predicted intensity that is measured",
        "fragment_overlap": "Overlap of the two spectra",
        "fragment_evidence": "Weight of matching peaks",
        "fragment_likelihood": "Log likelihood, by intensity",
        "fragment_peak_likelihood": "Log likelihood, all peaks alike",
        "fragment_heavy_likelihood": "Log likelihood, heavy peaks first",
    },
    "Training library": {
        "in_library": "In the library",
        "has_spectrum": "Has a spectrum of this polarity",
        "library_match": "Similarity to its own spectra",
        "nearest_spectrum": "Similarity to the nearest spectrum",
        "best_analogue": "Best analogue among similar spectra",
        "mean_analogue": "Mean likeness to those analogues",
        "familiarity": "Likeness to any training structure",
    },
}
_NO_SCORES = {column.name for column in FURTHER_COLUMNS if not column.higher_is_better}


def pack(value: Any) -> str:
    """A value as gzipped JSON in Base64, which holds no character that means anything in HTML."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False, check_circular=False)
    return b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()


def render_hits(
    rows: Sequence[dict[str, Any]],
    blocks: Sequence[str],
    reasons: Mapping[str, str],
    evidence: Sequence[str],
    parameters: Mapping[str, Any],
    digests: str,
) -> str:
    """The page. `rows` are the table's, `blocks` the packed details, and `reasons` an example for each status."""
    script = "\n".join(files("metaid.report").joinpath("templates", name).read_text("utf-8") for name in _SCRIPTS)
    script = f'"use strict";\n{script}'
    settings = {"blockSize": BLOCK_FEATURES, "sure": SURE, "electron": ELECTRON_MASS, "evidence": _label(evidence)}
    statuses = Counter(row["status"] for row in rows if row["status"] != OK)
    return render(
        "hits.html",
        sources=list(dict.fromkeys(row["source"] for row in rows)),
        parameters=parameters,
        skipped=[(status, count, reasons[status]) for status, count in statuses.most_common()],
        digests=digests,
        index=pack(settings | {"masses": dict(zip(ELEMENTS, MASSES.tolist(), strict=True)), "rows": rows}),
        blocks=blocks,
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _label(kinds: Sequence[str]) -> list[dict[str, Any]]:
    labelled = {kind: (group, label) for group, labels in _EVIDENCE.items() for kind, label in labels.items()}
    labelled |= {kind: ("Other", kind.replace("_", " ").capitalize()) for kind in kinds if kind not in labelled}
    return [
        {"kind": kind, "column": kinds.index(kind), "group": group, "label": label, "isScore": kind not in _NO_SCORES}
        for kind, (group, label) in labelled.items()
        if kind in kinds
    ]
