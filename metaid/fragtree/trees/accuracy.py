"""The mass accuracy of a run, and its estimate from the errors of annotated peaks."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metaid.core.columns import Array

FLOOR_MZ = 200.0  # below it, errors stop shrinking with the mass: 10 ppm is never tighter than 2 mDa
SDS_IN_TOLERANCE = 3.5
MIN_TOLERANCE_PPM, MAX_TOLERANCE_PPM = 10.0, 50.0
_MIN_PRECURSOR_SD_PPM = 0.7
_MIN_FRAGMENTS, _MIN_PRECURSORS = 30, 8  # to estimate from


def ppm_to_da(ppm: float | Array, mz: float | Array) -> Array:
    return np.maximum(mz, FLOOR_MZ) * (ppm * 1e-6)


@dataclass(frozen=True)
class Accuracy:
    """The defaults suit a run too small to estimate from, whether Orbitrap or Q-TOF."""

    tolerance_ppm: float = 20.0  # of fragments, once their drift is taken off
    drift_da: float = 0.0
    drift_ppm: float = 0.0
    precursor_sd_ppm: float = 3.5
    precursor_drift_ppm: float = 0.0

    @classmethod
    def stated(cls, ppm: float) -> Self:
        return cls(tolerance_ppm=ppm, precursor_sd_ppm=ppm / 5)

    def correct(self, fragment_mz: Array) -> Array:
        return fragment_mz * (1 - self.drift_ppm * 1e-6) - self.drift_da

    def fitted_to_fragments(self, measured_mz: Array, true_mz: Array) -> Self:
        """A robust line through the errors, and a tolerance from what is left of them."""
        if len(true_mz) < _MIN_FRAGMENTS:
            return self
        ppm_da = ppm_to_da(1.0, true_mz)
        errors = (measured_mz - true_mz) / ppm_da
        design = np.column_stack([np.full(len(true_mz), FLOOR_MZ), true_mz]) * 1e-6 / ppm_da[:, None]
        residuals = errors - np.median(errors)
        for _ in range(8):  # least absolute deviations by reweighting; the ridge holds a line over few masses level
            weighted = design.T / np.maximum(np.abs(residuals), 0.5)
            line = np.linalg.solve(weighted @ design + 0.1 * np.eye(2), weighted @ errors)
            residuals = errors - design @ line
        # Errors have heavier tails than a Gaussian, for which this would be 4.5 standard deviations.
        tolerance = np.clip(3.5 * np.quantile(np.abs(residuals), 0.8), MIN_TOLERANCE_PPM, MAX_TOLERANCE_PPM)
        return replace(
            self, tolerance_ppm=float(tolerance), drift_da=float(line[0] * FLOOR_MZ * 1e-6), drift_ppm=float(line[1])
        )

    def fitted_to_precursors(self, measured_mz: Array, true_mz: Array) -> Self:
        if len(true_mz) < _MIN_PRECURSORS:
            return self
        drift_ppm = float(np.median((measured_mz / true_mz - 1) * 1e6))
        residuals = (measured_mz - true_mz * (1 + drift_ppm * 1e-6)) / ppm_to_da(1.0, true_mz)
        sd_ppm = float(np.quantile(np.abs(residuals), 0.8)) / 1.28  # that quantile of a Gaussian
        return replace(self, precursor_sd_ppm=max(sd_ppm, _MIN_PRECURSOR_SD_PPM), precursor_drift_ppm=drift_ppm)

    @property
    def _typical_drift_ppm(self) -> float:
        return self.drift_ppm + self.drift_da / FLOOR_MZ * 1e6

    def is_within(self, assumed: Accuracy) -> bool:
        """Whether a search under the assumed accuracy would have seen errors like these in full."""
        fragment_ppm = abs(self._typical_drift_ppm - assumed._typical_drift_ppm) + self.tolerance_ppm
        precursor_ppm = abs(self.precursor_drift_ppm - assumed.precursor_drift_ppm) + self.precursor_sd_ppm
        return fragment_ppm <= 1.25 * assumed.tolerance_ppm and precursor_ppm <= 1.5 * assumed.precursor_sd_ppm

    def widened(self) -> Self:
        """With room for what a search may have missed, such as precursors that drift as far as the fragments do."""
        disagreement_ppm = abs(self._typical_drift_ppm - self.precursor_drift_ppm)
        return replace(
            self,
            tolerance_ppm=min(1.5 * self.tolerance_ppm, MAX_TOLERANCE_PPM),
            precursor_sd_ppm=max(1.5 * self.precursor_sd_ppm, disagreement_ppm / 2),
        )
