"""The formula ranker's training spectra: a library's, drawn so that adducts and masses are mixed as in real runs.

Libraries are nearly all [M+H]+ and [M-H]-. The other adducts are made up to their share by recasting spectra of a
donor, the ion into which they decay: an ammonium adduct, for one, loses ammonia and then breaks as [M+H]+ does.
"""

from dataclasses import replace

import numpy as np

from metaid.chem.adduct import Adduct, parse_adduct
from metaid.chem.formula import NA, H, N, O, unsaturation
from metaid.core.columns import FloatArray, IntArray, Ragged, texts
from metaid.fragtree.search.settings import ADDUCT_SHARES, CATION, DEPROTONATED, PROTONATED
from metaid.fragtree.training.reference import References
from metaid.spectra.features import Features

_SODIATED, _POTASSIATED, _AMMONIATED, _DEHYDRATED = map(parse_adduct, ("[M+Na]+", "[M+K]+", "[M+NH4]+", "[M+H-H2O]+"))
_DONORS = {_POTASSIATED: _SODIATED, _AMMONIATED: PROTONATED, _DEHYDRATED: PROTONATED}
_DONORS |= {adduct: DEPROTONATED for adduct in ADDUCT_SHARES if adduct.polarity < 0 and adduct != DEPROTONATED}
_POLARITY_SHARES = {1: 0.67, -1: 0.33}
_MAX_REPEATS = 2  # of a real spectrum, on average
_TYPICAL_MZ = 350.0  # heavier ions are harder and scarcer in libraries, so they are drawn more often


def draw_spectra(references: References, count: int, seed: int) -> tuple[Features, IntArray, IntArray]:
    """Draw about `count` training spectra, each labelled with the adduct under which it is searched.

    Returns the spectra, their rows among the references, and their molecular formulas.
    """
    rng = np.random.default_rng(seed)
    features = references.features
    molecules = references.hypotheses.formula.copy()
    is_cation = (features.adduct == CATION.name) & (unsaturation(molecules) % 1 > 0)
    molecules[is_cation, H] -= 1
    adducts = np.where(is_cation, PROTONATED.name, features.adduct)
    weights = np.clip(features.precursor_mz / _TYPICAL_MZ, 1, 2.2) ** 2
    weights /= np.bincount(references.structure)[references.structure] ** 0.5
    weights *= unsaturation(molecules) % 1 == 0  # no search lists a radical, or a cation under another adduct
    plan: list[tuple[int, Adduct, Adduct]] = []  # a reference's row, its own adduct, and the adduct to give it
    for adduct, share in ADDUCT_SHARES.items():
        wanted = round(count * share * _POLARITY_SHARES[adduct.polarity])
        real = weights * (adducts == adduct.name)
        donor = _DONORS.get(adduct, adduct)
        recast = weights * (adducts == donor.name) * _adduct_propensity(references, adduct) * ~is_cation
        drawn = _draw(real, min(wanted, _MAX_REPEATS * int(np.count_nonzero(real))), rng)
        plan += [(row, adduct, adduct) for row in drawn]
        plan += [(row, donor, adduct) for row in _draw(recast, wanted - len(drawn), rng) if adduct in _DONORS]
    plan = [plan[place] for place in rng.permutation(len(plan))]
    rows = np.array([row for row, _, _ in plan], np.int64)
    spectra = [_recast(references, *step, rng) for step in plan]
    drawn_features = replace(
        features.take(rows),
        adduct=texts(adduct.name for _, _, adduct in plan),
        precursor_mz=features.precursor_mz[rows] + [adduct.shift_da - donor.shift_da for _, donor, adduct in plan],
        mz=Ragged.of([mz for mz, _ in spectra], np.float64),
        intensity=Ragged.of([intensity for _, intensity in spectra], np.float32),
    )
    return drawn_features, rows, molecules[rows]


def _draw(weights: FloatArray, count: int, rng: np.random.Generator) -> list[int]:
    """Draw rows by systematic sampling, which repeats a row no more often than its weight demands."""
    if not weights.any():
        return []
    return np.cumsum(weights / weights.sum()).searchsorted((np.arange(count) + rng.uniform(0.1, 0.9)) / count).tolist()


def _adduct_propensity(references: References, adduct: Adduct) -> FloatArray:
    """How readily each reference's compound would form the adduct, from 0 to 1."""
    molecules, trees = references.hypotheses.formula, references.hypotheses.tree
    if adduct == _DEHYDRATED:  # favour the compounds whose trees show a strong loss of water
        ions = molecules + _DEHYDRATED.vector
        is_dehydrated = (trees.formula.values == ions[trees.formula.owners]).all(axis=1)
        strength = np.bincount(trees.formula.owners, trees.intensity.values * is_dehydrated, len(molecules))
        return strength * (strength > 0.05) / (1 + molecules[:, N])
    # Neutral, oxygen-rich molecules take up an ion; bases and acids have no need to.
    return np.minimum(molecules[:, O], 8) / 8 / (1 + molecules[:, N]) ** 2 * (molecules[:, O] > molecules[:, N])


def _recast(
    references: References, row: int, donor: Adduct, adduct: Adduct, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Convert a spectrum of the donor ion into one of the adduct. Returns m/z and intensity, unsorted."""
    features, trees = references.features, references.hypotheses.tree
    mz, intensity = features.mz[row], features.intensity[row]
    shift_da = adduct.shift_da - donor.shift_da
    precursor_mz = features.precursor_mz[row] + shift_da
    if adduct == donor:
        return mz, intensity
    if adduct == _POTASSIATED:
        holds_metal = np.isin(mz, trees.mz[row][trees.formula[row][:, NA] > 0]) | (mz > precursor_mz - shift_da - 1)
        return mz + shift_da * holds_metal, intensity
    if adduct == _DEHYDRATED:
        kept = mz <= max(precursor_mz + 0.5, mz[0])
        return mz[kept], intensity[kept]
    # The donor ion is now a fragment, and often a weak one. The adduct ion, or the anion it carried, may appear too.
    intensity = np.where(mz > features.precursor_mz[row] - 0.5, intensity * rng.random() ** 2 + 1e-6, intensity)
    ions = np.array([precursor_mz, adduct.shift_da if adduct.polarity < 0 else 0.0])
    seen = (rng.random(2) < 0.5) & (ions > 50)
    return np.append(mz, ions[seen]), np.append(intensity, intensity.max() * rng.random(2)[seen] ** 3 + 1e-6)
