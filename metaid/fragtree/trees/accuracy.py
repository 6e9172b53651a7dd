"""The mass accuracy of a run, and its estimate from the errors of annotated peaks."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metaid.chem.formula import ELECTRON_MASS, formula_mass
from metaid.core.columns import FloatArray, IntArray
from metaid.fragtree.trees.hypotheses import Trees

FLOOR_MZ = 200.0  # below it, errors stop shrinking with the mass: 10 ppm is never tighter than 2 mDa
SDS_IN_TOLERANCE = 3.5  # a tolerance spans this many standard deviations of the mass error
MIN_TOLERANCE_PPM, MAX_TOLERANCE_PPM = 10.0, 50.0
MIN_PRECURSOR_SD_PPM = 0.7
_MIN_FRAGMENTS, _MIN_PRECURSORS = 30, 8  # the fewest peaks from which an accuracy is estimated
_STRONG_INTENSITY = 0.03  # weaker peaks are placed too poorly to show their run's accuracy


def ppm_to_da(ppm: float | FloatArray, mz: float | FloatArray) -> FloatArray:
    """Convert a relative mass error to daltons, counting an m/z below `FLOOR_MZ` as `FLOOR_MZ`."""
    return np.maximum(mz, FLOOR_MZ) * (ppm * 1e-6)


@dataclass(frozen=True)
class Accuracy:
    """The mass errors of one run: their systematic part (drift) and their spread.

    The defaults suit a run too small to estimate from, whether Orbitrap or Q-TOF.
    """

    tolerance_ppm: float = 20.0  # of fragments, once their drift is taken off
    drift_da: float = 0.0
    drift_ppm: float = 0.0
    precursor_sd_ppm: float = 3.5
    precursor_drift_ppm: float = 0.0

    @classmethod
    def stated(cls, ppm: float) -> Self:
        """The accuracy that a user's `--ppm` stands for."""
        return cls(tolerance_ppm=ppm, precursor_sd_ppm=ppm / 5)

    def correct(self, fragment_mz: FloatArray) -> FloatArray:
        """Subtract the run's drift from measured fragment m/z values."""
        return fragment_mz * (1 - self.drift_ppm * 1e-6) - self.drift_da

    def fitted_to_fragments(self, measured_mz: FloatArray, true_mz: FloatArray) -> Self:
        """Estimate the fragments' drift as a robust line through their errors, and the tolerance from the residuals."""
        if len(true_mz) < _MIN_FRAGMENTS:
            return self
        ppm_da = ppm_to_da(1.0, true_mz)
        errors = (measured_mz - true_mz) / ppm_da
        design = np.column_stack([np.full(len(true_mz), FLOOR_MZ), true_mz]) * 1e-6 / ppm_da[:, None]
        residuals = errors - np.median(errors)
        # Least absolute deviations, by reweighting. The ridge keeps the line level if the masses span a narrow range.
        for _ in range(8):
            weighted = design.T / np.maximum(np.abs(residuals), 0.5)
            line = np.linalg.solve(weighted @ design + 0.1 * np.eye(2), weighted @ errors)
            residuals = errors - design @ line
        # Errors have heavier tails than a Gaussian, for which this would be 4.5 standard deviations.
        tolerance = np.clip(3.5 * np.quantile(np.abs(residuals), 0.8), MIN_TOLERANCE_PPM, MAX_TOLERANCE_PPM)
        return replace(
            self, tolerance_ppm=float(tolerance), drift_da=float(line[0] * FLOOR_MZ * 1e-6), drift_ppm=float(line[1])
        )

    def fitted_to_trees(self, trees: Trees, polarity: IntArray) -> Self:
        """Estimate the fragments' drift and tolerance from the strong fragments of trees, given each one's polarity."""
        strong = (trees.parent.values >= 0) & (trees.intensity.values >= _STRONG_INTENSITY)
        true_mz = formula_mass(trees.formula.values[strong]) - polarity[trees.parent.owners[strong]] * ELECTRON_MASS
        return self.fitted_to_fragments(trees.mz.values[strong], true_mz)

    def fitted_to_precursors(self, measured_mz: FloatArray, true_mz: FloatArray) -> Self:
        """Estimate the precursors' drift and standard deviation from their errors."""
        if len(true_mz) < _MIN_PRECURSORS:
            return self
        drift_ppm = float(np.median((measured_mz / true_mz - 1) * 1e6))
        residuals = (measured_mz - true_mz * (1 + drift_ppm * 1e-6)) / ppm_to_da(1.0, true_mz)
        sd_ppm = float(np.quantile(np.abs(residuals), 0.8)) / 1.28  # that quantile of a Gaussian
        return replace(self, precursor_sd_ppm=max(sd_ppm, MIN_PRECURSOR_SD_PPM), precursor_drift_ppm=drift_ppm)

    @property
    def _typical_drift_ppm(self) -> float:
        return self.drift_ppm + self.drift_da / FLOOR_MZ * 1e6

    def is_within(self, assumed: Accuracy) -> bool:
        """Whether a search under the assumed accuracy was wide enough to see errors of this size in full."""
        fragment_ppm = abs(self._typical_drift_ppm - assumed._typical_drift_ppm) + self.tolerance_ppm
        precursor_ppm = abs(self.precursor_drift_ppm - assumed.precursor_drift_ppm) + self.precursor_sd_ppm
        return fragment_ppm <= 1.25 * assumed.tolerance_ppm and precursor_ppm <= 1.5 * assumed.precursor_sd_ppm

    def widened(self) -> Self:
        """A looser accuracy, to search again for errors that were outside the last search's windows.

        It allows for precursors that drift as far as the fragments do.
        """
        disagreement_ppm = abs(self._typical_drift_ppm - self.precursor_drift_ppm)
        return replace(
            self,
            tolerance_ppm=min(1.5 * self.tolerance_ppm, MAX_TOLERANCE_PPM),
            precursor_sd_ppm=max(1.5 * self.precursor_sd_ppm, disagreement_ppm / 2),
        )
