"""The terms of the fused score, a weighted sum whose softmax over a feature's candidates is fitted to the truth."""

from collections.abc import Callable, Sequence

import numpy as np

from metaid.core.columns import FloatArray
from metaid.rank.scores.prior import traits_of
from metaid.rank.scores.spectrum import SPECTRUM_EVIDENCE

# A term is a column of SPECTRUM_EVIDENCE, or a function of those columns that `_DERIVED` names.
PRIOR_TRAITS = ("familiarity_if_new", "in_library")
_FORMULA = ("formula_score", "known_formula")
_FRAGMENTS = ("fragment_evidence", "fragment_likelihood", "fragment_heavy_likelihood", "fragment_observed")
_MATCH = ("has_spectrum", "library_match", "close_match")
_FINGERPRINTS = ("platt_ratio", "bayes", "fingerprint_cosine", "best_analogue", "mean_analogue")
_EVERYTHING = (*_FORMULA, *_FRAGMENTS, *_MATCH, *_FINGERPRINTS, *PRIOR_TRAITS)
# The terms of each score. A model whose library is too small to fit a ranker inherits the last score.
TERMS = {
    "fused": _EVERYTHING,
    "spectrum": _EVERYTHING,
    "platt": (*_FORMULA, "platt"),
    "modified-platt": (*_FORMULA, "modified_platt"),
    "bayes": (*_FORMULA, "bayes"),
    "fragments": (*_FORMULA, *_FRAGMENTS),
    "without-svms": (*_FORMULA, *_FRAGMENTS, *_MATCH, "in_library"),
}

_FIT_WITHOUT_SVMS = (
    "formula_score",
    "explained_intensity",
    "log_fragment_count",
    "in_library",
    "library_match",
    "fragment_evidence",
    "fragment_likelihood",
    "fragment_overlap",
    "fragment_explained",
)
_FIT = (*_FIT_WITHOUT_SVMS, "fingerprint_cosine", "nearest_spectrum", "mean_analogue", "complexity")
# For each score, the terms of the best candidate that are inputs to the model of confidence.
OF_BEST = {score: _FIT_WITHOUT_SVMS if score == "without-svms" else _FIT for score in TERMS}

_CLOSE_MATCH = 0.4  # about the kernel value between spectra of one compound from two instruments
_DERIVED: dict[str, Callable[[dict[str, FloatArray]], FloatArray]] = {
    "close_match": lambda column: np.maximum(column["library_match"] - _CLOSE_MATCH, 0),
    "familiarity_if_new": lambda column: traits_of(column["familiarity"], column["in_library"])[:, 0],
    # The difference is the negative log probability of the candidate's bits by their frequencies, with no spectrum.
    "complexity": lambda column: np.log(column["platt_ratio"] - column["platt"]),
    "log_fragment_count": lambda column: np.log1p(column["fragment_count"]),
}


def terms_of(evidence: FloatArray, names: Sequence[str]) -> FloatArray:
    """The named terms, as float64 (candidates, names), from the evidence (candidates, SPECTRUM_EVIDENCE)."""
    column = dict(zip(SPECTRUM_EVIDENCE, evidence.T.astype(np.float64), strict=True))
    return np.column_stack([_DERIVED[name](column) if name in _DERIVED else column[name] for name in names])
