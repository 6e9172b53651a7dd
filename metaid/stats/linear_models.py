"""A linear model of every feature at once, with a random intercept for subjects and with moderated variances.

statsmodels fits one feature at a time, and does not moderate. The tests hold these results to its own.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import special, stats
from scipy.linalg import orth
from scipy.optimize import brentq

from metaid.core.columns import FloatArray, IntArray

CORRELATIONS = 1 - np.geomspace(1, 0.005, 40)  # within subjects: the values among which each feature's is chosen
FEWEST_TO_MODERATE = 10  # features
MOST_PRIOR_FREEDOM = 1e6


@dataclass(frozen=True)
class LinearFit:
    """The tested terms of each feature's model. Every array has features along its last axis."""

    slopes: FloatArray  # (terms, features)
    mean_square: FloatArray  # that the terms explain
    unscaled: FloatArray  # the variance of the first slope, at a residual variance of 1
    variance: FloatArray  # of the residuals
    freedom: FloatArray  # of `variance`
    rank: int  # of the terms

    def p_values(self) -> FloatArray:
        """The F-test of the terms, which for one term is the t-test."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return stats.f.sf(self.mean_square / self.variance, self.rank, self.freedom)

    def margins(self, level: float) -> FloatArray:
        """Half the width of the first slope's confidence interval."""
        return stats.t.ppf((1 + level) / 2, self.freedom) * np.sqrt(self.unscaled * self.variance)


def fit_linear_model(levels: FloatArray, terms: FloatArray, covariates: FloatArray, absorbed: int = 0) -> LinearFit:
    """Fit `levels` (samples, features) to the tested `terms` and the `covariates`, by least squares.

    The covariates must include any intercept. `absorbed` counts the means that were subtracted before.
    """
    basis = _basis(covariates)
    size = np.linalg.norm(terms) or 1.0
    levels, terms = (values - basis @ (basis.T @ values) for values in (levels, terms))
    left, singular, right = np.linalg.svd(terms, full_matrices=False)
    rank = int((singular > 1e-9 * size).sum())
    inverse = right[:rank].T / singular[:rank]
    projected = left[:, :rank].T @ levels
    levels -= left[:, :rank] @ projected
    freedom = len(levels) - absorbed - basis.shape[1] - rank
    each = np.full(levels.shape[1], 1.0 if rank and freedom > 0 else np.nan)
    variance = each * np.einsum("ij,ij->j", levels, levels) / max(freedom, 1)
    mean_square = (projected**2).sum(axis=0) / max(rank, 1)
    return LinearFit(inverse @ projected, mean_square, each * (inverse[:1] ** 2).sum(), variance, each * freedom, rank)


def fit_within_subjects(levels: FloatArray, terms: FloatArray, covariates: FloatArray, subjects: IntArray) -> LinearFit:
    """Fit a model with an intercept of its own for each subject."""
    within = (values - group_means(values, subjects)[subjects] for values in (levels, terms, covariates))
    centred_levels, centred_terms, centred_covariates = within
    return fit_linear_model(centred_levels, centred_terms, centred_covariates, int(subjects.max()) + 1)


def fit_mixed_model(levels: FloatArray, terms: FloatArray, covariates: FloatArray, subjects: IntArray) -> LinearFit:
    """Fit a model with a random intercept for each subject, so that subjects without a pair count too.

    Each feature gets the correlation within subjects that has the highest restricted likelihood (REML). The degrees of
    freedom are those between subjects or those within them, whichever are more.
    """
    sizes = np.bincount(subjects)
    parts = [(values, group_means(values, subjects)[subjects]) for values in (levels, terms, covariates)]
    fits, deviances = [], []
    for correlation in CORRELATIONS:
        inflation = 1 + sizes * correlation / (1 - correlation)
        shrink = (1 - inflation**-0.5)[subjects, None]
        whitened, tested, others = (values - shrink * means for values, means in parts)
        fit = fit_linear_model(whitened, tested, others)
        rank = _basis(others).shape[1] + fit.rank
        volume = 2 * np.log(np.linalg.svdvals(np.hstack([tested, others]))[:rank]).sum()
        fits.append(fit)
        deviances.append(fit.freedom * np.log(np.maximum(fit.variance, 1e-300)) + np.log(inflation).sum() + volume)
    best, features = np.argmin(deviances, axis=0), np.arange(levels.shape[1])
    chosen = {
        field.name: np.array([getattr(fit, field.name) for fit in fits])[best, ..., features].T
        for field in fields(LinearFit)
        if field.name not in {"rank", "freedom"}
    }
    freedom = max(len(sizes) - rank, len(levels) - len(sizes) - fit.rank)
    return LinearFit(**chosen, freedom=np.minimum(fit.freedom, freedom), rank=fit.rank)


def moderate(fit: LinearFit, families: list[IntArray]) -> LinearFit:
    """Shrink the variances of each family of features towards their common prior, as limma does (Smyth 2004)."""
    variance, freedom = fit.variance.copy(), fit.freedom.copy()
    for family in families:
        family = family[variance[family] > 0]
        if len(family) >= FEWEST_TO_MODERATE:
            own = freedom[family[0]]
            prior, prior_freedom = _fit_prior(variance[family], own)
            variance[family] = (prior * prior_freedom + variance[family] * own) / (prior_freedom + own)
            freedom[family] = min(own + prior_freedom, own * len(family))
    return replace(fit, variance=variance, freedom=freedom)


def group_means(values: FloatArray, groups: IntArray) -> FloatArray:
    """The mean row of each group."""
    sizes = np.bincount(groups)
    if sizes.max() == 1:
        return values[np.argsort(groups)]
    return np.add.reduceat(values[np.argsort(groups, kind="stable")], sizes.cumsum() - sizes) / sizes[:, None]


def _basis(columns: FloatArray) -> FloatArray:
    """An orthonormal basis of the columns, apart from those that are zero but for rounding."""
    columns = columns[:, np.abs(columns).max(axis=0) > 1e-9]
    return orth(columns, 1e-9) if columns.size else columns


def _fit_prior(variances: FloatArray, freedom: float) -> tuple[float, float]:
    """The prior variance and its degrees of freedom, from the mean and variance of the variances' logarithms."""
    logs = np.log(np.maximum(variances, 1e-5 * np.median(variances)))
    logs += np.log(freedom / 2) - special.digamma(freedom / 2)
    excess = logs.var(ddof=1) - special.polygamma(1, freedom / 2)
    half = MOST_PRIOR_FREEDOM / 2
    if excess > special.polygamma(1, half):
        half = brentq(lambda value: special.polygamma(1, value) - excess, 1e-6, half)
    return np.exp(logs.mean() + special.digamma(half) - np.log(half)), 2 * half
