"""What the intensities of two features say of a link: an isotope peak, a dimer or a fragment is the weaker ion."""

import numpy as np

from metaid.chem.adduct import parse_adduct
from metaid.chem.formula import BR, CL, SI, C, O, S
from metaid.core.columns import FloatArray, IntArray, TextArray
from metaid.related.links import ADDUCTS, FRAGMENT, ISOTOPE, LABELS, Links
from metaid.related.run import RunFeatures

# Natural logarithms of an ion's usual intensity, relative to that of a plain adduct such as [M+H]+. Rules of thumb.
_LOSS_LEVEL, _FRAGMENT_LEVEL, _DIMER_LEVEL = -1.0, -1.5, -2.5
# Standard deviations of the log ratio of two intensities.
_UNRELATED_SPREAD = 2.2  # of two features that merely elute together; two plain adducts differ as much
_DERIVED_SPREAD = 1.6  # of a loss, fragment or dimer, around its usual level
_ISOTOPE_SPREAD = 0.6  # around the ratio that the formula gives
_SPECTRUM_SPREAD = 1.0  # is added for single scans, which may be anywhere on their chromatographic peaks
_FACTOR_RANGE = (0.002, 5.0)
_LEAST_FAINT_FACTOR = 0.5

# For each atom: the height of its isotope peak, relative to the monoisotopic one (IUPAC 2013).
_CARBON_13 = 0.0108
_OXYGEN_18 = 0.00205
_PLUS_TWO = {S: 0.0447, CL: 0.320, BR: 0.973, SI: 0.0335}


def intensity_factors(run: RunFeatures, links: Links) -> FloatArray:
    """How much likelier the ratio of each link's two intensities is if the link is real. It is 1 if one is unknown."""
    parent_feature = run.hypotheses.feature[links.parent]
    log_ratio, noise = _measure_ratios(run, parent_feature, links.child)
    expected, spread = _expect_ratios(run, links)
    if_real = _log_normal(log_ratio - expected, np.hypot(spread, noise))
    if_chance = _log_normal(log_ratio, np.hypot(_UNRELATED_SPREAD, noise))
    factors = np.exp(np.clip(np.nan_to_num(if_real - if_chance), *np.log(_FACTOR_RANGE)))
    # A minor ion is often picked for MS/MS in the tail of its peak, so its scans may be far weaker than expected.
    is_faint = (noise > 0) & (expected < 0) & (log_ratio < expected)
    return np.where(is_faint, np.maximum(factors, _LEAST_FAINT_FACTOR), factors)


def _measure_ratios(run: RunFeatures, parent: IntArray, child: IntArray) -> tuple[FloatArray, FloatArray]:
    """The log of each child's intensity over its parent's, by the best measure that both have; and its noise."""
    measures = [(run.intensities.survey, _SPECTRUM_SPREAD / 2), (run.intensities.spectrum, _SPECTRUM_SPREAD)]
    if run.table:
        measures.insert(0, (run.table.mean_abundance, 0.0))
    log_ratio, noise = np.full(len(child), np.nan), np.zeros(len(child))
    for intensity, spread in reversed(measures):
        is_known = (intensity[parent] > 0) & (intensity[child] > 0)
        log_ratio[is_known] = np.log(intensity[child[is_known]] / intensity[parent[is_known]])
        noise[is_known] = spread
    log_ratio[run.spectra.polarity[parent] != run.spectra.polarity[child]] = np.nan
    return log_ratio, noise


def _expect_ratios(run: RunFeatures, links: Links) -> tuple[FloatArray, FloatArray]:
    """The mean and standard deviation of the log of the child's intensity over the parent's, if a link is real."""
    names, name_row = np.unique(run.hypotheses.adduct, return_inverse=True)
    parent_level = np.array([_usual_level(name) for name in names])[name_row[links.parent]]
    child_level = np.array([_usual_level(name) if name in ADDUCTS else 0.0 for name in LABELS])[links.label]
    expected = np.where(links.kind == FRAGMENT, _FRAGMENT_LEVEL, child_level - parent_level)
    spread = np.where(expected == 0, _UNRELATED_SPREAD, _DERIVED_SPREAD)

    is_isotope = links.kind == ISOTOPE
    formulas = run.hypotheses.formula[links.parent[is_isotope]]
    expected[is_isotope] = np.log(_isotope_heights(formulas, LABELS[links.label[is_isotope]]))
    spread[is_isotope] = _ISOTOPE_SPREAD
    return expected, spread


def _usual_level(name: str) -> float:
    adduct = parse_adduct(name)
    if adduct.multiplier > 1:
        return _DIMER_LEVEL
    return _LOSS_LEVEL if any(count < 0 for element, count in adduct.change if element != "H") else 0.0


def _isotope_heights(formulas: IntArray, labels: TextArray) -> FloatArray:
    """The height of each labelled isotope peak, relative to the monoisotopic peak of its formula."""
    plus_one = _CARBON_13 * formulas[:, C]
    of_carbon = plus_one**2 / 2 + _OXYGEN_18 * formulas[:, O]
    of_others = formulas[:, list(_PLUS_TWO)] @ np.array(list(_PLUS_TWO.values()))
    return np.select([labels == "M+1", labels == "M+2"], [plus_one, of_carbon], of_others)


def _log_normal(deviation: FloatArray, spread: FloatArray) -> FloatArray:
    """The log density of a normal distribution, up to a constant."""
    return -((deviation / spread) ** 2) / 2 - np.log(spread)
