"""False discovery rates of a run's best hits, from their confidences (Käll et al. 2008)."""

import numpy as np

from metaid.core.columns import FloatArray

_DECIMALS = 4  # of a confidence in the tables: hits that look equally sure are accepted together
_NO_HIT_PASSES = 2.0


def q_values(confidence: FloatArray) -> FloatArray:
    """For each feature's best hit, the expected share of wrong ones among the hits that are at least as sure.

    A feature without a hit has NaN, in both arrays.
    """
    confidence = confidence.astype(np.float64).round(_DECIMALS)
    errors = np.sort(1 - confidence[~np.isnan(confidence)])
    rates = np.append(np.cumsum(errors) / np.arange(1, len(errors) + 1), np.nan)
    return np.where(np.isnan(confidence), np.nan, rates[errors.searchsorted(1 - confidence, "right") - 1])


def least_confidence(confidence: FloatArray, q_value: FloatArray, max_fdr: float) -> float:
    """The confidence that a hit needs to be accepted at a false discovery rate; above 1 if no hit is."""
    accepted = confidence[q_value <= max_fdr].astype(np.float64).round(_DECIMALS)
    return float(accepted.min(initial=_NO_HIT_PASSES)) - 0.5 * 10**-_DECIMALS
